//! `${cmd:...}`: a program that prints a secret.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::expand::Variables;
use ctxfs_core::encoding::decode;
use ctxfs_core::environment::{INHERITED_VARIABLES, is_for_vaults};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::fingerprint;
use ctxfs_core::process_group::ProcessGroup;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct SecretCommand {
    words: Vec<String>,
    /// The secret goes in a header, which has one line.
    is_for_http: bool,
    inherited: Variables,
    for_vaults: Variables,
}

/// Another `PATH` is no reason to load a source again.
impl PartialEq for SecretCommand {
    fn eq(&self, other: &Self) -> bool {
        self.words == other.words && self.for_vaults == other.for_vaults
    }
}

/// Stands for the secret in the settings.
pub fn placeholder(words: &[String]) -> String {
    format!("<secret-{:016x}>", fingerprint(words))
}

impl SecretCommand {
    pub fn new(words: Vec<String>, is_for_http: bool, variables: &Variables) -> Self {
        let pick = |is_wanted: fn(&str) -> bool| {
            variables.clone().into_iter().filter(|(name, _)| is_wanted(name)).collect()
        };
        let inherited = pick(|name| INHERITED_VARIABLES.contains(&name));
        Self { words, is_for_http, inherited, for_vaults: pick(is_for_vaults) }
    }

    /// An error quotes neither its arguments nor its stderr, since an agent reads it.
    pub async fn run(&self) -> Result<String> {
        let late = |_| format!("gave no answer within {TIMEOUT:?}");
        let secret = tokio::time::timeout(TIMEOUT, self.output()).await.map_err(late).flatten();
        secret.and_then(|bytes| self.secret_in(&bytes)).map_err(|why| {
            Error::io(format!(
                "`{}`, which the config asks for a secret, {why}; the operator has to try it by hand",
                self.words[0].rsplit('/').next().unwrap_or_default()
            ))
        })
    }

    /// It runs in `/`, since the config's folder may be an agent's workspace.
    async fn output(&self) -> Result<Vec<u8>, String> {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).current_dir("/").process_group(0);
        command.env_clear().envs(&self.inherited).envs(&self.for_vaults);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let cannot = |error| format!("cannot be run ({error})");
        let mut child = command.spawn().map_err(cannot)?;
        let mut group = ProcessGroup::of(&child);
        let mut bytes = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).await.map_err(cannot)?;
        }
        if bytes.len() > MAX_BYTES {
            return Err(format!("printed more than {} KiB", MAX_BYTES >> 10));
        }
        let status = child.wait().await.map_err(cannot)?;
        group.release();
        if status.success() { Ok(bytes) } else { Err(format!("failed ({status})")) }
    }

    fn secret_in(&self, bytes: &[u8]) -> Result<String, String> {
        let text = decode(bytes).map_err(|_| "printed no text")?;
        let secret = text.trim_end_matches(['\r', '\n']);
        let is_unfit = |c: char| c == '\0' || self.is_for_http && c.is_ascii_control();
        match secret {
            _ if secret.trim().is_empty() => Err("printed nothing".into()),
            _ if secret.contains(is_unfit) => Err("printed more than the secret's one line".into()),
            _ => Ok(secret.to_owned()),
        }
    }
}
