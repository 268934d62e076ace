//! Tells the operator of something, through the config's `notify` command.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use super::Services;
use ctxfs_core::wording::{brief, spelt_out};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_BYTES: usize = 500;

impl Services {
    /// Returns at once. A failure goes to the daemon's log.
    pub fn notify(&self, text: &str) {
        let Some(notify) = self.config.read().notify_command() else { return };
        let program = notify.command[0].clone();
        let words = &notify.command[1..];
        // The prefix keeps the text from being taken for an option.
        let line = format!("ctxfs: {}", spelt_out(&brief(&self.secrets.mask(text), MAX_BYTES)));
        let mut command = Command::new(&program);
        command.args(words).arg(line).current_dir(&notify.cwd).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        self.runtime.spawn(async move {
            let why = match tokio::time::timeout(TIME_LIMIT, command.status()).await {
                Ok(Ok(status)) if status.success() => return,
                Ok(Ok(status)) => status.to_string(),
                Ok(Err(error)) => error.to_string(),
                Err(_) => format!("it took over {TIME_LIMIT:?}"),
            };
            tracing::warn!("the notify command {program} failed: {why}");
        });
    }
}
