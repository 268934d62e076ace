//! The records of all agents, in the order in which things happened.

use std::ops::RangeInclusive;
use std::path::Path;

use jiff::Timestamp;

use crate::service::Service;
use ctxfs_core::error::Result;
use ctxfs_core::policy::OPERATOR;
use ctxfs_core::record::{Entry, Kind, Pack, PackItem, Read, Record};
use ctxfs_core::reports::Selection;

pub struct Deed {
    pub time: Timestamp,
    pub agent: String,
    pub run: Option<String>,
    pub seq: u64,
    pub record: Record,
    /// Of a read that showed only these.
    pub lines: Option<RangeInclusive<u32>>,
}

impl Service {
    /// Gives the reads and the records of these `kinds`. What `search` and `pack` showed comes as
    /// reads too. It blocks.
    pub(in crate::service) fn each_deed(
        &self,
        selection: Selection,
        kinds: &[Kind],
        mut visit: impl FnMut(Deed) -> Result<()>,
    ) -> Result<()> {
        self.services.store.flush_all_records();
        // A read is recorded late, so its place is found by when the file was opened.
        let mut reads = Vec::new();
        self.each_record(Selection { kinds: vec![Kind::Read], ..selection.clone() }, |entry| {
            if let Entry { record: Record::Read(read), time, agent, run, seq, .. } = entry {
                let time = time_of(read.opened.as_deref().unwrap_or(&time));
                reads.push((time, agent, run, seq, read));
            }
            Ok(())
        })?;
        reads.sort_by_key(|read| read.0);
        let as_deed = |(time, agent, run, seq, read)| Deed {
            time,
            agent,
            run,
            seq,
            record: Record::Read(read),
            lines: None,
        };
        let mut reads = reads.into_iter().map(as_deed).peekable();
        let kinds = [kinds, &[Kind::Pack, Kind::Found]].concat();
        self.each_record(Selection { kinds, ..selection }, |entry| {
            let Entry { time, agent, run, seq, record, .. } = entry;
            let time = time_of(&time);
            std::iter::from_fn(|| reads.next_if(|read| read.time <= time))
                .try_for_each(&mut visit)?;
            let (Record::Found { items, .. } | Record::Pack(Pack { items, .. })) = record else {
                return visit(Deed { time, agent, run, seq, record, lines: None });
            };
            let items = items.into_iter().flat_map(serde_json::from_value::<PackItem>);
            items.filter(|item| !is_within(&item.path.path, "tools")).try_for_each(|item| {
                let read =
                    Read { version: item.version, marks: item.marks, ..Read::new(item.path) };
                let lines = Some(item.line..=item.last_line);
                visit(Deed { lines, ..as_deed((time, agent.clone(), run.clone(), seq, read)) })
            })
        })?;
        reads.try_for_each(visit)
    }
}

fn time_of(text: &str) -> Timestamp {
    text.parse().unwrap_or_default()
}

/// A path of an agent's view as the operator sees it, and the version that it names, if any.
pub fn for_operator(agent: &str, path: &str) -> (String, Option<u64>) {
    let (path, version) = without_version(path);
    let path = &*path;
    let is_own = is_within(path, "memory")
        && !["memory/shared", "memory/agents"].iter().any(|it| is_within(path, it));
    let path = match path.strip_prefix("memory/agents/operator") {
        Some(rest) if is_within(path, "memory/agents/operator") => format!("memory{rest}"),
        _ if is_own && agent != OPERATOR => {
            path.replacen("memory", &format!("memory/agents/{agent}"), 1)
        }
        _ => path.to_owned(),
    };
    (path, version)
}

/// The file that a path means, and the version that it names, if any.
pub fn without_version(path: &str) -> (String, Option<u64>) {
    match path.strip_prefix("memory/.versions/").and_then(|it| it.rsplit_once('/')) {
        Some((file, number)) => (format!("memory/{file}"), number.parse().ok()),
        None => (path.to_owned(), None),
    }
}

pub fn is_within(path: &str, top: &str) -> bool {
    Path::new(path).starts_with(top)
}
