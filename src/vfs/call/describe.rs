//! An action's description for programs: what `--schema` prints and its `.schema` file holds.

use std::ptr;

use serde_json::{Map, Value, json};

use super::shape::{list, referent};
use ctxfs_core::action::{Action, Description};
use ctxfs_sources::json::footprint;

/// Levels of properties that `output` keeps. Arrays and unions are not levels.
const OUTPUT_DEPTH: usize = 2;
/// Set to `true` on a schema that says less than the source's own.
const CUT_MARK: &str = "x-truncated";
const MAX_SCHEMAS: usize = 5_000;
/// References can repeat a long `enum` or description any number of times.
const MAX_COPIED_BYTES: usize = 32 << 20;
const MAX_NESTING: usize = 32;

/// Keywords that hold no subschema, and so can be copied as they are.
const KEPT: [&str; 9] =
    ["type", "title", "description", "format", "enum", "const", "required", "deprecated", CUT_MARK];

pub fn schema_json(action: &Action) -> String {
    let interface = action.interface();
    let root = &interface.output;
    let output = Truncator { root, ancestors: Vec::new(), left: MAX_SCHEMAS, copied: 0 }
        .cut(root, OUTPUT_DEPTH);
    let description =
        if interface.description.is_empty() { &action.summary } else { &interface.description };
    let description = json!(Description {
        name: &action.name,
        description,
        origin: &action.origin,
        effect: action.effect,
        input: &interface.input,
        output: &output,
    });
    format!("{description:#}\n")
}

/// Copies a schema with its references written out, down to a depth.
struct Truncator<'a> {
    root: &'a Value,
    ancestors: Vec<&'a Value>,
    left: usize,
    copied: usize,
}

impl<'a> Truncator<'a> {
    fn cut(&mut self, schema: &'a Value, depth: usize) -> Value {
        if schema.is_boolean() {
            return schema.clone();
        }
        if self.copied > MAX_COPIED_BYTES {
            return json!({ CUT_MARK: true });
        }
        let kept = KEPT.iter().filter_map(|key| Some(((*key).into(), schema.get(key)?.clone())));
        let mut copy: Map<String, Value> = kept.collect();
        self.copied += copy.values().map(footprint).sum::<usize>();
        // Properties end a cycle by using up the depth; one without them would never end.
        let recurs = self.ancestors.iter().filter(|seen| ptr::eq(**seen, schema)).count();
        if recurs > OUTPUT_DEPTH || self.left == 0 || self.ancestors.len() >= MAX_NESTING {
            copy.insert(CUT_MARK.to_owned(), true.into());
            return copy.into();
        }
        self.left -= 1;
        self.ancestors.push(schema);
        self.copy_members(schema, depth, &mut copy);
        self.copy_applicators(schema, depth, &mut copy);
        self.ancestors.pop();
        copy.into()
    }

    fn copy_members(&mut self, schema: &'a Value, depth: usize, copy: &mut Map<String, Value>) {
        let properties = schema["properties"].as_object();
        let others = schema.get("additionalProperties").filter(|others| others.is_object());
        let Some(depth) = depth.checked_sub(1) else {
            if properties.is_some() || others.is_some() {
                copy.shift_remove("required");
                copy.insert(CUT_MARK.to_owned(), true.into());
            }
            return;
        };
        if let Some(properties) = properties {
            let cut = properties.iter().map(|(name, member)| (name, self.cut(member, depth)));
            copy.insert("properties".to_owned(), cut.collect());
        }
        if let Some(others) = others {
            copy.insert("additionalProperties".to_owned(), self.cut(others, depth));
        }
    }

    fn copy_applicators(&mut self, schema: &'a Value, depth: usize, copy: &mut Map<String, Value>) {
        if let Some(items) = schema.get("items") {
            copy.insert("items".to_owned(), self.cut(items, depth));
        }
        // Once cut, the members of a `oneOf` may no longer exclude one another.
        for (from, to) in [
            ("prefixItems", "prefixItems"),
            ("allOf", "allOf"),
            ("oneOf", "anyOf"),
            ("anyOf", "anyOf"),
        ] {
            if let members @ [_, ..] = list(&schema[from]) {
                copy.insert(to.to_owned(), members.iter().map(|m| self.cut(m, depth)).collect());
            }
        }
        if let Some(Value::Object(target)) = referent(self.root, schema).map(|t| self.cut(t, depth))
        {
            for (keyword, value) in target {
                copy.entry(keyword).or_insert(value);
            }
        }
    }
}
