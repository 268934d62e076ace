//! `pack`: what the agent should know for a task, in one read and within a budget of tokens.

mod candidates;
mod choice;
mod item;
mod left_out;
mod tokens;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use self::candidates::Candidates;
use self::choice::Choice;
use self::item::Item;
use self::left_out::Pointers;
use self::tokens::Tokens;
use super::action::BuiltIn;
use super::search::{AT, MAX_QUERY_CHARS};
use super::{decisions, receipt, time};
use crate::view::{Searcher, View};
use ctxfs_core::action::{Effect, Failure, Output};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::record::{self, Record};

const DEFAULT_BUDGET: usize = 2_000;
const MAX_BUDGET: usize = 1_000_000;

#[derive(Deserialize)]
pub struct Pack {
    task: String,
    budget: Option<usize>,
    #[serde(default, rename = "in")]
    within: Vec<PathBuf>,
    #[serde(default)]
    rerank: bool,
    #[serde(default)]
    marked: bool,
    at: Option<String>,
}

#[async_trait]
impl BuiltIn for Pack {
    const NAME: &str = "pack";
    const SUMMARY: &str = "Print what to know for a task, within a budget of tokens";
    const DETAILS: &str = "Pinned facts come first, then the most relevant memories, passages \
        and tools, each after its path and line. The end says what was left out.";
    const EFFECT: Effect = Effect::Read;
    const REQUIRED: &[&str] = &["task"];
    const PRIVATE_OUTPUT: bool = true;

    fn arguments() -> Value {
        json!({
            "task": {
                "type": "string",
                "maxLength": MAX_QUERY_CHARS,
                "description": "In plain words",
                "examples": ["refund a late order"],
            },
            "budget": {
                "type": "integer",
                "minimum": 1,
                "maximum": MAX_BUDGET,
                "default": DEFAULT_BUDGET,
                "description": "The most tokens to print",
            },
            "in": {
                "type": "array",
                "items": { "type": "string" },
                "description": "Look only in these folders or files; pinned facts still come",
            },
            "at": { "type": "string", "description": AT },
            "rerank": { "type": "boolean", "description": "Rank better, and more slowly" },
            "marked": {
                "type": "boolean",
                "description": "Under the guard, also take the memories that will mark this run",
            },
        })
    }

    async fn run(self, view: Arc<View>, output: &mut dyn Output) -> Result<(), Failure> {
        let (text, notes) = view.shares.work.clone().run(move || self.make(&view)).await?;
        for note in notes {
            output.stderr(format!("{}\n", note.trim_end()).as_bytes()).await;
        }
        output.stdout(text.as_bytes()).await;
        Ok(())
    }
}

impl Pack {
    fn budget(&self) -> usize {
        self.budget.unwrap_or(DEFAULT_BUDGET)
    }

    /// Gives the pack, once it is recorded, and notes for stderr.
    fn make(&self, view: &View) -> Result<(String, Vec<String>)> {
        if self.task.trim().is_empty() {
            return Err(Error::invalid("the task is empty; say what you are about to do"));
        }
        let began = SystemTime::now();
        let mut searcher = Searcher::new(view);
        searcher.skips_marked = view.observer.is_guarded() && !self.marked;
        searcher.at = self.at.as_deref().map(time::past).transpose()?;
        let Candidates { passages, is_partial, notes } = Candidates::gather(view, searcher, self)?;
        let marked = if searcher.skips_marked { searcher.count_marked()? } else { (0, 0) };
        let pointers = Pointers::new(view, self, searcher.at, passages.len(), is_partial, marked);
        let preface = match searcher.at {
            Some(time) => format!("# Memory as of {time:.0}\n"),
            None => decided(view, self.budget(), searcher.skips_marked)?,
        };
        let choice = Choice::within(self.budget(), preface, passages, &pointers, view.secrets())?;
        let note = |item: &Item| {
            let (lines, text) = ((item.line(), item.last_line()), &item.text());
            receipt::note(
                view,
                &receipt::Passage { path: &item.path, lines, text, marks: item.marks },
                began,
            )
            .map(|item| json!(item))
        };
        let record = Record::Pack(record::Pack {
            path: "tools/ctx/pack".to_owned(),
            items: choice.items().iter().map(note).collect::<Result<_>>()?,
            budget: self.budget(),
            tokens: choice.size().most(),
        });
        view.recorder.record(record).context(|| "cannot record the pack in the history")?;
        Ok((choice.text(), notes))
    }
}

/// What people have decided, within a third of the budget.
fn decided(view: &View, budget: usize, skips_marked: bool) -> Result<String> {
    let items = decisions::items(view, skips_marked)?;
    if items.is_empty() {
        return Ok(String::new());
    }
    let mut text = "# Decided by a person\n".to_owned();
    let fits = |item: &&decisions::Item| {
        let fits = Tokens::of(&format!("{text}{}", item.line)).most() <= budget / 3;
        if fits {
            item.note_shown(view);
            text += &item.line;
        }
        fits
    };
    if let more @ 1.. = items.len() - items.iter().rev().take_while(fits).count() {
        text += &format!(
            "{more} more: cat {}\n",
            view.mount_path().join("state/decisions.md").display()
        );
    }
    Ok(text)
}
