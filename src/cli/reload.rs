//! `reload`, and the acceptance of files that an agent could have changed.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::{Duration, Instant};

use super::output;
use super::terminal::client;
use ctxfs_config::{Input, Inputs, Ledger, Proposal};
use ctxfs_core::diff;
use ctxfs_core::encoding::decode_lossy;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::{count, spelt_out};
use ctxfs_daemon::offline::propose_inputs;
use ctxfs_protocol::{Project, Reload, Reloaded};

/// After this, a difference is still complete, but longer than it need be.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

pub fn reload(project: &Project, accept: bool) -> Result<()> {
    let old = Ledger::read(&project.data)?;
    if old.folders.is_empty() {
        return apply(project).and_then(report);
    }
    let blank = Ledger { folders: old.folders.clone(), files: BTreeMap::new() };
    let Proposal { ledger: new, contents } = propose_inputs(project, blank)
        .or_else(|error| show_changes(project, &old).and(Err(error)))?;
    let mut changed = 0;
    for (path, version) in &new.files {
        let before = old.version(path);
        if before == version.as_ref() {
            continue;
        }
        let accepted = before.map(|version| version.content(&project.data)).transpose()?;
        let present = version.as_ref().and_then(|version| contents.get(&version.sha256));
        show(path, &accepted.unwrap_or_default(), present.map_or(&[], |bytes| bytes))?;
        match version {
            None => output::line("(It is gone, or cannot be read.)")?,
            Some(now) if now.real != old.real_path(path) => {
                output::line(format_args!("(It now leads to {}.)", named(&now.real)))?;
            }
            Some(_) => {}
        }
        changed += 1;
    }
    if changed > 0 && !(accept && is_confirmed()?) {
        return Err(Error::denied(format!(
            "nothing was changed: an agent could have written {}. If the difference above is what \
             you want, run `ctxfs reload --accept`",
            count(changed, "changed file")
        )));
    }
    if new == old {
        return apply(project).and_then(report);
    }
    new.replace(&old, &contents, &project.data)?;
    let applied = apply(project).or_else(|error| {
        old.replace(&new, &BTreeMap::new(), &project.data)?;
        Err(error)
    });
    applied.and_then(report)
}

/// For a config too broken to say which files it needs.
fn show_changes(project: &Project, ledger: &Ledger) -> Result<()> {
    for path in Inputs::accepted(&project.data)?.changed() {
        let before = ledger.version(path);
        let accepted = before.map(|version| version.content(&project.data)).transpose()?;
        let present = Input::present(path).map(|input| input.bytes);
        show(path, &accepted.unwrap_or_default(), &present.unwrap_or_default())?;
    }
    Ok(())
}

/// Says which files are being served from an older copy.
pub fn warn_of_changes(project: &Project) -> Result<()> {
    for path in Inputs::accepted(&project.data)?.changed() {
        output::complain(format_args!(
            "{} has changed, and an agent could have changed it, so the accepted version is \
             used; `ctxfs reload` shows the difference",
            named(path)
        ));
    }
    Ok(())
}

fn apply(project: &Project) -> Result<Vec<String>> {
    let request = Reload { setup: project.setup()? };
    let client = client(project);
    let Reloaded { sources, withheld, changed } = client.request(request)?;
    client.reporter.warn_of_failed(&sources);
    output::complain(format_args!("reloaded {}", project.config.display()));
    if !changed.is_empty() {
        output::complain(format_args!("the live views now have your {}", changed.join(", ")));
    }
    Ok(withheld)
}

fn report(withheld: Vec<String>) -> Result<()> {
    if withheld.is_empty() { Ok(()) } else { Err(Error::invalid(withheld.join("\n"))) }
}

fn show(path: &Path, accepted: &[u8], present: &[u8]) -> Result<()> {
    let accepted = decode_lossy(accepted);
    let present = decode_lossy(present);
    let name = named(path);
    let hunks = diff::hunks(&accepted, &present, Instant::now() + DIFF_TIMEOUT);
    output::line(format_args!("--- {name} (accepted)\n+++ {name} (now)"))?;
    hunks.lines().try_for_each(|line| output::line(spelt_out(line)))
}

fn named(path: &Path) -> String {
    spelt_out(&path.to_string_lossy())
}

/// Without a terminal, `--accept` is the answer.
fn is_confirmed() -> Result<bool> {
    Ok(!io::stdin().is_terminal() || output::confirm("Accept these changes?")?)
}
