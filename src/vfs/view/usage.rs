//! What each agent's searches have led to, as its history tells it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Map, Value};

use ctxfs_core::error::Result;
use ctxfs_core::policy::BUILT_INS;
use ctxfs_core::record::{CallResult, Entry, Kind, Record, Run};
use ctxfs_search::Usage;
use ctxfs_store::{Bookmark, Store};

/// How far back a daemon looks at an agent's first search.
const MAX_RECORDS: u64 = 50_000;

#[derive(Default)]
pub struct UsageLog(Mutex<HashMap<Arc<str>, Arc<Mutex<Read>>>>);

#[derive(Default)]
struct Read {
    until: Bookmark,
    usage: Usage,
}

impl UsageLog {
    /// It waits for the store.
    pub fn of(&self, store: &Store, agent: &Arc<str>) -> Result<Usage> {
        let read = self.0.lock().entry(agent.clone()).or_default().clone();
        let Read { until, usage } = &mut *read.lock();
        let kinds = [Kind::Call, Kind::Result, Kind::Run];
        let lines = store.records_since(agent, until, kinds, MAX_RECORDS)?;
        for entry in lines.iter().filter_map(|line| serde_json::from_str(line).ok()) {
            note(usage, &entry);
        }
        Ok(usage.clone())
    }

    /// For when text has been taken out of a history.
    pub fn forget(&self) {
        self.0.lock().clear();
    }
}

fn note(usage: &mut Usage, entry: &Entry) {
    let run = entry.run.as_deref().unwrap_or_default();
    let time = entry.time.parse().unwrap_or(Timestamp::UNIX_EPOCH).as_duration().unsigned_abs();
    match &entry.record {
        Record::Run(Run::Start(_)) => usage.run_began(run),
        Record::Run(Run::End(_)) => usage.run_ended(run),
        Record::Call(call) => match &queries(&call.path, &call.arguments.args)[..] {
            [] => {}
            queries => usage.asked(run, time, queries),
        },
        Record::Result(CallResult::Ended { path, exit: 0, .. }) if !path.starts_with(BUILT_INS) => {
            usage.succeeded(run, time, Path::new(path));
        }
        _ => {}
    }
}

/// Those with which a call may have looked for an action.
fn queries<'a>(action: &str, args: &'a Map<String, Value>) -> Vec<&'a str> {
    let texts = |name| match args.get(name) {
        Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
        other => Vec::from_iter(other.and_then(Value::as_str)),
    };
    let places = texts("in");
    let has_tools = |place: &&str| Path::new(place).iter().any(|name| name == "tools");
    match action {
        _ if !places.is_empty() && !places.iter().any(has_tools) => Vec::new(),
        "tools/ctx/search" => texts("query"),
        "tools/ctx/pack" => texts("task"),
        _ => Vec::new(),
    }
}
