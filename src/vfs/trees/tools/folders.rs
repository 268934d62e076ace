//! The folders under `tools/`. Each asks the toolbox anew, so none outlives a change of grants.

use std::sync::Arc;

use super::{Toolbox, readme};
use crate::call::{action_file, schema_json};
use crate::trees::generated::{Contents, folder, page};
use ctxfs_core::action::Action;
use ctxfs_core::error::Result;
use ctxfs_core::node::{Entry, Kind, NodeRef};

const README: &str = "README.md";
const SCHEMAS: &str = ".schema";
const TYPES: &str = ".types";

pub fn root(toolbox: Arc<Toolbox>) -> NodeRef {
    folder("tools", Sources(toolbox))
}

struct Sources(Arc<Toolbox>);

impl Contents for Sources {
    fn entries(&self) -> Result<Vec<Entry>> {
        let sources = self.0.by_source().into_keys().map(|name| Entry::new(name, Kind::Folder));
        Ok(sources.chain([Entry::new(README, Kind::File)]).collect())
    }

    fn child(&self, name: &str) -> Result<Option<NodeRef>> {
        let toolbox = self.0.clone();
        if name == README {
            return Ok(Some(page("tools/README.md", 0o444, move || readme::of_sources(&toolbox))));
        }
        let path = format!("tools/{name}");
        let actions = Actions {
            toolbox,
            source: name.into(),
            group: String::new(),
            path,
            form: Form::Program,
        };
        Ok(self.0.actions_of(name).map(|_| actions.into_node()))
    }
}

/// A source's `.types`.
struct Types {
    toolbox: Arc<Toolbox>,
    source: String,
}

impl Contents for Types {
    fn entries(&self) -> Result<Vec<Entry>> {
        let Some(offered) = self.toolbox.actions_of(&self.source) else { return Ok(Vec::new()) };
        Ok(offered.type_files().iter().map(|name| Entry::new(name, Kind::File)).collect())
    }

    fn child(&self, name: &str) -> Result<Option<NodeRef>> {
        let offered = self.toolbox.actions_of(&self.source);
        Ok(offered.filter(|offered| offered.type_files().contains(name)).and_then(|offered| {
            let glossary = offered.catalog.glossary.clone()?;
            let file = name.to_owned();
            let path = format!("tools/{}/{TYPES}/{name}", self.source);
            Some(page(path, 0o444, move || glossary.text(&file, &offered.origins())))
        }))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Program,
    Schema,
}

/// A source's folder, one of its groups, or their twins under `.schema`.
#[derive(Clone)]
struct Actions {
    toolbox: Arc<Toolbox>,
    source: String,
    /// Empty for the source's own folder.
    group: String,
    path: String,
    form: Form,
}

impl Actions {
    fn into_node(self) -> NodeRef {
        folder(self.path.clone(), self)
    }

    fn suffix(&self) -> &'static str {
        match self.form {
            Form::Program => "",
            Form::Schema => ".json",
        }
    }

    fn file(&self, path: String, action: Arc<Action>) -> NodeRef {
        let toolbox = self.toolbox.clone();
        match self.form {
            Form::Program => page(path, 0o555, move || action_file(&action, &toolbox.mount)),
            Form::Schema => page(path, 0o444, move || schema_json(&action)),
        }
    }
}

impl Contents for Actions {
    fn entries(&self) -> Result<Vec<Entry>> {
        let Some(offered) = self.toolbox.actions_of(&self.source) else { return Ok(Vec::new()) };
        let names = offered.groups.get(&self.group).into_iter().flat_map(|group| group.keys());
        let mut entries: Vec<_> =
            names.map(|name| Entry::new(format!("{name}{}", self.suffix()), Kind::File)).collect();
        if self.group.is_empty() {
            entries.extend(offered.named_groups().map(|(name, _)| Entry::new(name, Kind::Folder)));
        }
        entries.extend((self.form == Form::Program).then(|| Entry::new(README, Kind::File)));
        Ok(entries)
    }

    fn child(&self, name: &str) -> Result<Option<NodeRef>> {
        let Some(offered) = self.toolbox.actions_of(&self.source) else { return Ok(None) };
        let path = format!("{}/{name}", self.path);
        let action = |name| offered.groups.get(&self.group)?.get(name).cloned();
        if let Some(action) = name.strip_suffix(self.suffix()).and_then(action) {
            return Ok(Some(self.file(path, action)));
        }
        let at_top = self.group.is_empty();
        Ok(match (name, self.form) {
            (README, Form::Program) => {
                let Self { toolbox, source, group, .. } = self.clone();
                let render = move || readme::of_actions(&toolbox.mount, &source, &offered, &group);
                Some(page(path, 0o444, render))
            }
            (SCHEMAS, Form::Program) if at_top => {
                Some(Self { path, form: Form::Schema, ..self.clone() }.into_node())
            }
            (TYPES, Form::Program) if at_top && offered.catalog.glossary.is_some() => Some(folder(
                path,
                Types { toolbox: self.toolbox.clone(), source: self.source.clone() },
            )),
            _ if at_top && offered.groups.contains_key(name) => {
                Some(Self { path, group: name.into(), ..self.clone() }.into_node())
            }
            _ => None,
        })
    }
}
