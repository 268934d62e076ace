//! The names under which lines of `ctxfs exec` make one run.

use std::time::SystemTime;

use super::Position;
use crate::inode::time_at;
use crate::sql::params;
use crate::{Actor, Store};
use ctxfs_core::error::{Error, Result};

#[derive(Clone)]
pub struct Session {
    pub name: String,
    pub run: String,
    pub began: SystemTime,
    /// None of its records comes before this.
    pub from: Position,
}

impl Store {
    /// A session that is new becomes the run `proposed`.
    pub fn session(&self, agent: &str, name: &str, proposed: &str) -> Result<Session> {
        self.with_chain(&Actor::outside_views(agent), |tx, chain| {
            let Position { day, start } = chain.next_position();
            let sql = "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING";
            tx.run(sql, params![agent, name, proposed, SystemTime::now(), &*day, start])?;
            let sql = "SELECT run, began, day, start FROM sessions WHERE agent = ?1 AND name = ?2";
            let session = tx.first(sql, params![agent, name], |row| {
                Ok(Session {
                    name: name.to_owned(),
                    run: row.text(0)?.to_owned(),
                    began: time_at(row.int(1)?),
                    from: Position::from_row(row, 2)?,
                })
            })?;
            session.ok_or(Error::not_found())
        })
    }
}
