//! Markdown links and wikilinks, and the paths that they may mean.

use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// The number of the passage that holds it.
    pub passage: usize,
    pub target: PathBuf,
    /// A wikilink names a file wherever it lies.
    pub is_wiki: bool,
}

impl Link {
    /// `None` for a URL, or a place in the same file.
    pub fn new(destination: &str, is_wiki: bool) -> Option<Self> {
        let target = destination.split('#').next()?.trim();
        let target = match is_wiki {
            true => target.into(),
            false if url::Url::parse(target).is_ok() || target.starts_with("//") => return None,
            false => percent_decode_str(target.split('?').next()?).decode_utf8_lossy(),
        };
        (!target.is_empty()).then(|| Self { passage: 0, target: (*target).into(), is_wiki })
    }

    /// The paths from the mount's root that it may mean, likeliest first. `from` is its file,
    /// `home` that file's collection, and `mount` where the view appears.
    pub fn paths(&self, from: &Path, home: &Path, mount: &Path) -> Vec<PathBuf> {
        let target = &self.target;
        let plain = match target.strip_prefix(mount).or_else(|_| target.strip_prefix("/context")) {
            Ok(inside) => vec![inside.to_owned()],
            Err(_) => match target.strip_prefix("/") {
                Ok(from_top) => vec![home.join(from_top)],
                Err(_) => vec![from.parent().unwrap_or(from).join(target), target.clone()],
            },
        };
        // The ending is often left out, and a twin's always is.
        let spellings = |path: PathBuf| [path.clone(), path.with_added_extension("md")];
        plain.iter().filter_map(|path| normal(path)).flat_map(spellings).collect()
    }

    /// Whether a wikilink names this file.
    pub fn names(&self, path: &Path) -> bool {
        let path = loose(path);
        let target = loose(&self.target);
        let path = Path::new(&path);
        let target = Path::new(&target);
        self.is_wiki && (path.ends_with(target) || path.with_extension("").ends_with(target))
    }
}

/// The same for a link's target and for the name of any file that it may mean.
pub fn stem(path: &Path) -> String {
    loose(path.file_prefix().unwrap_or_default().as_ref())
}

fn loose(path: &Path) -> String {
    path.to_string_lossy().to_lowercase().replace([' ', '_'], "-")
}

fn normal(path: &Path) -> Option<PathBuf> {
    let mut normal = PathBuf::new();
    for step in path.components() {
        match step {
            Component::Normal(name) => normal.push(name),
            Component::ParentDir if !normal.pop() => return None,
            _ => {}
        }
    }
    Some(normal)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_path(destination: &str) -> Option<PathBuf> {
        let from = "knowledge/docs/a/b.md".as_ref();
        let home = "knowledge/docs".as_ref();
        Link::new(destination, false)?.paths(from, home, "/mnt".as_ref()).into_iter().next()
    }

    #[test]
    fn a_link_is_read_as_its_writer_meant_it() {
        assert_eq!(first_path("../c%20d.md#top"), Some("knowledge/docs/c d.md".into()));
        assert_eq!(first_path("/c.md"), Some("knowledge/docs/c.md".into()));
        assert_eq!(first_path("/mnt/memory/n.md"), Some("memory/n.md".into()));
        for elsewhere in ["https://example.com/c.md", "#top", "../../../../../c.md"] {
            assert_eq!(first_path(elsewhere), None);
        }
    }

    #[test]
    fn a_wikilink_names_a_file_in_any_folder_and_case() {
        let link = Link::new("On Call#Rota", true).unwrap();
        let file = "memory/ops/on-call.md";
        assert!(link.names(file.as_ref()));
        assert_eq!(stem(&link.target), stem(file.as_ref()));
        assert!(!link.names("memory/not-on-call.md".as_ref()));
    }
}
