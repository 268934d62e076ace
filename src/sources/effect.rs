//! What an action does to the world, as far as its name tells.

use super::names::kebab;
use ctxfs_core::action::Effect;
pub use ctxfs_core::action::repeat_advice;
use ctxfs_core::wording::is_among;

const VERBS: &str = "delete destroy purge revoke reset drop remove truncate wipe erase terminate \
    uninstall";
/// These destroy money, and are as often the names of things that can be listed.
const NOUNS: &str = "refund payout transfer";
const READING: &str = "get list retrieve fetch show find search describe read check view count \
    query lookup download preview can is has";
/// A name that ends so asks about the operation.
const REPORTS: &str = "status details detail summary history info report index all id policy \
    policies rate rates method methods schedule schedules reason reasons options limits fees types";
/// A name that starts so asks, whatever it ends in.
const ASKING: &str = "get retrieve fetch show describe preview can is has";

/// The effect of an action that its source calls neither a read nor destructive.
pub(crate) fn of_name(name: &str) -> Effect {
    let is_destructive = |word: &str| {
        let word = word.strip_suffix('s').unwrap_or(word);
        is_among(word, VERBS) || is_among(word, NOUNS)
    };
    if kebab(name).split('-').any(is_destructive) { Effect::Destructive } else { Effect::Write }
}

/// The effect of a GET, which is no read if its name is an order to destroy.
pub(crate) fn of_get(name: &str) -> Effect {
    let name = kebab(name).replace("drop-off", "dropoff").replace("drop-down", "dropdown");
    let words: Vec<_> = name.split('-').collect();
    let reads = words.iter().any(|word| is_among(word, READING));
    let reports = words.last().is_some_and(|word| is_among(word, REPORTS));
    let is_order = match words[..] {
        [first, ..] if is_among(first, VERBS) => true,
        [first, _, ..] if is_among(first, NOUNS) => !reads && !reports,
        [.., "status"] => false,
        [first, .., last] if is_among(last, VERBS) => !is_among(first, ASKING),
        _ => !reads && words.iter().any(|word| is_among(word, VERBS)),
    };
    if is_order { Effect::Destructive } else { Effect::Read }
}

/// Whether the name suggests that an action only reads, whatever its method is.
pub fn sounds_like_a_read(name: &str) -> bool {
    let name = kebab(name);
    let has = |words| name.split('-').any(|word| is_among(word, words));
    has("get list search query read find count filter") && of_name(&name) == Effect::Write
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_words_and_their_plurals_are_destructive() {
        for name in [
            "git_reset",
            "PostRefunds",
            "repos/transfer",
            "deleteEntities",
            "drop_table",
            "wipeAll",
        ] {
            assert_eq!(of_name(name), Effect::Destructive, "{name}");
        }
        for name in ["create-preset", "undelete", "mark-transferred"] {
            assert_eq!(of_name(name), Effect::Write, "{name}");
        }
    }

    #[test]
    fn a_get_is_destructive_only_as_an_order() {
        for name in [
            "auth_revoke",
            "apps.uninstall",
            "deleteUser",
            "deleteList",
            "refundCharge",
            "todoList_delete",
            "path list delete",
            "path delete history",
        ] {
            assert_eq!(of_get(name), Effect::Destructive, "{name}");
        }
        for name in [
            "GetRefunds",
            "refunds.list",
            "refund_get",
            "transferStatus",
            "getPasswordReset",
            "v1 refund",
            "deletions",
            "refundPolicy",
            "dropOffLocations",
        ] {
            assert_eq!(of_get(name), Effect::Read, "{name}");
        }
    }
}
