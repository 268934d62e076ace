//! Finds the call behind a question. Before 2026-07-28 a server asks with a request of its own,
//! which often does not say what call it belongs to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

/// How long a server is taken to be still working on a call that was given up.
const LINGER: Duration = Duration::from_secs(600);

#[derive(Clone, Default)]
pub struct QuestionRouter(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    opened: u64,
    calls: BTreeMap<u64, Call>,
    /// When each agent last gave up on a call.
    abandoned: BTreeMap<Arc<str>, Instant>,
}

struct Call {
    agent: Arc<str>,
    request: Option<RequestId>,
    task: Option<Value>,
    /// Each question that it has in hand holds a clone.
    inbox: mpsc::UnboundedSender<RoutedQuestion>,
}

/// What a question tells of its cause.
pub enum Origin {
    Task(Value),
    Request(RequestId),
    None,
}

pub struct RoutedQuestion {
    pub params: Value,
    pub reply: oneshot::Sender<Value>,
}

impl QuestionRouter {
    pub fn open(&self, agent: &Arc<str>) -> Registration {
        let (inbox, questions) = mpsc::unbounded_channel();
        let mut state = self.0.lock();
        state.opened += 1;
        let number = state.opened;
        state.calls.insert(number, Call { agent: agent.clone(), request: None, task: None, inbox });
        Registration { router: self.clone(), number, questions }
    }

    /// The reply, or `None` if the question cannot be put down to one agent's running call.
    pub async fn ask(&self, origin: &Origin, params: &Value) -> Option<Value> {
        let (agent, mut inbox) = self.0.lock().find(origin)?;
        loop {
            let (reply, answer) = oneshot::channel();
            inbox.send(RoutedQuestion { params: params.clone(), reply }).ok()?;
            if let Ok(answer) = answer.await {
                return Some(answer);
            }
            // That call is over, so the question may be another's.
            inbox = self.0.lock().find(origin).filter(|(other, _)| *other == agent)?.1;
        }
    }
}

impl State {
    fn find(
        &mut self,
        origin: &Origin,
    ) -> Option<(Arc<str>, mpsc::UnboundedSender<RoutedQuestion>)> {
        self.abandoned.retain(|_, when| when.elapsed() < LINGER);
        let mut calls = self.calls.values();
        let call = match origin {
            Origin::Task(id) => calls.find(|call| call.task.as_ref() == Some(id))?,
            Origin::Request(id) => calls.find(|call| call.request.as_ref() == Some(id))?,
            Origin::None => {
                let freest = calls.clone().rev().min_by_key(|call| call.inbox.strong_count())?;
                let mut suspects = calls.map(|call| &call.agent).chain(self.abandoned.keys());
                suspects.all(|agent| *agent == freest.agent).then_some(freest)?
            }
        };
        Some((call.agent.clone(), call.inbox.clone()))
    }
}

/// A running call, which questions may be routed to.
pub struct Registration {
    router: QuestionRouter,
    number: u64,
    questions: mpsc::UnboundedReceiver<RoutedQuestion>,
}

impl Registration {
    pub fn set_request(&self, request: RequestId) {
        let mut state = self.router.0.lock();
        state.calls.entry(self.number).and_modify(|call| call.request = Some(request));
    }

    pub fn set_task(&self, task: Value) {
        self.router.0.lock().calls.entry(self.number).and_modify(|call| call.task = Some(task));
    }

    pub async fn next_question(&mut self) -> RoutedQuestion {
        match self.questions.recv().await {
            Some(routed) => routed,
            None => std::future::pending().await,
        }
    }

    /// The server is done with the call.
    pub fn finish(self) {
        self.router.0.lock().calls.remove(&self.number);
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut state = self.router.0.lock();
        if let Some(call) = state.calls.remove(&self.number) {
            state.abandoned.insert(call.agent, Instant::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_goes_to_no_agent_unless_its_cause_is_certain() {
        let router = QuestionRouter::default();
        let asked = |origin| router.0.lock().find(&origin).map(|(agent, _)| agent.to_string());
        assert_eq!(asked(Origin::None), None);
        let ann = router.open(&"ann".into());
        ann.set_request(RequestId::Number(1));
        router.open(&"bob".into()).finish();
        assert_eq!(asked(Origin::None).as_deref(), Some("ann"));
        let bob = router.open(&"bob".into());
        assert_eq!(asked(Origin::None), None);
        assert_eq!(asked(Origin::Request(RequestId::Number(1))).as_deref(), Some("ann"));
        assert_eq!(asked(Origin::Request(RequestId::Number(2))), None);
        drop(bob);
        assert_eq!(asked(Origin::None), None);
    }
}
