//! Dresses what a finished line printed for a model, and records it.

mod clean;
mod hints;
mod outline;
mod stream;

use std::sync::Arc;

use self::stream::Stream;
use super::Service;
use ctxfs_core::action::Exit;
use ctxfs_core::blocking;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::record::{Exec, Record};
use ctxfs_core::run::Kind;
use ctxfs_core::wording::shell_word;
use ctxfs_protocol::{FinishedLine, PresentLines, Presented};
use ctxfs_vfs::call;
use ctxfs_vfs::inspection::{Inspection, Subject};
use ctxfs_vfs::view::{Miss, OpenViews, View};

/// Less is cleaned sooner than it is handed to another thread.
const SMALL_OUTPUT: usize = 16 << 10;

/// It keeps the view, so that the last line can be presented when its sandbox has ended.
pub struct Presenter {
    service: Arc<Service>,
    view: Arc<View>,
}

impl Service {
    pub fn presenter(self: &Arc<Self>, request: PresentLines) -> Result<Presenter> {
        let view = self.views.open_views().into_iter().find(|view| view.id() == request.view);
        let view = view.ok_or_else(|| Error::io("the run has ended"))?;
        Ok(Presenter { service: self.clone(), view })
    }
}

impl Presenter {
    /// `output` is the line's stdout and stderr.
    pub async fn present(&self, line: FinishedLine, output: [Vec<u8>; 2]) -> Result<Presented> {
        present(&self.service, self.view.clone(), line, output).await
    }
}

async fn present(
    service: &Arc<Service>,
    view: Arc<View>,
    mut finished: FinishedLine,
    raw: [Vec<u8>; 2],
) -> Result<Presented> {
    let secrets = view.secrets().clone();
    let make_safe =
        move || Ok([Stream::new(&raw[0], &secrets), Stream::of_errors(&raw[1], &secrets)]);
    let is_small = finished.lengths.iter().sum::<usize>() < SMALL_OUTPUT;
    let [stdout, stderr] = if is_small { make_safe() } else { blocking::run(make_safe).await }?;
    finished.notes.extend(view.notes_on_absent_sources());
    let twin = view.twin_instead_of(stdout.bytes(), matches!(stdout, Stream::Binary(..)));
    let mut images = view.images.take();
    let [stdout, stderr] = match view
        .inspector
        .inspect(Subject::Line(&finished.line), stdout.bytes(), stderr.bytes())
        .await
    {
        Inspection::Pass => [stdout, stderr],
        Inspection::Annotate(note) => {
            finished.notes.push(format!("note: {note}"));
            [stdout, stderr]
        }
        Inspection::Withhold(why) => {
            let exit = std::mem::replace(&mut finished.exit, Exit::Withheld as u8);
            finished
                .notes
                .push(format!("the line ran and exited {exit}, but its result is withheld: {why}"));
            [String::new(), String::new()].map(Stream::Text)
        }
    };
    // Not one whose line was redirected, or withheld.
    images.retain(|(caption, _)| stdout.text().contains(caption));
    let service = service.clone();
    blocking::run(move || {
        let mut text = stream::lay_out(&view, &stdout, &stderr);
        if let Some(twin) = twin {
            text += &format!(
                "[That is the document as it is stored. For its text: cat {}]\n",
                shell_word(&twin.to_string_lossy())
            );
        }
        for name in hints::unknown_commands(&finished.line, stdout.text(), stderr.text()) {
            view.recorder.note_miss(Miss::Command(name.to_owned()));
            text += &hints::hint(&service, &view, name);
        }
        let images = images.into_iter().map(|(_, image)| image).collect();
        Ok(Presented { exit: finished.exit, text: conclude(&view, &finished, text), images })
    })
    .await
}

/// The line has run, so a history that cannot be written is no reason to keep its result back.
fn conclude(view: &View, finished: &FinishedLine, body: String) -> String {
    let text = view.secrets().mask(&(body + &finished.footer()));
    if view.run_state.kind == Some(Kind::Server) {
        let printed = format!("$ {}\n{text}\n", finished.line);
        view.run_state.output.lock().add(printed.as_bytes(), view.secrets());
    }
    let record = Record::Exec(Exec::Line {
        line: finished.line.clone(),
        exit: finished.exit,
        ms: finished.ms,
        output: call::recorded_output(text.as_bytes()),
    });
    if let Err(error) = view.recorder.record(record) {
        tracing::warn!("cannot record a line: {error}");
    }
    text
}
