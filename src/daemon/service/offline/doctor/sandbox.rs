//! What `run`, `exec` and `mcp` need. If a whole sandbox fails, its parts are tried for the cause.

use std::process::Command;

use super::report::{Finding, Report};
use super::{TRIAL_TIMEOUT, within};
use ctxfs_core::error::{Error, Result};
use ctxfs_sandbox::confinement::{find_bubblewrap, trial};

pub fn check(report: &mut Report) -> Result<()> {
    let (bubblewrap, namespaces, confined) = report.while_checking("the sandbox", || {
        let confined = within(TRIAL_TIMEOUT, trial::confine);
        let namespaces =
            if confined.is_ok() { Ok(()) } else { within(TRIAL_TIMEOUT, trial::namespaces) };
        (within(TRIAL_TIMEOUT, bubblewrap), namespaces, confined)
    });
    let sandbox = match confined {
        Ok(None) => Finding::ok("a command ran in one"),
        Ok(Some(why)) => Finding::warning(
            format_args!("no program can be recorded or banned: {why}"),
            "Run ctxfs outside that supervisor",
        ),
        Err(_) if bubblewrap.is_err() => Finding::skipped("needs bubblewrap"),
        Err(_) if namespaces.is_err() => Finding::skipped("needs namespaces"),
        Err(error) => fault(error),
    };
    report.add("bubblewrap", bubblewrap.map_or_else(fault, Finding::ok))?;
    let can_make = |()| Finding::ok("this user can make them");
    report.add("namespaces", namespaces.map_or_else(fault, can_make))?;
    report.add("sandbox", sandbox)
}

fn fault(error: Error) -> Finding {
    Finding::explained_fault(error, "See what the sandbox needs in docs/guide/getting-started.md")
}

/// Its place and version.
fn bubblewrap() -> Result<String> {
    let program = find_bubblewrap()?;
    let output = Command::new(program).arg("--version").env_clear().output().ok();
    let output = output.filter(|output| output.status.success()).ok_or_else(|| {
        Error::io(format!("{program} does not run"))
            .with_advice("Run `sudo apt install --reinstall bubblewrap`")
    })?;
    Ok(format!("{program} ({})", String::from_utf8_lossy(&output.stdout).trim()))
}
