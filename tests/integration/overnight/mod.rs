//! The morning after: seeing what runs did, deciding, and undoing.

mod cost;
mod decide;
mod replay;
mod review;
mod runs;
mod tasks;
mod undo;
