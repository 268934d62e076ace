//! The person's side of the queue: verdicts, standing approvals, and requests sent without their caller.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde_json::json;

use super::fleet::Notification;
use super::history::{CUT_OFF, Chain};
use super::precedents::Precedent;
use super::questions::{CLOSE, COLUMNS, SENDING, from_json, second, waiting};
use super::sql::{Row, Tx, params};
use super::{Actor, Store};
use ctxfs_core::action::Exit;
use ctxfs_core::approval::{HeldCall, SentCall, Standing, Verdict, Waiting};
use ctxfs_core::error::Result;
use ctxfs_core::record::{Approval, ApprovalState, Record, system_time};

/// How long the agent has to collect anything but an approval, which keeps its request's time.
pub(super) const KEPT_FOR: Duration = Duration::from_hours(7 * 24);

/// Who decides on a request.
#[derive(Clone)]
pub struct Ruling {
    pub by: String,
    /// Until when the agent's other calls of the action are approved too.
    pub until: Option<Timestamp>,
}

impl Store {
    /// Oldest first.
    pub fn waiting(&self) -> Result<Vec<Waiting>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM questions
             WHERE question IS NOT NULL AND verdict IS NULL AND expires >= ?1 ORDER BY id"
        );
        self.engine.read(|tx| tx.all(&sql, params![SystemTime::now()], waiting))
    }

    /// The calls that are approved, and that nobody has sent. Oldest first.
    pub fn unsent(&self) -> Result<Vec<Waiting>> {
        let sql = format!("SELECT {COLUMNS} FROM questions WHERE {IS_UNSENT} ORDER BY id");
        self.engine.read(|tx| tx.all(&sql, params![SystemTime::now()], waiting))
    }

    /// Says whether the question was still waiting. An answer may be private, and is not recorded.
    pub fn decide(&self, request: &Waiting, verdict: &Verdict, ruling: &Ruling) -> Result<bool> {
        let (state, reason) = match verdict {
            Verdict::Approved | Verdict::Waived | Verdict::Sent(_) => {
                (ApprovalState::Approved, None)
            }
            Verdict::Denied(reason) => (ApprovalState::Denied, reason.clone()),
            Verdict::Answered(_) => (ApprovalState::Answered, None),
            Verdict::Unanswered => (ApprovalState::Withdrawn, None),
        };
        let now = SystemTime::now();
        let expires = (state != ApprovalState::Approved).then(|| now + KEPT_FOR);
        let decided = self.with_chain(&asker(request), |tx, chain| {
            let sql = "UPDATE questions SET verdict = ?2, expires = COALESCE(?3, expires)
                       WHERE id = ?1 AND question IS NOT NULL AND verdict IS NULL AND expires >= ?4";
            if tx.run(sql, params![request.id, &*json!(verdict).to_string(), expires, now])? == 0 {
                return Ok(false);
            }
            let approval = Approval::new(&request.path, request.id, state);
            rule(tx, chain, request, ruling, Approval { reason: reason.clone(), ..approval })?;
            Ok(true)
        })?;
        self.verdicts.send_replace(());
        Ok(decided)
    }

    /// All that would let a call go without asking.
    pub fn standing(&self) -> Result<Vec<Standing>> {
        let sql = format!(
            "SELECT id, agent, path, until, decider FROM standing WHERE until > ?1
             UNION ALL SELECT id, agent, path, expires, '' FROM questions WHERE {IS_UNSENT}
             AND id NOT IN (SELECT id FROM standing WHERE until > ?1) ORDER BY id"
        );
        self.engine.read(|tx| {
            tx.all(&sql, params![SystemTime::now()], |row| {
                let by = Some(row.text(4)?.to_owned()).filter(|by| !by.is_empty());
                Ok(Standing {
                    id: row.int(0)?,
                    agent: row.text(1)?.into(),
                    path: row.text(2)?.into(),
                    until: second(row, 3)?,
                    once: by.is_none(),
                    by,
                })
            })
        })
    }

    /// Says whether any of it was still unused.
    pub fn revoke(&self, standing: &Standing, by: &str) -> Result<bool> {
        self.with_chain(&Actor::outside_views(&standing.agent), |tx, chain| {
            let unsent = format!(r#"{CLOSE} AND id = ?1 AND verdict = '"approved"'"#);
            let id = params![standing.id];
            let is_revoked =
                tx.run("DELETE FROM standing WHERE id = ?1", id)? + tx.run(&unsent, id)? > 0;
            if is_revoked {
                let approval = Approval::new(&standing.path, standing.id, ApprovalState::Revoked);
                chain
                    .append(&Record::Approval(Approval { by: Some(by.to_owned()), ..approval }))?;
            }
            Ok(is_revoked)
        })
    }

    /// A call that waits, or was approved and is not collected, with what it takes to send it.
    pub fn held_call(&self, id: u64) -> Result<Option<(Waiting, Option<HeldCall>)>> {
        let sql = format!(
            "SELECT {COLUMNS}, COALESCE(call, 'null') FROM questions WHERE id = ?1 AND {IS_SENDABLE}"
        );
        self.engine.read(|tx| {
            tx.first(&sql, params![id, SystemTime::now()], |row| {
                Ok((waiting(row)?, from_json(row.text(9)?)?))
            })
        })
    }

    /// Takes the request from the queue and records its call in one step, so that it is sent at
    /// most once, whatever happens next. Gives the call's `seq`, unless someone else has taken it.
    pub fn begin_sending(
        &self,
        request: &Waiting,
        ruling: &Ruling,
        call: &Record,
    ) -> Result<Option<u64>> {
        let now = SystemTime::now();
        let seq = self.with_chain(&asker(request), |tx, chain| {
            let sql = format!(
                "UPDATE questions SET verdict = ?3, sender = ?4, expires = ?5
                 WHERE id = ?1 AND {IS_SENDABLE}"
            );
            let values = params![request.id, now, SENDING, self.history.daemon(), now + KEPT_FOR];
            if tx.run(&sql, values)? == 0 {
                return Ok(None);
            }
            let approval = Approval::new(&request.path, request.id, ApprovalState::Approved);
            rule(tx, chain, request, ruling, approval)?;
            chain.append(call).map(Some)
        })?;
        self.verdicts.send_replace(());
        Ok(seq)
    }

    /// Without a result, the request never left, and waits as before.
    pub fn end_sending(&self, request: &Waiting, sent: Option<&SentCall>) -> Result<()> {
        let expires = sent.is_none().then(|| system_time(request.expires));
        self.settle_sending(request.id, sent, expires)
    }

    pub(crate) fn close_cut_off_sendings(&self, is_dead: impl Fn(&str) -> bool) -> Result<()> {
        let sql = "SELECT id, sender FROM questions WHERE question IS NOT NULL AND sender <> ?1";
        let ids = self.engine.read(|tx| {
            tx.all(sql, params![self.history.daemon()], |row| {
                is_dead(row.text(1)?).then(|| row.int(0)).transpose()
            })
        })?;
        let stderr = format!("{CUT_OFF}; check before you ask for it again.\n");
        let unknown = SentCall { exit: Exit::Unreachable as u8, stderr, stdout: Vec::new() };
        ids.into_iter().flatten().try_for_each(|id| self.settle_sending(id, Some(&unknown), None))
    }

    fn settle_sending(
        &self,
        id: u64,
        sent: Option<&SentCall>,
        expires: Option<SystemTime>,
    ) -> Result<()> {
        let verdict = sent.map(|sent| json!({ "sent": sent }).to_string());
        let output = sent.map(|sent| &sent.stdout[..]);
        self.engine.write(&[], |tx| {
            let sql = "SELECT agent, identity FROM questions WHERE id = ?1 AND sender IS NOT NULL";
            let read = |row: Row| Ok((row.text(0)?.to_owned(), row.text(1)?.to_owned()));
            if let Some((agent, identity)) =
                tx.first(sql, params![id], read)?.filter(|_| sent.is_some())
            {
                Precedent::Denied.clear(tx, &agent, &identity)?;
                Precedent::Sent.note(tx, &agent, &identity)?;
            }
            let sql = "UPDATE questions SET verdict = ?2, output = ?3, sender = NULL,
                           expires = COALESCE(?4, expires)
                       WHERE id = ?1 AND sender IS NOT NULL";
            tx.notify(|| Notification::Verdict);
            tx.run(sql, params![id, verdict.as_deref(), output, expires])
        })?;
        self.verdicts.send_replace(());
        Ok(())
    }
}

