//! What stands between a valid call and its sending: grants, limits, the guard, `--confirm` and
//! a person.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::caller::Caller;
use super::{history, limits, passwords, unattended};
use crate::guard::Case;
use ctxfs_core::action::{Action, Call, Effect, Exit, Failure, Request};
use ctxfs_core::approval::{
    self, ApprovalRequest, CodeCheck, HeldCall, MAX_QUESTION_KIB, MAX_WAIT, Question, SentCall,
    Verdict,
};
use ctxfs_core::blocking;
use ctxfs_core::policy::{Cap, Terms};
use ctxfs_core::record::{Arguments, Denied, Record};
use ctxfs_core::wording::{brief, printable};

const MAX_REASONS_BYTES: usize = 1000;
/// The reasons in the records of two kinds of refusal.
pub const DENIED_BY_PERSON: &str = "denied by a person";
pub const OUTSIDE_A_LIMIT: &str = "outside a limit";

pub struct Gate<'a> {
    pub caller: &'a Arc<dyn Caller>,
    pub action: &'a Action,
    pub call: &'a Call,
    /// The size of the request.
    pub bytes: usize,
}

/// How a person has agreed to a call.
pub enum Consent {
    Approved,
    /// By a standing approval, which covers only the rules that held it.
    Waived,
    Sent(SentCall),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Sent {
    No,
    ForOtherTask,
    ForThisTask,
}

/// Why a call waits for a person.
pub struct Hold {
    /// The same for like calls.
    pub rule: String,
    pub why: String,
}

impl Hold {
    pub fn plain(why: &str) -> Self {
        Self { rule: why.to_owned(), why: why.to_owned() }
    }
}

pub fn reasons(holds: &[Hold]) -> String {
    let whys: Vec<_> = holds.iter().map(|hold| &*hold.why).collect();
    brief(&whys.join("; "), MAX_REASONS_BYTES)
}

/// Why a person has to agree to a call, or else why a limit refuses it. It leaves caps aside.
pub fn judge_terms(action: &Action, call: &Call) -> Result<Vec<Hold>, String> {
    let Some((original, terms)) = action.operation.narrows() else { return Ok(Vec::new()) };
    let breaches = limits::breaches(original, terms, call);
    let (asking, refusing): (Vec<_>, Vec<_>) = breaches.into_iter().partition(|it| it.asks);
    if !refusing.is_empty() {
        return Err(refusing.into_iter().map(|breach| breach.why).collect::<Vec<_>>().join("; "));
    }
    let always = terms.ask.then(|| Hold::plain("this action always needs approval"));
    let asking = asking.into_iter().map(|it| Hold { rule: it.rule, why: it.why });
    Ok(always.into_iter().chain(asking).collect())
}

impl Gate<'_> {
    /// Refuses what no person could allow. Gives the reasons, if any, why one has to agree.
    pub async fn admit(&self) -> Result<Vec<Hold>, Failure> {
        let path = self.action.path();
        if self.call.options.select.is_some() && !self.caller.may_select(&path) {
            let message = format!(
                "this agent may not use --select on {path}; nothing was sent. Leave it out, or ask \
                 the operator for the `select` grant."
            );
            return Err(self.refuse("needs the select grant", &message).await);
        }
        match judge_terms(self.action, self.call) {
            Ok(holds) => Ok(holds),
            Err(why) => Err(self.refuse_for_limit(&why).await),
        }
    }

    /// The same for the guard, which refuses nothing.
    pub async fn check_guard(&self) -> Result<Vec<Hold>, Failure> {
        let observer = self.caller.observer().filter(|_| self.caller.recording().is_none());
        let Some(observer) = observer else { return Ok(Vec::new()) };
        let case = blocking::if_large(self.bytes, || {
            Case::of_call(self.action, self.call, observer.policy().guard(), observer.marks())
        });
        let holds = observer.holds(case).await;
        holds.map_err(|error| {
            Failure::unsent(Exit::Unreachable, format!("the guard failed: {error}"))
        })
    }

