//! The one way to read a config, an import or a description. Where an agent could have changed
//! such a file, it gives the copy that the operator accepted.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::Variables;
use super::accepted::Ledger;
use super::files::{Input, text_of};
use ctxfs_core::error::{Cause, Error, Result};

#[derive(Default)]
pub struct Inputs {
    data_dir: PathBuf,
    ledger: Ledger,
    /// If set, a file without an accepted copy is read as it is now, and noted here.
    proposal: Option<Mutex<Proposal>>,
    /// The environment of the command that it reads for, if that is another process.
    callers: Option<Variables>,
}

/// A ledger that is not yet in force.
#[derive(Clone, Default)]
pub struct Proposal {
    pub ledger: Ledger,
    /// The new versions, by hash.
    pub contents: BTreeMap<String, Vec<u8>>,
}

impl Inputs {
    pub fn accepted(data_dir: &Path) -> Result<Self> {
        Ok(Self::new(data_dir, Ledger::read(data_dir)?))
    }

    fn new(data_dir: &Path, ledger: Ledger) -> Self {
        Self { data_dir: data_dir.to_owned(), ledger, proposal: None, callers: None }
    }

    pub fn for_caller_with(self, variables: Variables) -> Self {
        Self { callers: Some(variables), ..self }
    }

    pub fn folder_named_by(&self, variable: &str) -> Option<PathBuf> {
        let value = match &self.callers {
            Some(variables) => variables.get(variable).map(PathBuf::from),
            None => env::var_os(variable).map(PathBuf::from),
        };
        value.filter(|it| !it.as_os_str().is_empty())
    }

    /// Adds to `ledger` whatever is read and has no copy there. Nothing may be run from it.
    pub fn proposing(data_dir: &Path, ledger: Ledger) -> Self {
        let proposal = Proposal { ledger: ledger.clone(), contents: BTreeMap::new() };
        Self { proposal: Some(proposal.into()), ..Self::new(data_dir, ledger) }
    }

    pub fn into_proposal(self) -> Proposal {
        self.proposal.map(Mutex::into_inner).unwrap_or_default()
    }

    pub fn read(&self, path: &Path) -> Result<Input> {
        if let Some(version) = self.ledger.files.get(path) {
            let version = version.as_ref().ok_or(Error::not_found())?;
            return Ok(Input {
                bytes: version.content(&self.data_dir)?,
                real: version.real.clone(),
            });
        }
        let Some(folder) = self.ledger.entry(path) else { return Input::present(path) };
        let Some(proposal) = &self.proposal else {
            let message = format!(
                "it lies in {}, which an agent could write, and is not accepted yet; run \
                 `ctxfs reload --accept`",
                folder.display()
            );
            return Err(Error::denied(message).because(Cause::NotAccepted));
        };
        let mut proposal = proposal.lock();
        let Proposal { ledger, contents } = &mut *proposal;
        // A second reading gives the same bytes, so that what is checked is what is shown.
        if let Some(version) = ledger.version(path) {
            let bytes = contents.get(&version.sha256).cloned().unwrap_or_default();
            return Ok(Input { bytes, real: version.real.clone() });
        }
        let input = Input::present(path);
        let version = input.as_ref().ok().map(Input::version);
        if let (Ok(input), Some(version)) = (&input, &version) {
            contents.insert(version.sha256.clone(), input.bytes.clone());
        }
        ledger.files.insert(path.to_owned(), version);
        input
    }

    /// A config or an import.
    pub(super) fn text(&self, path: &Path) -> Result<String> {
        text_of(&self.read(path)?.bytes)
    }

    /// The files that are no longer as they were accepted.
    pub fn changed(&self) -> Vec<&Path> {
        let now = |path| Input::present(path).ok().map(|input| input.version());
        let changed = self.ledger.files.iter().filter(|(path, version)| now(path) != **version);
        changed.map(|(path, _)| &**path).collect()
    }
}