/// A call that is approved, and that nobody has sent. `?1` is the present time.
const IS_UNSENT: &str =
    r#"question IS NOT NULL AND call IS NOT NULL AND verdict = '"approved"' AND expires >= ?1"#;

/// `?2` is the present time.
const IS_SENDABLE: &str =
    r#"question IS NOT NULL AND expires >= ?2 AND (verdict IS NULL OR verdict = '"approved"')"#;

/// `None` for a question that is no call.
fn identity_of(tx: Tx, id: u64) -> Result<Option<String>> {
    let sql = "SELECT identity FROM questions WHERE id = ?1 AND call IS NOT NULL";
    tx.first(sql, params![id], |row| row.text(0).map(String::from))
}

/// A decision is a part of the run that asked for it.
fn asker(request: &Waiting) -> Actor {
    Actor { run: request.run.as_deref().map(Into::into), ..Actor::outside_views(&request.agent) }
}

fn rule(
    tx: Tx,
    chain: &mut Chain,
    request: &Waiting,
    ruling: &Ruling,
    approval: Approval,
) -> Result<()> {
    if let Some(until) = ruling.until {
        let sql = "SELECT COALESCE(call, 'null') FROM questions WHERE id = ?1";
        let call =
            tx.first(sql, params![request.id], |row| from_json::<Option<HeldCall>>(row.text(0)?))?;
        let rules = json!(call.flatten().unwrap_or_default().rules).to_string();
        // A newer one takes the place of an older, so that one `revoke` ends it.
        let (agent, path) = (&*request.agent, &*request.path);
        let sql =
            "DELETE FROM standing WHERE agent = ?1 AND path = ?2 AND rules = ?3 OR until <= ?4";
        tx.run(sql, params![agent, path, &*rules, SystemTime::now()])?;
        let values = params![request.id, agent, path, system_time(until), &*ruling.by, &*rules];
        tx.run("INSERT INTO standing VALUES (?1, ?2, ?3, ?4, ?5, ?6)", values)?;
    }
    if approval.state == ApprovalState::Denied
        && let Some(identity) = identity_of(tx, request.id)?
    {
        Precedent::Denied.note(tx, &request.agent, &identity)?;
    }
    tx.notify(|| Notification::Verdict);
    let until = ruling.until.map(|until| format!("{until:.0}"));
    chain
        .append(&Record::Approval(Approval { by: Some(ruling.by.clone()), until, ..approval }))
        .map(drop)
}
