//! Polls a task to its end. Tasks are part of the core in 2025-11-25, and an extension since.

use std::collections::HashSet;
use std::time::Duration;

use rmcp::service::{Peer, RoleClient};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout, timeout_at};

use super::exchange::{Exchange, answer_question};
use super::message::message;
use ctxfs_core::action::{Exit, Failure};

const USUAL_POLL_MS: u64 = 500;
const SHORTEST_POLL_MS: u64 = 50;
const LONGEST_POLL_MS: u64 = 30_000;
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);

impl Exchange<'_> {
    pub(super) async fn follow_task(&mut self, mut state: Value) -> Result<Value, Failure> {
        let mut task = self.adopt(&state);
        let mut answered = HashSet::new();
        // The first state has no result yet, whatever its status.
        let mut is_first = true;
        loop {
            match state["status"].as_str() {
                Some("completed" | "failed" | "cancelled") if !is_first => {
                    task.has_ended = true;
                    return outcome(state);
                }
                Some("input_required") if !is_first => {
                    let mut requests =
                        state["inputRequests"].as_object().cloned().unwrap_or_default();
                    requests.retain(|key, _| answered.insert(key.clone()));
                    if !requests.is_empty() {
                        let mut params = task.params.clone();
                        params["inputResponses"] = self.answer_all(&requests).await?;
                        self.request("tasks/update", params).await?;
                    }
                }
                _ => {}
            }
            state = self.poll(&mut task, &state).await?;
            is_first = false;
        }
    }

    pub(super) async fn follow_core_task(&mut self, mut created: Value) -> Result<Value, Failure> {
        let Some(mut state) = created.get_mut("task").map(Value::take) else { return Ok(created) };
        let mut task = self.adopt(&state);
        while state["status"] == "working" {
            state = self.poll(&mut task, &state).await?;
        }
        // This waits for the end, and brings the task's questions meanwhile.
        let result = self.request("tasks/result", task.params.clone()).await?;
        task.has_ended = true;
        Ok(result)
    }

    fn adopt(&self, state: &Value) -> Task {
        self.registration.set_task(state["taskId"].clone());
        Task {
            peer: self.session.peer().clone(),
            params: json!({ "taskId": state["taskId"] }),
            reported: String::new(),
            has_ended: false,
        }
    }

    async fn poll(&mut self, task: &mut Task, state: &Value) -> Result<Value, Failure> {
        if let Some(news) = state["statusMessage"].as_str().filter(|news| *news != task.reported) {
            self.output.report(news).await;
            news.clone_into(&mut task.reported);
        }
        let asked = state["pollIntervalMs"].as_u64().or(state["pollInterval"].as_u64());
        let pause = asked.unwrap_or(USUAL_POLL_MS).clamp(SHORTEST_POLL_MS, LONGEST_POLL_MS);
        let due = Instant::now() + Duration::from_millis(pause);
        while let Ok(routed) = timeout_at(due, self.registration.next_question()).await {
            answer_question(routed, self.output).await;
        }
        self.request("tasks/get", task.params.clone()).await
    }
}

fn outcome(mut state: Value) -> Result<Value, Failure> {
    if state["status"] == "completed" {
        return Ok(state["result"].take());
    }
    let reason = state["error"]["message"].as_str().or(state["statusMessage"].as_str());
    let status = &state["status"];
    let reason = reason.unwrap_or("it gave no reason");
    Err(Failure::new(Exit::Failed, format!("ended the task as {status}: {reason}")))
}

/// Cancelled at the server if it is dropped before its end.
struct Task {
    peer: Peer<RoleClient>,
    params: Value,
    reported: String,
    has_ended: bool,
}

impl Drop for Task {
    fn drop(&mut self) {
        if let (false, Ok(runtime)) = (self.has_ended, tokio::runtime::Handle::try_current()) {
            let peer = self.peer.clone();
            let cancel = message("tasks/cancel", self.params.take());
            runtime.spawn(async move { timeout(CANCEL_TIMEOUT, peer.send_request(cancel)).await });
        }
    }
}
