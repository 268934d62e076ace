//! What a run has printed.

use std::sync::Arc;

use crate::service::Service;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::past_run::RunFacts;
use ctxfs_core::record::{Exec, Record, Run};
use ctxfs_core::run::Kind;
use ctxfs_protocol::{Blob, GetOutput};
use ctxfs_store::Class;
use ctxfs_vfs::transcript::Transcript;

const MAX_LINES: u64 = 10_000;

impl Service {
    pub async fn run_output(self: &Arc<Self>, request: GetOutput) -> Result<Blob> {
        self.blocking(move |service| service.output(&service.find_run(&request.run)?).map(Blob))
            .await
    }

    fn output(&self, facts: &RunFacts) -> Result<Vec<u8>> {
        let store = &self.services.store;
        let run = &facts.run;
        let lacking = |why: &str| Err(Error::invalid(format!("run {run} {why}")));
        match facts.mode {
            None => return lacking("is of a release that kept no output"),
            Some(Kind::Line) => return self.lines(facts),
            Some(_) => {}
        }
        if let Some(view) = self.view_of_run(run).filter(|_| facts.is_live()) {
            return Ok(view.run_state.output.lock().bytes());
        }
        match store.last_step(facts, Class::Run)?.map(|step| step.entry.record) {
            Some(Record::Run(Run::End(end)))
                if end.exit.is_none() && end.output == Default::default() =>
            {
                lacking("was cut off, and no output of it is kept")
            }
            Some(Record::Run(Run::End(end))) => match store.output_if_kept(&end.output)? {
                Some(output) => Ok(output),
                None => lacking(
                    "printed something that was dropped, or that its agent's quota had no room for",
                ),
            },
            _ => lacking(
                "is going on elsewhere, or is just ending; its output is kept when it has ended",
            ),
        }
    }

    /// Those of `ctxfs exec`, as their caller saw them.
    fn lines(&self, facts: &RunFacts) -> Result<Vec<u8>> {
        let store = &self.services.store;
        let mut transcript = Transcript::default();
        let mut print = |bytes: &[u8]| transcript.add(bytes, store.secrets());
        let (steps, count) = store.steps_of(facts, Class::Line, MAX_LINES)?;
        let more = count - steps.len();
        for step in steps {
            if let Record::Exec(Exec::Line { line, output, .. }) = step.entry.record {
                print(format!("$ {line}\n").as_bytes());
                print(
                    store
                        .output_if_kept(&output)?
                        .as_deref()
                        .unwrap_or(b"[ctxfs: its output is not kept]"),
                );
                print(b"\n");
            }
        }
        if more > 0 {
            print(
                format!("[ctxfs: {more} more lines are in `ctxfs history --run {}`]\n", facts.run)
                    .as_bytes(),
            );
        }
        transcript.finish();
        Ok(transcript.bytes())
    }
}
