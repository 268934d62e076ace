//! Reads all that a config is made from, and starts nothing.

use std::path::Path;

use super::openapi;
use ctxfs_config::{Config, Inputs, Ledger, Proposal, Variables};
use ctxfs_core::error::Result;

/// `ledger`, with the present version of each file that needs a copy and has none. It blocks.
pub fn discover_inputs(
    config: &Path,
    data_dir: &Path,
    ledger: Ledger,
    variables: impl FnOnce(&Config) -> Variables,
) -> Result<Proposal> {
    let inputs = Inputs::proposing(data_dir, ledger);
    let config = Config::load(config, &inputs)?;
    let footprint = config.footprint(&variables(&config));
    // A file that cannot be read fails its source later, and nothing else.
    for schema in &footprint.schemas {
        let _ = inputs.read(schema);
    }
    for description in &footprint.descriptions {
        let _ = openapi::read_files(description, &inputs);
    }
    Ok(inputs.into_proposal())
}
