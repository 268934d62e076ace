use std::path::{Component, Path};
use std::time::{Duration, Instant, SystemTime};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::document::{self, Document, Item};
use super::expand::Expander;
use super::names::check_name;
use super::template::{Template, literal};
use super::{Variables, quota};
use ctxfs_core::error::Result;
use ctxfs_core::policy::Pattern;
use ctxfs_core::secret::{MASK, Secrets};
use ctxfs_core::wording::{self, parse_duration, shell_word};
use ctxfs_testing::{for_all, text_of};

const SYNTAX: &[&str] = &["$", "${", "$${", "{", "}", "${A}", "A", "B", ":-", ":", "1", " "];

/// What `read` makes of a key that is set to `text`.
fn read_key<T>(text: &str, read: impl Fn(&Item) -> Result<T>) -> Result<T> {
    let line = format!("key = {}", toml::Value::from(text));
    read(Document::generated(&line).unwrap().root().get("key").unwrap())
}

/// As the value of a header.
fn expanded(text: &str, variables: &Variables, secrets: &Secrets) -> Result<String> {
    let template: Template = read_key(text, document::template)?;
    Expander { base: Path::new("/"), variables, secrets }.named_value("X-Any", &template)
}

fn value() -> impl Strategy<Value = String> {
    text_of(SYNTAX).prop_map(|text| text.replace('\0', ""))
}

#[test]
fn any_text_can_be_written_as_a_literal() {
    for_all(value(), |text| {
        assert_eq!(
            expanded(&literal(&text), &Variables::new(), &Secrets::default()).unwrap(),
            text
        );
    });
}

#[test]
fn variables_expand_once_and_as_in_a_shell() {
    let default = value().prop_map(|text| text.replace(['{', '}'], ""));
    let part = (value(), prop::option::of(value()), prop::option::of(default));
    for_all(vec(part, 1..4), |parts| {
        let mut text = String::new();
        let mut variables = Variables::new();
        let mut expected = Some(String::new());
        for (number, (before, value, default)) in parts.into_iter().enumerate() {
            let fallback = default.as_ref().map(|it| format!(":-{it}")).unwrap_or_default();
            text += &format!("{}.${{V{number}{fallback}}}", literal(&before));
            variables.extend(value.clone().map(|value| (format!("V{number}"), value)));
            let piece = match (value, default) {
                (Some(value), Some(default)) if value.is_empty() => Some(default),
                (value, default) => value.or(default),
            };
            expected =
                expected.zip(piece).map(|(so_far, piece)| format!("{so_far}{before}.{piece}"));
        }
        let value = expanded(&text, &variables, &Secrets::default());
        assert!(value.as_ref().err().is_none_or(|why| why.to_string().contains("is not set")));
        assert_eq!(value.ok(), expected);
    });
}

#[test]
fn a_template_needs_just_the_variables_that_it_names() {
    for_all(value(), |text| {
        let Ok(template) = read_key(&text, document::template) else {
            return assert!(text.contains("${"));
        };
        let variables: Variables =
            template.variable_names().map(|name| (name.into(), format!("<{name}>"))).collect();
        let value = expanded(&text, &variables, &Secrets::default()).unwrap();
        assert!(variables.values().all(|yielded| value.contains(yielded)));
    });
}

#[test]
fn a_variable_with_a_credential_is_masked_even_without_the_space_around_it() {
    for_all(("[ \t]{0,2}", "[!-~]{6,20}", "[ \t\r\n]{0,2}"), |(before, token, after)| {
        let variables = [("A_KEY".into(), format!("{before}{token}{after}"))].into();
        let secrets = Secrets::default();
        expanded("${A_KEY}", &variables, &secrets).unwrap();
        assert_eq!(secrets.mask(&token), MASK);
    });
}

#[test]
fn an_accepted_name_is_one_visible_file_name_and_a_pattern_for_itself() {
    const PIECES: &[&str] = &["a", "Z", "7", "_", "-", ".", "é", "日", "a", "b", "/", "*"];
    for_all((text_of(PIECES), select(&[1, 1, 1, 30][..])), |(name, times)| {
        let name = name.repeat(times);
        if let Err(why) = check_name(&name) {
            return assert!(!why.contains(wording::is_unsafe));
        }
        assert!(Path::new(&name).components().eq([Component::Normal(name.as_ref())]));
        assert!(!name.starts_with(['.', '-']) && name.len() <= ctxfs_core::node::MAX_NAME_BYTES);
        assert!(!name.is_ascii() || shell_word(&name) == name);
        assert!(Pattern::new(&name).unwrap().literal_prefix().eq([&name]));
    });
}

#[test]
fn a_size_is_its_number_times_its_unit() {
    const UNITS: &[(&str, u64)] =
        &[("kb", 1000), ("MB", 1_000_000), ("Gb", 1_000_000_000), ("KiB", 1024), ("gib", 1 << 30)];
    for_all(
        (0..100_000_u64, 0..8_u64, " ?", select(UNITS)),
        |(whole, eighths, gap, (name, unit))| {
            let text = format!("{whole}.{:03}{gap}{name}", eighths * 125);
            let bytes = whole * unit + eighths * unit / 8;
            assert_eq!(read_key(&text, quota::size).ok(), Some(bytes).filter(|bytes| *bytes > 0));
        },
    );
}

#[test]
fn a_duration_is_the_sum_of_its_parts_and_reads_back_as_it_is_shown() {
    let part = || prop::option::of(0..1000_u64);
    for_all(([part(), part(), part(), part()], " ?"), |(numbers, gap)| {
        let units = [("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)];
        let parts =
            numbers.into_iter().zip(units).filter_map(|(number, unit)| Some((number?, unit)));
        let words: Vec<_> =
            parts.clone().map(|(number, (unit, _))| format!("{number}{unit}")).collect();
        let time = Duration::from_secs(parts.map(|(number, (_, seconds))| number * seconds).sum());
        let expected = Some(time).filter(|time| !time.is_zero());
        assert_eq!(read_key(&words.join(&gap), document::duration).ok(), expected);
        assert_eq!(parse_duration(&wording::duration(time)), expected);
    });
}

#[test]
fn an_accepted_amount_is_above_zero_and_fits_the_clock_or_the_store() {
    const NUMBERS: &[&str] =
        &["0", "1", "9", "999999999", "999999999", ".", "-", "e", "inf", "NaN"];
    const UNITS: &[&str] = &["", "", "s", "h", "d", "w", "y", "ns", "s ago", "B", "TiB"];
    for_all((text_of(NUMBERS), select(UNITS)), |(number, unit)| {
        let text = number + unit;
        if let Some(time) = parse_duration(&text) {
            assert!(!time.is_zero() && i64::try_from(time.as_millis()).is_ok());
            assert!(Instant::now().checked_add(time).is_some());
            assert!(SystemTime::now().checked_add(time).is_some());
        }
        if let Ok(bytes) = read_key(&text, quota::size) {
            assert!(i64::try_from(bytes).is_ok_and(|bytes| bytes > 0) && !text.starts_with('-'));
        }
    });
}
