//! The narrowest table that an agent's past fits. It grants nothing that the present one does not.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::past_call;
use crate::service::Service;
use crate::service::history::{Deed, without_version};
use crate::service::loading::Patience;
use ctxfs_config::{Config, Endpoint};
use ctxfs_core::action::{Action, Call, Effect};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::marks::Marks;
use ctxfs_core::policy::{Access, BUILT_INS, Grants, Limit, OPERATOR, Pattern, Policy, Rule};
use ctxfs_core::record::{Kind, Record};
use ctxfs_core::reports::Selection;
use ctxfs_core::secret::MASK;
use ctxfs_core::wording::count;
use ctxfs_protocol::SuggestPolicy;
use ctxfs_vfs::call::{judge_terms, offer};
use ctxfs_vfs::view::View;

const KINDS: [Kind; 7] =
    [Kind::Mark, Kind::Call, Kind::Connect, Kind::Create, Kind::Write, Kind::Rename, Kind::Delete];
/// With more files of one folder, the folder is granted.
const MAX_FILES: usize = 10;
const MAX_CONSTANT_BYTES: usize = 200;
const DAY: Duration = Duration::from_hours(24);

#[derive(Default)]
struct Experience {
    runs: BTreeSet<Option<String>>,
    actions: BTreeMap<String, Use>,
    read: BTreeSet<String>,
    written: BTreeSet<String>,
    hosts: BTreeSet<String>,
    /// What it used once, and does not have now.
    lost: BTreeSet<String>,
    /// The runs that have seen untrusted text so far.
    marked: BTreeSet<Option<String>>,
}

/// Of one action.
struct Use {
    action: Arc<Action>,
    calls: usize,
    selects: bool,
    /// The arguments that have had one value in all calls, each as a limit.
    constants: Vec<(String, Value, Option<Arc<Action>>)>,
    /// The arguments that a run gave before it was marked.
    unplanted: BTreeSet<String>,
    last_day: VecDeque<Timestamp>,
    most_in_a_day: usize,
}

impl Service {
    pub async fn suggest_policy(self: &Arc<Self>, request: SuggestPolicy) -> Result<String> {
        let SuggestPolicy { setup, agent, since } = request;
        if agent == OPERATOR {
            return Err(Error::invalid("the operator has no table; name an agent"));
        }
        let view = self.view_for_person(Some(setup), &agent, Patience::Full).await?;
        self.blocking(move |service| {
            let config = service.config();
            let mut experience = Experience::default();
            let selection = Selection { agents: vec![agent.clone()], ..Selection::default() };
            // A session may have been marked before `since`.
            service.each_deed(selection, &KINDS, |deed| match deed.record {
                Record::Mark { marks, .. } => {
                    experience.marked.extend(marks.has(Marks::UNTRUSTED).then_some(deed.run));
                    Ok(())
                }
                _ if Some(deed.time) < since => Ok(()),
                _ => experience.add(&view, &config, deed),
            })?;
            if experience.runs.is_empty() {
                return Err(Error::invalid(format!(
                    "the history has nothing of {agent} to go by; run it first"
                )));
            }
            Ok(view.secrets().mask(&experience.table(&view.policy(), &config)?))
        })
        .await
    }
}

impl Experience {
    fn add(
        &mut self,
        view: &View,
        config: &Config,
        Deed { time, agent, run, record, .. }: Deed,
    ) -> Result<()> {
        let is_marked = self.marked.contains(&run);
        self.runs.insert(run);
        let policy = view.policy();
        match record {
            Record::Call(it) if !it.replayed && !it.path.starts_with(BUILT_INS) => {
                let Some(action) = view.toolbox().action(&it.path) else {
                    self.lost.insert(it.path);
                    return Ok(());
                };
                let call = past_call(view.store(), &agent, it.arguments)?;
                let new = || Use::new(action, call.as_ref());
                let used = self.actions.entry(it.path).or_insert_with(new);
                used.add(call.as_ref(), time);
                let own = call.into_iter().filter(|_| !is_marked).flat_map(|call| call.args);
                used.unplanted.extend(own.map(|(name, _)| name));
            }
            Record::Connect(it) if it.allowed && !it.model => {
                let Some(endpoint) = Endpoint::new(&it.host, it.port) else { return Ok(()) };
                let grants = config.host_grants(&agent).iter().filter(|it| it.covers(&endpoint));
                match grants.max_by_key(|grant| grant.literal_host().is_some()) {
                    None => self.lost.insert(endpoint.to_string()),
                    // The guard asks nothing about a host that is granted by name.
                    Some(grant) if is_marked && grant.literal_host().is_none() => {
                        self.hosts.insert(grant.to_string())
                    }
                    Some(_) => self.hosts.insert(endpoint.to_string()),
                };
            }
            Record::Read(read) => self.add_file(&policy, read.path.path, Access::Read),
            Record::Write(ctxfs_core::record::Write { path, .. })
            | Record::Create { path, .. }
            | Record::Delete(path) => {
                self.add_file(&policy, path.path, Access::Write);
            }
            Record::Rename(it) => [it.from, it.path.path]
                .into_iter()
                .for_each(|path| self.add_file(&policy, path, Access::Write)),
            _ => {}
        }
        Ok(())
    }

