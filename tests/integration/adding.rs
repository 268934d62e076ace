//! `init` and `add`.
