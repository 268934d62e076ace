//! Finds what in the agents' tables has no effect, which is most often a typing mistake.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use ctxfs_config::Config;
use ctxfs_core::action::Action;
use ctxfs_core::node::{Kind, NodeRef};
use ctxfs_core::os::walk::{Step, walk};
use ctxfs_core::policy::{
    Grants, GuardRules, Limit, OPERATOR, Pattern, Policy, Reach, Rule, is_outside_mount,
};
use ctxfs_sources::folder::twin_name;
use ctxfs_sources::{Catalog, Registry, Severity, Source};
use ctxfs_vfs::builtins;
use ctxfs_vfs::call::{has_argument, has_other_type, offer};
use ctxfs_vfs::view::BuiltIns;

/// All that a pattern could match.
pub struct Inventory<'a> {
    pub config: &'a Config,
    pub sources: &'a Registry,
    pub actions: Vec<Arc<Action>>,
    /// Those that loaded. Any other may have anything.
    loaded: Vec<(Arc<str>, Arc<dyn Source>)>,
    /// An MCP server may have changed its lists for one agent.
    agent: Arc<str>,
}

/// A restriction that does not hold, and so leaves open what it was meant to close.
pub struct UnmatchedRestriction {
    pub why: String,
    /// What must be withheld from an agent that is running already.
    pub exposes: Vec<String>,
}

impl<'a> Inventory<'a> {
    pub fn new(config: &'a Config, sources: &'a Registry, agent: Arc<str>) -> Self {
        let slots = sources.all();
        let loaded = slots.iter().filter_map(|slot| {
            let source = slot.source.clone().ok()?;
            let is_blank = match source.freshness() {
                Some(freshness) => freshness.synced.is_none(),
                None => source.catalog().actions.is_empty() && sources.health(slot).error.is_some(),
            };
            (!is_blank).then(|| (slot.name.clone(), source))
        });
        let loaded: Vec<_> = loaded.collect();
        let actions = loaded
            .iter()
            .flat_map(|(_, source)| source.catalog_for(&agent).actions.clone())
            .collect();
        Self { config, sources, actions, loaded, agent }
    }

    /// Those of the agent's own table, and of the sources that it has.
    pub fn unmatched_for(&self, policy: &Policy) -> Vec<UnmatchedRestriction> {
        let mut unmatched = self.unmatched(policy.agent(), policy.grants());
        for (name, source) in &self.loaded {
            let catalog = source.catalog_for(&self.agent);
            let problems =
                catalog.problems.iter().filter(|it| it.severity == Severity::UnmatchedRestriction);
            unmatched.extend(problems.filter(|_| has_any(policy, &catalog)).map(|problem| {
                UnmatchedRestriction {
                    why: format!("tools.{name}: {}", problem.message),
                    exposes: vec![format!("tools/{name}")],
                }
            }));
        }
        unmatched
    }

    pub fn unmatched(&self, agent: &str, grants: &Grants) -> Vec<UnmatchedRestriction> {
        let is_excused = |pattern: &Pattern| grants.may_match_nothing.contains(pattern);
        let advice = "Correct it, or list the pattern in that table's `may_match_nothing`";
        let mut unmatched = Vec::new();
        for (key, pattern) in &grants.strict_restrictions() {
            if self.has_action(pattern)
                || ["hide", "untrusted", "private"].contains(key) && self.has_file(pattern)
            {
                continue;
            }
            let hint = self.nearest(pattern).map(|it| format!("; the nearest is `{it}`"));
            let hint = hint.unwrap_or_default();
            let why = format!("agents.{agent}.{key}: `{pattern}` matches nothing{hint}. {advice}");
            unmatched.push(UnmatchedRestriction { why, exposes: self.aim_of(pattern) });
        }
        for (pattern, names) in grants.guard.steering.iter().filter(|(it, _)| !is_excused(it)) {
            unmatched.extend(self.unknown_names(pattern, names).map(|why| UnmatchedRestriction {
                why: format!("agents.{agent}.steering: {why}. {advice}"),
                exposes: self.aim_of(pattern),
            }));
        }
        for limit in grants.limits.iter().filter(|it| !it.hides_lacking && !is_excused(&it.path)) {
            unmatched.extend(self.unknown_arguments(limit).map(|why| UnmatchedRestriction {
                why: format!("agents.{agent}.{why}. {advice}"),
                exposes: self.aim_of(&limit.path),
            }));
        }
        unmatched
    }

