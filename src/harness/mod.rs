//! Runs programs for an agent: confined, and connected to the caller's streams and signals.

mod autorun;
pub mod capture;
pub mod changes;
mod checkout;
pub mod run;
pub mod sandbox;
pub mod signals;
pub mod streams;
