//! Our side of a conversation: what we tell a server of ourselves, and what it sends unasked.

use rmcp::model::{
    ClientConfig, ClientResult, CustomResult, ErrorCode, ErrorData, Implementation,
    ProtocolVersion, ServerNotification, ServerRequest,
};
use rmcp::service::{
    InboundStreamOrigin, NotificationContext, RequestContext, RoleClient, RunningService, Service,
};
use serde_json::json;
use tokio::sync::{Notify, broadcast};

use super::question;
use super::question_router::{Origin, QuestionRouter};

const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
const KEPT_NOTIFICATIONS: usize = 256;

pub type Client = RunningService<RoleClient, Handler>;

pub struct Handler {
    pub notifications: broadcast::Sender<ServerNotification>,
    pub lists_changed: Notify,
    pub question_router: QuestionRouter,
}

impl Default for Handler {
    fn default() -> Self {
        Self {
            notifications: broadcast::Sender::new(KEPT_NOTIFICATIONS),
            question_router: QuestionRouter::default(),
            lists_changed: Notify::new(),
        }
    }
}

impl Service<RoleClient> for Handler {
    async fn handle_request(
        &self,
        request: ServerRequest,
        context: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        match request {
            ServerRequest::PingRequest(_) => Ok(ClientResult::empty(())),
            _ if request.method() == question::METHOD => {
                let origin = origin(&context);
                let request = json!(request);
                let asking = self.question_router.ask(&origin, &request["params"]);
                let reply = context.ct.run_until_cancelled(asking).await.flatten();
                let why = "ctxfs cannot tell which agent's call this question belongs to";
                let reply = reply.ok_or_else(|| ErrorData::invalid_request(why, None))?;
                Ok(ClientResult::CustomResult(CustomResult(reply)))
            }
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
        let ctxfs = Implementation::new("ctxfs", env!("CARGO_PKG_VERSION"));
        let offers = json!({
            "elicitation": { "form": {}, "url": {} },
            "extensions": { TASKS_EXTENSION: {} },
        });
        ClientConfig::new(serde_json::from_value(offers).unwrap_or_default(), ctxfs)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}

fn origin(context: &RequestContext<RoleClient>) -> Origin {
    match (json!(context.meta)[RELATED_TASK].get("taskId"), context.extensions.get()) {
        (Some(task), _) => Origin::Task(task.clone()),
        (None, Some(InboundStreamOrigin::OutboundRequest(id))) => Origin::Request(id.clone()),
        (None, _) => Origin::None,
    }
}
