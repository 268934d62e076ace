//! Records of any agents, archived or not, selected and merged by time, a page at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;

use super::lines::{DayReader, Line};
use super::selector::Selector;
use super::{Chain, Position};
use crate::{Actor, Store};
use ctxfs_core::error::Result;
use ctxfs_core::reports::Selection;

const PAGE_BYTES: usize = 256 << 10;

/// Each agent's records keep the order of its chain.
pub struct Timeline {
    store: Arc<Store>,
    selection: Selector,
    cursors: Vec<Cursor>,
    surplus: usize,
}

impl Timeline {
    /// Begins at the first record that is selected, or at the `last` so many.
    pub fn new(store: Arc<Store>, selection: Selection, last: Option<usize>) -> Result<Self> {
        let selection = Selector::new(selection)?;
        let mut timeline = Self { store, selection, cursors: Vec::new(), surplus: 0 };
        if let Some(last) = last {
            timeline.meet_new_agents()?;
            let mut found = 0;
            for cursor in &mut timeline.cursors {
                found += cursor.wind_to_last(&timeline.store, &timeline.selection, last)?;
            }
            timeline.surplus = found.saturating_sub(last);
        }
        Ok(timeline)
    }

    /// Begins after the agent's last record, and reads none before that.
    pub fn from_now(store: Arc<Store>, agent: &str, run: &str) -> Result<Self> {
        let by = Actor::outside_views(agent);
        let end = store.engine.read(|tx| Ok(Chain::load(tx, &store, &by)?.next_position()))?;
        Ok(Self::starting_at(store, agent, run, &end))
    }

    /// A run's records from a place in its agent's chain on.
    pub fn starting_at(store: Arc<Store>, agent: &str, run: &str, from: &Position) -> Self {
        let reader = DayReader::new(agent, &from.day, from.start);
        let cursors = vec![Cursor { agent: agent.to_owned(), reader, next: None }];
        let agents = vec![agent.to_owned()];
        let selection = Selection { agents, run: Some(run.to_owned()), ..Selection::default() };
        Self { store, selection: Selector { selection, pattern: None }, cursors, surplus: 0 }
    }

    /// Lines without their newlines. Empty at the end; asked again, it gives what has come since.
    pub fn next_page(&mut self) -> Result<Vec<String>> {
        self.meet_new_agents()?;
        let Self { store, selection, cursors, surplus } = self;
        for cursor in cursors.iter_mut().filter(|cursor| cursor.next.is_none()) {
            cursor.next = cursor.advance(store, selection)?;
        }
        let mut page = Vec::new();
        let mut bytes = 0;
        while bytes < PAGE_BYTES {
            let ready =
                cursors.iter_mut().filter_map(|cursor| Some((cursor.next.as_ref()?.0, cursor)));
            let Some((_, cursor)) = ready.min_by_key(|(time, _)| *time) else { break };
            let following = cursor.advance(store, selection)?;
            let Some((_, line)) = std::mem::replace(&mut cursor.next, following) else { break };
            if *surplus > 0 {
                *surplus -= 1;
            } else {
                bytes += line.bytes.len() + 1;
                page.push(String::from_utf8_lossy(&line.bytes).into_owned());
            }
        }
        Ok(page)
    }

    fn meet_new_agents(&mut self) -> Result<()> {
        let wanted = &self.selection.selection.agents;
        if !wanted.is_empty() && wanted.len() == self.cursors.len() {
            return Ok(());
        }
        for agent in self.store.agents_with_history()? {
            let is_new = self.cursors.iter().all(|cursor| cursor.agent != agent);
            if is_new && (wanted.is_empty() || wanted.contains(&agent)) {
                let reader = DayReader::new(&agent, "", 0);
                self.cursors.push(Cursor { agent, reader, next: None });
            }
        }
        Ok(())
    }
}

/// A place in one agent's chain.
struct Cursor {
    agent: String,
    reader: DayReader,
    next: Option<(Timestamp, Line)>,
}

impl Cursor {
    fn advance(
        &mut self,
        store: &Store,
        selection: &Selector,
    ) -> Result<Option<(Timestamp, Line)>> {
        while let Some(line) = self.next_line(store, selection)? {
            if let Some(time) = selection.admit(&line) {
                return Ok(Some((time, line)));
            }
        }
        Ok(None)
    }

    fn next_line(&mut self, store: &Store, selection: &Selector) -> Result<Option<Line>> {
        loop {
            if let Some(line) = self.reader.next(store)? {
                return Ok(Some(line));
            }
            let Some(day) = self.next_day(store, selection)? else { return Ok(None) };
            // A day is complete only once a later one has begun.
            if let Some(line) = self.reader.next(store)? {
                return Ok(Some(line));
            }
            self.reader = DayReader::new(&self.agent, &day, 0);
        }
    }

    fn next_day(&self, store: &Store, selection: &Selector) -> Result<Option<String>> {
        let mut next = store.day_after(&self.agent, &self.reader.day)?;
        while let Some(day) = next {
            next = store.day_after(&self.agent, &day)?;
            if selection.may_hold(&day, next.is_none()) {
                return Ok(Some(day));
            }
        }
        Ok(None)
    }

    /// Moves to before the last `wanted` selected records, and says how many there are.
    fn wind_to_last(
        &mut self,
        store: &Store,
        selection: &Selector,
        wanted: usize,
    ) -> Result<usize> {
        let mut found = 0;
        for (age, day) in store.all_days(&self.agent)?.iter().rev().enumerate() {
            if !selection.may_hold(day, age == 0) {
                continue;
            }
            let starts = self.last_starts(store, selection, day, wanted - found)?;
            if starts.len() > wanted - found {
                self.reader = DayReader::new(&self.agent, day, starts[0] + 1);
                return Ok(wanted);
            }
            found += starts.len();
        }
        Ok(found)
    }

    /// Where a day's last `count` selected lines start, and the one before them.
    fn last_starts(
        &self,
        store: &Store,
        selection: &Selector,
        day: &str,
        count: usize,
    ) -> Result<VecDeque<u64>> {
        let mut starts = VecDeque::new();
        if store.archive_end(&self.agent, day)?.is_some() {
            let mut reader = DayReader::new(&self.agent, day, 0);
            while let Some(line) = reader.next(store)? {
                if selection.admit(&line).is_some() {
                    if starts.len() > count {
                        starts.pop_front();
                    }
                    starts.push_back(line.start);
                }
            }
            return Ok(starts);
        }
        let mut end = u64::MAX;
        loop {
            let lines = store.lines_before(&self.agent, day, end)?;
            let Some(oldest) = lines.last() else { return Ok(starts) };
            end = oldest.start;
            for line in lines.iter().filter(|line| selection.admit(line).is_some()) {
                starts.push_front(line.start);
                if starts.len() > count {
                    return Ok(starts);
                }
            }
        }
    }
}
