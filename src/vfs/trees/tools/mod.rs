//! `tools/`: the actions that one audience is offered, with their READMEs and schemas.

mod folders;
mod readme;
mod subjects;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

pub use self::folders::root;
use super::resources::Template;
use ctxfs_core::action::Action;
use ctxfs_sources::{Catalog, Registry};

/// The source of the built-in actions.
pub const BUILT_IN: &str = "ctx";

/// Whom the tree is for. What it is not offered leaves no trace, not even in a count.
pub trait Audience: Send + Sync {
    /// The action as this audience gets it, if at all.
    fn offer(&self, action: &Arc<Action>) -> Option<Arc<Action>>;

    /// Whether its restrictions still hold in a source's catalog, which may change at any time.
    fn admits(&self, source: &str, catalog: &Catalog) -> bool;

    /// Whether it may be told of a source that has no actions to show, such as a failed one.
    fn knows_source(&self, name: &str) -> bool;
}

pub struct Toolbox {
    sources: Arc<Registry>,
    agent: Arc<str>,
    built_in: Arc<Catalog>,
    mount: PathBuf,
    offer: Mutex<Offered>,
}

struct Offered {
    audience: Arc<dyn Audience>,
    /// Filled as sources are looked at.
    by_source: HashMap<String, Arc<SourceActions>>,
}

/// Actions by name.
type Group = BTreeMap<String, Arc<Action>>;

/// What is offered of one catalog.
pub struct SourceActions {
    catalog: Arc<Catalog>,
    /// The actions without a group are under the empty name.
    groups: BTreeMap<String, Group>,
    templates: OnceLock<Vec<Template>>,
    type_files: OnceLock<BTreeSet<String>>,
}

impl Toolbox {
    /// `mount` is where the view appears, which action files and READMEs spell out.
    pub fn new(
        sources: Arc<Registry>,
        agent: Arc<str>,
        built_in: Catalog,
        mount: &Path,
        audience: Arc<dyn Audience>,
    ) -> Self {
        let offer = Mutex::new(Offered { audience, by_source: HashMap::new() });
        Self { sources, agent, built_in: Arc::new(built_in), mount: mount.to_owned(), offer }
    }

    pub fn set_audience(&self, audience: Arc<dyn Audience>) {
        *self.offer.lock() = Offered { audience, by_source: HashMap::new() };
    }

    /// The action at `tools/<source>/[<group>/]<name>`.
    pub fn action(&self, path: &str) -> Option<Arc<Action>> {
        let (source, rest) = path.strip_prefix("tools/")?.split_once('/')?;
        self.actions_of(source)?.action(rest).cloned()
    }

    /// `None` if the source has nothing to offer.
    pub fn actions_of(&self, source: &str) -> Option<Arc<SourceActions>> {
        let catalog = match source {
            BUILT_IN => self.built_in.clone(),
            _ => self.sources.source(source)?.catalog_for(&self.agent),
        };
        let mut offer = self.offer.lock();
        let offered = match offer.by_source.get(source) {
            Some(offered) if Arc::ptr_eq(&offered.catalog, &catalog) => offered.clone(),
            _ => {
                let offered = Arc::new(SourceActions::new(source, catalog, &*offer.audience));
                offer.by_source.insert(source.to_owned(), offered.clone());
                offered
            }
        };
        (!offered.groups.is_empty()).then_some(offered)
    }

    /// Every source with something to offer, by name.
    pub fn by_source(&self) -> BTreeMap<String, Arc<SourceActions>> {
        let slots = self.sources.all();
        let names = slots.iter().map(|slot| &*slot.name).chain([BUILT_IN]);
        names.filter_map(|name| Some((name.to_owned(), self.actions_of(name)?))).collect()
    }

    pub fn has_resources(&self, source: &str) -> bool {
        self.sources.source(source).is_some_and(|source| source.catalog().browsable)
            && self.actions_of(source).is_some_and(|offered| !offered.templates().is_empty())
    }

    pub fn failed_sources(&self) -> Vec<Arc<str>> {
        let audience = self.offer.lock().audience.clone();
        let slots = self.sources.all();
        let failed =
            slots.iter().filter(|slot| slot.source.is_err() && slot.capabilities.offers_actions);
        failed.map(|slot| slot.name.clone()).filter(|name| audience.knows_source(name)).collect()
    }
}

impl SourceActions {
    fn new(source: &str, catalog: Arc<Catalog>, audience: &dyn Audience) -> Self {
        let mut groups = BTreeMap::<String, Group>::new();
        let admitted = if audience.admits(source, &catalog) { &catalog.actions[..] } else { &[] };
        for action in admitted.iter().filter_map(|action| audience.offer(action)) {
            let group = groups.entry(action.group.clone().unwrap_or_default()).or_default();
            group.insert(action.name.clone(), action);
        }
        Self { templates: OnceLock::new(), type_files: OnceLock::new(), catalog, groups }
    }

    /// The one at `[<group>/]<name>`.
    pub fn action(&self, path: &str) -> Option<&Arc<Action>> {
        let (group, name) = path.split_once('/').unwrap_or(("", path));
        self.groups.get(group)?.get(name)
    }

    pub fn actions(&self) -> impl Iterator<Item = &Arc<Action>> {
        self.groups.values().flat_map(Group::values)
    }

    /// The paths that can be read as files.
    pub fn templates(&self) -> &[Template] {
        self.templates.get_or_init(|| {
            self.actions().filter(|_| self.catalog.browsable).filter_map(Template::of).collect()
        })
    }

    fn origins(&self) -> HashSet<&str> {
        self.actions().map(|action| action.origin.as_str()).collect()
    }

    /// The files of `.types` that its actions lead to.
    fn type_files(&self) -> &BTreeSet<String> {
        self.type_files.get_or_init(|| {
            let glossary = self.catalog.glossary.as_ref();
            glossary.map(|glossary| glossary.files(&self.origins())).unwrap_or_default()
        })
    }

    fn named_groups(&self) -> impl Iterator<Item = (&String, &Group)> {
        self.groups.iter().filter(|(name, _)| !name.is_empty())
    }
}
