//! `run --tasks`: a folder of task files, each in a run of its own.
