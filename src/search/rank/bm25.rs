//! tantivy's BM25, with statistics from the scope alone, so that no score tells of a hidden file.

use tantivy::fieldnorm::FieldNormReader;
use tantivy::query::Bm25Weight;

use super::Scored;
use crate::Scope;
use crate::text_index::Zone;
use ctxfs_core::error::Result;

/// For each passage. The best has 1, and one without any of the terms 0.
pub fn scores(scope: &Scope, zone: Zone, terms: &[String]) -> Result<Vec<f32>> {
    scores_with(scope, zone, terms, |_| {})
}

/// `spread` may change which passages have a term, and how much, before the terms are added up.
pub fn scores_with(
    scope: &Scope,
    zone: Zone,
    terms: &[String],
    mut spread: impl FnMut(&mut Vec<Scored>),
) -> Result<Vec<f32>> {
    let mut passages = 0;
    let mut words = 0;
    for (_, row) in scope.numbered_parts().flat_map(|part| scope.passages(part)) {
        passages += 1;
        words += u64::from(FieldNormReader::id_to_fieldnorm(row.lengths[zone as usize]));
    }
    let mut scores = vec![0.0; scope.includes.len()];
    let mut matches = Vec::new();
    for term in terms {
        for (start, part) in scope.numbered_parts() {
            part.checked(part.snapshot.occurrences(zone, term, |row, times| {
                if scope.includes[start + row] {
                    let length = part.snapshot.rows[row].lengths[zone as usize];
                    matches.push((start + row, length, times));
                }
            }))?;
        }
        let mean_length = words as f32 / passages as f32;
        let weight =
            Bm25Weight::for_one_term_without_explain(matches.len() as u64, passages, mean_length);
        let score = |(passage, length, times)| (passage, weight.score(length, times));
        let mut scored = matches.drain(..).map(score).collect();
        spread(&mut scored);
        for (passage, score) in scored {
            scores[passage] += score;
        }
    }
    let best = scores.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    scores.iter_mut().for_each(|score| *score /= best);
    Ok(scores)
}
