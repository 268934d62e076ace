//! The little of the user's environment that a server, git or rclone gets.

use std::env;
use std::sync::Arc;

use parking_lot::RwLock;

use ctxfs_config::{Variables, proxy_variables};
use ctxfs_core::environment::{INHERITED_VARIABLES, is_for_fetchers};

/// Clones share their values. It is no part of a source's settings: another `PATH` is for the next
/// start, and no reason to stop what runs.
#[derive(Clone, Default)]
pub struct Environment(Arc<RwLock<Option<Variables>>>);

impl Environment {
    pub fn adopt(&self, variables: &Variables) {
        *self.0.write() = Some(variables.clone());
    }

    /// This process's own, until a caller's are adopted.
    pub fn variables(&self) -> Variables {
        self.pick(|_| false)
    }

    /// For git and rclone.
    pub fn for_fetchers(&self) -> Variables {
        self.pick(|name| is_for_fetchers(name) || proxy_variables().any(|it| it == name))
    }

    fn pick(&self, is_also_wanted: impl Fn(&str) -> bool) -> Variables {
        let own = || {
            env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
                .collect()
        };
        let mut all: Variables = self.0.read().clone().unwrap_or_else(own);
        all.retain(|name, _| INHERITED_VARIABLES.contains(&&**name) || is_also_wanted(name));
        all
    }
}
