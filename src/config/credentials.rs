//! Tells credentials from harmless settings, by their names and by their look.

use std::path::Path;

use heck::ToSnakeCase;

use ctxfs_core::wording::is_among;

const WORDS: [&str; 12] = [
    "auth",
    "bearer",
    "jwt",
    "key",
    "otp",
    "pass",
    "pat",
    "pin",
    "pw",
    "session",
    "sig",
    "signature",
];

/// Also found at the end of a longer word, as in `PGPASSWORD`.
const ENDINGS: &str = "apikey accesskey privatekey secretkey authorization cookie credential \
    credentials creds pass passphrase passwd password secret token";

/// A name such as `TOKEN_FILE` tells about a credential, and holds none.
const DESCRIPTIONS: &str = "dir endpoint file header method mode path provider realm scheme type \
    uri url strategy backend source enabled timeout ttl expiration expiry version scope scopes audience issuer";
/// These say who or where the caller is, and prove nothing.
const IDENTITIES: &str = "account domain email host login name org organisation organization \
    project region subscription team tenant user username workspace";
/// A key of these kinds names something, and opens nothing.
const PLAIN_KEYS: &str = "cache idempotency issue partition primary project public routing sort \
    space team";
const MIN_RANDOM_CHARS: usize = 16;

/// Whether a header or a variable of this name is likely to hold a credential.
pub fn is_credential_name(name: &str) -> bool {
    let name = name.to_snake_case();
    let words: Vec<_> = name.split('_').collect();
    let names_one = |(at, word): (usize, &&str)| match (*word, at.checked_sub(1)) {
        ("key", Some(before)) => !is_among(words[before], PLAIN_KEYS),
        ("pwd", before) => before.is_some(),
        ("bypass" | "compass", _) => false,
        _ => {
            WORDS.contains(word) || ENDINGS.split_whitespace().any(|ending| word.ends_with(ending))
        }
    };
    let last = words[words.len() - 1];
    words.iter().enumerate().any(names_one)
        && !is_among(last, DESCRIPTIONS)
        && !is_identity_name(last)
}

pub fn is_identity_name(name: &str) -> bool {
    let name = name.to_snake_case();
    is_among(name.trim_end_matches("_id").rsplit('_').next().unwrap_or_default(), IDENTITIES)
}

/// What is secret in a variable's value. Nothing is merely for being in one.
pub fn secrets_of_variable<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    if is_credential_name(name) {
        vec![value]
    } else if is_identity_name(name) && !value.contains("://") {
        Vec::new()
    } else {
        random_values(value)
    }
}

/// The long random values in `text`. A URL's host and a file's path are addresses, and have none.
pub fn random_values(text: &str) -> Vec<&str> {
    let top_folder = text.strip_prefix('/').and_then(|rest| rest.split('/').next());
    if top_folder.is_some_and(|name| Path::new("/").join(name).is_dir()) || text.starts_with("~/") {
        return Vec::new();
    }
    let in_url = text.split_once("://").map(|(_, rest)| {
        let (authority, path) = rest.split_once(['/', '?']).unwrap_or((rest, ""));
        [authority.rsplit_once('@').map_or("", |(user, _)| user), path]
    });
    let is_part =
        |c: char| c.is_ascii_alphanumeric() || "-_.~+%".contains(c) || c == '/' && in_url.is_none();
    let words = in_url.unwrap_or([text, ""]).into_iter().flat_map(|it| it.split(|c| !is_part(c)));
    words.filter(|word| looks_random(word)).collect()
}

