//! `inspect` and `inspect_timeout`

use std::time::Duration;

use super::document::{Table, duration};
use super::{Config, McpCommand};
use crate::error::Result;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct InspectConfig {
    command: Vec<String>,
    timeout: Duration,
}

impl InspectConfig {
    pub fn read(root: &Table) -> Result<Self> {
        Ok(Self {
            command: root.list("inspect", |word| word.string().map(str::to_owned))?,
            timeout: root.optional("inspect_timeout", duration)?.unwrap_or(DEFAULT_TIMEOUT),
        })
    }
}

impl Config {
    pub fn inspects(&self) -> bool {
        !self.inspect.command.is_empty()
    }

    /// Also `None` if its path cannot be worked out.
    pub fn inspect_command(&self) -> Option<McpCommand> {
        self.host_command(&self.inspect.command)
    }

    pub fn inspect_timeout(&self) -> Duration {
        self.inspect.timeout
    }
}
