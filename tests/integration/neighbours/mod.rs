//! One agent's excess, or one source's failure, costs nobody else.

mod costs;
mod full_disk;
mod interruptions;
mod past;
mod shares;
mod sources;
mod thinning;

use std::time::{Duration, Instant};

use crate::support::Project;

/// The one number that a query of the project's store gives.
#[track_caller]
fn number(project: &Project, query: &str) -> u64 {
    let text = match &project.database {
        Some(url) => ctxfs_testing::cluster::sql(url, &query.replace("FROM ", "FROM ctxfs.")),
        None => project
            .sh(&format!("sqlite3 -cmd '.timeout 9000' data/store.db \"{query}\""))
            .ok()
            .stdout
            .clone(),
    };
    text.trim().parse().unwrap()
}

fn content_bytes(project: &Project) -> u64 {
    number(project, "SELECT COALESCE(SUM(length(data)), 0) FROM pieces")
}

fn time_of<T>(work: impl FnOnce() -> T) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}
