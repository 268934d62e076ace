//! The sources, loaded afresh as `check` loads them.

use std::os::unix::fs::{PermissionsExt, symlink};

use tempfile::TempDir;

use super::report::{Finding, Report};
use crate::service::offline::sources::{source_summary, with_fresh_sources};
use ctxfs_config::Config;
use ctxfs_core::error::{Cause, Context, Result};
use ctxfs_core::health::Health;
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::{count, shell_word};
use ctxfs_protocol::Project;
use ctxfs_sources::{ConfiguredSource, Registry, Severity};

/// What loading needs of the data folder: the files that were accepted, and the sign-ins.
const LENT: [&str; 2] = ["accepted", "tokens"];

/// `served` is how a running daemon has them.
pub fn check(
    report: &mut Report,
    project: &Project,
    config: &Config,
    served: &[Health],
) -> Result<()> {
    let load = || {
        let scratch = stand_in(project)?;
        let secrets = Secrets::default();
        with_fresh_sources(config, scratch.path(), &secrets, |sources| {
            Ok(sources.all().iter().map(|slot| judge(sources, slot, served, &secrets)).collect())
        })
    };
    let findings: Vec<_> = match report.while_checking("sources", load) {
        Ok(findings) => findings,
        Err(error) => {
            let fix = "Set TMPDIR to a folder that you can write";
            return report.add("sources", Finding::fault(error, fix));
        }
    };
    if findings.is_empty() {
        return report.add("sources", Finding::ok("none yet; `ctxfs add NAME URL` adds one"));
    }
    findings.into_iter().try_for_each(|finding| report.add("source", finding))
}

/// A data folder for the caches and logs that loading writes, so that the real ones are left alone.
fn stand_in(project: &Project) -> Result<TempDir> {
    let private = PermissionsExt::from_mode(0o700);
    let scratch = tempfile::Builder::new().prefix("ctxfs-doctor.").permissions(private).tempdir();
    let scratch = scratch.context(|| "cannot make a temporary folder")?;
    for name in LENT.into_iter().filter(|name| project.data.join(name).exists()) {
        symlink(project.data.join(name), scratch.path().join(name))?;
    }
    Ok(scratch)
}

fn judge(
    sources: &Registry,
    slot: &ConfiguredSource,
    served: &[Health],
    secrets: &Secrets,
) -> Finding {
    let health = sources.health(slot);
    let named = format!("{} ({})", health.name, health.kind);
    if let Some(error) = &health.error {
        let fix = match health.cause {
            Some(Cause::SignInRequired) => {
                format!("Run `ctxfs login {}`", shell_word(&health.name))
            }
            Some(Cause::NotAccepted) => "Run `ctxfs reload --accept`".to_owned(),
            _ => format!("Supply what it lacks, or correct `{}` in the config", health.name),
        };
        return Finding::fault(format_args!("{named}: {error}"), fix);
    }
    let in_daemon = served.iter().find(|other| other.name == health.name);
    if let Some(error) = in_daemon.filter(|it| it.is_refused()).and_then(|it| it.error.as_ref()) {
        let fix = "Renew it; run `ctxfs reload` unless it comes from a file";
        return Finding::fault(format_args!("{named}: {error}"), fix);
    }
    if let Some(error) = in_daemon.and_then(|other| other.error.as_ref()) {
        let text = format!("{named} loads now, but the daemon has it as failed: {error}");
        return Finding::fault(text, "Run `ctxfs reload`");
    }
    let catalog = slot.source.as_ref().map(|source| source.catalog()).unwrap_or_default();
    let text = format!("{named}: {}", source_summary(&health));
    let error = catalog.problems.iter().find(|problem| problem.severity != Severity::Warning);
    let Some(worst) = error.or(catalog.problems.first()) else { return Finding::ok(text) };
    let all = count(catalog.problems.len(), "problem");
    let such_as = secrets.mask(&worst.message);
    let text = format!("{text}, and {all}: {such_as}");
    let fix = "`ctxfs check` lists each one";
    if error.is_some() { Finding::fault(text, fix) } else { Finding::warning(text, fix) }
}
