//! Follows the end of a history.

use crate::Store;
use crate::sql::params;
use ctxfs_core::error::Result;
use ctxfs_core::record::Kind;

/// A place in an agent's history. The default is before its start.
#[derive(Default)]
pub struct Bookmark {
    day: String,
    start: u64,
}

impl Store {
    /// The lines of these kinds among the latest `most` after `bookmark`, oldest first. It moves
    /// the bookmark past them. A line of another kind may come too, if it quotes one of these.
    pub fn records_since(
        &self,
        agent: &str,
        bookmark: &mut Bookmark,
        kinds: [Kind; 3],
        most: u64,
    ) -> Result<Vec<String>> {
        let sql = "SELECT day, start, line FROM (
                       SELECT day, start, line FROM records
                       WHERE agent = ?1 AND (day, start) > (?2, ?3)
                       ORDER BY day DESC, start DESC LIMIT ?4
                   ) AS latest WHERE line LIKE ?5 OR line LIKE ?6 OR line LIKE ?7
                   ORDER BY day, start";
        let [a, b, c] = kinds.map(|kind| format!(r#"%"kind":"{}"%"#, <&str>::from(kind)));
        let Bookmark { day, start } = &*bookmark;
        let rows = self.engine.read(|tx| {
            tx.all(sql, params![agent, &**day, *start, most, &*a, &*b, &*c], |row| {
                let place = Bookmark { day: row.text(0)?.to_owned(), start: row.int(1)? };
                Ok((place, row.text(2)?.to_owned()))
            })
        })?;
        let pass = |(place, line)| {
            *bookmark = place;
            line
        };
        Ok(rows.into_iter().map(pass).collect())
    }
}
