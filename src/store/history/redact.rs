//! Blanks text in the history. Each record that loses some is named by a new record, with its hash
//! from before and after, so that the chain can still be verified.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use sha2::{Digest, Sha256};

use super::blanking::Blanker;
use super::blobs::StoredBlob;
use super::first_text;
use super::lines::{DayReader, Line};
use super::scope::Scope;
use crate::chunks::read;
use crate::sql::{Tx, params};
use crate::sweep::Budget;
use crate::{Actor, Inode, SpaceName, Store};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::node::Kind;
use ctxfs_core::policy::{OPERATOR, OUTPUTS};
use ctxfs_core::record::{Blanked, Entry, Record, hex};
use ctxfs_core::reports::Redacted;

/// What one `redact` record names at most.
const AT_ONCE: usize = 200;
/// More than ctxfs keeps of any output.
const MAX_OUTPUT_BYTES: u64 = 256 << 20;

/// What the `redact` records of one chain say: by a blanked hash, what had it and which record names it.
pub type Redactions = BTreeMap<String, Vec<(Blanked, u64)>>;

impl Store {
    /// Call [`Self::scrub`] afterwards. An archive that cannot be read keeps no other from its turn.
    pub fn redact(&self, blanker: &Blanker, scope: &Scope) -> Result<Redacted> {
        let _alone = self.history.rewriting.lock();
        let _unindexed = self.history.indexing.lock();
        self.remove_archived_rows()?;
        self.write_backlog();
        let mut redacted = Redacted::default();
        let mut failure = None;
        for agent in self.agents_with_history()?.into_iter().filter(|it| scope.has_agent(it)) {
            let earlier = self.redactions(&agent)?;
            for day in self.all_days(&agent)? {
                match self.redact_day(&agent, &day, blanker, &earlier) {
                    Ok(records) => redacted.records += records,
                    Err(error) => failure = Some(error),
                }
            }
        }
        redacted.blobs = self.redact_blobs(blanker, scope)?;
        redacted.summaries = self.redact_episodes(blanker, scope)?;
        redacted.outputs = self.redact_outputs(blanker, scope)?;
        redacted.requests = self.redact_questions(blanker)?;
        self.redact_runs(blanker, scope)?;
        failure
            .map_or(Ok(redacted), Err)
            .context(|| "the text may still be in a part of the history")
    }

    /// Takes what has been removed or overwritten out of the database's files.
    pub fn scrub(&self) -> Result<()> {
        let freed = self.sweep_now().and_then(|()| self.free_unused_bases());
        freed.and_then(|()| self.engine.scrub()).context(
            || "the content is out of reach, but may still be in the store's files; run this again",
        )
    }

    pub(super) fn redactions(&self, agent: &str) -> Result<Redactions> {
        let mut found = Redactions::new();
        for day in self.all_days(agent)? {
            let mut reader = DayReader::new(agent, &day, 0);
            // Whoever reads on finds the same damage, and says so.
            while let Ok(Some(line)) = reader.next(self) {
                let may_name =
                    str::from_utf8(&line.bytes).is_ok_and(|it| it.contains("blanked_sha256"));
                let entry = may_name.then(|| Entry::parse(&line.bytes)).flatten();
                let Some(Entry { seq, record: Record::Redact { blanked }, .. }) = entry else {
                    continue;
                };
                for entry in blanked {
                    found.entry(entry.blanked_sha256.clone()).or_default().push((entry, seq));
                }
            }
        }
        Ok(found)
    }

    fn redact_day(
        &self,
        agent: &str,
        day: &str,
        blanker: &Blanker,
        earlier: &Redactions,
    ) -> Result<usize> {
        let mut reader = DayReader::new(agent, day, 0);
        let mut changes = Vec::new();
        while let Some(line) = reader.next(self)? {
            let Some(blanked) = blanker.line(&line.bytes) else { continue };
            let entry = Blanked {
                blanked_sha256: hex(&Sha256::digest(&blanked)),
                ..original(&line, earlier)?
            };
            changes.push((line, blanked, entry));
        }
        let is_archived = changes.iter().any(|(line, ..)| line.noted.is_none());
        for batch in changes.chunks(AT_ONCE) {
            self.freeing(|| self.with_chain(&Actor::outside_views(agent), |tx, chain| {
                for (line, blanked, _) in batch.iter().filter(|_| !is_archived) {
                    let sql = "UPDATE records SET line = ?4 WHERE agent = ?1 AND day = ?2 AND start = ?3 AND line = ?5";
                    let old = String::from_utf8_lossy(&line.bytes);
                    if tx.run(sql, params![agent, day, line.start, &**blanked, &*old])? == 0 {
                        return Err(Error::io(format!("{day} of {agent} changed meanwhile; try again")));
                    }
                }
                chain.append(&naming(batch.iter().map(|(.., entry)| entry)))
            }))?;
        }
        if is_archived {
            // After its records are on disk, so that a crash leaves no blank that none names.
            self.sync()?;
            let blanked =
                changes.iter().map(|(line, blanked, _)| (line.start, blanked.as_bytes())).collect();
            self.rewrite_archive(agent, day, &blanked)?;
        }
        Ok(changes.len())
    }

