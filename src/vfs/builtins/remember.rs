//! `remember`: one fact in one file, under `memory/facts`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::BuiltIn;
use super::fact::{self, FOLDER, Fact};
use crate::view::{Versions, View};
use ctxfs_core::action::{Effect, Failure, Output};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::node::Kind;
use ctxfs_core::wording::shown;

const MAX_TEXT_CHARS: usize = 64 << 10;
const MAX_FILE_BYTES: usize = 8 * MAX_TEXT_CHARS;

const KNOWN: &str = "This fact was already known.\n";
const NOW_PINNED: &str = "This fact was already known, and is now pinned; --no-pin undoes that.\n";
const NOW_UNPINNED: &str = "This fact was already known, and is no longer pinned.\n";

/// An agent's lock is held from looking for a fact until it is stored, or two calls would both find
/// it missing.
fn lock_of(agent: &Arc<str>) -> Arc<Mutex<()>> {
    static LOCKS: Mutex<BTreeMap<Arc<str>, Arc<Mutex<()>>>> = Mutex::new(BTreeMap::new());
    let mut locks = LOCKS.lock();
    locks.retain(|_, lock| Arc::strong_count(lock) > 1);
    locks.entry(agent.clone()).or_default().clone()
}

#[derive(Deserialize)]
pub struct Remember {
    text: String,
    topic: Option<String>,
    replaces: Option<PathBuf>,
    pin: Option<bool>,
}

#[async_trait]
impl BuiltIn for Remember {
    const NAME: &str = "remember";
    const SUMMARY: &str = "Keep a fact in memory/facts, and print its path";
    const DETAILS: &str = "A fact that is already there is not stored again, \
        but --pin pins it and --no-pin unpins it.";
    const EFFECT: Effect = Effect::Write;
    const REQUIRED: &[&str] = &["text"];
    const PRIVATE: &[&str] = &["text"];

    fn arguments() -> Value {
        json!({
            "text": {
                "type": "string",
                "maxLength": MAX_TEXT_CHARS,
                "description": "The fact",
                "examples": ["Ada prefers tea"],
            },
            "topic": { "type": "string", "description": "Files it in a folder of this name" },
            "replaces": {
                "type": "string",
                "description": "The path of an outdated fact, which goes but keeps its versions",
            },
            "pin": { "type": "boolean", "description": "Puts it first in every pack" },
        })
    }

    async fn run(self, view: Arc<View>, output: &mut dyn Output) -> Result<(), Failure> {
        let (path, note) = view.shares.work.clone().run(move || self.keep(&view)).await?;
        output.stderr(note.as_bytes()).await;
        let line = format!("{}\n", output.mount_path().join(path).display());
        output.stdout(line.as_bytes()).await;
        Ok(())
    }
}

