//! The operator's commands, and the life of the daemon that they start.

mod adding;
mod commands;
mod demo;
mod doctor;
mod life_cycle;
mod log;
mod metrics;
mod ordinary_user;
mod recipes;
mod terminals;
mod transcript;
