//! The bearer tokens of `ctxfs serve`. Only their hashes are kept.

use std::time::SystemTime;

use super::questions::second;
use super::sql::{Row, params};
use super::{Actor, Store};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::policy::OPERATOR;
use ctxfs_core::record::Record;
use ctxfs_core::token::Token;
use ctxfs_core::wording::shown;

impl Store {
    pub fn add_token(&self, name: &str, agent: &str, hash: &str, by: &str) -> Result<()> {
        self.with_chain(&Actor::outside_views(OPERATOR), |tx, chain| {
            let sql = "INSERT INTO tokens VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
            if tx.run(sql, params![name, agent, hash, SystemTime::now()])? == 0 {
                return Err(Error::invalid(format!(
                    "there is a token called {name}; revoke it, or give another --name"
                )));
            }
            chain.append(&Record::Token {
                name: name.into(),
                of: agent.into(),
                by: by.into(),
                revoked: false,
            })
        })?;
        self.sync()
    }

    pub fn revoke_token(&self, name: &str, by: &str) -> Result<()> {
        self.with_chain(&Actor::outside_views(OPERATOR), |tx, chain| {
            let sql = "SELECT name, agent, created FROM tokens WHERE name = ?1";
            let Token { name, agent, .. } =
                tx.first(sql, params![name], token)?.ok_or_else(|| {
                    // It may be a token's text, which must not be repeated.
                    let name = if name.len() < 64 { shown(name) } else { "that".into() };
                    Error::invalid(format!(
                        "no token is called {name}; `ctxfs token list` has their names"
                    ))
                })?;
            tx.run("DELETE FROM tokens WHERE name = ?1", params![&*name])?;
            chain.append(&Record::Token { name, of: agent, by: by.into(), revoked: true })
        })?;
        self.sync()
    }

    /// Oldest first.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        let sql = "SELECT name, agent, created FROM tokens ORDER BY created";
        self.engine.read(|tx| tx.all(sql, &[], token))
    }

    pub fn token(&self, hash: &str) -> Result<Option<Token>> {
        let sql = "SELECT name, agent, created FROM tokens WHERE hash = ?1";
        self.engine.read(|tx| tx.first(sql, params![hash], token))
    }
}

fn token(row: Row) -> Result<Token> {
    Ok(Token { name: row.text(0)?.into(), agent: row.text(1)?.into(), created: second(row, 2)? })
}
