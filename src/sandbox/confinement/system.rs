//! The parts of the host's system that every sandbox gets, read-only.

use std::fs;
use std::path::{Path, PathBuf};

use ctxfs_core::error::{Context, Result};

/// `/etc` also holds credentials and accounts, so only what programs need of it is named.
const ALLOWED: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc/alternatives",
    "/etc/ca-certificates/extracted",
    "/etc/crypto-policies",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/os-release",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
];

#[derive(Debug, PartialEq)]
pub enum Part {
    Bind(PathBuf),
    Symlink { path: PathBuf, target: PathBuf },
}

pub fn parts(private: &[PathBuf]) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for path in ALLOWED {
        add(Path::new(path), private, &mut parts)?;
    }
    Ok(parts)
}

/// A folder that holds something private is given entry by entry. A mask would not hold.
fn add(path: &Path, private: &[PathBuf], parts: &mut Vec<Part>) -> Result<()> {
    let Ok(status) = path.symlink_metadata() else { return Ok(()) };
    if status.is_symlink() {
        parts.push(Part::Symlink { path: path.to_owned(), target: fs::read_link(path)? });
    } else if !private.iter().any(|private| private.starts_with(path)) {
        parts.push(Part::Bind(path.to_owned()));
    } else if !private.iter().any(|private| private == path) {
        for entry in fs::read_dir(path).context(|| format!("cannot list {}", path.display()))? {
            add(&entry?.path(), private, parts)?;
        }
    }
    Ok(())
}
