//! Sends a request and streams its answer, until it ends, times out or the caller leaves.

use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::FutureExt;
use sha2::{Digest, Sha256};
use tokio::sync::{mpsc, watch};

use super::channel::{Channel, Outgoing};
use super::ending::{Ending, Origin};
use super::held::Held;
use super::history;
use super::printer::{CHUNK, Print, Printer};
use crate::inspection::Subject;
use ctxfs_core::action::{Action, Exit, Failure, Output, Request};
use ctxfs_core::approval::{ApprovalRequest, MAX_QUESTION_KIB, Question, Verdict};
use ctxfs_core::record::{Denied, Record, hex};
use ctxfs_core::wording::brief;

/// How many chunks may wait for a slow caller before the source has to.
const BACKLOG: usize = 4;
const QUESTION_LIFETIME: Duration = Duration::from_secs(10 * 60);
const MAX_REPORT_BYTES: usize = 200;
const MAX_SAVED_NAME_BYTES: usize = 100;

#[derive(Clone, Copy)]
pub struct Timeout {
    pub limit: Duration,
    /// Whether it starts anew whenever a long transfer gets on.
    pub is_renewable: bool,
}

/// What the source does to the timeout.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TimerState {
    Working,
    /// Time spent waiting for a person, or for the caller to read, does not count.
    Waiting,
    /// More has come than can be held back, so the rest is not waited for.
    Overflowing,
}

/// Stops the timeout's clock for as long as it lives.
struct Pause<'a>(&'a watch::Sender<TimerState>);

impl<'a> Pause<'a> {
    fn new(timer: &'a watch::Sender<TimerState>) -> Self {
        timer.send_replace(TimerState::Waiting);
        Self(timer)
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.send_replace(TimerState::Working);
    }
}

impl Timeout {
    /// `given` is the call's own.
    pub fn of(action: &Action, given: Option<Duration>) -> Self {
        Self { limit: given.unwrap_or(action.timeout), is_renewable: given.is_none() }
    }

    async fn run_out(self, mut timer: watch::Receiver<TimerState>) {
        let mut left = self.limit;
        let mut was = TimerState::Working;
        loop {
            let since = Instant::now();
            let changed = match was {
                TimerState::Overflowing => return,
                TimerState::Waiting => Ok(timer.changed().await),
                TimerState::Working => tokio::time::timeout(left, timer.changed()).await,
            };
            let Ok(Ok(())) = changed else { return };
            if was == TimerState::Working && !self.is_renewable {
                left = left.saturating_sub(since.elapsed());
            }
            was = *timer.borrow_and_update();
        }
    }
}

/// What is printed in the request's last step stays queued, to leave together with the exit code.
pub async fn send(
    request: Box<dyn Request>,
    origin: Origin<'_>,
    timeout: Timeout,
    channel: &mut Channel,
    printer: &mut Printer,
) -> Ending {
    let (sender, mut backlog) = mpsc::channel(BACKLOG);
    let (timer, timer_changes) = watch::channel(TimerState::Working);
    let held = origin.caller.holds_results_back().then(Held::default);
    let mut output = Streaming { origin, printer, sender, timer, held };
    let ending = tokio::select! {
        biased;
        () = channel.incoming.closed() => Ending::Cancelled,
        outcome = AssertUnwindSafe(request.send(&mut output)).catch_unwind() => {
            outcome.map_or(Ending::Panicked, Ending::Answered)
        }
        () = timeout.run_out(timer_changes) => Ending::TimedOut,
        () = forward(&mut backlog, &mut channel.outgoing) => Ending::Cancelled,
    };
    while let Ok(frames) = backlog.try_recv() {
        channel.outgoing.queue_frames(&frames);
    }
    match output.held {
        Some(held) => held.release(ending, origin, channel, output.printer).await,
        None => ending,
    }
}

/// Returns when the caller can no longer be written to.
async fn forward(backlog: &mut mpsc::Receiver<Vec<u8>>, outgoing: &mut Outgoing) {
    while let Some(frames) = backlog.recv().await {
        outgoing.queue_frames(&frames);
        if outgoing.flush().await.is_err() {
            return;
        }
    }
}

struct Streaming<'a> {
    printer: &'a mut Printer,
    sender: mpsc::Sender<Vec<u8>>,
    origin: Origin<'a>,
    timer: watch::Sender<TimerState>,
    held: Option<Held>,
}

impl Streaming<'_> {
    async fn mark_for(&mut self, shown: &[u8]) {
        if !shown.is_empty() {
            self.origin.mark().await;
        }
    }

    /// Does not return once too much is held: the call is cut off here.
    async fn stop_if_overfull(&mut self) {
        if self.held.as_ref().is_some_and(Held::is_overfull) {
            self.timer.send_replace(TimerState::Overflowing);
            std::future::pending::<()>().await;
        }
    }

    async fn print(&mut self, bytes: &[u8], to: Print) {
        for chunk in bytes.chunks(CHUNK) {
            // The permit comes first, so that a timeout cannot lose bytes that were counted as printed.
            let pause = (self.sender.capacity() == 0).then(|| Pause::new(&self.timer));
            let Ok(permit) = self.sender.reserve().await else { return };
            drop(pause);
            to(self.printer, chunk);
            permit.send(self.printer.take_frames());
        }
    }
}

