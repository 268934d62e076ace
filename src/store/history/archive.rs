//! Old days, moved out of the store into `archive/<agent>/<day>.jsonl.gz`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use tempfile::NamedTempFile;

use super::lines::DayReader;
use super::{ChainPosition, day_of, end_of, first_text, new_day, position_of};
use crate::sql::params;
use crate::sqlite::sync;
use crate::{Actor, Store};
use ctxfs_core::error::{Cause, Context, Error, Result};
use ctxfs_core::record::Record;
use ctxfs_core::reports::Archived;

/// Keeps each transaction short, so that other writers hardly wait.
const BYTES_AT_ONCE: u64 = 256 << 10;
/// How the name of an archive that is being written begins.
const DRAFT: &str = ".tmp";

impl Store {
    /// Archives each day that had ended by `before`.
    pub fn archive_history(&self, before: Timestamp) -> Result<Vec<Archived>> {
        let _alone = self.history.rewriting.lock();
        self.remove_archived_rows()?;
        let first_kept = day_of(before.min(Timestamp::now()));
        let mut archived = Vec::new();
        for agent in self.agents_with_history()? {
            for day in self.history_days(&agent)?.iter().filter(|day| **day < first_kept) {
                let path = self.archive_path(&agent, day);
                let records = self.archive_day(&agent, day, &path);
                let records = records.context(|| format!("cannot archive {day} of {agent}"))?;
                archived.push(Archived { path: path.display().to_string(), records });
            }
        }
        self.sync()?;
        Ok(archived)
    }

    /// For what a crash left of an archiving.
    pub(crate) fn finish_archiving(&self) -> Result<()> {
        let Some(_alone) = self.history.rewriting.try_lock() else { return Ok(()) };
        let agents = fs::read_dir(&self.history.archives).into_iter().flatten().flatten();
        for file in agents.flat_map(|agent| fs::read_dir(agent.path())).flatten().flatten() {
            if file.file_name().to_string_lossy().starts_with(DRAFT) {
                fs::remove_file(file.path())?;
            }
        }
        self.remove_archived_rows()
    }

    pub(super) fn remove_archived_rows(&self) -> Result<()> {
        let sql = "SELECT agent, day FROM archives WHERE EXISTS
                   (SELECT 1 FROM records WHERE agent = archives.agent AND day = archives.day)";
        let days = self.engine.read(|tx| {
            tx.all(sql, &[], |row| Ok((row.text(0)?.to_owned(), row.text(1)?.to_owned())))
        })?;
        let sql = "DELETE FROM records WHERE agent = ?1 AND day = ?2 AND start >=
                   (SELECT MAX(start) FROM records WHERE agent = ?1 AND day = ?2) - ?3";
        for (agent, day) in &days {
            let remove = || {
                self.engine.write(&[], |tx| tx.run(sql, params![&**agent, &**day, BYTES_AT_ONCE]))
            };
            while self.freeing(remove)? > 0 {
                self.engine.keep_pace();
            }
        }
        Ok(())
    }

    /// The file is on disk before the rows go, so a crash between the two loses nothing.
    fn archive_day(&self, agent: &str, day: &str, path: &Path) -> Result<usize> {
        let folder = self.history.archives.join(agent);
        fs::create_dir_all(&folder)?;
        let file = NamedTempFile::with_prefix_in(DRAFT, &folder)?;
        let end = self.history_end(agent, day)?.map(|(size, _)| size);
        let records = self.compress(agent, day, file.as_file(), &BTreeMap::new())?;
        file.persist(path).map_err(|failed| failed.error)?;
        // Up to the data folder, since the two below it may be new.
        folder.ancestors().take(3).try_for_each(sync)?;
        self.freeing(|| {
            self.with_chain(&Actor::outside_views(agent), |tx, chain| {
                // This also leaves the chain's end in the store, however many days go.
                chain.append(&Record::Archive { day: day.to_owned(), records })?;
                let sql = "INSERT INTO archives SELECT agent, day, seq, hash FROM records
                           WHERE agent = ?1 AND day = ?2 ORDER BY start DESC LIMIT 1";
                tx.run(sql, params![agent, day])?;
                let sql = "SELECT start, line FROM records WHERE agent = ?1 AND day = ?2
                           ORDER BY start DESC LIMIT 1";
                if tx.first(sql, params![agent, day], end_of)? != end {
                    return Err(Error::io("the day changed meanwhile; try again"));
                }
                tx.notify(|| (&new_day()).into());
                Ok(())
            })
        })
        // No redaction would find a file that no row names.
        .inspect_err(|error| {
            _ = (!error.is(Cause::CommitInDoubt)).then(|| fs::remove_file(path))
        })?;
        self.announce_new_day();
        self.remove_archived_rows()?;
        Ok(records)
    }

    /// `changed` has new lines, by where they start.
    pub(super) fn rewrite_archive(
        &self,
        agent: &str,
        day: &str,
        changed: &BTreeMap<u64, &[u8]>,
    ) -> Result<()> {
        let folder = self.history.archives.join(agent);
        let file = NamedTempFile::with_prefix_in(DRAFT, &folder)?;
        self.compress(agent, day, file.as_file(), changed)?;
        file.persist(self.archive_path(agent, day)).map_err(|failed| failed.error)?;
        self.announce_new_day();
        sync(&folder)
    }

    fn compress(
        &self,
        agent: &str,
        day: &str,
        file: &File,
        changed: &BTreeMap<u64, &[u8]>,
    ) -> Result<usize> {
        let mut text = BufWriter::new(GzEncoder::new(file, Compression::default()));
        let mut reader = DayReader::new(agent, day, 0);
        let mut records = 0;
        while let Some(line) = reader.next(self)? {
            text.write_all(changed.get(&line.start).copied().unwrap_or(&line.bytes))?;
            text.write_all(b"\n")?;
            records += 1;
        }
        text.into_inner().map_err(|failed| failed.into_error())?.finish()?.sync_all()?;
        Ok(records)
    }

    pub fn archive_path(&self, agent: &str, day: &str) -> PathBuf {
        self.history.archives.join(agent).join(format!("{day}.jsonl.gz"))
    }

    pub(super) fn agents_with_archives(&self) -> Result<Vec<String>> {
        self.engine.read(|tx| tx.all("SELECT DISTINCT agent FROM archives", &[], first_text))
    }

    /// Oldest first.
    pub fn archived_days(&self, agent: &str) -> Result<Vec<String>> {
        let sql = "SELECT day FROM archives WHERE agent = ?1 ORDER BY day";
        self.engine.read(|tx| tx.all(sql, params![agent], first_text))
    }

    /// The last record of a day, if the day is archived.
    pub(super) fn archive_end(&self, agent: &str, day: &str) -> Result<Option<ChainPosition>> {
        let sql = "SELECT seq, hash FROM archives WHERE agent = ?1 AND day = ?2";
        self.engine.read(|tx| tx.first(sql, params![agent, day], |row| position_of(row, 0)))
    }
}