    /// Mistakes that leave nothing open.
    pub fn warnings(&self, grants: &Grants) -> Vec<String> {
        let Grants { allow, read, write, select, limits, .. } = grants;
        let mut warnings = Vec::new();
        let mut check = |key: &str, patterns: &[Pattern], matches: &dyn Fn(&Pattern) -> bool| {
            let idle = patterns.iter().filter(|pattern| !matches(pattern));
            warnings.extend(idle.map(|pattern| format!("{key}: `{pattern}` matches nothing")));
        };
        for (key, list) in [("allow", allow), ("read", read), ("write", write)] {
            check(key, list, &|pattern| self.has_action(pattern) || self.has_file(pattern));
        }
        let GuardRules { trusted, vouch, free, .. } = &grants.guard;
        for (key, list) in [("trusted", trusted), ("vouch", vouch)] {
            check(key, list, &|it| {
                is_outside_mount(it) || self.has_action(it) || self.has_file(it)
            });
        }
        let freed: Vec<_> = free.iter().map(|(pattern, _)| pattern.clone()).collect();
        check("free", &freed, &|pattern| self.has_action(pattern));
        check("select", select, &|pattern| self.has_action(pattern));
        for limit in limits {
            check("limits.except", &limit.except, &|pattern| self.has_action(pattern));
        }
        for limit in limits {
            warnings.extend(self.unknown_arguments(limit).filter(|_| limit.hides_lacking));
            warnings.extend(self.mistyped_arguments(limit));
            warnings.extend(self.resources_beside(limit, grants));
        }
        for (pattern, names) in free {
            warnings.extend(self.unknown_names(pattern, names).map(|why| format!("free: {why}")));
        }
        warnings
    }

    fn covered_by(&self, limit: &Limit) -> Vec<&Action> {
        let covers =
            |it: &&Arc<Action>| limit.covers(&it.path()) || limit.covers(&it.unsuffixed_path());
        self.actions.iter().filter(covers).map(|action| &**action).collect()
    }

    fn unknown_arguments(&self, limit: &Limit) -> impl Iterator<Item = String> {
        let covered = self.covered_by(limit);
        let unknown = limit.rules.iter().filter(move |rule| {
            !rule.is_empty()
                && !covered.is_empty()
                && !covered.iter().any(|it| has_argument(it, rule))
        });
        unknown
            .map(|rule| format!("limits.args: no action under `{}` has `{}`", limit.path, rule.key))
    }

    /// For `free` and `steering`.
    fn unknown_names(&self, pattern: &Pattern, names: &[String]) -> impl Iterator<Item = String> {
        let covered: Vec<_> = self.actions.iter().filter(|it| pattern.covers(it.path())).collect();
        let is_known = move |name: &str| {
            let rule = Rule::new(name, serde_json::json!({}));
            covered.is_empty()
                || rule.is_ok_and(|rule| covered.iter().any(|it| has_argument(it, &rule)))
        };
        let unknown = names.iter().filter(move |name| !is_known(name));
        unknown.map(move |name| format!("no action under `{pattern}` has `{name}`"))
    }

    fn mistyped_arguments(&self, limit: &Limit) -> impl Iterator<Item = String> {
        let covered = self.covered_by(limit);
        limit.rules.iter().filter_map(move |rule| {
            let action = covered.iter().find(|action| has_other_type(action, rule))?.path();
            Some(format!(
                "limits.args: `{}` of {action} has another type, so no call can fit; quote a \
                 number that is a string there, and limit a list with `items`",
                rule.key
            ))
        })
    }

    /// An MCP server's resources are no actions, so they pass every limit.
    fn resources_beside(&self, limit: &Limit, grants: &Grants) -> Vec<String> {
        let complaints = self.loaded.iter().filter_map(|(name, source)| {
            let documents = format!("knowledge/{name}");
            let is_open = aims_into(&limit.path, &format!("tools/{name}"))
                && grants.granted().any(|grant| aims_into(grant, &documents))
                && source.documents(&OPERATOR.into()).is_some();
            (is_open && source.host_folder().is_none()).then(|| {
                format!("limits.path: `{}` does not bind the resources in {documents}", limit.path)
            })
        });
        complaints.collect()
    }

    /// The source that it names, or else the whole tree.
    fn aim_of(&self, pattern: &Pattern) -> Vec<String> {
        let mut aims = Vec::new();
        for root in ["tools", "knowledge", "history", "memory/agents"] {
            let sources = self.loaded.iter().map(|(name, _)| format!("{root}/{name}"));
            let named: Vec<_> = sources.filter(|source| pattern.enters(source)).collect();
            aims.extend((named.is_empty() && pattern.enters(root)).then(|| root.to_owned()));
            aims.extend(named);
        }
        aims
    }

    fn nearest(&self, pattern: &Pattern) -> Option<String> {
        let mut paths: Vec<_> = self.actions.iter().map(|action| action.path()).collect();
        for (name, source) in &self.loaded {
            paths.push(format!("knowledge/{name}"));
            any_document(name, &**source, pattern, &mut |path| {
                paths.push(path.to_string_lossy().into_owned());
                false
            });
        }
        let agents = self.config.agent_names().into_iter();
        paths
            .extend(agents.flat_map(|it| [format!("history/{it}"), format!("memory/agents/{it}")]));
        pattern.nearest(paths.iter().map(String::as_str)).map(str::to_owned)
    }

