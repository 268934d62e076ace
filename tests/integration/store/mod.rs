//! Files in `memory` and `pad`, and the database that holds them.

mod backup;
mod crash;
mod database;
mod facts;
mod fleet;
mod fleet_faults;
mod fleet_setup;
mod locks;
mod merging;
mod programs;
mod purge;
mod quotas;
mod released;
mod sharing;
mod symlinks;
mod versions;
