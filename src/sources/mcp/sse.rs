//! HTTP+SSE, the transport of 2024-11-05: answers come on one stream, whose first event says
//! where to post. The session ends with the stream.

use std::sync::Arc;

use futures_util::StreamExt;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::RoleClient;
use rmcp::transport::Transport;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::remote::{self, Events, Remote, TransportFailure};
use ctxfs_core::action::{Exit, Failure};

pub struct SseTransport {
    remote: Arc<Remote>,
    inbox: Url,
    events: Events,
    forgotten: CancellationToken,
}

impl SseTransport {
    pub async fn connect(remote: &Arc<Remote>) -> Result<Self, TransportFailure> {
        let fault = |why| TransportFailure(Failure::new(Exit::Unreachable, why));
        let response = remote.accepted(remote.send(remote::listen(&remote.url)).await?).await?;
        if !remote::is_event_stream(&response) {
            return Err(fault("the answer is not an event stream"));
        }
        let base = response.url().clone();
        let mut events = remote.events(response);
        while let Some(Ok(event)) = events.next().await {
            if event.event.as_deref() == Some("endpoint") {
                let inbox = base.join(event.data.unwrap_or_default().trim()).ok();
                let inbox = inbox.filter(|inbox| inbox.origin() == remote.url.origin());
                let inbox = inbox.ok_or_else(|| {
                    fault("it asks for messages at another origin, where credentials do not go")
                })?;
                let forgotten = CancellationToken::new();
                return Ok(Self { remote: remote.clone(), inbox, events, forgotten });
            }
        }
        Err(fault("its event stream named no endpoint"))
    }
}

impl Transport<RoleClient> for SseTransport {
    type Error = TransportFailure;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), TransportFailure>> + Send + 'static {
        let remote = self.remote.clone();
        let forgotten = self.forgotten.clone();
        let request = remote::post(&self.inbox, &message);
        async move {
            let response = remote.send(request?).await?;
            if response.status() == reqwest::StatusCode::NOT_FOUND {
                forgotten.cancel();
            }
            remote.accepted(response).await.map(drop)
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.forgotten.run_until_cancelled(self.events.next()).await??.ok()?;
            if matches!(event.event.as_deref(), None | Some("message"))
                && let Ok(message) = serde_json::from_str(&event.data.unwrap_or_default())
            {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), TransportFailure> {
        self.events = futures_util::stream::empty().boxed();
        Ok(())
    }
}
