//! A run's calls with their answers, and how far a replay has followed them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::arguments::{are_same, describe};
use crate::call::{DENIED_BY_PERSON, OUTSIDE_A_LIMIT};
use ctxfs_core::action::Exit;
use ctxfs_core::error::Result;
use ctxfs_core::past_run::RunFacts;
use ctxfs_core::record::{
    Approval, ApprovalState, Arguments, Blob, CallResult, Denied, Entry, Output, Record, Run,
};
use ctxfs_core::run::Kind;
use ctxfs_core::wording::count;
use ctxfs_store::Store;

pub struct Recording {
    pub of: RunFacts,
    pub task: Option<String>,
    pub(crate) store: Arc<Store>,
    calls: Vec<RecordedCall>,
    printed: Option<String>,
    progress: Mutex<Progress>,
}

struct RecordedCall {
    path: String,
    arguments: Arguments,
    answer: Answer,
}

#[derive(Clone)]
pub(crate) enum Answer {
    /// A built-in action, which works on the replay's own memory.
    Live,
    Result(RecordedResult),
    Waiting,
    /// By a person, with their reason.
    Denied(Option<String>),
    OverLimit,
}

#[derive(Clone, Default)]
pub(crate) struct RecordedResult {
    pub exit: u8,
    pub status: Option<u16>,
    pub output: Output,
    pub stderr: Option<String>,
    pub error: Option<String>,
}

#[derive(Default)]
struct Progress {
    is_made: Vec<bool>,
    /// All before this are made, or need not be.
    next: usize,
    /// How many of those that count have been made.
    made: usize,
    parting: Option<String>,
    /// How many had been made when one first came out of its turn.
    reordered_after: Option<usize>,
}

impl RecordedCall {
    /// Whether a replay that does not make it has parted from the run. A limit may refuse a call
    /// before the recording is asked.
    fn counts(&self) -> bool {
        !stays_within(&self.path) && !matches!(self.answer, Answer::OverLimit)
    }

    fn is(&self, path: &str, arguments: &Arguments) -> bool {
        self.path == path && are_same(&self.arguments, arguments)
    }
}

fn stays_within(path: &str) -> bool {
    path.starts_with("tools/ctx/") && path != "tools/ctx/ask"
}

impl Recording {
    /// It waits for the store.
    pub fn load(store: Arc<Store>, of: RunFacts) -> Result<Self> {
        let mut reader = Reader::default();
        store.each_step(&of, 0, |step| {
            reader.add(step.entry);
            true
        })?;
        // What a person sent after its end was no answer to it.
        let mut calls = reader.calls;
        calls.truncate(reader.at_end);
        for arguments in calls.iter_mut().map(|call| &mut call.arguments) {
            if let Some(sha256) = arguments.args_sha256.clone() {
                arguments.blob = store.blob_if_kept(&sha256)?.map(|bytes| Blob { sha256, bytes });
            }
        }
        let is_waiting = |call: &RecordedCall| matches!(call.answer, Answer::Waiting);
        let is_settled = |(at, call): (usize, &RecordedCall)| {
            is_waiting(call)
                && calls[at + 1..].iter().any(|later| later.is(&call.path, &call.arguments))
        };
        let mut settled = calls.iter().enumerate().map(is_settled).collect::<Vec<_>>().into_iter();
        calls.retain(|_| settled.next() == Some(false));
        let progress = Progress { is_made: vec![false; calls.len()], ..Progress::default() };
        let printed =
            store.output_if_kept(&reader.output)?.filter(|_| of.mode == Some(Kind::Program));
        let printed = printed.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(Self { of, task: reader.task, store, calls, printed, progress: progress.into() })
    }

    /// Identical calls get their answers in the order in which those were recorded.
    pub(crate) fn answer(&self, path: &str, arguments: &Arguments) -> Result<Answer, String> {
        let arguments = &self.store.as_recorded(&self.of.agent, arguments);
        let mut progress = self.progress.lock();
        let from = if stays_within(path) { 0 } else { progress.next };
        let is_open = |at: &usize| {
            !progress.is_made[*at] || matches!(self.calls[*at].answer, Answer::Waiting)
        };
        let mut order = (from..self.calls.len()).chain(0..from);
        let Some(found) = order.find(|at| is_open(at) && self.calls[*at].is(path, arguments))
        else {
            if stays_within(path) {
                return Ok(Answer::Live);
            }
            let parting = self.parting(&progress, &format!("called {}", describe(path, arguments)));
            progress.parting.get_or_insert(parting);
            return Err(format!(
                "{path}: this is a replay, and run {} did not make this call, or not this often; nothing was sent.",
                self.of.run
            ));
        };
        if self.calls[found].counts() && !progress.is_made[found] {
            if self.expected(&progress) != Some(found) {
                let made = progress.made;
                progress.reordered_after.get_or_insert(made);
            }
            progress.made += 1;
        }
        progress.is_made[found] = true;
        progress.next = self.expected(&progress).unwrap_or(self.calls.len());
        Ok(self.calls[found].answer.clone())
    }

