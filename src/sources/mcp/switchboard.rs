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
pub struct Switchboard(Arc<Mutex<State>>);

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
    bell: mpsc::UnboundedSender<Ring>,
}

/// What a question tells of its cause.
pub enum Clue {
    Task(Value),
    Request(RequestId),
    None,
}

pub struct Ring {
    pub params: Value,
    pub reply: oneshot::Sender<Value>,
}

impl Switchboard {
    pub fn open(&self, agent: &Arc<str>) -> Line {
        let (bell, rings) = mpsc::unbounded_channel();
        let mut state = self.0.lock();
        state.opened += 1;
        let number = state.opened;
        state.calls.insert(number, Call { agent: agent.clone(), request: None, task: None, bell });
        Line { board: self.clone(), number, rings }
    }

    /// The reply, or `None` if the question cannot be put down to one agent's running call.
    pub async fn ask(&self, clue: &Clue, params: &Value) -> Option<Value> {
        let (agent, mut bell) = self.0.lock().find(clue)?;
        loop {
            let (reply, answer) = oneshot::channel();
            bell.send(Ring { params: params.clone(), reply }).ok()?;
            if let Ok(answer) = answer.await {
                return Some(answer);
            }
            // That call is over, so the question may be another's.
            bell = self.0.lock().find(clue).filter(|(other, _)| *other == agent)?.1;
        }
    }
}

impl State {
    fn find(&mut self, clue: &Clue) -> Option<(Arc<str>, mpsc::UnboundedSender<Ring>)> {
        self.abandoned.retain(|_, when| when.elapsed() < LINGER);
        let mut calls = self.calls.values();
        let call = match clue {
            Clue::Task(id) => calls.find(|call| call.task.as_ref() == Some(id))?,
            Clue::Request(id) => calls.find(|call| call.request.as_ref() == Some(id))?,
            Clue::None => {
                let freest = calls.clone().rev().min_by_key(|call| call.bell.strong_count())?;
                let mut suspects = calls.map(|call| &call.agent).chain(self.abandoned.keys());
                suspects.all(|agent| *agent == freest.agent).then_some(freest)?
            }
        };
        Some((call.agent.clone(), call.bell.clone()))
    }
}

/// A call's place on the board.
pub struct Line {
    board: Switchboard,
    number: u64,
    rings: mpsc::UnboundedReceiver<Ring>,
}

impl Line {
    pub fn awaits(&self, request: RequestId) {
        let mut state = self.board.0.lock();
        state.calls.entry(self.number).and_modify(|call| call.request = Some(request));
    }

    pub fn follows(&self, task: Value) {
        self.board.0.lock().calls.entry(self.number).and_modify(|call| call.task = Some(task));
    }

    pub async fn ring(&mut self) -> Ring {
        match self.rings.recv().await {
            Some(ring) => ring,
            None => std::future::pending().await,
        }
    }

    /// The server is done with the call.
    pub fn finish(self) {
        self.board.0.lock().calls.remove(&self.number);
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        let mut state = self.board.0.lock();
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
        let board = Switchboard::default();
        let asked = |clue| board.0.lock().find(&clue).map(|(agent, _)| agent.to_string());
        assert_eq!(asked(Clue::None), None);
        let ann = board.open(&"ann".into());
        ann.awaits(RequestId::Number(1));
        board.open(&"bob".into()).finish();
        assert_eq!(asked(Clue::None).as_deref(), Some("ann"));
        let bob = board.open(&"bob".into());
        assert_eq!(asked(Clue::None), None);
        assert_eq!(asked(Clue::Request(RequestId::Number(1))).as_deref(), Some("ann"));
        assert_eq!(asked(Clue::Request(RequestId::Number(2))), None);
        drop(bob);
        assert_eq!(asked(Clue::None), None);
    }
}
