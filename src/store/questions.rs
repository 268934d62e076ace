//! The person's queue. Asking and deciding are recorded in the history of the agent that asked.

use std::time::SystemTime;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::watch;

use super::fleet::Notification;
use super::sql::{Row, Tx, params};
use super::{Actor, Store};
use ctxfs_core::approval::{ApprovalRequest, Verdict, Waiting};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::record::{Approval, ApprovalState, Record};
use ctxfs_core::wording::brief;

const MAX_WAITING_PER_AGENT: u64 = 100;
const MAX_RECORDED_BYTES: usize = 2000;

impl Store {
    /// Gives the question's id, and whether it is new to the queue.
    pub fn ask(&self, by: &Actor, request: &ApprovalRequest) -> Result<(u64, bool)> {
        let now = SystemTime::now();
        self.with_chain(by, |tx, chain| {
            let sql = "UPDATE questions SET question = NULL, verdict = NULL
                       WHERE agent = ?1 AND question IS NOT NULL AND expires < ?2";
            tx.run(sql, params![&*by.agent, now])?;
            let identity = request.identity.as_deref();
            let sql = "SELECT id FROM questions
                       WHERE agent = ?1 AND identity = ?2 AND question IS NOT NULL";
            if let Some(id) = tx.first(sql, params![&*by.agent, identity], |row| row.int(0))? {
                return Ok((id, false));
            }
            let sql = "SELECT COUNT(*) FROM questions
                       WHERE agent = ?1 AND question IS NOT NULL AND verdict IS NULL";
            let waiting: u64 = tx.first(sql, params![&*by.agent], |row| row.int(0))?.unwrap_or(0);
            if waiting >= MAX_WAITING_PER_AGENT {
                return Err(Error::denied(format!(
                    "{MAX_WAITING_PER_AGENT} requests of this agent await a person already"
                )));
            }
            let sql = "INSERT INTO questions (agent, path, question, identity, asked, expires)
                       VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
            let question = json!(request.question).to_string();
            let expires = now + request.lifetime;
            let values = params![&*by.agent, &*request.path, &*question, identity, now, expires];
            let id = tx.insert(sql, values)?.cast_unsigned();
            let text = if request.is_private { "(private)" } else { &request.question.text };
            let text = brief(text, MAX_RECORDED_BYTES);
            chain.append(&record(&request.path, id, ApprovalState::Asked, Some(text)))?;
            Ok((id, true))
        })
    }

    /// Oldest first.
    pub fn waiting(&self) -> Result<Vec<Waiting>> {
        let sql = "SELECT id, agent, path, question, asked, expires FROM questions
                   WHERE question IS NOT NULL AND verdict IS NULL AND expires >= ?1 ORDER BY id";
        let time = |row: Row, column| {
            Ok::<_, Error>(
                Timestamp::from_second(row.int::<i64>(column)? / 1_000_000_000).unwrap_or_default(),
            )
        };
        self.engine.read(|tx| {
            tx.all(sql, params![SystemTime::now()], |row| {
                Ok(Waiting {
                    id: row.int(0)?,
                    agent: row.text(1)?.into(),
                    path: row.text(2)?.into(),
                    question: from_json(row.text(3)?)?,
                    asked: time(row, 4)?,
                    expires: time(row, 5)?,
                })
            })
        })
    }

    /// Says whether the question was still waiting. An answer may be private, and is not recorded.
    pub fn decide(&self, waiting: &Waiting, verdict: &Verdict) -> Result<bool> {
        let by = Actor::outside_views(&waiting.agent);
        let decided = self.with_chain(&by, |tx, chain| {
            let sql = "UPDATE questions SET verdict = ?2
                       WHERE id = ?1 AND question IS NOT NULL AND verdict IS NULL";
            let state = match verdict {
                Verdict::Approved => ApprovalState::Approved,
                Verdict::Denied => ApprovalState::Denied,
                Verdict::Answered(_) => ApprovalState::Answered,
                Verdict::Unanswered => ApprovalState::Withdrawn,
            };
            let decided = tx.run(sql, params![waiting.id, &*json!(verdict).to_string()])? > 0;
            if decided {
                tx.notify(|| Notification::Verdict);
                chain.append(&record(&waiting.path, waiting.id, state, None))?;
            }
            Ok(decided)
        })?;
        self.verdicts.send_replace(());
        Ok(decided)
    }

    /// Changes whenever a person has decided something.
    pub fn verdicts(&self) -> watch::Receiver<()> {
        self.verdicts.subscribe()
    }

    /// Takes a verdict out of the queue, so that only one caller gets it. `None` while there is
    /// none yet; [`Verdict::Unanswered`] if the question was closed.
    pub fn collect(&self, id: u64) -> Result<Option<Verdict>> {
        self.engine.write(&[], |tx| {
            let sql = "SELECT COALESCE(verdict, '') FROM questions
                       WHERE id = ?1 AND question IS NOT NULL";
            match tx.first(sql, params![id], |row| Ok(row.text(0)?.to_owned()))?.as_deref() {
                Some("") => Ok(None),
                Some(verdict) if close(tx, id)? => from_json(verdict).map(Some),
                _ => Ok(Some(Verdict::Unanswered)),
            }
        })
    }

    pub fn withdraw(&self, by: &Actor, path: &str, id: u64) -> Result<()> {
        self.with_chain(by, |tx, chain| {
            if close(tx, id)? {
                chain.append(&record(path, id, ApprovalState::Withdrawn, None))?;
            }
            Ok(())
        })
    }
}

pub(super) fn close_all(tx: Tx) -> Result<()> {
    tx.run("UPDATE questions SET question = NULL, verdict = NULL", &[]).map(drop)
}

/// Says whether it was open.
fn close(tx: Tx, id: u64) -> Result<bool> {
    let sql = "UPDATE questions SET question = NULL, verdict = NULL
               WHERE id = ?1 AND question IS NOT NULL";
    Ok(tx.run(sql, params![id])? > 0)
}

fn record(path: &str, id: u64, state: ApprovalState, text: Option<String>) -> Record {
    Record::Approval(Approval { text, ..Approval::new(path, id, state) })
}

fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text)
        .map_err(|error| Error::io(format!("the store's queue is damaged: {error}")))
}
