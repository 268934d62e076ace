//! Drops what no operation leads to. In a large description, that is most of its memory.

use std::collections::HashSet;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::document::{each_reference, unescape};

/// Their entries matter only when something refers to them.
const SECTIONS: [&str; 4] =
    ["/components/schemas", "/components/examples", "/webhooks", "/x-webhooks"];

pub fn drop_unreached(root: &mut Value) {
    let mut aside = SECTIONS.map(|section| root.pointer_mut(section).map(Value::take));
    let mut pending = Vec::new();
    let mut reached = HashSet::new();
    each_reference(root, &mut |reference| pending.extend(entries_of(reference)));
    while let Some((section, name)) = pending.pop() {
        let Some(entries) = &mut aside[section] else { continue };
        // Nothing is gained where a whole section is referred to, or is itself a reference.
        let target = match &name {
            Some(name) if entries.get("$ref").is_none() => entries.get_mut(name),
            _ => Some(entries),
        };
        if let Some(target) = target.filter(|_| reached.insert((section, name))) {
            each_reference(target, &mut |reference| pending.extend(entries_of(reference)));
        }
    }
    for (section, entries) in aside.into_iter().enumerate() {
        let (Some(mut entries), Some(place)) = (entries, root.pointer_mut(SECTIONS[section]))
        else {
            continue;
        };
        if let Some(entries) = entries.as_object_mut()
            && !reached.contains(&(section, None))
            && !entries.contains_key("$ref")
        {
            entries.retain(|name, _| reached.contains(&(section, Some(name.clone()))));
        }
        *place = entries;
    }
}

/// The section that a reference leads into, and the entry there. A pointer can go on through a
/// reference, so one that leads above a section leads to all of it.
fn entries_of(reference: &str) -> Vec<(usize, Option<String>)> {
    let Some(pointer) = reference.strip_prefix('#') else { return Vec::new() };
    let pointer = percent_decode_str(pointer).decode_utf8_lossy();
    let entry = |(section, prefix): (usize, &&str)| match pointer.strip_prefix(prefix) {
        Some(rest) => Some((section, rest.split('/').nth(1).map(unescape))),
        None => prefix.starts_with(&*pointer).then_some((section, None)),
    };
    SECTIONS.iter().enumerate().filter_map(entry).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_nothing_leads_to_is_dropped() {
        let link = |to: &str| json!({"$ref": format!("#/{to}")});
        let mut root = json!({
            "paths": {"/a": [link("components/schemas/a~1b/items"), link("webhooks/used")]},
            "webhooks": {
                "used": link("components/examples"),
                "idle": link("components/schemas/idle"),
            },
            "components": {
                "schemas": {
                    "a/b": link("components/schemas/c%20d"),
                    "c d": link("components/schemas/a~1b"),
                    "idle": 1,
                },
                "examples": {"any": 1},
            },
        });
        drop_unreached(&mut root);
        let names = |at| root.pointer(at).unwrap().as_object().unwrap().keys().collect::<Vec<_>>();
        assert_eq!(names("/components/schemas"), ["a/b", "c d"]);
        assert_eq!(names("/webhooks"), ["used"]);
        assert_eq!(names("/components/examples"), ["any"]);
    }

    #[test]
    fn what_is_reached_in_a_roundabout_way_stays() {
        for paths in [
            json!([{"$ref": "#/components"}, {"$ref": "#/paths/0/schemas/a"}]),
            json!({"properties": {"x-codeSamples": {"$ref": "#/components/schemas/a"}}}),
        ] {
            let mut root = json!({"paths": paths, "components": {"schemas": {"a": 1}}});
            drop_unreached(&mut root);
            assert_eq!(root["components"]["schemas"]["a"], 1);
        }
    }
}
