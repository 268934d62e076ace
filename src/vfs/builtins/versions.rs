//! `versions`: what a path in memory has held.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::BuiltIn;
use crate::view::{self, View};
use ctxfs_core::action::{Effect, Failure, Output};
use ctxfs_core::node::Kind;
use ctxfs_core::wording::spelt_out;
use ctxfs_store::Version;

#[derive(Deserialize)]
pub struct Versions {
    path: PathBuf,
    format: Option<String>,
}

#[async_trait]
impl BuiltIn for Versions {
    const NAME: &str = "versions";
    const SUMMARY: &str = "List the saved versions of a file or folder in memory";
    const DETAILS: &str = "For a folder it lists the last version of all that is or was in it. \
        Version N of memory/PATH is the file memory/.versions/PATH/N.";
    const EFFECT: Effect = Effect::Read;
    const REQUIRED: &[&str] = &["path"];

    fn arguments() -> Value {
        json!({
            "path": {
                "type": "string",
                "description": "It may have been deleted",
                "examples": ["memory/notes.md"],
            },
            "format": { "type": "string", "enum": ["text", "json"], "default": "text" },
        })
    }

    async fn run(self, view: Arc<View>, output: &mut dyn Output) -> Result<(), Failure> {
        let versions =
            view.shares.work.clone().run(move || view::Versions(&view).list(&self.path)).await?;
        let text = match self.format.as_deref() {
            Some("json") => format!("{}\n", versions.iter().map(as_json).collect::<Value>()),
            _ => as_table(&versions),
        };
        output.stdout(text.as_bytes()).await;
        Ok(())
    }
}

fn as_json(version: &Version) -> Value {
    json!({
        "path": version.path.to_string_lossy(),
        "version": version.number,
        "time": time(version.saved),
        "ended": version.ended.map(time),
        "agent": version.agent,
        "run": version.run,
        "type": version.kind.name(),
        "size": version.content.size,
        "marks": version.marks.all(),
        "mode": format!("{:04o}", version.mode),
    })
}

fn as_table(versions: &[Version]) -> String {
    let width = versions.iter().map(|version| version.agent.len()).fold("AGENT".len(), usize::max);
    let mut table = format!("VERSION  {:27}  {:width$}  {:>10}  PATH\n", "TIME", "AGENT", "BYTES");
    for (index, version) in versions.iter().enumerate() {
        let Version { number, agent, path, .. } = version;
        let is_last = versions.get(index + 1).is_none_or(|next| next.path != *path);
        let fate = match version.ended {
            Some(ended) if is_last => format!("  (gone since {})", time(ended)),
            _ => String::new(),
        };
        let mark = match version.kind {
            Kind::Folder => "/",
            Kind::Symlink => "@",
            _ => "",
        };
        let marks = Some(version.marks.all()).filter(|marks| !marks.is_empty());
        let fate = fate + &marks.map(|marks| format!("  ({marks})")).unwrap_or_default();
        let saved = time(version.saved);
        let size = version.content.size;
        let path = spelt_out(&path.to_string_lossy());
        table += &format!("{number:>7}  {saved}  {agent:width$}  {size:>10}  {path}{mark}{fate}\n");
    }
    table
}

fn time(time: SystemTime) -> String {
    format!("{:.6}", Timestamp::try_from(time).unwrap_or_default())
}
