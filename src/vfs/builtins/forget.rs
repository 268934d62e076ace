//! `forget`: retires a fact, and keeps its versions.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::BuiltIn;
use super::fact;
use crate::view::{Versions, View};
use ctxfs_core::action::{Effect, Failure, Output};
use ctxfs_core::error::Result;
use ctxfs_core::wording::{shell_word, spelt_out};

#[derive(Deserialize)]
pub struct Forget {
    path: PathBuf,
}

#[async_trait]
impl BuiltIn for Forget {
    const NAME: &str = "forget";
    const SUMMARY: &str = "Retire a fact in memory that is no longer true";
    const DETAILS: &str = "Its versions stay, so `restore` can bring it back.";
    const EFFECT: Effect = Effect::Write;
    const REQUIRED: &[&str] = &["path"];

    fn arguments() -> Value {
        json!({
            "path": {
                "type": "string",
                "description": "As remember or search printed it",
                "examples": ["memory/facts/1a2b3c4d.md"],
            },
        })
    }

    async fn run(self, view: Arc<View>, output: &mut dyn Output) -> Result<(), Failure> {
        let note = view.shares.work.clone().run(move || self.retire(&view)).await?;
        output.stderr(note.as_bytes()).await;
        Ok(())
    }
}

impl Forget {
    /// Gives a note for stderr.
    fn retire(&self, view: &View) -> Result<String> {
        let path = fact::find(view, &self.path)?;
        let versions = Versions(view);
        let number = versions.list(&path)?.last().map_or(1, |version| version.number);
        versions.supersede(Some(&path), None)?;
        let restore = view.mount_path().join("tools/ctx/restore");
        let [restore, path] =
            [restore, path].map(|it| spelt_out(&shell_word(&it.to_string_lossy())));
        Ok(format!("Retired. To bring it back: {restore} {path} --version {number}\n"))
    }
}
