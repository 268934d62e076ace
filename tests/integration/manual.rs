//! The examples in the README and the docs.
