//! An action's file and its help, which is short because a model pays for every byte.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde_json::Value;

use super::example;
use super::names::{Names, Reserved};
use super::shape::{Shape, type_of};
use crate::action::{Action, Effect};
use crate::wording::{brief, printable, shell_word, single_quoted};

/// Kernels before 5.1 cut a `#!` line after this many bytes.
const MAX_SHEBANG: usize = 127;

const DESCRIPTION_BYTES: usize = 400;
/// The flags' descriptions are cut to the first of these widths that keeps them in budget.
const WIDTHS: [usize; 5] = [240, 120, 70, 40, 0];
const FLAGS_BYTES: usize = 1000;
const MAX_OPTIONAL_FLAGS: usize = 40;
const LIST_BYTES: usize = 120;
const RESULT_BYTES: usize = 200;

/// The contents of the action's executable file, in a view that appears at `mount`.
pub fn action_file(action: &Action, mount: &Path) -> String {
    let runner = mount.join(".ctxfs/runner");
    let fits_shebang = |path: &&str| {
        path.len() + 2 <= MAX_SHEBANG && !path.contains(|c: char| c == ' ' || c.is_control())
    };
    let interpreter = runner.to_str().filter(fits_shebang).unwrap_or("/bin/sh");
    let (runner, help) = (quoted_path(&runner), help(action, mount));
    format!("#!{interpreter}\nexec {runner} \"$0\" \"$@\"; exit 126\n\n{help}")
}

/// Quotes any path for `sh`, even one that is not UTF-8.
fn quoted_path(path: &Path) -> String {
    let mut quoted = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        quoted += &single_quoted(chunk.valid());
        for byte in chunk.invalid() {
            quoted += &format!("\"$(printf '\\{byte:o}')\"");
        }
    }
    quoted
}

pub fn help(action: &Action, mount: &Path) -> String {
    let interface = action.interface();
    let names = Names::of_action(action);
    let mut lines = introduction(action, &names);
    lines.extend([String::new(), usage(action, &names, mount)]);
    lines.extend(flags(&names));
    lines.extend(result(&Shape::of(&interface.output), 0).map(|shape| format!("Returns: {shape}")));

    let [json, dry_run, schema] =
        [Reserved::Json, Reserved::DryRun, Reserved::Schema].map(|flag| flag.flag(&names));
    let mut example = vec![command(action, mount)];
    example.extend(example::words(&names));
    if action.effect == Effect::Destructive {
        example.push(dry_run.clone());
    }
    lines.push(format!("Example: {}", example.join(" ")));
    lines.push(format!("Also: {json} JSON|-, --NAME-file PATH|-, {dry_run}, {schema} (in full)\n"));
    printable(&lines.join("\n"))
}

pub fn usage(action: &Action, names: &Names, mount: &Path) -> String {
    let required = names.shape.required();
    let mut words = vec![command(action, mount)];
    for name in &required {
        let flag = shell_word(&names.flag(name)).into_owned();
        let flag = if names.positional() == Some(name) { format!("[{flag}]") } else { flag };
        words.push(format!("{flag} {}", placeholder(&names.shape.property(name))));
    }
    if names.iter().count() > required.len() || names.shape.is_open() {
        words.push("[flags]".to_owned());
    }
    format!("Usage: {}", words.join(" "))
}

fn command(action: &Action, mount: &Path) -> String {
    shell_word(&mount.join(action.path()).to_string_lossy()).into_owned()
}

fn introduction(action: &Action, names: &Names) -> Vec<String> {
    let summary = brief(&action.summary, DESCRIPTION_BYTES);
    let description = action.interface().description.trim();
    // A summary is often the description's first sentence, or a cut of it.
    let mut lines = if description.starts_with(summary.trim_end_matches(['.', '…'])) {
        vec![brief(description, DESCRIPTION_BYTES + summary.len())]
    } else {
        vec![summary, brief(description, DESCRIPTION_BYTES)]
    };
    lines.retain(|line| !line.is_empty());
    let gate = match action.effect {
        Effect::Destructive => format!(": needs {}", Reserved::Confirm.flag(names)),
        _ => String::new(),
    };
    lines.push(format!("{} ({}{gate})", brief(&action.origin, 200), action.effect));
    lines
}

