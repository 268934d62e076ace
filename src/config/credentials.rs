//! Recognises credentials that were written straight into a config.

use heck::ToSnakeCase;

const WORDS: [&str; 5] = ["auth", "key", "pass", "pat", "jwt"];

/// Also found at the end of a longer word, as in `PGPASSWORD`.
const ENDINGS: [&str; 10] = [
    "apikey",
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "passphrase",
    "passwd",
    "password",
    "secret",
    "token",
];

/// A name such as `TOKEN_FILE` tells about a credential, and holds none.
const DESCRIPTIONS: [&str; 9] =
    ["dir", "endpoint", "file", "method", "mode", "path", "type", "uri", "url"];

/// Whether a header or a variable of this name is likely to hold a credential.
pub fn is_credential_name(name: &str) -> bool {
    let name = name.to_snake_case();
    let names_one =
        |word: &str| WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending));
    name.split('_').any(names_one)
        && !name.rsplit('_').next().is_some_and(|last| DESCRIPTIONS.contains(&last))
}

/// The `abc` of `Bearer abc`, which a server may echo on its own.
pub fn token_after_scheme(value: &str) -> Option<&str> {
    let (scheme, token) = value.trim().split_once(' ')?;
    let is_scheme = ["bearer", "basic", "token"].iter().any(|s| scheme.eq_ignore_ascii_case(s));
    is_scheme.then(|| token.trim_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_by_name() {
        for name in ["Authorization", "X-Api-Key", "apiKey", "PGPASSWORD", "GITHUB_TOKEN", "Cookie"]
        {
            assert!(is_credential_name(name), "{name}");
        }
        for name in ["Accept", "PATH", "MAX_TOKENS", "GIT_AUTHOR_NAME", "TOKEN_FILE", "KEYBOARD"] {
            assert!(!is_credential_name(name), "{name}");
        }
    }
}
