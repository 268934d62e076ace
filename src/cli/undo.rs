//! `undo`

use std::process::ExitCode;

use clap::Args;

use super::terminal::{client, person};
use ctxfs_core::error::Result;
use ctxfs_protocol::{Project, UndoRun};

#[derive(Args)]
pub struct UndoArguments {
    /// Its name, or `last`
    run: String,
}

pub fn undo(project: &Project, UndoArguments { run }: UndoArguments) -> Result<ExitCode> {
    client(project).request(UndoRun { run, by: person() }).map(|()| ExitCode::SUCCESS)
}
