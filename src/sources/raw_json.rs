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

/// The members of an object; none for anything else.
pub fn members(json: &str) -> impl Iterator<Item = (String, &str)> {
    let mut parts = parts(if json.trim_start().starts_with('{') { json } else { "" });
    std::iter::from_fn(move || {
        let name = parts.next()?;
        Some((serde_json::from_str(name).unwrap_or_else(|_| name.to_owned()), parts.next()?))
    })
}

/// The value of an object's member. Of two with one name, the last counts, as in `serde_json`.
pub fn member<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    members(json).filter(|(name, _)| name == key).last().map(|(_, value)| value)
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
