//! HTTP and OAuth, for whatever in ctxfs talks to a server. It knows nothing of sources.

mod address;
pub mod http;
pub mod oauth;
mod pool;
mod response;
