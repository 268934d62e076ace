//! `stale`: the memories whose sources have changed, and the documents that none cites.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::BuiltIn;
use super::labels;
use crate::front_matter::for_reader;
use crate::trees::corpora::is_backup;
use crate::trees::versions;
use crate::view::{PathNode, Searcher, View};
use ctxfs_core::action::{Effect, Failure, Output};
use ctxfs_core::citation::Noted;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::node::Kind;
use ctxfs_core::wording::{shown, spelt_out};
use ctxfs_sources::folder::is_twin;

#[derive(Deserialize)]
pub struct Stale {
    #[serde(default, rename = "in")]
    within: Vec<PathBuf>,
    uncovered: Option<PathBuf>,
    format: Option<String>,
}

#[derive(Default)]
struct Report {
    lines: String,
    objects: Vec<Value>,
    notes: Vec<String>,
}

#[async_trait]
impl BuiltIn for Stale {
    const NAME: &str = "stale";
    const SUMMARY: &str = "List the memories whose sources have changed or gone";
    const DETAILS: &str = "A memory names them with `sources: [PATH]` in its front matter, \
        or by remember --source. To make it fresh, read the source and save the memory again.";
    const EFFECT: Effect = Effect::Read;
    const REQUIRED: &[&str] = &[];
    const PRIVATE_OUTPUT: bool = true;

    fn arguments() -> Value {
        json!({
            "in": {
                "type": "array",
                "items": { "type": "string" },
                "description": "Count only the memories in these folders",
            },
            "uncovered": {
                "type": "string",
                "description": "List instead the documents in this folder that no memory cites",
            },
            "format": { "type": "string", "enum": ["text", "json"], "default": "text" },
        })
    }

    async fn run(self, view: Arc<View>, output: &mut dyn Output) -> Result<(), Failure> {
        let is_json = self.format.as_deref() == Some("json");
        let make = move |view: &View| match &self.uncovered {
            Some(folder) => self.uncovered(view, folder),
            None => self.stale(view),
        };
        let Report { lines, objects, notes } =
            view.shares.work.clone().run(move || make(&view)).await?;
        let text = if is_json { format!("{}\n", Value::from(objects)) } else { lines };
        output.stdout(text.as_bytes()).await;
        for note in notes {
            output.stderr(format!("{note}\n").as_bytes()).await;
        }
        Ok(())
    }
}

impl Stale {
    fn stale(&self, view: &View) -> Result<Report> {
        let mut report = Report::default();
        let mut memories = Searcher::new(view).citing(&self.within)?;
        memories.sort_by(|a, b| a.path.cmp(&b.path));
        for memory in memories {
            let sources = view.sources_now(&memory.sources);
            let sources: Vec<_> = labels::doubtful(&sources).collect();
            let foreign = memory.sources.iter().find(|source| source.noted == Noted::Foreign);
            if sources.is_empty() && foreign.is_none() {
                continue;
            }
            view.observer.mark(memory.marks | view.observer.marks_at(&memory.path)?, &memory.path);
            let path = view.mount_path().join(&memory.path).to_string_lossy().into_owned();
            report.notes.extend(foreign.map(|source| {
                let (path, source) = (spelt_out(&path), shown(&source.path));
                format!("{path}: {source} is not followed, as it is no path in knowledge or memory")
            }));
            report.lines.extend(
                sources
                    .iter()
                    .map(|it| format!("{}: {}\n", spelt_out(&path), labels::sentence(it))),
            );
            let sources: Vec<_> = sources.into_iter().map(labels::as_json).collect();
            report
                .objects
                .extend((!sources.is_empty()).then(|| json!({ "path": path, "sources": sources })));
        }
        Ok(report)
    }

    fn uncovered(&self, view: &View, given: &Path) -> Result<Report> {
        let named = || format!("cannot look into {}", shown(given.as_os_str().as_encoded_bytes()));
        let top = view.find(given).context(named)?;
        if !["knowledge", "memory"].iter().any(|root| top.path.starts_with(root)) {
            return Err(Error::invalid("give a folder in knowledge or memory")).context(named);
        }
        let citations =
            Searcher::new(view).citing(&self.within)?.into_iter().flat_map(|it| it.sources);
        let cited: HashSet<_> =
            citations.map(|it| view.original(&for_reader(&it.path, view.agent()))).collect();
        let mut report = Report::default();
        for source in view.sources() {
            let home = Path::new("knowledge").join(&source.name);
            let matters = home.starts_with(&top.path) || top.path.starts_with(&home);
            if matters && !view.is_served(&home) && view.has_folder(&source.name) {
                let why = format!("{} has not loaded; state/sources.json says why", home.display());
                return Err(Error::io(why)).context(named);
            }
        }
        for file in files_below(view, top)?.into_iter().filter(|file| !cited.contains(&*file.path))
        {
            let path = view.mount_path().join(&file.path);
            report.lines += &format!("{}\n", spelt_out(&path.to_string_lossy()));
            report.objects.push(json!({ "path": path.to_string_lossy() }));
        }
        Ok(report)
    }
}

/// By name, and without twins and editors' backups.
fn files_below(view: &View, top: PathNode) -> Result<Vec<PathNode>> {
    let (mut files, mut todo) = (Vec::new(), vec![top]);
    while let Some(place) = todo.pop() {
        match view.attr(&place)?.kind {
            Kind::File if !is_twin(&*place.node) && !is_backup(&place.path) => files.push(place),
            Kind::Folder
                if !place.path.starts_with(versions::FOLDER) && view.has_files_at(&place.path) =>
            {
                for entry in view.browse(&place)? {
                    match view.lookup(&place, &entry.name) {
                        Err(error) if error.is_not_found() => {}
                        child => todo.push(child?),
                    }
                }
            }
            _ => {}
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(files)
}