/// Names are made of words and numbers. Random text changes its kind of character too often for
/// that, or cannot be pronounced.
fn looks_random(value: &str) -> bool {
    let mut noise = 0;
    let mut all = 0;
    for run in value.split(|c: char| !c.is_ascii_alphanumeric()).map(str::as_bytes) {
        let is_same_kind = |a: &u8, b: &u8| {
            a.is_ascii_digit() == b.is_ascii_digit()
                && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
        };
        let chunks: Vec<_> = run.chunk_by(is_same_kind).collect();
        let is_number = run.iter().all(u8::is_ascii_digit);
        let is_choppy = chunks.len() > 2 && chunks.len() * 4 >= run.len();
        let inner = chunks.get(1..chunks.len().saturating_sub(1)).unwrap_or_default();
        let is_mixed = run.len() >= MIN_RANDOM_CHARS
            && inner.iter().filter(|it| it[0].is_ascii_digit()).count() >= 2;
        let is_noise = |chunk: &&&[u8]| match chunk[0].is_ascii_digit() {
            // The longest ids that are counted up have 19 digits.
            true => !is_number || chunk.len() >= 20,
            false => is_mixed || is_choppy && chunk.len() < 7 || !is_word(chunk),
        };
        noise += chunks.iter().filter(is_noise).map(|chunk| chunk.len()).sum::<usize>();
        all += run.len();
    }
    all >= MIN_RANDOM_CHARS && noise >= 12 && noise * 5 >= all * 2
}

fn is_word(letters: &[u8]) -> bool {
    let is_vowel = |letter: &u8| b"aeiouy".contains(&letter.to_ascii_lowercase());
    let has_odd_case = letters.iter().skip(1).any(u8::is_ascii_uppercase)
        && letters.iter().any(u8::is_ascii_lowercase);
    let is_hex = letters.iter().all(u8::is_ascii_hexdigit);
    let vowels = letters.iter().filter(|letter| is_vowel(letter)).count();
    let rare =
        letters.iter().filter(|letter| b"jqxz".contains(&letter.to_ascii_lowercase())).count();
    !has_odd_case
        && (letters.len() < 20 || rare < 2)
        && !is_hex
        && vowels * 4 >= letters.len().saturating_sub(2).max(1)
        && letters.split(is_vowel).all(|consonants| consonants.len() < 5)
}

/// The lines of a key or a credentials file that are secret by themselves, as a program may print one.
pub fn secret_lines(secret: &str) -> impl Iterator<Item = &str> {
    let lines = secret.lines().map(str::trim).filter(|_| secret.trim().contains('\n'));
    lines.flat_map(|line| {
        let is_solid = line.len() >= MIN_RANDOM_CHARS && !line.contains([' ', ':']);
        random_values(line).into_iter().chain(is_solid.then_some(line))
    })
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
        for name in [
            "Accept",
            "PATH",
            "MAX_TOKENS",
            "GIT_AUTHOR_NAME",
            "TOKEN_FILE",
            "KEYBOARD",
            "X-Auth-Email",
            "JIRA_PROJECT_KEY",
            "PWD",
        ] {
            assert!(!is_credential_name(name), "{name}");
        }
    }

    #[test]
    fn names_and_addresses_are_not_random() {
        for value in [
            "acme-corp-production-2024",
            "MyCompanyProduction2024",
            "application/vnd.github+json",
            "claude-3-5-sonnet-20241022",
            "k8s-prod-eu-west-1-cluster-v2",
            "1097293840192837465",
            "ada.lovelace@analytical-engines.example",
            "2024-09-30.acacia",
            "https://8F3A1C9B7D2E4F60A1B2C3D4E5F60718.gr7.eu-west-1.eks.example/api",
            "/usr/share/0c1f6b1e9a7d4c2b8e3f5a6d7c8b9a0f",
        ] {
            assert_eq!(random_values(value), [""; 0], "{value}");
        }
    }

    #[test]
    fn nearly_all_generated_keys_are_random() {
        let mut random = fastrand::Rng::with_seed(15);
        let hex = "0123456789abcdef";
        let lower = "abcdefghijklmnopqrstuvwxyz";
        let base36 = format!("{lower}0123456789");
        let base64 = format!("{base36}{}+/", lower.to_uppercase());
        for (alphabet, length) in
            [(hex, 24), (&base36, 24), (&base64, 24), (lower, 32), (&hex[..10], 24)]
        {
            let mut key = || -> String {
                (0..length)
                    .map(|_| alphabet.as_bytes()[random.usize(..alphabet.len())] as char)
                    .collect()
            };
            let missed = (0..2000).filter(|_| random_values(&key()).is_empty()).count();
            assert!(missed <= 20, "{missed} of 2000 in {alphabet}");
        }
        let key = "3f2b8c1e-9a4d-4e7b-b6c5-1d0e2f3a4b5c";
        assert_eq!(random_values(&format!("https://mcp.example/{key}/sse")), [key]);
    }
}
