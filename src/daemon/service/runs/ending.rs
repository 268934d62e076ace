//! What follows a run: its outcome, its episode, and for one that failed a report and a notice.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::activity::RunRecords;
use super::episode::{Episode, Outcome, quoted};
use crate::service::redact::REPORTS;
use ctxfs_core::error::Result;
use ctxfs_core::record::{self, Output, Record, Run, RunEnd, milliseconds};
use ctxfs_core::run::{CUT_SHORT, Conclusion, Kind, RunSummary, Stop};
use ctxfs_core::wording::{printable, shell_word};
use ctxfs_store::Session;
use ctxfs_vfs::call::recorded_output;
use ctxfs_vfs::replay::Replay;
use ctxfs_vfs::view::{EARLIER_WORK, Services, View};

/// For each agent, and of the reports for all together.
const KEPT: usize = 300;
const MAX_RECORDED_CHANGES: usize = 200;
const REPORTED_OUTPUT_BYTES: usize = 8 << 10;

pub struct Ending {
    pub command: Vec<String>,
    pub started: Timestamp,
    pub took: Duration,
    /// The command's own, if the client lived to tell it.
    pub exit: Option<u8>,
    pub summary: Option<RunSummary>,
    /// Set for a run that gets an episode.
    pub records: Option<Arc<Mutex<RunRecords>>>,
    /// Set for a line of one. It rewrites the episode, and nothing else follows it.
    pub session: Option<Session>,
}

impl Ending {
    /// A run that cannot be summed up, as on a full disk, still has its exit code.
    pub fn conclude(mut self, services: &Services, view: &View) -> Result<Conclusion> {
        let printed = {
            let mut transcript = view.run_state.output.lock();
            transcript.finish();
            transcript.bytes()
        };
        let mut outcome = self.outcome(view.run_state.stopped());
        let warnings = view
            .run_state
            .replay
            .iter()
            .flat_map(|it| compare(it, &printed, &mut outcome))
            .collect();
        let exit = outcome.exit.unwrap_or(CUT_SHORT);
        let marks = view.observer.marks();
        let mut conclusion = Conclusion { exit, warnings, marks, ..Conclusion::default() };
        if view.run_state.kind == Some(Kind::Internal) {
            return Ok(conclusion);
        }
        // Another line of its conversation may have been marked meanwhile.
        view.observer.mark(marks.when(self.session.is_none()), EARLIER_WORK);
        let records = self.records.take();
        let summary = self.summary.take().unwrap_or_default();
        let changed = summary.changed.iter().map(|path| path.to_string_lossy().into_owned());
        let end = Record::Run(Run::End(RunEnd {
            exit: outcome.exit,
            outcome: Some(outcome.kind),
            cause: outcome.cause.clone(),
            autoruns: summary.autoruns.clone(),
            ms: milliseconds(self.took),
            last_status: Some(view.run_state.status_line(view.secrets()))
                .filter(|it| !it.is_empty()),
            changed: changed.take(MAX_RECORDED_CHANGES).collect(),
            more_changed: summary
                .changed
                .len()
                .checked_sub(MAX_RECORDED_CHANGES + 1)
                .map(|n| n + 1),
            branch: summary.branch.clone(),
            commit: summary.commit.clone(),
            output: if printed.is_empty() { Output::default() } else { recorded_output(&printed) },
        }));
        self.summary = Some(summary);
        if let Some(records) = records {
            self.sum_up(services, view, &mut records.lock(), &outcome, &mut conclusion);
        }
        view.recorder.record(end).map(|_| conclusion)
    }

    fn outcome(&self, stop: Option<&Stop>) -> Outcome {
        let unfinished = self.summary.as_ref().map(|summary| summary.unfinished.clone());
        let (kind, exit, cause) = match (stop, self.exit, unfinished) {
            (Some(Stop { cause, why }), ..) => {
                (cause.outcome(), Some(cause.exit()), Some(why.clone()))
            }
            (_, Some(exit @ 1..), _) => {
                (record::Outcome::Failed, Some(exit), Some(format!("it exited {exit}")))
            }
            (_, Some(0), Some(None)) => (record::Outcome::Done, Some(0), None),
            (_, Some(0), Some(why)) => (record::Outcome::Unfinished, Some(CUT_SHORT), why),
            _ => (
                record::Outcome::Unknown,
                None,
                Some("ctxfs was killed, or its daemon was stopped".into()),
            ),
        };
        Outcome { kind, exit, cause }
    }