    fn aims_at_failed(&self, pattern: &Pattern, root: &str) -> bool {
        let tools = self.config.tool_sources().map(|(name, _)| name);
        let folders = self.config.knowledge.keys().filter(|_| root == "knowledge");
        let has_failed = |name: &&String| self.loaded.iter().all(|(other, _)| **other != ***name);
        tools
            .chain(folders)
            .filter(has_failed)
            .any(|it| aims_into(pattern, &format!("{root}/{it}")))
    }

    fn has_action(&self, pattern: &Pattern) -> bool {
        let is_excluded = |(name, source): &(Arc<str>, Arc<dyn Source>)| {
            source
                .catalog_for(&self.agent)
                .excluded_paths
                .iter()
                .any(|it| pattern.covers(format!("tools/{name}/{it}")))
        };
        let built_ins = || builtins::Standard.actions(&Weak::new()).actions;
        self.actions
            .iter()
            .any(|it| pattern.covers(it.path()) || pattern.covers(it.unsuffixed_path()))
            || self.loaded.iter().any(is_excluded)
            || built_ins().iter().any(|action| pattern.covers(action.path()))
            || self.aims_at_failed(pattern, "tools")
    }

    fn has_file(&self, pattern: &Pattern) -> bool {
        let in_source = self.loaded.iter().any(|(name, source)| {
            let top = format!("knowledge/{name}");
            let catalog = source.catalog();
            let documents = source.documents(&OPERATOR.into());
            catalog.browsable && aims_into(pattern, &top)
                || catalog.glossary.is_some() && aims_into(pattern, &format!("tools/{name}/.types"))
                || (documents.is_some() || source.host_folder().is_none()) && pattern.covers(&top)
                || any_document(name, &**source, pattern, &mut |path| pattern.covers(path))
                || documents.is_some_and(|top| {
                    source.host_folder().is_none() && fits_template(name, top, pattern)
                })
        });
        in_source || self.aims_at_failed(pattern, "knowledge") || self.may_be_written(pattern)
    }

    /// Memory and history fill up later, so only the name of the agent or space can be wrong.
    fn may_be_written(&self, pattern: &Pattern) -> bool {
        match pattern.literal_prefix().collect::<Vec<_>>()[..] {
            ["history", agent, ..] | ["memory", "agents", agent, ..] => {
                self.config.policy(agent).is_ok()
            }
            ["memory", "shared", space, ..] => {
                self.config.shared_spaces().iter().any(|known| known.eq_ignore_ascii_case(space))
            }
            _ => ["history", "memory", "pad", "state"].iter().any(|root| aims_into(pattern, root)),
        }
    }
}

fn has_any(policy: &Policy, catalog: &Catalog) -> bool {
    catalog.actions.iter().any(|action| offer(policy, action).is_some())
}

fn aims_into(pattern: &Pattern, folder: &str) -> bool {
    match pattern.reach(Path::new(folder)) {
        Reach::Nothing => false,
        Reach::Below => !pattern.floats(),
        Reach::Covers => true,
    }
}

/// Looks only into the folders that `pattern` enters. A file that a folder of the host has and
/// does not serve counts too, since a workspace could show it.
fn any_document(
    name: &str,
    source: &dyn Source,
    pattern: &Pattern,
    is_wanted: &mut dyn FnMut(&Path) -> bool,
) -> bool {
    let top = Path::new("knowledge").join(name);
    let enters = |folder: &Path| pattern.reach(folder) == Reach::Below;
    if !enters(&top) {
        return false;
    }
    if let Some(folder) = source.host_folder() {
        return walk(folder, |below, _| {
            let path = top.join(below);
            let name = below.file_name().unwrap_or_default();
            let twin = twin_name(name).filter(|_| source.has_twin(below));
            match is_wanted(&path) || twin.is_some_and(|twin| is_wanted(&path.with_file_name(twin)))
            {
                true => Step::Stop,
                false if enters(&path) => Step::Enter,
                false => Step::Skip,
            }
        });
    }
    let mut folders: Vec<(PathBuf, NodeRef)> =
        Vec::from_iter(source.documents(&OPERATOR.into()).map(|node| (top, node)));
    while let Some((folder, node)) = folders.pop() {
        for entry in node.list().unwrap_or_default() {
            let path = folder.join(&entry.name);
            if is_wanted(&path) {
                return true;
            }
            if entry.kind == Kind::Folder && enters(&path) {
                folders.extend(node.lookup(&entry.name).map(|node| (path, node)));
            }
        }
    }
    false
}

/// A template's files are not listed. Any name stands in for a wildcard.
fn fits_template(name: &str, top: NodeRef, pattern: &Pattern) -> bool {
    let literal: Vec<_> = pattern.literal_prefix().collect();
    let is_literal = pattern.covers(literal.join("/"));
    let mut names = literal.into_iter().skip(2).chain((!is_literal).then_some("1"));
    aims_into(pattern, &format!("knowledge/{name}"))
        && names.try_fold(top, |node, name| node.lookup(name.as_ref())).is_ok()
}
