//! The values that a call carries, and what each does.

use heck::ToSnakeCase;
use serde_json::Value;

use super::whole::spellings;
use crate::call::{Shape, name_parts};
use ctxfs_core::action::{Action, Call};
use ctxfs_core::policy::{GuardRules, Pattern, Rule};
use ctxfs_core::wording::is_among;

/// The last words of the names of free text.
const FREE_NAMES: &str = "body title text message comment description subject summary note notes \
                          reason caption memo markdown html reply answer question feedback content";
/// Early in its description, these show that it names something, or is run.
const STEERING_WORDS: &str = "id identifier path address command script sql base64 encoded";
const ADDRESS_WORDS: &str = "url urls uri hostname";
const FILE_NAMES: &str = "path file filepath filename";
const ADDRESS_NAMES: &str = "url urls uri uris href link links host hostname endpoint domain";
const ADDRESS_FORMATS: &str =
    "uri url iri uri-reference iri-reference hostname idn-hostname ipv4 ipv6";
const TEXT_FORMATS: &str = "text textarea markdown html";
const TELLING_WORDS: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Steering,
    /// It steers, and a read may fetch it.
    Address,
    Free,
}

/// One that neither the schema nor a limit has fixed.
pub struct Carried {
    /// Dotted, from the top of the arguments.
    pub name: String,
    /// The first is the call's own.
    pub spellings: Vec<String>,
    pub role: Role,
    /// An upload, of which `spellings` has only the label.
    pub is_upload: bool,
}

pub fn carried(action: &Action, call: &Call, rules: &GuardRules) -> Vec<Carried> {
    let (original, terms) =
        action.operation.narrows().map_or((action, None), |(it, terms)| (it, Some(terms)));
    let paths = [action.path(), action.unsuffixed_path()];
    let named = |table: &[(Pattern, Vec<String>)], paths: &[String]| {
        let own = table.iter().filter(|(pattern, _)| paths.iter().any(|path| pattern.covers(path)));
        own.flat_map(|(_, names)| names).map(|name| name_parts(name)).collect()
    };
    let mut walk = Walk {
        action,
        call,
        free: named(&rules.free, &paths[..1]),
        steering: named(&rules.steering, &paths),
        limits: terms.iter().flat_map(|it| &it.limits).flat_map(|limit| &limit.rules).collect(),
        found: Vec::new(),
    };
    let shape = Shape::of(&original.interface().input);
    walk.members(&call.args, &shape, "", None);
    let options = serde_json::json!(call.options);
    for (name, value) in options.as_object().into_iter().flatten() {
        value.as_str().inspect(|text| walk.push(name, vec![(*text).to_owned()], Role::Free));
    }
    walk.found
}

struct Walk<'a> {
    action: &'a Action,
    call: &'a Call,
    free: Vec<Vec<String>>,
    steering: Vec<Vec<String>>,
    limits: Vec<&'a Rule>,
    found: Vec<Carried>,
}

impl Walk<'_> {
    /// `given` is the role that the config gives all that is here.
    fn members(
        &mut self,
        members: &serde_json::Map<String, Value>,
        shape: &Shape,
        parent: &str,
        given: Option<Role>,
    ) {
        let listed = shape.names();
        let is_of_file = listed.iter().any(|name| is_among(&last_word(name), FILE_NAMES));
        for (key, value) in members {
            let name = format!("{parent}{key}");
            let parts = name_parts(&name);
            let is_named = |names: &[Vec<String>]| {
                names.iter().any(|it| !it.is_empty() && parts.ends_with(it))
            };
            let mut given = match () {
                () if is_named(&self.steering) => Some(Role::Steering),
                () if is_named(&self.free) => Some(Role::Free),
                () => given,
            };
            if !listed.contains(&**key) {
                // The caller chose the name too, as in `{"permissions": {"eve": true}}`.
                let role = *given.get_or_insert(Role::Steering);
                self.push(&format!("{parent}*"), vec![key.clone()], role);
            } else if is_of_file && last_word(key) == "content" {
                // What a file holds may be run, or be obeyed.
                given.get_or_insert(Role::Steering);
            }
            self.value(value, &shape.property(key), &name, given);
        }
    }

    fn value(&mut self, value: &Value, shape: &Shape, name: &str, given: Option<Role>) {
        if self.is_fixed(value, shape, name) {
            return;
        }
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Object(members) => self.members(members, shape, &format!("{name}."), given),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.value(item, &shape.item_at(index), name, given);
                }
            }
            Value::Number(number) => {
                self.push(name, spellings(number), given.unwrap_or(Role::Steering))
            }
            Value::String(text) => {
                let usual = self.role_of(text, shape, name);
                let role = given.filter(|role| *role == Role::Free || usual != Role::Address);
                self.push(name, vec![text.clone()], role.unwrap_or(usual));
            }
        }
    }

    fn is_fixed(&self, value: &Value, shape: &Shape, name: &str) -> bool {
        let limits =
            self.limits.iter().filter(|rule| name_parts(name).ends_with(&name_parts(&rule.key)));
        let mut shapes = limits.map(|rule| Shape::of(&rule.schema)).flat_map(|it| [it.items(), it]);
        shape.default() == Some(value)
            || shape.choices().contains(&value)
            || shapes.any(|limit| limit.choices().contains(&value))
    }

    fn role_of(&self, text: &str, shape: &Shape, name: &str) -> Role {
        let word = last_word(name);
        let keyword = |keyword| shape.keyword(keyword).and_then(Value::as_str);
        let format = keyword("format");
        let about = keyword("description").unwrap_or_default().to_lowercase();
        let mut about = about.split(|c: char| !c.is_alphanumeric()).take(TELLING_WORDS);
        if is_among(&word, ADDRESS_NAMES)
            || format.is_some_and(|it| is_among(it, ADDRESS_FORMATS))
            || about.clone().any(|word| is_among(word, ADDRESS_WORDS))
        {
            return Role::Address;
        }
        let is_in_path =
            self.action.origin.contains(&format!("{{{}}}", name.trim_start_matches("path.")));
        let is_free = is_among(&word, FREE_NAMES)
            && shape.names_type("string")
            && shape.choices().is_empty()
            && format.is_none_or(|it| is_among(it, TEXT_FORMATS))
            && ["pattern", "contentEncoding"].iter().all(|it| shape.keyword(it).is_none())
            && !about.any(|word| is_among(word, STEERING_WORDS))
            && !is_in_path
            && !self.call.uploads.contains_key(text)
            && !(name == "body" && self.action.operation.has_raw_body(self.call));
        if is_free { Role::Free } else { Role::Steering }
    }

    fn push(&mut self, name: &str, spellings: Vec<String>, role: Role) {
        if !spellings[0].is_empty() {
            let is_upload = self.call.uploads.contains_key(&spellings[0]);
            self.found.push(Carried { name: name.to_owned(), spellings, role, is_upload });
        }
    }
}

fn last_word(name: &str) -> String {
    name.to_snake_case().rsplit('_').next().unwrap_or_default().to_owned()
}
