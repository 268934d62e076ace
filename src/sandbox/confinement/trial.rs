//! Tries what a sandbox needs, one part at a time. It needs no daemon, and leaves nothing behind.

use std::io::{self, Read};

use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use serde::{Deserialize, Serialize};

use super::stage_socket::StageSocket;
use super::{CANNOT_WATCH, Identity, Layout, Program, Sandbox, Spec, Stdio, spec, staging};
use ctxfs_core::error::{Context, Error, Result};

pub const NAME: &str = "sandbox-trial-stage";

#[derive(Serialize, Deserialize)]
enum Trial {
    Namespaces(Identity),
    MountAsRoot,
}

/// Makes a user namespace and mounts in it. AppArmor often allows the one and refuses the other.
pub fn namespaces() -> Result<()> {
    attempt(&Trial::Namespaces(Identity::for_caller()?))
}

/// Mounts FUSE by root's own rights, in a mount namespace that ends at once.
pub fn mount_as_root() -> Result<()> {
    attempt(&Trial::MountAsRoot)
}

fn attempt(trial: &Trial) -> Result<()> {
    Sandbox::spawn_stage(NAME)?.ask(trial, &[]).map(drop)
}

pub(super) fn main(socket: &StageSocket) -> Result<u8> {
    match socket.receive()?.0 {
        Trial::Namespaces(identity) => {
            if identity.is_borrowed {
                identity.enter_namespace()?;
                identity.assume().context(|| "cannot become an unprivileged user")?;
                // Or its id maps would stay root's to write.
                set_dumpable_behavior(DumpableBehavior::Dumpable)?;
            }
            Identity { is_borrowed: false, ..identity }.enter_namespace()?;
            staging::cover_tmp(None)?;
        }
        Trial::MountAsRoot => {
            let root = Identity { uid: 0, gid: 0, is_borrowed: true };
            root.enter_namespace()?;
            staging::mount_view("/tmp", root)?;
        }
    }
    socket.report_ready(&[]).map(|()| 0)
}

/// Runs `true` in a sandbox that has no view. Gives why its programs cannot be watched, if so.
pub fn confine() -> Result<Option<&'static str>> {
    let layout = Layout {
        identity: Identity::for_caller()?,
        has_view: false,
        binds: Vec::new(),
        private: Vec::new(),
        scratch_bytes: None,
    };
    let program = Program {
        command: vec!["true".into()],
        folder: "/".into(),
        variables: spec::variables(Default::default()),
        processes: None,
        memory_bytes: None,
        proxy_port: None,
        needs_watch: false,
    };
    let (stdin, _) = io::pipe()?;
    let (mut output, stdout) = io::pipe()?;
    let streams = [stdin.into(), stdout.try_clone()?.into(), stdout.into()];
    let mut sandbox = Sandbox::spawn()?;
    let is_watched = sandbox.start_bare(Spec { layout, program }, Stdio::Pipes(streams))?;
    let mut said = String::new();
    output.read_to_string(&mut said)?;
    match sandbox.wait()? {
        0 => Ok((!is_watched).then_some(CANNOT_WATCH)),
        code => Err(Error::io(format!("`true` exited with {code} in it: {}", said.trim()))),
    }
}
