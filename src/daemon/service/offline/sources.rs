//! Loading sources outside the daemon.

use std::path::Path;

use ctxfs_config::{Config, Ledger, Proposal};
use ctxfs_core::error::Result;
use ctxfs_core::event::Feed;
use ctxfs_core::health::Health;
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::count;
use ctxfs_protocol::{Project, variables};
use ctxfs_sources::{Capabilities, Registry, SourceContext, discover_inputs};

/// Loads every source, shows them to `look`, and ends the servers that it started.
pub fn with_fresh_sources<T>(
    config: &Config,
    data_dir: &Path,
    secrets: &Secrets,
    look: impl FnOnce(&Registry) -> Result<T>,
) -> Result<T> {
    let context = SourceContext {
        data_dir: data_dir.into(),
        secrets: secrets.clone(),
        feed: Feed::default(),
    };
    let sources = Registry::new(context).ignoring_cache();
    tokio::runtime::Runtime::new()?.block_on(async {
        sources.load_all(config, &variables(config)).await;
        let seen = look(&sources);
        sources.shut_down().await;
        seen
    })
}

/// What `ledger` would become if every file that the config and its sources read were accepted.
pub fn propose_inputs(project: &Project, ledger: Ledger) -> Result<Proposal> {
    discover_inputs(&project.config, &project.data, ledger, variables)
}

/// How a source is doing, in a few words.
pub fn source_summary(source: &Health) -> String {
    match (&source.error, source.actions) {
        (Some(error), _) => format!("{}: {error}", source.state),
        (None, _) if let Some(freshness) = &source.freshness => format!("ok; it {freshness}"),
        (None, 0) if !Capabilities::of(source.kind).offers_actions => "ok".into(),
        (None, actions) => count(actions, "action"),
    }
}
