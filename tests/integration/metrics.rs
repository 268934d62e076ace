//! `state/metrics`.
