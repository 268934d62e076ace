//! The `Link` header of RFC 8288.

/// The target of each link, with each of its relations in lower case. A link that is marked
/// `results="false"`, as Sentry marks the one past the end, has an empty target.
pub fn relations(mut header: &str) -> Vec<(String, &str)> {
    let mut found = Vec::new();
    while let Some((target, rest)) = header.split_once('<').and_then(|(_, it)| it.split_once('>')) {
        let parameters = unquoted_split(rest, ',').next().unwrap_or_default();
        header = &rest[parameters.len()..];
        let parameter = |wanted: &str| {
            let mut pairs = unquoted_split(parameters, ';').filter_map(|pair| pair.split_once('='));
            let (_, value) = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
            Some(value.trim().trim_matches('"'))
        };
        let target = if parameter("results") == Some("false") { "" } else { target };
        let names = parameter("rel").unwrap_or_default().split_whitespace();
        found.extend(names.map(|name| (name.to_ascii_lowercase(), target)));
    }
    found
}

fn unquoted_split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut in_quotes = false;
    let mut escaped = false;
    text.split(move |c| {
        in_quotes ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        c == separator && !in_quotes
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn commas_in_targets_and_titles_end_no_link() {
        let header = r#"</a?x=1,2>; title="<b>, ; rel=next"; rel=prev, </c>; REL="Next last""#;
        let expected = [("prev", "/a?x=1,2"), ("next", "/c"), ("last", "/c")];
        assert_eq!(super::relations(header), expected.map(|(name, to)| (name.to_owned(), to)));
    }
}
