//! A folder of the host, served as read-only documents.

pub mod converter;
mod credentials;
mod ignores;
mod node;
mod path;
mod root;
mod survey;
mod symlinks;
#[cfg(test)]
mod tests;
mod twins;
mod watcher;
mod watches;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::ignores::Ignores;
use self::node::Document;
pub use self::node::has_twin;
use self::path::ServedPath;
use self::root::Root;
pub use self::survey::NOT_TEXT;
use self::twins::Twins;
pub(crate) use self::twins::drop_twins_of_others;
pub use self::twins::{Gap, gap_in, is_being_converted, is_twin, original_of, twin_name};
use self::watcher::Watcher;
use self::watches::Watches;
use super::{Source, SourceContext};
use ctxfs_config::FolderSettings;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::health::Unconverted;
use ctxfs_core::node::NodeRef;

struct Folder {
    top: Arc<ServedPath>,
    node: NodeRef,
    twins: Arc<Twins>,
    /// Ends its thread when the source is dropped.
    _watcher: Option<Watcher>,
}

pub fn load(
    name: &str,
    settings: &FolderSettings,
    context: &SourceContext,
) -> Result<Arc<dyn Source>> {
    let serving = || format!("cannot serve `dir` {}", settings.dir.display());
    let watches = Arc::new(Watches::default());
    let ignores = settings.gitignore.then(|| Ignores::new(watches.clone()));
    let root = Root::find(name, settings, &context.data_dir, ignores);
    let top = root.and_then(ServedPath::top).context(serving)?;
    let twins = Twins::new(&top, context);
    let watcher = Watcher::start(&top, &watches, &twins, &context.feed)
        .inspect_err(|why| tracing::warn!("knowledge/{name} is not watched, so is slower: {why}"))
        .ok();
    let node = Document::new(top.probe().context(serving)?, watches, twins.clone());
    twins.sweep_soon();
    Ok(Arc::new(Folder { top, node, twins, _watcher: watcher }))
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.twins.stop();
    }
}

impl Source for Folder {
    fn documents(&self, _agent: &Arc<str>) -> Option<NodeRef> {
        Some(self.node.clone())
    }

    fn host_folder(&self) -> Option<&Path> {
        Some(&self.top.root.path)
    }

    fn withheld(&self) -> Vec<(PathBuf, &'static str)> {
        credentials::all_withheld(&self.top)
    }

    fn unconverted(&self) -> Vec<Unconverted> {
        self.twins.unconverted()
    }

    fn survey(&self) -> (Vec<Unconverted>, usize) {
        survey::survey(self.top.root.namespace_path(), self.node.clone())
    }

    fn has_twin(&self, path: &Path) -> bool {
        self.top.root.twin_name(path).is_some()
    }

    fn fault(&self) -> Option<Error> {
        let is_there = self.top.probe().is_ok_and(|found| found.stat.st_nlink > 0);
        let path = self.top.root.path.display();
        (!is_there).then(|| Error::io(format!("{path} is gone or unreadable")))
    }
}
