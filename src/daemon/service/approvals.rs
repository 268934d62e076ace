//! The person's side of the requests and questions that wait.

use std::sync::Arc;

use super::Service;
use ctxfs_core::approval::{Verdict, Waiting};
use ctxfs_core::error::{Error, Result};
use ctxfs_protocol::{Decide, Decision, ListApprovals};
use ctxfs_store::Store;
use ctxfs_vfs::call::fit_answer;

impl Service {
    pub async fn list_approvals(self: &Arc<Self>, _: ListApprovals) -> Result<Vec<Waiting>> {
        self.with_store(Store::waiting).await
    }

    pub async fn decide(self: &Arc<Self>, Decide { id, decision }: Decide) -> Result<()> {
        self.with_store(move |store| decide(store, id, &decision)).await
    }
}

fn decide(store: &Store, id: u64, decision: &Decision) -> Result<()> {
    let gone = || {
        Error::invalid(format!(
            "no request {id} is waiting; `ctxfs approvals` lists those that are"
        ))
    };
    let waiting = store.waiting()?.into_iter().find(|waiting| waiting.id == id).ok_or_else(gone)?;
    let verdict = match (decision, &waiting.question.schema) {
        (Decision::Deny, _) => Verdict::Denied,
        (Decision::Approve, None) => Verdict::Approved,
        (Decision::Approve, Some(schema)) => {
            Verdict::Answered(fit_answer(schema, None).map_err(|_| {
                Error::invalid(format!("request {id} is a question: run `ctxfs answer {id} TEXT`"))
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
