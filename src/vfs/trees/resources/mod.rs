//! An API's GET paths as files. Reading one is a call of its action; nothing else sends anything.

mod template;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::UNIX_EPOCH;

pub use self::template::Template;
use self::template::is_literal;
use super::generated::{Contents, folder, page};
use super::tools::Toolbox;
use crate::call::{self, Caller};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{Attr, Cache, Entry, Kind, Node, NodeId, NodeRef, OpenMode, Opened};

const README: &str = "README.md";
const MAX_README_BYTES: usize = 4000;

/// `knowledge/<source>`, if the toolbox offers any of its paths.
pub fn root(toolbox: &Arc<Toolbox>, caller: &Weak<dyn Caller>, source: &str) -> Option<NodeRef> {
    let toolbox = toolbox.clone();
    let caller = caller.clone();
    toolbox.has_resources(source).then(|| {
        Resources { toolbox, caller, source: source.into(), names: Vec::new() }.into_node()
    })
}

#[derive(Clone)]
struct Resources {
    toolbox: Arc<Toolbox>,
    caller: Weak<dyn Caller>,
    source: String,
    /// The way here from the source's folder.
    names: Vec<String>,
}

impl Resources {
    fn path(&self) -> String {
        self.names.iter().fold(format!("knowledge/{}", self.source), |path, name| path + "/" + name)
    }

    fn into_node(self) -> NodeRef {
        folder(self.path(), self)
    }

    /// What is left of each template that leads through this folder, with its summary.
    fn below(&self) -> Vec<(Vec<String>, String)> {
        let Some(offered) = self.toolbox.actions_of(&self.source) else { return Vec::new() };
        let depth = self.names.len();
        let deeper = offered.templates().iter().filter(|template| template.names.len() > depth);
        let leading = deeper.filter(|template| template.bind(&self.names).is_some());
        leading
            .map(|template| (template.names[depth..].to_vec(), template.action.summary.clone()))
            .collect()
    }

    fn file(&self) -> Option<NodeRef> {
        let offered = self.toolbox.actions_of(&self.source)?;
        let whole =
            offered.templates().iter().filter(|template| template.names.len() == self.names.len());
        let bound = whole.filter_map(|template| Some((template, template.bind(&self.names)?)));
        let (template, bindings) = bound.max_by_key(|(template, _)| template.precision())?;
        let arguments = &template.action.interface().input["properties"];
        let flag = |(variable, value): (&str, String)| {
            let prefix =
                if arguments.get(format!("path.{variable}")).is_some() { "path." } else { "" };
            format!("--arg.{prefix}{variable}={value}")
        };
        Some(Arc::new(Resource {
            path: self.path(),
            caller: self.caller.clone(),
            action: template.action.path(),
            flags: bindings.into_iter().map(flag).collect(),
            size: AtomicU64::new(0),
        }))
    }

    fn readme(&self) -> String {
        let head = format!(
            "# {}\n\nThese files are not listed. Each is fetched when you read it by name; \
             fill in the {{variables}}.\n\n",
            self.path()
        );
        let mut below = self.below();
        below.sort();
        let with_summaries =
            below.iter().map(|(names, summary)| format!("- {}: {summary}\n", names.join("/")));
        let bare = below.iter().map(|(names, _)| format!("- {}\n", names.join("/")));
        let next = below
            .iter()
            .map(|(names, _)| format!("{}{} ", names[0], if names.len() > 1 { "/" } else { "" }));
        let next: String = next.collect::<BTreeSet<_>>().into_iter().collect();
        let too_many =
            format!("{} paths lie below, and each folder has a README.md.\n", below.len());
        let forms = [
            with_summaries.collect(),
            bare.collect(),
            format!("{too_many}\n{}\n", next.trim_end()),
        ];
        let fitting =
            forms.into_iter().find(|form: &String| head.len() + form.len() <= MAX_README_BYTES);
        head + &fitting.unwrap_or(too_many)
    }
}

impl Contents for Resources {
    fn entries(&self) -> Result<Vec<Entry>> {
        let folders = self
            .below()
            .into_iter()
            .filter(|(names, _)| names.len() > 1)
            .map(|(mut names, _)| names.remove(0));
        let is_plain =
            |name: &String| is_literal(name) && !name.starts_with('.') && !name.ends_with(".json");
        let folders: BTreeSet<_> = folders.filter(is_plain).collect();
        let folders = folders.into_iter().map(|name| Entry::new(name, Kind::Folder));
        Ok(folders.chain([Entry::new(README, Kind::File)]).collect())
    }

    fn child(&self, name: &str) -> Result<Option<NodeRef>> {
        let mut child = self.clone();
        if name == README {
            return Ok(Some(page(format!("{}/{README}", self.path()), 0o444, move || {
                child.readme()
            })));
        }
        child.names.push(name.to_owned());
        Ok(child.file().or_else(|| (!child.below().is_empty()).then(|| child.into_node())))
    }
}

struct Resource {
    path: String,
    caller: Weak<dyn Caller>,
    action: String,
    flags: Vec<String>,
    /// Zero until it has been fetched. A made-up size would cut reads short.
    size: AtomicU64,
}

impl Node for Resource {
    fn id(&self) -> NodeId {
        NodeId::of(&self.path)
    }

    fn attr(&self) -> Result<Attr> {
        Ok(Attr {
            cache: Cache::Never,
            ..Attr::read_only_file(self.size.load(Ordering::Relaxed), UNIX_EPOCH)
        })
    }

    fn open(self: Arc<Self>, _mode: OpenMode) -> Result<Opened> {
        let caller = self.caller.upgrade().ok_or(Error::not_found())?;
        Ok(Opened::Fetched(Box::pin(async move {
            let content = call::fetch(caller, &self.path, &self.action, &self.flags).await?;
            self.size.store(content.len() as u64, Ordering::Relaxed);
            Ok(content)
        })))
    }
}
