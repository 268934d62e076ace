//! What all operations of a source share.

use std::sync::Arc;

use super::auth::Auth;
use super::document::Document;
use super::server::Servers;
use ctxfs_net::http;

pub struct Api {
    pub document: Arc<Document>,
    pub servers: Servers,
    pub auth: Auth,
    pub client: Arc<http::Client>,
}
