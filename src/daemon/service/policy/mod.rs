//! Policy from experience: what an agent's past fits, and what a config would have made of it.

mod file_marks;
mod rehearsal;
mod requests;
mod suggest;

use std::sync::Arc;

use serde_json::Value;

use self::rehearsal::{KINDS, Rehearsal};
use super::Service;
use super::loading::Patience;
use super::patterns::Inventory;
use ctxfs_config::{Config, Inputs};
use ctxfs_core::action::Call;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::event::Feed;
use ctxfs_core::policy::OPERATOR;
use ctxfs_core::record::Arguments;
use ctxfs_core::reports::Selection;
use ctxfs_protocol::{PolicyReport, TestPolicy};
use ctxfs_sources::{Registry, SourceContext};
use ctxfs_store::Store;

impl Service {
    pub async fn test_policy(self: &Arc<Self>, request: TestPolicy) -> Result<PolicyReport> {
        let TestPolicy { setup, file, text, variables, agent, since } = request;
        let _view = self.view_for_person(Some(setup), OPERATOR, Patience::Full).await?;
        let (present, data_dir) = (self.config(), self.services.data_dir.clone());
        let read = move |service: &Arc<Self>| {
            service.config().candidate(file.as_ref(), &text, &Inputs::accepted(&data_dir)?)
        };
        let candidate = self.blocking(read).await?;
        let has_own_sources = candidate.has_other_sources(&present);
        let mut sources = self.services.sources.clone();
        if has_own_sources {
            let (data_dir, secrets) =
                (self.services.data_dir.clone(), self.services.secrets.clone());
            sources = Registry::new(SourceContext { data_dir, secrets, feed: Feed::default() })
                .ignoring_cache()
                .into();
            sources.load_all(&candidate, &variables).await;
        }
        let used = sources.clone();
        let rehearse = move |service: &Arc<Self>| {
            check(&candidate, if has_own_sources { &candidate } else { &present }, &used)?;
            agent.as_deref().map(|agent| candidate.policy(agent)).transpose()?;
            let mut rehearsal = Rehearsal::new(
                &service.services.store,
                &used,
                [&candidate, &present],
                agent,
                since,
            );
            service.each_deed(Selection::default(), &KINDS, |deed| rehearsal.add(deed))?;
            Ok(rehearsal.finish())
        };
        let report = self.blocking(rehearse).await;
        if has_own_sources {
            sources.shut_down().await;
        }
        report
    }
}

/// An agent that would not start would make no call at all.
fn check(candidate: &Config, of_sources: &Config, sources: &Registry) -> Result<()> {
    if !candidate.has_agents() {
        return Err(Error::invalid(
            "that config has no table under [agents], so there is nothing to test",
        ));
    }
    let inventory = Inventory::new(of_sources, sources, OPERATOR.into());
    let mut unmatched =
        candidate.agent_grants().flat_map(|(agent, grants)| inventory.unmatched(agent, grants));
    unmatched.next().map_or(Ok(()), |restriction| Err(Error::invalid(restriction.why)))
}

/// `None` if the history has only a part of its arguments.
fn past_call(store: &Store, agent: &str, arguments: Arguments) -> Result<Option<Call>> {
    let args = match &arguments.args_sha256 {
        None => Some(arguments.args),
        Some(sha256) => {
            store.blob_if_kept(sha256)?.and_then(|json| serde_json::from_slice(&json).ok())
        }
    };
    let options = serde_json::from_value(Value::Object(arguments.options)).unwrap_or_default();
    Ok(args.map(|args| Call { options, ..Call::new(agent.into(), args) }))
}
