//! The lists of patterns that a config gives an agent, and what makes them sound.

use std::sync::Arc;

use serde::Serialize;

use super::{GuardRules, Limit, Pattern};

/// The folders at the top of every view.
pub const ROOTS: [&str; 6] = ["history", "knowledge", "memory", "pad", "state", "tools"];

/// How many names lead to a tree of others' memory, as in `memory/shared/<space>`.
pub(super) const SPACE_DEPTH: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Grants {
    /// See, read and run.
    pub allow: Vec<Pattern>,
    /// The same, but only actions whose effect is `read`.
    pub read: Vec<Pattern>,
    /// The same as `allow`, and write where it is memory.
    pub write: Vec<Pattern>,
    /// Where it may choose its own GraphQL selection. It makes nothing visible.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub select: Vec<Pattern>,
    /// Never shown to the agent, since it spells out the hidden names.
    #[serde(skip)]
    pub hide: Vec<Pattern>,
    /// These three may spell out hidden names too. The agent sees them on its actions.
    #[serde(skip)]
    pub confirm: Vec<Pattern>,
    #[serde(skip)]
    pub ask: Vec<Pattern>,
    #[serde(skip)]
    pub limits: Vec<Arc<Limit>>,
    /// The restrictions that may match nothing.
    #[serde(skip)]
    pub may_match_nothing: Vec<Pattern>,
    #[serde(skip)]
    pub guard: GuardRules,
}

impl Grants {
    /// Every pattern that makes something visible.
    pub fn granted(&self) -> impl Iterator<Item = &Pattern> {
        self.allow.iter().chain(&self.read).chain(&self.write)
    }

    /// The restrictions that have to match something, each with its key.
    pub fn strict_restrictions(&self) -> Vec<(&'static str, Pattern)> {
        let hide = self.hide.iter().map(|pattern| ("hide", pattern));
        let confirm = self.confirm.iter().map(|pattern| ("confirm", pattern));
        let ask = self.ask.iter().map(|pattern| ("ask", pattern));
        let limits = self.limits.iter().map(|limit| ("limits.path", &limit.path));
        let is_strict = |it: &Pattern| !it.floats() && !self.may_match_nothing.contains(it);
        let all = hide
            .chain(confirm)
            .chain(ask)
            .chain(limits)
            .chain(self.guard.restrictions())
            .filter(|(_, it)| is_strict(it));
        let choices = all.flat_map(|(key, it)| it.choices().into_iter().map(move |it| (key, it)));
        choices.filter(|(_, choice)| is_strict(choice)).collect()
    }

    /// The shared spaces that a grant names without a wildcard.
    pub fn shared_spaces(&self) -> impl Iterator<Item = &str> {
        self.granted()
            .filter(|grant| grant.literal_prefix().take(2).eq(["memory", "shared"]))
            .filter_map(|grant| grant.literal_at(2))
    }

    /// Refuses a `hide` pattern that could not keep its promise. In a writable tree, a name that
    /// cannot be made or a folder that cannot be removed would give the hidden thing away.
    pub fn check_hide(&self, hide: &Pattern) -> Result<(), String> {
        if hide.floats() {
            return Ok(());
        }
        if hide.literal_at(0) == Some("state") || hide.literal_prefix().take(2).eq(["tools", "ctx"])
        {
            return Err(format!("`{hide}` cannot be hidden: every agent has it"));
        }
        match self.writable_tree_cut_by(hide) {
            None => Ok(()),
            Some(tree) => Err(format!(
                "`{hide}` reaches into `{tree}`, which this agent can write, and a writable tree \
                 cannot hide things; keep them in a space that the agent cannot write"
            )),
        }
    }

    fn writable_tree_cut_by(&self, hide: &Pattern) -> Option<String> {
        if hide.enters("pad") {
            return Some("pad".into());
        }
        if !hide.enters("memory") {
            return None;
        }
        if !matches!(hide.literal_at(1), Some("shared" | "agents")) {
            return Some("memory".into());
        }
        self.write.iter().find(|tree| hide.may_cut_into(tree, SPACE_DEPTH)).map(Pattern::to_string)
    }
}
