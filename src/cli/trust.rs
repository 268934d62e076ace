//! `trust`

use clap::Args;

use super::arguments::NamedAgent;
use super::output;
use super::terminal::{client, person};
use ctxfs_core::error::Result;
use ctxfs_core::marks::Marks;
use ctxfs_core::wording::{count, spelt_out};
use ctxfs_protocol::{Project, TrustFile, TrustLines};

#[derive(Args)]
pub struct TrustArguments {
    #[command(flatten)]
    agent: NamedAgent,
    /// A file or folder in memory or the pad, as the agent sees it
    #[arg(required_unless_present = "lines")]
    path: Option<String>,
    /// Fail unless this version, which you have read, is still the present one
    #[arg(long, value_name = "N")]
    version: Option<u64>,
    /// Also all that is in the folder
    #[arg(long, short)]
    recursive: bool,
    /// Also clear the mark `private`
    #[arg(long)]
    public: bool,
    /// Clear the marks of the agent's lines that have no session, once its model has forgotten them
    #[arg(long, conflicts_with_all = ["path", "version", "recursive", "public"])]
    lines: bool,
}

pub fn trust(project: &Project, arguments: TrustArguments) -> Result<()> {
    let TrustArguments { agent, path, version, recursive, public, .. } = arguments;
    let (agent, by) = (agent.name(project)?, person());
    let Some(path) = path else {
        let had = client(project).request(TrustLines { agent: agent.clone(), by })?;
        return output::line(match had.is_empty() {
            true => format!("The lines of {agent} have no marks."),
            false => format!("The lines of {agent} are no longer marked {had}."),
        });
    };
    let marks = Marks::UNTRUSTED | Marks::PRIVATE.when(public);
    let mut files = client(project).request(TrustFile {
        agent,
        path: path.clone(),
        version,
        recursive,
        marks,
        by,
    })?;
    files.retain(|(_, had)| !had.is_empty());
    if files.is_empty() {
        let advice = if recursive { "" } else { "; for what a folder holds, add --recursive" };
        return output::line(format!("{} has no mark{advice}", spelt_out(&path)));
    }
    for (path, had) in files.iter().filter(|(_, had)| *had - marks != *had) {
        output::line(format!("{} is no longer marked {}", spelt_out(path), *had - (*had - marks)))?;
    }
    match files.iter().filter(|(_, had)| !(*had - marks).is_empty()).count() {
        0 => Ok(()),
        private => output::line(format!(
            "Still marked private: {}; --public clears that too",
            count(private, "path")
        )),
    }
}
