//! An agent's `guard`, and what it trusts.

use super::document::{Item, Table, boolean, pattern, restriction, text};
use super::keys::{Keys, keys};
use super::patterns::namespace_pattern;
use ctxfs_core::error::Result;
use ctxfs_core::policy::{GuardRules, NETWORK, Pattern, WORKSPACE, is_outside_mount};

pub const KEYS: Keys = keys! {
    /// Once a run has seen untrusted text, its calls wait for a person unless they are vouched for.
    guard: Boolean = false,
    /// Patterns for the actions, mirrors and hosts (as "network/HOST") whose text is trusted.
    trusted: List(&Text),
    /// Patterns for what is not trusted after all, such as a local folder or "workspace".
    untrusted: List(&Text),
    /// Patterns for what must not leak, and for the actions and hosts to which it may go.
    private: List(&Text),
    /// Patterns for the actions and hosts that are harmless whatever they are given.
    vouch: List(&Text),
    /// Arguments that count as free text, by a pattern for their actions: { "tools/desk" = ["answer"] }.
    free: Map(&List(&Text)),
    /// The same for arguments that steer a call, though they look like free text.
    steering: Map(&List(&Text)),
};

pub fn read(agent: &Table) -> Result<GuardRules> {
    let closing = |item: &Item| any_pattern(item).and_then(|_| restriction(item));
    Ok(GuardRules {
        is_on: agent.or_default(KEYS, "guard", boolean)?,
        trusted: agent.list("trusted", |item| {
            let why = "only tools, knowledge and hosts can be named here; \
                       `ctxfs trust` clears the mark of a file in memory";
            pattern_under(item, &["tools", "knowledge", NETWORK], why)
        })?,
        untrusted: agent.list("untrusted", closing)?,
        private: agent.list("private", closing)?,
        vouch: agent.list("vouch", |item| {
            pattern_under(item, &["tools", NETWORK], "only actions and hosts can be named here")
        })?,
        free: agent.entries("free", |item| arguments(item, Pattern::new))?,
        steering: agent.entries("steering", |item| arguments(item, Pattern::restriction))?,
    })
}

fn any_pattern(item: &Item) -> Result<Pattern> {
    let pattern = pattern(item)?;
    let (text, root) = (pattern.to_string(), pattern.literal_prefix().next());
    match text.split_once('/') {
        _ if !is_outside_mount(&pattern) => namespace_pattern(item),
        Some(_) if root == Some(WORKSPACE) => {
            Err(item.error("ctxfs does not see which of its files are read; write `workspace`"))
        }
        Some((_, host)) if host.contains('/') || host.matches(':').count() == 1 => {
            Err(item.error("give a host without a port or path, such as `network/*.example.com`"))
        }
        _ => Ok(pattern),
    }
}

fn pattern_under(item: &Item, roots: &[&str], why: &str) -> Result<Pattern> {
    let pattern = any_pattern(item)?;
    if roots.iter().any(|root| pattern.enters(root)) {
        return Ok(pattern);
    }
    Err(item.error(format_args!("`{pattern}`: {why}")))
}

fn arguments(
    item: &Item,
    parse: fn(&str) -> Result<Pattern, String>,
) -> Result<(Pattern, Vec<String>)> {
    let pattern = parse(item.name).map_err(|why| item.error(why))?;
    if !pattern.enters("tools") {
        return Err(
            item.error(format_args!("`{pattern}` names no action; those are under `tools/`"))
        );
    }
    Ok((pattern, item.list(text)?))
}
