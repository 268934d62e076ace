//! Keys inside an argument that its schema tolerates but does not list. Many servers ignore such a
//! key, so a typo would pass for a success.

use serde_json::{Map, Value};

use super::help::keys;
use super::names::Names;
use super::shape::Shape;
use ctxfs_core::wording::{brief, shown};

const MAX_NOTES: usize = 5;
/// Bounds the work on large arguments.
const MAX_VISITS: usize = 2000;

pub fn notes(names: &Names, arguments: &Map<String, Value>) -> Vec<String> {
    let is_nested = |value: &Value| value.is_object() || value.is_array();
    let nested = arguments.iter().filter(|(_, value)| is_nested(value));
    let mut pending: Vec<(String, Shape, &Value)> =
        nested.map(|(name, value)| (names.flag(name), names.shape.property(name), value)).collect();
    let mut notes = Vec::new();
    let mut visits = 0;
    while let Some((place, shape, value)) = pending.pop().filter(|_| notes.len() < MAX_NOTES) {
        let room = MAX_VISITS.saturating_sub(visits);
        let before = pending.len();
        if let Some(items) = value.as_array() {
            let items = items.iter().enumerate().filter(|(_, item)| is_nested(item)).take(room);
            pending.extend(
                items.map(|(at, item)| (format!("{place}[{at}]"), shape.item_at(at), item)),
            );
        } else if let Some(members) = value.as_object() {
            let listed = shape.names();
            let strays =
                members.keys().filter(|key| !listed.is_empty() && !listed.contains(key.as_str()));
            let strays: Vec<_> = strays.take(MAX_NOTES).map(shown).collect();
            if !strays.is_empty() && !shape.is_open() {
                notes.push(format!(
                    "note: the description has no {} in {}, so the server may ignore it. It has: {}",
                    strays.join(" or "),
                    brief(&place, 200),
                    keys(&shape)
                ));
            }
            let members = members.iter().filter(|(_, member)| is_nested(member)).take(room);
            pending.extend(
                members.map(|(key, it)| (format!("{place}.{key}"), shape.property(key), it)),
            );
        }
        visits += pending.len() - before;
    }
    notes
}
