//! What an agent's runs are held to, and what follows them.

use super::Config;
use super::document::{Table, duration};
use crate::error::Result;
use crate::run::Timeouts;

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
            after: agent.list("after", |word| word.string().map(str::to_owned))?,
        })
    }
}

impl Config {
    pub fn supervision(&self, agent: &str) -> Supervision {
        self.agent(agent).map(|agent| agent.supervision.clone()).unwrap_or_default()
    }
}
