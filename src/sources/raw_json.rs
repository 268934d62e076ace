//! Takes JSON apart without decoding it, so that numbers of any size stay as the server wrote them.

use serde::de::IgnoredAny;
use serde_json::Deserializer;

/// The items of an array, or the keys and values of an object by turns. `json` is valid.
pub fn parts(json: &str) -> impl Iterator<Item = &str> {
    let mut rest = json.trim_start().strip_prefix(['[', '{']).unwrap_or_default();
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches([',', ':', ' ', '\t', '\r', '\n']);
        let mut values = Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        let (part, after) = rest.split_at_checked(values.byte_offset())?;
        rest = after;
        Some(part)
    })
}

/// The value of an object's member. Of two with one name, the last counts, as in `serde_json`.
pub fn member<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    let mut parts = parts(Some(json).filter(|json| json.trim_start().starts_with('{'))?);
    let pairs = std::iter::from_fn(|| Some((parts.next()?, parts.next()?)));
    let is_key = |name: &str| serde_json::from_str::<String>(name).is_ok_and(|name| name == key);
    pairs.filter(|(name, _)| is_key(name)).last().map(|(_, value)| value)
}

#[test]
fn values_keep_their_spelling() {
    let json = r#" { "a,": [1.10, "]", {"b": 2} ] , "\u0062" : 123456789012345678901234567890}"#;
    assert_eq!(member(json, "b"), Some("123456789012345678901234567890"));
    assert_eq!(
        Vec::from_iter(parts(member(json, "a,").unwrap())),
        ["1.10", r#""]""#, r#"{"b": 2}"#]
    );
    assert_eq!(member(r#"["b", 1]"#, "b"), None);
    assert_eq!(member(r#"{"b": 1, "b": 2}"#, "b"), Some("2"));
}
