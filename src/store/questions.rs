//! The person's queue, as the agents use it. What happens is recorded in the asker's history.

use std::time::SystemTime;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::watch;

use super::precedents::{Precedent, annotated};
use super::sql::{Row, Tx, params};
use super::{Actor, Blanker, Store};
use ctxfs_core::approval::{ApprovalRequest, Decided, HeldCall, Question, Verdict, Waiting};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::marks::Marks;
use ctxfs_core::record::{Approval, ApprovalState, Record};
use ctxfs_core::wording::brief;

const MAX_WAITING_PER_AGENT: u64 = 100;
const MAX_RECORDED_BYTES: usize = 2000;
/// The verdict of a request while `approve --send` sends it.
pub(super) const SENDING: &str = "sending";
const WAS_SENT: &str = "(sender IS NOT NULL OR output IS NOT NULL)";
pub(super) const CLOSE: &str =
    "UPDATE questions SET question = NULL, verdict = NULL, status = NULL,
                     call = NULL, sender = NULL, output = NULL, secret = NULL
                     WHERE question IS NOT NULL";
/// What [`waiting`] reads.
pub(super) const COLUMNS: &str = "id, agent, path, question, asked, expires, COALESCE(run, ''),
    COALESCE(status, ''), CAST(CASE WHEN call IS NULL THEN 0 ELSE 1 END AS BIGINT)";

