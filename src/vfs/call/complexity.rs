//! What validation would cost, worked out beforehand: the validator sets itself no limits.
//!
//! It recurses once for each subschema on the way to a value. To say why a union fails, it
//! follows every member, which takes exponential time and memory where unions nest.

use std::{io, ptr, thread};

use serde_json::Value;

use super::shape::{list, referent};

/// How many subschemas may lead from one to the next and all apply to one value.
const MAX_CHAIN: usize = 128;
/// In units of about what a short entry in an error takes.
const BUDGET: usize = 2_000_000;
const NAME_BYTES_PER_UNIT: usize = 32;
const MAX_SPELT_MIB: usize = 128;
/// What an index or a dot adds to a value's name.
const STEP_BYTES: usize = 4;
/// Values nested no deeper are checked on the caller's stack.
const SHALLOW: usize = 3;
/// Enough for the longest chain.
const STACK_PER_LEVEL: usize = 1 << 20;

/// Keywords whose subschemas apply to the value itself.
const APPLICATORS: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
const FOR_ANY_ITEM: [&str; 3] = ["items", "contains", "unevaluatedItems"];
const FOR_ANY_MEMBER: [&str; 3] =
    ["additionalProperties", "unevaluatedProperties", "propertyNames"];

/// Every `$ref` of `schema` points into its `$defs`.
pub fn check_schema(schema: &Value) -> Result<(), String> {
    let mut walk = Walk::new(schema);
    members(&schema["$defs"]).try_for_each(|one| walk.apply(one, &Value::Null, 0, 1)).ok_or_else(
        || format!("its `$ref`s chain more than {MAX_CHAIN} schemas, or branch without measure"),
    )
}

/// A form or a message repeats the whole name of each value, as in `a[b][0]`.
pub fn check_names(arguments: &Value) -> Result<(), String> {
    if spelt_bytes(arguments, 0) > MAX_SPELT_MIB << 20 {
        return Err(format!(
            "with the full name of each value, the arguments exceed {MAX_SPELT_MIB} MiB; send fewer"
        ));
    }
    Ok(())
}

fn spelt_bytes(value: &Value, name: usize) -> usize {
    let below = name + STEP_BYTES;
    match value {
        Value::Array(items) => name + items.iter().map(|it| spelt_bytes(it, below)).sum::<usize>(),
        Value::Object(members) => {
            name + members.iter().map(|(key, it)| spelt_bytes(it, below + key.len())).sum::<usize>()
        }
        _ => name,
    }
}

/// Whether all that may be wrong with `value` can be listed.
pub fn can_explain(schema: &Value, value: &Value) -> bool {
    Walk::new(schema).apply(schema, value, 0, 1).is_some()
}

/// Runs `check` on a stack that is deep enough for `value`.
pub fn with_stack_for<T: Send>(value: &Value, check: impl FnOnce() -> T + Send) -> io::Result<T> {
    let levels = depth(value);
    if levels <= SHALLOW {
        return Ok(check());
    }
    thread::scope(|scope| {
        let checker = thread::Builder::new().stack_size(levels * STACK_PER_LEVEL);
        checker.spawn_scoped(scope, check)?.join().map_err(|_| io::Error::other("a bug in ctxfs"))
    })
}

fn depth(value: &Value) -> usize {
    1 + list(value).iter().chain(members(value)).map(depth).max().unwrap_or(0)
}

/// Applies every subschema that could apply. Its methods give `None` once a limit is passed.
struct Walk<'a> {
    root: &'a Value,
    /// The subschemas that are being applied, the outermost first.
    open: Vec<&'a Value>,
    left: usize,
}

impl<'a> Walk<'a> {
    fn new(root: &'a Value) -> Self {
        Self { root, open: Vec::new(), left: BUDGET }
    }

    /// The last `chain` of the open subschemas apply to `value` too. `path_cost` is the cost of saying
    /// where it is.
    fn apply(
        &mut self,
        schema: &'a Value,
        value: &Value,
        chain: usize,
        path_cost: usize,
    ) -> Option<()> {
        let errors = 1 + list(&schema["required"]).len();
        self.left = self.left.checked_sub(errors * path_cost + list(&schema["enum"]).len())?;
        if self.open.iter().rev().take(chain).any(|open| ptr::eq(*open, schema)) {
            return Some(());
        }
        if chain == MAX_CHAIN {
            return None;
        }
        self.open.push(schema);
        let further = subschemas(schema, &APPLICATORS).chain(members(&schema["dependentSchemas"]));
        for next in further.chain(referent(self.root, schema)) {
            self.apply(next, value, chain + 1, path_cost + 1)?;
        }
        self.apply_inside(schema, value, path_cost + 1)?;
        self.open.pop().map(drop)
    }

    fn apply_inside(&mut self, schema: &'a Value, value: &Value, path_cost: usize) -> Option<()> {
        for (index, item) in list(value).iter().enumerate() {
            self.left = self.left.checked_sub(1)?;
            for next in subschemas(schema, &FOR_ANY_ITEM).chain(schema["prefixItems"].get(index)) {
                self.apply(next, item, 0, path_cost)?;
            }
        }
        for (name, member) in value.as_object().into_iter().flatten() {
            let path_cost = path_cost + name.len() / NAME_BYTES_PER_UNIT;
            self.left = self.left.checked_sub(path_cost)?;
            let any = subschemas(schema, &FOR_ANY_MEMBER);
            let any = any.chain(members(&schema["patternProperties"]));
            for next in any.chain(schema["properties"].get(name)) {
                self.apply(next, member, 0, path_cost)?;
            }
        }
        Some(())
    }
}

fn subschemas<'a>(schema: &'a Value, keywords: &[&str]) -> impl Iterator<Item = &'a Value> {
    let found = keywords.iter().filter_map(move |keyword| schema.get(keyword));
    found.flat_map(|one| one.as_array().map_or(std::slice::from_ref(one), Vec::as_slice))
}

fn members(object: &Value) -> impl Iterator<Item = &Value> {
    object.as_object().into_iter().flat_map(|object| object.values())
}
