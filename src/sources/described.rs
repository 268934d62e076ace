//! A source that is all there once its description has been read.

use std::sync::Arc;

use super::stamp::Stamp;
use super::{Catalog, Source};
use crate::net::http::Client;
use crate::net::oauth::Session;

pub struct Described {
    pub catalog: Arc<Catalog>,
    /// Of the local files that it was made from.
    pub stamps: Vec<Stamp>,
    pub oauth: Option<Arc<Session>>,
    pub client: Arc<Client>,
}

impl Source for Described {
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
        self.stamps.iter().any(Stamp::has_changed)
    }
}