    fn redact_blobs(&self, blanker: &Blanker, scope: &Scope) -> Result<usize> {
        let by = Actor::outside_views(OPERATOR);
        let earlier = self.redactions(OPERATOR)?;
        let all: BTreeSet<_> = self
            .engine
            .read(|tx| tx.all("SELECT sha256 FROM blobs", &[], first_text))?
            .into_iter()
            .collect();
        let mut count = 0;
        for sha256 in all.into_iter().filter(|it| scope.has_blob(it)) {
            let Some(StoredBlob::Bytes(bytes)) = self.kept(&sha256)? else { continue };
            let Some(blanked) = blanker.bytes(&bytes) else { continue };
            // One that was tampered with must not come to pass for redacted.
            let now = hex(&Sha256::digest(&bytes));
            let was = if find(&earlier, &now, None).is_some() { sha256.clone() } else { now };
            let entry =
                Blanked { seq: None, sha256: was, blanked_sha256: hex(&Sha256::digest(&blanked)) };
            self.freeing(|| {
                self.with_chain(&by, |tx, chain| {
                    tx.run(
                        "UPDATE blobs SET data = ?2 WHERE sha256 = ?1 AND dropped = 0",
                        params![&*sha256, &*blanked],
                    )?;
                    chain.append(&naming([&entry].into_iter()))
                })
            })?;
            count += 1;
        }
        Ok(count)
    }

    /// `exec` keeps in the pad what is too long to show.
    fn redact_outputs(&self, blanker: &Blanker, scope: &Scope) -> Result<usize> {
        let is_wanted =
            |name: &SpaceName| matches!(name, SpaceName::Pad(of) if scope.has_agent(of));
        let mut count = 0;
        let by = Actor::outside_views(OPERATOR);
        let blanked = |tx: Tx, file: &Inode| {
            if file.kind != Kind::File || file.size > MAX_OUTPUT_BYTES {
                return Ok::<_, Error>(None);
            }
            let mut bytes = vec![0; file.size as usize];
            read(tx, file.content(), 0, &mut bytes)?;
            Ok(blanker.bytes(&bytes))
        };
        for space in self.spaces()?.iter().filter(|it| is_wanted(&it.name)) {
            for (path, file) in self.survey(&by, space, |edit| edit.tree(Path::new(OUTPUTS)))? {
                if self.engine.read(|tx| blanked(tx, &file))?.is_none() {
                    continue;
                }
                count += self.edit(&by, space, |edit| {
                    edit.reserved = true;
                    let Some(file) = edit.inode_at(&path)? else { return Ok(0) };
                    let Some(blanked) = blanked(edit.tx, &file)? else { return Ok(0) };
                    edit.remove_at(&path, false)?;
                    while !edit.erase(file.id, &mut Budget::default())? {}
                    edit.put(&path, &blanked).map(|_| 1)
                })?;
            }
        }
        Ok(count)
    }
}

fn naming<'a>(entries: impl Iterator<Item = &'a Blanked>) -> Record {
    Record::Redact { blanked: entries.cloned().collect() }
}

/// The entries for what has this hash now.
pub fn all<'a>(
    redactions: &'a Redactions,
    now: &str,
    seq: Option<u64>,
) -> impl Iterator<Item = &'a (Blanked, u64)> + use<'a> {
    redactions.get(now).into_iter().flatten().filter(move |(entry, _)| entry.seq == seq)
}

pub fn find<'a>(
    redactions: &'a Redactions,
    now: &str,
    seq: Option<u64>,
) -> Option<&'a (Blanked, u64)> {
    all(redactions, now, seq).next()
}

/// A line's number, and its hash before any redaction. That is worked out, not taken from the store,
/// so that a line that was tampered with does not come to pass for redacted.
fn original(line: &Line, earlier: &Redactions) -> Result<Blanked> {
    let seq = line
        .header()
        .ok_or_else(|| Error::io("a record is damaged; `history verify` names it"))?
        .seq;
    let now = hex(&Sha256::digest(&line.bytes));
    let sha256 = find(earlier, &now, Some(seq)).map_or(now, |(entry, _)| entry.sha256.clone());
    Ok(Blanked { seq: Some(seq), sha256, blanked_sha256: String::new() })
}
