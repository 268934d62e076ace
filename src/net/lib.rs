//! HTTP and OAuth, for whatever in ctxfs talks to a server. It knows nothing of sources.
//!
//! `http` sends a request with its credentials, and decides on redirects and retries. `oauth`
//! signs in, keeps tokens and renews them.

mod address;
pub mod http;
pub mod oauth;
mod pool;
mod response;
