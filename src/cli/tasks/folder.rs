//! Which files of a folder are tasks.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;

use crate::cli::output;
use crate::cli::run::{decode_task, read_bounded};
use ctxfs_config::Ledger;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::wording::{is_among, spelt_out};

const BACKUP_ENDINGS: &str = "bak orig rej save swp tmp";
const LITTER: &str = "thumbs.db desktop.ini";

pub struct Task {
    pub name: OsString,
    /// As the file had them when the batch began.
    pub bytes: Vec<u8>,
    pub text: String,
}

impl Task {
    pub fn shown_name(&self) -> String {
        spelt_out(&self.name.to_string_lossy())
    }
}

/// In the order of their names. One that cannot be read fails them all, before any has run.
pub fn read(folder: &Path, ledger: &Ledger) -> Result<Vec<Task>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort();
    let mut tasks = Vec::new();
    for name in names {
        let shown = spelt_out(&name.to_string_lossy());
        if is_left_out(&name.to_string_lossy()) {
            if !shown.starts_with('.') {
                output::complain(format_args!(
                    "{shown} is named like an editor's leftover, and so no task"
                ));
            }
            continue;
        }
        // A symlink that an agent has planted must not get a file of the host read to it.
        let path = ledger.resolve(&folder.join(&name)).context(|| &shown)?;
        if path.is_dir() {
            output::complain(format_args!("{shown} is a folder, and so no task"));
            continue;
        }
        let (bytes, text) = read_one(&path).context(|| &shown)?;
        tasks.push(Task { name, bytes, text });
    }
    if tasks.is_empty() {
        return Err(Error::invalid("it has no task; put a text file in it for each"));
    }
    Ok(tasks)
}

fn read_one(path: &Path) -> Result<(Vec<u8>, String)> {
    if !path.metadata()?.is_file() {
        return Err(Error::invalid("it is no regular file; move it out"));
    }
    let bytes = read_bounded(File::open(path)?)?;
    let text = decode_task(&bytes).map_err(|error| error.with_advice("Move it out"))?;
    if text.trim().is_empty() {
        return Err(Error::invalid("it is empty; write the task, or remove the file"));
    }
    Ok((bytes, text))
}

/// Hidden files, and what editors and file managers leave.
fn is_left_out(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with('.')
        || name.starts_with("~$")
        || name.ends_with('~')
        || name.ends_with("zone.identifier")
        || name.starts_with('#') && name.ends_with('#')
        || name.rsplit_once('.').is_some_and(|(_, ending)| is_among(ending, BACKUP_ENDINGS))
        || is_among(&name, LITTER)
}
