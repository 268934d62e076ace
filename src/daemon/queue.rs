//! The person's side of the queue.

use super::Daemon;
use super::protocol::Decision;
use crate::approval::Verdict;
use crate::call::fit_answer;
use crate::error::{Error, Result};

impl Daemon {
    pub(super) fn decide(&self, id: u64, decision: &Decision) -> Result<()> {
        let store = &self.services.store;
        let gone = || {
            Error::invalid(format!(
                "no request {id} is waiting; `ctxfs approvals` lists those that are"
            ))
        };
        let waiting =
            store.waiting()?.into_iter().find(|waiting| waiting.id == id).ok_or_else(gone)?;
        let verdict = match (decision, &waiting.question.schema) {
            (Decision::Deny, _) => Verdict::Denied,
            (Decision::Approve, None) => Verdict::Approved,
            (Decision::Approve, Some(schema)) => {
                Verdict::Answered(fit_answer(schema, None).map_err(|_| {
                    Error::invalid(format!(
                        "request {id} is a question: run `ctxfs answer {id} TEXT`"
                    ))
                })?)
            }
            (Decision::Answer(text), Some(schema)) => {
                Verdict::Answered(fit_answer(schema, Some(text))?)
            }
            (Decision::Answer(_), None) => {
                return Err(Error::invalid(format!(
                    "request {id} takes no text: run `ctxfs approve {id}` or `ctxfs deny {id}`"
                )));
            }
        };
        if store.decide(&waiting, &verdict)? { Ok(()) } else { Err(gone()) }
    }
}