    /// The same for caps, so that nobody is asked in vain. They count when the call is recorded.
    pub async fn check_caps(&self) -> Result<Vec<Hold>, Failure> {
        let mut holds = Vec::new();
        for (cap, asks) in Vec::from_iter(caps_of(self.action)) {
            let asked = cap.clone();
            let left = history::write(self.caller, move |caller| caller.calls_left(&asked));
            let left = left.await.map_err(history::unrecorded)?;
            match (left.calls, asks) {
                (0, true) => holds.push(Hold { rule: rule_of(cap), why: left.used_up(cap) }),
                (0, false) => return Err(self.refuse_for_limit(&left.used_up(cap)).await),
                _ => {}
            }
        }
        Ok(holds)
    }

    /// Each cap that the call counts towards, and whether it may refuse the call. A person has
    /// approved this very call, or else waived the rules of `holds`.
    pub fn caps(&self, is_approved: bool, holds: &[Hold]) -> Vec<(Cap, bool)> {
        let is_waived = |cap| is_approved || holds.iter().any(|hold| hold.rule == rule_of(cap));
        caps_of(self.action).map(|(cap, asks)| (cap.clone(), !(asks && is_waived(cap)))).collect()
    }

    /// Whether a person has sent this very request already, in which case it must not leave again
    /// unasked.
    pub async fn was_sent(&self, request: &mut Box<dyn Request>) -> Result<Sent, Failure> {
        if self.action.effect == Effect::Read {
            return Ok(Sent::No);
        }
        let path = self.action.path();
        let sent = history::write(self.caller, move |caller| caller.sent_for(&path));
        let sent = sent.await.map_err(history::unrecorded)?;
        if sent.is_empty() {
            return Ok(Sent::No);
        }
        let (identity, task) = (self.identity(&request.preview()), self.caller.task());
        let twins = sent.iter().filter(|(other, _)| *other == identity);
        let kinds = twins.map(|(_, call)| match call.is_for_other_task(task.as_deref()) {
            true => Sent::ForOtherTask,
            false => Sent::ForThisTask,
        });
        Ok(kinds.max().unwrap_or(Sent::No))
    }

    /// Has a code decide this very request, which must be waiting.
    pub async fn offer_code(&self, preview: &str, code: String) -> Result<(), Failure> {
        let identity = self.identity(preview);
        let check = history::write(self.caller, move |caller| caller.check_code(&identity, &code));
        let (reason, why) = match check.await.map_err(history::unrecorded)? {
            CodeCheck::Decided => return Ok(()),
            CodeCheck::Wrong(left) => {
                ("a wrong approval code", format!("that is not the code of this request; after {left} more like it, the request is denied"))
            }
            CodeCheck::NoRequest => {
                ("a code without a request", "no identical request awaits a code; make the call without one, and then ask for its code".into())
            }
            CodeCheck::Barred => {
                ("too many approval codes", "this agent has given too many wrong codes today, so a person has to approve it another way".into())
            }
        };
        Err(self.refuse(reason, &format!("{}: {why}; nothing was sent.", self.action.path())).await)
    }

    /// Returns once a person has agreed to this request.
    pub async fn await_approval(
        &self,
        preview: String,
        holds: &[Hold],
        timeout: Option<Duration>,
    ) -> Result<Consent, Failure> {
        let path = self.action.path();
        if preview.len() > MAX_QUESTION_KIB << 10 {
            let why =
                format!("a request for a person's approval holds at most {MAX_QUESTION_KIB} KiB");
            return Err(self.refuse_for_limit(&why).await);
        }
        // First, since it keeps the call's passwords out of the question's record.
        let arguments = self.recorded_arguments();
        let pages = if self.call.options.all_pages { "It goes on to every page.\n" } else { "" };
        let reasons = reasons(holds);
        let text = format!("Asked because {reasons}.\n{pages}\n{}", preview.trim_end_matches('\n'));
        let question = Question { text: self.caller.secrets().mask(&text), schema: None };
        let mut rules: Vec<_> =
            holds.iter().map(|it| self.caller.secrets().mask(&it.rule)).collect();
        rules.sort();
        rules.dedup();
        let call = HeldCall {
            rules,
            words: unattended::words(self),
            request: unattended::keep(self, self.identity(&preview), timeout),
            task: self.caller.task(),
            arguments,
        };
        let wait = timeout.unwrap_or(MAX_WAIT);
        let request = ApprovalRequest {
            is_private: !self.action.operation.private_arguments().is_empty(),
            call: Some(call),
            ..ApprovalRequest::lasting(&path, question, self.essence(&preview), wait)
        };
        let verdict = self.caller.consult(request).await;
        if let (Ok(Verdict::Approved | Verdict::Sent(_)), Some(observer)) =
            (&verdict, self.caller.observer())
            && observer.is_guarded()
        {
            let policy = observer.policy();
            observer.provenance.seen.note_approval(
                self.action,
                self.call,
                policy.guard(),
                observer.marks(),
            );
        }
        match verdict {
            Ok(Verdict::Sent(sent)) => Ok(Consent::Sent(sent)),
            Ok(Verdict::Approved) if self.has_same_terms() => Ok(Consent::Approved),
            Ok(Verdict::Waived) if self.has_same_terms() => Ok(Consent::Waived),
            Ok(Verdict::Approved | Verdict::Waived) => {
                let message = format!("the grants changed while {path} waited; nothing was sent.");
                Err(self.refuse("the grants changed", &message).await)
            }
            Ok(Verdict::Unanswered) => Err(Failure::still_waiting()),
            Ok(Verdict::Denied(Some(reason))) if reason == approval::WRONG_CODES => {
                let message =
                    format!("this call of {path} is denied, as {reason}; nothing was sent.");
                Err(self.refuse(&reason, &message).await)
            }
            Ok(Verdict::Denied(reason)) => Err(self.refuse_for_person(reason.as_deref()).await),
            Ok(Verdict::Answered(_)) => Err(self.refuse_for_person(None).await),
            Err(error) => {
                let message = format!("cannot ask a person: {error}; nothing was sent.");
                Err(self.refuse("cannot ask a person", &message).await)
            }
        }
    }

