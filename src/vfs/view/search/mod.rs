//! Search, as far as the agent's grants reach.

mod memories;
mod past;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::View;
use super::files::MAX_INSPECTED_BYTES;
use super::grants::names_source;
use crate::trees::tools::BUILT_IN;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::policy::{Access, Policy};
use ctxfs_core::wording::{count, shown};
use ctxfs_search::{Collection, Hit, Key, Part, Query, Scope, SearchResults, Snapshot, Usage};
use ctxfs_sources::folder::twin_name;

/// How long a search waits for files to be read before it answers from those that have been.
const INDEXING_TIMEOUT: Duration = Duration::from_secs(20);
const USUAL_ROOTS: [&str; 3] = ["knowledge", "memory", "tools"];

/// Which documents of each collection the agent sees, for as long as neither has changed.
#[derive(Default)]
pub struct VisibilityCache(Mutex<HashMap<Key, Visibility>>);

struct Visibility {
    snapshot: u64,
    policy: Policy,
    is_visible: Arc<[bool]>,
}

/// A collection, and where this view has it.
type MountedCollection = (Arc<Collection>, PathBuf);

#[derive(Clone, Copy)]
pub struct Searcher<'a> {
    view: &'a View,
    /// Whether it leaves out the memories that would mark the run.
    pub skips_marked: bool,
    /// With one, it has memory as it was then, and nothing else.
    pub at: Option<Timestamp>,
}

impl<'a> Searcher<'a> {
    pub fn new(view: &'a View) -> Self {
        Self { view, skips_marked: false, at: None }
    }

    /// `within` has paths as a user gives them; none means knowledge, memory and tools.
    pub fn search(&self, query: &Query, within: &[PathBuf]) -> Result<SearchResults> {
        self.search_since(Instant::now(), query, within)
    }

    /// For one of several, which together wait for the index no longer than one would from `began`.
    pub fn search_since(
        &self,
        began: Instant,
        query: &Query,
        within: &[PathBuf],
    ) -> Result<SearchResults> {
        let tops = self.tops(within)?;
        let collections = self.collections(&tops)?;
        let services = &self.view.services;
        let usage = match collections.iter().any(|(_, home)| home.starts_with("tools")) {
            true => services.usage.of(&services.store, &self.view.actor.agent)?,
            false => Usage::default(),
        };
        self.with_scope(began, &collections, &tops, |scope, notes| {
            if self.at.is_some() {
                services.search.embed_now(scope, began + INDEXING_TIMEOUT)?;
            }
            let mut found = services.search.rank(scope, query, &usage)?;
            found.notes.extend(notes.into_iter().chain(self.notes_on_loading(&tops)));
            found.notes.extend(self.drop_withheld(&mut found.hits));
            let paths: Vec<_> = found.hits.iter().map(|hit| &*hit.path).collect();
            found.notes.extend(self.view.notes_on_documents(&tops, &paths));
            found.notes.extend(self.note_on_long_memories(&collections, &tops));
            self.complete(&mut found.hits);
            Ok(found)
        })
    }

    fn tops(&self, within: &[PathBuf]) -> Result<Vec<PathBuf>> {
        if let Some(time) = self.at {
            return self.past_tops(time, within);
        }
        let mut tops: Vec<_> =
            within.iter().map(|it| self.searchable(it)).collect::<Result<_>>()?;
        // A document is searched through its twin.
        let documents = tops.iter().filter(|top| top.starts_with("knowledge"));
        let twins = documents.filter_map(|it| Some(it.with_file_name(twin_name(it.file_name()?)?)));
        tops.extend(twins.collect::<Vec<_>>());
        Ok(if tops.is_empty() { USUAL_ROOTS.map(PathBuf::from).into() } else { tops })
    }

    /// Adds what the index cannot know.
    fn complete(&self, hits: &mut [Hit]) {
        let mut followed = HashMap::new();
        for Hit { path, text, setting, origin, sources, .. } in hits {
            // For those that the config has named since the text was indexed.
            for text in [text].into_iter().chain(setting.header.as_mut().map(|it| &mut it.1)) {
                *text = self.view.services.secrets.mask(text);
            }
            let Some(origin) = origin else { continue };
            if let Some(number) = origin.version {
                *path = past::path_of(path, number);
            }
            sources.clone_from(
                followed
                    .entry(path.clone())
                    .or_insert_with(|| self.view.sources_now(&origin.sources)),
            );
        }
    }

    /// For each document of a memory.
    fn marked(&self, snapshot: &Snapshot, home: &Path) -> Vec<bool> {
        let policy = self.view.policy();
        let documents = snapshot.names().zip(snapshot.annotations());
        documents
            .map(|(name, it)| !(it.marks | policy.guard().added_at(&home.join(name))).is_empty())
            .collect()
    }

