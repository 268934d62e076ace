//! One page of a list: its items as the server wrote them, and the fields around them.

use serde_json::Value;

use crate::sources::json::{entries, items};
use crate::sources::raw_json::member;

pub const NO_LIST: &str = "the answer holds no JSON list; call without this flag";

/// Names are compared as [`plain`] gives them.
const LISTS: [&str; 9] =
    ["items", "data", "results", "value", "values", "records", "entries", "result", "hits"];
const NOT_LISTS: [&str; 6] = ["errors", "warnings", "links", "included", "includes", "schemas"];
/// How many objects deep a list or a cursor may lie.
const MAX_DEPTH: usize = 3;

pub struct Page<'a> {
    body: Value,
    list: Vec<String>,
    /// What stands between the list's brackets, so that every number keeps its digits.
    pub items_text: &'a str,
}

impl<'a> Page<'a> {
    /// `list` is the path to the items. It is filled in by the first page that has some.
    pub fn parse(text: &'a str, list: &mut Option<Vec<String>>) -> Result<Self, String> {
        let text = Some(text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty());
        let text = text.unwrap_or("null");
        let body: Value = serde_json::from_str(text).map_err(|_| NO_LIST)?;
        let mut page = Self { body, list: Vec::new(), items_text: "" };
        let known = list.clone().filter(|path| at(&page.body, path).is_array());
        match known.or_else(|| find_list(&page.body, MAX_DEPTH).filter(|_| list.is_none())) {
            Some(path) => page.list = path,
            // Some servers leave an empty list out.
            None if list.is_some() && !page.body.is_array() || page.is_bare() => return Ok(page),
            None => return Err(NO_LIST.to_owned()),
        }
        if !page.items().is_empty() {
            let array = page.list.iter().try_fold(text, |object, name| member(object, name));
            let inner = array.and_then(|array| array.strip_prefix('[')?.strip_suffix(']'));
            page.items_text = inner.ok_or(NO_LIST)?.trim();
            *list = Some(page.list.clone());
        }
        Ok(page)
    }

    pub fn items(&self) -> &[Value] {
        items(at(&self.body, &self.list))
    }

    /// The values outside the items that have this name, the outermost first.
    pub fn fields(&self, name: &str) -> Vec<&Value> {
        let (mut found, mut level) = (Vec::new(), vec![&self.body]);
        for _ in 0..MAX_DEPTH {
            let members: Vec<_> = level.into_iter().flat_map(entries).collect();
            found.extend(members.iter().filter(|(key, _)| plain(key) == name).map(|(_, it)| *it));
            level = members.into_iter().map(|(_, value)| value).collect();
        }
        found
    }

    /// Whether it has nothing to say, or only about paging.
    fn is_bare(&self) -> bool {
        let is_paging = |name: String| {
            LISTS.contains(&&*name) || ["next", "total"].iter().any(|word| name.starts_with(word))
        };
        let mut scalars = entries(&self.body).filter(|(_, value)| !value.is_object());
        self.body.is_null()
            || self.body.as_object().is_some_and(|object| object.is_empty())
            || scalars.any(|(name, _)| is_paging(plain(name)))
    }
}

/// One spelling for `next_page`, `nextPage` and `next-page`.
pub fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

fn at<'v>(value: &'v Value, path: &[String]) -> &'v Value {
    path.iter().fold(value, |value, name| &value[name])
}

/// The outermost array: one with a usual name, or else the longest, objects before scalars.
fn find_list(value: &Value, depth: usize) -> Option<Vec<String>> {
    if value.is_array() {
        return Some(Vec::new());
    }
    let depth = depth.checked_sub(1)?;
    let candidates = entries(value).filter(|(name, _)| !NOT_LISTS.contains(&&*plain(name)));
    let paths = candidates.filter_map(|(name, inner)| {
        Some([vec![name.to_owned()], find_list(inner, depth)?].concat())
    });
    paths.min_by_key(|path| {
        let list = at(value, path);
        let is_usual = LISTS.contains(&&*plain(&path[0]));
        let length = std::cmp::Reverse(list.as_array().map_or(0, Vec::len));
        (!is_usual, path.len(), !list[0].is_object(), length)
    })
}
