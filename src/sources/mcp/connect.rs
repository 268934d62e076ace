//! Opens a conversation with a remote server, by whichever transport it speaks.

use std::sync::Arc;

use rmcp::service::{ClientInitializeError, ClientServiceExt};
use rmcp::transport::DynamicTransportError;

use super::handler::{Client, Handler};
use super::handshake::{Handshake, OpenError};
use super::remote::{Remote, TransportFailure};
use super::sse::SseTransport;
use super::streamable;
use ctxfs_config::McpTransport;
use ctxfs_core::action::Failure;
use ctxfs_core::error::Error;

const ADVICE: &str = "check `mcp` and `transport` in the config";

pub async fn connect(remote: &Arc<Remote>, handshake: Handshake) -> Result<Client, OpenError> {
    let known = remote.transport.get().copied();
    if known == Some(McpTransport::Sse) {
        return over_sse(remote).await.map_err(OpenError::Fatal);
    }
    let transport = streamable::transport(remote);
    let error =
        match Handler::default().serve_with_lifecycle(transport, handshake.lifecycle()).await {
            Ok(client) => {
                remote.transport.set(McpTransport::Http).ok();
                return Ok(client);
            }
            Err(error) => error,
        };
    let why = explain(&error);
    match transport_failure_at_start(&error).map(|fault| fault.0.status) {
        Some(Some(400 | 404 | 405)) if known.is_none() => {
            let client = over_sse(remote).await.map_err(|_| OpenError::Fatal(why))?;
            remote.transport.set(McpTransport::Sse).ok();
            Ok(client)
        }
        Some(Some(401 | 403 | 429)) => Err(OpenError::Fatal(why)),
        _ => Err(OpenError::Rejected(why)),
    }
}

/// No server of the stateless revision has this transport, so there is nothing to probe for.
async fn over_sse(remote: &Arc<Remote>) -> Result<Client, Error> {
    let transport = SseTransport::connect(remote).await.map_err(|fault| predicate(&fault))?;
    let greeting =
        Handler::default().serve_with_lifecycle(transport, Handshake::Initialize.lifecycle());
    greeting.await.map_err(|error| explain(&error))
}

fn explain(error: &ClientInitializeError) -> Error {
    match (transport_failure_at_start(error), error) {
        (Some(fault), _) => predicate(fault),
        (None, ClientInitializeError::LegacyFallbackFailed { fallback, .. }) => explain(fallback),
        (None, _) => Error::io(format!("did not open a session ({error}); {ADVICE}")),
    }
}

fn predicate(fault: &TransportFailure) -> Error {
    let message = match fault.0.status {
        Some(400 | 404 | 405) => format!("did not open a session; {ADVICE}: {fault}"),
        _ => format!("did not open a session: {fault}"),
    };
    Failure { message, ..fault.0.clone() }.into()
}

fn transport_failure_at_start(error: &ClientInitializeError) -> Option<&TransportFailure> {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => {
            transport_failure_at_start(fallback)
        }
        ClientInitializeError::TransportError { error, .. } => transport_failure_in(error),
        _ => None,
    }
}

pub fn transport_failure_in(error: &DynamicTransportError) -> Option<&TransportFailure> {
    match error.error.downcast_ref() {
        Some(streamable::Error::Client(fault)) => Some(fault),
        _ => error.error.downcast_ref(),
    }
}
