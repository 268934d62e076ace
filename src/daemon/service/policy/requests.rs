//! The held calls that a rehearsal has judged, so that none is judged again when it is sent.

use std::collections::BTreeMap;

use ctxfs_core::record::{Approval, ApprovalState, Arguments};

/// By id. Any run of the agent may collect one.
#[derive(Default)]
pub struct Requests(BTreeMap<u64, Request>);

struct Request {
    agent: String,
    path: String,
    arguments: Arguments,
    is_approved: bool,
    /// Towards its caps.
    is_counted: bool,
}

impl Requests {
    /// Gives the arguments of a call that is asked for the first time.
    pub fn follow(&mut self, agent: &str, approval: &Approval) -> Option<Arguments> {
        let Approval { id, path, state, arguments, .. } = approval;
        match state {
            ApprovalState::Asked if !self.0.contains_key(id) => {
                let (agent, path, arguments) = (agent.to_owned(), path.clone(), arguments.clone()?);
                let request =
                    Request { agent, path, arguments, is_approved: false, is_counted: false };
                return Some(self.0.entry(*id).or_insert(request).arguments.clone());
            }
            ApprovalState::Asked => {}
            ApprovalState::Approved => self.0.get_mut(id)?.is_approved = true,
            _ => _ = self.0.remove(id),
        }
        None
    }

    pub fn note_counted(&mut self, id: u64) {
        self.0.entry(id).and_modify(|request| request.is_counted = true);
    }

    /// If a call that is sent was approved, says whether it has been counted.
    pub fn collect(&mut self, agent: &str, path: &str, arguments: &Arguments) -> Option<bool> {
        let is_it = |_: &u64, it: &mut Request| {
            it.is_approved && it.agent == agent && it.path == path && it.arguments == *arguments
        };
        self.0.extract_if(.., is_it).next().map(|(_, request)| request.is_counted)
    }
}
