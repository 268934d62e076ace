//! `show`: one run on a screen.

use std::io::{self, IsTerminal};
use std::time::Duration;

use clap::Args;
use serde_json::json;

use super::flags::Format;
use super::output;
use super::terminal::client;
use ctxfs_core::error::Result;
use ctxfs_core::past_run::RunFacts;
use ctxfs_core::wording::{count, duration, money, one_line, printable, shell_word, spelt_out};
use ctxfs_protocol::{GetOutput, HeldWork, Listed, OutsideWrite, Project, RunReport, ShowRun};

/// In each list but that of the outside writes.
const MAX_ITEMS: usize = 10;
const MAX_WRITES: usize = 50;
const MAX_TEXT_BYTES: usize = 300;

#[derive(Args)]
pub struct ShowArguments {
    /// Its name, or `last`
    run: String,
    /// Print what the run printed instead
    #[arg(long)]
    output: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn show(project: &Project, ShowArguments { run, output, format }: ShowArguments) -> Result<()> {
    let client = client(project);
    if output {
        let printed = client.request(GetOutput { run })?.0;
        let text = String::from_utf8_lossy(&printed);
        return match format {
            Format::Json => output::json(&json!({ "output": text })),
            Format::Text if io::stdout().is_terminal() => {
                output::write(printable(&text).as_bytes())
            }
            Format::Text => output::write(&printed),
        };
    }
    let report = client.request(ShowRun { run })?;
    match format {
        Format::Json => output::json(&json!(report)),
        Format::Text => print(&report),
    }
}

fn print(report: &RunReport) -> Result<()> {
    let facts = &report.row.facts;
    output::table(&summary(report))?;
    let history = |flags: &str| format!("ctxfs history --run {} {flags}", facts.run);
    let writes = history("--effect write,destructive");
    section("Outside writes", &report.outside_writes, MAX_WRITES, &writes, outside_call)?;
    section(
        "Connections",
        &report.connections,
        MAX_ITEMS,
        &history("--kind connect"),
        String::clone,
    )?;
    section("Memory", &report.memory, MAX_ITEMS, &history("--path memory"), |it| {
        format!("{} ({})", it.path, it.deed)
    })?;
    section("Workspace", &report.workspace, MAX_ITEMS, "", |path| {
        let runs_itself = report.autoruns.iter().any(|it| it.ends_with(path));
        format!(
            "{path}{}",
            if runs_itself { " (tools on the host run it by themselves)" } else { "" }
        )
    })?;
    section("Refused", &report.refused, MAX_ITEMS, &history("--failed"), |it| {
        let times = if it.times > 1 { format!(", {} times", it.times) } else { String::new() };
        format!("{}: {}{times}", it.what, one_line(&it.reason, MAX_TEXT_BYTES))
    })?;
    section(
        "Needs",
        &Listed { items: needs(report), more: 0 },
        MAX_ITEMS,
        "ctxfs approvals",
        String::clone,
    )
}

fn summary(report: &RunReport) -> Vec<[String; 2]> {
    let facts = &report.row.facts;
    let RunFacts {
        run, agent, started, outcome, input_tokens, cached_tokens, output_tokens, ..
    } = facts;
    let took = duration(Duration::from_millis(facts.ms));
    let command = report.command.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ");
    let cause = report.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
    let (writes, failures) =
        (count(facts.writes as usize, "write"), count(facts.failures as usize, "failure"));
    let calls = format!("{}, with {writes} and {failures}", facts.calls);
    let tokens = format!("{input_tokens} in, {cached_tokens} cached, {output_tokens} out");
    let commit = report.commit.as_deref().unwrap_or_default();
    let marks: Vec<_> =
        report.marked_by.iter().map(|(marks, from)| format!("{marks}, from {from}")).collect();
    let rows = [
        ("run", Some(format!("{run} of {agent}, from {started:.0}, for {took}"))),
        ("replay of", facts.replay_of.clone()),
        (
            "task",
            Some(facts.task.clone()).filter(|task| one_line(&command, 100) != one_line(task, 100)),
        ),
        ("command", Some(command).filter(|_| facts.session.is_none())),
        ("outcome", Some(format!("{outcome}{cause}"))),
        ("status", report.last_status.clone()),
        ("marks", Some(marks.join("; ")).filter(|marks| !marks.is_empty())),
        ("calls", Some(calls)),
        ("tokens", Some(tokens).filter(|_| facts.tokens > 0)),
        ("cost", facts.cost.map(money)),
        ("branch", report.branch.as_ref().map(|branch| format!("{branch} at {commit}"))),
        (
            "memory",
            facts
                .undone()
                .zip(facts.undone_by.as_ref())
                .map(|(undone, by)| format!("{undone} by {by}")),
        ),
    ];
    // Where a replay parted takes two calls to say.
    let most = |label: &str| if label == "outcome" { 3 * MAX_TEXT_BYTES } else { MAX_TEXT_BYTES };
    let row = |(label, text): (&str, Option<String>)| {
        Some([label.to_owned(), spelt_out(&one_line(&text?, most(label)))])
    };
    rows.into_iter().filter_map(row).collect()
}

fn needs(RunReport { row, requests, .. }: &RunReport) -> Vec<String> {
    let run = &row.facts.run;
    let requests = requests.iter().map(|request| {
        let (id, agree) = (request.id, request.command_to_agree());
        format!("request {id}, from {}: ctxfs {agree}, or ctxfs deny {id}", request.path)
    });
    let held = row.held.map(|work| match work {
        HeldWork::Review => {
            format!("its changes are held: ctxfs diff {run}, then apply or discard")
        }
        HeldWork::Clone => {
            format!("its clone is kept, as its report says: ctxfs discard {run} removes it")
        }
    });
    let unsent = row.unsent.iter().map(|id| {
        format!("request {id} is approved, but not sent: ctxfs approve --send {id}, or ctxfs revoke {id}")
    });
    held.into_iter().chain(requests).chain(unsent).collect()
}

/// `rest` is the command that shows what does not fit.
fn section<T>(
    heading: &str,
    list: &Listed<T>,
    most: usize,
    rest: &str,
    describe: impl Fn(&T) -> String,
) -> Result<()> {
    if list.items.is_empty() {
        return Ok(());
    }
    output::line(format!("\n{heading}"))?;
    for item in list.items.iter().take(most) {
        output::line(format!("  {}", spelt_out(&describe(item))))?;
    }
    match list.items.len().saturating_sub(most) + list.more {
        0 => Ok(()),
        more if rest.is_empty() => output::line(format!("  and {}", count(more, "more file"))),
        more => output::line(format!("  and {more} more: {rest}")),
    }
}

pub fn outside_call(call: &OutsideWrite) -> String {
    let end = match (call.exit, call.status) {
        (None, _) => "no result: it may have taken effect".to_owned(),
        (Some(exit), None) => format!("exit {exit}"),
        (Some(exit), Some(status)) => format!("exit {exit}, HTTP {status}"),
    };
    let time = call.time.get(11..19).unwrap_or_default();
    let origin = call.origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default();
    let args = json!(call.args).to_string();
    let start = &args[..args.floor_char_boundary(MAX_TEXT_BYTES)];
    let more = if start.len() < args.len() || call.args_sha256.is_some() { "..." } else { "" };
    spelt_out(&format!("{time}  {}{origin} {start}{more}  {end}", call.path))
}
