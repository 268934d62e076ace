//! What an action does to the world: as far as its name tells, and when its answer is lost.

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

/// What to tell a caller whose call got no answer.
pub fn repeat_advice(is_read: bool) -> &'static str {
    if is_read {
        "The call only reads, so it is safe to repeat."
    } else {
        "The call may have taken effect; check before you repeat it."
    }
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
