//! Which path is which resource, worked out from a server's lists alone.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::percent_decode_str;
use rmcp::model::{Resource, ResourceTemplate};

use super::path::{self, SELF, resource_path, uri_of};
use super::readme;
use super::template::{Below, Template};
use ctxfs_core::node::Kind;
use ctxfs_core::secret::Secrets;

pub enum Found {
    Folder,
    Listed(String),
    /// Known from a link or a template.
    Unlisted(String),
}

/// URIs by path.
#[derive(Default)]
pub struct Files(BTreeMap<String, String>);

impl Files {
    /// Gives the URI's path.
    pub fn add(&mut self, uri: &str, secrets: &Secrets) -> String {
        let masked = secrets.mask(&resource_path(&secrets.mask(uri)));
        let mut path = masked.clone();
        let mut number = 1;
        // Only URIs that differ in nothing but a secret meet here.
        while self.0.get(&path).is_some_and(|other| other != uri) {
            number += 1;
            path = format!("{masked}~{number}");
        }
        self.0.insert(path.clone(), uri.to_owned());
        path
    }

    pub fn remove(&mut self, path: &str) {
        self.0.remove(path);
    }

    /// The rest of each path below `folder`.
    fn below(&self, folder: &str) -> impl Iterator<Item = &str> {
        let prefix = join(folder, "");
        self.0.range(prefix.clone()..).map_while(move |(path, _)| path.strip_prefix(&prefix))
    }
}

/// A template as agents see it, and the server's own spelling of its fixed start.
struct Pattern {
    template: Template,
    shown_start: String,
    start: String,
}

pub struct Index {
    listed: Files,
    /// As [`decoded`] gives them.
    listed_uris: BTreeSet<String>,
    patterns: Vec<Pattern>,
    /// The folders that templates spell out.
    folders: BTreeSet<String>,
    pub readme: String,
}

impl Index {
    pub fn new(
        source: &str,
        resources: &[Resource],
        templates: &[ResourceTemplate],
        secrets: &Secrets,
    ) -> Self {
        let mut listed = Files::default();
        let mut patterns = Vec::new();
        let mut folders = BTreeSet::new();
        for resource in resources {
            listed.add(&resource.uri, secrets);
        }
        let mut shown_templates = Vec::new();
        for described in templates {
            let shown = secrets.mask(&described.uri_template);
            let Some(template) = Template::parse(&shown) else { continue };
            let start_of = |text: &str| text.split('{').next().unwrap_or_default().to_owned();
            let shown_start = start_of(&shown);
            let start = start_of(&described.uri_template);
            let names = path::names(&shown_start);
            folders.extend((1..names.len()).map(|depth| names[..depth].join("/")));
            patterns.push(Pattern { template, shown_start, start });
            shown_templates
                .push((path::names(&shown).join("/"), readme::summary(described, secrets)));
        }
        let readme = secrets.mask(&readme::render(source, &shown_templates));
        let listed_uris = resources.iter().map(|it| decoded(&secrets.mask(&it.uri))).collect();
        Self { listed, listed_uris, patterns, folders, readme }
    }

    pub fn is_empty(&self) -> bool {
        self.listed.0.is_empty() && self.patterns.is_empty()
    }

    pub fn entries(&self, folder: &str, links: &Files) -> Vec<(String, Kind)> {
        let prefix = join(folder, "");
        let spelt = self.folders.iter().filter_map(|path| path.strip_prefix(&prefix));
        let below = self.listed.below(folder).chain(spelt);
        let names: BTreeSet<_> = below.filter_map(|rest| rest.split('/').next()).collect();
        let own = self.listed.0.contains_key(folder).then_some(SELF);
        let entry = |name: &str| {
            let is_folder = name != SELF && self.is_folder(&join(folder, name), links);
            (name.to_owned(), if is_folder { Kind::Folder } else { Kind::File })
        };
        names.into_iter().chain(own).map(entry).collect()
    }

    pub fn find(&self, folder: &str, name: &str, links: &Files) -> Option<Found> {
        if name == SELF {
            return self.known(folder, links).or_else(|| self.expanded(folder));
        }
        let path = join(folder, name);
        if self.is_folder(&path, links) {
            return Some(Found::Folder);
        }
        self.known(&path, links).or_else(|| {
            let may_be_folder = self.below(&path) == Below::Perhaps;
            let file = self.expanded(&path).filter(|_| !may_be_folder || name.contains(['.', '?']));
            file.or(may_be_folder.then_some(Found::Folder))
        })
    }

    pub fn is_folder(&self, path: &str, links: &Files) -> bool {
        self.folders.contains(path)
            || self.listed.below(path).chain(links.below(path)).next().is_some()
            || self.below(path) == Below::Certainly
    }

    fn known(&self, path: &str, links: &Files) -> Option<Found> {
        let listed = self.listed.0.get(path).cloned().map(Found::Listed);
        listed.or_else(|| links.0.get(path).cloned().map(Found::Unlisted))
    }

    fn below(&self, path: &str) -> Below {
        let Some(uri) = typed_uri(&format!("{path}/{}", path::EMPTY), path) else {
            return Below::Nothing;
        };
        let verdicts = self.patterns.iter().map(|pattern| pattern.template.below(&uri));
        verdicts.max().unwrap_or(Below::Nothing)
    }

    fn expanded(&self, path: &str) -> Option<Found> {
        let uri = typed_uri(path, path)?;
        // A listed resource has one path, or it could be read in spite of a `hide` on that.
        if self.listed_uris.contains(&decoded(&uri)) {
            return None;
        }
        let pattern = self.patterns.iter().find(|pattern| pattern.template.matches(&uri))?;
        Some(Found::Unlisted(uri.replacen(&pattern.shown_start, &pattern.start, 1)))
    }
}

fn decoded(uri: &str) -> String {
    percent_decode_str(uri).decode_utf8_lossy().into_owned()
}

/// The URI that `path` stands for, where `typed` is the part of it that a program asked for.
fn typed_uri(path: &str, typed: &str) -> Option<String> {
    // Programs probe every folder for `.git`, `.ignore` and the like.
    let last = typed.rsplit('/').next()?;
    if last.starts_with('.') || last.to_ascii_uppercase().starts_with("%2E") {
        return None;
    }
    let path = match path.rsplit_once('/') {
        Some((folders, file)) => format!("{}/{file}", folders.replace("%2E", ".")),
        None => path.to_owned(),
    };
    let uri = uri_of(&path.split('/').collect::<Vec<_>>());
    (resource_path(&uri) == path).then_some(uri)
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}
