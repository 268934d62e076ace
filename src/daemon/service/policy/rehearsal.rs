//! Plays the history through another config. It supposes that each run went on as it did.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::file_marks::MarkedFiles;
use super::past_call;
use super::requests::Requests;
use crate::service::history::{Deed, is_within};
use ctxfs_config::{Config, Endpoint};
use ctxfs_core::action::{Action, Call};
use ctxfs_core::encoding::decode_document;
use ctxfs_core::error::Result;
use ctxfs_core::marks::Marks;
use ctxfs_core::node::reading;
use ctxfs_core::policy::{Access, BUILT_INS, Cap, OPERATOR, Policy, WORKSPACE, is_episode};
use ctxfs_core::record::{
    self, Arguments, CallResult, Connect, Kind, Output, Read, Record, Run, RunStart,
};
use ctxfs_core::run;
use ctxfs_core::secret::MASK;
use ctxfs_core::wording::count;
use ctxfs_protocol::{PolicyReport, Stoppage, Stopped};
use ctxfs_sources::Registry;
use ctxfs_store::Store;
use ctxfs_vfs::builtins;
use ctxfs_vfs::call::{Hold, caps_of, judge_terms, offer, reasons};
use ctxfs_vfs::guard::{
    Case, MAX_TEXT_BYTES, Seen, host_path, marks_of_document, marks_of_host, marks_of_result,
};
use ctxfs_vfs::view::{BuiltIns, EARLIER_WORK};

pub const KINDS: [Kind; 10] = [
    Kind::Create,
    Kind::Run,
    Kind::Mark,
    Kind::Trust,
    Kind::Call,
    Kind::Result,
    Kind::Approval,
    Kind::Connect,
    Kind::Write,
    Kind::Rename,
];
const MAX_LISTED: usize = 10_000;

pub struct Rehearsal<'a> {
    store: &'a Store,
    sources: &'a Registry,
    /// The one that is tested, and the one in force, for the agents that the first does not name.
    configs: [&'a Config; 2],
    agent: Option<String>,
    since: Option<Timestamp>,
    /// By agent, and by run. `None` stands for its lines without a session, and all that is no run.
    minds: HashMap<(String, Option<String>), Mind>,
    files: MarkedFiles,
    requests: Requests,
    /// By agent: the marks that any of its runs has had, and so its pad and history may have.
    had: HashMap<String, Marks>,
    /// By agent and tally: when the calls were made that count.
    tallies: HashMap<(String, String), VecDeque<Timestamp>>,
    actions: HashMap<String, HashMap<String, Arc<Action>>>,
    report: PolicyReport,
    /// What could not be judged, and how often.
    gaps: BTreeMap<&'static str, usize>,
    untested: BTreeSet<String>,
}

/// What one conversation has seen and done.
#[derive(Default)]
struct Mind {
    marks: Marks,
    seen: Seen,
    lasts: bool,
    is_replay: bool,
    /// By `seq`: the calls that await their results, with the marks under which each was sent.
    open: HashMap<u64, (Arc<Action>, Call, Marks)>,
}

struct Judged {
    action: Arc<Action>,
    call: Call,
    is_held: bool,
}

/// Who does something, and when.
struct Step {
    time: Timestamp,
    agent: String,
    run: Option<String>,
    policy: Policy,
    /// Of a read that showed only these.
    lines: Option<RangeInclusive<u32>>,
}

impl Step {
    /// The part of a file's text that its read showed.
    fn shown(&self, text: &str) -> String {
        let lines = (1..).zip(text.split_inclusive('\n'));
        let is_shown = |number: &u32| self.lines.as_ref().is_none_or(|it| it.contains(number));
        lines.filter(|(number, _)| is_shown(number)).map(|(_, line)| line).collect()
    }
}

