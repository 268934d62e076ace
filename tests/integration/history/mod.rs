//! The history: its records, and how they are read, verified and redacted.

mod commands;
mod learning;
mod records;
mod redact;
mod verify;
