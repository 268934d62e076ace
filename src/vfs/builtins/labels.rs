//! What is said beside a memory: when and by whom it was written, and what may be wrong with it.

use serde_json::{Value, json};

use ctxfs_core::citation::{Source, SourceState};
use ctxfs_core::wording::{one_line, spelt_out};
use ctxfs_search::{Hit, Origin};

const MAX_PATH_BYTES: usize = 200;
const MOMENT: &str = "%F %R UTC";

/// Such as `2026-03-01 09:30 UTC, by ada`.
pub fn moment(origin: &Origin) -> String {
    signed(origin, MOMENT)
}

pub fn day(origin: &Origin) -> String {
    signed(origin, "%F")
}

fn signed(Origin { written, agent, .. }: &Origin, format: &str) -> String {
    let by = agent.as_ref().map(|agent| format!(", by {}", spelt_out(agent))).unwrap_or_default();
    format!("{}{by}", written.strftime(format))
}

/// What goes before its text.
pub fn doubt(hit: &Hit) -> String {
    flags(hit).map(|words| format!("[{words}] ")).collect()
}

pub fn flags(hit: &Hit) -> impl Iterator<Item = String> {
    let expired = hit.origin.as_ref().and_then(|origin| origin.expired);
    let expired = expired.map(|time| format!("expired: {}", time.strftime(MOMENT)));
    expired.into_iter().chain(worst(&hit.sources))
}

/// Names the worst of a memory's sources.
pub fn worst(sources: &[Source]) -> Option<String> {
    let worst = doubtful(sources).min_by_key(|source| source.state)?;
    let word = if worst.state.is_stale() { "stale" } else { "unchecked" };
    let more = match doubtful(sources).count() - 1 {
        0 => String::new(),
        more => format!(", and {more} more"),
    };
    Some(format!("{word}: {}{more}", sentence(worst)))
}

pub fn doubtful(sources: &[Source]) -> impl Iterator<Item = &Source> {
    sources.iter().filter(|source| source.state != SourceState::Fresh)
}

pub fn sentence(Source { path, state }: &Source) -> String {
    let path = spelt_out(&one_line(&path.to_string_lossy(), MAX_PATH_BYTES));
    format!("{path} {}", state.words()).trim_start().to_owned()
}

pub fn as_json(Source { path, state }: &Source) -> Value {
    json!({ "path": path.to_string_lossy(), "state": state })
}
