//! Runs the property tests. `docs/internals/testing.md` says how to make a long fuzz of them.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};

/// Tries `property` on the same values in every run, and reports the smallest that fails it.
/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` choose others.
#[track_caller]
pub fn for_all<S: Strategy>(values: S, property: impl Fn(S::Value)) {
    let usual =
        Config { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(contextualize_config(usual)).run(&values, |value| {
        property(value);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}

/// Text that is mostly made of `pieces`, since random characters seldom spell any syntax.
pub fn text_of(pieces: &'static [&'static str]) -> impl Strategy<Value = String> + Clone {
    let piece = prop_oneof![
        8 => select(pieces).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}
