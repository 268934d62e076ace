//! Which marks a result, a document or a host gives.

use std::path::Path;

use ctxfs_core::action::Action;
use ctxfs_core::marks::Marks;
use ctxfs_core::policy::{BUILT_INS, GuardRules, NETWORK};
use ctxfs_sources::folder::original_of;
use ctxfs_sources::{Documents, Registry};

/// A built-in action gives only those of the files that it shows.
pub fn marks_of_result(rules: &GuardRules, action: &Action) -> Marks {
    let path = action.path();
    if path.starts_with(BUILT_INS) {
        return Marks::NONE;
    }
    rules.marks_at(path.as_ref(), Marks::UNTRUSTED)
        | rules.added_at(action.unsuffixed_path().as_ref())
}

pub fn marks_of_document(rules: &GuardRules, sources: &Registry, path: &Path) -> Marks {
    let documents = documents_at(sources, path);
    // What a call fetches is marked as that call's result.
    let is_own = matches!(documents, Some(Documents::LocalFiles | Documents::FetchedByCalls));
    // A twin has the text of its original.
    let original = original_of(path).unwrap_or(path);
    let usual = rules.marks_at(original, Marks::UNTRUSTED.when(!is_own));
    rules.marks_at(path, usual)
        | rules.added_at(original)
        | Marks::PRIVATE
            .when(documents == Some(Documents::Remote) && is_private_resource(rules, path))
}

/// An MCP server's documents are as private as the server.
pub(super) fn is_private_resource(rules: &GuardRules, path: &Path) -> bool {
    rules.is_private(path)
        || source_at(path).is_some_and(|it| rules.is_private(&Path::new("tools").join(it)))
}

pub fn documents_at(sources: &Registry, path: &Path) -> Option<Documents> {
    let source = source_at(path)?;
    sources.all().iter().find(|slot| *slot.name == *source).map(|slot| slot.capabilities.documents)
}

fn source_at(path: &Path) -> Option<&str> {
    path.strip_prefix("knowledge").ok()?.iter().next()?.to_str()
}

pub fn host_path(host: &str) -> String {
    format!("{NETWORK}/{host}")
}

pub fn marks_of_host(rules: &GuardRules, host: &str) -> Marks {
    rules.marks_at(host_path(host).as_ref(), Marks::UNTRUSTED)
}
