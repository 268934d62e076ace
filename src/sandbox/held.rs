//! The locks on what a run leaves for a person, and the kept clones among that.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::removal::remove;
use crate::review::REVIEWS;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::run::{CHECKOUTS, CLONE};

/// Long enough for a run that has just ended to let go.
const PATIENCE: Duration = Duration::from_secs(2);

/// Holds a run's clone, and its bundle.
pub fn checkout_folder(data_dir: &Path, agent: &str, run: &str) -> PathBuf {
    data_dir.join(CHECKOUTS).join(agent).join(run)
}

/// The runs that have a review or a clone on this host, live ones too.
pub fn runs(data_dir: &Path) -> Vec<String> {
    let inside = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let agents = [CHECKOUTS, REVIEWS].into_iter().flat_map(|kind| inside(data_dir.join(kind)));
    agents
        .flat_map(|agent| inside(agent.path()))
        .filter_map(|run| run.file_name().into_string().ok())
        .collect()
}

pub fn discard_checkout(folder: &Path, record: impl FnOnce() -> Result<()>) -> Result<()> {
    let _alone = lock(folder)?;
    record()?;
    remove(folder)
}

/// If `workspace` is a run's clone, it cannot be discarded while the result lives.
pub(crate) fn keep_clone(data_dir: &Path, workspace: &Path) -> Result<Option<File>> {
    let is_clone = workspace.starts_with(data_dir.join(CHECKOUTS)) && workspace.ends_with(CLONE);
    let Some(folder) = workspace.parent().filter(|_| is_clone) else { return Ok(None) };
    let lock = File::open(folder)?;
    lock.lock_shared()?;
    Ok(Some(lock))
}

pub(crate) fn lock(folder: &Path) -> Result<File> {
    let file = File::open(folder).context(|| format!("cannot open {}", folder.display()))?;
    let began = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) if folder.exists() => return Ok(file),
            Ok(()) => return Err(Error::invalid("its work has just been applied or discarded")),
            Err(TryLockError::WouldBlock) if began.elapsed() < PATIENCE => {
                sleep(Duration::from_millis(20));
            }
            Err(TryLockError::WouldBlock) => {
                let why =
                    "a run or another command is using that work; try again when it has ended";
                return Err(Error::new(libc::EBUSY, why));
            }
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
}
