//! What a config says about one agent.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::agents::AgentConfig;
use super::bans::{self, Bans};
use super::expand::Variables;
use super::model::{ModelConfig, ModelSettings};
use super::names::check_name;
use super::network::HostGrant;
use super::repeats::RepeatLimit;
use super::root::Config;
use super::sandbox::{SandboxConfig, SandboxSettings};
use super::supervision::Supervision;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::policy::{Grants, OPERATOR, Policy};
use ctxfs_core::secret::Secrets;

impl Config {
    pub fn policy(&self, agent: &str) -> Result<Policy> {
        if agent == OPERATOR {
            return Ok(Policy::operator());
        }
        Ok(Policy::new(agent, self.agent(agent)?.grants.clone()))
    }

    /// Each table under `[agents]`, by its name or glob.
    pub fn agent_grants(&self) -> impl Iterator<Item = (&str, &Grants)> {
        self.agents.iter().map(|agent| (agent.name.as_str(), &agent.grants))
    }

    /// The agents that are named without a wildcard. The operator is not among them.
    pub fn agent_names(&self) -> Vec<String> {
        let exact = self.agents.iter().filter(|agent| agent.glob.is_none());
        exact.map(|agent| agent.name.clone()).collect()
    }

    /// The spaces under `[spaces]`, and those that some grant names without a wildcard.
    pub fn shared_spaces(&self) -> BTreeSet<String> {
        let granted = self.agents.iter().flat_map(|agent| agent.grants.shared_spaces());
        granted.map(Into::into).chain(self.space_quotas.keys().cloned()).collect()
    }

    pub fn agent_quota(&self, agent: &str) -> Option<u64> {
        self.agent(agent).ok()?.quota
    }

    pub fn space_quota(&self, space: &str) -> Option<u64> {
        *self.space_quotas.get(space)?
    }

    pub fn repeat_limit(&self, agent: &str) -> Option<RepeatLimit> {
        self.agent(agent).map_or(self.usual_repeat_limit, |agent| agent.repeat_limit)
    }

    pub fn bans(&self, agent: &str) -> &Bans {
        self.agent(agent).map_or(&bans::DEFAULT, |agent| &agent.bans)
    }

    pub fn supervision(&self, agent: &str) -> Supervision {
        self.agent(agent).map(|agent| agent.supervision.clone()).unwrap_or_default()
    }

    pub fn sandbox_settings(
        &self,
        agent: &str,
        workspace: Option<PathBuf>,
        data_dir: &Path,
        variables: &Variables,
    ) -> Result<SandboxSettings> {
        let bare = SandboxConfig::bare()?;
        let secrets = Secrets::default();
        let sandbox = if agent == OPERATOR { &bare } else { &self.agent(agent)?.sandbox };
        let expander = self.expander(variables, &secrets);
        Ok(SandboxSettings {
            needs_watch: self.bans(agent).are_required(),
            private: [data_dir, &self.path, expander.base].map(Path::to_owned).into(),
            ..sandbox.settings(agent, workspace, data_dir, &expander)?
        })
    }

    /// The operator has none, and neither has an agent that the config no longer names.
    pub fn host_grants(&self, agent: &str) -> &[HostGrant] {
        self.agent(agent).map(|agent| agent.network.as_slice()).unwrap_or_default()
    }

    /// The variable that tells the agent where its model is, if it has one.
    pub fn model_url_var(&self, agent: &str) -> Option<&str> {
        Some(&self.model(agent)?.url_var)
    }

    /// Expands the agent's model, and adds its secrets to `secrets`.
    pub fn model_settings(
        &self,
        agent: &str,
        variables: &Variables,
        secrets: &Secrets,
    ) -> Result<Option<ModelSettings>> {
        self.model(agent)
            .map(|model| model.settings(&self.expander(variables, secrets)))
            .transpose()
    }

    /// In millionths.
    pub fn max_cost_per_day(&self, agent: &str) -> Option<u64> {
        self.model(agent)?.max_cost_per_day
    }

    fn model(&self, agent: &str) -> Option<&ModelConfig> {
        self.agent(agent).ok()?.model.as_ref()
    }

    fn agent(&self, name: &str) -> Result<&AgentConfig> {
        check_name(name).map_err(Error::invalid)?;
        if let Some(exact) = self.agents.iter().find(|agent| agent.name == name) {
            return Ok(exact);
        }
        // The operator cannot be configured, not even by `*`.
        let matches = |agent: &&AgentConfig| {
            name != OPERATOR && agent.glob.as_ref().is_some_and(|glob| glob.covers(name))
        };
        let mut matching = self.agents.iter().filter(matches);
        let why = match (matching.next(), matching.next()) {
            (Some(only), None) => return Ok(only),
            (Some(first), Some(second)) => {
                format!("the agent `{name}` matches both `{}` and `{}`", first.name, second.name)
            }
            (None, _) => {
                let configured = self.agents.iter().map(|agent| agent.name.as_str());
                let known: Vec<_> = [OPERATOR].into_iter().chain(configured).collect();
                format!("there is no agent `{name}` (known: {})", known.join(", "))
            }
        };
        Err(Error::invalid(format!("{}: {why}; add [agents.{name:?}]", self.path.display())))
    }
}
