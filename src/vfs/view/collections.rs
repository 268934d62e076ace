//! The collections that search indexes, each joined to the tree that it reads.

use std::path::Path;
use std::sync::{Arc, Weak};

use super::Services;
use crate::trees::corpora::{Actions, Files, Records};
use crate::trees::history;
use crate::trees::stored::Session;
use crate::trees::tools::BUILT_IN;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::policy::OPERATOR;
use ctxfs_search::{Collection, Corpus, Key};
use ctxfs_store::{Actor, SpaceName, Store};

impl Services {
    /// Makes all those that are kept up to date unasked, and drops those whose source is gone.
    pub fn gather_collections(&self) -> Result<()> {
        let config = self.config.read().clone();
        self.search.keep_sources(|name| {
            config.knowledge.contains_key(name)
                || config.tool_sources().any(|(other, _)| other == name)
                || name == BUILT_IN
        });
        for slot in self.sources.all().iter() {
            if slot.capabilities.has_local_files() {
                self.folder_collection(&slot.name);
            }
            if slot.capabilities.offers_actions {
                self.tool_collection(&slot.name, None);
            }
        }
        self.built_in_collection();
        for space in self.store.spaces()? {
            self.space_collection(&space.name);
        }
        Ok(())
    }

    pub(super) fn folder_collection(&self, source: &Arc<str>) -> Arc<Collection> {
        self.search.collection(Key::Knowledge(source.clone()), || {
            let sources = self.sources.clone();
            let source = source.clone();
            Files::new(
                Some(Path::new("knowledge").join(&*source)),
                self.secrets.clone(),
                move || sources.documents(&source, &OPERATOR.into()).ok_or(Error::not_found()),
            )
        })
    }

    /// The actions of a source, as it offers them to `agent`.
    pub(super) fn tool_collection(&self, name: &str, agent: Option<&Arc<str>>) -> Arc<Collection> {
        let has_own = |agent: &&Arc<str>| {
            let source = self.sources.source(name);
            source.is_some_and(|source| !Arc::ptr_eq(&source.catalog(), &source.catalog_for(agent)))
        };
        let name = Arc::<str>::from(name);
        let agent = agent.filter(has_own).cloned();
        self.search.collection(Key::Tools { source: name.clone(), agent: agent.clone() }, || {
            let sources = self.sources.clone();
            Actions::new(move || {
                let source = sources.source(&name)?;
                Some(agent.as_ref().map_or_else(|| source.catalog(), |it| source.catalog_for(it)))
            })
        })
    }

    pub(super) fn built_in_collection(&self) -> Arc<Collection> {
        self.search.collection(Key::Tools { source: BUILT_IN.into(), agent: None }, || {
            // They are only described here, so they need no view.
            let catalog = Arc::new(self.built_ins.actions(&Weak::new()));
            Actions::new(move || Some(catalog.clone()))
        })
    }

    /// `None` for a pad.
    pub fn space_collection(&self, space: &SpaceName) -> Option<Arc<Collection>> {
        self.collection_in(&self.store, space, |key| key)
    }

    pub(super) fn collection_in(
        &self,
        store: &Arc<Store>,
        space: &SpaceName,
        rename: impl FnOnce(Key) -> Key,
    ) -> Option<Arc<Collection>> {
        let key = match space {
            SpaceName::Memory(agent) => Key::Memory(agent.clone()),
            SpaceName::Shared(name) => Key::Shared(name.clone()),
            SpaceName::Pad(_) => return None,
        };
        Some(self.search.collection(rename(key), || {
            let session = Session::new(store.clone(), Actor::outside_views(OPERATOR));
            let space = space.clone();
            Files::new(None, self.secrets.clone(), move || Ok(session.root_of(space.clone())?))
        }))
    }

    pub fn history_collection(&self, agent: Arc<str>) -> Arc<Collection> {
        self.search.collection(Key::History(agent.clone()), || -> Box<dyn Corpus> {
            Box::new(Records(history::days(self.store.clone(), agent)))
        })
    }
}
