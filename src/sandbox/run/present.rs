//! Has the daemon dress a line's output for a model.

use std::time::Duration;

use super::confined::{Granted, Running};
use crate::capture::{Capture, MAX_OUTPUT_BYTES};
use crate::confinement::Stdio;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::record::milliseconds;
use ctxfs_core::run::{CUT_SHORT, Stop};
use ctxfs_protocol::{Client, Connection, FinishedLine, PresentLines, Presented};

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

pub struct Presenter(Connection<PresentLines>);

impl Presenter {
    /// Starts the run. Its presenter comes before its command, which may be over at once.
    pub fn start(client: &Client, granted: Granted, stdio: Stdio) -> Result<(Running, Self)> {
        let view = granted.view;
        let mut presenter = None;
        let run = granted.start_after(stdio, || {
            presenter = Some(Self(client.open(PresentLines { view })?.1));
            Ok(())
        })?;
        Ok((run, presenter.expect("a run that has started was prepared")))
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
        self.0.present(&finished, &output)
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
