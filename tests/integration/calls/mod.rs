//! The path of a call, whatever its source: flags, help, inspection, timeouts and bad input.

mod actions;
mod bounds;
mod browsing;
mod commands;
mod finding;
mod help;
mod hostile;
mod inspect;
mod nested;
mod repeats;
mod slow_calls;
mod sql;
