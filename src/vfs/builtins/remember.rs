//! `remember`: one fact in one file, under `facts` in a space of memory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::BuiltIn;
use super::fact::{self, FOLDER, Fact};
use super::neighbours::{MAX_SHOWN_BYTES, Neighbours};
use super::revision::{Revision, Wish};
use super::time;
use crate::front_matter::{MAX_SOURCES, source_path};
use crate::trees::stored::Stored;
use crate::view::{PathNode, Versions, View};
use ctxfs_core::action::{Effect, Failure, Output};
use ctxfs_core::encoding::{decode_document, with_line_feeds};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::Kind;
use ctxfs_core::wording::{is_unsafe, shell_path, shell_word, shown};
use ctxfs_store::NewFile;

const MAX_TEXT_CHARS: usize = 64 << 10;
const MAX_FILE_BYTES: usize = 8 * MAX_TEXT_CHARS;

/// A space's lock is held from looking for a fact until it is stored, or two calls would both find
/// it missing.
fn lock_of(owner: &Arc<str>) -> Arc<Mutex<()>> {
    static LOCKS: Mutex<BTreeMap<Arc<str>, Arc<Mutex<()>>>> = Mutex::new(BTreeMap::new());
    let mut locks = LOCKS.lock();
    locks.retain(|_, lock| Arc::strong_count(lock) > 1);
    locks.entry(owner.clone()).or_default().clone()
}

#[derive(Deserialize)]
pub struct Remember {
    text: String,
    topic: Option<String>,
    replaces: Option<PathBuf>,
    pin: Option<bool>,
    #[serde(rename = "in")]
    space: Option<PathBuf>,
    expires: Option<String>,
    #[serde(default, rename = "source")]
    sources: Vec<String>,
}

#[async_trait]
impl BuiltIn for Remember {
    const NAME: &str = "remember";
    const SUMMARY: &str = "Keep a fact in memory/facts, and print its path";
    const DETAILS: &str = "A fact that is already there is not stored again, \
        but takes on --pin, --no-pin, --expires and --source. \
        Known facts that are close to it are named on stderr, with the command that replaces each.";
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
            "in": { "type": "string", "description": "A space to keep it in, such as memory/shared/team" },
            "expires": {
                "type": "string",
                "description": "Retires it at a time such as 2026-03-01T09:30:00Z, or in 7d",
            },
            "source": {
                "type": "array",
                "items": { "type": "string" },
                "maxItems": MAX_SOURCES,
                "description": "A file that it was made from. If that changes, the fact is flagged as stale",
            },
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
    /// Gives the fact's path, and notes for stderr.
    fn keep(self, view: &View) -> Result<(PathBuf, String)> {
        let text = self.text.trim();
        if text.is_empty() {
            return Err(Error::invalid("the fact is empty; say what to remember"));
        }
        let expires = self.expires.as_deref().map(time::future).transpose()?;
        let sources: Vec<_> =
            self.sources.iter().map(|it| source(view, it)).collect::<Result<_>>()?;
        let outdated = self.replaces.as_deref().map(|path| fact::find(view, path)).transpose()?;
        let facts = self.facts(view, outdated.as_deref())?;
        let replaced = outdated.as_deref().and_then(|path| read(view, path));
        let mut neighbours = Neighbours::find(view, &facts, text, replaced.as_deref());

        let lock = lock_of(Versions(view).locate(&facts)?.0.name.owner());
        let held = lock.lock();
        let (path, known) = self.place(view, &facts, text, outdated.as_deref())?;
        neighbours.leave_out([&path].into_iter().chain(&outdated));
        let fact = Fact {
            agent: view.agent(),
            run: view.run(),
            topic: self.topic.as_deref(),
            // A space's readers may not see the other folder.
            replaces: outdated
                .as_deref()
                .filter(|old| facts == own_facts() || old.parent() == path.parent()),
            text,
        };
        let was_pinned = outdated
            .as_deref()
            .zip(replaced)
            .is_some_and(|(path, old)| fact::is_pinned(path, &old));
        let had = view.resolve(&path).ok().filter(|_| known.is_some());
        let had = had.as_ref().and_then(PathNode::stored).map(Stored::row).transpose()?;
        let wish = Wish {
            pin: self.pin.or(was_pinned.then_some(true)),
            expires,
            sources: &sources,
            may_begin_expiry: outdated.as_ref() == Some(&path),
            may_end_expiry: self.pin.is_none() && outdated.is_none(),
        };
        let revision =
            Revision::new(wish, &path, known.as_deref(), had.as_ref().map(|it| &it.basis));
        // Said again, it is newer than what has contradicted it since. A marked run would spoil it.
        let is_overtaken = had.as_ref().is_some_and(|had| {
            neighbours.has_newer_than(had.modified) && had.marks.content.has(view.observer.marks())
        });
        // A correction is stored however slight it is.
        let is_respelt =
            outdated.is_some() && known.as_ref().is_some_and(|it| !fact::says_exactly(it, text));
        let known = known.map(|it| if is_respelt { fact::with_body(&it, text) } else { it });
        let (content, basis) =
            revision.apply(view, &path, known.clone().unwrap_or_else(|| fact.to_string()));
        let is_revised = revision.changes_anything()
            && (known.as_ref() != Some(&content)
                || had.as_ref().is_none_or(|had| had.basis != basis));
        let is_saved = known.is_none() || is_revised || is_overtaken || is_respelt;
        let mut notes = known.iter().map(|_| revision.note(is_saved)).collect::<String>();
        let keeps_credit = revision.unpins() && !is_respelt;
        let file = NewFile { data: content.as_bytes(), basis: &basis, keeps_credit };
        Versions(view).supersede(
            outdated.as_deref().filter(|outdated| *outdated != path),
            is_saved.then_some((&path, &file)),
        )?;
        drop(held);
        notes += &revision.warnings(view, &path, &basis);
        let is_marked = view.observer.is_guarded() && !view.observer.marks().is_empty();
        let was_packed = had.as_ref().is_some_and(|had| had.marks.content.is_empty());
        if (self.pin == Some(true) || was_packed) && is_marked && is_saved {
            notes += "This run is marked, so packs leave the fact out until a person trusts it with `ctxfs trust`.\n";
        }
        let replace = |old: &Path| self.command_to_replace(view, old, &path, expires, &sources);
        Ok((path.clone(), notes + &neighbours.advice(view, replace)))
    }

