//! Points out a call that keeps failing, and then refuses it for a while.

use std::time::Duration;

use serde_json::{Value, json};

use super::ending::CANCELLED;
use super::flags::CommandLine;
use super::streaks::Repeats;
use super::values::Arguments;
use ctxfs_core::action::{Action, Effect, Exit};
use ctxfs_core::node::fingerprint;
use ctxfs_core::wording::{count, duration};

const ADVICE: &str = "Read the error, then change the arguments (see --help) or try another way.";

pub struct Attempt {
    repeats: Repeats,
    call: u64,
    changes_things: bool,
}

impl Attempt {
    /// Valid arguments are the same however they were spelt.
    pub fn new(
        repeats: Repeats,
        action: &Action,
        words: &[Vec<u8>],
        line: &CommandLine,
        arguments: &Arguments,
    ) -> Self {
        let mut values = Value::Object(arguments.values.clone());
        values.sort_all_objects();
        let words = if arguments.problems.is_empty() { &[] } else { words };
        let given = json!([action.path(), values, line.options, line.confirm, line.dry_run]);
        let call = fingerprint((given.to_string(), words, line.timeout));
        Self { repeats, call, changes_things: action.effect != Effect::Read && !line.dry_run }
    }

    /// Why the call must not be made now. A refusal does not prolong the wait.
    pub fn objection(&self) -> Option<String> {
        let Repeats { streaks, scope, limit } = &self.repeats;
        let (failures, left) = streaks.get((*scope, self.call), limit.window)?;
        (failures >= limit.failures).then(|| {
            let left = duration(Duration::from_secs(left.as_secs() + 1));
            format!(
                "this same call has failed {} in a row; nothing was sent. {ADVICE} It is allowed \
                 again in {left}.",
                count(failures as usize, "time")
            )
        })
    }

    /// Gives what the caller should be told.
    pub fn end(self, exit: u8) -> Option<String> {
        let Repeats { streaks, scope, limit } = self.repeats;
        if exit == 0 {
            // A change may be just what the other calls were lacking.
            streaks.clear(|key| key.0 == scope && (self.changes_things || key.1 == self.call));
        }
        if [0, CANCELLED, Exit::Waiting as u8].contains(&exit) {
            return None;
        }
        let failures = streaks.add((scope, self.call), limit.window);
        (failures > 1 || failures == limit.failures).then(|| {
            format!(
                "ctxfs: this same call has now failed {} in a row. After {}, it is refused for {}. \
                 {ADVICE}",
                count(failures as usize, "time"),
                limit.failures,
                duration(limit.window)
            )
        })
    }
}