impl Remember {
    /// Gives the fact's path, and a note for stderr.
    fn keep(self, view: &View) -> Result<(PathBuf, &'static str)> {
        let text = self.text.trim();
        if text.is_empty() {
            return Err(Error::invalid("the fact is empty; say what to remember"));
        }
        let lock = lock_of(view.agent());
        let _held = lock.lock();
        let outdated = self.replaces.as_deref().map(|path| fact_at(view, path)).transpose()?;
        let folder = self.folder()?;
        let is_refiled = |(path, _): &(PathBuf, String)| {
            self.topic.is_some()
                && outdated.as_ref() == Some(path)
                && path.parent() != Some(&folder)
        };
        let known = twin(view, text).filter(|known| !is_refiled(known));
        // A correction is stored however slight it is.
        let is_corrected =
            |(_, old): &(PathBuf, String)| outdated.is_some() && !fact::says_exactly(old, text);
        let in_place = outdated
            .clone()
            .filter(|old| old.parent() == Some(&folder) && fact::is_named_for(old, text));
        let path = match known.as_ref().map(|(path, _)| path.clone()).or(in_place) {
            Some(path) => path,
            None => vacant_path(view, &folder, text)?,
        };
        let known = known.filter(|known| !is_corrected(known));
        if known.is_none() {
            view.check_may_make(&path).context(|| format!("cannot write {}", path.display()))?;
        }
        let fact = Fact {
            agent: view.agent(),
            run: view.run(),
            topic: self.topic.as_deref(),
            replaces: outdated.as_deref(),
            text,
        };
        let was_pinned =
            |path: &Path| read(view, path).is_some_and(|old| fact::is_pinned(path, &old));
        let pin = self.pin.or(outdated.as_deref().is_some_and(was_pinned).then_some(true));
        let (content, note) = match (known, pin) {
            (None, _) => (Some(fact::with_pin(&fact.to_string(), pin == Some(true))), ""),
            (Some((_, old)), Some(pin)) if pin != fact::is_pinned(&path, &old) => {
                view.check_may_make(&path)
                    .context(|| format!("cannot write {}", path.display()))?;
                (Some(fact::with_pin(&old, pin)), if pin { NOW_PINNED } else { NOW_UNPINNED })
            }
            _ => (None, KNOWN),
        };
        let within = |path: &Path| path.iter().skip(1).collect::<PathBuf>();
        Versions(view).supersede(
            outdated.as_deref().filter(|outdated| *outdated != path).map(within).as_deref(),
            content.as_ref().map(|content| (within(&path), content.as_bytes())),
        )?;
        Ok((path, note))
    }

    fn folder(&self) -> Result<PathBuf> {
        let Some(topic) = &self.topic else { return Ok(FOLDER.into()) };
        match fact::slug(topic) {
            slug if slug.is_empty() => Err(Error::invalid("give a topic with a letter or digit")),
            slug => Ok(Path::new(FOLDER).join(slug)),
        }
    }
}

fn fact_at(view: &View, given: &Path) -> Result<PathBuf> {
    let place = view.find(given).ok().filter(|place| place.path.starts_with(FOLDER));
    match place {
        Some(place) if view.attr(&place)?.kind == Kind::File => Ok(place.path.to_path_buf()),
        _ => Err(Error::invalid(format!(
            "{} is not a file in {FOLDER}; nothing was stored. `ls -R {FOLDER}` lists the facts.",
            shown(given.as_os_str().as_encoded_bytes())
        ))),
    }
}

/// The file that already holds this fact, under any topic, and its content.
fn twin(view: &View, text: &str) -> Option<(PathBuf, String)> {
    let entries = view.list(&view.resolve(FOLDER.as_ref()).ok()?).ok()?;
    let topics = entries.into_iter().filter(|entry| entry.kind == Kind::Folder);
    let folders = topics.map(|topic| Path::new(FOLDER).join(topic.name));
    [FOLDER.into()].into_iter().chain(folders).find_map(|folder: PathBuf| {
        let paths = fact::file_names(text).map(|name| folder.join(name));
        let taken = paths.take_while(|path| view.resolve(path).is_ok());
        let mut files = taken.filter_map(|path| read(view, &path).map(|content| (path, content)));
        // A run that has the fact from a trusted place keeps it apart from a marked copy.
        let is_as_trusted = |path: &Path| {
            let marks = view.resolve(path).and_then(|place| place.node.marks());
            marks.is_ok_and(|marks| view.observer.marks().has(marks))
        };
        files.find(|(path, content)| fact::says(content, text) && is_as_trusted(path))
    })
}

/// The whole of a file, if it can be a fact, with its lines ended as the index reads them.
fn read(view: &View, path: &Path) -> Option<String> {
    let content = view.read_start(&view.resolve(path).ok()?, MAX_FILE_BYTES).ok()?;
    let text = str::from_utf8(&content).ok().filter(|text| text.len() < MAX_FILE_BYTES)?;
    Some(text.replace("\r\n", "\n"))
}

fn vacant_path(view: &View, folder: &Path, text: &str) -> Result<PathBuf> {
    let mut paths = fact::file_names(text).map(|name| folder.join(name));
    let path = paths.find(|path| view.resolve(path).is_err()).unwrap_or_default();
    view.check_may_make(&path).context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
