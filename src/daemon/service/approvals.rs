//! The person's side of the requests and questions that wait.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Service;
use super::browse::{PATH, patience_for};
use super::configure::Trigger;
use ctxfs_core::approval::{Standing, Verdict, Waiting};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_protocol::{
    Decide, Decision, ListApprovals, ListStanding, OpenLink, Revoke, SendHeld, Sent,
};
use ctxfs_store::{Ruling, Store};
use ctxfs_vfs::call::{self, fit_answer};
use ctxfs_vfs::view::ViewOptions;

const MAX_REASON_BYTES: usize = 2000;
const LONGEST_STANDING: Duration = Duration::from_hours(366 * 24);

impl Service {
    pub async fn list_approvals(self: &Arc<Self>, _: ListApprovals) -> Result<Vec<Waiting>> {
        self.with_store(waiting).await
    }

    pub async fn open_link(
        self: &Arc<Self>,
        OpenLink { id, signature }: OpenLink,
    ) -> Result<Option<Waiting>> {
        self.with_store(move |store| {
            if i64::try_from(id).is_err() || !store.is_invited(id, &signature)? {
                return Ok(None);
            }
            Ok(waiting(store)?.into_iter().find(|request| request.id == id))
        })
        .await
    }

    /// Links to requests begin with `url` until then.
    pub async fn link_to_console_until(&self, url: String, end: impl Future<Output = ()>) {
        let consoles = &self.services.consoles;
        consoles.lock().push(url.clone());
        self.lifecycle.unless_stopped(end).await;
        let mut consoles = consoles.lock();
        if let Some(at) = consoles.iter().position(|other| *other == url) {
            consoles.remove(at);
        }
    }

    pub async fn decide(self: &Arc<Self>, request: Decide) -> Result<Waiting> {
        self.with_store(move |store| decide(store, request)).await
    }

    pub async fn send_held(self: &Arc<Self>, request: SendHeld) -> Result<Sent> {
        let SendHeld { setup, id, lasting, by } = request;
        let ruling = ruling(by, lasting)?;
        let (request, held) =
            self.with_store(move |store| store.held_call(id)).await?.ok_or_else(|| gone(id))?;
        let held = held.ok_or_else(|| no_call(id, "--send"))?;
        let run = request.run.clone();
        let options = move |policy| {
            let options = ViewOptions::new(policy, PATH.into());
            Ok(ViewOptions { run: run.map_or(options.run, Into::into), ..options })
        };
        let patience = patience_for(Path::new(&request.path));
        let unsent = || format!("request {id} was not sent");
        let (view, _) = self
            .open_view(setup, &request.agent, Trigger::Call, patience, options)
            .await
            .context(unsent)?;
        let store = self.services.store.clone();
        let alive = self.lifecycle.count_run();
        // A task of its own, so that nobody's leaving can cut the call off.
        let sending = tokio::spawn(async move {
            let _alive = alive;
            call::send_held(view.caller.clone(), store, (request, held), ruling).await
        });
        let sent = sending
            .await
            .map_err(|error| Error::io(error.to_string()))?
            .context(|| format!("request {id}"))?;
        Ok(Sent {
            exit: sent.exit,
            stdout: String::from_utf8_lossy(&sent.stdout).into_owned(),
            stderr: sent.stderr,
        })
    }

    pub async fn list_standing(self: &Arc<Self>, _: ListStanding) -> Result<Vec<Standing>> {
        self.with_store(Store::standing).await
    }

    pub async fn revoke(self: &Arc<Self>, Revoke { id, by }: Revoke) -> Result<()> {
        self.with_store(move |store| {
            let standing = store.standing()?.into_iter().find(|it| it.id == id).ok_or_else(|| {
                Error::invalid(format!("no approval {id} is standing; `ctxfs approvals --standing` lists those that are"))
            })?;
            let too_late = || Error::invalid(format!("approval {id} has just been used"));
            store.revoke(&standing, &by)?.then_some(()).ok_or_else(too_late)
        })
        .await
    }
}

/// With what the index says of their runs.
pub(super) fn waiting(store: &Store) -> Result<Vec<Waiting>> {
    let mut queue = store.waiting()?;
    // Deciding must not depend on the index, which a full disk stops.
    if !queue.is_empty()
        && let Err(error) = store.index_runs()
    {
        tracing::warn!("cannot index the runs: {error}");
    }
    for request in &mut queue {
        let facts = request.run.as_ref().map(|run| store.run_facts(run)).transpose()?.flatten();
        request.run_ended = facts.as_ref().is_some_and(|facts| !facts.is_live());
        request.task = facts.map(|facts| facts.task);
    }
    Ok(queue)
}

fn decide(store: &Store, Decide { id, decision, by }: Decide) -> Result<Waiting> {
    let request = waiting(store)?.into_iter().find(|it| it.id == id).ok_or_else(|| gone(id))?;
    let lasting = if let Decision::Approve(lasting) = decision { lasting } else { None };
    let verdict = match (decision, &request.question.schema) {
        (Decision::Deny(Some(reason)), _) if reason.len() > MAX_REASON_BYTES => {
            return Err(Error::invalid(format!(
                "a reason holds at most {MAX_REASON_BYTES} bytes; shorten it"
            )));
        }
        (Decision::Deny(reason), _) => Verdict::Denied(
            reason.filter(|it| !it.trim().is_empty()).map(|it| store.secrets().mask(&it)),
        ),
        (Decision::Approve(Some(_)), _) if !request.is_call => return Err(no_call(id, "--for")),
        (Decision::Approve(_), None) => Verdict::Approved,
        (Decision::Approve(_), Some(schema)) => {
            Verdict::Answered(fit_answer(schema, None).map_err(|_| {
                Error::invalid(format!("request {id} is a question: run `ctxfs answer {id} TEXT`"))
            })?)
        }
        (Decision::Answer(text), Some(schema)) => {
            Verdict::Answered(fit_answer(schema, Some(&text))?)
        }
        (Decision::Answer(_), None) => {
            return Err(Error::invalid(format!(
                "request {id} takes no text: run `ctxfs approve {id}` or `ctxfs deny {id}`"
            )));
        }
    };
    if store.decide(&request, &verdict, &ruling(by, lasting)?)? {
        Ok(request)
    } else {
        Err(gone(id))
    }
}

fn ruling(by: String, lasting: Option<Duration>) -> Result<Ruling> {
    if lasting > Some(LONGEST_STANDING) {
        return Err(Error::invalid(
            "--for lasts a year at most; to stop asking for good, change the config",
        ));
    }
    Ok(Ruling { by, until: lasting.and_then(|time| Timestamp::now().checked_add(time).ok()) })
}

fn gone(id: u64) -> Error {
    Error::invalid(format!("no request {id} is waiting; `ctxfs approvals` lists those that are"))
}

fn no_call(id: u64, flag: &str) -> Error {
    Error::invalid(format!(
        "request {id} is no held call, so {flag} does not apply; leave that out"
    ))
}
