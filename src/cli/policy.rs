//! `policy suggest` and `policy test`

use std::fs;
use std::path::PathBuf;

use clap::Subcommand;
use jiff::Timestamp;
use serde_json::json;

use super::flags::{Format, host_path, time};
use super::output;
use super::terminal::client;
use ctxfs_config::Inputs;
use ctxfs_core::encoding::decode;
use ctxfs_core::error::{Context, Result};
use ctxfs_core::wording::{count, spelt_out};
use ctxfs_protocol::{
    PolicyReport, Project, Stoppage, Stopped, SuggestPolicy, TestPolicy, variables,
};

const MAX_LINES: usize = 100;

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Print the narrowest grants and limits that an agent's past runs fit
    Suggest {
        #[arg(long, value_name = "NAME")]
        agent: String,
        /// Only what it did from then on, such as 2026-03-01 or 7d
        #[arg(long, value_name = "TIME", value_parser = time)]
        since: Option<Timestamp>,
    },
    /// Say which past calls a config would have refused or held
    Test {
        /// A whole config, or only tables under [agents]
        #[arg(value_parser = host_path())]
        file: PathBuf,
        /// Only this agent's
        #[arg(long, value_name = "NAME")]
        agent: Option<String>,
        /// Only those from then on, such as 2026-03-01 or 7d
        #[arg(long, value_name = "TIME", value_parser = time)]
        since: Option<Timestamp>,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
}

pub fn policy(project: &Project, command: PolicyCommand) -> Result<()> {
    let setup = project.setup()?;
    match command {
        PolicyCommand::Suggest { agent, since } => {
            let table = client(project).request(SuggestPolicy { setup, agent, since })?;
            // TOML spells a character as JSON does.
            table.lines().try_for_each(|line| output::line(output::escaped_json(line)))
        }
        PolicyCommand::Test { file, agent, since, format } => {
            let read = || -> Result<_> { Ok(decode(&fs::read(&file)?)?.into_owned()) };
            let text = read().context(|| format!("cannot read {}", file.display()))?;
            let variables = variables(&project.load()?.candidate(
                &file,
                &text,
                &Inputs::accepted(&project.data)?,
            )?);
            let file = file.to_string_lossy().into_owned();
            let report = client(project).request(TestPolicy {
                setup,
                file,
                text,
                variables,
                agent,
                since,
            })?;
            match format {
                Format::Json => output::json(&json!(report)),
                Format::Text => print(&report),
            }
        }
    }
}

fn print(PolicyReport { calls, refused, held, stopped, notes }: &PolicyReport) -> Result<()> {
    for Stopped { time, agent, run, path, verdict, reason } in stopped.iter().take(MAX_LINES) {
        let verdict = if *verdict == Stoppage::Held { "held" } else { "refused" };
        let run = run.as_ref().map(|run| format!(" in {run}")).unwrap_or_default();
        output::line(spelt_out(&format!(
            "{verdict:7}  {time:.0}  {agent}{run}  {path}: {reason}"
        )))?;
    }
    if let more @ 1.. = (refused + held).saturating_sub(MAX_LINES) {
        output::line(format!("and {more} more, which --format json or a later --since shows"))?;
    }
    output::line(format!(
        "It would have refused {refused} and held {held}, after judging {} besides files and connections.",
        count(*calls, "call")
    ))?;
    notes.iter().try_for_each(output::line)
}
