//! Joins the files of a description into one value, in which every `$ref` is a JSON pointer.

use std::collections::HashMap;

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use url::Url;

use super::document::{FILES, UNREAD, each_reference, pointer_token};
use crate::json::entries;
use ctxfs_core::error::{Error, Result};

const MAX_FILES: usize = 10_000;

/// Where the files of a description come from. Its methods block.
pub trait Files {
    /// The first file, and the address that its references are relative to.
    fn root(&mut self) -> Result<(Url, Value)>;
    /// The files that a description at `home` refers to. Only a passed limit fails them all.
    fn parts(&mut self, home: &Url, urls: &[Url]) -> Result<Vec<Result<Value>>>;
}

pub fn read(reader: &mut impl Files) -> Result<Value> {
    let (home, mut root) = reader.root()?;
    let mut references = References { home: home.clone(), names: IndexMap::new() };
    references.rewrite(&mut root, &home, "#");
    let mut files = Map::new();
    let mut unread = Map::new();
    let mut done = 0;
    while done < references.names.len() {
        if references.names.len() > MAX_FILES {
            return Err(Error::invalid(format!(
                "a description may have at most {MAX_FILES} files"
            )));
        }
        let urls: Vec<_> = references.names.keys().skip(done).cloned().collect();
        done += urls.len();
        for (url, part) in urls.iter().zip(reader.parts(&home, &urls)?) {
            let name = references.names[url].clone();
            match part {
                Ok(mut part) => {
                    references.rewrite(&mut part, url, &place_of(&name));
                    files.insert(name, part)
                }
                Err(error) => unread.insert(name, error.to_string().into()),
            };
        }
    }
    root[FILES] = files.into();
    root[UNREAD] = unread.into();
    Ok(root)
}

struct References {
    /// Where the first file is.
    home: Url,
    /// The other files that are referred to, each with its name in messages.
    names: IndexMap<Url, String>,
}

impl References {
    /// `file` came from `url`, and will stand at the pointer `place`.
    fn rewrite(&mut self, file: &mut Value, url: &Url, place: &str) {
        let mut has_other_forms = false;
        each_reference(file, &mut |reference| {
            if !reference.starts_with("#/") {
                has_other_forms = true;
            } else if place != "#" {
                reference.replace_range(..1, place);
            }
        });
        if !has_other_forms {
            return;
        }
        let mut identified = HashMap::new();
        identify(file, &mut place.to_owned(), &mut identified);
        each_reference(file, &mut |reference| {
            if !reference.starts_with("#/")
                && let Some(pointer) =
                    identified.get(reference).cloned().or_else(|| self.pointer(url, reference))
            {
                *reference = pointer;
            }
        });
    }

    fn pointer(&mut self, from: &Url, reference: &str) -> Option<String> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        if address.is_empty() && !fragment.is_empty() {
            return None;
        }
        let url = from.join(address).ok()?;
        // `pets.yaml#Pet` is a common slip for `pets.yaml#/Pet`.
        let slash = if fragment.is_empty() || fragment.starts_with('/') { "" } else { "/" };
        if url == self.home {
            return Some(format!("#{slash}{fragment}"));
        }
        let name = self.names.entry(url).or_insert_with_key(|url| {
            let name = self.home.make_relative(url).filter(|name| !name.is_empty());
            percent_decode_str(name.as_deref().unwrap_or(url.as_str())).decode_utf8_lossy().into()
        });
        Some(format!("{}{slash}{fragment}", place_of(name)))
    }
}

fn place_of(name: &str) -> String {
    format!("#/{FILES}/{}", pointer_token(name))
}

/// Finds the schemas that have an `$id` or an `$anchor`, by the reference that names them.
fn identify(value: &Value, pointer: &mut String, found: &mut HashMap<String, String>) {
    let anchor = value["$anchor"].as_str().map(|anchor| format!("#{anchor}"));
    for name in anchor.into_iter().chain(value["$id"].as_str().map(str::to_owned)) {
        found.insert(name, pointer.clone());
    }
    let length = pointer.len();
    for (key, inner) in entries(value).filter(|(_, inner)| inner.is_object()) {
        pointer.push('/');
        pointer.push_str(&pointer_token(key));
        identify(inner, pointer, found);
        pointer.truncate(length);
    }
}
