use futures_util::FutureExt;
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Map, Value, json};

use crate::call::channel::Channel;
use crate::call::names::Names;
use crate::call::shape::Shape;
use crate::call::values::Arguments;
use crate::call::{exact, flags, values};
use ctxfs_core::wording::is_unsafe;
use ctxfs_runner::frame::{self, Kind};
use ctxfs_testing::{for_all, text_of};

/// What a value must never be taken for.
const TEXT: &[&str] = &[
    "--",
    "-",
    "--help",
    "=",
    "@",
    "007",
    "1",
    "true",
    "null",
    "\"",
    "\\",
    "[",
    "]",
    "{}",
    " ",
    "\n",
    "é",
    "1.000000000000000001",
];

fn schema() -> Value {
    json!({
        "properties": {
            "title": {"type": "string"},
            "perPage": {"type": "integer"},
            "ratio": {"type": "number"},
            "draft": {"type": "boolean"},
            "labels": {"type": "array", "items": {"type": "string"}},
            "owner": {"properties": {"zip_code": {"type": "string"}}},
        },
    })
}

fn parse(schema: &Value, words: &[impl AsRef<[u8]>]) -> Arguments {
    let names = Names::of(Shape::of(schema));
    let words: Vec<_> = words.iter().map(|word| word.as_ref().to_vec()).collect();
    values::build(&flags::parse(&words, &names), &names)
}

#[track_caller]
fn assert_gives(schema: &Value, words: &[String], expected: &Value) {
    let Arguments { values, problems, .. } = parse(schema, words);
    assert_eq!((&Value::from(values), problems), (expected, Vec::new()), "{words:?}");
}

fn float() -> impl Strategy<Value = f64> {
    prop_oneof![prop::num::f64::NORMAL, -1e6..1e6, Just(0.0)]
}

fn arguments() -> impl Strategy<Value = Value> {
    let text = || text_of(TEXT);
    (text(), any::<i64>(), float(), any::<bool>(), vec(text(), 2..4), text()).prop_map(
        |(title, page, ratio, draft, labels, zip)| {
            json!({
                "title": title, "perPage": page, "ratio": ratio, "draft": draft, "labels": labels,
                "owner": {"zip_code": zip},
            })
        },
    )
}

/// The words for each argument, in one of the ways that the manual allows.
fn spellings(arguments: &Value, [is_joined, is_kebab, is_json]: [bool; 3]) -> Vec<Vec<String>> {
    let flag = |exact: &str, kebab: &str, value: &Value| {
        let name = if is_kebab { kebab } else { exact };
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        if is_joined { vec![format!("--{name}={text}")] } else { vec![format!("--{name}"), text] }
    };
    let whole = |name| flag(name, name, &arguments[name]);
    let mut words =
        vec![whole("title"), whole("ratio"), flag("perPage", "per-page", &arguments["perPage"])];
    if is_json {
        words.extend(["draft", "labels", "owner"].map(whole));
        return words;
    }
    let labels = arguments["labels"].as_array().unwrap();
    words.extend([
        vec![if arguments["draft"] == true { "--draft" } else { "--no-draft" }.into()],
        labels.iter().flat_map(|label| flag("labels", "labels", label)).collect(),
        flag("owner.zip_code", "owner.zip-code", &arguments["owner"]["zip_code"]),
    ]);
    words
}

#[test]
fn flags_give_back_the_arguments_in_any_spelling_and_order() {
    for_all((arguments(), any::<[bool; 3]>(), any::<Index>()), |(arguments, style, first)| {
        let mut words = spellings(&arguments, style);
        let first = first.index(words.len());
        words.rotate_left(first);
        assert_gives(&schema(), &words.concat(), &arguments);
    });
}

#[test]
fn json_gives_the_arguments_that_no_flag_overrides() {
    for_all((arguments(), text_of(TEXT)), |(mut arguments, title)| {
        let words = ["--title".into(), title.clone(), "--json".into(), format!("{arguments:#}")];
        arguments["title"] = title.into();
        assert_gives(&schema(), &words, &arguments);
    });
}

