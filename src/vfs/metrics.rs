//! Counts what passes through the views, for `state/metrics`. It reads the records that they make.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use ctxfs_core::record::{CallResult, Connect, Denied, Exec, Record, Turn};

/// The upper bounds of a call's duration.
pub const BUCKET_MILLIS: [u64; 10] = [5, 25, 100, 250, 500, 1000, 2500, 10_000, 30_000, 120_000];

/// One glob under `[agents]` admits any number of names.
const MAX_AGENTS: usize = 100;
/// No agent can have this name.
const OTHER_AGENTS: &str = "(other)";

#[derive(Default)]
pub struct Meter {
    counts: Mutex<Counts>,
    named_agents: Mutex<HashSet<Arc<str>>>,
}

/// Since the daemon started.
#[derive(Clone, Default)]
pub struct Counts {
    /// By agent, source and exit code.
    pub calls: BTreeMap<(Arc<str>, String, u64), u64>,
    /// By source.
    pub durations: BTreeMap<String, Durations>,
    /// By agent, and what kind of thing was refused.
    pub refusals: BTreeMap<(Arc<str>, &'static str), u64>,
    /// By agent, and `input`, `cached` or `output`.
    pub tokens: BTreeMap<(Arc<str>, &'static str), u64>,
    /// By agent, in millionths of the currency.
    pub costs: BTreeMap<Arc<str>, u64>,
}

#[derive(Clone, Default)]
pub struct Durations {
    /// How many calls took no longer than each of [`BUCKET_MILLIS`].
    pub within: [u64; BUCKET_MILLIS.len()],
    pub calls: u64,
    pub millis: u64,
}

impl Meter {
    pub fn counts(&self) -> Counts {
        self.counts.lock().clone()
    }

    pub fn count(&self, agent: &Arc<str>, record: &Record) {
        let refused = match record {
            Record::Result(CallResult::Ended { path, exit, ms, .. }) => {
                let source = path.split('/').nth(1).unwrap_or("");
                return self.count_call(agent, source, (*exit).into(), *ms);
            }
            Record::Turn(turn) => return self.count_turn(agent, turn),
            Record::Denied(Denied::Call { .. }) => "call",
            Record::Denied(Denied::File { .. }) => "file",
            Record::Connect(Connect { allowed: false, .. }) => "connection",
            Record::Exec(Exec::Program { banned: Some(_), .. }) => "program",
            _ => return,
        };
        let key = (self.label(agent), refused);
        *self.counts.lock().refusals.entry(key).or_default() += 1;
    }

    fn count_call(&self, agent: &Arc<str>, source: &str, exit: u64, millis: u64) {
        let agent = self.label(agent);
        let mut counts = self.counts.lock();
        *counts.calls.entry((agent, source.to_owned(), exit)).or_default() += 1;
        let durations = counts.durations.entry(source.to_owned()).or_default();
        for (within, bound) in durations.within.iter_mut().zip(BUCKET_MILLIS) {
            *within += u64::from(millis <= bound);
        }
        durations.calls += 1;
        durations.millis += millis;
    }

    fn count_turn(&self, agent: &Arc<str>, turn: &Turn) {
        let agent = self.label(agent);
        let mut counts = self.counts.lock();
        for (direction, tokens) in [
            ("input", turn.input_tokens),
            ("cached", turn.cached_tokens),
            ("output", turn.output_tokens),
        ] {
            let total = counts.tokens.entry((agent.clone(), direction)).or_default();
            // A server may report any number.
            *total = total.saturating_add(tokens);
        }
        if let Some(cost) = turn.cost {
            let total = counts.costs.entry(agent).or_default();
            *total = total.saturating_add((cost * 1e6).round() as u64);
        }
    }

    /// How the metrics name an agent.
    pub fn label(&self, agent: &Arc<str>) -> Arc<str> {
        let mut named = self.named_agents.lock();
        if named.len() < MAX_AGENTS {
            named.insert(agent.clone());
        }
        named.get(agent).cloned().unwrap_or_else(|| OTHER_AGENTS.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn result(millis: u64) -> Record {
        Record::Result(CallResult::Ended {
            effect: None,
            status: None,
            path: "tools/pets/get".into(),
            call: 1,
            exit: 0,
            ms: millis,
            output: Default::default(),
            stderr: None,
            error: None,
        })
    }

    #[test]
    fn agents_past_the_limit_share_a_label_and_no_call_is_lost() {
        let meter = Meter::default();
        for number in (0..1000).chain([0]) {
            meter.count(&format!("worker-{number}").into(), &result(1));
        }
        let calls = meter.counts().calls;
        let of = |agent: &str| calls[&(agent.into(), "pets".into(), 0)];
        assert_eq!((calls.len(), of("worker-0"), of("(other)")), (101, 2, 900));
    }

    #[test]
    fn a_bucket_holds_its_bound_and_all_below() {
        let meter = Meter::default();
        for millis in [5, 6, 120_001] {
            meter.count(&"ada".into(), &result(millis));
        }
        let Durations { within, calls, millis } = meter.counts().durations["pets"];
        assert_eq!((within, calls, millis), ([1, 2, 2, 2, 2, 2, 2, 2, 2, 2], 3, 120_012));
    }
}
