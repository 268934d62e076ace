//! What time does to a ranking: a date in the query, and the newer of two like memories.

use jiff::tz::TimeZone;

use super::Scored;
use super::likeness::{Likeness, Sample};
use crate::Scope;
use crate::dates::Periods;
use crate::vectors::Table;
use ctxfs_core::error::Result;

/// How much more a passage from the time that is asked about counts.
const DATE_FACTOR: f32 = 0.5;
/// So many of the best are compared with each other.
const COMPARED: usize = 30;

/// How well a passage's own date, its file's, or the day on which a memory was written fits.
fn fit(scope: &Scope, periods: &Periods, passage: usize) -> f32 {
    let (span, annotations) = (scope.span(passage), scope.document_of(passage).annotations());
    let written =
        annotations.origin.as_ref().map(|it| TimeZone::UTC.to_datetime(it.written).date());
    let dates = [span.date, annotations.date, written];
    dates.into_iter().flatten().map(|date| periods.fit(date)).fold(0.0, f32::max)
}

pub fn favour_dates(scope: &Scope, periods: &Periods, scores: &mut [f32]) {
    if periods.is_empty() {
        return;
    }
    let mut most = 1.0_f32;
    for (passage, score) in scores.iter_mut().enumerate().filter(|(_, score)| **score > 0.0) {
        *score *= 1.0 + DATE_FACTOR * fit(scope, periods, passage);
        most = most.max(*score);
    }
    scores.iter_mut().for_each(|score| *score /= most);
}

/// Moves each memory in front of the older ones that say nearly the same, unless those fit the
/// query in a way that it does not. The scores keep their places. Gives those older ones.
pub fn put_newer_first(
    scope: &Scope,
    terms: &[String],
    periods: &Periods,
    table: Option<&Table>,
    best: &mut [Scored],
) -> Result<Vec<usize>> {
    let mut memories = Vec::new();
    for &(passage, _) in best.iter().take(COMPARED) {
        let file = scope.document_of(passage);
        let Some(origin) = &file.annotations().origin else { continue };
        memories.push((
            passage,
            file.passages().start,
            origin.written,
            Sample::of(scope, passage, table)?,
        ));
    }
    memories.sort_by_key(|(_, _, written, _)| std::cmp::Reverse(*written));
    let mut order: Vec<_> = best.iter().map(|(passage, _)| *passage).collect();
    let mut superseded = Vec::new();
    // The oldest pairs first, so that the newest of all ends up in front.
    for (at, (new, new_file, _, new_sample)) in memories.iter().enumerate().rev() {
        for (old, old_file, _, old_sample) in &memories[at + 1..] {
            let loses_term = || terms.iter().any(|it| old_sample.has(it) && !new_sample.has(it));
            if old_file == new_file || !Likeness::of(old_sample, new_sample).is_nearly_same() {
                continue;
            }
            superseded.push(*old);
            let place = |passage| order.iter().position(|it| it == passage).unwrap_or_default();
            let (to, from) = (place(old), place(new));
            if to < from && !loses_term() && fit(scope, periods, *old) <= fit(scope, periods, *new)
            {
                order[to..=from].rotate_right(1);
            }
        }
    }
    best.iter_mut().zip(order).for_each(|(scored, passage)| scored.0 = passage);
    Ok(superseded)
}
