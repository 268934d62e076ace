//! One answer, taken apart into its arrays and the fields around them. Nothing is decoded that
//! need not be, so items keep every digit and a large page costs little.

use std::borrow::Cow;

use reqwest::header::{HeaderMap, LINK};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::link_header;
use crate::raw_json::{member, members, parts};

/// How many objects deep a list or a cursor may lie.
const MAX_DEPTH: usize = 4;
/// An object with more is data, and no envelope of a list.
const MAX_FIELDS: usize = 10_000;
/// Vendors put these before a header's usual name.
const HEADER_PREFIXES: [&str; 7] =
    ["x-pagination-", "pagination-", "x-ms-", "x-amz-", "x-wp-", "x-paging-", "x-"];

pub struct Page<'a> {
    text: &'a str,
    /// Every header, and every value of the body that is no object and lies in no array.
    pub fields: Vec<Field<'a>>,
}

pub struct Field<'a> {
    /// As the config would name it.
    pub place: String,
    /// The names that lead to it, as [`plain`] gives them.
    pub path: Vec<String>,
    pub json: Cow<'a, str>,
    pub is_header: bool,
}

impl<'a> Page<'a> {
    /// `None` unless `text` is JSON.
    pub fn parse(headers: &HeaderMap, text: &'a str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        serde_json::from_str::<IgnoredAny>(text).ok()?;
        let mut page = Self { text, fields: Vec::new() };
        page.add_headers(headers);
        page.add(String::new(), Vec::new(), text)?;
        Some(page)
    }

    /// For an answer whose body tells nothing.
    pub fn of_headers(headers: &HeaderMap) -> Self {
        let mut page = Self { text: "null", fields: Vec::new() };
        page.add_headers(headers);
        page
    }

    fn add_headers(&mut self, headers: &HeaderMap) {
        for (name, value) in headers {
            let value = String::from_utf8_lossy(value.as_bytes());
            let mut add = |path: Vec<String>, text: &str| {
                let json = Value::from(text.trim()).to_string().into();
                let place = format!("header.{name}");
                self.fields.push(Field { place, path, json, is_header: true });
            };
            if name == LINK {
                for (relation, target) in link_header::relations(&value) {
                    add(vec!["link".to_owned(), relation], target);
                }
                continue;
            }
            let bare = HEADER_PREFIXES.iter().find_map(|prefix| name.as_str().strip_prefix(prefix));
            add(vec![plain(bare.unwrap_or(name.as_str()))], &value);
            // Some servers put all that there is to say about paging into one header, as JSON.
            for (key, inner) in members(&value) {
                add(vec![plain(&key)], inner.trim_matches('"'));
            }
        }
    }

    fn add(&mut self, place: String, path: Vec<String>, json: &'a str) -> Option<()> {
        if json.starts_with('{') && path.len() < MAX_DEPTH {
            for (name, inner) in members(json) {
                let below = if place.is_empty() { name.clone() } else { format!("{place}.{name}") };
                self.add(below, [&path[..], &[plain(&name)]].concat(), inner)?;
            }
            return Some(());
        }
        if json.starts_with('[') && path.last().is_some_and(|it| it == "links" || it == "link") {
            for link in parts(json) {
                let first = |keys: [&str; 2]| keys.into_iter().find_map(|key| member(link, key));
                if let (Some(to), Some(url)) = (first(["rel", "relation"]), first(["href", "url"]))
                {
                    self.add(place.clone(), [&path[..], &[plain(to)]].concat(), url)?;
                }
            }
        }
        self.fields.push(Field { place, path, json: json.into(), is_header: false });
        (self.fields.len() <= MAX_FIELDS).then_some(())
    }

    pub fn in_body(&self) -> impl Iterator<Item = &Field<'a>> {
        self.fields.iter().filter(|field| !field.is_header)
    }

    pub fn is_bare_array(&self) -> bool {
        self.text.starts_with('[')
    }

    /// The JSON at a dotted path in the body.
    pub fn body_at(&self, path: &str) -> Option<&'a str> {
        descend(self.text, path)
    }

    /// The JSON at a place that the config names.
    pub fn at<'p>(&'p self, place: &str, items: &[&'p str]) -> Option<&'p str> {
        let elsewhere = || match place.split_once('.')? {
            ("item", path) => descend(items.last()?, path),
            _ => {
                let mut headers = self.fields.iter().filter(|field| field.is_header);
                Some(&*headers.find(|field| field.place.eq_ignore_ascii_case(place))?.json)
            }
        };
        self.body_at(place).or_else(elsewhere)
    }
}

/// A name may itself hold dots, as `@odata.nextLink` does.
fn descend<'a>(json: &'a str, path: &str) -> Option<&'a str> {
    if path.is_empty() {
        return Some(json);
    }
    members(json).find_map(|(name, inner)| match path.strip_prefix(&name)? {
        "" => Some(inner),
        rest => descend(inner, rest.strip_prefix('.')?),
    })
}

impl Field<'_> {
    pub fn name(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    pub fn is_array(&self) -> bool {
        self.json.starts_with('[')
    }

    pub fn text(&self) -> String {
        text_of(&self.json)
    }

    pub fn number(&self) -> Option<u64> {
        self.json.trim_matches('"').parse().ok()
    }

    pub fn flag(&self) -> Option<bool> {
        self.json.trim_matches('"').to_ascii_lowercase().parse().ok()
    }

    pub fn is_blank(&self) -> bool {
        is_blank(&self.json)
    }
}

/// A string's text, or any other value as it is written.
pub fn text_of(json: &str) -> String {
    serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())
}

/// Whether it is one of the ways to say "none".
pub fn is_blank(json: &str) -> bool {
    match json.as_bytes().first() {
        Some(b'[' | b'{') => parts(json).next().is_none(),
        _ => matches!(json.trim_matches('"'), "" | "null" | "false" | "0" | "-1"),
    }
}

/// One spelling for `next_page`, `nextPage` and `next-page`.
pub fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}
