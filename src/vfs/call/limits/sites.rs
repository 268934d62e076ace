//! Where a rule's argument is: in an action's schema, and in a call.

use serde_json::{Map, Value};

use crate::call::shape::Shape;
use ctxfs_core::policy::Rule;

/// What sources put before a name, to say where in the request it goes.
const PLACES: [&str; 6] = ["path", "query", "header", "cookie", "body", "input"];
/// Arguments that only wrap the real ones.
const WRAPPERS: [&str; 2] = ["body", "input"];

/// The way from the object of arguments to one that the schema lists. It is never empty.
pub type Site = Vec<Step>;

pub struct Step {
    pub name: String,
    /// The way goes on through each of its items.
    pub is_list: bool,
}

/// A name's parts, without what servers tend to overlook: case, `-`, `_`, and `a[b]` for `a.b`.
pub fn parts(name: &str) -> Vec<String> {
    let plain = |part: &str| -> String {
        // By way of upper case, since some parsers take `ſ` for `s`.
        part.to_uppercase().to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect()
    };
    let is_name = |part: &String| !part.chars().all(|c| c.is_ascii_digit());
    name.split(['.', '[', ']']).map(plain).filter(is_name).collect()
}

/// Only a name that is spelt from the top counts. One deeper down may mean something else, and
/// holding a call to it would not hold the call.
pub fn declared(input: &Value, rule: &Rule) -> Vec<Site> {
    let shape = Shape::of(input);
    let key = parts(&rule.key);
    let mut sites = Vec::new();
    for name in shape.names() {
        let own = parts(name);
        sites.extend(follow(&shape, name, &own, &key));
        if let [first, rest @ ..] = &own[..] {
            let prefixes = if rest.is_empty() { &WRAPPERS[..] } else { &PLACES[..] };
            if prefixes.contains(&first.as_str()) {
                sites.extend(follow(&shape, name, rest, &key));
            }
        }
    }
    sites
}

/// The sites at or below the property `name`, which stands for the parts `own` of a key.
fn follow(parent: &Shape, name: &str, own: &[String], key: &[String]) -> Vec<Site> {
    let step = |is_list| Step { name: name.to_owned(), is_list };
    let Some(rest) = key.strip_prefix(own) else { return Vec::new() };
    if rest.is_empty() {
        return vec![vec![step(false)]];
    }
    let shape = parent.property(name);
    let is_list = shape.names_type("array");
    let shape = if is_list { shape.items() } else { shape };
    let members = shape.names().into_iter().map(|name| (name, parts(name)));
    let members = members.filter(|(_, own)| !own.is_empty());
    let below = members.flat_map(|(name, own)| follow(&shape, name, &own, rest));
    below.map(|site| [step(is_list)].into_iter().chain(site).collect()).collect()
}

/// A member of a call that a rule binds.
pub struct Bound<'a> {
    pub name: String,
    /// `None` where only a piece of it is given, as in `amount[0]`.
    pub value: Option<&'a Value>,
}

/// Every member of that name, at any depth, whether the schema lists it or not.
pub fn given<'a>(args: &'a Map<String, Value>, rule: &Rule) -> Vec<Bound<'a>> {
    let mut search = Search { key: parts(&rule.key), way: Vec::new(), found: Vec::new() };
    search.object(args, "");
    search.found
}

struct Search<'a> {
    key: Vec<String>,
    way: Vec<String>,
    found: Vec<Bound<'a>>,
}

impl<'a> Search<'a> {
    fn object(&mut self, members: &'a Map<String, Value>, parent: &str) {
        let depth = self.way.len();
        for (name, value) in members {
            self.way.extend(parts(name));
            let has_place = depth == 0
                && name.split_once('.').is_some_and(|(first, _)| PLACES.contains(&first));
            let mut ends = depth + 1 + usize::from(has_place)..=self.way.len();
            let name = format!("{parent}{name}");
            match ends.find(|end| self.way[..*end].ends_with(&self.key)) {
                Some(end) => {
                    let value = (end == self.way.len()).then_some(value);
                    self.found.push(Bound { name, value });
                }
                None => self.value(value, &name),
            }
            self.way.truncate(depth);
        }
    }

    fn value(&mut self, value: &'a Value, name: &str) {
        match value {
            Value::Object(members) => self.object(members, &format!("{name}.")),
            Value::Array(items) => items.iter().for_each(|item| self.value(item, name)),
            _ => {}
        }
    }
}
