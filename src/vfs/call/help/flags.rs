//! The list of an action's flags. The more there are, the less is said about each.

use heck::ToSnakeCase;
use indexmap::IndexSet;
use serde_json::Value;

use super::outline::{joined, kind, obscurity, plain};
use super::prose::gist;
use crate::call::example::is_file;
use crate::call::names::Names;
use crate::call::shape::{Shape, list as members};
use ctxfs_core::action::NEEDED_KEYWORD;
use ctxfs_core::wording::{brief, shell_word};

/// Descriptions are cut to the first of these widths, for required and for optional flags, that
/// keeps the list in budget.
const WIDTHS: [(usize, usize); 5] = [(240, 240), (160, 130), (120, 90), (120, 60), (100, 45)];
const LIST_BYTES: usize = 1_400;
/// Where even the last width is too much, this many optional flags keep their descriptions.
const LEAST_DESCRIBED: usize = 8;
/// Further optional flags are only named.
const MAX_OPTIONAL_ROWS: usize = 30;
const NAMES_BYTES: usize = 600;
/// Names of arguments that tend to hold more text than a command line should.
const LONG_TEXTS: &str = "body content contents data description html markdown message query \
    script sql text";

/// The arguments that a caller has to give. A required one with a default is filled in.
pub fn needed<'a>(names: &Names<'a>) -> IndexSet<&'a str> {
    let mut required = names.shape.required();
    let usual = names.shape.keyword(NEEDED_KEYWORD).into_iter().flat_map(members);
    let has_default = |name: &&str| names.shape.property(name).default().is_some();
    required.retain(|name| !has_default(name));
    required.extend(usual.filter_map(Value::as_str));
    required
}

pub fn list(names: &Names) -> Vec<String> {
    let needed = needed(names);
    let mut optional: Vec<&str> = names.iter().filter(|name| !needed.contains(name)).collect();
    if optional.len() > MAX_OPTIONAL_ROWS {
        optional.sort_by_key(|name| obscurity(name));
    }
    optional.sort_by_key(|name| is_deprecated(&names.shape.property(name)));
    let (optional, only_named) = optional.split_at(optional.len().min(MAX_OPTIONAL_ROWS));
    let needed: Vec<_> = needed.iter().map(|name| Row::of(names, name)).collect();
    let mut optional: Vec<_> = optional.iter().map(|name| Row::of(names, name)).collect();

    let lay_out = |optional: &[Row], (needed_width, optional_width)| {
        let mut lines = section("Required:", &needed, needed_width);
        lines.extend(alternatives(names));
        lines.extend(section("Optional:", optional, optional_width));
        lines
    };
    let fits = |lines: &Vec<String>| lines.iter().map(String::len).sum::<usize>() < LIST_BYTES;
    let fitting = WIDTHS.into_iter().map(|widths| lay_out(&optional, widths)).find(fits);
    let mut lines = fitting.unwrap_or_else(|| {
        let described = optional.iter_mut().filter(|row| !row.description.is_empty());
        described.skip(LEAST_DESCRIBED).for_each(|row| row.description = "");
        lay_out(&optional, WIDTHS[WIDTHS.len() - 1])
    });
    if !only_named.is_empty() {
        let flags = only_named.iter().map(|name| spelled(names, name));
        lines.push(format!("  {}", joined(flags, " ", NAMES_BYTES)));
    }
    if names.shape.is_open() {
        lines.extend(optional.is_empty().then(|| "Optional:".to_owned()));
        lines.push("  --NAME VALUE  any other argument".to_owned());
    }
    lines
}

/// A line for each key of an object, unless that takes more than `limit` bytes.
pub fn describe_members(shape: &Shape, limit: usize) -> Option<String> {
    let required = shape.first_choice().required();
    let row = |name: &str| {
        let member = shape.property(name);
        let mark = if required.contains(name) { "" } else { "?" };
        Row::with_head(format!("{name}{mark} {}", kind(&member)), &member)
    };
    let rows: Vec<_> = shape.names().into_iter().map(row).collect();
    let laid_out = |width| rows.iter().map(|row| row.line(width)).collect::<Vec<_>>().join("\n");
    [130, 70, 45, 0].into_iter().map(laid_out).find(|text| text.len() <= limit)
}

