//! `restore`: an earlier state of a file or folder in memory, as a new version.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::BuiltIn;
use super::time;
use crate::view::{Versions, View};
use ctxfs_core::action::{Effect, Failure, Output};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::spelt_out;
use ctxfs_store::Wanted;

#[derive(Deserialize)]
pub struct Restore {
    path: PathBuf,
    version: Option<u64>,
    at: Option<String>,
    #[serde(default)]
    exact: bool,
}

#[async_trait]
impl BuiltIn for Restore {
    const NAME: &str = "restore";
    const SUMMARY: &str = "Bring back a file or folder in memory, as a new version";
    const DETAILS: &str = "Give --version or --at; a folder needs --at. \
        What it replaces stays a version, and files made since then stay too.";
    const EFFECT: Effect = Effect::Write;
    const TIMEOUT: Duration = Duration::from_secs(10 * 60);
    const REQUIRED: &[&str] = &["path"];

    fn arguments() -> Value {
        json!({
            "path": {
                "type": "string",
                "description": "It may have been deleted",
                "examples": ["memory/notes.md"],
            },
            "version": {
                "type": "integer",
                "minimum": 1,
                "description": "A number that `versions` lists",
            },
            "at": {
                "type": "string",
                "description": time::PAST,
            },
            "exact": {
                "type": "boolean",
                "description": "Also delete what was not in the folder then",
            },
        })
    }

    fn dry_run(self, view: &View) -> Result<String> {
        let changed = Versions(view).preview_restore(&self.path, self.wanted()?, self.exact)?;
        let line = |(path, is_removed): (PathBuf, bool)| {
            let verb = if is_removed { "delete" } else { "write" };
            format!("would {verb} {}\n", spelt_out(&path.to_string_lossy()))
        };
        Ok(if changed.is_empty() {
            "would change nothing".into()
        } else {
            changed.into_iter().map(line).collect()
        })
    }

    async fn run(self, view: Arc<View>, output: &mut dyn Output) -> Result<(), Failure> {
        let wanted = self.wanted()?;
        let changed = view
            .shares
            .work
            .clone()
            .run(move || Versions(&view).restore(&self.path, wanted, self.exact, None))
            .await?;
        if changed.is_empty() {
            output.stderr(b"It is already as it was then.\n").await;
        }
        for (path, version) in changed {
            let state =
                version.map_or("deleted".to_owned(), |number| format!("now version {number}"));
            let line = format!("{}: {state}\n", spelt_out(&path.to_string_lossy()));
            output.stdout(line.as_bytes()).await;
        }
        Ok(())
    }
}

impl Restore {
    fn wanted(&self) -> Result<Wanted> {
        match (self.version, &self.at) {
            (Some(number), None) => Ok(Wanted::Number(number)),
            (None, Some(text)) => {
                Ok(Wanted::At(time::past(text)?.try_into().unwrap_or(UNIX_EPOCH)))
            }
            _ => Err(Error::invalid(
                "give either --version N or --at TIME; tools/ctx/versions lists both",
            )),
        }
    }
}
