//! Loads the config and every source, and finds every problem.

mod agent;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

pub use self::agent::AgentAccess;
use super::sources::with_fresh_sources;
use crate::service::exposure::judge_servers;
use crate::service::patterns::Inventory;
use ctxfs_config::Config;
use ctxfs_core::error::Result;
use ctxfs_core::health::Health;
use ctxfs_core::policy::{OPERATOR, Policy};
use ctxfs_core::secret::Secrets;
use ctxfs_protocol::{Project, variables};
use ctxfs_sources::{Catalog, ConfiguredSource, Registry, Severity};
use ctxfs_store::Store;

/// Its secrets are masked.
pub struct CheckReport {
    /// The name of the config's database, if it has one.
    pub store: Option<Result<String>>,
    pub sources: Vec<SourceReport>,
    /// That of the agent that was asked about.
    pub access: Option<AgentAccess>,
    /// In the tables of all agents.
    pub problems: Vec<Problem>,
}

pub struct SourceReport {
    pub health: Health,
    /// How many documents took too long to tell whether they can be read.
    pub unconverted_so_far: usize,
    pub problems: Vec<Problem>,
    /// The files that are not served, each with what it is.
    pub left_out: Vec<(PathBuf, String)>,
    /// Warnings of what its description demands in error.
    pub flaws: Vec<String>,
}

pub enum Problem {
    Error(String),
    Warning(String),
}

impl CheckReport {
    pub fn actions(&self) -> usize {
        self.sources.iter().map(|source| source.health.actions).sum()
    }

    pub fn errors(&self) -> usize {
        let store = self.store.iter().filter(|store| store.is_err());
        let sources = self.sources.iter().filter(|source| source.health.error.is_some());
        let model = self.access.iter().filter(|access| access.model_error.is_some());
        let others = self.all_problems().filter(|it| matches!(it, Problem::Error(_)));
        store.count() + sources.count() + model.count() + others.count()
    }

    pub fn warnings(&self) -> usize {
        let flaws = self.sources.iter().flat_map(|source| &source.flaws);
        flaws.count() + self.all_problems().filter(|it| matches!(it, Problem::Warning(_))).count()
    }

    fn all_problems(&self) -> impl Iterator<Item = &Problem> {
        self.sources.iter().flat_map(|source| &source.problems).chain(&self.problems)
    }
}

pub fn check(project: &Project, agent: Option<&str>) -> Result<CheckReport> {
    let config = project.load()?;
    let secrets = Secrets::default();
    let policy = agent.map(|agent| config.policy(agent)).transpose()?;
    project.make_data_dir()?;
    with_fresh_sources(&config, &project.data, &secrets, |sources| {
        let database = config.database(&variables(&config)).transpose();
        let inventory = Inventory::new(&config, sources, OPERATOR.into());
        Ok(CheckReport {
            store: database.map(|database| Store::probe(&database?)),
            sources: sources.all().iter().map(|it| check_source(sources, it, &secrets)).collect(),
            access: policy.map(|policy| AgentAccess::of(&inventory, &policy, &secrets)),
            problems: check_agents(&config, &inventory, &secrets, &project.data)?,
        })
    })
}

fn check_source(sources: &Registry, slot: &ConfiguredSource, secrets: &Secrets) -> SourceReport {
    let source = slot.source.as_ref().ok();
    let catalog = source.map(|source| source.catalog()).unwrap_or_default();
    let of_agents = source.map(|source| source.problems_of_agents()).unwrap_or_default();
    let problems =
        catalog.problems.iter().chain(&of_agents).map(|problem| match problem.severity {
            Severity::Warning => Problem::Warning(secrets.mask(&problem.message)),
            Severity::Error | Severity::UnmatchedRestriction => {
                Problem::Error(secrets.mask(&problem.message))
            }
        });
    let withheld = source.into_iter().flat_map(|source| source.withheld());
    let (unconverted, unconverted_so_far) =
        source.map(|source| source.survey()).unwrap_or_default();
    SourceReport {
        health: Health { unconverted, ..sources.health(slot) },
        unconverted_so_far,
        problems: problems.collect(),
        left_out: withheld.map(|(path, what)| (path, what.to_string())).collect(),
        flaws: flaws(&catalog).iter().map(|flaw| secrets.mask(flaw)).collect(),
    }
}

/// What the description demands in error. A schema that actions share is reported once.
fn flaws(catalog: &Catalog) -> Vec<String> {
    let mut found = IndexMap::<String, Vec<String>>::new();
    for action in &catalog.actions {
        for flaw in action.operation.interface().flaws {
            found.entry(flaw).or_default().push(action.path_in_source());
        }
    }
    let line = |(flaw, actions): (String, Vec<String>)| match actions.len() - 1 {
        0 => format!("{}: {flaw}", actions[0]),
        more => format!("{} and {more} more: {flaw}", actions[0]),
    };
    found.into_iter().map(line).collect()
}

fn check_agents(
    config: &Config,
    inventory: &Inventory,
    secrets: &Secrets,
    data_dir: &Path,
) -> Result<Vec<Problem>> {
    let variables = variables(config);
    let mut problems = Vec::new();
    for (agent, grants) in config.agent_grants() {
        for restriction in inventory.unmatched(agent, grants) {
            problems.push(Problem::Error(secrets.mask(&restriction.why)));
        }
        let policy = Policy::new(agent, grants.clone());
        for restriction in
            judge_servers(config, &variables, inventory.sources, data_dir, &policy, false)?
        {
            problems.push(Problem::Error(format!(
                "agents.{agent}: {}",
                secrets.mask(&restriction.why)
            )));
        }
        for warning in inventory.warnings(grants) {
            problems.push(Problem::Warning(format!("agents.{agent}.{warning}")));
        }
    }
    Ok(problems)
}