impl Store {
    /// Gives the question's id, and whether it is news to a person. `status` is the agent's line.
    pub fn ask(&self, by: &Actor, request: &ApprovalRequest, status: &str) -> Result<(u64, bool)> {
        let now = SystemTime::now();
        let (agent, run) = (&*by.agent, by.run.as_deref());
        let status = status.replace('\0', " ");
        self.with_chain(by, |tx, chain| {
            tx.run(&format!("{CLOSE} AND agent = ?1 AND expires < ?2"), params![agent, now])?;
            let identity = request.identity.as_deref();
            let asked = |id| {
                Record::Approval(Approval {
                    text: Some(brief(request.public_text(), MAX_RECORDED_BYTES)),
                    arguments: request.call.as_ref().map(|call| call.arguments.clone()),
                    ..Approval::new(&request.path, id, ApprovalState::Asked)
                })
            };
            let question = annotated(tx, agent, identity.unwrap_or_default(), &request.question)?;
            let question = json!(question).to_string();
            let call = request.call.as_ref().map(|call| json!(call).to_string());
            let (path, call) = (&*request.path, call.as_deref());
            let sql = format!(
                "SELECT id, COALESCE(run, ''), CASE WHEN {WAS_SENT} THEN call ELSE 'null' END
                 FROM questions WHERE agent = ?1 AND identity = ?2 AND question IS NOT NULL ORDER BY id"
            );
            let known = tx.all(&sql, params![agent, identity], |row| {
                let sent = from_json::<Option<HeldCall>>(row.text(2)?)?;
                let is_own = sent.is_none_or(|sent| !sent.is_for_other_task(request.task()));
                Ok(is_own.then_some((row.int(0)?, Some(row.text(1)?) == run)))
            })?;
            if let Some((id, is_same_run)) = known.into_iter().flatten().next() {
                // Other rules may hold it by now.
                let sql = "UPDATE questions SET run = ?2, status = ?3, question = ?4, call = ?5
                           WHERE id = ?1 AND verdict IS NULL";
                let still_waits = tx.run(sql, params![id, run, &*status, &*question, call])? > 0;
                // So that each run's own records say what it was left waiting for.
                let sql = "SELECT 1 FROM open_runs WHERE agent = ?1 AND run = ?2";
                if still_waits && !is_same_run && tx.exists(sql, params![agent, run])? {
                    chain.append(&asked(id))?;
                }
                return Ok((id, false));
            }
            let sql = "SELECT COUNT(*) FROM questions
                       WHERE agent = ?1 AND question IS NOT NULL AND verdict IS NULL";
            let waiting: u64 = tx.first(sql, params![agent], |row| row.int(0))?.unwrap_or(0);
            let is_news = standing_for(tx, agent, path, request.call.as_ref().zip(identity))?.is_none();
            if is_news && waiting >= MAX_WAITING_PER_AGENT {
                return Err(Error::denied(format!(
                    "{MAX_WAITING_PER_AGENT} requests of this agent await a person already"
                )));
            }
            let sql = "INSERT INTO questions
                           (agent, path, question, identity, asked, expires, run, status, call, marks)
                       VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)";
            let expires = now + request.lifetime;
            let values =
                params![agent, path, &*question, identity, now, expires, run, &*status, call, by.marks.get()];
            let id = tx.insert(sql, values)?.cast_unsigned();
            chain.append(&asked(id))?;
            Ok((id, is_news))
        })
    }

    /// Changes whenever a person has decided something.
    pub fn verdicts(&self) -> watch::Receiver<()> {
        self.verdicts.subscribe()
    }

    /// Takes a verdict out of the queue, so that only one caller gets it. `None` while there is
    /// none yet; [`Verdict::Unanswered`] if the question was closed, or was sent for another task.
    pub fn collect(&self, by: &Actor, id: u64, task: Option<&str>) -> Result<Option<Verdict>> {
        self.with_chain(by, |tx, chain| {
            let sql = format!(
                "SELECT {COLUMNS}, COALESCE(verdict, ''), COALESCE(output, ?2), COALESCE(call, 'null'),
                        COALESCE(identity, '')
                 FROM questions WHERE id = ?1 AND question IS NOT NULL"
            );
            let found = tx.first(&sql, params![id, &b""[..]], |row| {
                let call = (from_json::<Option<HeldCall>>(row.text(11)?)?, row.text(12)?.to_owned());
                Ok((waiting(row)?, row.text(9)?.to_owned(), row.bytes(10)?.to_vec(), call))
            })?;
            let Some((Waiting { path, .. }, verdict, output, (call, identity))) = found else {
                return Ok(Some(Verdict::Unanswered));
            };
            let verdict = match &*verdict {
                SENDING => return Ok(None),
                "" => {
                    let standing = standing_for(tx, &by.agent, &path, call.as_ref().zip(Some(&*identity)))?;
                    let Some((standing, decider)) = standing else { return Ok(None) };
                    let approval = Approval::new(&path, id, ApprovalState::Approved);
                    let approval = Approval { by: Some(decider), standing: Some(standing), ..approval };
                    chain.append(&Record::Approval(approval))?;
                    Verdict::Waived
                }
                stored => match from_json(stored)? {
                    Verdict::Sent(_) if call.is_some_and(|call| call.is_for_other_task(task)) => {
                        return Ok(Some(Verdict::Unanswered));
                    }
                    Verdict::Approved => {
                        Precedent::Denied.clear(tx, &by.agent, &identity)?;
                        Verdict::Approved
                    }
                    Verdict::Sent(mut sent) => {
                        sent.stdout = output;
                        let approval = Approval::new(&path, id, ApprovalState::Collected);
                        chain.append(&Record::Approval(approval))?;
                        Verdict::Sent(sent)
                    }
                    other => other,
                },
            };
            Ok(Some(if close(tx, id)? { verdict } else { Verdict::Unanswered }))
        })
    }

    /// This action's requests that were sent for the agent and not collected, by their identities.
    pub fn sent_for(&self, agent: &str, path: &str) -> Result<Vec<(String, HeldCall)>> {
        let sql = format!(
            "SELECT identity, call FROM questions
             WHERE agent = ?1 AND question IS NOT NULL AND path = ?2 AND expires >= ?3 AND {WAS_SENT}"
        );
        let values = params![agent, path, SystemTime::now()];
        self.engine.read(|tx| {
            tx.all(&sql, values, |row| Ok((row.text(0)?.to_owned(), from_json(row.text(1)?)?)))
        })
    }

    /// Oldest first.
    pub fn decided(&self, agent: &str) -> Result<Vec<Decided>> {
        let sql = format!(
            "SELECT {COLUMNS}, verdict, COALESCE(call, 'null'), marks FROM questions
             WHERE agent = ?1 AND question IS NOT NULL
             AND verdict IS NOT NULL AND identity IS NOT NULL AND expires >= ?2 ORDER BY id"
        );
        self.engine.read(|tx| {
            tx.all(&sql, params![agent, SystemTime::now()], |row| {
                let verdict = Some(row.text(9)?).filter(|verdict| *verdict != SENDING);
                Ok(Decided {
                    request: waiting(row)?,
                    call: from_json(row.text(10)?)?,
                    verdict: verdict.map(from_json).transpose()?,
                    marks: Marks::from_bits(row.int(11)?),
                })
            })
        })
    }

    /// Gives how many requests were withdrawn: blanked, they could not be judged. One that has been
    /// sent stays, or the identical call would send it again.
    pub(crate) fn redact_questions(&self, blanker: &Blanker) -> Result<usize> {
        let blank = |text: &str| {
            blanker
                .bytes(text.as_bytes())
                .map_or(text.into(), |it| String::from_utf8_lossy(&it).into_owned())
        };
        self.engine.write(&[], |tx| {
            let sql = "SELECT id, COALESCE(status, ''), question || COALESCE(call, ''), COALESCE(verdict, ''), COALESCE(output, ?1)
                       FROM questions WHERE question IS NOT NULL";
            let open = tx.all(sql, params![&b""[..]], |row| {
                let holds_text = (2..=4).any(|at| row.bytes(at).is_ok_and(|it| blanker.bytes(it).is_some()));
                let held = holds_text.then_some((row.text(3)?.to_owned(), row.bytes(4)?.to_vec()));
                Ok((row.int::<u64>(0)?, blank(row.text(1)?), held))
            })?;
            let mut withdrawn = 0;
            for (id, status, held) in open {
                tx.run("UPDATE questions SET status = ?2 WHERE id = ?1 AND status <> ?2", params![id, &*status])?;
                let Some((verdict, output)) = held else { continue };
                if let Ok(Verdict::Sent(mut sent)) = from_json(&verdict) {
                    let blanked = blanker.bytes(&output);
                    sent.stderr = blank(&sent.stderr) + blanked.as_ref().map_or("", |_| "note: a part of the result has been redacted.\n");
                    let (verdict, output) = (json!(Verdict::Sent(sent)).to_string(), blanked.unwrap_or(output));
                    tx.run("UPDATE questions SET verdict = ?2, output = ?3 WHERE id = ?1", params![id, &*verdict, &output[..]])?;
                } else if verdict != SENDING {
                    withdrawn += usize::from(close(tx, id)?);
                    tx.run("UPDATE questions SET identity = NULL WHERE id = ?1", params![id])?;
                    continue;
                }
                let question = json!(Question { text: "(redacted)".into(), schema: None }).to_string();
                let call = json!(HeldCall::default()).to_string();
                tx.run("UPDATE questions SET question = ?2, call = ?3 WHERE id = ?1", params![id, &*question, &*call])?;
            }
            Ok(withdrawn)
        })
    }

    pub fn withdraw(&self, by: &Actor, path: &str, id: u64) -> Result<()> {
        self.with_chain(by, |tx, chain| {
            if close(tx, id)? {
                chain.append(&Record::Approval(Approval::new(
                    path,
                    id,
                    ApprovalState::Withdrawn,
                )))?;
            }
            Ok(())
        })
    }
}

