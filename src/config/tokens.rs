//! Finds credentials inside arguments, URLs and values.

use super::credentials::is_credential_name;

/// Those in `text`. `before` is the argument before it, which may be a flag such as `--api-key`.
pub fn credentials_in<'a>(text: &'a str, before: &str) -> Vec<&'a str> {
    let mut found = Vec::from_iter(url_password(text));
    let is_value = |word: &str| !word.starts_with(['-', '$']) && !is_scheme(word);
    if before.starts_with('-') && names_credential(before) && is_value(text) && !text.contains(' ')
    {
        found.push(text);
    }
    let is_separator = |c: char| c.is_whitespace() || "=:\"',;&?{}".contains(c);
    let mut previous = "";
    let mut is_assigned = false;
    for piece in text.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        if !word.is_empty() {
            let is_named = (is_assigned || previous.starts_with('-')) && names_credential(previous);
            if is_value(word) && (is_named || is_scheme(previous)) {
                found.push(word);
            }
            previous = word;
            is_assigned = false;
        }
        is_assigned |= piece.ends_with(['=', ':']);
    }
    found.retain(|credential| !credential.is_empty());
    found
}

fn names_credential(word: &str) -> bool {
    !word.starts_with("--no-")
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        && (is_credential_name(word) || word.eq_ignore_ascii_case("pwd"))
}

fn is_scheme(word: &str) -> bool {
    word.eq_ignore_ascii_case("bearer") || word == "Basic"
}

fn url_password(text: &str) -> Option<&str> {
    let authority = text.split_once("://")?.1.split(['/', ' ']).next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}
