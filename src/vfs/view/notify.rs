//! Tells the operator of something, through the config's `notify` command.

use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use super::Services;
use ctxfs_core::approval::{ApprovalRequest, Invitation};
use ctxfs_core::error::Result;
use ctxfs_core::wording::{brief, spelt_out};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_BYTES: usize = 500;
const MAX_REQUEST_BYTES: usize = 2000;

impl Services {
    /// It waits for the store. The link and the code go in variables, as any user can read arguments.
    pub(super) fn notify_of_request(
        &self,
        id: u64,
        agent: &str,
        request: &ApprovalRequest,
    ) -> Result<()> {
        let config = self.config.read().clone();
        if config.notify_command().is_none() {
            return Ok(());
        }
        let Invitation { signature, code } = self.store.invite(id)?;
        let console = self
            .consoles
            .lock()
            .last()
            .cloned()
            .or(config.console_url.as_ref().map(ToString::to_string));
        let text = request.public_text();
        let lines: Vec<_> = text[..text.floor_char_boundary(MAX_REQUEST_BYTES)]
            .split('\n')
            .map(spelt_out)
            .collect();
        let more = if text.len() > MAX_REQUEST_BYTES { "\n(and more)" } else { "" };
        let variables = [
            ("CTXFS_REQUEST", id.to_string()),
            ("CTXFS_REQUEST_TEXT", lines.join("\n") + more),
            (
                "CTXFS_LINK",
                console
                    .map(|url| format!("{url}requests/{id}?key={signature}"))
                    .unwrap_or_default(),
            ),
            ("CTXFS_CODE", if request.call.is_some() { code } else { String::new() }),
        ];
        let line = format!(
            "request {id} of {agent}, from {}, is waiting; see ctxfs approvals",
            request.path
        );
        self.run_notify(&line, &variables);
        Ok(())
    }

    /// Returns at once. A failure goes to the daemon's log.
    pub fn notify(&self, text: &str) {
        self.run_notify(text, &[]);
    }

    fn run_notify(&self, text: &str, variables: &[(&str, String)]) {
        let Some(notify) = self.config.read().notify_command() else { return };
        let program = notify.command[0].clone();
        let words = &notify.command[1..];
        // The prefix keeps the text from being taken for an option.
        let line = format!("ctxfs: {}", spelt_out(&brief(&self.secrets.mask(text), MAX_BYTES)));
        let mut command = Command::new(&program);
        command.args(words).arg(line).current_dir(&notify.cwd).kill_on_drop(true);
        command.envs(variables.iter().cloned());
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