#[async_trait]
impl Output for Streaming<'_> {
    async fn stdout(&mut self, bytes: &[u8]) {
        self.mark_for(bytes).await;
        let Some(held) = &mut self.held else { return self.print(bytes, Printer::stdout).await };
        held.stdout(bytes);
        self.stop_if_overfull().await;
    }

    async fn stderr(&mut self, bytes: &[u8]) {
        self.mark_for(bytes).await;
        let Some(held) = &mut self.held else { return self.print(bytes, Printer::stderr).await };
        held.stderr(bytes);
        self.stop_if_overfull().await;
    }

    fn progress(&mut self) {
        self.timer.send_replace(TimerState::Working);
    }

    fn status(&mut self, status: u16) {
        // Paging may end by asking for a page that is not there.
        if status < 400 || self.printer.status.is_none() {
            self.printer.status = Some(status);
        }
    }

    async fn next_page(&mut self) -> Result<(), Failure> {
        let caps = self.origin.caps.to_vec();
        let path = self.origin.path.to_owned();
        if caps.is_empty() {
            return Ok(());
        }
        let counted = history::write(self.origin.caller, move |caller| {
            let Err(used_up) = caller.count_call(&caps)? else { return Ok(Ok(())) };
            caller.record(Record::Denied(Denied::Call {
                path: path.clone(),
                arguments: None,
                reason: "a page outside a limit".to_owned(),
            }))?;
            let message =
                format!("the next page of {path} is outside this agent's limits: {used_up}.");
            Ok(Err(Failure::new(Exit::Refused, message)))
        });
        counted.await.map_err(history::unrecorded)?
    }

    async fn partial(&mut self, line: &str) {
        self.printer.is_partial = true;
        self.stderr(format!("note: {line}\n").as_bytes()).await;
    }

    fn masked(&self, text: &str) -> String {
        self.origin.caller.secrets().mask(text)
    }

    async fn report(&mut self, line: &str) {
        if self.printer.stderr_is_terminal {
            self.stderr(format!("{}\n", brief(line, MAX_REPORT_BYTES)).as_bytes()).await;
        }
    }

    async fn save(&mut self, name: &str, bytes: &[u8]) -> Result<PathBuf, Failure> {
        self.origin.mark().await;
        let secrets = self.origin.caller.secrets();
        let masked = secrets.mask_if_text(bytes).ok_or_else(|| {
            Failure::new(
                Exit::Withheld,
                format!("{name:?} is binary and holds a secret, so it is withheld"),
            )
        })?;
        self.printer.saved_masked_file |= masked != bytes;
        let bytes = masked;
        let name = secrets
            .mask(name)
            .replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
        let name = &name[name.len().saturating_sub(MAX_SAVED_NAME_BYTES)..];
        let path =
            Path::new("results").join(format!("{}-{name}", hex(&Sha256::digest(&bytes)[..6])));
        let shown = self.mount_path().join("pad").join(&path);
        if let Some(held) = &mut self.held {
            held.file(path, bytes);
            self.stop_if_overfull().await;
            return Ok(shown);
        }
        let saved =
            history::write(self.origin.caller, move |caller| caller.save_in_pad(&path, &bytes))
                .await;
        saved.map(|()| shown).map_err(|error| {
            Failure::new(
                Exit::Failed,
                format!("the call was made, but its result cannot be saved in the pad: {error}"),
            )
        })
    }

    async fn ask(&mut self, question: Question) -> Verdict {
        let Origin { caller, path, .. } = self.origin;
        let Question { text, schema } = question;
        if text.len() + schema.as_ref().map_or(0, |it| it.to_string().len())
            > MAX_QUESTION_KIB << 10
        {
            let why = format!("cannot ask a person: the question is over {MAX_QUESTION_KIB} KiB\n");
            self.stderr(why.as_bytes()).await;
            return Verdict::Unanswered;
        }
        let secrets = caller.secrets();
        let question = Question {
            text: secrets.mask(&text),
            schema: schema.map(|schema| secrets.mask_json(&schema)),
        };
        if let Some(held) = &mut self.held {
            let text = question.text.as_bytes();
            held.heed(caller.verdict_on(Subject::Question(path), text, b"").await);
            if held.is_withheld() {
                return Verdict::Unanswered;
            }
        }
        let lifetime = QUESTION_LIFETIME;
        let wait = QUESTION_LIFETIME;
        let waiting = b"Waiting for a person, who finds the question with `ctxfs approvals`.\n";
        self.print(waiting, Printer::stderr).await;
        let pause = Pause::new(&self.timer);
        let verdict = caller
            .consult(ApprovalRequest {
                path: path.into(),
                question,
                lifetime,
                wait,
                identity: None,
                is_private: false,
                call: None,
            })
            .await;
        drop(pause);
        if let Err(error) = &verdict {
            self.stderr(format!("cannot ask a person: {error}\n").as_bytes()).await;
        }
        verdict.unwrap_or(Verdict::Unanswered)
    }

    fn mount_path(&self) -> &Path {
        self.origin.caller.mount_path()
    }
}
