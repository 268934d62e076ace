//! `[[agents.<name>.limits]]`

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::document::{Item, Table, count, json};
use super::keys::{Keys, keys};
use super::patterns::{action_pattern, action_restriction};
use super::spelling::nearest;
use ctxfs_core::error::Result;
use ctxfs_core::policy::{Cap, Limit, Rule};

pub const KEYS: Keys = keys! {
    /// A pattern for the actions that the limit covers, such as "tools/github".
    path: Required(&Text),
    /// Patterns for actions that it leaves alone.
    except: List(&Text),
    /// A JSON Schema for each argument, by name: { owner = { const = "acme" } }.
    args: Map(&JsonSchema),
    /// What becomes of an action that lacks one of `args`.
    missing: Word(&["hide", "allow"]) = "hide",
    /// Whether a call outside the limit is refused, or waits for a person.
    otherwise: Word(&["refuse", "ask"]) = "refuse",
    /// The most calls in any minute.
    calls_per_minute: Count,
    /// The most calls in any hour.
    calls_per_hour: Count,
    /// The most calls in any day.
    calls_per_day: Count,
    /// The most calls ever.
    max_calls: Count,
};
const CAPS: [(&str, Option<Duration>); 4] = [
    ("calls_per_minute", Some(Duration::from_secs(60))),
    ("calls_per_hour", Some(Duration::from_secs(60 * 60))),
    ("calls_per_day", Some(Duration::from_secs(24 * 60 * 60))),
    ("max_calls", None),
];

const GENERAL_KEYWORDS: &str = "type const enum not anyOf allOf oneOf description";
/// JSON Schema lets a value of any other type pass these.
const TYPED_KEYWORDS: [(&str, &str); 4] = [
    ("number", "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"),
    ("string", "pattern minLength maxLength format"),
    ("array", "items contains minItems maxItems uniqueItems"),
    ("object", "properties required additionalProperties minProperties maxProperties"),
];

pub fn limit(item: &Item) -> Result<Arc<Limit>> {
    let table = item.table_of(&[KEYS])?;
    let path = table.optional("path", action_restriction)?;
    let path =
        path.ok_or_else(|| item.error(r#"a limit needs a `path`, such as "tools/github""#))?;
    let except = table.list("except", action_pattern)?;
    let scope = serde_json::json!([path, except]);
    let mut caps = Vec::new();
    for (name, window) in CAPS {
        let cap = |most| Cap { name, most, window, tally: format!("{name} {scope}") };
        caps.extend(table.optional(name, count)?.map(cap));
    }
    let rules: Vec<_> = table.entries("args", rule)?;
    if rules.is_empty() && caps.is_empty() {
        return Err(item.error("this limits nothing; add `args`, or a cap such as `max_calls`"));
    }
    let hides_lacking = choice(&table, "missing", ["hide", "allow"])? == "hide";
    let asks = choice(&table, "otherwise", ["refuse", "ask"])? == "ask";
    Ok(Arc::new(Limit { path, except, rules, hides_lacking, asks, caps }))
}

fn choice(table: &Table, key: &str, words: [&'static str; 2]) -> Result<&'static str> {
    table.or_default(KEYS, key, |item| {
        let given = item.string()?;
        let word = words.into_iter().find(|word| *word == given);
        word.ok_or_else(|| item.error(format_args!("expected {:?} or {:?}", words[0], words[1])))
    })
}

fn rule(item: &Item) -> Result<Rule> {
    if !item.name.contains(char::is_alphanumeric) {
        return Err(item.error("expected an argument's name"));
    }
    let mut schema = json(item)?;
    tighten(&mut schema).and_then(|()| Rule::new(item.name, schema)).map_err(|why| item.error(why))
}

/// Closes the two ways in which a schema admits more than it seems to: a mistyped keyword is
/// ignored, and `maximum = 100` admits the string `"5000"`.
pub fn tighten(schema: &mut Value) -> Result<(), String> {
    let Some(keywords) = schema.as_object_mut() else {
        return Err(r#"expected a JSON Schema, such as { const = "acme" }"#.into());
    };
    let lists = TYPED_KEYWORDS.iter().map(|(_, list)| *list).chain([GENERAL_KEYWORDS]);
    let known: Vec<_> = lists.flat_map(str::split_whitespace).collect();
    for (keyword, value) in keywords.iter_mut() {
        match (keyword.as_str(), value) {
            ("not" | "items" | "contains", inner)
            | ("additionalProperties", inner @ Value::Object(_)) => tighten(inner)?,
            ("anyOf" | "allOf" | "oneOf", Value::Array(all)) => {
                all.iter_mut().try_for_each(tighten)?;
            }
            ("properties", Value::Object(all)) => all.values_mut().try_for_each(tighten)?,
            (keyword, _) if known.contains(&keyword) => {}
            (keyword, _) => {
                return Err(format!(
                    "unknown keyword {keyword:?}; the nearest valid one is `{}`. \
                     Put a dotted argument name in quotes",
                    nearest(keyword, &known)
                ));
            }
        }
    }
    // What `not` excludes has a type too, and a value of another must not slip past it.
    let excluded = keywords.get("not").and_then(|not| {
        let sample = not.get("const").or_else(|| not["enum"].get(0));
        match sample {
            Some(Value::String(_)) => Some("string".into()),
            Some(Value::Number(_)) => Some("number".into()),
            Some(Value::Bool(_)) => Some("boolean".into()),
            _ => not.get("type").filter(|_| implied_type(not).is_some()).cloned(),
        }
    });
    if schema.get("type").is_none()
        && let Some(implied) = implied_type(schema).map(Value::from).or(excluded)
    {
        schema["type"] = implied;
    }
    Ok(())
}

fn implied_type(schema: &Value) -> Option<&'static str> {
    let is_used = |list: &str| list.split_whitespace().any(|keyword| schema.get(keyword).is_some());
    TYPED_KEYWORDS.iter().find(|(_, list)| is_used(list)).map(|(name, _)| *name)
}
