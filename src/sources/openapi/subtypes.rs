//! A schema with a `discriminator` stands for its subtypes too, though it need not name them.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::document::{pointer_token, reference, resolve};
use crate::json::{entries, items};

/// The keyword under which [`link`] lists a schema's subtypes.
pub const SUBTYPES: &str = "x-ctxfs-subtypes";
const SECTIONS: [&str; 2] = ["/components/schemas", "/definitions"];
/// A schema with more takes any property instead.
const MAX_SUBTYPES: usize = 300;

pub fn link(root: &mut Value) {
    for section in SECTIONS {
        for (name, subtypes) in find(root, section) {
            if let Some(Value::Object(schema)) = root.pointer_mut(section).map(|it| &mut it[name]) {
                schema.insert(SUBTYPES.into(), subtypes.into());
            }
        }
    }
}

fn find(root: &Value, section: &str) -> Vec<(String, Vec<Value>)> {
    let schemas = root.pointer(section).unwrap_or(&Value::Null);
    let link = |name: &str| format!("#{section}/{}", pointer_token(name));
    let is_open = |schema: &Value| schema.get("oneOf").or(schema.get("anyOf")).is_none();
    let bases = entries(schemas).filter(|(_, it)| it.get("discriminator").is_some() && is_open(it));
    let bases: Vec<_> = bases.collect();
    if bases.is_empty() {
        return Vec::new();
    }
    let mut children = IndexMap::<&str, Vec<String>>::new();
    for (name, schema) in entries(schemas) {
        for parent in items(&schema["allOf"]).iter().filter_map(reference) {
            children.entry(parent).or_default().push(link(name));
        }
    }
    let subtypes = |name: &str, base: &Value| {
        let mapped = entries(&base["discriminator"]["mapping"]).filter_map(|(_, to)| to.as_str());
        let mapped =
            mapped.map(|to| if to.contains(['#', '/']) { to.to_owned() } else { link(to) });
        let mut family: IndexSet<_> = [link(name)].into_iter().chain(mapped).collect();
        let mut done = 0;
        while done < family.len() && family.len() <= MAX_SUBTYPES {
            family.extend(children.get(&*family[done]).into_iter().flatten().cloned());
            done += 1;
        }
        let is_whole = family.len() <= MAX_SUBTYPES;
        let references =
            family.into_iter().skip(1).take(MAX_SUBTYPES).map(|to| json!({"$ref": to}));
        let (mut known, unknown): (Vec<_>, Vec<_>) =
            references.partition(|it| resolve(root, it).is_ok());
        known.extend(
            (!is_whole || !unknown.is_empty()).then(|| json!({"additionalProperties": true})),
        );
        known
    };
    let found = bases.into_iter().map(|(name, base)| (name.to_owned(), subtypes(name, base)));
    found.filter(|(_, subtypes)| !subtypes.is_empty()).collect()
}