fn flags(names: &Names) -> Vec<String> {
    let required = names.shape.required();
    let optional: Vec<&str> = names.iter().filter(|name| !required.contains(name)).collect();
    let listed = required.iter().chain(optional.iter().take(MAX_OPTIONAL_FLAGS));
    let rows: Vec<_> = listed.map(|name| row(names, name)).collect();

    let render = |width| -> Vec<String> {
        let line = |(head, description): &(String, &str)| match width {
            0 => format!("  {head}"),
            _ => format!("  {head}  {}", brief(description, width)).trim_end().to_owned(),
        };
        rows.iter().map(line).collect()
    };
    let in_budget =
        |lines: &Vec<String>| lines.iter().map(String::len).sum::<usize>() < FLAGS_BYTES;
    let mut lines = WIDTHS.into_iter().map(render).find(in_budget).unwrap_or_else(|| render(0));

    if optional.len() > MAX_OPTIONAL_FLAGS {
        lines.push(format!("  and {} more", optional.len() - MAX_OPTIONAL_FLAGS));
    }
    if names.shape.is_open() {
        lines.push("  --NAME VALUE  any other argument".to_owned());
    }
    if lines.len() > required.len() {
        lines.insert(required.len(), "Optional:".to_owned());
    }
    if !required.is_empty() {
        lines.insert(0, "Required:".to_owned());
    }
    lines
}

/// A flag with its type and default, and its description.
fn row<'a>(names: &Names<'a>, name: &str) -> (String, &'a str) {
    let shape = names.shape.property(name);
    let mut head = format!("{} {}", shell_word(&names.flag(name)), kind(&shape, 0));
    if let Some(default) = shape.default() {
        head += &format!(" (default {})", brief(&plain(default), 40));
    }
    let description = shape.keyword("description").and_then(Value::as_str);
    (head.replace('\n', " "), description.unwrap_or_default())
}

fn placeholder(shape: &Shape) -> String {
    match shape.types().first().copied() {
        Some("object") => "JSON".to_owned(),
        Some("array") => "ITEM...".to_owned(),
        Some(name) => name.to_uppercase(),
        None => "VALUE".to_owned(),
    }
}

/// A type as in `integer`, `open|closed`, `string...` or `{name,size?}`.
fn kind(shape: &Shape, depth: usize) -> String {
    let choices = shape.choices();
    let describe = |name: &str| match name {
        "array" if depth < 2 => format!("{}...", kind(&shape.items(), depth + 1)),
        "object" if !shape.names().is_empty() => {
            let required = shape.required();
            let optional = shape.names().into_iter().filter(|name| !required.contains(name));
            let members = required.iter().map(|name| (*name).to_owned());
            let members = members.chain(optional.map(|name| format!("{name}?")));
            format!("{{{}}}", joined(members, ",", LIST_BYTES))
        }
        _ => {
            let mut own = choices.iter().filter(|choice| type_of(choice) == name).peekable();
            match own.peek() {
                Some(_) => joined(own.map(|choice| plain(choice)), "|", LIST_BYTES),
                None => name.to_owned(),
            }
        }
    };
    match shape.types() {
        types if types.is_empty() => "any".to_owned(),
        types => types.into_iter().map(describe).collect::<Vec<_>>().join("|"),
    }
}

/// The outline of a result, as in `[{id, name}]`.
fn result(shape: &Shape, depth: usize) -> Option<String> {
    let names = shape.names();
    match shape.types().first().copied()? {
        "array" if depth < 2 => {
            Some(format!("[{}]", result(&shape.items(), depth + 1).unwrap_or("...".to_owned())))
        }
        "object" if !names.is_empty() => {
            let member = |name: &str| match shape.property(name).types().first().copied() {
                Some("array") => format!("{name}[]"),
                Some("object") => format!("{name}{{}}"),
                _ => name.to_owned(),
            };
            Some(format!("{{{}}}", joined(names.into_iter().map(member), ", ", RESULT_BYTES)))
        }
        other => Some(other.to_owned()),
    }
}

/// As many items as fit in `limit` bytes, and an ellipsis for the rest.
fn joined(items: impl Iterator<Item = String>, separator: &str, limit: usize) -> String {
    let (mut kept, mut size) = (Vec::new(), 0);
    for item in items {
        size += item.len() + separator.len();
        if size > limit {
            kept.push("…".to_owned());
            break;
        }
        kept.push(item);
    }
    kept.join(separator)
}

fn plain(value: &Value) -> String {
    let text = value.as_str().filter(|text| !text.is_empty());
    text.map_or_else(|| value.to_string(), str::to_owned)
}
