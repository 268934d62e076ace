//! `schema`: the config's JSON Schema, from which editors complete it.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use super::output;
use ctxfs_core::error::Result;

pub const FILE: &str = "ctxfs.schema.json";
const SCHEMA: &[u8] = include_bytes!("../../schemas/config.schema.json");

pub fn print() -> Result<()> {
    output::write(SCHEMA)
}

/// A file that is there already stays. The config works without one, so a failure is only told.
pub fn write_beside(config: &Path) {
    let path = config.with_file_name(FILE);
    if let Err(error) = File::create_new(&path).and_then(|mut file| file.write_all(SCHEMA))
        && error.kind() != ErrorKind::AlreadyExists
    {
        output::complain(format_args!("cannot write {} for editors: {error}", path.display()));
    }
}
