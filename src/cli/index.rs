//! `index`: gets the models that search needs, and waits until the daemon has indexed everything.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use indicatif::{DecimalBytes, ProgressBar};

use super::terminal::client;
use super::{output, progress};
use ctxfs_core::error::Result;
use ctxfs_core::reports::Progress;
use ctxfs_core::wording::count;
use ctxfs_daemon::offline::{get_models, lacks_models};
use ctxfs_protocol::{BuildIndex, LOADING, Project};

/// Smaller files come too fast to be worth a line or a bar.
const NOTABLE_BYTES: u64 = 1 << 20;

pub fn index(project: &Project, fetch_only: bool) -> Result<ExitCode> {
    let has_models = get_models(&project.load()?, &*client(project).reporter, &show_download);
    if !fetch_only {
        let Progress { passages, embedded, .. } = await_index(project)?;
        let how = if embedded.is_some() { "words and meaning" } else { "words alone" };
        output::line(format!("Indexed {} by {how}", count(passages, "passage")))?;
    }
    Ok(if has_models { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Asks whether to download the models, if any is missing and someone is there to answer.
pub fn offer_models(project: &Project) -> Result<()> {
    let Some(config) = project.load().ok().filter(lacks_models) else { return Ok(()) };
    let purpose = "To match by meaning too, search needs its models (about 180 MB by default).";
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return output::line(format_args!("{purpose} `ctxfs index` downloads them."));
    }
    if output::confirm(&format!("{purpose} Download them now?"))? {
        get_models(&config, &*client(project).reporter, &show_download);
    }
    Ok(())
}

fn await_index(project: &Project) -> Result<Progress> {
    let request = BuildIndex { setup: project.setup()? };
    let (mut progress, mut updates) = progress::during(LOADING, || {
        let ((), mut updates) = client(project).open(request)?;
        updates.expect_item().map(|first| (first, updates))
    })?;
    let bar = progress::bar(0, "{msg} {wide_bar} {pos}/{len} passages, {eta} left");
    while !progress.is_done() {
        bar.set_message(if progress.is_reading { "Reading" } else { "Embedding" });
        bar.set_length(progress.passages as u64);
        bar.set_position(progress.embedded.unwrap_or(0) as u64);
        progress = updates.expect_item()?;
    }
    Ok(progress)
}

fn show_download(file: &str, bytes: u64) -> Box<dyn Fn(u64)> {
    let bar = download_bar(file, bytes);
    Box::new(move |chunk| bar.inc(chunk))
}

fn download_bar(file: &str, bytes: u64) -> ProgressBar {
    if bytes < NOTABLE_BYTES {
        return ProgressBar::hidden();
    }
    if !io::stderr().is_terminal() {
        output::complain(format_args!("downloading {file} ({})", DecimalBytes(bytes)));
        return ProgressBar::hidden();
    }
    let template = "{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left";
    progress::bar(bytes, template).with_message(file.to_owned())
}
