//! Two agents make random changes to a space, between sweeps and restarts, and a [`Model`] says
//! what each should give. `CTXFS_SEED=N` runs one seed; `CTXFS_SEED=A..B` runs many.

mod ledger;
mod model;
mod world;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use self::world::World;
use ctxfs_config::Database;
use ctxfs_core::event::Feed;
use ctxfs_store::{SpaceName, Store};
use ctxfs_testing::cluster::{Cluster, new_database};

const STEPS: usize = 400;

fn seeds() -> std::ops::Range<u64> {
    let asked = std::env::var("CTXFS_SEED").unwrap_or("0..4".into());
    let number = |text: &str| text.parse().expect("CTXFS_SEED is N or A..B");
    match asked.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&asked)..number(&asked) + 1,
    }
}

/// `open` gives the same store each time that it is given the same folder.
fn check_engine(mut open: impl FnMut(&Path) -> Arc<Store>) {
    for seed in seeds() {
        // Only without versions does a sweep free all that it can.
        for space in [SpaceName::Shared("team".into()), SpaceName::Pad("ann".into())] {
            println!("CTXFS_SEED={seed}, in {space}");
            let dir = tempfile::tempdir().unwrap();
            let mut world = World::new(open(dir.path()), space, seed);
            for step in 1..=STEPS {
                world.step();
                if step % 10 == 0 {
                    world.compare();
                }
                if step % 90 == 0 {
                    world = world.restart(|| open(dir.path()));
                }
            }
        }
    }
}

#[test]
fn sqlite_does_what_the_model_does() {
    check_engine(|dir| Store::open(dir, None, Feed::default()).unwrap());
}

#[test]
fn postgres_does_what_the_model_does() {
    let cluster = Cluster::start();
    let mut urls = HashMap::new();
    check_engine(|dir| {
        let url = urls.entry(dir.to_owned()).or_insert_with(|| new_database(&cluster.url));
        Store::open(dir, Some(&Database::parse(url, dir).unwrap()), Feed::default()).unwrap()
    });
}
