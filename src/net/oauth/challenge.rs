//! What a server says in `WWW-Authenticate` when it turns a request away (RFC 6750, RFC 9728).

use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Challenge {
    pub metadata_url: Option<String>,
    pub scopes: Vec<String>,
    pub lacks_scope: bool,
}

impl Challenge {
    /// Reads the `Bearer` challenge, and passes over those of other schemes.
    pub fn read(headers: &HeaderMap) -> Self {
        let mut challenge = Self::default();
        let mut is_bearer = false;
        let lines = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|line| line.to_str().ok());
        for item in lines.flat_map(items) {
            let (head, value) = item.split_once('=').unwrap_or((&item, ""));
            let mut words = head.split_whitespace();
            let name = if item.contains('=') { words.next_back() } else { None };
            if let Some(scheme) = words.next() {
                is_bearer = scheme.eq_ignore_ascii_case("bearer");
            }
            let value = value.trim();
            match name.filter(|_| is_bearer).map(str::to_ascii_lowercase).as_deref() {
                Some("resource_metadata") => challenge.metadata_url = Some(value.to_owned()),
                Some("scope") => {
                    challenge.scopes = value.split_whitespace().map(String::from).collect();
                }
                Some("error") => challenge.lacks_scope = value == "insufficient_scope",
                _ => {}
            }
        }
        challenge
    }
}

/// Splits at the commas outside quotes, and drops the quotes.
fn items(line: &str) -> Vec<String> {
    let mut items = Vec::new();
    let mut item = String::new();
    let mut is_quoted = false;
    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '"' => is_quoted = !is_quoted,
            '\\' if is_quoted => item.extend(letters.next()),
            ',' if !is_quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(letter),
        }
    }
    items.push(item);
    items
}

/// Adds the scopes that `scopes` lacks.
pub fn widen(scopes: &mut Vec<String>, more: &[String]) {
    for scope in more {
        if !scopes.contains(scope) {
            scopes.push(scope.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bearer_challenge_counts() {
        let line = r#"Basic scope="x", bearer realm="a \", scope=y", Scope = "a b",
            error=insufficient_scope, resource_metadata="https://h/m?a=b,c", DPoP scope="z""#;
        let headers = [(WWW_AUTHENTICATE, line.replace('\n', "").parse().unwrap())];
        let expected = Challenge {
            metadata_url: Some("https://h/m?a=b,c".into()),
            scopes: vec!["a".into(), "b".into()],
            lacks_scope: true,
        };
        assert_eq!(Challenge::read(&HeaderMap::from_iter(headers)), expected);
    }
}