    /// What `inspect` withholds of a mirror is not shown in part either.
    fn drop_withheld(&self, hits: &mut Vec<Hit>) -> Option<String> {
        let view = self.view;
        let passes = |path: &Path| match view.resolve(path).and_then(|it| {
            view.read_start(&it, it.node.attr()?.size.min(MAX_INSPECTED_BYTES) as usize)
        }) {
            Ok(text) => {
                view.runtime().block_on(view.inspector.inspect_document(path, Ok(text))).is_ok()
            }
            Err(_) => false,
        };
        let mut verdicts = HashMap::new();
        hits.retain(|hit| {
            !view.inspector.is_configured()
                || !view.is_mirrored(&hit.path)
                || *verdicts.entry(hit.path.clone()).or_insert_with(|| passes(&hit.path))
        });
        let withheld = verdicts.values().filter(|passes| !**passes).count();
        (withheld > 0).then(|| {
            format!("Left out, as withheld by inspection: {}", count(withheld, "document"))
        })
    }

    fn note_on_long_memories(
        &self,
        collections: &[MountedCollection],
        tops: &[PathBuf],
    ) -> Option<String> {
        collections.iter().filter(|(_, home)| home.starts_with("memory")).find_map(
            |(collection, home)| {
                let snapshot = collection.snapshot();
                let mut long = snapshot.unread().map(|(name, why)| (home.join(name), why));
                let (path, why) = long.find(|(path, _)| {
                    tops.iter().any(|top| path.starts_with(top))
                        && self.view.access(path) >= Access::Read
                })?;
                // A marked run may have chosen its name.
                let is_marked = !self.view.resolve(&path).ok()?.node.marks().ok()?.is_empty();
                let name = shown(path.as_os_str().as_encoded_bytes());
                Some(format!("{}: {why}", if is_marked { "A marked memory" } else { &name }))
            },
        )
    }

    fn notes_on_loading(&self, tops: &[PathBuf]) -> Vec<String> {
        let slots = self.view.services.sources.all();
        let is_loading = |name| self.view.services.sources.loading(name).is_some();
        let pending = slots.iter().filter(|slot| slot.source.is_err() && is_loading(&slot.name));
        let homes = pending.filter_map(|slot| {
            let root = slot.capabilities.root();
            names_source(&self.view.policy(), root, &slot.name)
                .then(|| Path::new(root).join(&*slot.name))
        });
        let searched = homes.filter(|home| tops.iter().any(|top| within(home, top).is_some()));
        let note = |home| {
            format!("Still loading {}, so more may be found", self.view.path.join(home).display())
        };
        searched.map(note).collect()
    }

    fn searchable(&self, given: &Path) -> Result<PathBuf> {
        let named = shown(given.as_os_str().as_encoded_bytes());
        let path = match self.view.find(given) {
            Ok(place) => place.path.to_path_buf(),
            Err(error) => {
                let advice = "give a path from the mount's root, such as memory/facts";
                return Err(Error::invalid(format!("cannot search {named}: {error}; {advice}")));
            }
        };
        let is_indexed = USUAL_ROOTS.iter().chain(&["history"]).any(|root| path.starts_with(root))
            && !path.starts_with(crate::trees::versions::FOLDER);
        if is_indexed || path.as_os_str().is_empty() {
            return Ok(path);
        }
        Err(Error::invalid(format!(
            "{named} is not indexed; search knowledge, memory, tools or history, or use `grep -r`"
        )))
    }

    /// Those that the agent can see, and that lie above or below one of `tops`.
    fn collections(&self, tops: &[PathBuf]) -> Result<Vec<MountedCollection>> {
        let services = &self.view.services;
        let agent = &self.view.actor.agent;
        let mut found = Vec::new();
        let mut add = |home: PathBuf, collection: &dyn Fn() -> Option<Arc<Collection>>| {
            if tops.iter().any(|top| within(&home, top).is_some())
                && self.view.resolve(&home).is_ok()
            {
                found.extend(collection().map(|collection| (collection, home)));
            }
        };
        for space in self.view.files.spaces()? {
            add(space.name.path_for(agent), &|| match &self.view.run_state.replay {
                Some(replay) => replay.memory.collection(services, &space.name),
                None => services.space_collection(&space.name),
            });
        }
        for slot in services.sources.all().iter() {
            let name = &slot.name;
            let is_folder = slot.capabilities.has_local_files();
            add(Path::new(slot.capabilities.root()).join(&**name), &|| {
                Some(match is_folder {
                    true => services.folder_collection(name),
                    false => services.tool_collection(name, Some(agent)),
                })
            });
        }
        add(Path::new("tools").join(BUILT_IN), &|| Some(services.built_in_collection()));
        if tops.iter().any(|top| top.starts_with("history")) {
            for other in services.store.agents_with_history()? {
                let collection = || Some(services.history_collection(other.as_str().into()));
                add(Path::new("history").join(&other), &collection);
            }
        }
        Ok(found)
    }