    fn add_file(&mut self, policy: &Policy, path: String, needed: Access) {
        let (path, _) = without_version(&path);
        if Policy::new(policy.agent(), Grants::default()).access(path.as_ref()) >= Access::Read {
            return;
        }
        // A file is saved by way of others in its folder.
        let folder = parent(&path)
            .filter(|it| needed == Access::Write && policy.access(it.as_ref()) == needed);
        match needed {
            _ if policy.access(path.as_ref()) < needed => self.lost.insert(path),
            Access::Write => self.written.insert(folder.unwrap_or(path)),
            _ => self.read.insert(path),
        };
    }

    fn table(&self, policy: &Policy, config: &Config) -> Result<String> {
        let grants = policy.grants();
        let actions = |wanted: &dyn Fn(&Use) -> bool| {
            self.actions
                .iter()
                .filter(|(_, it)| wanted(it))
                .map(|(path, _)| escaped(path))
                .collect::<Vec<_>>()
        };
        let written = without_covered(&self.written, &self.written);
        let read = without_covered(&by_folder(self.read.clone(), policy), &self.written);
        let read = [actions(&|it| it.action.effect == Effect::Read), read].concat();
        let named = |table: &[(Pattern, Vec<String>)]| {
            table
                .iter()
                .map(|(pattern, names)| (pattern.to_string(), json!(names)))
                .collect::<Map<_, _>>()
        };
        let own = self.actions.values().filter_map(Use::limit);
        let limits: Vec<_> = grants.limits.iter().map(|it| limit_table(it)).chain(own).collect();
        let mut table = json!({
            "allow": actions(&|it| it.action.effect != Effect::Read),
            "read": read,
            "write": written,
            "select": actions(&|it| it.selects && policy.may_select(&it.action.path())),
            "network": self.hosts,
            "hide": grants.hide,
            "confirm": grants.confirm,
            "ask": grants.ask,
            "may_match_nothing": grants.may_match_nothing,
            "guard": grants.guard.is_on,
            "trusted": grants.guard.trusted,
            "untrusted": grants.guard.untrusted,
            "private": grants.guard.private,
            "vouch": grants.guard.vouch,
            "free": named(&grants.guard.free),
            "steering": named(&grants.guard.steering),
            "limits": limits,
        });
        drop_empty(&mut table);
        let agent = policy.agent();
        let calls = self.actions.values().map(|it| it.calls).sum();
        let mut text = format!(
            "# What {agent} needed for {} in {}, with the restrictions that it has now.\n\
             # Put it in place of those keys in {}, and keep the table's others, such as `sandbox` and `model`.\n\
             # Add any folder that it only lists, and any symlink that it follows: those leave no record.\n",
            count(calls, "call"),
            count(self.runs.len(), "run"),
            config.path.file_name().unwrap_or_default().display(),
        );
        text.extend(self.lost.iter().map(|path| {
            format!("# Left out, as it is not granted now: {}\n", path.escape_debug())
        }));
        let table = toml::to_string_pretty(&json!({ "agents": { &**agent: table } }));
        Ok(text + &table.map_err(|error| Error::io(error.to_string()))?)
    }
}

impl Use {
    fn new(action: Arc<Action>, first: Option<&Call>) -> Self {
        let given =
            first.into_iter().flat_map(|call| &call.args).filter(|(_, value)| is_plain(value));
        let constants = given
            .map(|(name, value)| (name.clone(), value.clone(), limited(&action, name, value)))
            .collect();
        Self {
            action,
            calls: 0,
            selects: false,
            constants,
            unplanted: BTreeSet::new(),
            last_day: VecDeque::new(),
            most_in_a_day: 0,
        }
    }

    /// A limit binds every argument of its name, so each is tried on each call.
    fn add(&mut self, call: Option<&Call>, time: Timestamp) {
        self.calls += 1;
        self.selects |= call.is_some_and(|call| call.options.select.is_some());
        self.constants.retain(|(.., limited)| {
            limited.as_ref().zip(call).is_some_and(|(it, call)| judge_terms(it, call).is_ok())
        });
        let start = time.checked_sub(DAY).ok();
        while self.last_day.pop_front_if(|time| Some(*time) <= start).is_some() {}
        self.last_day.push_back(time);
        self.most_in_a_day = self.most_in_a_day.max(self.last_day.len());
    }

