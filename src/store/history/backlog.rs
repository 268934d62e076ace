//! Records that nobody waits for. They are written together, and before any later record.

use parking_lot::Mutex;

use super::Chain;
use crate::record::Record;
use crate::store::{Actor, Store};

#[derive(Default)]
pub struct Backlog {
    batches: Mutex<Vec<(Actor, Vec<Record>)>>,
    /// Keeps a later record from overtaking a batch that is being written.
    writing: Mutex<()>,
}

impl Store {
    /// Says whether it is the first, for which the caller must soon call [`Self::write_backlog`].
    pub fn add_to_backlog(&self, by: &Actor, record: Record) -> bool {
        let mut batches = self.scribe.backlog.batches.lock();
        let is_first = batches.is_empty();
        match batches.iter_mut().find(|(other, _)| other.agent == by.agent && other.run == by.run) {
            Some((_, records)) => records.push(record),
            None => batches.push((by.clone(), vec![record])),
        }
        is_first
    }

    pub fn write_backlog(&self) {
        let (turn, mut began_day) = (self.scribe.backlog.writing.lock(), false);
        let batches = std::mem::take(&mut *self.scribe.backlog.batches.lock());
        for (by, records) in batches {
            let count = records.len();
            let written = self.engine.write(|tx| {
                let mut chain = Chain::load(tx, &self.scribe, &by)?;
                records.into_iter().try_for_each(|record| chain.append(record).map(drop))?;
                Ok(chain.began_day)
            });
            match written {
                Ok(is_new_day) => began_day |= is_new_day,
                Err(error) => tracing::warn!("{count} records of {} are lost: {error}", by.agent),
            }
        }
        drop(turn);
        if began_day {
            self.announce_new_day();
        }
    }
}
