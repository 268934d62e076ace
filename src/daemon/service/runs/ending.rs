//! What follows a run: its outcome, its episode, and for one that failed a report and a notice.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use super::activity::RunRecords;
use super::episode::{Episode, Outcome, quoted};
use crate::service::redact::REPORTS;
use ctxfs_core::error::Result;
use ctxfs_core::record::{self, Output, Record, Run, RunEnd, milliseconds};
use ctxfs_core::run::{CUT_SHORT, Conclusion, RunSummary, Stop};
use ctxfs_core::wording::{brief, printable, shell_word};
use ctxfs_vfs::call::recorded_output;
use ctxfs_vfs::view::{Services, View};

/// For each agent, and of the reports for all together.
const KEPT: usize = 300;
const MAX_RECORDED_CHANGES: usize = 200;
const MAX_STATUS_BYTES: usize = 200;
const REPORTED_OUTPUT_BYTES: usize = 8 << 10;

pub struct Ending {
    pub command: Vec<String>,
    pub started: Timestamp,
    pub took: Duration,
    /// The command's own, if the client lived to tell it.
    pub exit: Option<u8>,
    pub summary: Option<RunSummary>,
    /// Set for a run that gets an episode.
    pub records: Option<RunRecords>,
}

impl Ending {
    /// A run that cannot be summed up, as on a full disk, still has its exit code.
    pub fn conclude(mut self, services: &Services, view: &View) -> Result<Conclusion> {
        let outcome = self.outcome(view.run_state.stopped());
        let mut conclusion =
            Conclusion { exit: outcome.exit.unwrap_or(CUT_SHORT), ..Conclusion::default() };
        let records = self.records.take();
        let is_named = records.is_some() || self.exit.is_none();
        let printed = {
            let mut transcript = view.run_state.output.lock();
            transcript.finish();
            transcript.bytes()
        };
        let summary = self.summary.take().unwrap_or_default();
        let changed = summary.changed.iter().map(|path| path.to_string_lossy().into_owned());
        let status = view.secrets().mask(&view.run_state.status.line());
        let end = Record::Run(Run::End(RunEnd {
            exit: outcome.exit,
            outcome: is_named.then_some(outcome.kind),
            cause: outcome.cause.clone().filter(|_| is_named),
            autoruns: summary.autoruns.clone(),
            ms: milliseconds(self.took),
            last_status: Some(brief(&status, MAX_STATUS_BYTES)).filter(|it| !it.is_empty()),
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
            self.sum_up(services, view, records, &outcome, &mut conclusion);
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
        records: RunRecords,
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
        let activity = records.activity().map_err(|it| warn("cannot read the run's records", it));
        let command = self.command.iter().map(|word| shell_word(&secrets.mask(word)).into_owned());
        let episode = Episode {
            run,
            agent,
            command: &command.collect::<Vec<_>>().join(" "),
            task: run_state.task.as_deref(),
            status: &secrets.mask(&run_state.status.line()),
            started: self.started,
            took: self.took,
            tokens: run_state.tokens(),
            outcome,
            activity: &activity.unwrap_or_default(),
            summary: &summary,
        };
        let mask = |text: &str| services.store.without_passwords(agent, &secrets.mask(text));
        let name = format!("{run}.md");
        let text = mask(&episode.to_string());
        if let Err(error) = services.store.add_episode(&view.actor().outside(), &name, &text, KEPT)
        {
            warn("cannot save the episode", error);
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