    /// Each page of a read counts as a call and has no record, so reads get no cap.
    fn limit(&self) -> Option<Value> {
        let args: Map<_, _> = self
            .constants
            .iter()
            .map(|(name, value, _)| (name.clone(), only(value, self.unplanted.contains(name))))
            .collect();
        let cap = (self.action.effect != Effect::Read).then_some(self.most_in_a_day);
        let is_needed = cap.is_some() || !args.is_empty();
        let mut table =
            json!({ "path": escaped(&self.action.path()), "calls_per_day": cap, "args": args });
        drop_empty(&mut table);
        is_needed.then_some(table)
    }
}

fn is_plain(value: &Value) -> bool {
    let text = value.to_string();
    // A masked value, or an upload's label, is not what was sent.
    (value.is_string() || value.is_boolean() || value.is_i64() || value.is_f64())
        && text.len() <= MAX_CONSTANT_BYTES
        && !text.contains(MASK)
        && !text.starts_with("\"<file ")
}

/// A schema that admits one value. A `const` would vouch for it too, so one that may have been
/// planted gets another form.
fn only(value: &Value, is_unplanted: bool) -> Value {
    match value {
        _ if value.is_boolean() || is_unplanted => {
            json!({ "const": value })
        }
        Value::String(text) => {
            json!({ "pattern": format!("^{}$", with_backslashes(text, r"\^$.*+?()[]{}|")) })
        }
        _ => json!({ "minimum": value, "maximum": value }),
    }
}

/// The action with one argument held to one value, unless that limit would hide it.
fn limited(action: &Arc<Action>, name: &str, value: &Value) -> Option<Arc<Action>> {
    let path = Pattern::new(&escaped(&action.path())).ok()?;
    let rules = vec![Rule::new(name, json!({ "const": value })).ok()?];
    let limit = Limit {
        path: path.clone(),
        except: Vec::new(),
        rules,
        hides_lacking: true,
        asks: false,
        caps: Vec::new(),
    };
    offer(
        &Policy::new(
            "",
            Grants { allow: vec![path], limits: vec![limit.into()], ..Grants::default() },
        ),
        action,
    )
}

fn limit_table(limit: &Limit) -> Value {
    let args: Map<_, _> =
        limit.rules.iter().map(|rule| (rule.key.clone(), rule.schema.clone())).collect();
    let mut table = json!({
        "path": limit.path,
        "except": limit.except,
        "missing": (!limit.hides_lacking).then_some("allow"),
        "otherwise": limit.asks.then_some("ask"),
    });
    limit.caps.iter().for_each(|cap| table[cap.name] = cap.most.into());
    table["args"] = args.into();
    drop_empty(&mut table);
    table
}

fn drop_empty(table: &mut Value) {
    let empty = [json!(null), json!(false), json!([]), json!({})];
    table
        .as_object_mut()
        .into_iter()
        .for_each(|table| table.retain(|_, value| !empty.contains(value)));
}

fn by_folder(mut paths: BTreeSet<String>, policy: &Policy) -> BTreeSet<String> {
    loop {
        let mut counts = BTreeMap::<_, usize>::new();
        paths
            .iter()
            .filter_map(|path| parent(path))
            .for_each(|it| *counts.entry(it).or_default() += 1);
        let is_granted = |folder: &str| policy.grants().granted().any(|grant| grant.covers(folder));
        counts.retain(|folder, files| {
            *files > MAX_FILES && is_granted(folder) && folder.contains('/')
        });
        if counts.is_empty() {
            return paths;
        }
        paths.retain(|path| parent(path).is_none_or(|folder| !counts.contains_key(&folder)));
        paths.extend(counts.into_keys());
    }
}

/// As patterns, less those that lie in another of them, or in one of `others`.
fn without_covered(paths: &BTreeSet<String>, others: &BTreeSet<String>) -> Vec<String> {
    let is_covered = |path: &&String| {
        let mut above = Path::new(path).ancestors().skip(1).filter_map(Path::to_str);
        above.any(|folder| paths.contains(folder) || others.contains(folder))
    };
    paths.iter().filter(|path| !is_covered(path)).map(|path| escaped(path)).collect()
}

fn parent(path: &str) -> Option<String> {
    path.rsplit_once('/').map(|(folder, _)| folder.to_owned())
}

fn escaped(path: &str) -> String {
    with_backslashes(path, r"*?[]{}\")
}

fn with_backslashes(text: &str, special: &str) -> String {
    text.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}
