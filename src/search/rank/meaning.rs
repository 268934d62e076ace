//! How close each passage's embedding is to the query's.

use std::num::NonZero;
use std::thread;

use crate::Scope;
use crate::vector::Vector;
use crate::vectors::Table;

/// The scan waits for memory most of the time, so from this many vectors on it is shared out.
const VECTORS_PER_THREAD: usize = 20_000;

/// For each passage that has a vector, and how many others are still to get one.
pub fn cosines(scope: &Scope, table: &Table, asked: &Vector) -> (Vec<(u32, f32)>, usize) {
    let parts = scope.numbered_parts().filter(|(_, part)| part.collection.key.is_eager());
    let passages = parts.flat_map(|part| scope.passages(part));
    let mut gists = Vec::with_capacity(scope.includes.len());
    gists.extend(passages.map(|(it, row)| (it as u32, row.gist)));
    let scan = |gists: &[(u32, u64)]| {
        let mut cosines = Vec::with_capacity(gists.len());
        // Looking many up before reading any lets their waits overlap.
        for gists in gists.chunks(64) {
            let found: Vec<_> =
                gists.iter().filter_map(|(it, gist)| Some((*it, table.get(gist)?))).collect();
            cosines.extend(found.into_iter().map(|(it, vector)| (it, vector.cosine(asked))));
        }
        cosines
    };
    let cosines = match gists.len() / VECTORS_PER_THREAD {
        0 | 1 => scan(&gists),
        wanted => thread::scope(|threads| {
            let count = wanted.min(thread::available_parallelism().map_or(1, NonZero::get));
            let shares = gists.chunks(gists.len().div_ceil(count));
            let scans: Vec<_> = shares.map(|share| threads.spawn(|| scan(share))).collect();
            scans.into_iter().flat_map(|scan| scan.join().unwrap_or_default()).collect()
        }),
    };
    let waiting = gists.len() - cosines.len();
    (cosines, waiting)
}
