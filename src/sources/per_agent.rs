//! A source for which some agents have credentials of their own.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::{Catalog, Problem, Severity, Source, SourceContext, names};
use ctxfs_config::{AgentSet, Variant};
use ctxfs_core::action::{Action, Call, Exit, Failure, Interface, Operation, Request};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{NodeRef, fingerprint};
use ctxfs_net::oauth::Session;

struct PerAgent {
    common: Arc<dyn Source>,
    variants: Vec<(AgentSet, Arc<dyn Source>)>,
}

pub fn with_variants(
    common: Arc<dyn Source>,
    variants: &[Variant],
    context: &SourceContext,
) -> Arc<dyn Source> {
    if variants.is_empty() {
        return common;
    }
    let make = |Variant { table, agents, settings }: &Variant| {
        let label = format!("@{}-{:08x}", names::kebab(table), fingerprint(table) as u32);
        let made = settings.clone().and_then(|tool| common.variant(&tool, &label));
        let unusable = |why: Error| -> Arc<dyn Source> {
            let why = context
                .secrets
                .mask(&format!("the credentials of `{table}` cannot be used: {why}"));
            Arc::new(Unusable::new(&common.catalog(), why))
        };
        (agents.clone(), made.unwrap_or_else(unusable))
    };
    Arc::new(PerAgent { variants: variants.iter().map(make).collect(), common })
}

impl PerAgent {
    fn of(&self, agent: &str) -> &dyn Source {
        let own = self.variants.iter().find(|(agents, _)| agents.contains(agent));
        &**own.map_or(&self.common, |(_, source)| source)
    }
}

#[async_trait]
impl Source for PerAgent {
    fn catalog(&self) -> Arc<Catalog> {
        self.common.catalog()
    }

    fn catalog_for(&self, agent: &Arc<str>) -> Arc<Catalog> {
        self.of(agent).catalog_for(agent)
    }

    fn documents(&self, agent: &Arc<str>) -> Option<NodeRef> {
        self.of(agent).documents(agent)
    }

    fn oauth(&self) -> Option<Arc<Session>> {
        self.common.oauth()
    }

    fn fault(&self) -> Option<Error> {
        self.common.fault()
    }

    fn refusal(&self) -> Option<String> {
        // Every agent reads this, so it names none.
        let own = || self.variants.iter().find_map(|(_, source)| source.refusal());
        self.common.refusal().or_else(|| Some(format!("for an agent that has its own, {}", own()?)))
    }

    fn problems_of_agents(&self) -> Vec<Problem> {
        self.variants.iter().flat_map(|(_, source)| source.problems_of_agents()).collect()
    }

    fn outdating(&self) -> Option<CancellationToken> {
        self.common.outdating()
    }

    fn is_outdated(&self) -> bool {
        self.common.is_outdated()
    }

    async fn shut_down(&self) {
        let all = self.variants.iter().map(|(_, source)| source).chain([&self.common]);
        join_all(all.map(|source| source.shut_down())).await;
    }
}

/// It lists the same actions, and each says why it cannot run. None falls back on the common credentials.
struct Unusable {
    catalog: Arc<Catalog>,
    why: Arc<str>,
}

impl Unusable {
    fn new(common: &Catalog, why: String) -> Self {
        let why = Arc::<str>::from(why);
        let refusing = |action: &Arc<Action>| {
            action.with_operation(Refusing { action: action.clone(), why: why.clone() })
        };
        let actions = common.actions.iter().map(refusing).collect();
        Self { catalog: Arc::new(Catalog { actions, ..common.clone() }), why }
    }
}

impl Source for Unusable {
    fn catalog(&self) -> Arc<Catalog> {
        self.catalog.clone()
    }

    fn problems_of_agents(&self) -> Vec<Problem> {
        vec![Problem { severity: Severity::Error, message: self.why.to_string() }]
    }
}

struct Refusing {
    action: Arc<Action>,
    why: Arc<str>,
}

impl Operation for Refusing {
    fn interface(&self) -> Interface {
        self.action.operation.interface()
    }

    fn prepare(&self, _call: &Call) -> Result<Box<dyn Request>, Failure> {
        Err(Failure::unsent(Exit::Unreachable, &self.why))
    }
}
