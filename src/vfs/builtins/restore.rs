//! `restore`: an earlier state of a file or folder in memory, as a new version.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, civil};
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::BuiltIn;
use crate::view::{Versions, View};
use ctxfs_core::action::{Effect, Failure, Output};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::{shown, spelt_out};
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
                "description": "A time such as 2026-03-01T09:30:00Z, or an age such as 10m",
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
            (None, Some(text)) => moment(text).map(Wanted::At).ok_or_else(|| {
                Error::invalid(format!(
                    "{} is not a time; give one such as 2026-03-01T09:30:00Z, \
                     or an age such as 10m",
                    shown(text)
                ))
            }),
            _ => Err(Error::invalid(
                "give either --version N or --at TIME; tools/ctx/versions lists both",
            )),
        }
    }
}

/// A time, in UTC unless it says otherwise, or an age.
fn moment(text: &str) -> Option<SystemTime> {
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let ago = || {
        let age =
            text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        Timestamp::now().checked_sub(age.abs()).ok()
    };
    text.parse().ok().or_else(in_utc).or_else(ago)?.try_into().ok()
}