    /// `work` gets a note for each collection that is still being read. If it meets a damaged
    /// index, that is rebuilt and it runs once more.
    fn with_scope<T>(
        &self,
        began: Instant,
        collections: &[MountedCollection],
        tops: &[PathBuf],
        work: impl Fn(&Scope, Vec<String>) -> Result<T>,
    ) -> Result<T> {
        let attempt = |began: Instant| {
            let (mut parts, mut notes) = (vec![], vec![]);
            for (collection, home) in collections {
                let mut part = self.part(began, collection, home, tops, &mut notes)?;
                if let Some(time) = self.at {
                    let past = self.turn_back(&mut part, time, &mut notes)?;
                    parts.push(self.part(began, &past, home, tops, &mut notes)?);
                }
                parts.push(part);
            }
            let mut scope = Scope::new(parts, &self.view.path);
            scope.time = self.at.unwrap_or(scope.time);
            work(&scope, notes)
        };
        attempt(began).or_else(|_| attempt(Instant::now()))
    }

    fn part(
        &self,
        began: Instant,
        collection: &Arc<Collection>,
        home: &Path,
        tops: &[PathBuf],
        notes: &mut Vec<String>,
    ) -> Result<Part> {
        let matters = |name: &Path| {
            let path = home.join(name);
            tops.iter().any(|top| path.starts_with(top)) && self.view.access(&path) >= Access::Read
        };
        if !collection.catch_up(began + INDEXING_TIMEOUT, &matters)? {
            let home = self.view.path.join(home);
            notes.push(format!("Still indexing {}, so more may be found", home.display()));
        }
        let snapshot = collection.snapshot();
        let mut is_visible = self.visible(&collection.key, &snapshot, home);
        if home.starts_with("memory") {
            // A fact's time may be up a moment before it is retired.
            let time = self.at.unwrap_or_else(Timestamp::now);
            let expiries = snapshot.annotations().map(|it| it.origin.as_ref()?.expires);
            is_visible = without(&is_visible, expiries.map(|it| it.is_some_and(|it| it <= time)));
            if self.skips_marked {
                is_visible = without(&is_visible, self.marked(&snapshot, home));
            }
        }
        Ok(Part {
            is_visible,
            narrowed: self.narrowed(&collection.key, &snapshot),
            within: tops.iter().filter_map(|top| within(home, top)).collect(),
            collection: collection.clone(),
            snapshot,
            home: home.to_owned(),
        })
    }

    fn narrowed(&self, key: &Key, snapshot: &Snapshot) -> Vec<usize> {
        let Key::Tools { source, .. } = key else { return Vec::new() };
        let offered = self.view.toolbox.actions_of(source);
        let has_rules = |name: &Path| {
            let (_, terms) = offered.as_ref()?.action(name.to_str()?)?.operation.narrows()?;
            Some(terms.limits.iter().any(|limit| !limit.rules.is_empty()))
        };
        let names = snapshot.names().enumerate();
        names.filter(|(_, name)| has_rules(name) == Some(true)).map(|(number, _)| number).collect()
    }

    fn visible(&self, key: &Key, snapshot: &Snapshot, home: &Path) -> Arc<[bool]> {
        if let Key::Tools { source, .. } = key {
            let offered = self.view.toolbox.actions_of(source);
            let is_offered = |name: &Path| offered.as_ref()?.action(name.to_str()?).map(drop);
            return snapshot.names().map(|name| is_offered(name).is_some()).collect();
        }
        let policy = self.view.policy();
        let mut visibility_cache = self.view.visibility_cache.0.lock();
        let known = visibility_cache
            .get(key)
            .filter(|it| it.snapshot == snapshot.serial && it.policy == policy);
        if let Some(known) = known {
            return known.is_visible.clone();
        }
        let is_visible: Arc<[bool]> = snapshot
            .names()
            .map(|name| self.view.access(&home.join(name)) >= Access::Read)
            .collect();
        let visibility =
            Visibility { snapshot: snapshot.serial, policy, is_visible: is_visible.clone() };
        visibility_cache.insert(key.clone(), visibility);
        is_visible
    }
}

fn without(is_visible: &[bool], is_left_out: impl IntoIterator<Item = bool>) -> Arc<[bool]> {
    is_visible.iter().zip(is_left_out).map(|(is_visible, is_out)| *is_visible && !is_out).collect()
}

/// What `top` asks for of the collection at `home`, as a path within that.
fn within(home: &Path, top: &Path) -> Option<PathBuf> {
    if home.starts_with(top) {
        Some(PathBuf::new())
    } else {
        Some(top.strip_prefix(home).ok()?.into())
    }
}
