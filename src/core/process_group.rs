//! Ends a program that was given up on, with all that it started.

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Child;

/// Dropped, it kills the group.
pub struct ProcessGroup(Option<Pid>);

impl ProcessGroup {
    /// `leader` was started with `process_group(0)`.
    pub fn of(leader: &Child) -> Self {
        Self(leader.id().and_then(|id| Pid::from_raw(id.cast_signed())))
    }

    /// For a leader that has been waited for, whose number may be another's now.
    pub fn release(&mut self) {
        self.0 = None;
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.0.inspect(|leader| _ = kill_process_group(*leader, Signal::KILL));
    }
}
