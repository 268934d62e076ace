//! Keeps a number of runs going until every task has had its turn.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use rustix::process::Signal;

use super::attempt::Attempt;
use super::folder::Task;
use super::journal::{Entries, Event, Journal};
use crate::cli::{output, progress};
use ctxfs_core::action::Exit;
use ctxfs_core::error::Result;
use ctxfs_core::run::{CUT_SHORT, TIMED_OUT};
use ctxfs_sandbox::signals::{Signals, is_ignored, readable_by};

const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    NotRun,
    Done,
    DoneBefore,
    DoneElsewhere,
    FailedElsewhere,
    /// With the exit code of `ctxfs run`.
    Failed(i32),
    CouldNotStart,
    Interrupted,
}

impl Outcome {
    pub fn is_done(self) -> bool {
        matches!(self, Self::Done | Self::DoneBefore | Self::DoneElsewhere)
    }

    pub fn words(self) -> String {
        match self {
            Self::NotRun => "not run".into(),
            Self::Done => "done".into(),
            Self::DoneBefore => "done before".into(),
            Self::DoneElsewhere => "done by another batch".into(),
            Self::FailedElsewhere => "failed in another batch".into(),
            Self::Failed(exit) if exit == i32::from(TIMED_OUT) => {
                format!("timed out (exit {exit})")
            }
            Self::Failed(exit) if exit == i32::from(CUT_SHORT) => {
                format!("cut short (exit {exit})")
            }
            Self::Failed(exit) => format!("failed (exit {exit})"),
            Self::CouldNotStart => "could not start".into(),
            Self::Interrupted => "interrupted".into(),
        }
    }
}

pub struct Item {
    pub task: Task,
    pub outcome: Outcome,
    /// The newest.
    pub run: Option<String>,
    pub tries: u32,
    pub took: Duration,
    journal: PathBuf,
    /// How many of the journal's entries are older than this batch's present try.
    known: usize,
}

impl Item {
    pub fn new(task: Task, journal: PathBuf) -> Result<Self> {
        let entries = Entries::at(&journal)?;
        let run = entries.run_with(Event::Done, 0).map(String::from);
        let outcome = if run.is_some() { Outcome::DoneBefore } else { Outcome::NotRun };
        let known = entries.count();
        Ok(Self { task, outcome, run, tries: 0, took: Duration::ZERO, journal, known })
    }
}

pub struct Settings<'a> {
    /// Those of each `ctxfs run`.
    pub words: &'a [OsString],
    pub jobs: usize,
    pub retries: u32,
    /// Where the journals are.
    pub folder: &'a Path,
}

struct Job {
    item: usize,
    journal: Journal,
    attempt: Attempt,
}

struct Batch<'a> {
    settings: Settings<'a>,
    items: &'a mut [Item],
    waiting: VecDeque<usize>,
    jobs: Vec<Job>,
    bar: ProgressBar,
    interruption: Option<Signal>,
    has_started_any: bool,
    has_told_of_waiting: bool,
}

/// Gives the signal that cut it short, if one did.
pub fn work_through(items: &mut [Item], settings: Settings) -> Result<Option<Signal>> {
    let mut wanted = vec![Signal::CHILD, Signal::HUP, Signal::INT, Signal::TERM];
    wanted.retain(|signal| !is_ignored(*signal));
    let signals = Signals::catch(&wanted)?;
    let mut batch = Batch {
        waiting: (0..items.len()).filter(|&at| !items[at].outcome.is_done()).collect(),
        bar: progress::bar(
            items.len() as u64,
            "{spinner} {elapsed} {bar:20} {pos}/{len} {wide_msg}",
        ),
        settings,
        items,
        jobs: Vec::new(),
        interruption: None,
        has_started_any: false,
        has_told_of_waiting: false,
    };
    loop {
        batch.start_more()?;
        if batch.jobs.is_empty() && batch.waiting.is_empty() {
            return Ok(batch.interruption);
        }
        batch.show();
        readable_by(&[signals.as_fd()], Some(Instant::now() + TICK))?;
        while signals.has_come() {
            if let Some(signal) = signals.take()?.filter(|signal| *signal != Signal::CHILD) {
                batch.interrupt(signal);
            }
        }
        batch.reap()?;
    }
}

