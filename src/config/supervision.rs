//! What an agent's runs are held to, and what follows them.

use super::document::{Table, duration};
use super::expand::word_at_home;
use super::keys::{Keys, keys};
use ctxfs_core::error::Result;
use ctxfs_core::run::Timeouts;

pub const KEYS: Keys = keys! {
    /// Stops a run after this long, such as "2h".
    timeout: Duration,
    /// Stops a run that has gone this long with no output, new program, call or traffic.
    idle_timeout: Duration,
    /// A program and its arguments, run on the episode once a run has ended.
    after: List(&Text),
};

#[derive(Clone, Default)]
pub struct Supervision {
    pub timeouts: Timeouts,
    pub after: Vec<String>,
}

impl Supervision {
    pub(super) fn read(agent: &Table) -> Result<Self> {
        Ok(Self {
            timeouts: Timeouts {
                total: agent.optional("timeout", duration)?,
                idle: agent.optional("idle_timeout", duration)?,
            },
            after: agent.list("after", |word| word.string().map(word_at_home))?,
        })
    }
}
