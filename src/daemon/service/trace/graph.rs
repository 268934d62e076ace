//! Who read and wrote what, as the history tells it.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use jiff::Timestamp;

use crate::service::history::{Deed, for_operator, is_within};
use ctxfs_core::action::Effect;
use ctxfs_core::marks::Marks;
use ctxfs_core::policy::BUILT_INS;
use ctxfs_core::record::{Kind, Record, Rename, Run, Write};
use ctxfs_core::run;
use ctxfs_core::wording::one_line;
use ctxfs_protocol::{TracedCall, TracedFile};
use ctxfs_vfs::guard::host_path;

pub const KINDS: [Kind; 8] = [
    Kind::Run,
    Kind::Mark,
    Kind::Call,
    Kind::Connect,
    Kind::Create,
    Kind::Write,
    Kind::Rename,
    Kind::Delete,
];
const MAX_ARGS_BYTES: usize = 200;

/// An index of [`Graph::runs`].
pub type RunId = usize;
/// An index of [`Graph::contents`].
pub type ContentId = usize;

#[derive(Default)]
pub struct Graph {
    /// By agent and name.
    pub runs: IndexMap<(String, Option<String>), RunNode>,
    /// Oldest first.
    pub contents: Vec<Content>,
    /// Each name that exists, and its file's index in `files`. Hard links share one.
    names: BTreeMap<String, usize>,
    files: Vec<Option<ContentId>>,
    versions: HashMap<(String, u64), ContentId>,
}

#[derive(Default)]
pub struct RunNode {
    /// If not, it is a mount or a single command, and cannot be undone.
    pub is_run: bool,
    /// A line of `exec` without a session, whose model goes on in other runs.
    pub is_lone_line: bool,
    pub is_replay: bool,
    pub began: Timestamp,
    pub marks: Marks,
    pub reads: Vec<Reading>,
    pub calls: Vec<(Timestamp, TracedCall)>,
    pub writes: Vec<ContentId>,
}

pub struct Reading {
    pub time: Timestamp,
    pub file: TracedFile,
    /// What the path held by then, if the history tells who wrote that.
    held: Option<ContentId>,
    /// Only a mark tells of it, which a listing gives too.
    pub may_be_name: bool,
}

pub struct Content {
    pub file: TracedFile,
    pub time: Timestamp,
    pub writer: RunId,
    /// What it still holds of, as after an append, a rename or a restore.
    pub parent: Option<ContentId>,
}

impl Graph {
    pub fn add(&mut self, Deed { time, agent, run, record, .. }: Deed) {
        let path_of = |path: &str| for_operator(&agent, path).0;
        let entry = self.runs.entry((agent.clone(), run));
        let id = entry.index();
        let node = entry.or_insert_with(|| RunNode { began: time, ..RunNode::default() });
        let call = |path, effect, args| (time, TracedCall { path, effect, args, times: 1 });
        match record {
            Record::Run(Run::Start(start)) => {
                node.is_run = true;
                node.is_lone_line = start.mode == Some(run::Kind::Line) && start.session.is_none();
                node.is_replay = start.replay_of.is_some();
            }
            // What a replay reads and writes is thrown away.
            _ if node.is_replay => {}
            Record::Mark { marks, from } => {
                node.marks |= marks;
                if ["memory", "pad", "knowledge"].iter().any(|root| is_within(&from, root)) {
                    let (path, version) = for_operator(&agent, &from);
                    let held = self.held_at(&path);
                    let file = TracedFile { path, version, sha256: None, marks };
                    self.runs[id].reads.push(Reading { time, file, held, may_be_name: true });
                }
            }
            Record::Call(it) if !it.path.starts_with(BUILT_INS) => {
                let args =
                    one_line(&serde_json::json!(it.arguments.args).to_string(), MAX_ARGS_BYTES);
                // To collect what `approve --send` brought changes nothing.
                let effect = if it.replayed { Some(Effect::Read) } else { it.effect };
                node.calls.push(call(it.path, effect, args));
            }
            Record::Connect(it) if it.allowed && !it.model => {
                node.calls.push(call(host_path(&it.host), None, String::new()));
            }
            Record::Read(read) => {
                let (path, named) = for_operator(&agent, &read.path.path);
                let held = self.held_at(&path).filter(|_| named.is_none());
                let file = TracedFile {
                    path,
                    version: named.or(read.version),
                    sha256: read.sha256,
                    marks: read.marks,
                };
                self.runs[id].reads.push(Reading { time, file, held, may_be_name: false });
            }
            Record::Create { path, from, r#type } if r#type != "folder" => {
                let linked = from.and_then(|from| self.names.get(&path_of(&from)).copied());
                let file = linked.unwrap_or_else(|| self.new_file());
                let path = path_of(&path.path);
                self.names.insert(path.clone(), file);
                // Its name may be all that it says.
                if linked.is_some() || !self.runs[id].marks.is_empty() {
                    self.save(id, time, path, None, self.files[file]);
                }
            }
            Record::Write(Write { path, appended, partial, from_version, version, .. }) => {
                let path = path_of(&path.path);
                let restored = from_version
                    .and_then(|number| self.versions.get(&(path.clone(), number)).copied());
                let goes_on = |last: &ContentId| {
                    appended.is_some() || partial || self.contents[*last].file.version == version
                };
                let parent = restored.or(self.held_at(&path).filter(goes_on));
                self.save(id, time, path, version, parent);
            }
            Record::Rename(Rename { path, from, version, exchange, .. }) => {
                let (from, to) = (path_of(&from), path_of(&path.path));
                let (moved, displaced) = (self.take_names(&from, &to), self.take_names(&to, &from));
                for (path, file) in
                    moved.into_iter().chain(displaced.into_iter().filter(|_| exchange))
                {
                    self.names.insert(path.clone(), file);
                    let version = version.filter(|_| path == to);
                    self.save(id, time, path, version, self.files[file]);
                }
            }
            Record::Delete(path) => _ = self.names.remove(&path_of(&path.path)),
            _ => {}
        }
    }

