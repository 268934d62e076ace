//! The files that a folder leaves out because they hold credentials.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::OFlags;

use super::path::ServedPath;
use super::root::Root;
use ctxfs_config::credential_in;
use ctxfs_config::secret_names::{
    holds_private_key, is_config, is_env_file, is_key_store, is_login_file, is_sample,
    may_hold_secret, reads_like_a_config,
};
use ctxfs_core::encoding::decode;
use ctxfs_core::os::walk::{Step, walk};

const MAX_KEY_BYTES: u64 = 64 << 10;
const MAX_CONFIG_BYTES: u64 = 16 << 20;

impl Root {
    /// If not, the file is served whatever it holds.
    pub fn may_withhold(&self, path: &Path) -> bool {
        self.withheld_by_name(path).is_some() || self.is_config(path) || may_hold_secret(path)
    }

    fn is_config(&self, path: &Path) -> bool {
        is_config(path) || self.settings.configs.iter().any(|config| config == path)
    }

    fn withheld_by_name(&self, path: &Path) -> Option<&'static str> {
        if self.settings.secret_files.iter().any(|file| file == path) {
            Some("a secret file of the config")
        } else if is_env_file(path) && !is_sample(path) {
            Some("a file of variables")
        } else if is_login_file(path) {
            Some("a file of logins")
        } else {
            is_key_store(path).then_some("a private key")
        }
    }
}

/// What the file is, if it is left out. One that cannot be read is served to nobody anyway.
pub fn withheld(file: &ServedPath, size: u64) -> Option<&'static str> {
    let root = &file.root;
    let path = &*file.path;
    let content = |most: u64| {
        let mut bytes = Vec::new();
        let opened =
            (1..=most).contains(&size).then(|| file.open(OFlags::RDONLY | OFlags::NONBLOCK))?;
        File::from(opened.ok()?).take(most).read_to_end(&mut bytes).ok().map(|_| bytes)
    };
    let by_content = || {
        if root.is_config(path) {
            return credential_in(&content(MAX_CONFIG_BYTES)?)
                .map(|_| "a config with a credential");
        }
        let bytes = may_hold_secret(path).then(|| content(MAX_KEY_BYTES))??;
        let text = decode(&bytes).ok()?;
        if reads_like_a_config(&text) && credential_in(&bytes).is_some() {
            return Some("a config with a credential");
        }
        holds_private_key(&text).then_some("a private key")
    };
    let kind = root.withheld_by_name(path).or_else(by_content)?;
    (!root.settings.serve_secrets.iter().any(|pattern| pattern.covers(path))).then_some(kind)
}

/// Every file that would otherwise be served.
pub fn all_withheld(top: &Arc<ServedPath>) -> Vec<(PathBuf, &'static str)> {
    let mut found = Vec::new();
    walk(&top.root.path, |path, kind| {
        if kind.is_dir() {
            return if top.find_below(path).is_ok() { Step::Enter } else { Step::Skip };
        }
        let why = || {
            let folder = top.find_below(path.parent()?).ok()?.served;
            let name = path.file_name()?;
            let size = top.root.path.join(path).symlink_metadata().ok()?.len();
            withheld(&folder.named(name), size)
                .filter(|_| folder.rules().is_ok_and(|it| !it.ignore(name, false)))
        };
        if kind.is_file() && top.root.may_withhold(path) {
            found.extend(why().map(|why| (path.to_owned(), why)));
        }
        Step::Skip
    });
    found.sort();
    found
}
