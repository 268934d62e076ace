//! Makes up the arguments of a smallest call that an action's schema accepts.

use serde_json::{Map, Value};

use super::names::{Names, Reserved};
use super::shape::{Shape, list};
use super::values::from_texts;
use crate::wording::{is_unsafe, shell_word};

/// Stops a schema that requires itself, or absurdly much.
const MAX_VALUES: usize = 200;
const MAX_DEPTH: usize = 8;
const MAX_TEXT: u64 = 256;
/// A vendor's example that is longer than this costs more than it teaches.
const MAX_BORROWED: usize = 60;

/// The words that follow the action's path, quoted for a shell.
pub fn words(names: &Names) -> Vec<String> {
    let args = Maker { values_left: MAX_VALUES }.object(&names.shape.first_choice(), 0);
    let as_flags = args.iter().map(|(name, value)| {
        let text = as_text(&names.shape.property(name), value)?;
        Some([names.flag(name), text]).filter(|[flag, _]| !flag.contains('='))
    });
    let words = match as_flags.collect::<Option<Vec<_>>>() {
        Some(flags) => flags.concat(),
        None => vec![Reserved::Json.flag(names), Value::Object(args).to_string()],
    };
    words.iter().map(|word| shell_word(word).into_owned()).collect()
}

/// The text that a flag would turn into exactly `value`.
fn as_text(shape: &Shape, value: &Value) -> Option<String> {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let candidates = list(value).first().into_iter().chain([value]).map(plain);
    candidates
        .filter(|text| !text.contains(|c| is_unsafe(c) || c == '\n'))
        .find(|text| from_texts(shape, &[text]).as_ref() == Ok(value))
}

struct Maker {
    values_left: usize,
}

impl Maker {
    fn value(&mut self, name: &str, shape: &Shape, depth: usize) -> Value {
        if depth > MAX_DEPTH || self.values_left == 0 {
            return Value::Null;
        }
        self.values_left -= 1;
        let shape = shape.first_choice();
        if let Some(value) = borrowed(&shape) {
            return value.clone();
        }
        match shape.types().first().copied() {
            Some("boolean") => true.into(),
            Some("integer" | "number") => number(&shape),
            Some("object") => self.object(&shape, depth).into(),
            Some("array") => {
                let least = count(&shape, "minItems").unwrap_or(1).clamp(1, 20);
                let length = least.min(count(&shape, "maxItems").unwrap_or(least)) as usize;
                (0..length).map(|at| self.value(name, &shape.item_at(at), depth + 1)).collect()
            }
            None if shape.keyword("type").is_some() => Value::Null,
            _ => string(name, &shape).into(),
        }
    }

    fn object(&mut self, shape: &Shape, depth: usize) -> Map<String, Value> {
        let mut wanted = shape.required();
        let least = count(shape, "minProperties").unwrap_or(0);
        for name in shape.names().into_iter().chain(["key"]) {
            if (wanted.len() as u64) < least {
                wanted.insert(name);
            }
        }
        let member = |name: &str| (name.into(), self.value(name, &shape.property(name), depth + 1));
        wanted.into_iter().map(member).collect()
    }
}

/// A scalar that the schema itself offers. Vendors' larger examples are too often invalid.
fn borrowed<'a>(shape: &Shape<'a>) -> Option<&'a Value> {
    let choices = shape.choices();
    let examples = shape.keyword("examples").map(list).unwrap_or_default();
    let offered = examples.iter().chain(shape.keyword("example")).chain(shape.default());
    let mut usable = offered.filter(|value| {
        let is_small = match value {
            Value::String(text) => (1..=MAX_BORROWED).contains(&text.len()),
            other => other.is_number() || other.is_boolean(),
        };
        is_small && shape.fits(value) && (choices.is_empty() || choices.contains(value))
    });
    usable.next().or_else(|| choices.iter().copied().find(|choice| !choice.is_null()))
}

fn count(shape: &Shape, keyword: &str) -> Option<u64> {
    shape.keyword(keyword)?.as_u64()
}

fn number(shape: &Shape) -> Value {
    let bound = |keyword| shape.keyword(keyword).and_then(Value::as_f64);
    let (above, below) = (bound("exclusiveMinimum"), bound("exclusiveMaximum"));
    let low = bound("minimum").or(above).unwrap_or(f64::MIN);
    let high = bound("maximum").or(below).unwrap_or(f64::MAX);
    let step = bound("multipleOf").filter(|step| *step > 0.0).unwrap_or(1.0);
    let (first, last) = ((low / step).ceil() * step, (high / step).floor() * step);
    let in_range = |n: &f64| (low..=high).contains(n) && Some(*n) != above && Some(*n) != below;
    let candidates = [step, first, first + step, last, last - step];
    let mut sane = candidates.into_iter().filter(|n| n.abs() < 1e18);
    let number = sane.find(in_range).unwrap_or(low.midpoint(high));
    if number.fract() == 0.0 { (number as i64).into() } else { number.into() }
}

fn string(name: &str, shape: &Shape) -> String {
    let text = |keyword| shape.keyword(keyword).and_then(Value::as_str);
    if let Some(witness) = text("pattern").and_then(jsonschema_regex::pattern_witness) {
        return witness;
    }
    let mut example = match text("format") {
        Some("date-time") => "2030-01-31T12:00:00Z".to_owned(),
        Some("date") => "2030-01-31".to_owned(),
        Some("email") => "user@example.com".to_owned(),
        Some("uri" | "url") => "https://example.com".to_owned(),
        Some("uuid") => "123e4567-e89b-42d3-a456-426614174000".to_owned(),
        _ => name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
    };
    let least = count(shape, "minLength").unwrap_or(1).min(MAX_TEXT) as usize;
    example.push_str(&"X".repeat(least.saturating_sub(example.len())));
    example.truncate(count(shape, "maxLength").unwrap_or(MAX_TEXT).min(MAX_TEXT) as usize);
    example
}
