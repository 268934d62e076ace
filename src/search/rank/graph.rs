//! One hop: a passage is lifted part of the way to a better one that it is joined to.
//!
//! Adding the neighbour's score instead would favour whatever has neighbours.

use std::mem::take;
use std::time::Duration;

use super::{Scored, best};
use crate::links::{self, Link};
use crate::scope::File;
use crate::{Key, Scope};

/// How much of the way a passage is lifted.
const NEXT: f32 = 0.5;
const NEXT_BUT_ONE: f32 = 0.4;
const LINKED: f32 = 0.5;
/// What follows a question tends to answer it, in few of its words.
const ANSWER: f32 = 0.9;

/// What a word counts for in the passages around the one that has it.
const LENT: f32 = 0.5;
/// Memories further apart than this were not written one after another.
const LONGEST_GAP: Duration = Duration::from_secs(30 * 60);
/// Links are followed from and to this many of the best passages.
const SEEDS: usize = 10;

pub struct Graph<'a> {
    pub scope: &'a Scope,
    /// The scope's passages, in reading order.
    steps: Vec<Step>,
}

struct Step {
    passage: usize,
    follows_on: bool,
    has_question: bool,
}

impl<'a> Graph<'a> {
    pub fn new(scope: &'a Scope) -> Self {
        let mut steps = Vec::with_capacity(scope.includes.len());
        for (start, part) in scope.numbered_parts() {
            let key = &part.collection.key;
            let snapshot = &part.snapshot;
            let order: Vec<_> = match key {
                Key::Memory(_) | Key::Shared(_) | Key::Copy { .. } => snapshot.by_time().into(),
                Key::Knowledge(_) => (0..snapshot.documents.len()).collect(),
                Key::Tools { .. } | Key::History(_) => continue,
            };
            let mut last_written = None;
            for file in order.into_iter().filter_map(|number| scope.file((start, part), number)) {
                let mut follows_on = key.is_memory() && {
                    let written = snapshot.documents[file.number].written_ns;
                    let gap = last_written.replace(written).map(|last| written - last);
                    gap.is_some_and(|gap| Duration::from_nanos(gap) <= LONGEST_GAP)
                };
                for passage in file.passages() {
                    let has_question = snapshot.rows[passage - start].asks > 0;
                    steps.push(Step { passage, follows_on, has_question });
                    follows_on = true;
                }
            }
        }
        Self { scope, steps }
    }

    /// Lends the matches of one term to the two passages on each side, since a passage often leaves
    /// to those what it is about. A passage that has the term already gains nothing by a repeat.
    pub fn lender(&self) -> impl FnMut(&mut Vec<Scored>) {
        let mut around = vec![0..0; self.scope.includes.len()];
        let mut start = 0;
        for run in self.steps.chunk_by(|_, step| step.follows_on) {
            let end = start + run.len() as u32;
            for (at, step) in (start..).zip(run) {
                around[step.passage] = at.saturating_sub(2).max(start)..end.min(at + 3);
            }
            start = end;
        }
        let mut most = vec![0.0_f32; around.len()];
        move |matches| {
            matches.iter().for_each(|&(passage, score)| most[passage] = score);
            for at in 0..matches.len() {
                let (lender, score) = matches[at];
                for passage in around[lender].clone().map(|it| self.steps[it as usize].passage) {
                    matches.extend((most[passage] == 0.0).then_some((passage, 0.0)));
                    most[passage] = most[passage].max(LENT * score);
                }
            }
            matches.iter_mut().for_each(|(passage, score)| *score = take(&mut most[*passage]));
        }
    }

    pub fn hop(&self, scores: &[f32]) -> Vec<f32> {
        let mut lifted = scores.to_vec();
        let mut lift = |from: usize, to: usize, share: f32| {
            lifted[to] = lifted[to].max(scores[to] + share * (scores[from] - scores[to]));
        };
        for run in self.steps.chunk_by(|_, step| step.follows_on) {
            for [a, b] in run.array_windows() {
                lift(a.passage, b.passage, if a.has_question { ANSWER } else { NEXT });
                lift(b.passage, a.passage, NEXT);
            }
            for [a, _, c] in run.array_windows() {
                lift(a.passage, c.passage, NEXT_BUT_ONE);
                lift(c.passage, a.passage, NEXT_BUT_ONE);
            }
        }
        for (seed, _) in best(scores, SEEDS) {
            let file = self.scope.document_of(seed);
            let links = links_of(file).iter().filter(|link| holder(file, link) == seed);
            for target in links.filter_map(|link| self.follow(file, link)) {
                let fittest =
                    target.passages().rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
                fittest.into_iter().for_each(|passage| lift(seed, passage, LINKED));
            }
            self.linking_to(file).into_iter().for_each(|passage| lift(seed, passage, LINKED));
        }
        lifted
    }

    fn follow(&self, from: File, link: &Link) -> Option<File<'a>> {
        let paths = link.paths(&from.path(), &from.part.home, &self.scope.mount);
        let exact = paths.iter().find_map(|path| self.scope.file_at(path));
        exact.or_else(|| {
            let stem = links::stem(&link.target);
            let parts = self.scope.numbered_parts().filter(|_| link.is_wiki);
            let namesakes = parts.flat_map(|part| {
                let numbers = part.1.snapshot.with_stem(&stem).iter();
                numbers.filter_map(move |&number| self.scope.file(part, number))
            });
            let distance =
                |file: &File| (file.part.home != from.part.home, file.path().iter().count());
            namesakes.filter(|file| link.names(&file.path())).min_by_key(distance)
        })
    }

    /// The passages that hold a link to the file.
    fn linking_to(&self, target: File) -> Vec<usize> {
        let stem = links::stem(&target.path());
        let mut passages = Vec::new();
        for part in self.scope.numbered_parts() {
            for &(document, number) in part.1.snapshot.links_to_stem(&stem) {
                let Some(file) = self.scope.file(part, document) else { continue };
                let link = &links_of(file)[number];
                if self.follow(file, link).is_some_and(|it| it.passages() == target.passages()) {
                    passages.push(holder(file, link));
                }
            }
        }
        passages
    }
}

fn links_of(file: File<'_>) -> &[Link] {
    &file.part.snapshot.documents[file.number].annotations.links
}

fn holder(file: File, link: &Link) -> usize {
    file.passages().start + link.passage
}
