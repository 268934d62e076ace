//! `add`: works out what a source is, loads it, and only then writes it into the config.

mod arguments;
mod draft;
mod entry;
mod file;
mod report;

pub use self::arguments::AddArguments;
use self::draft::Draft;
use self::entry::Entry;
use self::file::ConfigFile;
use super::progress;
use ctxfs_config::is_credential_name;
use ctxfs_core::error::{Cause, Context, Error, Result};
use ctxfs_core::health::SourceKind;
use ctxfs_core::wording::shown;
use ctxfs_daemon::offline::{Trial, TrialResult, identify_url};
use ctxfs_protocol::Project;

pub fn add(project: &Project, arguments: &AddArguments) -> Result<()> {
    let name = shown(&arguments.name);
    let (entry, found) = progress::during(&format!("Loading {name}"), || write(project, arguments))
        .context(|| format!("{name} was not added"))?;
    report::report(project, &entry, found)?;
    super::index::offer_models(project)
}

fn write(project: &Project, arguments: &AddArguments) -> Result<(Entry, Option<TrialResult>)> {
    let ledger = ConfigFile::read(project, &arguments.name)?.ledger;
    let draft = Draft { arguments, base: project.config_folder(), ledger: &ledger };
    let mut entry = draft.entry(|unknown| match arguments.no_check {
        true => Err(Error::invalid("with --no-check, say what the URL is with --kind")),
        false => identify_url(project, &unknown.name, &unknown.text()),
    })?;
    let name = &arguments.name;
    let trial = Trial::new(project, name, entry.kind, &entry.text())?;
    trial.check_command(&ledger)?;
    let mut found = (!arguments.no_check).then(|| load(&trial, entry.kind, arguments)).transpose();
    // The headers go to the description's host only once it has asked, as it may be a third party's.
    let may_log_in = !arguments.headers.is_empty() && arguments.base_url.is_none();
    if may_log_in && found.as_ref().is_err_and(|error| error.is(Cause::DescriptionGuarded)) {
        entry = entry.with("behind_login", Some(true));
        let trial = Trial::new(project, name, entry.kind, &entry.text())?;
        found = load(&trial, entry.kind, arguments).map(Some);
    }
    let found = found?;
    ConfigFile::extend(project, &entry)?;
    Ok((entry, found))
}

fn load(trial: &Trial, kind: SourceKind, arguments: &AddArguments) -> Result<TrialResult> {
    let mut header_names = arguments.headers.iter().filter_map(|header| header.split(':').next());
    match trial.load() {
        Ok(TrialResult::SignIn) if header_names.any(is_credential_name) => {
            Err(Error::denied("the server refused the credentials; check --header"))
        }
        Err(error) if kind != SourceKind::Folder => {
            Err(error.reworded(format!("{error}\n{}", advice(kind, arguments))))
        }
        loaded => loaded,
    }
}

/// The loaders speak of keys in the config, where the user has flags.
fn advice(kind: SourceKind, arguments: &AddArguments) -> String {
    let mut advice = Vec::new();
    if arguments.target.is_some() && arguments.stated_kind().is_none() {
        let title = report::title(kind);
        advice.push(format!(
            "It was taken for {title}; --kind says otherwise, and a command follows `--`."
        ));
    }
    if kind == SourceKind::OpenApi && !arguments.headers.is_empty() {
        advice.push(
            "A description gets --header if --base-url has its origin, or with no --base-url after a 401 or 403.".into(),
        );
    }
    advice.push("--no-check adds a source without loading it.".into());
    advice.join("\n")
}
