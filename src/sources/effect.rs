//! What an action does to the world, as far as its name tells.

use super::names::kebab;
use crate::action::Effect;

const DESTRUCTIVE_WORDS: [&str; 8] =
    ["delete", "destroy", "purge", "revoke", "reset", "refund", "payout", "transfer"];

/// The effect of an action that its source calls neither a read nor destructive.
pub fn of_name(name: &str) -> Effect {
    let is_destructive =
        |word: &str| DESTRUCTIVE_WORDS.contains(&word.strip_suffix('s').unwrap_or(word));
    if kebab(name).split('-').any(is_destructive) { Effect::Destructive } else { Effect::Write }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_words_and_their_plurals_are_destructive() {
        for name in ["git_reset", "PostRefunds", "repos/transfer", "deleteEntities"] {
            assert_eq!(of_name(name), Effect::Destructive, "{name}");
        }
        for name in ["create-preset", "undelete", "mark-transferred"] {
            assert_eq!(of_name(name), Effect::Write, "{name}");
        }
    }
}