fn section(title: &str, rows: &[Row], width: usize) -> Vec<String> {
    let title = (!rows.is_empty()).then(|| title.to_owned());
    title.into_iter().chain(rows.iter().map(|row| row.line(width))).collect()
}

/// What the members of a union of bodies require, where each requires something of its own.
fn alternatives(names: &Names) -> Option<String> {
    let union = names.shape.keyword("anyOf").or_else(|| names.shape.keyword("oneOf"))?;
    let always = names.shape.required();
    let own = |member: &Value| {
        let required = members(&member["required"]).iter().filter_map(Value::as_str);
        let flags = required.filter(|name| !always.contains(name)).map(|name| spelled(names, name));
        Some(flags.collect::<Vec<_>>().join(" ")).filter(|flags| !flags.is_empty())
    };
    let sets: IndexSet<_> = members(union).iter().map(own).collect::<Option<_>>()?;
    Some(format!("Requires one of: {}", joined(sets.into_iter(), " | ", NAMES_BYTES)))
}

fn spelled(names: &Names, name: &str) -> String {
    shell_word(&names.flag(name)).replace('\n', " ")
}

pub fn is_deprecated(shape: &Shape) -> bool {
    shape.keyword("deprecated").is_some_and(|deprecated| *deprecated == true)
}

struct Row<'a> {
    /// The flag with its type and default.
    head: String,
    description: &'a str,
}

impl<'a> Row<'a> {
    fn of(names: &Names<'a>, name: &str) -> Self {
        let shape = names.shape.property(name);
        let head = match is_file(&shape) {
            true => format!("{} PATH", shell_word(&format!("{}-file", names.flag(name)))),
            false => format!("{} {}", spelled(names, name), kind(&shape)),
        };
        Self::with_head(head, &shape)
    }

    fn with_head(mut head: String, shape: &Shape<'a>) -> Self {
        if let Some(default) = shape.default() {
            head += &format!(" (default {})", brief(&plain(default), 40));
        }
        if is_deprecated(shape) {
            head += " (deprecated)";
        }
        let description = shape.keyword("description").and_then(Value::as_str);
        Self { head: head.replace('\n', " "), description: description.unwrap_or_default() }
    }

    fn line(&self, width: usize) -> String {
        let description = if width == 0 { String::new() } else { gist(self.description, width) };
        format!("  {}  {description}", self.head).trim_end().to_owned()
    }
}

/// How to give the kinds of values that this action has, each shown on one of its own flags.
pub fn hints(names: &Names) -> Vec<String> {
    let order = needed(names).into_iter().chain(names.iter());
    let arguments: Vec<_> = order.map(|name| (name, names.shape.property(name))).collect();
    let first = |test: &dyn Fn(&str, &Shape) -> bool| {
        let (name, _) = arguments.iter().find(|(name, shape)| test(name, shape))?;
        Some(spelled(names, name))
    };
    let is_long_text = |name: &str, shape: &Shape| {
        let name = name.to_snake_case();
        let last_word = name.rsplit('_').next().unwrap_or_default();
        let is_free = shape.allows_type("string") && shape.choices().is_empty();
        is_free && LONG_TEXTS.split_whitespace().any(|long| long == last_word)
    };
    let array = first(&|_, shape| shape.types().first() == Some(&"array") && !is_file(shape));
    let object = first(&|_, shape| shape.types().first() == Some(&"object"));
    let file = first(&|_, shape| is_file(shape)).or_else(|| first(&is_long_text));
    let hints = [
        array.map(|flag| format!("repeat {flag} for each item")),
        object.map(|flag| format!("{flag} JSON or {flag}.KEY VALUE")),
        file.map(|flag| format!("{flag}-file PATH|-")),
    ];
    hints.into_iter().flatten().collect()
}
