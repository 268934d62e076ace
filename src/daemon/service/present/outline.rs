//! Large JSON in a few lines: how much there is, its shape, one item, and how to get at the rest.
//!
//! It works on the text, so that what it shows is spelt as the source wrote it.

use indexmap::IndexMap;
use serde::de::IgnoredAny;
use serde_json::Value;

use ctxfs_core::media;
use ctxfs_core::wording::{count, single_quoted};
use ctxfs_sources::raw_json::{members, parts};

const MIN_BYTES: usize = 16 << 10;
const SHAPE_BYTES: usize = 900;
const SAMPLE_BYTES: usize = 1500;
/// How deep the main list is looked for.
const MAX_DEPTH: usize = 5;
const ITEMS_SHOWN: usize = 30;
/// Keys that tell items apart, the most telling first.
const TELLING_KEYS: &str = "id number identifier key name login title email path state status type";
/// Older versions of jq round a number of more digits.
const EXACT_DIGITS: usize = 15;
const MARK_INEXACT: &str = r#" | walk(if type == "number" and fabs >= 1e15 then "(too long for jq: use grep)" else . end)"#;
const MAX_TELLING: usize = 4;
/// Ever shorter ways to show a value: levels of nesting, and bytes of a string.
const CUTS: [(usize, usize); 5] = [(8, 400), (3, 200), (2, 100), (1, 100), (1, 40)];

pub struct Outline {
    pub text: String,
    /// A command, in which FILE stands for the whole.
    pub reader: String,
}

/// `None` unless `text` is one large object or array.
pub fn of(text: &str) -> Option<Outline> {
    let json = text.trim();
    let is_large = text.len() > MIN_BYTES && json.starts_with(['{', '[']);
    is_large.then(|| serde_json::from_str::<IgnoredAny>(json).ok())??;
    let (path, main) = bulk(json);
    let place = if path.is_empty() { "." } else { &path };
    let mut lines = vec![format!(
        "[stdout is JSON of {}, so this is only its outline]",
        media::size(text.len() as u64)
    )];
    if !path.is_empty() || !main.starts_with('[') {
        lines.push(format!("Top: {}", sample(json, Some(main).filter(|_| !path.is_empty()))));
    }
    let reader = if main.starts_with('[') {
        let items: Vec<_> = parts(main).collect();
        let total = items.len();
        let shape = shape(&items);
        let with =
            if shape.is_empty() { String::new() } else { format!(", with the keys {shape}") };
        lines.push(format!("{place} has {}{with}", count(total, "item")));
        lines.extend(items.first().map(|first| format!("First: {}", sample(first, None))));
        let are_objects = items.iter().all(|item| item.starts_with('{'));
        let fields = items.first().filter(|_| are_objects).and_then(|first| telling_fields(first));
        let slice = if total > ITEMS_SHOWN { format!("[:{ITEMS_SHOWN}]") } else { String::new() };
        let guard = if items.iter().take(ITEMS_SHOWN).any(|it| has_long_number(it)) {
            MARK_INEXACT
        } else {
            ""
        };
        match fields {
            Some(fields) => jq("-c", &format!("{place}{slice}[] | {fields}{guard}")),
            None => jq("-c", &format!("{place}{slice}[]{guard}")) + " | cut -c -300",
        }
    } else if main.starts_with('{') {
        lines.push(format!("{place} has {}", count(members(main).count(), "key")));
        let first =
            members(main).next().map(|(key, value)| (Value::from(key), sample(value, None)));
        lines.extend(first.map(|(key, value)| format!("First: {key}: {value}")));
        jq("-r", &format!("{place} | keys_unsorted[:{}][]", 5 * ITEMS_SHOWN))
    } else {
        lines.push(format!("{place} is a value of {}", media::size(main.len() as u64)));
        jq("-r", &format!("{place} | tostring[:10000]"))
    };
    Some(Outline { text: lines.join("\n") + "\n", reader })
}

fn has_long_number(json: &str) -> bool {
    let is_long = |word: &str| {
        word.trim_start_matches('-').split('.').next().is_some_and(|it| {
            it.len() > EXACT_DIGITS && it.bytes().all(|byte| byte.is_ascii_digit())
        })
    };
    json.split(|c: char| c.is_whitespace() || "[]{},:".contains(c)).any(is_long)
}

fn jq(flag: &str, filter: &str) -> String {
    format!("jq {flag} {} FILE", single_quoted(filter))
}

/// The largest value that is a good part of the text, and its path for jq. A list is not looked into, unless it
/// only wraps one item.
fn bulk(mut json: &str) -> (String, &str) {
    let mut path = String::new();
    for _ in 0..MAX_DEPTH {
        let only_item =
            || parts(json).next().filter(|_| json.starts_with('[') && parts(json).nth(1).is_none());
        let largest = members(json).max_by_key(|(_, value)| value.len());
        let largest =
            largest.filter(|(key, value)| 3 * value.len() > json.len() && key.len() < 100);
        (path, json) = match (largest, only_item()) {
            (Some((key, value)), _) => (step(&path, &key), value),
            (None, Some(item)) => {
                (format!("{}[0]", if path.is_empty() { "." } else { &path }), item)
            }
            (None, None) => break,
        };
    }
    (path, json)
}

