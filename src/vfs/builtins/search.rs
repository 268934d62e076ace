//! `search`: documents, memories and actions, by their words and their meaning.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::BuiltIn;
use crate::view::{Searcher, View};
use ctxfs_core::action::{Effect, Failure, Output};
use ctxfs_core::error::Error;
use ctxfs_core::wording::spelt_out;
use ctxfs_search::{Excerpts, Hit, Query, SearchResults};

const DEFAULT_LIMIT: usize = 10;
pub const MAX_LIMIT: usize = 1000;
pub const MAX_QUERY_CHARS: usize = 1 << 20;

#[derive(Deserialize)]
pub struct Search {
    query: String,
    #[serde(default, rename = "in")]
    within: Vec<PathBuf>,
    limit: Option<usize>,
    #[serde(default)]
    rerank: bool,
    format: Option<String>,
}

#[async_trait]
impl BuiltIn for Search {
    const NAME: &str = "search";
    const SUMMARY: &str = "Find documents, memories and actions by their words or meaning";
    const DETAILS: &str = "Prints `path:line: text`, best first. The query is plain text.";
    const EFFECT: Effect = Effect::Read;
    const REQUIRED: &[&str] = &["query"];
    const PRIVATE_OUTPUT: bool = true;

    fn arguments() -> Value {
        json!({
            "query": {
                "type": "string",
                "maxLength": MAX_QUERY_CHARS,
                "examples": ["close an issue"],
            },
            "in": {
                "type": "array",
                "items": { "type": "string" },
                "description": "A folder or file, such as tools or history. \
                    Default: knowledge, memory and tools",
            },
            "limit": {
                "type": "integer",
                "minimum": 1,
                "maximum": MAX_LIMIT,
                "default": DEFAULT_LIMIT,
            },
            "rerank": { "type": "boolean", "description": "Slower, and often better" },
            "format": { "type": "string", "enum": ["text", "json"], "default": "text" },
        })
    }

    async fn run(self, view: Arc<View>, output: &mut dyn Output) -> Result<(), Failure> {
        if self.query.trim().is_empty() {
            return Err(Error::invalid("the query is empty; say what to look for").into());
        }
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        let text = self.query.clone();
        let query = Query { text, limit, rerank: self.rerank };
        let SearchResults { hits, mut notes } = view
            .shares
            .work
            .clone()
            .run(move || Searcher(&view).search(&query, &self.within))
            .await?;
        let excerpts = Excerpts::new(&self.query);
        let results = hits.iter().map(|hit| Shown::new(hit, &excerpts, output.mount_path()));
        let text = match self.format.as_deref() {
            Some("json") => format!("{}\n", results.map(Shown::into_json).collect::<Value>()),
            _ => results.map(Shown::into_line).collect(),
        };
        output.stdout(text.as_bytes()).await;
        notes.extend(hits.is_empty().then(|| "Nothing was found; try other words".to_owned()));
        for note in notes {
            output.stderr(format!("{note}\n").as_bytes()).await;
        }
        Ok(())
    }
}

struct Shown {
    path: String,
    line: u32,
    score: f32,
    text: String,
    place: Option<String>,
    header: Option<String>,
}

impl Shown {
    fn new(hit: &Hit, excerpts: &Excerpts, mount: &Path) -> Self {
        let (line, text) = excerpts.of(hit);
        let path = mount.join(&hit.path).display().to_string();
        Self {
            path,
            line,
            score: hit.score,
            text,
            place: hit.setting.place.clone(),
            header: hit.header_for(line),
        }
    }

    fn into_line(self) -> String {
        let place = self.place.map(|place| format!("[{place}] ")).unwrap_or_default();
        let header = self.header.map(|header| format!("[columns: {header}] ")).unwrap_or_default();
        format!("{}:{}: {place}{header}{}\n", spelt_out(&self.path), self.line, self.text)
    }

    fn into_json(self) -> Value {
        let score = (f64::from(self.score) * 1e4).round() / 1e4;
        let mut hit =
            json!({ "path": self.path, "line": self.line, "score": score, "text": self.text });
        for (key, value) in [("place", self.place), ("header", self.header)] {
            value.inspect(|value| hit[key] = json!(value));
        }
        hit
    }
}
