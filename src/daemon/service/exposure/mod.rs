//! The host's folders that a run is given. None may be a way out of its sandbox.

mod hazards;
mod knowledge;
mod servers;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use self::hazards::Hazards;
pub use self::servers::{judge_servers, written_through_servers};
use super::Service;
use super::configure::policy_or_none;
use ctxfs_config::{Config, Inputs, Ledger, Variables};
use ctxfs_core::blocking;
use ctxfs_core::error::{Context, Result};
use ctxfs_core::policy::Policy;
use ctxfs_sources::discover_inputs;

/// What one run can reach. While it lasts, no config is applied that would make it a way out.
pub struct Exposure {
    agent: Arc<str>,
    /// Canonical, each with whether it is writable.
    folders: Vec<(PathBuf, bool)>,
}

#[derive(Default)]
pub struct Exposures(Mutex<Vec<Weak<Exposure>>>);

impl Service {
    /// Comes before any of `folders` is bound. From then on, what a writable one holds of the
    /// config is served from an accepted copy.
    pub(super) async fn expose(
        &self,
        folders: Vec<(PathBuf, bool)>,
        config_links: Vec<PathBuf>,
        policy: Policy,
        mut variables: Variables,
    ) -> Result<Arc<Exposure>> {
        let one_at_a_time = self.config_state.lock().await;
        let config = self.config();
        variables.extend(one_at_a_time.variables.clone());
        let data_dir = self.services.data_dir.clone();
        let exposure = blocking::run(move || {
            let old = Ledger::read(&data_dir)?;
            let hazards = Hazards::of(&config, &variables, &data_dir)?;
            let mut exposure = Exposure { agent: policy.agent().clone(), folders: Vec::new() };
            let mut ledger = old.clone();
            for (path, writable) in folders {
                let refusing = || format!("cannot give {} to the agent", path.display());
                let folder = old.resolve(&path).context(refusing)?;
                hazards.check(&folder, writable, &policy, None).context(refusing)?;
                if writable {
                    hazards.check_way_to_config(&folder, &config_links).context(refusing)?;
                }
                if writable && !ledger.folders.contains(&folder) {
                    ledger.folders.push(folder.clone());
                }
                exposure.folders.push((folder, writable));
            }
            keep_copies(&config, &variables, &data_dir, &old, ledger)?;
            Ok(Arc::new(exposure))
        })
        .await?;
        let mut live = self.exposures.0.lock();
        live.retain(|exposure| exposure.strong_count() > 0);
        live.push(Arc::downgrade(&exposure));
        Ok(exposure)
    }

    /// It blocks. Refuses what an agent has written for `folder`, if the config in force, or the one
    /// that would be loaded next, has come to depend on that folder since the run began.
    pub(super) fn check_writable(&self, folder: &Path, variables: &Variables) -> Result<()> {
        let data_dir = &self.services.data_dir;
        let in_force = self.config();
        let next = Config::load(&in_force.path, &Inputs::accepted(data_dir)?)?;
        [&*in_force, &next].into_iter().try_for_each(|config| {
            Hazards::of(config, variables, data_dir)?.check(folder, true, &Policy::operator(), None)
        })
    }

    /// Refuses a config under which a running agent's folders would have been refused.
    pub(super) async fn check_exposures(
        &self,
        config: &Arc<Config>,
        variables: &Variables,
    ) -> Result<()> {
        let live: Vec<_> = self.exposures.0.lock().iter().filter_map(Weak::upgrade).collect();
        if live.is_empty() {
            return Ok(());
        }
        let config = config.clone();
        let variables = variables.clone();
        let data_dir = self.services.data_dir.clone();
        blocking::run(move || {
            let hazards = Hazards::of(&config, &variables, &data_dir)?;
            for Exposure { agent, folders } in live.iter().map(|exposure| &**exposure) {
                let policy = policy_or_none(&config, agent);
                for (folder, writable) in folders {
                    hazards.check_config(folder, *writable, &policy, None).context(|| {
                        format!(
                            "nothing was changed while {agent} is running with {}",
                            folder.display()
                        )
                    })?;
                }
            }
            Ok(())
        })
        .await
    }
}

/// Puts `ledger` in force, with a copy of each of the config's files that its new folders hold.
fn keep_copies(
    config: &Config,
    variables: &Variables,
    data_dir: &Path,
    old: &Ledger,
    ledger: Ledger,
) -> Result<()> {
    if ledger == *old {
        return Ok(());
    }
    let proposal = discover_inputs(&config.path, data_dir, ledger, |_| variables.clone())?;
    let mut ledger = proposal.ledger;
    // What an agent could already write is the operator's to accept.
    ledger.files.retain(|path, _| old.files.contains_key(path) || old.entry(path).is_none());
    ledger.replace(old, &proposal.contents, data_dir)
}
