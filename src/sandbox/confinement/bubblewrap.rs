//! Bubblewrap's command line, and what to do when it fails.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::spec::{Access, HOME, Layout, VIEW};
use super::staging;
use super::system::{self, Part};
use ctxfs_core::error::{Error, Result};

/// The user and group inside. As 0, a nested bubblewrap would fail.
pub const INSIDE_ID: &str = "1000";

/// `PATH` is not searched, as it often names a folder that an agent can write.
const PLACES: [&str; 3] = ["/usr/bin/bwrap", "/usr/local/bin/bwrap", "/bin/bwrap"];

pub fn find() -> Result<&'static str> {
    PLACES.into_iter().find(|place| Path::new(place).is_file()).ok_or_else(|| {
        Error::io("there is no /usr/bin/bwrap")
            .with_advice("Install it: `sudo apt install bubblewrap`")
    })
}

/// The program to run inside is still to be added.
pub fn command(program: &str, layout: &Layout) -> Result<Command> {
    let mut bwrap = Command::new(program);
    bwrap.env_clear();
    bwrap.args(["--unshare-all", "--unshare-user", "--new-session", "--as-pid-1"]);
    bwrap.args(["--cap-drop", "ALL", "--uid", INSIDE_ID, "--gid", INSIDE_ID]);
    bwrap.args(["--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]);
    let own =
        [("etc", "/etc"), ("tmp", "/tmp"), ("shm", "/dev/shm"), ("home", HOME), ("context", VIEW)];
    for (piece, inside) in own {
        bwrap.args(["--bind", &staging::path(piece), inside]);
    }
    for part in system::parts(&layout.private)? {
        match part {
            Part::Bind(path) => bwrap.arg("--ro-bind-try").args([&path, &path]),
            Part::Symlink { path, target } => bwrap.arg("--symlink").args([target, path]),
        };
    }
    for (index, bind) in layout.binds.iter().enumerate() {
        let option = if bind.access == Access::Read { "--ro-bind" } else { "--bind" };
        bwrap.arg(option).arg(staging::path(index)).arg(&bind.inside);
    }
    bwrap.args(["--remount-ro", "/etc", "--remount-ro", "/dev", "--remount-ro", "/", "--"]);
    Ok(bwrap)
}

/// Adds the fix to what bubblewrap said. The stages give their own.
pub fn explain(said: &str) -> Error {
    let advice = match said.strip_prefix("bwrap: ") {
        None if said.is_empty() => return Error::io("the sandbox ended while it was being set up"),
        None => return Error::io(said),
        Some(why) if why.contains("mount proc") => {
            "Docker needs `--security-opt systempaths=unconfined` for a new /proc".to_owned()
        }
        Some(why) if why.contains("execvp") => {
            "Let every user run the ctxfs program: `chmod a+rx` it".to_owned()
        }
        Some(why) if ["namespace", "uid map", "loopback"].iter().any(|word| why.contains(word)) => {
            namespace_advice()
        }
        Some(_) => "Check the folders that `sandbox` grants".to_owned(),
    };
    Error::io(said.trim_end_matches('.')).with_advice(advice)
}

pub fn namespace_advice() -> String {
    let is = |setting: &str, value: &str| {
        let path = format!("/proc/sys/{}", setting.replace('.', "/"));
        fs::read_to_string(path).is_ok_and(|text| text.trim() == value)
    };
    if is("kernel.apparmor_restrict_unprivileged_userns", "1") {
        let program = std::env::current_exe().unwrap_or_default();
        return format!(
            "AppArmor restricts user namespaces. Write `abi <abi/4.0>, profile ctxfs \"{}\" \
             flags=(unconfined) {{ userns, }}` to /etc/apparmor.d/ctxfs, and run \
             `sudo apparmor_parser -r /etc/apparmor.d/ctxfs`",
            program.display()
        );
    }
    let switches = [("user.max_user_namespaces", 15000), ("kernel.unprivileged_userns_clone", 1)];
    match switches.into_iter().find(|(setting, _)| is(setting, "0")) {
        Some((setting, on)) => format!("User namespaces are off: run `sudo sysctl {setting}={on}`"),
        None => "The sandbox needs user namespaces; give Docker `--cap-add SYS_ADMIN \
                 --security-opt seccomp=unconfined --security-opt apparmor=unconfined`"
            .to_owned(),
    }
}
