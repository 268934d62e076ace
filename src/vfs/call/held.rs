//! A call's result, held back until the `inspect` command has seen it.

use std::path::PathBuf;

use super::channel::Channel;
use super::ending::{Ending, Origin};
use super::history;
use super::printer::{CHUNK, Print, Printer};
use crate::inspection::{Inspection, MAX_MIB, Subject};
use ctxfs_core::action::{Exit, Failure};

const UNCERTAIN: &str = "was made and may have taken effect";

#[derive(Default)]
pub struct Held {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    /// Each under its path in the pad.
    files: Vec<(PathBuf, Vec<u8>)>,
    bytes: usize,
    notes: Vec<String>,
    objection: Option<String>,
}

impl Held {
    pub fn stdout(&mut self, bytes: &[u8]) {
        if self.fits(bytes) {
            self.stdout.extend_from_slice(bytes);
        }
    }

    pub fn stderr(&mut self, bytes: &[u8]) {
        if self.fits(bytes) {
            self.stderr.extend_from_slice(bytes);
        }
    }

    pub fn file(&mut self, path: PathBuf, bytes: Vec<u8>) {
        if self.fits(&bytes) {
            self.files.push((path, bytes));
        }
    }

    fn fits(&mut self, bytes: &[u8]) -> bool {
        self.bytes += bytes.len();
        if self.is_overfull() {
            self.heed(Inspection::too_large());
        }
        !self.is_withheld()
    }

    pub fn is_overfull(&self) -> bool {
        self.bytes > MAX_MIB << 20
    }

    pub fn is_withheld(&self) -> bool {
        self.objection.is_some()
    }

    /// An objection to one part withholds them all.
    pub fn heed(&mut self, inspection: Inspection) {
        match inspection {
            Inspection::Annotate(note) if !self.notes.contains(&note) => self.notes.push(note),
            Inspection::Withhold(why) => _ = self.objection.get_or_insert(why),
            _ => {}
        }
    }

    /// Prints the result if it passes, and gives how the call ends after all.
    pub async fn release(
        mut self,
        ending: Ending,
        origin: Origin<'_>,
        channel: &mut Channel,
        printer: &mut Printer,
    ) -> Ending {
        let (error, how) = match &ending {
            Ending::Cancelled => return ending,
            Ending::Answered(Ok(())) => ("", "was made and succeeded"),
            Ending::Answered(Err(failure)) if failure.exit == Exit::Failed => {
                (&*failure.message, "was made and failed")
            }
            Ending::Answered(Err(failure)) => (&*failure.message, UNCERTAIN),
            Ending::TimedOut | Ending::Panicked => ("", UNCERTAIN),
        };
        tokio::select! {
            biased;
            () = channel.incoming.closed() => return Ending::Cancelled,
            () = self.inspect(origin, error) => {}
        }
        if let Some(why) = self.objection {
            let message = format!(
                "{}: the call {how}, but its result is withheld: {why}\n\
                 Do not repeat it just to see the result.",
                origin.path
            );
            return Ending::Answered(Err(Failure::new(Exit::Withheld, message)));
        }
        for (path, bytes) in self.files {
            let saved = history::write(origin.caller, move |it| it.save_in_pad(&path, &bytes));
            if let Err(error) = saved.await {
                printer.say(&format!("a file of the result cannot be saved in the pad: {error}"));
            }
        }
        let streams: [(_, Print); 2] =
            [(self.stdout, Printer::stdout), (self.stderr, Printer::stderr)];
        for (bytes, print) in streams {
            for chunk in bytes.chunks(CHUNK) {
                // The last chunk stays queued, to leave once the result is recorded.
                if channel.outgoing.flush().await.is_err() {
                    return Ending::Cancelled;
                }
                print(printer, chunk);
                channel.outgoing.queue_frames(&printer.take_frames());
            }
        }
        self.notes.iter().for_each(|note| printer.say(&format!("note: {note}")));
        ending
    }

    async fn inspect(&mut self, origin: Origin<'_>, error: &str) {
        let Origin { caller, path, resource, .. } = origin;
        if !self.is_withheld() {
            let subject = resource.map_or(Subject::Action(path), Subject::Resource);
            let stderr = [&self.stderr, error.as_bytes()].concat();
            self.heed(caller.verdict_on(subject, &self.stdout, &stderr).await);
        }
        for index in 0..self.files.len() {
            if !self.is_withheld() {
                self.heed(caller.verdict_on(Subject::File(path), &self.files[index].1, b"").await);
            }
        }
    }
}
