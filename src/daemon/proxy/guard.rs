//! The guard's say in a connection, whose bytes it cannot judge.

use std::sync::Arc;

use serde_json::json;

use super::Proxy;
use super::dial::{is_covered, is_literal};
use super::message::Refusal;
use ctxfs_config::Endpoint;
use ctxfs_core::approval::{ApprovalRequest, MAX_WAIT, Question, Verdict};
use ctxfs_core::error::Error;
use ctxfs_core::marks::Marks;
use ctxfs_vfs::call::reasons;
use ctxfs_vfs::guard::{Case, host_path, marks_of_host};

impl Proxy {
    /// Returns once the connection may be opened. It comes before any look-up of the name.
    pub(super) async fn pass_guard(&self, endpoint: &Endpoint) -> Result<(), Refusal> {
        let observer = &self.view.observer;
        if !observer.is_guarded()
            || !is_covered(self.config().host_grants(self.view.agent()), endpoint)
        {
            return Ok(());
        }
        let mut marks = observer.marks();
        if !self.case(endpoint, marks).is_empty() {
            // One approval serves all the connections that wait for it.
            let turn = self.turn_to_ask(endpoint);
            let _turn = turn.lock().await;
            marks = observer.marks();
            let holds = observer.holds(self.case(endpoint, marks)).await.map_err(cannot_ask)?;
            if !holds.is_empty() {
                self.ask(endpoint, &reasons(&holds), marks).await?;
            }
            observer.provenance.seen.note_connection(&endpoint.to_string(), marks);
        } else if marks != Marks::BOTH {
            observer.provenance.seen.note_connection(&endpoint.to_string(), marks);
        }
        Ok(())
    }

    /// Whether a connection that is open would have to wait, were it new.
    pub(super) fn is_barred_now(&self, endpoint: &Endpoint) -> bool {
        let marks = self.view.observer.marks();
        marks == Marks::BOTH && !self.case(endpoint, marks).is_empty()
    }

    /// For a connection that has been opened. It may wait for the store.
    pub(super) fn mark_for(&self, endpoint: &Endpoint) {
        let host = endpoint.host.to_string();
        let marks = marks_of_host(self.view.policy().guard(), &host);
        self.view.observer.mark(marks, host_path(&host));
    }

    fn case(&self, endpoint: &Endpoint, marks: Marks) -> Case {
        let is_named = is_literal(self.config().host_grants(self.view.agent()), endpoint);
        let cleared = self.view.observer.provenance.seen.cleared(&endpoint.to_string());
        Case::of_connection(
            &endpoint.host.to_string(),
            is_named,
            self.view.policy().guard(),
            marks,
            cleared,
        )
    }

    fn turn_to_ask(&self, endpoint: &Endpoint) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.asking.lock();
        turns.retain(|_, turn| Arc::strong_count(turn) > 1);
        turns.entry(endpoint.to_string()).or_default().clone()
    }

    async fn ask(&self, endpoint: &Endpoint, why: &str, marks: Marks) -> Result<(), Refusal> {
        let text = format!(
            "Asked because {why}.\n\nConnect to {endpoint}, and send it anything, for the rest of the run."
        );
        let question = Question { text: self.view.secrets().mask(&text), schema: None };
        let path = host_path(&endpoint.host.to_string());
        let request =
            ApprovalRequest::lasting(&path, question, json!([endpoint.port, marks]), MAX_WAIT);
        let verdict = tokio::select! {
            verdict = self.view.caller.consult(request) => verdict.map_err(cannot_ask)?,
            // A run that has ended must not use up an approval.
            () = self.view.closed() => Verdict::Unanswered,
        };
        match verdict {
            Verdict::Approved => Ok(()),
            Verdict::Unanswered => Err(Refusal::forbidden(format!(
                "the connection to {endpoint} waits for a person, because {why}; try again later"
            ))),
            _ => Err(Refusal::forbidden(format!("a person denied the connection to {endpoint}"))),
        }
    }
}

fn cannot_ask(error: Error) -> Refusal {
    Refusal::forbidden(format!("the guard cannot ask a person: {error}"))
}
