//! Runs programs for an agent: confined, and connected to the caller's streams and signals.

pub mod autorun;
pub mod capture;
pub mod changes;
pub mod checkout;
pub mod sandbox;
pub mod signals;
pub mod streams;
