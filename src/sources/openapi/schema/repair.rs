//! Finds constraints that no value can meet. The description is wrong there, so they give way.

use serde_json::{Value, json};

use super::Schema;
use super::keywords::types;
use crate::json::items;

const RANGES: [(&str, &str); 7] = [
    ("minimum", "maximum"),
    ("minimum", "exclusiveMaximum"),
    ("exclusiveMinimum", "maximum"),
    ("exclusiveMinimum", "exclusiveMaximum"),
    ("minLength", "maxLength"),
    ("minItems", "maxItems"),
    ("minProperties", "maxProperties"),
];

/// Mends `schema`, but not those inside it. Gives a predicate for each flaw.
pub fn impossible(schema: &mut Schema) -> Vec<String> {
    let mends =
        [slashes, against_type, disjoint_choices, unfit_choices, empty_range, forbidden_needs];
    mends.into_iter().filter_map(|repair| repair(schema)).collect()
}

/// Whatever matches with the slashes matches without them too, so nothing is refused by this.
fn slashes(schema: &mut Schema) -> Option<String> {
    let (inner, flags) = schema.get("pattern")?.as_str()?.strip_prefix('/')?.rsplit_once('/')?;
    if !flags.chars().all(|flag| "gimsuy".contains(flag)) || inner.ends_with('\\') {
        return None;
    }
    let modes: String = flags.matches(['i', 'm', 's']).collect();
    let pattern = if modes.is_empty() { inner.to_owned() } else { format!("(?{modes}){inner}") };
    schema.insert("pattern".into(), pattern.into());
    Some("has a pattern between slashes; they are left out".into())
}

fn against_type(schema: &mut Schema) -> Option<String> {
    let kinds = types(schema.get("type")?).to_vec();
    let keyword = ["enum", "const"].into_iter().find(|it| schema.contains_key(*it))?;
    let given = &schema[keyword];
    let choices = if keyword == "enum" { items(given).to_vec() } else { vec![given.clone()] };
    let fits = |value: &Value| kinds.is_empty() || kinds.iter().any(|kind| has_type(value, kind));
    if choices.iter().all(|choice| choice.is_null() || fits(choice)) {
        return None;
    }
    schema.shift_remove(keyword);
    if kinds.contains(&json!("array")) && !choices.iter().any(Value::is_array) {
        if let Value::Object(item) = schema.entry("items").or_insert(json!({})) {
            item.entry("enum").or_insert(choices.into());
            against_type(item);
        }
        return Some(format!("is a list with an `{keyword}` of items; it is applied to each item"));
    }
    let respelled = |choice: Value| match &choice {
        _ if choice.is_null() || fits(&choice) => Some(choice),
        Value::String(text) => text.parse().ok().filter(fits),
        other => Some(other.to_string().into()).filter(fits),
    };
    let Some(choices) = choices.into_iter().map(respelled).collect::<Option<Vec<_>>>() else {
        return Some(format!("has an `{keyword}` that is not of its type; it is not enforced"));
    };
    schema.insert("enum".into(), choices.into());
    Some(format!("has an `{keyword}` that is not of its type; its values are read as that type"))
}

fn has_type(value: &Value, kind: &Value) -> bool {
    match (kind.as_str().unwrap_or_default(), value) {
        ("integer", Value::Number(number)) => number.as_f64().is_some_and(|it| it.fract() == 0.0),
        ("string", Value::String(_))
        | ("number", Value::Number(_))
        | ("boolean", Value::Bool(_))
        | ("array", Value::Array(_))
        | ("object", Value::Object(_))
        | ("null", Value::Null) => true,
        _ => false,
    }
}

/// Merging sets a second `enum` aside, in `allOf`.
fn disjoint_choices(schema: &mut Schema) -> Option<String> {
    let own = items(schema.get("enum")?).to_vec();
    let others = schema.get_mut("allOf")?.as_array_mut()?;
    let is_disjoint = |other: &Value| {
        other.get("enum").is_some_and(|it| !items(it).iter().any(|choice| own.contains(choice)))
    };
    let other = others.remove(others.iter().position(is_disjoint)?);
    if others.is_empty() {
        schema.shift_remove("allOf");
    }
    schema.insert("enum".into(), [&own, items(&other["enum"])].concat().into());
    Some("must be in two `enum`s that share no value; either is accepted".into())
}

fn unfit_choices(schema: &mut Schema) -> Option<String> {
    let choices = items(schema.get("enum")?);
    type Measure = fn(&Value) -> Option<f64>;
    let length: Measure = |choice| Some(choice.as_str()?.chars().count() as f64);
    let bounds = [
        ("minLength", length),
        ("maxLength", length),
        ("minimum", Value::as_f64),
        ("maximum", Value::as_f64),
    ];
    let (keyword, _) = bounds.into_iter().find(|(keyword, measure)| {
        let Some(bound) = schema.get(*keyword).and_then(Value::as_f64) else { return false };
        let misses = |size| if keyword.starts_with("min") { size < bound } else { size > bound };
        choices.iter().all(|choice| measure(choice).is_some_and(misses))
    })?;
    schema.shift_remove(keyword);
    Some(format!("has a `{keyword}` that none of its `enum` meets; it is not enforced"))
}

fn empty_range(schema: &mut Schema) -> Option<String> {
    let (low, high) = RANGES.into_iter().find(|(low, high)| {
        let bound = |keyword: &str| schema.get(keyword).and_then(Value::as_f64);
        let is_open = low.starts_with("exclusive") || high.starts_with("exclusive");
        bound(low).zip(bound(high)).is_some_and(|(low, high)| low > high || is_open && low == high)
    })?;
    schema.shift_remove(low);
    schema.shift_remove(high);
    Some(format!("has a `{low}` and a `{high}` with nothing between them; they are not enforced"))
}

fn forbidden_needs(schema: &mut Schema) -> Option<String> {
    schema.get("additionalProperties").filter(|others| **others == false)?;
    let is_listed = |name: &str| schema.get("properties").is_some_and(|it| it.get(name).is_some());
    let needed = items(schema.get("required")?).iter().filter_map(Value::as_str);
    let unlisted: Vec<_> = needed.filter(|name| !is_listed(name)).map(str::to_owned).collect();
    let flaw = format!("requires `{}` and does not allow it; it is allowed", unlisted.first()?);
    let properties = schema.entry("properties").or_insert(json!({})).as_object_mut()?;
    properties.extend(unlisted.into_iter().map(|name| (name, json!({}))));
    Some(flaw)
}
