//! A source that is all there once its description has been read.

use std::sync::Arc;

use super::file_state::FileState;
use super::{Catalog, Source};
use ctxfs_net::http::Client;
use ctxfs_net::oauth::Session;

pub struct StaticSource {
    pub catalog: Arc<Catalog>,
    /// Of the local files that it was made from.
    pub file_states: Vec<FileState>,
    pub oauth: Option<Arc<Session>>,
    pub client: Arc<Client>,
}

impl Source for StaticSource {
    fn catalog(&self) -> Arc<Catalog> {
        self.catalog.clone()
    }

    fn oauth(&self) -> Option<Arc<Session>> {
        self.oauth.clone()
    }

    fn refusal(&self) -> Option<String> {
        self.client.refusal()
    }

    fn is_outdated(&self) -> bool {
        self.file_states.iter().any(FileState::has_changed)
    }
}
