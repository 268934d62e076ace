//! An action's file and its help, which is short because a model pays for every byte.

mod argument;
mod flags;
mod outline;
mod prose;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use self::argument::{asked_about, explain};
pub use self::outline::{keys, kind};
use super::example;
use super::names::{Names, Reserved};
use super::shape::Shape;
use ctxfs_core::action::{Action, CallOption};
use ctxfs_core::wording::{brief, printable, shell_path, shell_word, single_quoted};

/// Kernels before 5.1 cut a `#!` line after this many bytes.
const MAX_SHEBANG: usize = 127;

const DESCRIPTION_BYTES: usize = 400;
const OPTION_VALUES_BYTES: usize = 150;
const SYNOPSIS_BYTES: usize = 160;

/// The contents of the action's executable file, in a view that appears at `mount`.
pub fn action_file(action: &Action, mount: &Path) -> String {
    let runner = mount.join(".ctxfs/runner");
    let fits_shebang = |path: &&str| {
        path.len() + 2 <= MAX_SHEBANG && !path.contains(|c: char| c == ' ' || c.is_control())
    };
    let interpreter = runner.to_str().filter(fits_shebang).unwrap_or("/bin/sh");
    let runner = quoted_path(&runner);
    let help = help(action, mount);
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
    let names = Names::of_action(action);
    let mut lines = introduction(action, &names);
    lines.extend([String::new(), usage(action, &names, mount)]);
    lines.extend(flags::list(&names));
    lines.extend(returns(action, &names));
    lines.extend(example(action, &names, mount));
    lines.push(format!("Also: {}\n", further_flags(action, &names).join(", ")));
    printable(&lines.join("\n"))
}

fn returns(action: &Action, names: &Names) -> Option<String> {
    let result = outline::result(&Shape::of(&action.interface().output))?;
    if !action.operation.options().contains(&CallOption::Structured) {
        return Some(format!("Returns: {result}"));
    }
    let flag = Reserved::Option(CallOption::Structured).flag(names);
    Some(format!("Returns: text, or this JSON if it holds more, or with {flag}: {result}"))
}

pub fn usage(action: &Action, names: &Names, mount: &Path) -> String {
    let mut words = vec![command(action, mount)];
    words.extend(usage_flags(names));
    format!("Usage: {}", words.join(" "))
}

/// One line to follow an action's path: the flags that a call needs, and what it does.
pub fn synopsis(action: &Action) -> String {
    let names = Names::of_action(action);
    let mut words = usage_flags(&names);
    words.extend(action.needs_confirm().then(|| Reserved::Confirm.flag(&names)));
    let summary = if action.summary.is_empty() { &action.origin } else { &action.summary };
    words.push(format!("# {}", prose::gist(summary, SYNOPSIS_BYTES)));
    words.join(" ").replace('\n', " ")
}

fn usage_flags(names: &Names) -> Vec<String> {
    let needed = flags::needed(names);
    let mut words = Vec::new();
    for name in &needed {
        let flag = names.flag(name);
        let shape = names.shape.property(name);
        words.push(match example::is_file(&shape) {
            true => format!("{} PATH", shell_word(&format!("{flag}-file"))),
            false => format!("{} {}", shell_word(&flag), placeholder(&shape)),
        });
    }
    if names.iter().count() > needed.len() || names.shape.is_open() {
        words.push("[flags]".to_owned());
    }
    words
}

fn command(action: &Action, mount: &Path) -> String {
    shell_path(mount, action.path())
}

fn placeholder(shape: &Shape) -> String {
    match shape.types().first().copied() {
        Some("object") => "JSON".to_owned(),
        Some("array") => "ITEM...".to_owned(),
        Some(name) => name.to_uppercase(),
        None => "VALUE".to_owned(),
    }
}

fn introduction(action: &Action, names: &Names) -> Vec<String> {
    let summary = prose::gist(&action.summary, DESCRIPTION_BYTES);
    let (description, note) = split_note(&action.interface().description, action);
    // A summary is often the description's first sentence, or a cut of it.
    let whole = prose::gist(description, DESCRIPTION_BYTES + summary.len());
    let mut lines = match whole.starts_with(summary.trim_end_matches(['.', '…'])) {
        true => vec![whole],
        false => vec![summary, prose::gist(description, DESCRIPTION_BYTES)],
    };
    lines.push(brief(note, DESCRIPTION_BYTES));
    lines.retain(|line| !line.is_empty() && *line != action.origin);
    let asks = action.operation.narrows().is_some_and(|(_, terms)| terms.ask);
    let confirm = Reserved::Confirm.flag(names);
    let gate = match (action.needs_confirm(), asks) {
        (true, true) => format!(": needs {confirm} and a person's approval"),
        (true, false) => format!(": needs {confirm}"),
        (false, true) => ": needs a person's approval".to_owned(),
        (false, false) => String::new(),
    };
    lines.push(format!("{} ({}{gate})", brief(&action.origin, 200), action.effect));
    lines
}

/// Sets apart a last line that names one of the source's own files, which no cut may lose.
fn split_note<'a>(description: &'a str, action: &Action) -> (&'a str, &'a str) {
    let (rest, last) = description.rsplit_once('\n').unwrap_or(("", description));
    let is_note = last.contains(&format!(" tools/{}/.", action.source));
    if is_note { (rest, last) } else { (description, "") }
}

fn example(action: &Action, names: &Names, mount: &Path) -> Option<String> {
    let mut words = vec![command(action, mount)];
    words.extend(example::words(&action.interface().input, names, &mount.join("README.md"))?);
    if action.needs_confirm() {
        words.push(Reserved::DryRun.flag(names));
    }
    Some(format!("Example: {}", words.join(" ")))
}

/// The ways of calling that are of use with this action.
fn further_flags(action: &Action, names: &Names) -> Vec<String> {
    let options = action.operation.advertised_options().into_iter().map(|(option, values)| {
        let flag = Reserved::Option(option).flag(names);
        match option {
            _ if !values.is_empty() => {
                let values = values.into_iter().map(|value| brief(value, OPTION_VALUES_BYTES));
                format!("{flag} {}", outline::joined(values, "|", OPTION_VALUES_BYTES))
            }
            CallOption::AllPages => format!("{flag} (one array of all items)"),
            CallOption::Select => format!("{flag} 'FIELD FIELD {{ FIELD }}'"),
            CallOption::Accept | CallOption::ContentType => format!("{flag} TYPE"),
            CallOption::IdempotencyKey => format!("{flag} KEY"),
            CallOption::ShowHeaders | CallOption::Structured => flag,
        }
    });
    let mut flags: Vec<_> = options.collect();
    flags.extend(flags::hints(names));
    if names.iter().next().is_some() || names.shape.is_open() {
        flags.push(format!("{} '{{ARGS}}'", Reserved::Json.flag(names)));
    }
    flags.push(Reserved::DryRun.flag(names));
    if names.iter().next().is_some() {
        flags.push(format!("{} --arg NAME", Reserved::Help.flag(names)));
    }
    flags.push(format!("{} (all details)", Reserved::Schema.flag(names)));
    flags
}