impl<'a> Rehearsal<'a> {
    pub fn new(
        store: &'a Store,
        sources: &'a Registry,
        configs: [&'a Config; 2],
        agent: Option<String>,
        since: Option<Timestamp>,
    ) -> Self {
        Self {
            store,
            sources,
            configs,
            agent,
            since,
            minds: HashMap::new(),
            files: MarkedFiles::default(),
            requests: Requests::default(),
            had: HashMap::new(),
            tallies: HashMap::new(),
            actions: HashMap::new(),
            report: PolicyReport::default(),
            gaps: BTreeMap::new(),
            untested: BTreeSet::new(),
        }
    }

    pub fn add(&mut self, Deed { time, agent, run, seq, record, lines }: Deed) -> Result<()> {
        let policy = self.configs.iter().find_map(|config| config.policy(&agent).ok());
        let policy = policy.unwrap_or_else(|| Policy::new(&agent, Default::default()));
        let mut key = (agent.clone(), run.clone());
        let has_own = match &record {
            Record::Run(Run::Start(it)) => it.mode != Some(run::Kind::Line) || it.session.is_some(),
            _ => self.minds.contains_key(&key),
        };
        key.1 = key.1.filter(|_| has_own);
        let mut mind = self.minds.remove(&key).unwrap_or_default();
        let is_over = matches!(record, Record::Run(Run::End(_))) && has_own && !mind.lasts;
        let step = Step { time, agent, run, policy, lines };
        if !mind.is_replay {
            self.play(&step, &mut mind, seq, record, has_own)?;
        }
        *self.had.entry(step.agent.clone()).or_default() |= mind.marks;
        if is_over {
            mind = Mind { marks: mind.marks, ..Mind::default() };
        }
        self.minds.insert(key, mind);
        Ok(())
    }

    pub fn finish(mut self) -> PolicyReport {
        let gaps = self
            .gaps
            .iter()
            .map(|(why, number)| format!("Not judged, as {why}: {}.", count(*number, "call")));
        self.report.notes.extend(gaps);
        if !self.untested.is_empty() {
            let agents = Vec::from_iter(self.untested).join(", ");
            self.report
                .notes
                .push(format!("Not judged, as that config has no table for them: {agents}."));
        }
        self.report
    }

    fn play(
        &mut self,
        step: &Step,
        mind: &mut Mind,
        seq: u64,
        record: Record,
        has_own: bool,
    ) -> Result<()> {
        let rules = step.policy.guard();
        if let Record::Rename(record::Rename { from, path, .. })
        | Record::Create { from: Some(from), path, .. } = &record
        {
            mind.marks |= rules.lost_by_move(from.as_ref(), path.path.as_ref());
        }
        self.files.follow(&step.agent, &record, mind.marks);
        match record {
            Record::Run(Run::Start(RunStart { task, session, replay_of, .. })) => {
                (mind.lasts, mind.is_replay) = (session.is_some(), replay_of.is_some());
                mind.marks |= rules.added_at(WORKSPACE.as_ref());
                task.filter(|_| rules.is_on).inspect(|task| mind.seen.note_task(task));
            }
            Record::Mark { marks, from } => {
                mind.marks |= match from.split('/').next() {
                    Some("knowledge") => marks_of_document(rules, self.sources, from.as_ref()),
                    Some("memory" | "pad") => self.marks_of_file(step, &from, marks),
                    Some("tools" | "network" | WORKSPACE) => Marks::NONE,
                    _ => marks.when(has_own || from != EARLIER_WORK),
                };
            }
            Record::Trust { path: None, .. } => *mind = Mind::default(),
            Record::Read(read) => self.read(step, mind, &read)?,
            Record::Write(write) => {
                let path = &write.path.path;
                self.check_file(
                    step,
                    path,
                    if is_episode(path.as_ref()) { Access::Read } else { Access::Write },
                );
            }
            Record::Approval(approval) => {
                if let Some(arguments) = self.requests.follow(&step.agent, &approval)
                    && let Some(judged) = self.call(step, mind, &approval.path, arguments, true)?
                    && !judged.is_held
                {
                    // Under this config it would have gone at once.
                    self.count(step, &judged);
                    self.requests.note_counted(approval.id);
                }
            }
            Record::Call(call) => self.send(step, mind, seq, call)?,
            Record::Result(CallResult::Ended { call, exit, output, stderr, .. }) => {
                self.result(step, mind, call, exit == 0, &output, stderr.is_some())?;
            }
            Record::Connect(connect) if !connect.model => self.connect(step, mind, &connect),
            _ => {}
        }
        Ok(())
    }

    fn send(&mut self, step: &Step, mind: &mut Mind, seq: u64, sent: record::Call) -> Result<()> {
        let rules = step.policy.guard();
        let was_counted = self.requests.collect(&step.agent, &sent.path, &sent.arguments);
        let is_new = was_counted.is_none() && !sent.replayed;
        let Some(judged) = self.call(step, mind, &sent.path, sent.arguments, is_new)? else {
            mind.marks |= rules.marks_at(sent.path.as_ref(), Marks::UNTRUSTED);
            return Ok(());
        };
        if !sent.replayed && was_counted != Some(true) {
            self.count(step, &judged);
        }
        let Judged { action, call, .. } = judged;
        if !is_new {
            mind.seen.note_approval(&action, &call, rules, mind.marks);
        }
        mind.seen.note_call(&action, &call, mind.marks);
        mind.open.insert(seq, (action, call, mind.marks));
        Ok(())
    }

    fn read(&mut self, step: &Step, mind: &mut Mind, read: &Read) -> Result<()> {
        let (rules, path) = (step.policy.guard(), &*read.path.path);
        if !self.check_file(step, path, Access::Read) {
            return Ok(());
        }
        if is_within(path, "knowledge") {
            let marks = marks_of_document(rules, self.sources, path.as_ref());
            if step.lines.is_none() {
                mind.seen.note_file(&Path::new(path).into(), marks);
            } else if let Some(text) = rules.is_on.then(|| self.document(path.as_ref())).flatten() {
                mind.seen.note_text(path.to_owned(), &step.shown(&text), marks);
            }
            mind.marks |= marks;
            return Ok(());
        }
        let marks = self.marks_of_file(step, path, read.marks);
        mind.marks |= marks;
        if let Some(number) = read.version.filter(|_| rules.is_on)
            && let Some((space, within)) = self.store.locate(&step.agent, path.as_ref())?
            && let Some(version) = self.store.version(&space, &within, number)?
        {
            let mut bytes = vec![0; version.content.size.min(MAX_TEXT_BYTES as u64) as usize];
            self.store.read(version.content, 0, &mut bytes)?;
            decode_document(&bytes)
                .inspect(|text| mind.seen.note_text(path.to_owned(), &step.shown(text), marks));
        }
        Ok(())
    }

    /// `recorded` are those that it gave at the time.
    fn marks_of_file(&self, step: &Step, path: &str, recorded: Marks) -> Marks {
        let had = self.had.get(&step.agent).copied().unwrap_or_default();
        let guessed = if is_within(path, "pad") { had } else { recorded };
        let written = self.files.of(&step.agent, path);
        written.unwrap_or(guessed) | step.policy.guard().added_at(path.as_ref())
    }

    fn check_file(&mut self, step: &Step, path: &str, needed: Access) -> bool {
        let is_granted = step.policy.access(path.as_ref()) >= needed;
        if !is_granted && self.is_tested(step) {
            let verb = if needed == Access::Read { "reading" } else { "writing" };
            self.stop(step, path, Stoppage::Refused, format!("{verb} it is not granted"));
        }
        is_granted
    }

    /// Judges it if it `is_new`. Gives it, unless too little is known of it.
    fn call(
        &mut self,
        step: &Step,
        mind: &mut Mind,
        path: &str,
        arguments: Arguments,
        is_new: bool,
    ) -> Result<Option<Judged>> {
        let is_counted = is_new && self.is_tested(step);
        let action = self.action(&step.agent, path);
        let is_whole = |call: &Call| !serde_json::json!(call.args).to_string().contains(MASK);
        let call = past_call(self.store, &step.agent, arguments)?
            .filter(|call| path.starts_with(BUILT_INS) || is_whole(call));
        let (Some(action), Some(call)) = (action.clone(), call) else {
            let why = if action.is_none() {
                "no source has their action now"
            } else {
                "the history lacks some of their arguments"
            };
            is_counted.then(|| *self.gaps.entry(why).or_default() += 1);
            return Ok(None);
        };
        let offered = offer(&step.policy, &action);
        let verdict = match &offered {
            _ if !is_new => Ok(Vec::new()),
            None => Err("it is not granted".to_owned()),
            Some(_) if call.options.select.is_some() && !step.policy.may_select(path) => {
                Err("--select is not granted".to_owned())
            }
            Some(action) => self.judge(step, mind, action, &call),
        };
        self.report.calls += usize::from(
            is_counted
                && (!path.starts_with(BUILT_INS) || !verdict.as_ref().is_ok_and(Vec::is_empty)),
        );
        let is_held = verdict.as_ref().is_ok_and(|holds| !holds.is_empty());
        match verdict {
            Err(why) if is_counted => self.stop(step, path, Stoppage::Refused, why),
            Ok(holds) if !holds.is_empty() => {
                mind.seen.note_approval(&action, &call, step.policy.guard(), mind.marks);
                is_counted.then(|| self.stop(step, path, Stoppage::Held, reasons(&holds)));
            }
            _ => {}
        }
        Ok(Some(Judged { action: offered.unwrap_or(action), call, is_held }))
    }

    fn judge(
        &mut self,
        step: &Step,
        mind: &Mind,
        action: &Action,
        call: &Call,
    ) -> Result<Vec<Hold>, String> {
        let mut holds = judge_terms(action, call)?;
        for (cap, asks) in caps_of(action) {
            if self.is_used_up(step, cap) {
                let why = format!("{} = {} is used up", cap.name, cap.most);
                if !asks {
                    return Err(why);
                }
                holds.push(Hold::plain(&why));
            }
        }
        holds
            .extend(self.guard(mind, Case::of_call(action, call, step.policy.guard(), mind.marks)));
        Ok(holds)
    }

    /// Towards its caps, unless it would be refused.
    fn count(&mut self, step: &Step, Judged { action, call, .. }: &Judged) {
        if judge_terms(action, call).is_ok()
            && caps_of(action).all(|(cap, asks)| asks || !self.is_used_up(step, cap))
        {
            caps_of(action).for_each(|(cap, _)| self.tally(step, cap).push_back(step.time));
        }
    }

    fn is_used_up(&mut self, step: &Step, cap: &Cap) -> bool {
        self.tally(step, cap).len() as u64 >= cap.most
    }

    fn tally(&mut self, step: &Step, cap: &Cap) -> &mut VecDeque<Timestamp> {
        let times = self.tallies.entry((step.agent.clone(), cap.tally.clone())).or_default();
        let start = cap.window.and_then(|window| step.time.checked_sub(window).ok());
        while times.pop_front_if(|time| Some(*time) <= start).is_some() {}
        times
    }

    fn guard(&self, mind: &Mind, case: Case) -> Vec<Hold> {
        mind.seen.judge(case, &|path, _| self.document(path))
    }

    /// The history has no copy of a document, so its present text stands in.
    fn document(&self, path: &Path) -> Option<String> {
        let mut names = path.iter().skip(1);
        let top = self.sources.documents(names.next()?.to_str()?, &OPERATOR.into())?;
        let file = names.try_fold(top, |folder, name| folder.lookup(name)).ok()?;
        decode_document(&reading(file, |file| file.read(0, MAX_TEXT_BYTES)).ok()?).map(Into::into)
    }

    fn result(
        &self,
        step: &Step,
        mind: &mut Mind,
        seq: u64,
        is_success: bool,
        output: &Output,
        has_said: bool,
    ) -> Result<()> {
        let Some((action, call, of_run)) = mind.open.remove(&seq) else { return Ok(()) };
        let marks = marks_of_result(step.policy.guard(), &action);
        mind.marks |= marks.when(output.text.as_deref() != Some("") || has_said || !is_success);
        if step.policy.guard().is_on {
            let bytes = self.store.output_if_kept(output)?.unwrap_or_default();
            let marks = marks | Marks::UNTRUSTED.when(!is_success);
            mind.seen.note_result(
                &action,
                &call,
                seq,
                &String::from_utf8_lossy(&bytes),
                marks,
                of_run,
            );
        }
        Ok(())
    }

    /// One that was not made counts only if the guard would hold it, as it may have done then.
    fn connect(&mut self, step: &Step, mind: &mut Mind, connect: &Connect) {
        let (rules, Connect { host, port, allowed, .. }) = (step.policy.guard(), connect);
        if let Some(endpoint) = Endpoint::new(host, *port).filter(|_| self.is_tested(step)) {
            let grants =
                self.configs[0].host_grants(&step.agent).iter().filter(|it| it.covers(&endpoint));
            let Some(is_named) = grants.map(|grant| grant.literal_host().is_some()).max() else {
                if *allowed {
                    self.report.calls += 1;
                    let why = format!("{endpoint} is not granted");
                    self.stop(step, &host_path(host), Stoppage::Refused, why);
                }
                return;
            };
            let cleared = mind.seen.cleared(&endpoint.to_string());
            let holds =
                self.guard(mind, Case::of_connection(host, is_named, rules, mind.marks, cleared));
            self.report.calls += usize::from(*allowed || !holds.is_empty());
            if !holds.is_empty() {
                self.stop(step, &host_path(host), Stoppage::Held, reasons(&holds));
            }
            mind.seen.note_connection(&endpoint.to_string(), mind.marks);
        }
        mind.marks |= marks_of_host(rules, host).when(*allowed);
    }

    fn action(&mut self, agent: &str, path: &str) -> Option<Arc<Action>> {
        let all = self.actions.entry(agent.to_owned()).or_insert_with(|| {
            let slots = self.sources.all();
            let sources = slots.iter().filter_map(|slot| slot.source.as_ref().ok());
            let own = sources.flat_map(|source| source.catalog_for(&agent.into()).actions.clone());
            let built_ins = builtins::Standard.actions(&Default::default()).actions;
            own.chain(built_ins).map(|action| (action.path(), action)).collect()
        });
        all.get(path).cloned()
    }

    fn is_tested(&mut self, Step { agent, time, .. }: &Step) -> bool {
        if agent == OPERATOR
            || self.agent.as_ref().is_some_and(|it| it != agent)
            || Some(*time) < self.since
        {
            return false;
        }
        let is_named = self.configs[0].policy(agent).is_ok();
        self.untested.extend((!is_named).then(|| agent.clone()));
        is_named
    }

    fn stop(
        &mut self,
        Step { time, agent, run, .. }: &Step,
        path: &str,
        verdict: Stoppage,
        reason: String,
    ) {
        *if verdict == Stoppage::Held {
            &mut self.report.held
        } else {
            &mut self.report.refused
        } += 1;
        if self.report.stopped.len() < MAX_LISTED {
            let (agent, run, path) = (agent.clone(), run.clone(), path.to_owned());
            self.report.stopped.push(Stopped { time: *time, agent, run, path, verdict, reason });
        }
    }
}
