//! What to run instead of a command that bash did not find.

use std::path::PathBuf;

use crate::service::Service;
use crate::service::registry::Usage;
use ctxfs_core::error::Result;
use ctxfs_core::wording::{brief, shell_word, shown};
use ctxfs_search::Query;
use ctxfs_vfs::view::{Searcher, View, ViewOptions};

const MAX_COMMANDS: usize = 3;
const MAX_HINTS: usize = 3;

/// Stdout counts because of `2>&1`, but only for names in the line: it may be an old log.
pub fn unknown_commands<'a>(line: &str, stdout: &'a str, stderr: &'a str) -> Vec<&'a str> {
    let complaints = |text: &'a str| {
        let ends = text.match_indices(": command not found\n");
        ends.filter_map(|(at, _)| Some(text[..at].rsplit('\n').next()?.rsplit_once(": ")?.1))
    };
    let mut names = Vec::new();
    for name in complaints(stderr).chain(complaints(stdout).filter(|name| line.contains(name))) {
        if names.len() < MAX_COMMANDS && (1..256).contains(&name.len()) && !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

pub fn hint(service: &Service, view: &View, name: &str) -> String {
    let mut actions = named(view, name);
    if actions.is_empty() {
        actions = found(service, view, name).unwrap_or_default();
    }
    if actions.is_empty() {
        let advice = "search 'what you need' --in tools";
        return format!("[{} is not a command. To find an action: {advice}]\n", shown(name));
    }
    let lines = actions.iter().take(MAX_HINTS).map(|(path, summary)| {
        let path = view.mount_path().join(path);
        format!("  {}  # {}\n", shell_word(&path.to_string_lossy()), brief(summary, 100))
    });
    let lines: String = lines.collect();
    format!("[{} is not a command. Run an action by its path; these may fit]\n{lines}", shown(name))
}

/// The actions of this name, one slip from it or starting with it, and the source of this name.
fn named(view: &View, name: &str) -> Vec<(PathBuf, String)> {
    let plain = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let by_source = view.toolbox().by_source();
    let wanted = plain(name);
    let mut actions: Vec<_> = by_source.values().flat_map(|source| source.actions()).collect();
    let slips = usize::from(wanted.len() > 4);
    let distance = |name: &str| strsim::osa_distance(&plain(name), &wanted);
    let is_start = |name: &str| slips > 0 && plain(name).starts_with(&wanted);
    actions.retain(|action| distance(&action.name) <= slips || is_start(&action.name));
    actions.sort_by_key(|action| distance(&action.name));
    let source = by_source.contains_key(name).then(|| {
        (format!("tools/{name}/README.md").into(), "read this: it lists the actions".to_owned())
    });
    actions
        .iter()
        .map(|action| (action.path().into(), action.summary.clone()))
        .chain(source)
        .collect()
}

fn found(service: &Service, view: &View, name: &str) -> Result<Vec<(PathBuf, String)>> {
    // The run's own view closes with its sandbox.
    let options = |policy| ViewOptions::new(policy, view.mount_path().to_owned());
    let reservation = service.views.reserve(view.policy(), Usage::Request);
    let view = reservation.open(|policy| View::new(service.services.clone(), options(policy)))?;
    let query = Query { text: name.replace(['-', '_'], " "), limit: MAX_HINTS, rerank: false };
    let hits = Searcher::new(&view).search(&query, &["tools".into()])?.hits;
    Ok(hits.into_iter().map(|hit| (hit.path, hit.text)).collect())
}
