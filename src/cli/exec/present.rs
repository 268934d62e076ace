//! Has the daemon dress a line's output for a model.

use std::io::Write;
use std::time::Duration;

use crate::cli::client::Client;
use crate::cli::project::Project;
use crate::daemon::protocol::{FinishedLine, Presented, Request};
use crate::error::{Error, Result};
use crate::harness::capture::{Capture, MAX_OUTPUT_BYTES};
use crate::record::milliseconds;
use crate::run::{CUT_SHORT, Stop};

/// How a line ended.
pub struct Ending {
    pub exit: u8,
    /// What ctxfs has to say about it.
    pub notes: Vec<String>,
}

impl Ending {
    pub fn by_itself(exit: u8) -> Self {
        Self { exit, notes: Vec::new() }
    }

    pub fn noted(exit: u8, note: impl Into<String>) -> Self {
        Self { exit, notes: vec![note.into()] }
    }

    pub fn stopped(stop: &Stop) -> Self {
        Self::noted(stop.cause.exit(), format!("stopped: {}", stop.why))
    }

    pub fn overrun() -> Self {
        let limit = MAX_OUTPUT_BYTES >> 20;
        let advice = "narrow it with head or grep, or send it to a file";
        Self::noted(
            CUT_SHORT,
            format!("stopped: the output passed the limit of {limit} MB; {advice}"),
        )
    }

    fn of(self, line: &str, took: Duration, lengths: [usize; 2]) -> FinishedLine {
        let ms = milliseconds(took);
        FinishedLine { line: line.to_owned(), exit: self.exit, ms, notes: self.notes, lengths }
    }
}

pub struct Presenter(Client);

impl Presenter {
    /// The run's view must be served.
    pub fn of_run(project: &Project, run: &str) -> Result<Self> {
        let ((), daemon) = Client::ask(project, &Request::Present { run: run.to_owned() })?;
        Ok(Self(daemon))
    }

    pub fn present(
        &mut self,
        line: &str,
        mut ending: Ending,
        took: Duration,
        capture: Capture,
    ) -> Result<Presented> {
        let was_overrun = capture.is_overrun;
        let (output, is_overrun) = capture.finish()?;
        if is_overrun && !was_overrun {
            ending.notes.push(format!("output past {} MB was dropped", MAX_OUTPUT_BYTES >> 20));
        }
        let finished = ending.of(line, took, output.each_ref().map(Vec::len));
        let head = serde_json::to_string(&finished).map_err(std::io::Error::from)? + "\n";
        let left = || Error::io("the daemon has stopped");
        for part in [head.as_bytes(), &output[0], &output[1]] {
            self.0.0.get_mut().write_all(part).map_err(|_| left())?;
        }
        self.0.answer()?.ok_or_else(left)
    }
}

/// A result without output, which only the daemon can mask and vet.
pub fn failure(why: &str, took: Duration) -> Presented {
    let text = Ending::noted(CUT_SHORT, why).of("", took, [0, 0]).footer();
    Presented { exit: CUT_SHORT, text, images: Vec::new() }
}

pub fn lost(error: &Error, took: Duration) -> Presented {
    failure(&format!("{error}. The line may have run in part; its output is lost"), took)
}
