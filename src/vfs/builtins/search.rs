//! `search`: documents, memories and actions, by their words and their meaning.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use async_trait::async_trait;
use indexmap::IndexSet;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::BuiltIn;
use super::{labels, receipt, time};
use crate::view::{Searcher, View};
use ctxfs_core::action::{Effect, Failure, Output};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::marks::Marks;
use ctxfs_core::wording::{brief, shown, spelt_out};
use ctxfs_search::{Excerpts, Hit, Query, SearchResults};

const DEFAULT_LIMIT: usize = 10;
/// For each of several queries.
const DEFAULT_LIMIT_EACH: usize = 5;
const MAX_QUERIES: usize = 10;
const HEADING_BYTES: usize = 80;
pub const AT: &str = "Only memory, as it was at a time such as 2026-03-01T09:30:00Z, or 2d ago";
pub const MAX_LIMIT: usize = 1000;
pub const MAX_QUERY_CHARS: usize = 1 << 20;

#[derive(Deserialize)]
pub struct Search {
    query: Queries,
    #[serde(default, rename = "in")]
    within: Vec<PathBuf>,
    limit: Option<usize>,
    #[serde(default)]
    rerank: bool,
    at: Option<String>,
    format: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Queries {
    One(String),
    Several(Vec<String>),
}

#[async_trait]
impl BuiltIn for Search {
    const NAME: &str = "search";
    const SUMMARY: &str = "Find documents, memories and actions by their words or meaning";
    const DETAILS: &str = "Prints `path:line: text`, best first. A query is plain text, in quotes. \
        Give one for each step of a task.";
    const EFFECT: Effect = Effect::Read;
    const REQUIRED: &[&str] = &["query"];
    const PRIVATE_OUTPUT: bool = true;

    fn arguments() -> Value {
        json!({
            "query": {
                "type": ["string", "array"],
                "maxLength": MAX_QUERY_CHARS,
                "items": { "type": "string", "maxLength": MAX_QUERY_CHARS },
                "minItems": 1,
                "maxItems": MAX_QUERIES,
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
                "description": format!(
                    "For each query. Default: {DEFAULT_LIMIT}, or {DEFAULT_LIMIT_EACH} with several"
                ),
            },
            "at": { "type": "string", "description": AT },
            "rerank": { "type": "boolean", "description": "Slower, and often better" },
            "format": { "type": "string", "enum": ["text", "json"], "default": "text" },
        })
    }

    async fn run(self, view: Arc<View>, output: &mut dyn Output) -> Result<(), Failure> {
        let Self { query, within, limit, rerank, at, format } = self;
        let at = at.as_deref().map(time::past).transpose()?;
        let texts = match query {
            Queries::One(text) => vec![text],
            Queries::Several(texts) => texts,
        };
        if texts.iter().any(|text| text.trim().is_empty()) {
            return Err(Error::invalid("the query is empty; say what to look for").into());
        }
        let are_several = texts.len() > 1;
        let limit = limit.unwrap_or(if are_several { DEFAULT_LIMIT_EACH } else { DEFAULT_LIMIT });
        let mut lines = String::new();
        let mut objects = Vec::new();
        let mut notes = IndexSet::new();
        if are_several && !texts.iter().any(|text| text.contains(' ')) {
            notes.insert("Each word was a query of its own; for one query, quote them".to_owned());
        }
        let began = Instant::now();
        for text in texts {
            let query = Query { text: text.clone(), limit, rerank };
            let (searched, within) = (view.clone(), within.clone());
            let search = move || find(&searched, at, began, &query, &within);
            let SearchResults { hits, notes: new } = view.shares.work.clone().run(search).await?;
            notes.extend(new);
            if hits.is_empty() {
                let which =
                    if are_several { format!(" for {}", shown(&text)) } else { String::new() };
                notes.insert(format!("Nothing was found{which}; try other words"));
            }
            let excerpts = Excerpts::new(&text);
            let results = hits.iter().map(|hit| Shown::new(hit, &excerpts, output.mount_path()));
            if format.as_deref() == Some("json") {
                objects.extend(results.map(|it| it.into_json(are_several.then_some(&text))));
            } else {
                lines.extend(are_several.then(|| format!("# {}\n", brief(&text, HEADING_BYTES))));
                lines.extend(results.map(|it| it.into_line(view.observer.is_guarded())));
            }
        }
        if format.as_deref() == Some("json") {
            lines = format!("{}\n", Value::from(objects));
        }
        output.stdout(lines.as_bytes()).await;
        for note in notes {
            output.stderr(format!("{note}\n").as_bytes()).await;
        }
        Ok(())
    }
}

/// Also marks the run for what is found, and records that.
fn find(
    view: &View,
    at: Option<Timestamp>,
    began: Instant,
    query: &Query,
    within: &[PathBuf],
) -> Result<SearchResults> {
    let asked = SystemTime::now();
    view.recorder.check_backlog()?;
    let mut searcher = Searcher::new(view);
    searcher.at = at;
    let mut found = searcher.search_since(began, query, within)?;
    let is_file = |hit: &Hit| !hit.path.starts_with("tools");
    let files = found.hits.iter().filter(|hit| is_file(hit));
    let marks = receipt::record_found(view, "tools/ctx/search", files, asked)?;
    for (hit, marks) in found.hits.iter_mut().filter(|hit| is_file(hit)).zip(marks) {
        hit.marks = marks;
    }
    Ok(found)
}

struct Shown<'a> {
    hit: &'a Hit,
    path: String,
    line: u32,
    text: String,
    place: Option<String>,
    header: Option<String>,
}

impl<'a> Shown<'a> {
    fn new(hit: &'a Hit, excerpts: &Excerpts, mount: &Path) -> Self {
        let (line, text) = excerpts.of(hit);
        let path = mount.join(&hit.path).display().to_string();
        Self {
            hit,
            path,
            line,
            text,
            place: hit.setting.place.clone(),
            header: hit.header_for(line),
        }
    }

    fn into_line(self, is_guarded: bool) -> String {
        let place = self.place.map(|place| format!("[{place}] ")).unwrap_or_default();
        let header = self.header.map(|header| format!("[columns: {header}] ")).unwrap_or_default();
        let is_flagged = is_guarded && self.hit.marks.has(Marks::UNTRUSTED);
        let doubt = labels::doubt(self.hit) + if is_flagged { "[untrusted] " } else { "" };
        let signed = self.hit.origin.as_ref().map(|it| format!(" ({})", labels::moment(it)));
        let (path, signed) = (spelt_out(&self.path), signed.unwrap_or_default());
        format!("{path}:{}: {doubt}{place}{header}{}{signed}\n", self.line, self.text)
    }

    fn into_json(self, query: Option<&String>) -> Value {
        let score = (f64::from(self.hit.score) * 1e4).round() / 1e4;
        let mut hit =
            json!({ "path": self.path, "line": self.line, "score": score, "text": self.text });
        for (key, value) in
            [("place", self.place), ("header", self.header), ("query", query.cloned())]
        {
            value.inspect(|value| hit[key] = json!(value));
        }
        if let Some(origin) = &self.hit.origin {
            hit["written"] = format!("{:.6}", origin.written).into();
            hit["by"] = json!(origin.agent);
            hit["stale"] = labels::doubtful(&self.hit.sources).map(labels::as_json).collect();
            hit["expired"] = json!(origin.expired);
            hit["marks"] = json!(self.hit.marks);
        }
        hit
    }
}
