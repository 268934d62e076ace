//! Checks every chain, with its archives and blobs, and names what is wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use sha2::{Digest, Sha256};

use super::blobs::StoredBlob;
use super::lines::{DayReader, Header, Line};
use super::redact::{self, Redactions};
use super::{Chain, ChainPosition};
use crate::{Actor, Store};
use ctxfs_core::error::Result;
use ctxfs_core::policy::OPERATOR;
use ctxfs_core::record::{Kind, from_hex, hex};
use ctxfs_core::reports::{Findings, Head};

impl Store {
    pub fn history_heads(&self) -> Result<Vec<Head>> {
        let head = |agent: String| {
            let by = Actor::outside_views(&agent);
            let end = self.engine.read(|tx| Ok(Chain::load(tx, self, &by)?.end))?;
            Ok(Head { agent, seq: end.seq, sha256: hex(&end.hash) })
        };
        let heads = self.agents_with_history()?.into_iter().map(head).collect();
        // Or a power cut could later look like a cut tail.
        self.sync()?;
        heads
    }

    pub fn verify_history(&self, against: &[Head]) -> Result<Findings> {
        let mut agents = BTreeSet::from_iter(self.agents_with_history()?);
        agents.extend(self.agents_with_archives()?);
        agents.extend(against.iter().map(|head| head.agent.clone()));
        let mut audit = Audit { blanked_blobs: self.redactions(OPERATOR)?, ..Audit::default() };
        for agent in &agents {
            let heads = against.iter().filter(|head| head.agent == *agent).collect();
            let audit = &mut audit;
            let last = ChainPosition::default();
            let gaps = Vec::new();
            let redactions = self.redactions(agent)?;
            Walk { store: self, agent, heads, redactions, audit, last, highest: 0, gaps }.run()?;
        }
        let Audit { mut findings, dropped, drops, .. } = audit;
        for (sha256, (agent, seq)) in dropped.iter().filter(|(sha256, _)| !drops.contains(*sha256))
        {
            let problem =
                format!("the blob {sha256} of record {seq} is gone, with no `drop` record");
            findings.complain(agent, &problem);
        }
        Ok(Findings { agents: agents.len(), ..findings })
    }
}

#[derive(Default)]
struct Audit {
    findings: Findings,
    /// Blobs that the store says were dropped, each with a record that names it.
    dropped: BTreeMap<String, (String, u64)>,
    /// Blobs that a record says were dropped.
    drops: BTreeSet<String>,
    blanked_blobs: Redactions,
}

/// One pass along one chain.
struct Walk<'a> {
    store: &'a Store,
    agent: &'a str,
    heads: Vec<&'a Head>,
    redactions: Redactions,
    audit: &'a mut Audit,
    last: ChainPosition,
    highest: u64,
    /// Numbers that were skipped. They were removed, unless they turn up later.
    gaps: Vec<Range<u64>>,
}

