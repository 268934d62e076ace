//! What a replay starts from.

use crate::service::Service;
use crate::service::configure::apply_quotas;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::policy::Policy;
use ctxfs_core::record::system_time;
use ctxfs_vfs::replay::{Recording, Replay};
use ctxfs_vfs::view::MemorySnapshot;

impl Service {
    /// It blocks.
    pub(super) fn prepare_replay(&self, run: &str, policy: &Policy) -> Result<Replay> {
        let facts = self.find_run(run)?;
        let (run, agent) = (&facts.run, &facts.agent);
        if facts.is_live() {
            return Err(Error::invalid(format!(
                "run {run} is going on; replay it when it has ended"
            )));
        }
        // Its results are for no other agent's eyes.
        if **agent != **policy.agent() {
            return Err(Error::invalid(format!(
                "run {run} is of {agent}; leave --agent out to replay it"
            )));
        }
        if let Some(original) = &facts.replay_of {
            return Err(Error::invalid(format!("run {run} is a replay itself; replay {original}")));
        }
        let memory = MemorySnapshot::take(&self.services, policy, system_time(facts.started))?;
        apply_quotas(&memory.store, self.config());
        Ok(Replay { recording: Recording::load(self.services.store.clone(), facts)?, memory })
    }
}
