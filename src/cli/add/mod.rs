//! `add`

use super::project::Project;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub struct AddArguments {}

pub fn add(_: &Project, _: AddArguments) -> Result<()> {
    Err(Error::plain(libc::ENOSYS))
}