    /// Gives what to tell the caller.
    pub(crate) fn lacks_result(&self, path: &str) -> String {
        let why =
            format!("the history has not kept the result that {path} gave in run {}", self.of.run);
        self.progress.lock().parting.get_or_insert_with(|| why.clone());
        format!("this is a replay, and {why}; nothing was sent.")
    }

    /// Where the two runs parted, or else what to say of them.
    pub fn comparison(&self, exit: Option<u8>, printed: &[u8]) -> Result<String, String> {
        let progress = self.progress.lock();
        if let Some(parting) = &progress.parting {
            return Err(parting.clone());
        }
        if self.expected(&progress).is_some() {
            return Err(self.parting(&progress, "ended"));
        }
        let mut text = format!(
            "the replay made the same {} as run {}",
            count(progress.made, "call"),
            self.of.run
        );
        text.extend(
            progress
                .reordered_after
                .map(|made| format!(", in another order from call {} on", made + 1)),
        );
        if let Some((exit, recorded)) = exit.zip(self.of.exit).filter(|(a, b)| a != b) {
            text += &format!(", but exited {exit} where that exited {recorded}");
        }
        let printed =
            self.store.without_passwords(&self.of.agent, &String::from_utf8_lossy(printed));
        if self.printed.as_ref().is_some_and(|recorded| *recorded != printed) {
            text += &format!(
                "; it printed something else than `ctxfs show {} --output` does",
                self.of.run
            );
        }
        Ok(text)
    }

    fn expected(&self, progress: &Progress) -> Option<usize> {
        (progress.next..self.calls.len())
            .find(|at| !progress.is_made[*at] && self.calls[*at].counts())
    }

    fn parting(&self, progress: &Progress, deed: &str) -> String {
        let recorded = match self.expected(progress).map(|at| &self.calls[at]) {
            Some(call) => format!("called {}", describe(&call.path, &call.arguments)),
            None => "made no more calls".to_owned(),
        };
        let (run, made) = (&self.of.run, count(progress.made, "call"));
        format!(
            "it parted from run {run} after {made}: the replay {deed}, where that run {recorded}"
        )
    }
}

#[derive(Default)]
struct Reader {
    calls: Vec<RecordedCall>,
    task: Option<String>,
    /// By `seq`, the calls that await their results.
    open: HashMap<u64, usize>,
    /// By action, the reason of the last denial.
    reasons: HashMap<String, Option<String>>,
    /// How many calls there were at the run's end.
    at_end: usize,
    output: Output,
}

impl Reader {
    fn add(&mut self, Entry { seq, record, .. }: Entry) {
        let (path, arguments, answer) = match record {
            Record::Run(Run::Start(start)) => {
                self.task = start.task;
                return;
            }
            Record::Run(Run::End(end)) => {
                self.output = end.output;
                self.at_end = self.calls.len();
                return;
            }
            Record::Call(call) if stays_within(&call.path) => {
                (call.path, call.arguments, Answer::Live)
            }
            Record::Call(call) => {
                // It collects what a person sent for it, so that was no call of its own.
                let mut earlier = self.calls.iter_mut().rev().filter(|_| call.replayed);
                if let Some(sent) = earlier.find(|it| it.is(&call.path, &call.arguments)) {
                    sent.answer = Answer::Waiting;
                }
                self.open.insert(seq, self.calls.len());
                let error = Some("the call did not end in the recorded run".to_owned());
                let cut_off = RecordedResult {
                    exit: Exit::Unreachable as u8,
                    error,
                    ..RecordedResult::default()
                };
                (call.path, call.arguments, Answer::Result(cut_off))
            }
            Record::Result(CallResult::Ended {
                call, exit, status, output, stderr, error, ..
            }) => {
                if let Some(at) = self.open.remove(&call) {
                    self.calls[at].answer =
                        Answer::Result(RecordedResult { exit, status, output, stderr, error });
                }
                return;
            }
            Record::Approval(Approval { path, state: ApprovalState::Denied, reason, .. }) => {
                self.reasons.insert(path, reason);
                return;
            }
            Record::Approval(Approval { path, arguments: Some(arguments), .. }) => {
                (path, arguments, Answer::Waiting)
            }
            Record::Denied(Denied::Call { path, arguments: Some(arguments), reason }) => {
                let answer = match &*reason {
                    DENIED_BY_PERSON => Answer::Denied(self.reasons.remove(&path).flatten()),
                    OUTSIDE_A_LIMIT => Answer::OverLimit,
                    _ => return,
                };
                (path, arguments, answer)
            }
            _ => return,
        };
        self.calls.push(RecordedCall { path, arguments, answer });
    }
}