    pub async fn refuse_for_person(&self, reason: Option<&str>) -> Failure {
        let mut message =
            format!("a person denied this call of {}; nothing was sent.", self.action.path());
        message.extend(reason.map(|reason| format!("\nTheir reason: {reason}")));
        self.refuse(DENIED_BY_PERSON, &message).await
    }

    pub fn identity(&self, preview: &str) -> String {
        approval::identity(&self.action.path(), self.essence(preview))
    }

    /// An upload's label holds the hash of its content. Of the preview, only the line that says
    /// where it goes counts, since a boundary or a generated key differs each time.
    fn essence(&self, preview: &str) -> serde_json::Value {
        let Call { args, options, uploads, .. } = self.call;
        let mut uploads: Vec<_> = uploads.keys().collect();
        uploads.sort();
        json!([self.action.origin, preview.lines().next(), args, options, uploads])
    }

    fn has_same_terms(&self) -> bool {
        let path = self.action.path();
        self.caller.action(&path).is_some_and(|now| terms(&now) == terms(self.action))
            && (self.call.options.select.is_none() || self.caller.may_select(&path))
    }

    pub fn recorded_arguments(&self) -> Arguments {
        blocking::if_large(self.bytes, || {
            let call = passwords::recordable(&**self.caller, self.action, self.call);
            history::arguments(&call, self.caller.secrets())
        })
    }

    pub async fn refuse_for_limit(&self, why: &str) -> Failure {
        let why = brief(why, MAX_REASONS_BYTES);
        let path = self.action.path();
        let message = format!("{path} is outside this agent's limits; nothing was sent.\n  {why}");
        self.refuse(OUTSIDE_A_LIMIT, &message).await
    }

    pub async fn refuse(&self, reason: &str, message: &str) -> Failure {
        let path = self.action.path();
        tracing::debug!("{path} is refused to {}: {reason}", self.call.agent);
        let record = Record::Denied(Denied::Call {
            path: path.clone(),
            arguments: Some(self.recorded_arguments()),
            reason: reason.to_owned(),
        });
        if let Err(error) = history::write(self.caller, |caller| caller.record(record)).await {
            tracing::warn!("cannot record the refusal of {path}: {error}");
        }
        Failure::new(Exit::Refused, printable(message))
    }
}

/// Each with whether a call over it waits for a person.
pub fn caps_of(action: &Action) -> impl Iterator<Item = (&Cap, bool)> {
    let limits = terms(action).into_iter().flat_map(|terms| &terms.limits);
    limits.flat_map(|limit| limit.caps.iter().map(|cap| (cap, limit.asks)))
}

fn rule_of(cap: &Cap) -> String {
    format!("{} {}", cap.name, cap.tally)
}

fn terms(action: &Action) -> Option<&Terms> {
    action.operation.narrows().map(|(_, terms)| terms)
}
