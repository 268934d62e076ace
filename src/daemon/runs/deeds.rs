//! What a run did, from its records.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use crate::error::Result;
use crate::store::{Selection, Timeline};
use crate::view::View;

/// Follows the history from a run's start.
pub struct Trail(Timeline);

#[derive(Default)]
pub struct Deeds {
    /// By action, in the order of their first use.
    pub calls: IndexMap<String, Calls>,
    pub programs: usize,
    /// In memory.
    pub changed: BTreeSet<String>,
    /// Each with how often it came.
    pub errors: IndexMap<String, usize>,
}

#[derive(Default)]
pub struct Calls {
    pub made: usize,
    pub failed: usize,
}

impl Trail {
    pub fn begin(view: &Arc<View>) -> Result<Self> {
        let (agents, run) = (vec![view.actor().agent.to_string()], Some(view.run().to_owned()));
        let selection = Selection { agents, run, ..Selection::default() };
        Timeline::new(view.services().store.clone(), selection, Some(0)).map(Self)
    }

    pub fn deeds(mut self) -> Result<Deeds> {
        let mut deeds = Deeds::default();
        while let page = self.0.next_page()?
            && !page.is_empty()
        {
            page.iter().flat_map(|line| serde_json::from_str(line)).for_each(|it| deeds.add(&it));
        }
        Ok(deeds)
    }
}

impl Deeds {
    fn add(&mut self, record: &Value) {
        let text = |key: &str| record[key].as_str().unwrap_or_default();
        let (path, exit) = (text("path"), record["exit"].as_u64().unwrap_or(0));
        match text("kind") {
            "call" => self.calls.entry(path.into()).or_default().made += 1,
            "result" if exit != 0 => {
                self.calls.entry(path.into()).or_default().failed += 1;
                self.error(format!("{path} exited {exit}: {}", text("error")));
            }
            "denied" => self.error(format!("{path} was refused: {}", text("reason"))),
            "exec" if record.get("banned").is_some() => {
                self.error(format!("{} is banned", text("banned")));
            }
            "exec" => self.programs += usize::from(record.get("program").is_some()),
            "connect" if record["allowed"] == false => {
                self.error(format!("a connection to {} was refused", text("host")));
            }
            "write" | "delete" | "rename" => {
                self.changed.extend(
                    [path, text("from")].into_iter().filter(|it| !it.is_empty()).map(Into::into),
                );
            }
            _ => {}
        }
    }

    fn error(&mut self, error: String) {
        *self.errors.entry(error).or_default() += 1;
    }
}
