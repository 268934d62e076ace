//! `doctor`

use super::project::Project;
use crate::error::{Error, Result};

pub fn doctor(_: &Project) -> Result<std::process::ExitCode> {
    Err(Error::plain(libc::ENOSYS))
}
