//! Strings and numbers that are likely to fit a form, the most readable first.

use heck::ToShoutySnakeCase;
use jsonschema_regex::{pattern_witness, pattern_witness_through_optional_parts};
use serde_json::Value;

use super::form::Form;

const MAX_TEXT: usize = 1024;
/// How many different values an array of unique items can be given.
pub const VARIETY: usize = 20;
/// For patterns that look ahead, which have no witness. Most ask for a mix of characters.
const MIXED: [&str; 5] = ["example", "Example1", "Example1!", "LongerExample123!", "1"];

pub fn strings(name: &str, form: &Form) -> impl Iterator<Item = Value> {
    let texts = |keyword| form.each(keyword).filter_map(Value::as_str);
    let placeholder = Some(name.to_shouty_snake_case()).filter(|name| !name.is_empty());
    let placeholder = placeholder.unwrap_or_else(|| "TEXT".to_owned());
    let witnesses = texts("pattern").flat_map(|pattern| {
        [pattern_witness(pattern), pattern_witness_through_optional_parts(pattern)]
    });
    let seeds = (texts("format").filter_map(of_format).map(str::to_owned))
        .chain([placeholder.clone(), placeholder.to_lowercase().replace('_', "-")])
        .chain(witnesses.flatten())
        .chain(MIXED.map(str::to_owned))
        .chain((2..=VARIETY).map(move |number| format!("{placeholder}{number}")));
    let lengths = (form.least("minLength").clamp(1, MAX_TEXT), form.most("maxLength"));
    seeds.flat_map(move |seed| resized(&seed, lengths)).map(Value::from)
}

fn of_format(format: &str) -> Option<&'static str> {
    Some(match format {
        "date-time" => "2030-01-31T12:00:00Z",
        "date" => "2030-01-31",
        "time" => "12:00:00Z",
        "duration" => "P1D",
        "email" | "idn-email" => "user@example.com",
        "uri" | "url" | "iri" | "uri-reference" => "https://example.com",
        "hostname" | "idn-hostname" => "example.com",
        "ipv4" => "192.0.2.1",
        "ipv6" => "2001:db8::1",
        "uuid" => "123e4567-e89b-42d3-a456-426614174000",
        "byte" | "base64" => "ZXhhbXBsZQ==",
        "int32" | "int64" | "uint32" | "uint64" | "decimal" => "1",
        _ => return None,
    })
}

/// `seed` at an allowed length. Any one of its characters may be the one that a pattern repeats.
fn resized(seed: &str, (least, most): (usize, usize)) -> Vec<String> {
    let length = seed.chars().count();
    if length >= least {
        return vec![seed.chars().take(most).collect()];
    }
    let stretched = seed.char_indices().rev().map(|(at, repeated)| {
        let (before, after) = seed.split_at(at);
        format!("{before}{}{after}", repeated.to_string().repeat(least - length))
    });
    stretched
        .chain([seed.repeat(least.div_ceil(length.max(1)))])
        .filter(|s| !s.is_empty())
        .collect()
}

pub fn numbers(form: &Form) -> impl Iterator<Item = Value> {
    let bounds =
        |keywords: [&'static str; 2]| keywords.into_iter().flat_map(|keyword| form.each(keyword));
    let lows = ["minimum", "exclusiveMinimum"];
    let highs = ["maximum", "exclusiveMaximum"];
    let low = bounds(lows).filter_map(Value::as_f64).reduce(f64::max);
    let high = bounds(highs).filter_map(Value::as_f64).reduce(f64::min);
    let steps = form.each("multipleOf").filter_map(Value::as_f64).filter(|step| *step > 0.0);
    let step: f64 = steps.product();

    let starts = [Some(1.0), low, high.map(|high| high - step)].into_iter().flatten();
    let runs = starts.flat_map(move |start| {
        (0..=VARIETY).map(move |index| ((start / step).ceil() + index as f64) * step)
    });
    let middle = low.zip(high).map(|(low, high)| low.midpoint(high));
    // A bound beyond 2^53 is exact only as it was written.
    runs.chain(middle).map(tidy).chain(bounds(lows).chain(bounds(highs)).cloned())
}

/// Drops the noise of binary fractions, as in `0.30000000000000004`.
fn tidy(number: f64) -> Value {
    let number = format!("{number:.12}").parse().unwrap_or(number);
    if number.fract() == 0.0 && number.abs() < 9e18 {
        (number as i64).into()
    } else {
        number.into()
    }
}
