//! `approvals`, `approve`, `deny`, `answer` and `revoke`

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use clap::Subcommand;
use rustix::termios::tcgetwinsize;
use serde_json::{Value, json};

use super::flags::{Format, duration};
use super::output;
use super::terminal::{client, person};
use ctxfs_core::approval::{Standing, Waiting};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::spelt_out;
use ctxfs_protocol::{Client, Decide, Decision, ListApprovals, ListStanding, Project, SendHeld};

const MARK: &str = "  | ";
/// For what is known of the asker.
const CONTEXT_MARK: &str = "  : ";
const TAB_COLUMNS: usize = 8;

#[derive(Subcommand)]
pub enum ApprovalCommand {
    /// List the requests and questions that wait for a person
    Approvals {
        /// List instead the approvals that could still be used
        #[arg(long)]
        standing: bool,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Let waiting requests go, once each
    Approve {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<u64>,
        /// Also approve its other calls of that action that the same rules hold, for this long, such as 1h
        #[arg(long = "for", value_name = "TIME", value_parser = duration)]
        lasting: Option<Duration>,
        /// Send it now, and keep the result for its caller
        #[arg(long)]
        send: bool,
    },
    /// Refuse waiting requests or questions
    Deny {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<u64>,
        /// What the agent is told
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: Option<String>,
    },
    /// Answer a waiting question
    Answer {
        id: u64,
        /// Plain text, or a JSON object where it asks for several things
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Withdraw an approval that has not been used, or one that `approve --for` gave
    Revoke {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<u64>,
    },
}

pub fn run(project: &Project, command: ApprovalCommand) -> Result<ExitCode> {
    use ApprovalCommand::*;
    let client = &client(project);
    match command {
        Approvals { standing: false, format } => list(client, format).map(|()| ExitCode::SUCCESS),
        Approvals { standing: true, format } => {
            list_standing(client, format).map(|()| ExitCode::SUCCESS)
        }
        Approve { ids, lasting, send: true } => each(&ids, |id| send(client, id, lasting)),
        Approve { ids, lasting, .. } => {
            each(&ids, |id| decide(client, id, Decision::Approve(lasting)))
        }
        Deny { ids, reason } => each(&ids, |id| decide(client, id, Decision::Deny(reason.clone()))),
        Answer { id, text } => each(&[id], |id| decide(client, id, Decision::Answer(text.clone()))),
        Revoke { ids } => {
            each(&ids, |id| client.request(ctxfs_protocol::Revoke { id, by: person() }))
        }
    }
}

/// One that fails keeps no other from its turn.
fn each(ids: &[u64], act: impl Fn(u64) -> Result<()>) -> Result<ExitCode> {
    let failures = ids.iter().filter_map(|id| act(*id).err()).inspect(|it| output::complain(it));
    Ok(if failures.count() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn list(client: &Client, format: Format) -> Result<()> {
    let queue = client.request(ListApprovals)?;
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

fn list_standing(client: &Client, format: Format) -> Result<()> {
    let all = client.request(ListStanding)?;
    if format == Format::Json {
        return output::json(&json!(all));
    }
    if all.is_empty() {
        output::complain("no approval is standing");
    }
    all.iter().try_for_each(|Standing { id, agent, path, until, by, .. }| {
        let how = by.as_ref().map_or("once, as it asked".to_owned(), |by| format!("by {by}"));
        output::line(spelt_out(&format!("{id}: {agent} may call {path} until {until}, {how}")))
    })
}

fn decide(client: &Client, id: u64, decision: Decision) -> Result<()> {
    let is_approval = matches!(decision, Decision::Approve(_));
    let request = client.request(Decide { id, decision, by: person() })?;
    if is_approval && request.is_call && request.run_ended {
        output::complain(format_args!(
            "request {id} is approved, but its run has ended: it goes when {} repeats the call, \
             or now with `ctxfs approve --send {id}`",
            request.agent
        ));
    }
    Ok(())
}

fn send(client: &Client, id: u64, lasting: Option<Duration>) -> Result<()> {
    let sent =
        client.request(SendHeld { setup: client.project.setup()?, id, lasting, by: person() })?;
    let said = sent.stderr.trim_end();
    if !sent.stdout.is_empty() {
        output::line(sent.stdout.trim_end_matches('\n'))?;
    }
    if sent.exit != 0 {
        return Err(Error::io(format!("request {id} was sent, and exited {}: {said}", sent.exit)));
    }
    output::complain(format!("request {id} was sent\n{said}").trim_end());
    Ok(())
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
    let marked = |mark: &str, lines: &[String]| -> String {
        let lines = lines.iter().flat_map(|line| line.split('\n'));
        lines
            .flat_map(|line| rows(&spelt_out(line), width))
            .map(|row| format!("{mark}{row}\n"))
            .collect()
    };
    let ended = if waiting.run_ended { ", which has ended" } else { "" };
    let run = waiting.run.as_ref().map(|run| format!("{run}{ended}"));
    let context = [("run", &run), ("task", &waiting.task), ("status", &waiting.status)];
    let context: Vec<_> = context
        .iter()
        .filter_map(|(label, it)| Some(format!("{label} {}", it.as_ref()?)))
        .collect();
    let agree = waiting.command_to_agree();
    let path = spelt_out(path);
    format!(
        "{id}: {agent}, from {path}, until {expires}\n{}{}  ctxfs {agree}, or ctxfs deny {id}\n",
        marked(CONTEXT_MARK, &context),
        marked(MARK, &lines)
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
