//! The little of the user's environment that a server gets.

use std::env;
use std::sync::Arc;

use parking_lot::RwLock;

use ctxfs_config::Variables;
use ctxfs_core::environment::INHERITED_VARIABLES;

/// Clones share their values. It is no part of a source's settings: another `PATH` is for the next
/// start, and no reason to stop what runs.
#[derive(Clone, Default)]
pub struct Environment(Arc<RwLock<Option<Variables>>>);

impl Environment {
    pub fn adopt(&self, variables: &Variables) {
        *self.0.write() = Some(pick(|name| variables.get(name).cloned()));
    }

    /// This process's own, until a caller's are adopted.
    pub fn variables(&self) -> Variables {
        self.0.read().clone().unwrap_or_else(|| pick(|name| env::var(name).ok()))
    }
}

fn pick(value: impl Fn(&str) -> Option<String>) -> Variables {
    INHERITED_VARIABLES
        .into_iter()
        .filter_map(|name| Some((name.to_owned(), value(name)?)))
        .collect()
}
