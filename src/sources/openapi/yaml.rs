//! Reads YAML as the JSON that its author meant.

use std::{fmt, thread};

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use crate::json::MAX_VALUES;

/// As deep as `serde_json` reads.
const MAX_DEPTH: usize = 128;
/// Keys count too.
const MAX_NODES: usize = 2 * MAX_VALUES;
/// What aliases may repeat in all. A mapping or a list counts twice.
const MAX_REPEATED_NODES: usize = 250_000;
/// The parser recurses with frames so large that `MAX_DEPTH` can overflow an ordinary stack.
const STACK_BYTES: usize = 32 << 20;

pub fn too_deep() -> String {
    format!("a description may be nested at most {MAX_DEPTH} levels deep")
}

pub fn parse(text: &str) -> Result<Value, String> {
    thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(STACK_BYTES);
        let parser =
            parser.spawn_scoped(scope, || read(text)).map_err(|error| error.to_string())?;
        parser.join().map_err(|_| "the YAML parser failed on it; give it as JSON")?
    })
}

fn read(text: &str) -> Result<Value, String> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! {
            max_total_replayed_events: MAX_REPEATED_NODES,
        },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_aliases: MAX_REPEATED_NODES,
            max_merge_keys: MAX_REPEATED_NODES,
            max_total_scalar_bytes: 128 << 20,
            enforce_alias_anchor_ratio: false,
        },
    };
    let parsed = serde_saphyr::from_str_with_options(text, options);
    parsed.map(|Json(value)| value).map_err(|error| explain(&error))
}

fn explain(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::Error::*;
    match error.original_error() {
        Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        AliasReplayCounterOverflow { .. }
        | AliasReplayLimitExceeded { .. }
        | AliasReplayStackDepthExceeded { .. } => {
            format!("its aliases repeat more than {MAX_REPEATED_NODES} values; use `$ref` instead")
        }
        Budget { .. } => {
            format!("it passes a limit on the size of YAML; give it as JSON ({error})")
        }
        _ => format!("not valid YAML: {error}"),
    }
}

/// Like `Value`, which fails on the integers beyond 64 bits that real descriptions use as bounds.
struct Json(Value);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor).map(Json)
    }
}

struct JsonVisitor;

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i128<E>(self, value: i128) -> Result<Value, E> {
        Ok((value as f64).into())
    }

    fn visit_u128<E>(self, value: u128) -> Result<Value, E> {
        Ok((value as f64).into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Json(item)) = sequence.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((key, Json(value))) = entries.next_entry::<String, _>()? {
            object.insert(key, value);
        }
        Ok(object.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_mean_what_they_would_in_json() {
        let text = "200: [on, NO, 007, 2031-03-09, true, ~, 18446744073709552000]\nk: 1\nk: 2";
        let list = json!(["on", "NO", "007", "2031-03-09", true, null, 18446744073709552000.0]);
        assert_eq!(parse(text).unwrap(), json!({"200": list, "k": 2}));
    }

    #[test]
    fn a_limit_is_named_even_if_it_is_passed_inside_an_alias() {
        let nested = |inside: &str| format!("{}{inside}{}", "[".repeat(100), "]".repeat(100));
        assert_eq!(parse(&nested(&nested("1"))), Err(too_deep()));
        assert_eq!(parse(&format!("a: &a {}\nb: {}", nested("1"), nested("*a"))), Err(too_deep()));
    }
}
