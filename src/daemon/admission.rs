//! Whether an agent may start, and what it keeps of its grants if it is running already.

use std::sync::Arc;

use super::Daemon;
use super::configure::{Occasion, policy_or_none};
use super::exposure::judge_servers;
use super::patterns::{Lapse, World};
use super::protocol::Setup;
use crate::blocking;
use crate::call::Caller;
use crate::config::Variables;
use crate::error::{Error, Result};
use crate::policy::{Pattern, Policy};
use crate::view::{View, ViewOptions};

impl Daemon {
    /// Every view is made here, before another command can change the config or the variables.
    /// Also gives the variables that it was made with.
    pub(super) async fn open_view(
        &self,
        setup: Setup,
        agent: &str,
        occasion: Occasion,
        options: impl FnOnce(Policy) -> ViewOptions + Send + 'static,
    ) -> Result<(Arc<View>, Variables)> {
        let mut variables = self.variables.lock().await;
        self.apply(&mut variables, setup, agent, occasion).await?;
        let policy = self.config().policy(agent)?;
        // Looking around is how the operator finds the right name.
        if occasion != Occasion::Look || !policy.is_operator() {
            let lapses = self.lapses(&policy, &variables).await?;
            if !lapses.is_empty() {
                let whys: String =
                    lapses.iter().map(|lapse| format!("\n  {}", lapse.why)).collect();
                let whys = self.services.secrets.mask(&whys);
                return Err(Error::invalid(format!("{agent} was not started:{whys}")));
            }
        }
        let services = self.services.clone();
        let view = blocking::run(move || View::new(services, options(policy))).await?;
        let mut views = self.views.lock();
        views.retain(|view| view.strong_count() > 0);
        views.push(Arc::downgrade(&view));
        Ok((view, variables.clone()))
    }

    /// Gives every live view its grants, less what a lapse would leave open. Says what was withheld.
    pub(super) async fn regrant(&self, variables: &Variables) -> Vec<String> {
        let (config, mut views, mut withheld) = (self.config(), self.live_views(), Vec::new());
        views.sort_by_key(|view| view.agent().clone());
        for views in views.chunk_by(|one, other| one.agent() == other.agent()) {
            let policy = policy_or_none(&config, views[0].agent());
            let lapses = self.lapses(&policy, variables).await.unwrap_or_else(|error| {
                vec![Lapse {
                    why: error.to_string(),
                    exposes: vec!["tools".into(), "knowledge".into()],
                }]
            });
            let exposed = lapses.iter().flat_map(|lapse| &lapse.exposes);
            let policy = policy.hiding(exposed.flat_map(|path| Pattern::new(path)));
            views.iter().for_each(|view| view.set_policy(policy.clone()));
            withheld.extend(lapses.iter().map(|Lapse { why, exposes }| {
                let line =
                    format!("{} is withheld from {}: {why}", exposes.join(", "), policy.agent());
                self.services.secrets.mask(&line)
            }));
        }
        withheld
    }

    async fn lapses(&self, policy: &Policy, variables: &Variables) -> Result<Vec<Lapse>> {
        let (services, config) = (self.services.clone(), self.config());
        let (policy, variables) = (policy.clone(), variables.clone());
        blocking::run(move || {
            let mut lapses =
                World::new(&config, &services.sources, policy.agent().clone()).lapses_for(&policy);
            lapses.extend(judge_servers(
                &config,
                &variables,
                &services.sources,
                &services.data_dir,
                &policy,
                true,
            )?);
            Ok(lapses)
        })
        .await
    }
}
