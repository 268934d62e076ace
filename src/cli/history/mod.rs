//! `history` and its commands

mod arguments;
mod describe;
mod misses;
pub mod redact;

use std::fs;
use std::io::{self, IsTerminal};
use std::path::Path;

use serde_json::json;

pub use self::arguments::HistoryArguments;
use self::arguments::{Filters, HistoryCommand};
use self::describe::describe;
use super::flags::Format;
use super::output;
use super::terminal::client;
use ctxfs_core::encoding::decode;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::reports::{Archived, Head};
use ctxfs_core::wording::{count, spelt_out};
use ctxfs_protocol::{
    ArchiveHistory, Blob, DropBlob, ExportTraces, GetBlob, GetHeads, Project, ReadHistory,
    VerifyHistory,
};

const LAST_WHEN_FOLLOWING: usize = 10;

pub fn history(project: &Project, arguments: HistoryArguments) -> Result<()> {
    let HistoryArguments { filters, follow, format, command } = arguments;
    if command.is_some() && (follow || format != Format::Text || filters != Filters::default()) {
        return Err(Error::invalid(
            "give flags after the command, as in `history export --agent NAME`",
        ));
    }
    match command {
        None if format == Format::Text => print(project, filters, follow, describe),
        None => print(project, filters, follow, output::escaped_json),
        Some(HistoryCommand::Misses(arguments)) => misses::misses(project, arguments),
        Some(HistoryCommand::Export { traces: true, filters }) => print_traces(project, filters),
        Some(HistoryCommand::Export { filters, .. }) if io::stdout().is_terminal() => {
            print(project, filters, false, output::escaped_json)
        }
        Some(HistoryCommand::Export { filters, .. }) => {
            print(project, filters, false, str::to_owned)
        }
        Some(HistoryCommand::Verify { against }) => verify(project, against.as_deref()),
        Some(HistoryCommand::Head) => {
            let heads = client(project).request(GetHeads)?;
            heads.iter().try_for_each(|head| output::line(json!(head)))
        }
        Some(HistoryCommand::Blob { sha256 }) => print_blob(project, sha256),
        Some(HistoryCommand::Drop { sha256 }) => client(project).request(DropBlob { sha256 }),
        Some(HistoryCommand::Redact { texts }) => redact::redact(project, texts),
        Some(HistoryCommand::Archive { before }) => {
            let days = client(project).request(ArchiveHistory { before })?;
            if days.is_empty() {
                output::complain("no day is left to archive before then");
            }
            days.iter().try_for_each(|Archived { path, records }| {
                output::line(format!("{path}: {}", count(*records, "record")))
            })
        }
    }
}

fn print(
    project: &Project,
    filters: Filters,
    follow: bool,
    show: fn(&str) -> String,
) -> Result<()> {
    let last = filters.last.or((follow && filters.since.is_none()).then_some(LAST_WHEN_FOLLOWING));
    let request = ReadHistory { selection: filters.into(), last, follow };
    let ((), mut pages) = client(project).open(request)?;
    loop {
        if follow {
            pages.wait_for_item(io::stdout())?;
        }
        let Some(page) = pages.next_item()? else { return Ok(()) };
        output::write(page.iter().map(|line| show(line) + "\n").collect::<String>().as_bytes())?;
    }
}

fn print_traces(project: &Project, filters: Filters) -> Result<()> {
    let request = ExportTraces { last: filters.last, selection: filters.into() };
    let ((), mut traces) = client(project).open(request)?;
    while let Some(trace) = traces.next_item()? {
        output::line(output::escaped_json(&json!(trace).to_string()))?;
    }
    Ok(())
}

fn print_blob(project: &Project, sha256: String) -> Result<()> {
    let Blob(bytes) = client(project).request(GetBlob { sha256 })?;
    if io::stdout().is_terminal() {
        return output::line(String::from_utf8_lossy(&bytes).trim_end());
    }
    output::write(&bytes)
}

fn verify(project: &Project, against: Option<&Path>) -> Result<()> {
    let heads = |path: &Path| read_heads(path).context(|| format!("cannot use {}", path.display()));
    let against = against.map(heads).transpose()?.unwrap_or_default();
    let vouched = if against.is_empty() { "" } else { "; the earlier head is part of it" };
    let found = client(project).request(VerifyHistory { against })?;
    found.redactions.iter().try_for_each(|redaction| output::line(spelt_out(redaction)))?;
    if found.problems.is_empty() {
        let records = count(found.records, "record");
        let agents = count(found.agents, "agent");
        let archives = count(found.archives, "archive");
        let blobs = count(found.blobs, "blob");
        return output::line(format!(
            "intact: {records} of {agents}, {archives}, {blobs}{vouched}"
        ));
    }
    found.problems.iter().try_for_each(|problem| output::line(spelt_out(problem)))?;
    let problems = count(found.problems.len() + found.unlisted_problems, "problem");
    Err(Error::io(format!("the history is not intact: {problems}; compare it with a backup")))
}

fn read_heads(path: &Path) -> Result<Vec<Head>> {
    let bytes = fs::read(path)?;
    let heads: Result<Vec<Head>, _> =
        serde_json::Deserializer::from_str(&decode(&bytes)?).into_iter().collect();
    let why = match heads {
        Ok(heads) if !heads.is_empty() => return Ok(heads),
        Ok(_) => "it holds no heads".to_owned(),
        Err(error) => format!("line {} is no head", error.line()),
    };
    Err(Error::invalid(format!("{why}; give a file that `ctxfs history head` wrote")))
}
