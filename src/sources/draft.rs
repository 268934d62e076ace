//! The last step of every source: from what it offers to the catalog that the config asks for.

use std::sync::{Arc, OnceLock};

use super::names::{self, Claim};
use super::{Catalog, Problem, Severity};
use ctxfs_config::{PagingRule, ToolSettings};
use ctxfs_core::action::{Action, Effect, Operation};
use ctxfs_core::policy::Pattern;

/// Below this, a source that is mostly destructive is no sign of careless annotations.
const MIN_ACTIONS_TO_JUDGE: usize = 3;

/// An action as its source describes it. The names may be unsafe and may clash.
pub struct Draft<O = Arc<dyn Operation>> {
    pub group: Option<String>,
    pub name: String,
    pub summary: String,
    pub origin: String,
    pub effect: Effect,
    pub operation: O,
}

/// What the config makes of an action, for an operation that depends on it.
pub struct Configured {
    pub source: Arc<str>,
    /// `[<group>/]<name>`
    pub path: String,
    pub effect: Effect,
    pub paging: PagingRule,
}

/// Gives each draft a safe path of its own and applies `settings`. The caller adds the summaries.
pub fn catalog(settings: &ToolSettings, source: &Arc<str>, drafts: Vec<Draft>) -> Catalog {
    catalog_with(settings, source, drafts, |operation, _| operation)
}

/// The same, where `finish` makes each operation once its place and effect are known.
pub fn catalog_with<O>(
    settings: &ToolSettings,
    source: &Arc<str>,
    mut drafts: Vec<Draft<O>>,
    finish: impl Fn(O, Configured) -> Arc<dyn Operation>,
) -> Catalog {
    for draft in &mut drafts {
        draft.group = draft.group.as_deref().map(names::safe);
        draft.name = names::safe(&draft.name);
    }
    let claims: Vec<_> = drafts.iter().map(Draft::claim).collect();
    let names = names::resolve_clashes(&claims);
    let paths: Vec<_> =
        drafts.iter().zip(&names).map(|(draft, name)| Paths::new(draft, name)).collect();

    let mut actions = Vec::new();
    let mut excluded = Vec::new();
    let mut excluded_paths = Vec::new();
    for ((draft, name), paths) in drafts.into_iter().zip(names).zip(&paths) {
        if !paths.is_selected(settings) {
            excluded.push(draft.origin);
            excluded_paths.extend(paths.0.clone());
            continue;
        }
        let overridden = settings.effects.iter().rfind(|(pattern, _)| paths.fit(pattern));
        let effect = overridden.map_or(draft.effect, |(_, effect)| *effect);
        let paging = settings.paging.iter().rfind(|(pattern, _)| paths.fit(pattern));
        let paging = paging.map(|(_, rule)| rule.clone()).unwrap_or_default();
        let configured =
            Configured { source: source.clone(), path: paths.0[1].clone(), effect, paging };
        let operation = finish(draft.operation, configured);
        actions.push(Arc::new(Action {
            source: source.clone(),
            group: draft.group,
            name,
            unsuffixed: draft.name,
            summary: draft.summary,
            origin: draft.origin,
            effect,
            timeout: operation.timeout().unwrap_or(settings.timeout),
            operation,
            interface: OnceLock::new(),
        }));
    }

    let mut problems = idle_patterns(settings, source, &paths);
    problems.extend(idle_words(settings, &actions).map(Problem::warning));
    problems.extend(mostly_destructive(settings, source, &actions).map(Problem::warning));
    let browsable = settings.browse;
    let team_words = settings.words.clone();
    Catalog {
        actions,
        excluded,
        excluded_paths,
        problems,
        browsable,
        team_words,
        ..Catalog::default()
    }
}

impl<O> Draft<O> {
    fn claim(&self) -> Claim<'_> {
        Claim { group: self.group.as_deref(), name: &self.name, origin: &self.origin }
    }
}

/// An action's path without and with its clash suffix. A pattern may name either, so that a new
/// clash does not free an action from `exclude`.
struct Paths([String; 2]);

impl Paths {
    fn new<O>(draft: &Draft<O>, resolved: &str) -> Self {
        Self([draft.name.as_str(), resolved].map(|name| match &draft.group {
            Some(group) => format!("{group}/{name}"),
            None => name.to_owned(),
        }))
    }

    fn fit(&self, pattern: &Pattern) -> bool {
        self.0.iter().any(|path| pattern.covers(path))
    }

    fn is_selected(&self, settings: &ToolSettings) -> bool {
        let fits_any = |patterns: &[Pattern]| patterns.iter().any(|pattern| self.fit(pattern));
        (settings.include.is_empty() || fits_any(&settings.include)) && !fits_any(&settings.exclude)
    }
}

/// One that was to take something away keeps the source from its agents.
fn idle_patterns(settings: &ToolSettings, source: &str, paths: &[Paths]) -> Vec<Problem> {
    let include = settings.include.iter().map(|pattern| ("include", pattern, false));
    let exclude = settings.exclude.iter().map(|pattern| ("exclude", pattern, true));
    let effects =
        settings.effects.iter().map(|(pattern, to)| ("effects", pattern, *to != Effect::Read));
    let paging = settings.paging.iter().map(|(pattern, _)| ("paging", pattern, false));
    let problem = |(key, pattern, restricts): (&str, &Pattern, bool)| {
        let may_be_idle = |pattern: &Pattern| settings.may_match_nothing.contains(pattern);
        let is_idle = |it: &Pattern| !may_be_idle(it) && !paths.iter().any(|paths| paths.fit(it));
        let pattern =
            pattern.choices().into_iter().find(is_idle).filter(|_| !may_be_idle(pattern))?;
        let nearest = pattern.nearest(paths.iter().map(|paths| paths.0[1].as_str()));
        let hint = nearest.map(|path| format!("; the nearest is `{path}`")).unwrap_or_default();
        let message = format!("`{pattern}` in `{key}` matches no action{hint}");
        Some(if restricts && !pattern.floats() {
            let message = format!(
                "{message}. Correct it, or list it in `may_match_nothing` of [tools.{source}]"
            );
            Problem { severity: Severity::UnmatchedRestriction, message }
        } else {
            Problem::warning(message)
        })
    };
    include.chain(exclude).chain(effects).chain(paging).filter_map(problem).collect()
}

/// It goes by how words begin, which is near enough to the stems that search compares.
fn idle_words<'a>(
    settings: &'a ToolSettings,
    actions: &'a [Arc<Action>],
) -> impl Iterator<Item = String> + 'a {
    let is_in = |word: &str, action: &Action| {
        let text = names::kebab(&format!("{} {}", action.path_in_source(), action.summary));
        names::kebab(word)
            .split('-')
            .all(|part| text.contains(part.trim_end_matches(['e', 's', 'y'])))
    };
    let idle =
        settings.words.iter().filter(move |(word, _)| !actions.iter().any(|it| is_in(word, it)));
    idle.map(|(word, _)| {
        format!(
            "`{word}` in `words` is in no action's name or summary; put the vendor's word first"
        )
    })
}

fn mostly_destructive(
    settings: &ToolSettings,
    source: &str,
    actions: &[Arc<Action>],
) -> Option<String> {
    let all = actions.len();
    let destructive = actions.iter().filter(|action| action.effect == Effect::Destructive).count();
    (settings.effects.is_empty() && all >= MIN_ACTIONS_TO_JUDGE && destructive * 2 > all).then(|| {
        format!(
            "{destructive} of {all} actions are destructive and need --confirm; where that is too \
             strict, set `effects = {{ \"<action>\" = \"write\" }}` in [tools.{source}]"
        )
    })
}
