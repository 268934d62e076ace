//! Says what was added, and what to do next.

use super::entry::Entry;
use crate::cli::output;
use crate::cli::terminal::client;
use ctxfs_config::{Ledger, credential_in};
use ctxfs_core::error::Result;
use ctxfs_core::health::SourceKind;
use ctxfs_core::wording::{count, shell_word};
use ctxfs_daemon::offline::{TrialResult, propose_inputs};
use ctxfs_protocol::{GetStatus, Project};

const MAX_PROBLEMS: usize = 5;

pub fn title(kind: SourceKind) -> &'static str {
    match kind {
        SourceKind::OpenApi => "an OpenAPI description",
        SourceKind::GraphQl => "a GraphQL endpoint",
        SourceKind::Mcp => "an MCP server",
        SourceKind::Commands => "a set of commands",
        SourceKind::Folder => "a folder of documents",
        SourceKind::Git => "a Git repository",
        SourceKind::Rclone => "an rclone remote",
        SourceKind::Web => "a website",
    }
}

/// `found` is `None` if the source was not loaded.
pub fn report(project: &Project, entry: &Entry, found: Option<TrialResult>) -> Result<()> {
    let path = entry.path();
    let config = project.config.display();
    let title = if entry.is_file() { "a document" } else { title(entry.kind) };
    let (detail, problems) = match &found {
        Some(TrialResult::Actions { count: actions, problems }) => {
            (format!(" with {}", count(*actions, "action")), problems.as_slice())
        }
        Some(TrialResult::SignIn) => (" that wants a sign-in".into(), &[][..]),
        Some(TrialResult::Documents) | None => (String::new(), &[][..]),
    };
    output::line(format_args!("Added {path} to {config}: {title}{detail}."))?;
    for problem in problems.iter().take(MAX_PROBLEMS) {
        output::line(format_args!("  warning: {problem}"))?;
    }
    if problems.len() > MAX_PROBLEMS {
        output::line(format_args!("  `ctxfs check` lists all {} warnings", problems.len()))?;
    }
    if let Some(key) = credential_in(entry.text().as_bytes()) {
        output::line(format_args!(
            "  warning: `{key}` has a credential written out; put it in a variable and write \
             ${{NAME}} there"
        ))?;
    }
    if entry.kind == SourceKind::Mcp && entry.text().contains("$${") {
        output::line(
            "  warning: the command gets `${…}` as it is; to have the variable's value put there, \
             change `$${` to `${` in the config",
        )?;
    }
    if project.load()?.agent_grants().next().is_some() {
        output::line(format_args!("An agent sees it once its `allow` or `read` covers {path}."))?;
    }
    output::line(format_args!("Next, {}.", next_step(project, entry, found.as_ref())?))
}

fn next_step(project: &Project, entry: &Entry, found: Option<&TrialResult>) -> Result<String> {
    let status = client(project).request_if_running(GetStatus).ok().flatten();
    Ok(match found {
        _ if has_unaccepted_files(project)? => "run `ctxfs reload --accept`: it shows the files \
            that an agent could have written, which are not used until then"
            .into(),
        None => "run `ctxfs check` to load it".into(),
        Some(TrialResult::SignIn) => format!(
            "run `ctxfs login {}`. If the server takes a key instead, put that in the source's \
             `headers`. If it is no MCP server, add it with --kind",
            shell_word(&entry.name)
        ),
        _ if status.is_some_and(|status| !status.views.is_empty()) => {
            "run `ctxfs reload` to show it in the views that are live".into()
        }
        _ if project.load()?.agent_grants().next().is_some() => format!(
            "run `ctxfs run --agent operator` for a shell that has it at /context/{}",
            entry.path()
        ),
        _ => format!("run `ctxfs run` for a shell that has it at /context/{}", entry.path()),
    })
}

/// Such as a description in a workspace, which naming it to `add` does not vouch for.
fn has_unaccepted_files(project: &Project) -> Result<bool> {
    let ledger = Ledger::read(&project.data)?;
    Ok(!ledger.folders.is_empty() && propose_inputs(project, ledger.clone())?.ledger != ledger)
}
