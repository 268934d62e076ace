//! What a misspelt word may have meant.

/// The candidate that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, candidates: &[&'a str]) -> &'a str {
    let name = name.to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&name, candidate);
    candidates.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or("")
}
