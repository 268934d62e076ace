//! What a call of `remember` changes in a fact's front matter: its pin, its expiry and its sources.

use std::path::Path;

use jiff::Timestamp;
use serde_json::json;

use super::{fact, labels};
use crate::front_matter::{FrontMatter, MAX_BYTES};
use crate::view::View;
use ctxfs_core::wording::shell_word;
use ctxfs_store::Basis;

/// What the caller asks for.
pub struct Wish<'a> {
    pub pin: Option<bool>,
    pub expires: Option<Timestamp>,
    pub sources: &'a [String],
    /// Someone may rely on a known fact that was to last.
    pub may_begin_expiry: bool,
    /// Whether naming no expiry means that it is to last.
    pub may_end_expiry: bool,
}

pub struct Revision<'a> {
    /// Its `pin` is set only if that changes.
    wish: Wish<'a>,
    had: Option<&'a Basis>,
    has_new_expiry: bool,
    is_expiry_refused: bool,
}

impl<'a> Revision<'a> {
    /// `known` and `had` are the content and the basis of a fact which is at `path` already.
    pub fn new(
        mut wish: Wish<'a>,
        path: &Path,
        known: Option<&str>,
        had: Option<&'a Basis>,
    ) -> Self {
        let is_pinned = known.is_some_and(|known| fact::is_pinned(path, known));
        wish.pin = wish.pin.filter(|pin| *pin != is_pinned);
        // Its basis has none once it is restored after its time.
        let expiry = known.and_then(|known| FrontMatter::of(known.as_bytes())?.expires());
        let was_to_last = had.is_some() && expiry.is_none();
        let is_expiry_refused = was_to_last && wish.expires.is_some() && !wish.may_begin_expiry;
        let has_new_expiry = !is_expiry_refused
            && expiry != wish.expires
            && (wish.expires.is_some() || wish.may_end_expiry);
        Self { wish, had, has_new_expiry, is_expiry_refused }
    }

    pub fn unpins(&self) -> bool {
        self.wish.pin == Some(false)
    }

    pub fn changes_anything(&self) -> bool {
        self.wish.pin.is_some() || self.has_new_expiry || !self.wish.sources.is_empty()
    }

    /// Gives the file's new content, and what to note with it.
    pub fn apply(&self, view: &View, path: &Path, mut content: String) -> (String, Basis) {
        // To repeat a stale fact is not to have read its source.
        self.had.inspect(|had| view.note_seen(path, &had.sources()));
        let Wish { pin, expires, sources, .. } = self.wish;
        for (key, is_set, value) in [
            ("pinned", pin.is_some(), (pin == Some(true)).then_some(json!(true))),
            ("expires", self.has_new_expiry, expires.map(|time| json!(time))),
            ("sources", !sources.is_empty(), Some(json!(sources))),
        ] {
            content = if is_set { fact::with_field(&content, key, value) } else { content };
        }
        let basis = view.note_basis(&content.as_bytes()[..content.len().min(MAX_BYTES)]);
        match self.had.filter(|_| sources.is_empty()) {
            Some(had) => (content, Basis::new(&had.sources(), basis.expires)),
            None => (content, basis),
        }
    }

    /// For a fact that was known.
    pub fn note(&self, is_saved: bool) -> String {
        let change = match self.wish.pin {
            Some(true) => ", and is now pinned; --no-pin undoes that",
            Some(false) => ", and is no longer pinned",
            None if self.has_new_expiry && self.wish.expires.is_none() => ", and no longer expires",
            None if is_saved => ", and is saved anew",
            None => "",
        };
        format!("This fact was already known{change}.\n")
    }

    /// What is not as the caller may think, once the fact is at `path`.
    pub fn warnings(&self, view: &View, path: &Path, basis: &Basis) -> String {
        let sources = view.sources_now(&basis.sources());
        let flagged = labels::doubtful(&sources).map(labels::sentence).map(|why| {
            format!("It is flagged, as {why}; read that, and repeat it with --source.\n")
        });
        let lasting = self.is_expiry_refused.then(|| {
            format!(
                "It has no expiry, and keeps none. To give it one, add --replaces {}\n",
                shell_word(&path.to_string_lossy())
            )
        });
        flagged.chain(lasting).collect()
    }
}
