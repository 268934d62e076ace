//! `approvals`, `approve`, `deny` and `answer`

use serde_json::{Value, json};

use super::arguments::Format;
use super::client::Client;
use super::output;
use super::project::Project;
use crate::approval::Waiting;
use crate::daemon::protocol::{Decision, Request};
use crate::error::Result;
use crate::wording::spelt_out;

pub fn list(project: &Project, format: Format) -> Result<()> {
    let (queue, _): (Vec<Waiting>, _) = Client::ask(project, &Request::Approvals)?;
    if format == Format::Json {
        return output::json(&json!(queue));
    }
    if queue.is_empty() {
        output::complain("nothing is waiting");
    }
    queue.iter().try_for_each(|waiting| output::line(describe(waiting)))
}

pub fn decide(project: &Project, id: u64, decision: Decision) -> Result<()> {
    Client::ask::<()>(project, &Request::Decide { id, decision }).map(drop)
}

/// Each line of the asker's text is marked, so that none can pose as another request.
fn describe(waiting: &Waiting) -> String {
    let Waiting { id, agent, path, question, expires, .. } = waiting;
    let mut lines: Vec<_> = question.text.split('\n').map(str::to_owned).collect();
    let schema = question.schema.as_ref();
    let fields = schema.and_then(|schema| schema["properties"].as_object()).into_iter().flatten();
    lines.extend(fields.map(|(name, field)| describe_field(name, field, schema)));
    let quoted: String = lines
        .iter()
        .flat_map(|line| line.split('\n'))
        .map(|line| format!("  | {}\n", spelt_out(line)))
        .collect();
    let agree =
        if schema.is_some() { format!("answer {id} TEXT") } else { format!("approve {id}") };
    let path = spelt_out(path);
    format!(
        "{id}: {agent}, from {path}, until {expires}\n{quoted}  ctxfs {agree}, or ctxfs deny {id}\n"
    )
}

fn describe_field(name: &str, field: &Value, form: Option<&Value>) -> String {
    let required = form.and_then(|form| form["required"].as_array());
    let need =
        if required.is_some_and(|names| names.contains(&name.into())) { " (required)" } else { "" };
    format!("- {name}{need}: {field}")
}
