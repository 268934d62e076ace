//! `diff`, `apply` and `discard`

use std::process::ExitCode;

use clap::Subcommand;

use super::terminal::{client, person};
use ctxfs_core::error::Result;
use ctxfs_protocol::{DiscardRun, Project};

#[derive(Subcommand)]
pub enum ReviewCommand {
    /// Throw away what a run has left for review, or its kept clone
    Discard { run: String },
}

pub fn review(
    project: &Project,
    ReviewCommand::Discard { run }: ReviewCommand,
) -> Result<ExitCode> {
    client(project).request(DiscardRun { run, by: person() }).map(|()| ExitCode::SUCCESS)
}
