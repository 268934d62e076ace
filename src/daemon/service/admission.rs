//! Whether an agent may start, and what it keeps of its grants if it is running already.

use std::sync::Arc;

use super::Service;
use super::configure::{Trigger, policy_or_none};
use super::exposure::judge_servers;
use super::loading::{self, Patience};
use super::patterns::{Inventory, UnmatchedRestriction};
use super::registry::{Usage, ViewHandle};
use ctxfs_config::Variables;
use ctxfs_core::blocking;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::policy::Policy;
use ctxfs_protocol::Setup;
use ctxfs_sources::Registry;
use ctxfs_vfs::view::{View, ViewOptions};

impl Service {
    /// Every view is made here. Also gives the variables that it was admitted with.
    pub(super) async fn open_view(
        self: &Arc<Self>,
        setup: Setup,
        agent: &str,
        trigger: Trigger,
        patience: Patience,
        options: impl FnOnce(Policy) -> Result<ViewOptions> + Send + 'static,
    ) -> Result<(ViewHandle, Variables)> {
        let telemetry = setup.telemetry.clone().filter(|_| trigger != Trigger::Browse);
        let traced = telemetry.map(|it| (it, setup.trace_parent.clone(), setup.variables.clone()));
        let mut state = self.config_state.lock().await;
        let applied = self.apply(&mut state, setup, agent, trigger).await?;
        let policy = self.config().policy(agent)?;
        let usage = if trigger == Trigger::Start { Usage::Mount } else { Usage::Request };
        let loads = self.awaited(&policy, &patience);
        // From here on, no other command can change the variables.
        let reservation = self.views.reserve(policy, usage);
        if !loads.is_empty() {
            drop(state);
            loading::wait_for(loads).await;
            state = self.config_state.lock().await;
        }
        let admitted = self.admit(agent, trigger, &state.variables).await;
        let variables = state.variables.clone();
        drop(state);
        self.await_effects(applied.effects).await;
        admitted?;
        self.unindexed.notify_one();
        let open = move |service: &Arc<Self>| {
            let view =
                reservation.open(|policy| View::new(service.services.clone(), options(policy)?))?;
            if let Some((telemetry, parent, variables)) = traced
                && let Err(error) =
                    service.export_spans(&view, telemetry, parent.as_deref(), &variables)
            {
                tracing::warn!("no traces are exported: {error}");
            }
            Ok(view)
        };
        Ok((self.blocking(open).await?, variables))
    }

    async fn admit(&self, agent: &str, trigger: Trigger, variables: &Variables) -> Result<()> {
        let policy = self.config().policy(agent)?;
        // Looking around is how the operator finds the right name.
        if trigger != Trigger::Browse || !policy.is_operator() {
            let unmatched = self.unmatched(&self.services.sources, &policy, variables).await?;
            if !unmatched.is_empty() {
                let whys: String = unmatched
                    .iter()
                    .map(|restriction| format!("\n  {}", restriction.why))
                    .collect();
                let whys = self.services.secrets.mask(&whys);
                return Err(Error::invalid(format!("{agent} was not started:{whys}")));
            }
        }
        Ok(())
    }

    /// Gives every live view its grants, less what an unmatched restriction would leave open.
    /// Says what was withheld.
    pub(super) async fn regrant(
        &self,
        sources: &Arc<Registry>,
        variables: &Variables,
    ) -> Vec<String> {
        let config = self.config();
        let mut withheld = Vec::new();
        for agent in self.views.live_agents() {
            let policy = policy_or_none(&config, &agent);
            let unmatched =
                self.unmatched(sources, &policy, variables).await.unwrap_or_else(|error| {
                    vec![UnmatchedRestriction {
                        why: error.to_string(),
                        exposes: vec!["tools".into(), "knowledge".into()],
                    }]
                });
            let exposed = unmatched.iter().flat_map(|restriction| &restriction.exposes);
            let policy = policy.withholding(exposed.cloned().collect());
            self.views.set_policy(&policy);
            withheld.extend(unmatched.iter().map(|UnmatchedRestriction { why, exposes }| {
                let line =
                    format!("{} is withheld from {}: {why}", exposes.join(", "), policy.agent());
                self.services.secrets.mask(&line)
            }));
        }
        withheld
    }

    async fn unmatched(
        &self,
        sources: &Arc<Registry>,
        policy: &Policy,
        variables: &Variables,
    ) -> Result<Vec<UnmatchedRestriction>> {
        let services = self.services.clone();
        let sources = sources.clone();
        let config = self.config();
        let policy = policy.clone();
        let variables = variables.clone();
        blocking::run(move || {
            let mut unmatched =
                Inventory::new(&config, &sources, policy.agent().clone()).unmatched_for(&policy);
            unmatched.extend(judge_servers(
                &config,
                &variables,
                &sources,
                &services.data_dir,
                &policy,
                true,
            )?);
            Ok(unmatched)
        })
        .await
    }
}
