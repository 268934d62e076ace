//! A parsed description, and the following of its references.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{prune, subtypes, swagger, syntax};
use crate::json::entries;
use ctxfs_core::error::{Context, Error, Result};

pub const METHODS: [&str; 9] =
    ["get", "head", "post", "put", "patch", "delete", "options", "trace", "query"];
/// The keys at the top that hold the other files by name, and why some could not be read.
pub const FILES: &str = "x-ctxfs-files";
pub const UNREAD: &str = "x-ctxfs-unread";
/// Azure's descriptions keep here the operations that share a path and a method.
const MORE_PATHS: &str = "x-ms-paths";
const MAX_REFERENCE_CHAIN: usize = 32;
/// The standard allows no `$ref` in place of these, but split descriptions have them.
const SECTIONS: [&str; 12] = [
    "/info",
    "/servers",
    "/tags",
    "/paths",
    "/components",
    "/components/schemas",
    "/components/parameters",
    "/components/securitySchemes",
    "/definitions",
    "/parameters",
    "/responses",
    "/securityDefinitions",
];

pub struct Document {
    root: Value,
}

impl Document {
    /// `root` holds all of the description's files.
    pub fn new(mut root: Value) -> Result<Self> {
        for section in SECTIONS {
            if let Some(linked) = root.pointer(section).and_then(|link| merged(&root, link))
                && let Some(place) = root.pointer_mut(section)
            {
                *place = linked;
            }
        }
        resolve(&root, &root["paths"]).context(|| "`paths`")?;
        let more = root.get_mut(MORE_PATHS).and_then(Value::as_object_mut).into_iter().flatten();
        let more: Vec<_> = more.map(|(path, item)| (path.clone(), item.take())).collect();
        if root["paths"].is_object() || root["paths"].is_null() {
            more.into_iter().for_each(|(path, item)| root["paths"][path] = item);
        }
        let with_siblings = entries(&root["paths"]).filter(|(_, item)| entries(item).count() > 1);
        let items: Vec<_> = with_siblings
            .filter_map(|(path, item)| Some((path.to_owned(), merged(&root, item)?)))
            .collect();
        for (path, item) in items {
            root["paths"][path] = item;
        }
        if syntax::is_swagger(&root) {
            swagger::upgrade(&mut root);
        }
        subtypes::link(&mut root);
        prune::drop_unreached(&mut root);
        // A copy has no room to spare, and does not lie scattered among what was dropped.
        Ok(Self { root: root.clone() })
    }

    #[cfg(test)]
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        Self::new(syntax::description(bytes)?)
    }

    pub fn root(&self) -> &Value {
        &self.root
    }

    pub fn paths(&self) -> impl Iterator<Item = (&str, &Value)> {
        entries(&self.root["paths"]).filter(|(path, _)| !path.starts_with("x-"))
    }

    /// Whether the path's query only tells it from others, and is not to be sent.
    pub fn has_label_for_query(&self, path: &str) -> bool {
        self.root[MORE_PATHS].get(path).is_some()
    }

    /// A message for each file that is referred to and could not be read.
    pub fn unread_files(&self) -> impl Iterator<Item = String> {
        entries(&self.root[UNREAD]).map(|(name, why)| unread(name, why))
    }

    /// `value` itself, or what its chain of `$ref` leads to.
    pub fn resolve<'a>(&'a self, value: &'a Value) -> Result<&'a Value> {
        resolve(&self.root, value)
    }

    pub fn target(&self, reference: &str) -> Result<&Value> {
        target(&self.root, reference)
    }
}

pub fn resolve<'a>(root: &'a Value, mut value: &'a Value) -> Result<&'a Value> {
    for _ in 0..MAX_REFERENCE_CHAIN {
        let Some(reference) = reference(value) else { return Ok(value) };
        value = target(root, reference)?;
    }
    Err(Error::invalid(format!(
        "a `$ref` leads back to itself, or through {MAX_REFERENCE_CHAIN} others"
    )))
}

/// The methods of a path item, as the description spells them.
pub fn methods(item: &Value) -> impl Iterator<Item = &str> {
    let usual = METHODS.into_iter().filter(|&method| item[method].is_object());
    usual.chain(entries(&item["additionalOperations"]).map(|(method, _)| method))
}

/// The operation of a path item for one of its [`methods`].
pub fn operation<'a>(item: &'a Value, method: &str) -> &'a Value {
    item["additionalOperations"].get(method).unwrap_or(&item[method])
}

/// What `link` refers to, with the keys that stand beside its `$ref`.
fn merged(root: &Value, link: &Value) -> Option<Value> {
    reference(link)?;
    let mut linked = resolve(root, link).ok()?.clone();
    if let Some(object) = linked.as_object_mut() {
        let siblings = entries(link).filter(|(key, _)| *key != "$ref");
        object.extend(siblings.map(|(key, value)| (key.to_owned(), value.clone())));
    }
    Some(linked)
}

fn target<'a>(root: &'a Value, reference: &str) -> Result<&'a Value> {
    let decoded = percent_decode_str(reference).decode_utf8_lossy();
    let found = decoded.strip_prefix('#').and_then(|pointer| walk(root, pointer));
    found.ok_or_else(|| {
        let Some(rest) = decoded.strip_prefix(&format!("#/{FILES}/")) else {
            return Error::invalid(format!("`$ref` {reference:?} leads nowhere"));
        };
        let (name, pointer) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let name = unescape(name);
        Error::invalid(match root[UNREAD].get(&name) {
            Some(why) => unread(&name, why),
            None => format!("`$ref` {:?} leads nowhere", format!("{name}#{pointer}")),
        })
    })
}

/// Follows a JSON pointer, also through the references that it meets on the way.
fn walk<'a>(root: &'a Value, pointer: &str) -> Option<&'a Value> {
    if !pointer.is_empty() && !pointer.starts_with('/') {
        return None;
    }
    let child = |value: &'a Value, token: &str| match value {
        Value::Array(items) => items.get(token.parse::<usize>().ok()?),
        _ if token.contains('~') => value.get(unescape(token)),
        _ => value.get(token),
    };
    pointer.split('/').skip(1).try_fold(root, |value, token| {
        child(value, token).or_else(|| {
            let link = percent_decode_str(reference(value)?).decode_utf8_lossy();
            child(root.pointer(link.strip_prefix('#')?)?, token)
        })
    })
}

fn unread(name: &str, why: &Value) -> String {
    format!("{name:?} cannot be read: {}", why.as_str().unwrap_or_default())
}

/// `key` as one step of the pointer in a `$ref`.
pub fn pointer_token(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1").replace('%', "%25")
}

pub fn unescape(token: &str) -> String {
    token.replace("~1", "/").replace("~0", "~")
}

pub fn each_reference(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_reference(item, visit)),
        Value::Object(object) => {
            let is_schema = object.get("type").is_some_and(Value::is_string);
            for (key, value) in object {
                match (key.as_str(), value) {
                    ("$ref", Value::String(reference)) => visit(reference),
                    // Data that is sent as it stands.
                    ("const" | "default", _) if is_schema => {}
                    // These refer to programs.
                    ("x-codeSamples" | "x-code-samples", Value::Array(_)) => {}
                    (_, value) => each_reference(value, visit),
                }
            }
        }
        _ => {}
    }
}

pub fn reference(value: &Value) -> Option<&str> {
    value["$ref"].as_str()
}
