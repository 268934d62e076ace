//! `approvals`, `approve`, `deny` and `answer`

use std::io;

use rustix::termios::tcgetwinsize;
use serde_json::{Value, json};

use super::flags::Format;
use super::output;
use super::terminal::client;
use ctxfs_core::approval::Waiting;
use ctxfs_core::error::Result;
use ctxfs_core::wording::spelt_out;
use ctxfs_protocol::{Decide, Decision, ListApprovals, Project};

const MARK: &str = "  | ";
const TAB_COLUMNS: usize = 8;

pub fn list(project: &Project, format: Format) -> Result<()> {
    let queue = client(project).request(ListApprovals)?;
    if format == Format::Json {
        return output::line(visible_json(&json!(queue)));
    }
    if queue.is_empty() {
        output::complain("nothing is waiting");
    }
    let columns = tcgetwinsize(io::stdout()).ok().map(|size| usize::from(size.ws_col));
    let width = columns.and_then(|columns| columns.checked_sub(MARK.len())).unwrap_or(usize::MAX);
    queue.iter().try_for_each(|waiting| output::line(describe(waiting, width)))
}

pub fn decide(project: &Project, id: u64, decision: Decision) -> Result<()> {
    client(project).request(Decide { id, decision })
}

/// With an escape for each character that the text format spells out.
fn visible_json(value: &Value) -> String {
    let escape = |c: char| match c.to_string() {
        plain if c == '\n' || spelt_out(&plain) == plain => plain,
        hidden => hidden.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    format!("{value:#}").chars().map(escape).collect()
}

/// Each line of the asker's text is marked, so that none can pose as another request.
fn describe(waiting: &Waiting, width: usize) -> String {
    let Waiting { id, agent, path, question, expires, .. } = waiting;
    let mut lines: Vec<_> = question.text.split('\n').map(str::to_owned).collect();
    let schema = question.schema.as_ref();
    let fields = schema.and_then(|schema| schema["properties"].as_object()).into_iter().flatten();
    lines.extend(fields.map(|(name, field)| describe_field(name, field, schema)));
    let quoted: String = lines
        .iter()
        .flat_map(|line| line.split('\n'))
        .flat_map(|line| rows(&spelt_out(line), width))
        .map(|row| format!("{MARK}{row}\n"))
        .collect();
    let agree =
        if schema.is_some() { format!("answer {id} TEXT") } else { format!("approve {id}") };
    let path = spelt_out(path);
    format!(
        "{id}: {agent}, from {path}, until {expires}\n{quoted}  ctxfs {agree}, or ctxfs deny {id}\n"
    )
}

/// Breaks a line before the terminal does, since the rest would have no mark.
fn rows(line: &str, width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    let mut row = String::new();
    let mut used = 0;
    for c in line.chars() {
        // The most that it can take.
        let columns = if c == '\t' { TAB_COLUMNS } else { c.len_utf8().min(2) };
        if used + columns > width {
            rows.push(std::mem::take(&mut row));
            used = 0;
        }
        row.push(c);
        used += columns;
    }
    rows.push(row);
    rows
}

fn describe_field(name: &str, field: &Value, form: Option<&Value>) -> String {
    let required = form.and_then(|form| form["required"].as_array());
    let need =
        if required.is_some_and(|names| names.contains(&name.into())) { " (required)" } else { "" };
    format!("- {name}{need}: {field}")
}