fn is_plain(key: &str) -> bool {
    key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn step(path: &str, key: &str) -> String {
    match is_plain(key) {
        true => format!("{path}.{key}"),
        false => format!("{}[{}]", if path.is_empty() { "." } else { path }, Value::from(key)),
    }
}

/// The keys of the items, as in `id, owner{}, labels[], draft?`, where `?` is one that some lack.
fn shape(items: &[&str]) -> String {
    let mut keys = IndexMap::<String, (usize, &str)>::new();
    for (key, value) in items.iter().flat_map(|item| members(item)) {
        let (times, mark) = keys.entry(key).or_default();
        *times += 1;
        *mark = [("{", "{}"), ("[", "[]")]
            .iter()
            .find(|it| value.starts_with(it.0))
            .map_or(*mark, |it| it.1);
    }
    let named = keys.iter().map(|(key, (times, mark))| {
        let key = if is_plain(key) { key.clone() } else { Value::from(&**key).to_string() };
        format!("{key}{mark}{}", if *times < items.len() { "?" } else { "" })
    });
    within(named, keys.len(), SHAPE_BYTES).join(", ")
}

/// As many as fit, and a count of the rest.
fn within(texts: impl Iterator<Item = String>, total: usize, limit: usize) -> Vec<String> {
    let mut size = 0;
    let fits = |text: &String| {
        size += text.len() + 2;
        size <= limit
    };
    let mut kept: Vec<_> = texts.take_while(fits).collect();
    if kept.len() < total {
        kept.push(format!("…{} more", total - kept.len()));
    }
    kept
}

/// The fullest form of a value that is short enough. `…` marks what it leaves out, as it does `omitted`.
fn sample(json: &str, omitted: Option<&str>) -> String {
    let mut forms =
        CUTS.into_iter().map(|(depth, bytes)| abridged(json, depth, bytes, omitted, usize::MAX));
    let (depth, bytes) = CUTS[CUTS.len() - 1];
    let fitting = forms.find(|form| form.len() <= SAMPLE_BYTES);
    fitting.unwrap_or_else(|| abridged(json, depth, bytes, omitted, SAMPLE_BYTES))
}

fn abridged(json: &str, depth: usize, bytes: usize, omitted: Option<&str>, limit: usize) -> String {
    const LISTED: usize = 3;
    let is_cut = depth == 0 || omitted.is_some_and(|it| std::ptr::eq(it, json));
    let inner = |value| abridged(value, depth - 1, bytes, omitted, limit);
    // Past this it is too long anyway, so no more is read.
    let limit = limit.min(2 * SAMPLE_BYTES);
    match json.as_bytes().first() {
        Some(b'[' | b'{') if parts(json).next().is_none() => {
            format!("{}{}", &json[..1], &json[json.len() - 1..])
        }
        Some(b'[') if is_cut => format!("[…{}]", count(parts(json).count(), "item")),
        Some(b'{') if is_cut => "{…}".to_owned(),
        Some(b'[') => format!(
            "[{}]",
            within(parts(json).take(LISTED).map(inner), parts(json).count(), limit).join(",")
        ),
        Some(b'{') => {
            let all =
                members(json).map(|(key, value)| format!("{}:{}", Value::from(key), inner(value)));
            format!("{{{}}}", within(all, members(json).count(), limit).join(","))
        }
        _ if json.len() > bytes => {
            let end = if json.starts_with('"') { "\"" } else { "" };
            format!("{}…{end}", &json[..json.floor_char_boundary(bytes)])
        }
        _ => json.to_owned(),
    }
}

/// A filter for the few short values that say which item this is, such as `{id, name: .meta.name}`.
fn telling_fields(item: &str) -> Option<String> {
    let is_short = |value: &str| !value.starts_with(['{', '[']) && value.len() <= 200;
    let own: Vec<_> = members(item).collect();
    let has = |json, key: &str| members(json).any(|it| it.0 == key && is_short(it.1));
    let telling = || TELLING_KEYS.split(' ');
    let mut fields: Vec<_> = telling().filter(|key| has(item, key)).map(String::from).collect();
    if fields.is_empty() {
        fields.extend(telling().filter_map(|key| {
            let (parent, _) = own.iter().find(|(_, value)| has(value, key))?;
            Some(format!("{key}: (try {}.{key} catch null)", step("", parent)))
        }));
    }
    if fields.len() < 2 {
        let others = own.iter().filter(|(key, value)| {
            is_plain(key) && is_short(value) && !telling().any(|it| it == key)
        });
        // Quoted, since a key may be one of jq's own words.
        fields.extend(others.map(|(key, _)| format!("\"{key}\"")));
    }
    fields.truncate(MAX_TELLING);
    (!fields.is_empty()).then(|| format!("{{{}}}", fields.join(", ")))
}
