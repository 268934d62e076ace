//! Finds what in the agents' tables has no effect, which is most often a typing mistake.

use std::path::Path;
use std::sync::Arc;

use crate::action::Action;
use crate::call::{has_argument, has_other_type};
use crate::config::Config;
use crate::node::{Kind, NodeRef};
use crate::policy::{BUILT_INS, Grants, Limit, Pattern, Reach};
use crate::sources::Registry;

/// All that a pattern could match.
pub struct World<'a> {
    pub config: &'a Config,
    pub sources: &'a Registry,
    pub actions: Vec<Arc<Action>>,
}

impl World<'_> {
    pub fn warnings(&self, grants: &Grants) -> Vec<String> {
        let Grants { allow, read, write, select, hide, confirm, ask, limits } = grants;
        let mut warnings = Vec::new();
        let mut check = |key: &str, patterns: &[Pattern], matches: &dyn Fn(&Pattern) -> bool| {
            let idle = patterns.iter().filter(|pattern| !matches(pattern));
            warnings.extend(idle.map(|pattern| format!("{key}: `{pattern}` matches nothing")));
        };
        for (key, list) in [("allow", allow), ("read", read), ("write", write), ("hide", hide)] {
            check(key, list, &|pattern| self.has_action(pattern) || self.has_file(pattern));
        }
        for (key, list) in [("select", select), ("confirm", confirm), ("ask", ask)] {
            check(key, list, &|pattern| self.has_action(pattern));
        }
        for limit in limits {
            check("limits.path", std::slice::from_ref(&limit.path), &|it| self.has_action(it));
            check("limits.except", &limit.except, &|pattern| self.has_action(pattern));
        }
        for limit in limits {
            warnings.extend(self.misfit_rules(limit));
            warnings.extend(self.resources_beside(limit, grants));
        }
        warnings
    }

    fn misfit_rules(&self, limit: &Limit) -> Vec<String> {
        let covered: Vec<_> = self.actions.iter().filter(|it| limit.covers(&it.path())).collect();
        let complaints = limit.rules.iter().filter_map(|rule| {
            let (path, key) = (&limit.path, &rule.key);
            if !covered.is_empty() && !covered.iter().any(|action| has_argument(action, rule)) {
                return Some(format!("limits.args: no action under `{path}` has `{key}`"));
            }
            let action = covered.iter().find(|action| has_other_type(action, rule))?.path();
            Some(format!(
                "limits.args: `{key}` of {action} has another type, so no call can fit; quote a \
                 number that is a string there, and limit a list with `items`"
            ))
        });
        complaints.collect()
    }

    /// An MCP server's resources are no actions, so they pass every limit.
    fn resources_beside(&self, limit: &Limit, grants: &Grants) -> Vec<String> {
        let slots = self.sources.all();
        let complaints = slots.iter().filter_map(|slot| {
            let documents = format!("knowledge/{}", slot.name);
            let is_open = aims_into(&limit.path, &format!("tools/{}", slot.name))
                && grants.granted().any(|grant| aims_into(grant, &documents))
                && slot.source.as_ref().ok()?.documents(&crate::policy::OPERATOR.into()).is_some();
            (is_open && slot.kind != "folder").then(|| {
                format!("limits.path: `{}` does not bind the resources in {documents}", limit.path)
            })
        });
        complaints.collect()
    }

    /// A source that failed may have anything.
    fn has_action(&self, pattern: &Pattern) -> bool {
        let slots = self.sources.all();
        let mut failed = slots.iter().filter(|slot| slot.source.is_err());
        self.actions.iter().any(|action| pattern.covers(action.path()))
            || aims_into(pattern, BUILT_INS)
            || failed.any(|slot| aims_into(pattern, &format!("tools/{}", slot.name)))
    }

    fn has_file(&self, pattern: &Pattern) -> bool {
        let in_source = self.sources.all().iter().any(|slot| {
            let path = format!("knowledge/{}", slot.name);
            let Ok(source) = &slot.source else { return aims_into(pattern, &path) };
            match source.documents(&crate::policy::OPERATOR.into()) {
                Some(folder) if slot.kind == "folder" => holds(&folder, Path::new(&path), pattern),
                // A server's documents come and go.
                documents => {
                    (documents.is_some() || source.catalog().browsable) && aims_into(pattern, &path)
                }
            }
        });
        in_source || self.may_be_written(pattern)
    }

    /// Memory and history fill up later, so only the agent's name can be wrong.
    fn may_be_written(&self, pattern: &Pattern) -> bool {
        match pattern.literal_prefix().collect::<Vec<_>>()[..] {
            ["history", agent, ..] | ["memory", "agents", agent, ..] => {
                self.config.policy(agent).is_ok()
            }
            _ => ["history", "memory", "pad", "state"].iter().any(|root| aims_into(pattern, root)),
        }
    }
}

fn aims_into(pattern: &Pattern, folder: &str) -> bool {
    match pattern.reach(Path::new(folder)) {
        Reach::Nothing => false,
        Reach::Below => !pattern.floats(),
        Reach::Covers => true,
    }
}

fn holds(folder: &NodeRef, path: &Path, pattern: &Pattern) -> bool {
    match pattern.reach(path) {
        Reach::Nothing => false,
        Reach::Covers => true,
        Reach::Below => folder.list().unwrap_or_default().iter().any(|entry| {
            let path = path.join(&entry.name);
            match entry.kind {
                Kind::Folder => {
                    folder.lookup(&entry.name).is_ok_and(|it| holds(&it, &path, pattern))
                }
                _ => pattern.covers(&path),
            }
        }),
    }
}
