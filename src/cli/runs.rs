//! `runs` and `kill`

use std::time::Duration;

use clap::Args;
use clap::builder::PossibleValuesParser;
use jiff::Timestamp;
use serde_json::json;

use super::flags::{self, Format, time};
use super::output;
use super::terminal::{client, person};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::past_run::{RUNNING, RunFilter};
use ctxfs_core::record::{Outcome, milliseconds};
use ctxfs_core::wording::{count, money, one_line, spelt_out, took};
use ctxfs_protocol::{HeldWork, KillRun, ListRuns, Project, RunRow};

const SHOWN_AS_TEXT: usize = 30;
const MAX_TASK_BYTES: usize = 50;

#[derive(Args)]
pub struct RunsArguments {
    /// Only those of these agents
    #[arg(long = "agent", value_name = "NAME", value_delimiter = ',')]
    agents: Vec<String>,
    /// Only those whose task holds this text, or whose command does if they have no task
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    task: Option<String>,
    /// Only those with these outcomes
    #[arg(long = "outcome", value_name = "OUTCOME", value_delimiter = ',', value_parser = outcomes())]
    outcomes: Vec<String>,
    /// Only those that began from this time on: 2h or 7d ago, 2026-01-31, or 2026-01-31T09:30 (UTC)
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Only those that began before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// Only those that made a call that is not a read
    #[arg(long)]
    writes: bool,
    /// Only those with a request, a question or changes that wait for a person
    #[arg(long)]
    waiting: bool,
    /// Only those that took at least this long
    #[arg(long, value_name = "TIME", value_parser = flags::duration)]
    min_duration: Option<Duration>,
    /// Only those with at least this many calls
    #[arg(long, value_name = "N")]
    min_calls: Option<u32>,
    /// Only those that used at least this many tokens
    #[arg(long, value_name = "N")]
    min_tokens: Option<u32>,
    /// Only those that cost at least this much
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    min_cost: Option<f64>,
    /// Only the newest N [default: 30 as text, and all as JSON]
    #[arg(long, short = 'n', value_name = "N")]
    last: Option<usize>,
    /// Read the whole history again first, such as after putting an archive back
    #[arg(long)]
    reindex: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn list(project: &Project, arguments: RunsArguments) -> Result<()> {
    let RunsArguments { waiting, last, reindex, format, .. } = arguments;
    let filter = RunFilter {
        among: None,
        agents: arguments.agents,
        task: arguments.task,
        outcomes: arguments.outcomes,
        since: arguments.since,
        until: arguments.until,
        min_ms: arguments.min_duration.map_or(0, milliseconds),
        min_calls: arguments.min_calls.unwrap_or(0).into(),
        min_writes: arguments.writes.into(),
        min_tokens: arguments.min_tokens.unwrap_or(0).into(),
        min_cost: arguments.min_cost,
    };
    let is_filtered = waiting || filter != RunFilter::default();
    let most = last.or((format == Format::Text).then_some(SHOWN_AS_TEXT));
    let list =
        client(project).request(ListRuns { filter, waiting, before: None, most, reindex })?;
    match format {
        Format::Json => output::json(&json!(list.runs))?,
        Format::Text if list.runs.is_empty() => {
            output::complain(if is_filtered {
                "no run fits"
            } else {
                "there has been no run yet; `ctxfs run` starts one"
            });
        }
        Format::Text => {
            let head = [
                "RUN", "AGENT", "OUTCOME", "TOOK", "CALLS", "WRITES", "TOKENS", "COST", "NEEDS",
                "TASK",
            ];
            let rows = [head.map(String::from)].into_iter().chain(list.runs.iter().map(cells));
            output::table(&rows.collect::<Vec<_>>())?;
        }
    }
    if list.has_more && last.is_none() {
        output::complain("there are older runs; -n shows more");
    }
    if list.unread_days > 0 {
        return Err(Error::io(format!(
            "runs may be missing, as {} could not be read; put the archives back, and add --reindex",
            count(list.unread_days as usize, "archived day")
        )));
    }
    Ok(())
}

pub fn kill(project: &Project, run: String) -> Result<()> {
    let facts = client(project).request(KillRun { run, by: person() })?;
    output::line(format!("Run {} of {} has ended: {}.", facts.run, facts.agent, facts.outcome))
}

fn cells(RunRow { facts, waiting, unsent, held }: &RunRow) -> [String; 10] {
    let requests = (!waiting.is_empty()).then(|| count(waiting.len(), "answer"));
    let unsent = (!unsent.is_empty()).then(|| format!("{} to send", unsent.len()));
    let held =
        held.map(|work| if work == HeldWork::Review { "review" } else { "clone" }.to_owned());
    let needs = requests.into_iter().chain(unsent).chain(held).collect::<Vec<_>>().join(", ");
    let or_dash = |text: String| if text.is_empty() { "-".into() } else { text };
    let undone = facts.undone().map(|undone| format!(", {undone}")).unwrap_or_default();
    let replay = if facts.replay_of.is_some() { "(replay) " } else { "" };
    [
        facts.run.clone(),
        facts.agent.clone(),
        format!("{}{undone}", facts.outcome),
        took(facts.ms),
        facts.calls.to_string(),
        facts.writes.to_string(),
        facts.tokens.to_string(),
        or_dash(facts.cost.map(money).unwrap_or_default()),
        or_dash(needs),
        format!("{replay}{}", spelt_out(&one_line(&facts.task, MAX_TASK_BYTES))),
    ]
}

fn outcomes() -> PossibleValuesParser {
    PossibleValuesParser::new(Outcome::all().iter().map(|it| it.name()).chain([RUNNING]))
}

fn amount(text: &str) -> Result<f64, &'static str> {
    let amount = text.parse().ok().filter(|amount| (0.0..1e12).contains(amount));
    amount.ok_or("give a plain number, such as 0.50")
}
