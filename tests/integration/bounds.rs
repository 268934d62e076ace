//! Input past a limit.