impl Batch<'_> {
    fn say(&self, text: &str) {
        self.bar.suspend(|| output::complain(text));
    }

    fn show(&self) {
        let running: Vec<_> =
            self.jobs.iter().map(|job| self.items[job.item].task.shown_name()).collect();
        let done = self.items.iter().filter(|item| item.outcome.is_done()).count();
        let over = self.items.len() - self.waiting.len() - self.jobs.len();
        self.bar.set_position(over as u64);
        self.bar.set_message(format!("{} not done; running: {}", over - done, running.join(", ")));
        self.bar.tick();
    }

    fn interrupt(&mut self, signal: Signal) {
        self.interruption = Some(signal);
        self.waiting.clear();
        self.jobs.iter().for_each(|job| job.attempt.stop());
        self.say("stopping the runs");
    }

    /// A task that another batch has stays in the queue, in case that batch does not finish it.
    fn start_more(&mut self) -> Result<()> {
        for _ in 0..self.waiting.len() {
            let has_room = self.jobs.len() < self.settings.jobs;
            let Some(at) = self.waiting.pop_front_if(|_| has_room) else { break };
            let item = &mut self.items[at];
            let Some(journal) = Journal::claim(&item.journal)? else {
                self.waiting.push_back(at);
                continue;
            };
            let entries = journal.entries()?;
            if let Some(run) = entries.run_with(Event::Done, 0) {
                (item.outcome, item.run) = (Outcome::DoneElsewhere, Some(run.into()));
            } else if let Some(run) = entries.run_with(Event::Failed, item.known) {
                (item.outcome, item.run) = (Outcome::FailedElsewhere, Some(run.into()));
            } else {
                // The journal's name must outlast a power cut, as its lines do.
                File::open(self.settings.folder)?.sync_all()?;
                self.start(at, journal)?;
            }
        }
        if self.jobs.is_empty() && !self.waiting.is_empty() && !self.has_told_of_waiting {
            self.has_told_of_waiting = true;
            self.say("another batch is at work on the remaining tasks; waiting for it");
        }
        Ok(())
    }

    fn start(&mut self, at: usize, journal: Journal) -> Result<()> {
        let item = &mut self.items[at];
        item.known = journal.entries()?.count();
        item.tries += 1;
        let Settings { words, folder, .. } = self.settings;
        let attempt = Attempt::start(&item.task, words, &journal, folder)?;
        self.jobs.push(Job { item: at, journal, attempt });
        Ok(())
    }

    fn reap(&mut self) -> Result<()> {
        for job in &self.jobs {
            let known = self.items[job.item].known;
            self.has_started_any = self.has_started_any
                || job.journal.entries()?.run_with(Event::Started, known).is_some();
        }
        for mut job in std::mem::take(&mut self.jobs) {
            match job.attempt.exit()? {
                Some(exit) => self.finish(job, exit)?,
                None => self.jobs.push(job),
            }
        }
        Ok(())
    }

    fn finish(&mut self, Job { item: at, journal, attempt }: Job, exit: i32) -> Result<()> {
        let item = &mut self.items[at];
        let entries = journal.entries()?;
        let has_started = entries.run_with(Event::Started, item.known).is_some();
        self.has_started_any |= has_started;
        item.took += attempt.began.elapsed();
        item.outcome = if entries.run_with(Event::Done, item.known).is_some() {
            Outcome::Done
        } else if self.interruption.is_some() {
            Outcome::Interrupted
        } else if has_started {
            Outcome::Failed(exit)
        } else {
            Outcome::CouldNotStart
        };
        let mut heading = item.task.shown_name();
        if has_started {
            heading += &format!(", run {}", attempt.run);
            item.run = Some(attempt.run.clone());
        }
        self.bar.suspend(|| attempt.print(&format!("{heading}: {}", item.outcome.words())))?;

        let may_retry = item.tries <= self.settings.retries;
        match item.outcome {
            // Whatever is wrong, such as the config, would be so for every task.
            Outcome::CouldNotStart if !self.has_started_any => self.waiting.clear(),
            // ctxfs or a person has ended such a run, or its work or a request awaits one.
            Outcome::Failed(exit)
                if [CUT_SHORT.into(), Exit::Waiting as i32].contains(&exit) || !may_retry =>
            {
                journal.note(Event::Failed, &attempt.run)?;
            }
            Outcome::Failed(_) | Outcome::CouldNotStart if may_retry => self.start(at, journal)?,
            _ => {}
        }
        Ok(())
    }
}