    fn sum_up(
        self,
        services: &Services,
        view: &View,
        records: &mut RunRecords,
        outcome: &Outcome,
        conclusion: &mut Conclusion,
    ) {
        let run_state = &view.run_state;
        let secrets = view.secrets();
        let run = view.run();
        let agent = view.agent();
        let summary = self.summary.unwrap_or_default();
        conclusion.warnings.extend(view.notes_on_withheld());
        let mut warn = |what: &str, error| conclusion.warnings.push(format!("{what}: {error}"));
        _ = records.catch_up().map_err(|it| warn("cannot read the run's records", it));
        let waiting = services.store.waiting().map_err(|it| warn("cannot read the queue", it));
        let mut waiting = waiting.unwrap_or_default();
        waiting.retain(|request| request.run.as_deref() == Some(run));
        let began = self.session.as_ref().map(|session| session.began);
        let command = self.command.iter().map(|word| shell_word(&secrets.mask(word)).into_owned());
        let episode = Episode {
            run,
            agent,
            command: &command.collect::<Vec<_>>().join(" "),
            task: run_state.task.as_deref(),
            status: &secrets.mask(&run_state.status.line()),
            started: began.and_then(|it| it.try_into().ok()).unwrap_or(self.started),
            took: began.and_then(|it| it.elapsed().ok()).unwrap_or(self.took),
            tokens: run_state.tokens(),
            outcome,
            activity: &records.activity,
            waiting: &waiting,
            summary: &summary,
        };
        let mask = |text: &str| services.store.without_passwords(agent, &secrets.mask(text));
        let name = format!("{run}.md");
        let text = mask(&episode.to_string());
        if let Err(error) = services.store.add_episode(&view.actor().outside(), &name, &text, KEPT)
        {
            warn("cannot save the episode", error);
        }
        if self.session.is_some() {
            return;
        }
        if let Some(cause) = &outcome.cause {
            let report = mask(&report(&episode, &run_state.output.lock().bytes()));
            let saved = save_report(&services.data_dir, &name, &report);
            conclusion.report = saved.map_err(|it| warn("cannot save the report", it)).ok();
            let see = conclusion.report.iter().map(|path| format!("; see {}", path.display()));
            if !summary.is_attended {
                let see: String = see.collect();
                services.notify(&format!("run {run} of {agent} failed: {cause}{see}"));
            }
        }
        conclusion.episode = text;
        conclusion.after = services.config.read().supervision(agent).after;
    }
}

/// Gives what to tell the person. A replay that has parted from its run is not done.
fn compare(replay: &Replay, printed: &[u8], outcome: &mut Outcome) -> Vec<String> {
    let mut notes = Vec::new();
    if !replay.memory.is_whole {
        notes.push("some of the memory that the recorded run began with has expired".to_owned());
    }
    match replay.recording.comparison(outcome.exit, printed) {
        Ok(likeness) => notes.push(likeness),
        Err(parting) => {
            notes.push(format!("the replay diverged: {parting}"));
            if matches!(outcome.kind, record::Outcome::Done | record::Outcome::Failed) {
                *outcome = Outcome {
                    kind: record::Outcome::Diverged,
                    exit: Some(CUT_SHORT),
                    cause: Some(parting),
                };
            }
        }
    }
    notes
}

fn report(episode: &Episode, printed: &[u8]) -> String {
    let Episode { run, agent, summary, .. } = episode;
    let mut report = episode.body();
    let history = format!(
        "`ctxfs show {run}` tells the run, and `ctxfs history --agent {agent} --run {run}` shows every step."
    );
    report += "\n## What next\n\n";
    report.extend(summary.notes.iter().chain([&history]).map(|it| printable(it) + "\n"));
    if !printed.is_empty() {
        let last = &printed[printed.len().saturating_sub(REPORTED_OUTPUT_BYTES)..];
        report +=
            &format!("\n## Last output\n\n{}", quoted(&String::from_utf8_lossy(last), "    "));
    }
    report
}

fn save_report(data_dir: &Path, name: &str, report: &str) -> Result<PathBuf> {
    let folder = data_dir.join(REPORTS);
    fs::create_dir_all(&folder)?;
    let mut others: Vec<_> = fs::read_dir(&folder)?.flatten().map(|entry| entry.path()).collect();
    others.sort();
    // Another run may be removing the same.
    others.iter().rev().skip(KEPT - 1).for_each(|old| _ = fs::remove_file(old));
    fs::write(folder.join(name), report)?;
    Ok(folder.join(name))
}