#[test]
fn the_flag_that_help_recommends_reaches_its_argument() {
    const PIECES: &[&str] =
        &["a", "B", "_", "-", ".", "no-", "-file", "help", "dryRun", "json", "accept", "ctx.", "é"];
    let name = vec(select(PIECES), 0..4).prop_map(|pieces| pieces.concat());
    for_all(btree_set(name, 1..6), |all| {
        let properties: Map<_, _> =
            all.iter().map(|name| (name.clone(), json!({"type": "string"}))).collect();
        let schema = json!({ "properties": properties });
        for name in &all {
            let flag = Names::of(Shape::of(&schema)).flag(name);
            assert_gives(&schema, &[flag, "value".into()], &json!({ name: "value" }));
        }
    });
}

#[test]
fn any_words_give_known_arguments_or_problems_that_are_safe_to_show() {
    const FLAGS: &[&str] = &[
        "--",
        "--title",
        "--per-page",
        "--draft",
        "--no-draft",
        "--labels",
        "--owner",
        "--owner.",
        "--owner.zip-code",
        "--json",
        "--ctx.",
        "--arg.",
        "--call-timeout",
        "--confirm",
        "-x",
    ];
    let word = prop_oneof![
        select(FLAGS).prop_map(Vec::from),
        (select(FLAGS), text_of(TEXT)).prop_map(|(flag, rest)| format!("{flag}{rest}").into()),
        text_of(TEXT).prop_map(Vec::from),
        vec(any::<u8>(), 0..4),
    ];
    for_all(vec(word, 0..6), |words| {
        let schema = schema();
        let Arguments { values, problems, .. } = parse(&schema, &words);
        assert!(values.keys().all(|name| schema["properties"].get(name).is_some()));
        assert!(values.get("title").is_none_or(Value::is_string));
        assert!(!problems.concat().contains(is_unsafe), "{problems:?}");
    });
}

#[test]
fn a_json_number_keeps_its_value_or_is_refused() {
    for_all(
        ("-?[1-9][0-9]{0,24}", "(\\.[0-9]{1,20})?", text_of(TEXT)),
        |(whole, fraction, text)| {
            let number = format!("{whole}{fraction}");
            let parsed = exact::json(&format!("[{}, {number}]", json!(text)));
            assert!(
                parsed.as_ref().err().is_none_or(|why| why.ends_with("does not fit in 64 bits"))
            );
            if fraction.is_empty() {
                let fits =
                    (i64::MIN.into()..=u64::MAX.into()).contains(&whole.parse::<i128>().unwrap());
                assert_eq!(parsed.ok().map(|list| list[1].to_string()), fits.then_some(whole));
            } else if let Ok(list) = parsed {
                assert_eq!(list, json!([text, number.parse::<f64>().unwrap()]));
            } else {
                assert!(number.bytes().filter(u8::is_ascii_digit).count() > 15, "{number}");
            }
        },
    );
}

#[test]
fn the_daemon_reads_a_request_whole_or_not_at_all() {
    for_all((vec(vec(any::<u8>(), 0..20), 0..5), any::<Index>()), |(words, cut)| {
        let mut bytes = Vec::new();
        frame::encode(&mut bytes, Kind::Action, b"tools/a/b");
        words.iter().for_each(|word| frame::encode(&mut bytes, Kind::Arg, word));
        frame::encode(&mut bytes, Kind::Go, b"");
        let read = |bytes: &[u8]| {
            let mut channel = Channel::new(
                std::io::Cursor::new(bytes.to_vec()),
                crate::shares::Shares::new(Default::default()).memory(),
            );
            let invocation = channel.incoming.invocation().now_or_never().unwrap();
            invocation.ok().map(|it| (it.action, it.words))
        };
        assert_eq!(read(&bytes), Some(("tools/a/b".into(), words)));
        assert_eq!(read(&bytes[..cut.index(bytes.len())]), None);
    });
}
