//! The last steps of a call that may go: record it, send it, and record how it ended.

use std::time::{Duration, Instant};

use tracing::Instrument;

use super::ending::{CANCELLED, Ending, Origin};
use super::gate::Gate;
use super::history::{self, unrecorded};
use super::names::{Names, Reserved};
use super::send::{self, Timeout};
use super::serve::{Conversation, Purpose};
use crate::trees::tools::BUILT_IN;
use ctxfs_core::action::{Action, Effect, Exit, Failure, Request};
use ctxfs_core::error::Result;
use ctxfs_core::marks::Marks;
use ctxfs_core::policy::Cap;
use ctxfs_core::record::{self, CallResult, Record, milliseconds};
use ctxfs_core::secret::MASK;
use ctxfs_sources::effect::repeat_advice;

/// The `seq` of a call's record, and whether that would survive a power cut where it has to.
pub struct Recorded(pub u64, pub Result<()>);

pub fn call_record(gate: &Gate, replayed: bool) -> Record {
    let action = gate.action;
    Record::Call(record::Call {
        path: action.path(),
        effect: Some(action.effect),
        origin: Some(action.origin.clone()),
        arguments: gate.recorded_arguments(),
        confirmed: action.needs_confirm(),
        replayed,
    })
}

impl Conversation {
    /// Counts it towards `caps` in the same step.
    pub async fn record_call(
        &mut self,
        gate: &Gate<'_>,
        caps: &[(Cap, bool)],
        replayed: bool,
    ) -> Result<Recorded, Failure> {
        let record = call_record(gate, replayed);
        let must_be_durable = gate.action.effect != Effect::Read && !replayed;
        let caps = caps.to_vec();
        let written = history::write(&self.caller, move |caller| {
            let seq = caller.record_call(record, &caps)?;
            Ok((seq, if must_be_durable { caller.sync_history() } else { Ok(()) }))
        });
        match written.await.map_err(unrecorded)? {
            (Ok(seq), synced) => Ok(Recorded(seq, synced)),
            (Err(used_up), _) => Err(gate.refuse_for_limit(&used_up).await),
        }
    }

    /// Gives the exit code.
    pub async fn perform(
        &mut self,
        gate: &Gate<'_>,
        Recorded(seq, synced): Recorded,
        caps: &[(Cap, bool)],
        request: Box<dyn Request>,
        timeout: Timeout,
    ) -> u8 {
        let Gate { action, call, .. } = *gate;
        let path = action.path();
        tracing::debug!("call {seq} of {}: {path} is recorded, and is being sent", call.agent);
        self.printer.fingerprint.is_private = action.operation.has_private_output();
        self.printer.take_said();
        let marks = gate.note_sending();
        let observer = gate.caller.observer();
        let may_vouch = !marks.of_result.has(Marks::UNTRUSTED) && &*action.source != BUILT_IN;
        let awaited = observer.filter(|_| may_vouch).map(|it| it.provenance.awaiting_result());
        let resource = match &self.purpose {
            Purpose::Browsing(file) => Some(file.as_str()),
            Purpose::Running => None,
        };
        let origin =
            Origin { caller: gate.caller, path: &path, resource, caps, marks: marks.of_result };
        let started = Instant::now();
        let ending = match synced {
            Ok(()) => {
                let sent =
                    send::send(request, origin, timeout, &mut self.channel, &mut self.printer);
                sent.instrument(tracing::debug_span!("call", agent = &*call.agent, seq)).await
            }
            Err(error) => Ending::Answered(Err(unrecorded(error))),
        };
        if let Ending::Answered(Err(failure)) = &ending {
            if !failure.is_unsent {
                origin.mark().await;
            }
            self.failure = Some(failure.clone());
        }
        self.printer.end_stdout();
        self.note_result(gate, seq, &ending, marks);
        drop(awaited);
        // A built-in action may quote memory, of which a purge must leave no copy.
        let stderr = self.printer.take_said().filter(|_| &*action.source != BUILT_IN);
        let (exit, error) = match verdict(ending, action, timeout.limit) {
            (0, _) if self.printer.is_withheld() => (
                Exit::Withheld as u8,
                format!(
                    "{path}: the call was made and succeeded, but its result is withheld: it is \
                     binary and holds a secret, which cannot be masked without corrupting it."
                ),
            ),
            // A file has no stderr on which to say so.
            (0, _) if self.printer.is_partial && self.purpose != Purpose::Running => {
                (Exit::Failed as u8, format!("Run {path} instead."))
            }
            outcome => outcome,
        };
        if self.printer.is_masked() {
            self.printer.say(&format!(
                "note: the result held a secret, which is shown as {MASK}; do not send that back."
            ));
        }
        self.printer.say(&error);

        let ms = milliseconds(started.elapsed());
        tracing::debug!("call {seq} of {}: {path} exited {exit} after {ms} ms", call.agent);
        let record = Record::Result(CallResult::Ended {
            path,
            call: seq,
            effect: Some(action.effect),
            exit,
            status: self.failure.as_ref().and_then(|it| it.status).or(self.printer.status),
            ms,
            output: self.printer.fingerprint.output(),
            stderr,
            error: history::error(&error, self.caller.secrets()),
        });
        if let Err(error) = history::write(&self.caller, |caller| caller.record(record)).await {
            self.printer.say(&format!("warning: the history lacks this call's result: {error}"));
        }
        exit
    }
}

/// The exit code, and what to say about it.
fn verdict(ending: Ending, action: &Action, timeout: Duration) -> (u8, String) {
    let (exit, what) = match ending {
        Ending::Answered(Ok(())) => return (0, String::new()),
        Ending::Answered(Err(failure)) => return (failure.exit as u8, failure.message),
        Ending::Cancelled => (CANCELLED, "was cancelled".to_owned()),
        Ending::Panicked => (Exit::Unreachable as u8, "met a bug in ctxfs".to_owned()),
        Ending::TimedOut if action.operation.is_question() => {
            let Failure { exit, message, .. } = Failure::still_waiting();
            return (exit as u8, message);
        }
        Ending::TimedOut => {
            let flag = Reserved::CallTimeout.flag(&Names::of_action(action));
            (Exit::Unreachable as u8, format!("timed out after {timeout:?} ({flag} allows longer)"))
        }
    };
    (exit, format!("{} {what}. {}", action.path(), repeat_advice(action.effect == Effect::Read)))
}