    /// Its version decides, since two hosts' clocks may differ.
    pub fn content_of(&self, Reading { file, held, .. }: &Reading) -> Option<ContentId> {
        let numbered =
            file.version.and_then(|number| self.versions.get(&(file.path.clone(), number)));
        let is_that = |held: &ContentId| self.contents[*held].file.version == file.version;
        held.filter(is_that).or(numbered.copied()).or(*held)
    }

    /// A content, and all that it still holds of.
    pub fn lineage(&self, id: ContentId) -> impl Iterator<Item = ContentId> {
        std::iter::successors(Some(id), |id| self.contents[*id].parent)
    }

    /// What a file, or the files in a folder, hold now.
    pub fn held_below(&self, top: &str) -> Vec<ContentId> {
        self.names_below(top).filter_map(|(_, file)| self.files[*file]).collect()
    }

    fn held_at(&self, path: &str) -> Option<ContentId> {
        self.files[*self.names.get(path)?]
    }

    fn names_below<'a>(&'a self, top: &'a str) -> impl Iterator<Item = (&'a String, &'a usize)> {
        let near =
            self.names.range(top.to_owned()..).take_while(move |(path, _)| path.starts_with(top));
        near.filter(move |(path, _)| is_within(path, top))
    }

    /// Gives each as it is called once `from` has become `to`.
    fn take_names(&mut self, from: &str, to: &str) -> Vec<(String, usize)> {
        let paths: Vec<_> = self.names_below(from).map(|(path, _)| path.clone()).collect();
        let taken = paths
            .into_iter()
            .filter_map(|path| Some((path.replacen(from, to, 1), self.names.remove(&path)?)));
        taken.collect()
    }

    fn new_file(&mut self) -> usize {
        self.files.push(None);
        self.files.len() - 1
    }

    fn save(
        &mut self,
        writer: RunId,
        time: Timestamp,
        path: String,
        version: Option<u64>,
        parent: Option<ContentId>,
    ) {
        let id = self.contents.len();
        let file = self.names.get(&path).copied().unwrap_or_else(|| self.new_file());
        self.files[file] = Some(id);
        self.names.insert(path.clone(), file);
        self.versions.extend(version.map(|number| ((path.clone(), number), id)));
        let marks = self.runs[writer].marks;
        self.contents.push(Content {
            file: TracedFile { path, version, sha256: None, marks },
            time,
            writer,
            parent,
        });
        self.runs[writer].writes.push(id);
    }
}