impl Walk<'_> {
    fn run(mut self) -> Result<()> {
        for day in self.store.all_days(self.agent)? {
            self.check_day(&day)?;
        }
        for gap in std::mem::take(&mut self.gaps) {
            match gap.end - gap.start {
                1 => self.complain(&format!("record {} was removed", gap.start)),
                _ => {
                    self.complain(&format!("records {} to {} were removed", gap.start, gap.end - 1))
                }
            }
        }
        let end = self.highest;
        let promised = self.heads.iter().map(|head| head.seq).max();
        if let Some(seq) = promised.filter(|seq| *seq > end) {
            self.complain(&format!(
                "the tail was cut: it ends at record {end}, but had reached {seq}"
            ));
        }
        Ok(())
    }

    fn check_day(&mut self, day: &str) -> Result<()> {
        let archive_end = self.store.archive_end(self.agent, day)?;
        self.audit.findings.archives += usize::from(archive_end.is_some());
        let mut reader = DayReader::new(self.agent, day, 0);
        let mut offset = 0;
        loop {
            let line = match (reader.next(self.store), archive_end) {
                (Ok(Some(line)), _) => line,
                (Ok(None), _) => return Ok(()),
                (Err(error), None) => return Err(error),
                (Err(error), Some(end)) => {
                    self.complain(&error.to_string());
                    self.last = end;
                    self.highest = end.seq;
                    return Ok(());
                }
            };
            self.check_line(&line)?;
            // Most other faults shift the lines too.
            if line.start != offset
                && self.gaps.is_empty()
                && self.audit.findings.problems.is_empty()
            {
                self.complain(&format!("record {} was moved within {day}", self.last.seq));
            }
            offset = line.start + line.bytes.len() as u64 + 1;
        }
    }

    fn check_line(&mut self, line: &Line) -> Result<()> {
        self.audit.findings.records += 1;
        let header = line.header();
        let claimed = header.as_ref().map(|header| header.seq);
        let hash = self.original_hash(line, claimed);
        let next = self.last.seq.saturating_add(1);
        let position = line.noted.unwrap_or(ChainPosition { seq: claimed.unwrap_or(next), hash });
        let seq = position.seq;
        match header {
            Some(header) if header.seq != seq => {
                self.complain(&format!(
                    "record {} is out of order, in the place of {seq}",
                    header.seq
                ));
            }
            Some(header) if hash == position.hash && header.agent == self.agent => {
                if seq == next && header.prev != hex(&self.last.hash) {
                    let before = self.last.seq;
                    self.complain(&match before {
                        0 => "record 1 was edited".to_owned(),
                        _ => format!("record {before} was edited, or the `prev` of record {seq}"),
                    });
                }
                self.check_blobs(header)?;
            }
            _ => self.complain(&format!("record {seq} was edited")),
        }
        if self.heads.iter().any(|head| head.seq == seq && head.sha256 != hex(&hash)) {
            self.complain(&format!(
                "the chain was rewritten at or before record {seq}, the earlier head"
            ));
        }
        self.check_order(seq);
        self.last = position;
        Ok(())
    }

    /// A blanked record has the hash that a later record gives for it.
    fn original_hash(&mut self, line: &Line, seq: Option<u64>) -> [u8; 32] {
        let now: [u8; 32] = Sha256::digest(&line.bytes).into();
        let named = seq.and_then(|seq| {
            redact::find(&self.redactions, &hex(&now), Some(seq))
                .filter(|(_, by)| *by > seq)
                .zip(Some(seq))
        });
        let Some(((entry, by), seq)) = named else { return now };
        self.audit
            .findings
            .redactions
            .push(format!("{}: record {seq} was redacted; record {by} says when", self.agent));
        from_hex(&entry.sha256).try_into().unwrap_or(now)
    }

    fn check_order(&mut self, seq: u64) {
        if seq > self.highest {
            self.gaps.extend(Some(self.highest + 1..seq).filter(|gap| !gap.is_empty()));
            self.highest = seq;
        } else if let Some(index) = self.gaps.iter().position(|gap| gap.contains(&seq)) {
            let gap = self.gaps[index].clone();
            let rest = [gap.start..seq, seq + 1..gap.end].into_iter().filter(|gap| !gap.is_empty());
            self.gaps.splice(index..=index, rest);
            self.complain(&format!("record {seq} is out of order, after {}", self.last.seq));
        } else {
            self.complain(&format!("record {seq} appears twice"));
        }
    }

    fn check_blobs(&mut self, header: Header) -> Result<()> {
        let Header { seq, kind, sha256, kept, args_sha256, args_kept, .. } = header;
        if kind == Kind::Drop {
            self.audit.drops.extend(sha256);
            return Ok(());
        }
        for sha256 in sha256.filter(|_| kept).into_iter().chain(args_sha256.filter(|_| args_kept)) {
            match self.store.kept(&sha256)? {
                Some(StoredBlob::Bytes(bytes)) if hex(&Sha256::digest(&bytes)) == sha256 => {
                    self.audit.findings.blobs += 1;
                }
                Some(StoredBlob::Bytes(bytes)) => {
                    let mut named =
                        redact::all(&self.audit.blanked_blobs, &hex(&Sha256::digest(bytes)), None);
                    let Some(by) =
                        named.find(|(entry, _)| entry.sha256 == sha256).map(|(_, by)| *by)
                    else {
                        drop(named);
                        self.complain(&format!("the blob {sha256} of record {seq} was edited"));
                        continue;
                    };
                    self.audit.findings.blobs += 1;
                    self.audit.findings.redactions.push(format!(
                        "{}: the blob {sha256} of record {seq} was redacted; record {by} of {OPERATOR} says when",
                        self.agent
                    ));
                }
                Some(StoredBlob::Dropped) => {
                    _ = self.audit.dropped.insert(sha256, (self.agent.into(), seq))
                }
                None => self.complain(&format!("the blob {sha256} of record {seq} was removed")),
            }
        }
        Ok(())
    }

    fn complain(&mut self, problem: &str) {
        self.audit.findings.complain(self.agent, problem);
    }
}