/// The id of a standing approval that covers the call of that identity, and who gave it.
fn standing_for(
    tx: Tx,
    agent: &str,
    path: &str,
    call: Option<(&HeldCall, &str)>,
) -> Result<Option<(u64, String)>> {
    let Some((call, identity)) = call else { return Ok(None) };
    let sql = "SELECT id, decider, rules FROM standing
               WHERE agent = ?1 AND path = ?2 AND until > ?3 ORDER BY id";
    let found = tx.all(sql, params![agent, path, SystemTime::now()], |row| {
        let waived: Vec<String> = from_json(row.text(2)?)?;
        let covers = call.rules.iter().all(|rule| waived.contains(rule));
        Ok(covers.then_some((row.int(0)?, row.text(1)?.to_owned())))
    })?;
    match found.into_iter().flatten().next() {
        Some(_) if Precedent::Denied.exists(tx, agent, identity)? => Ok(None),
        standing => Ok(standing),
    }
}

/// For a backup, which must not bring back an approval, or a token that has been revoked.
pub(super) fn close_all(tx: Tx) -> Result<()> {
    tx.run("DELETE FROM standing", &[])?;
    tx.run("DELETE FROM tokens", &[])?;
    tx.run(CLOSE, &[]).map(drop)
}

/// Says whether it was open.
fn close(tx: Tx, id: u64) -> Result<bool> {
    Ok(tx.run(&format!("{CLOSE} AND id = ?1"), params![id])? > 0)
}

pub(super) fn waiting(row: Row) -> Result<Waiting> {
    let text =
        |column| Ok::<_, Error>(Some(row.text(column)?.to_owned()).filter(|it| !it.is_empty()));
    Ok(Waiting {
        id: row.int(0)?,
        agent: row.text(1)?.into(),
        path: row.text(2)?.into(),
        question: from_json(row.text(3)?)?,
        asked: second(row, 4)?,
        expires: second(row, 5)?,
        run: text(6)?,
        task: None,
        run_ended: false,
        status: text(7)?,
        is_call: row.int::<u8>(8)? == 1,
    })
}

pub(super) fn second(row: Row, column: usize) -> Result<Timestamp> {
    Ok(Timestamp::from_second(row.int::<i64>(column)? / 1_000_000_000).unwrap_or_default())
}

pub(super) fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text)
        .map_err(|error| Error::io(format!("the store's queue is damaged: {error}")))
}
