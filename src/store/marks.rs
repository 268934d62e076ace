//! The marks of files, and those that outlast a run.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::edit::Edit;
use super::history::Chain;
use super::inode::time_at;
use super::sql::{Param, Tx, params};
use super::versions::present;
use super::{Actor, Inode, Space, Store};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::marks::{FileMarks, Marks};
use ctxfs_core::record::{Record, RecordPath};
use ctxfs_core::wording::is_among;

/// The folders that ctxfs makes by itself.
const OWN_NAMES: &str = "facts procedures episodes results output";

/// What keeps marks for an agent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum MarkScope {
    /// It quotes what all the agent's runs have seen.
    History,
    Lines,
    Conversation(String),
}

impl MarkScope {
    fn key(&self) -> String {
        match self {
            Self::History => "history".to_owned(),
            Self::Lines => "lines".to_owned(),
            Self::Conversation(name) => format!("conversation {name}"),
        }
    }
}

/// What a person trusts.
pub struct Trust<'a> {
    /// Within its space.
    pub path: &'a Path,
    /// The version that they have read, which must still be the present one.
    pub version: Option<u64>,
    pub is_recursive: bool,
    pub marks: Marks,
    pub by: &'a str,
    pub is_visible: &'a dyn Fn(&Path) -> bool,
}

impl From<FileMarks> for Param<'_> {
    fn from(marks: FileMarks) -> Self {
        Self::Int(marks.bits().into())
    }
}

impl From<Marks> for Param<'_> {
    fn from(marks: Marks) -> Self {
        Self::Int(marks.bits().into())
    }
}

impl Store {
    /// With the time at which it got the first.
    pub fn marks_of(&self, agent: &str, scope: &MarkScope) -> Result<Option<(Marks, SystemTime)>> {
        let sql = "SELECT marks, since FROM marks WHERE agent = ?1 AND scope = ?2";
        self.engine.glance(|tx| {
            tx.first(sql, params![agent, &*scope.key()], |row| {
                Ok((Marks::from_bits(row.int(0)?), time_at(row.int(1)?)))
            })
        })
    }

    pub fn keep_marks(&self, agent: &str, scope: &MarkScope, marks: Marks) -> Result<()> {
        self.engine.write(&[], |tx| add(tx, agent, scope, marks))
    }

    /// Gives the marks that the agent's lines had.
    pub fn trust_lines(&self, agent: &str, by: &str) -> Result<Marks> {
        self.with_chain(&Actor::outside_views(agent), |tx, chain| {
            let sql = "DELETE FROM marks WHERE agent = ?1 AND scope = ?2 RETURNING marks";
            let had = tx.first(sql, params![agent, &*MarkScope::Lines.key()], |row| row.int(0))?;
            let marks = Marks::from_bits(had.unwrap_or(0));
            if !marks.is_empty() {
                chain.append(&Record::Trust { path: None, marks, by: by.to_owned() })?;
            }
            Ok(marks)
        })
    }

    /// Gives each path that it covers, with the marks that it had.
    pub fn trust(&self, by: &Actor, space: &Space, what: &Trust) -> Result<Vec<(PathBuf, Marks)>> {
        self.edit_on_record(by, space, |edit| {
            let top = edit.inode_at(what.path)?.ok_or(Error::not_found())?;
            if let Some(wanted) = what.version
                && present(edit.tx, space, what.path)?.is_none_or(|it| it.number != wanted)
            {
                return Err(Error::invalid(format!(
                    "version {wanted} is not the present one; read the file again"
                )));
            }
            let mut files = vec![(what.path.to_owned(), top.clone())];
            if what.is_recursive {
                files.extend(edit.descendants(what.path, &top)?);
            }
            files.retain(|(path, _)| (what.is_visible)(path));
            let clear = |(path, inode): (PathBuf, Inode)| {
                let had = inode.marks.all();
                edit.clear_marks(&path, inode, what).map(|()| (path, had))
            };
            files.into_iter().map(clear).collect()
        })
    }
}

impl Chain<'_> {
    /// `record` is about to be appended. What its run records from now on may quote what it saw.
    pub(crate) fn track_marks(&self, record: &Record) -> Result<()> {
        let Record::Mark { marks, .. } = record else { return Ok(()) };
        add(self.tx, &self.by.agent, &MarkScope::History, *marks)
    }
}

fn add(tx: Tx, agent: &str, scope: &MarkScope, marks: Marks) -> Result<()> {
    let sql = "INSERT INTO marks VALUES (?1, ?2, ?3, ?4) ON CONFLICT (agent, scope)
               DO UPDATE SET marks = marks.marks | ?3 WHERE marks.marks | ?3 <> marks.marks";
    tx.run(sql, params![agent, &*scope.key(), marks, SystemTime::now()]).map(drop)
}

impl Edit<'_> {
    /// Those of `inode`, once the actor has given it `name`.
    pub(super) fn marks_as(&self, inode: &Inode, name: &OsStr) -> FileMarks {
        let own = self.by.marks.get();
        let has_other_names = inode.links > 1 && !inode.is_folder();
        let is_own_name = name.to_str().is_some_and(|name| is_among(name, OWN_NAMES));
        FileMarks {
            // What a file says depends on where it lies.
            content: inode.marks.content | own.when(!inode.is_folder()),
            name: inode.marks.name.when(has_other_names) | own.when(!is_own_name),
        }
    }

    /// Those of `file`, once the actor has written to it.
    pub(super) fn marks_after_write(&self, file: &Inode, keeps_content: bool) -> FileMarks {
        let own = self.by.marks.get();
        // An unmarked run has not learnt the name from a listing, which would have marked it.
        let keeps_name = keeps_content || file.links > 1 || !own.is_empty();
        FileMarks {
            content: file.marks.content.when(keeps_content) | own,
            name: file.marks.name.when(keeps_name),
        }
    }

    /// For a folder that the actor moves: all that is in it moves too.
    pub(super) fn mark_descendants(&mut self, folder: &Inode) -> Result<()> {
        let own = self.by.marks.get();
        if own.is_empty() {
            return Ok(());
        }
        for (_, mut inode) in self.descendants(Path::new(""), folder)? {
            if !inode.is_folder() && !inode.marks.content.has(own) {
                inode.marks.content |= own;
                self.update(&mut inode)?;
            }
        }
        Ok(())
    }

    fn clear_marks(&mut self, path: &Path, mut inode: Inode, what: &Trust) -> Result<()> {
        let FileMarks { content, name } = inode.marks;
        inode.marks = FileMarks { content: content - what.marks, name: name - what.marks };
        let marks = (content | name) - inode.marks.all();
        if marks.is_empty() {
            return Ok(());
        }
        self.update(&mut inode)?;
        let sql = "UPDATE versions SET marks = ?2 WHERE inode = ?1 AND ended IS NULL";
        self.tx.run(sql, params![inode.id, inode.marks])?;
        let path = Some(RecordPath::new(self.shown(path.to_owned())));
        let record = Record::Trust { path, marks, by: what.by.to_owned() };
        self.record_anywhere(&record)
    }
}
