//! Confines a program, and carries out a run from the caller's side.
//!
//! `confinement` builds the sandbox with bubblewrap. `run` asks the daemon for a view, passes on
//! the caller's streams and signals, makes and gathers a checkout, and reports the end. `review`
//! holds what a run has written to an overlay, and applies it.

mod autorun;
pub mod capture;
pub mod changes;
mod checkout;
pub mod confinement;
pub mod held;
mod removal;
pub mod review;
pub mod run;
pub mod signals;
mod streams;
