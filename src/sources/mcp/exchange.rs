//! One call from start to result, with the progress, questions and tasks on its way.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{ErrorCode, ProgressNotificationParam, ServerNotification};
use rmcp::service::{PeerRequestOptions, RequestHandle, RoleClient, ServiceError};
use serde_json::{Map, Value, json};

use super::message::message;
use super::question;
use super::question_router::{Registration, RoutedQuestion};
use super::server::Server;
use super::session::Session;
use ctxfs_core::action::{Exit, Failure, Output};

/// How often a server may answer one call with `input_required`.
const MAX_ROUNDS: usize = 64;
/// Before a further round that no question held up.
const ROUND_PAUSE: Duration = Duration::from_millis(250);

/// Its failures are predicates, to follow the server's name. Dropping one of its futures cancels
/// the request at the server.
pub struct Exchange<'a> {
    pub(super) session: &'a Session,
    pub(super) output: &'a mut dyn Output,
    pub(super) registration: Registration,
}

/// The final result of a request. `params` is an object.
pub async fn run(
    server: &Server,
    session: &Session,
    agent: &Arc<str>,
    method: &str,
    params: Value,
    output: &mut dyn Output,
) -> Result<Value, Failure> {
    let mut exchange =
        Exchange { session, output, registration: session.question_router().open(agent) };
    let outcome = exchange.rounds(method, params).await;
    if !outcome.as_ref().is_err_and(|failure| failure.exit == Exit::Unreachable) {
        exchange.registration.finish();
    }
    outcome.map_err(|failure| Failure { message: server.with_name(&failure.message), ..failure })
}

impl Exchange<'_> {
    async fn rounds(&mut self, method: &str, first: Value) -> Result<Value, Failure> {
        let mut params = first.clone();
        for _ in 0..MAX_ROUNDS {
            let answer = self.send(method, params.clone()).await;
            if self.session.has_core_tasks() && demands_task(&answer, &first["name"]) {
                params["task"] = json!({});
                let created = self.request(method, params).await?;
                return self.follow_core_task(created).await;
            }
            let result = self.explained(answer).await?;
            match result["resultType"].as_str() {
                Some("task") => return self.follow_task(result).await,
                Some("input_required") => params = first.clone(),
                _ => return Ok(result),
            }
            match result["inputRequests"].as_object().filter(|requests| !requests.is_empty()) {
                Some(requests) => params["inputResponses"] = self.answer_all(requests).await?,
                None => tokio::time::sleep(ROUND_PAUSE).await,
            }
            if result["requestState"].is_string() {
                params["requestState"] = result["requestState"].clone();
            }
        }
        Err(Failure::new(Exit::Failed, format!("still asked for input after {MAX_ROUNDS} rounds")))
    }

    pub(super) async fn answer_all(
        &mut self,
        requests: &Map<String, Value>,
    ) -> Result<Value, Failure> {
        let mut answers = Map::new();
        for (key, request) in requests {
            if request["method"] != question::METHOD {
                let why = format!("needs {}, which ctxfs does not offer", request["method"]);
                return Err(Failure::new(Exit::Failed, why));
            }
            answers.insert(key.clone(), question::put(&request["params"], self.output).await);
        }
        Ok(answers.into())
    }

    pub(super) async fn request(&mut self, method: &str, params: Value) -> Result<Value, Failure> {
        let answer = self.send(method, params).await;
        self.explained(answer).await
    }

    async fn explained(&mut self, answer: Result<Value, ServiceError>) -> Result<Value, Failure> {
        match answer {
            Ok(result) => Ok(result),
            Err(error) => Err(self.session.explain(error).await),
        }
    }

    /// Messages are plain JSON here, as rmcp has no types for the tasks of 2025-11-25.
    async fn send(&mut self, method: &str, params: Value) -> Result<Value, ServiceError> {
        let session = self.session;
        let mut notifications = session.notifications();
        let options = PeerRequestOptions::no_options();
        let handle =
            session.peer().send_cancellable_request(message(method, params), options).await?;
        tracing::debug!(method, "MCP request sent");
        self.registration.set_request(handle.id.clone());
        let token = handle.progress_token.clone();
        let mut pending = Pending(Some(handle));
        let attend = async {
            loop {
                tokio::select! {
                    routed = self.registration.next_question() => answer_question(routed, self.output).await,
                    heard = notifications.recv() => {
                        if let Ok(ServerNotification::ProgressNotification(progress)) = heard
                            && progress.params.progress_token == token
                        {
                            self.output.report(&describe(&progress.params)).await;
                        }
                    }
                }
            }
        };
        tokio::select! {
            biased;
            answer = pending.answer() => answer,
            // A child that left the group may hold the dead server's stdout open.
            () = session.output_ended() => Err(ServiceError::TransportClosed),
            never = attend => never,
        }
    }
}

pub(super) async fn answer_question(mut routed: RoutedQuestion, output: &mut dyn Output) {
    let answer = tokio::select! {
        answer = question::put(&routed.params, output) => answer,
        // The server took the question back, so the call's timeout runs again.
        () = routed.reply.closed() => return output.progress(),
    };
    routed.reply.send(answer).ok();
}

/// Whether the server refused to start a tool that runs only as a task. The TypeScript SDK wraps
/// that error in a result. Its code also means an unknown method, so only the text tells.
fn demands_task(answer: &Result<Value, ServiceError>, tool: &Value) -> bool {
    match (answer, tool.as_str()) {
        (Err(ServiceError::McpError(error)), Some(_)) => {
            error.code == ErrorCode::METHOD_NOT_FOUND
                && error.message.to_lowercase().contains("task")
        }
        (Ok(result), Some(tool)) if result["isError"] == true => {
            let refusal = format!("MCP error -32601: Tool {tool} requires task augmentation");
            result["content"][0]["text"].as_str().is_some_and(|text| text.starts_with(&refusal))
        }
        _ => false,
    }
}

fn describe(progress: &ProgressNotificationParam) -> String {
    let total = progress.total.map(|total| format!("/{total}")).unwrap_or_default();
    let message = progress.message.as_deref().unwrap_or_default();
    format!("{}{total} {message}", progress.progress).trim_end().to_owned()
}

/// A request that is cancelled at the server if nobody waits for its answer any more.
struct Pending(Option<RequestHandle<RoleClient>>);

impl Pending {
    async fn answer(&mut self) -> Result<Value, ServiceError> {
        let handle = self.0.as_mut().ok_or(ServiceError::TransportClosed)?;
        let answer = (&mut handle.rx).await;
        self.0 = None;
        let result = answer.map_err(|_| ServiceError::TransportClosed)??;
        serde_json::to_value(result).map_err(|_| ServiceError::UnexpectedResponse)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(handle.cancel(Some("the caller stopped waiting".into())));
        }
    }
}