    /// Where it goes, and what is there if it is known already.
    fn place(
        &self,
        view: &View,
        facts: &Path,
        text: &str,
        outdated: Option<&Path>,
    ) -> Result<(PathBuf, Option<String>)> {
        let folder = match self.topic.as_deref().map(fact::slug) {
            None => facts.to_owned(),
            Some(slug) if slug.is_empty() => {
                return Err(Error::invalid("give a topic with a letter or digit"));
            }
            Some(slug) => facts.join(slug),
        };
        let is_refiled = |(path, _): &(PathBuf, String)| {
            self.topic.is_some() && outdated == Some(path) && path.parent() != Some(&folder)
        };
        if let Some((path, old)) = twin(view, facts, text).filter(|known| !is_refiled(known)) {
            let is_corrected = outdated == Some(&path) && !fact::says_exactly(&old, text);
            return Ok((path, (!is_corrected).then_some(old)));
        }
        let in_place =
            outdated.filter(|old| old.parent() == Some(&folder) && fact::is_named_for(old, text));
        let mut paths = fact::file_names(text).map(|name| folder.join(name));
        let vacant = || paths.find(|path| view.resolve(path).is_err()).unwrap_or_default();
        Ok((in_place.map_or_else(vacant, Path::to_owned), None))
    }

    /// The facts' folder of the space that it goes to.
    fn facts(&self, view: &View, outdated: Option<&Path>) -> Result<PathBuf> {
        let Some(given) = &self.space else {
            let beside = outdated.and_then(|path| fact::folder_for(view, path));
            return Ok(beside.unwrap_or_else(own_facts));
        };
        let facts = view.find(given).ok().and_then(|place| {
            let facts = fact::folder_for(view, &place.path)?;
            (*place.path == facts || facts.parent() == Some(&place.path)).then_some(facts)
        });
        facts.ok_or_else(|| {
            Error::invalid(format!(
                "{} is not a space; give memory, or one that `ls -d memory/shared/*` lists",
                shown(given.as_os_str().as_encoded_bytes())
            ))
        })
    }

    /// A second call, which keeps the fact at `path` as this one did, in place of `old`.
    fn command_to_replace(
        &self,
        view: &View,
        old: &Path,
        path: &Path,
        expires: Option<Timestamp>,
        sources: &[String],
    ) -> String {
        let [home, old_home] = [path, old].map(|it| fact::folder_for(view, it).unwrap_or_default());
        // Whoever saw a shared fact has to see its successor, unless that is meant for other readers.
        let is_moved = home != old_home;
        let becomes_shared = is_moved && home == own_facts();
        let space = |facts: &Path| facts.parent().unwrap_or(facts).to_string_lossy().into_owned();
        let space_flag = (is_moved && !becomes_shared).then(|| ("in", space(&home)));
        let flags = space_flag
            .into_iter()
            .chain(expires.map(|time| ("expires", time.to_string())))
            .chain(sources.iter().map(|path| ("source", path.clone())));
        let flags: String =
            flags.map(|(name, value)| format!(" --{name} {}", shell_word(&value))).collect();
        let text = self.text.trim();
        let text = if text.len() > MAX_SHOWN_BYTES || text.contains(|c| is_unsafe(c) || c == '\n') {
            format!(r#""$(sed '1,/^---$/d' {})""#, shell_path(view.mount_path(), path))
        } else {
            shell_word(text).into_owned()
        };
        let remark = becomes_shared.then(|| format!(" # shares it in {}", space(&old_home)));
        let [action, old] =
            ["tools/ctx/remember".as_ref(), old].map(|it| shell_path(view.mount_path(), it));
        format!("{action} --replaces {old}{flags} -- {text}{}", remark.unwrap_or_default())
    }
}

fn own_facts() -> PathBuf {
    Path::new("memory").join(FOLDER)
}

/// As the front matter will have it.
fn source(view: &View, given: &str) -> Result<String> {
    let path = source_path(given, view.mount_path())
        .ok_or_else(|| {
            Error::invalid("give a file in knowledge or memory, by its path from the mount's root")
        })
        .and_then(|path| view.check_citable(&path).map(|()| path));
    let path = path.map_err(|why| {
        Error::invalid(format!("nothing was stored, as {} cannot be a source: {why}", shown(given)))
    })?;
    Ok(path.to_string_lossy().into_owned())
}

/// The file that already holds this fact, under any topic, and its content.
fn twin(view: &View, facts: &Path, text: &str) -> Option<(PathBuf, String)> {
    let entries = view.list(&view.resolve(facts).ok()?).ok()?;
    let topics = entries.into_iter().filter(|entry| entry.kind == Kind::Folder);
    let folders = topics.map(|topic| facts.join(topic.name));
    [facts.to_owned()].into_iter().chain(folders).find_map(|folder: PathBuf| {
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
    let text = decode_document(&content).filter(|_| content.len() < MAX_FILE_BYTES)?;
    Some(with_line_feeds(&text))
}
