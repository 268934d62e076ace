//! Which bytes of a working copy its view has changed, so that another view's can be kept too.

use std::collections::BTreeMap;
use std::ops::Range;

/// Bounds the memory that a mapping with scattered changes takes.
const MAX_RANGES: usize = 100_000;

#[derive(Default)]
pub struct Edits {
    /// The end of each written range, by its start. No two touch.
    written: BTreeMap<u64, u64>,
    /// The shortest that it was cut to.
    pub cut: Option<u64>,
    /// The least size that the changes call for.
    pub end: u64,
    /// It goes on with a file that this view emptied, and has saved a part of.
    pub is_anew: bool,
    pub is_merged: bool,
}

impl Edits {
    pub fn write(&mut self, Range { mut start, mut end }: Range<u64>) {
        self.end = self.end.max(end);
        while let Some((&other, &its_end)) =
            self.written.range(..=end).next_back().filter(|it| *it.1 >= start)
        {
            self.written.remove(&other);
            start = start.min(other);
            end = end.max(its_end);
        }
        self.written.insert(start, end);
    }

    /// For bytes at `offset` that were handed over together, though only some may have changed.
    pub fn change(&mut self, offset: u64, old: &[u8], new: &[u8]) {
        if self.written.len() >= MAX_RANGES {
            return self.write(offset..offset + new.len() as u64);
        }
        let differs = |at: &usize| old.get(*at) != Some(&new[*at]);
        let mut end = 0;
        while let Some(start) = (end..new.len()).find(differs) {
            end = (start..new.len()).find(|at| !differs(at)).unwrap_or(new.len());
            self.write(offset + start as u64..offset + end as u64);
        }
    }

    pub fn resize(&mut self, from: u64, to: u64) {
        if to < from || to == 0 {
            self.cut = Some(self.cut.map_or(to, |cut| cut.min(to)));
            self.written.split_off(&to);
            self.written.values_mut().next_back().into_iter().for_each(|end| *end = to.min(*end));
        }
        if to != from {
            self.end = to;
        }
    }

    /// The parts of `range` that were not written.
    pub fn gaps(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let mut gaps = Vec::new();
        let mut until = range.end;
        for (&start, &end) in
            self.written.range(..range.end).rev().take_while(|it| *it.1 > range.start)
        {
            gaps.push(end..until);
            until = start;
        }
        gaps.push(range.start..until);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }
}
