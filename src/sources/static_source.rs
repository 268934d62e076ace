//! A source that is all there once its description has been read.

use std::sync::Arc;

use super::file_state::FileState;
use super::{Catalog, Source};
use ctxfs_config::ToolSettings;
use ctxfs_core::error::Result;
use ctxfs_net::http::Client;
use ctxfs_net::oauth::Session;

pub struct StaticSource {
    pub parts: Parts,
    /// Of the local files that it was made from.
    pub file_states: Vec<FileState>,
    pub remake: Remake,
}

/// Makes the source under other credentials, from the description that has been read.
pub type Remake = Arc<dyn Fn(&ToolSettings) -> Result<Parts> + Send + Sync>;

/// All that depends on the credentials.
pub struct Parts {
    pub catalog: Arc<Catalog>,
    pub oauth: Option<Arc<Session>>,
    pub client: Arc<Client>,
}

impl Source for StaticSource {
    fn catalog(&self) -> Arc<Catalog> {
        self.parts.catalog.clone()
    }

    fn variant(&self, tool: &ToolSettings, _label: &str) -> Result<Arc<dyn Source>> {
        let parts = (self.remake)(tool)?;
        Ok(Arc::new(Self { parts, file_states: Vec::new(), remake: self.remake.clone() }))
    }

    fn oauth(&self) -> Option<Arc<Session>> {
        self.parts.oauth.clone()
    }

    fn refusal(&self) -> Option<String> {
        self.parts.client.refusal()
    }

    fn is_outdated(&self) -> bool {
        self.file_states.iter().any(FileState::has_changed)
    }
}
