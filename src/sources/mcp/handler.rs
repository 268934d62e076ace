//! Our side of a conversation: what we tell a server of ourselves, and what it sends unasked.

use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientResult, ErrorCode, ErrorData, Implementation,
    ProtocolVersion, ServerNotification, ServerRequest,
};
use rmcp::service::{NotificationContext, RequestContext, RoleClient, Service};
use tokio::sync::{Notify, broadcast};

const KEPT_NOTIFICATIONS: usize = 256;

pub struct Handler {
    pub notifications: broadcast::Sender<ServerNotification>,
    pub lists_changed: Notify,
}

impl Default for Handler {
    fn default() -> Self {
        Self {
            notifications: broadcast::Sender::new(KEPT_NOTIFICATIONS),
            lists_changed: Notify::new(),
        }
    }
}

impl Service<RoleClient> for Handler {
    async fn handle_request(
        &self,
        request: ServerRequest,
        _context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        match request {
            ServerRequest::PingRequest(_) => Ok(ClientResult::empty(())),
            _ => Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "not supported by ctxfs", None)),
        }
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        _context: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        if let ServerNotification::ToolListChangedNotification(_)
        | ServerNotification::PromptListChangedNotification(_)
        | ServerNotification::ResourceListChangedNotification(_) = notification
        {
            self.lists_changed.notify_one();
        }
        self.notifications.send(notification).ok();
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let ctxfs = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), ctxfs)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}
