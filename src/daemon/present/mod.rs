//! Dresses what a finished line printed for a model, and records it.

mod clean;
mod hints;
mod stream;

use std::sync::Arc;

use tokio::io::AsyncReadExt;

use self::stream::Stream;
use super::Daemon;
use super::control::Client;
use super::protocol::{FinishedLine, Presented};
use crate::action::Exit;
use crate::blocking;
use crate::call::{self, Caller};
use crate::error::{Error, Result};
use crate::inspection::{Inspection, Subject};
use crate::record::{Exec, Record};
use crate::view::{Miss, View};

/// Less is cleaned sooner than it is handed to another thread.
const SMALL_OUTPUT: usize = 16 << 10;

impl Daemon {
    /// It keeps the view, so that the last line can be presented when its sandbox has ended.
    pub(super) async fn present_lines(&self, run: &str, mut client: Client) -> Result<()> {
        let Some(view) = self.view_of_run(run) else {
            return client.refuse(Error::io("the run has ended")).await;
        };
        client.answer(Ok(())).await?;
        while let Ok(finished) = client.message::<FinishedLine>(&mut Vec::new()).await {
            let mut raw = finished.lengths.map(|length| vec![0; length]);
            for stream in &mut raw {
                client.0.read_exact(stream).await?;
            }
            client.answer(present(view.clone(), finished, raw).await).await?;
        }
        Ok(())
    }
}

async fn present(
    view: Arc<View>,
    mut finished: FinishedLine,
    raw: [Vec<u8>; 2],
) -> Result<Presented> {
    let secrets = view.secrets().clone();
    let make_safe =
        move || Ok([Stream::new(&raw[0], &secrets), Stream::of_errors(&raw[1], &secrets)]);
    let is_small = finished.lengths.iter().sum::<usize>() < SMALL_OUTPUT;
    let [stdout, stderr] = if is_small { make_safe() } else { blocking::run(make_safe).await }?;
    let mut images = view.images.take();
    let [stdout, stderr] =
        match view.inspect(Subject::Line(&finished.line), stdout.bytes(), stderr.bytes()).await {
            Inspection::Pass => [stdout, stderr],
            Inspection::Annotate(note) => {
                finished.notes.push(format!("note: {note}"));
                [stdout, stderr]
            }
            Inspection::Withhold(why) => {
                let exit = std::mem::replace(&mut finished.exit, Exit::Withheld as u8);
                finished.notes.push(format!(
                    "the line ran and exited {exit}, but its result is withheld: {why}"
                ));
                [String::new(), String::new()].map(Stream::Text)
            }
        };
    // Not one whose line was redirected, or withheld.
    images.retain(|(caption, _)| stdout.text().contains(caption));
    blocking::run(move || {
        let mut text = stream::lay_out(&view, &stdout, &stderr);
        for name in hints::unknown_commands(&finished.line, stdout.text(), stderr.text()) {
            view.recorder.note_miss(Miss::Command(name.to_owned()));
            text += &hints::hint(&view, name);
        }
        let images = images.into_iter().map(|(_, image)| image).collect();
        Ok(Presented { exit: finished.exit, text: conclude(&view, &finished, text), images })
    })
    .await
}

/// The line has run, so a history that cannot be written is no reason to keep its result back.
fn conclude(view: &View, finished: &FinishedLine, body: String) -> String {
    let text = view.secrets().mask(&(body + &finished.footer()));
    let record = Record::Exec(Exec::Line {
        line: finished.line.clone(),
        exit: finished.exit,
        ms: finished.ms,
        output: call::recorded_output(text.as_bytes()),
    });
    if let Err(error) = view.record(record) {
        tracing::warn!("cannot record a line: {error}");
    }
    text
}
