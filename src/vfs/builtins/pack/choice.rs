//! Chooses what fits. Estimates guide the choice, and a count of the whole text has the last word.

use std::ops::Range;

use super::item::{Item, Section, arrange};
use super::left_out::Pointers;
use super::tokens::Tokens;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::secret::Secrets;

/// After this many that were too large, the rest are not worth counting.
const MAX_MISFITS: usize = 12;
/// A shorter start of a passage says too little.
const MIN_START_BYTES: usize = 40;
/// Text with more bytes than this for each token of the budget is unlikely to fit.
const BYTES_PER_TOKEN: usize = 8;

pub struct Choice<'a> {
    budget: usize,
    /// What comes before all items.
    preface: String,
    candidates: Vec<Item>,
    chosen: Vec<Chosen>,
    pointers: &'a Pointers,
    secrets: &'a Secrets,
}

struct Chosen {
    candidate: usize,
    /// What is shown in its place, if it is cut short.
    start: Option<Item>,
}

impl<'a> Choice<'a> {
    /// `candidates` has the pinned ones first, and then the best.
    pub fn within(
        budget: usize,
        preface: String,
        candidates: Vec<Item>,
        pointers: &'a Pointers,
        secrets: &'a Secrets,
    ) -> Result<Self> {
        let pinned = candidates.partition_point(|item| item.section == Section::Pinned);
        let all = candidates.len();
        let mut choice =
            Self { budget, preface, candidates, chosen: Vec::new(), pointers, secrets };
        if !choice.take_all(0..pinned) {
            choice.fill(0..pinned);
        }
        if pinned < all && !choice.take_all(pinned..all) {
            if !choice.take_all(pinned..pinned + 1) {
                choice.take_start(pinned);
            }
            choice.fill(pinned + 1..all);
        }
        if choice.chosen.is_empty() && (all > 0 || !choice.fits()) {
            return Err(choice.too_small());
        }
        Ok(choice)
    }

    pub fn items(&self) -> Vec<Item> {
        arrange(self.shown())
    }

    pub fn text(&self) -> String {
        let mut text = self.preface.clone();
        for section in self.items().chunk_by(|a, b| a.section == b.section) {
            text += section[0].section.heading();
            for items in section.chunk_by(|a, b| a.heading == b.heading) {
                text += &items[0].heading;
                text.extend(items.iter().map(Item::to_string));
            }
        }
        let mut left: Vec<_> = self.candidates.iter().map(Some).collect();
        for whole in self.chosen.iter().filter(|chosen| chosen.start.is_none()) {
            left[whole.candidate] = None;
        }
        text + &self.pointers.ending(left.into_iter().flatten())
    }

    /// Of the text as the caller gets it.
    pub fn size(&self) -> Tokens {
        Tokens::of(&self.secrets.mask(&self.text()))
    }

    fn fits(&self) -> bool {
        self.size().most() <= self.budget
    }

    fn shown(&self) -> impl Iterator<Item = &Item> {
        let chosen = self.chosen.iter();
        chosen.map(|chosen| chosen.start.as_ref().unwrap_or(&self.candidates[chosen.candidate]))
    }

    /// Takes all of them or none. With none left out, the ending is shorter than `fill` expects.
    fn take_all(&mut self, range: Range<usize>) -> bool {
        let bytes: usize =
            self.candidates[range.clone()].iter().map(|item| item.text().len()).sum();
        bytes <= self.budget * BYTES_PER_TOKEN
            && self.take_if_fits(range.map(|candidate| Chosen { candidate, start: None }))
    }

    /// Part of the best match is worth more than lesser ones in full.
    fn take_start(&mut self, candidate: usize) {
        let item = self.candidates[candidate].clone();
        // Half a usage line would mislead.
        let mut bytes = if item.section == Section::Tools { 0 } else { item.text().len() * 3 / 4 };
        while bytes >= MIN_START_BYTES
            && !self.take_if_fits([Chosen { candidate, start: Some(item.start(bytes)) }])
        {
            bytes = bytes * 3 / 4;
        }
    }

    fn take_if_fits(&mut self, more: impl IntoIterator<Item = Chosen>) -> bool {
        let before = self.chosen.len();
        self.chosen.extend(more);
        let fits = self.fits();
        if !fits {
            self.chosen.truncate(before);
        }
        fits
    }

    /// Takes each in turn that there is room for.
    fn fill(&mut self, range: Range<usize>) {
        let mut size = self.size();
        let mut misfits = 0;
        for candidate in range {
            let grown = size + self.cost(&self.candidates[candidate]);
            if grown.most() <= self.budget {
                self.chosen.push(Chosen { candidate, start: None });
                size = grown;
            } else if misfits == MAX_MISFITS {
                break;
            } else {
                misfits += 1;
            }
        }
        while !self.fits() && self.chosen.pop().is_some() {}
    }

    fn cost(&self, item: &Item) -> Tokens {
        let text = match self.shown().filter(|shown| shown.section == item.section).last() {
            _ if self.shown().any(|shown| shown.is_beside(item)) => item.continuation(),
            Some(last) if last.heading == item.heading => item.to_string(),
            Some(_) => format!("{}{item}", item.heading),
            None => format!("{}{}{item}", item.section.heading(), item.heading),
        };
        Tokens::of(&text)
    }

    fn too_small(mut self) -> Error {
        self.chosen.extend(self.candidates.first().map(|_| Chosen { candidate: 0, start: None }));
        let enough = self.size().most().next_multiple_of(50);
        Error::invalid(format!(
            "a budget of {} is too small to hold anything; try --budget {enough}",
            self.budget
        ))
    }
}
