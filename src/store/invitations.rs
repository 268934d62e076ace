//! The link and the code by which a person decides one request from elsewhere. Both are signed
//! with a secret of that request's own, and so end with it.

use std::time::{Duration, SystemTime};

use ring::hmac::{self, HMAC_SHA256, Key};

use super::questions::{COLUMNS, waiting};
use super::sql::params;
use super::{Actor, Ruling, Store, tallies};
use ctxfs_core::approval::{CodeCheck, Invitation, Verdict, WRONG_CODES};
use ctxfs_core::error::Result;
use ctxfs_core::policy::Cap;
use ctxfs_core::record::{from_hex, hex};
use ctxfs_core::token::random_secret;

const TRIES: u64 = 3;
/// Over all of an agent's requests, or it could guess its way through by asking again and again.
const WRONG_CODES_A_DAY: u64 = 9;
const BY_CODE: &str = "approval code";
const LINK: &[u8] = b"link";

impl Store {
    pub fn invite(&self, id: u64) -> Result<Invitation> {
        let secret = random_secret()?;
        let sql =
            "UPDATE questions SET secret = ?2, wrong = 0 WHERE id = ?1 AND question IS NOT NULL";
        self.engine.write(&[], |tx| tx.run(sql, params![id, &*secret]))?;
        let signature = hex(hmac::sign(&key(&secret), LINK).as_ref());
        Ok(Invitation { signature, code: code(&secret) })
    }

    /// Whether the request still waits, and that is its link's signature.
    pub fn is_invited(&self, id: u64, signature: &str) -> Result<bool> {
        let sql = "SELECT secret FROM questions
                   WHERE id = ?1 AND secret IS NOT NULL AND verdict IS NULL AND expires >= ?2";
        let given = from_hex(signature);
        let fits = self.engine.read(|tx| {
            tx.first(sql, params![id, SystemTime::now()], |row| {
                Ok(hmac::verify(&key(row.text(0)?), LINK, &given).is_ok())
            })
        })?;
        Ok(fits == Some(true) && hex(&given) == signature)
    }

    /// Approves the agent's request of this identity if the code is right, and denies it at the
    /// third that is wrong.
    pub fn check_code(&self, by: &Actor, identity: &str, given: &str) -> Result<CodeCheck> {
        let (agent, now) = (&*by.agent, SystemTime::now());
        let cap = Cap {
            name: "wrong codes",
            tally: "wrong codes".into(),
            most: WRONG_CODES_A_DAY,
            window: Some(Duration::from_hours(24)),
        };
        // With the agent's chain, so that guesses which come at once are counted in turn.
        let (check, due) = self.with_chain(by, |tx, _| {
            let sql = format!(
                "SELECT {COLUMNS}, COALESCE(verdict, ''), COALESCE(secret, ''), COALESCE(wrong, 0) FROM questions
                 WHERE agent = ?1 AND identity = ?2 AND question IS NOT NULL AND expires >= ?3 ORDER BY id DESC"
            );
            let found = tx.first(&sql, params![agent, identity, now], |row| {
                Ok((waiting(row)?, !row.text(9)?.is_empty(), row.text(10)?.to_owned(), row.int::<u64>(11)?))
            })?;
            let (request, secret, wrong) = match found {
                Some((_, true, ..)) => return Ok((CodeCheck::Decided, None)),
                Some((request, _, secret, wrong)) if !secret.is_empty() => (request, secret, wrong),
                _ => return Ok((CodeCheck::NoRequest, None)),
            };
            if tallies::left(tx, agent, &cap, now)?.calls == 0 {
                return Ok((CodeCheck::Barred, None));
            }
            if wrong < TRIES && given == code(&secret) {
                return Ok((CodeCheck::Decided, Some((request, Verdict::Approved))));
            }
            _ = tallies::count(tx, agent, &[(cap.clone(), false)])?;
            tx.run("UPDATE questions SET wrong = wrong + 1 WHERE id = ?1", params![request.id])?;
            Ok(match TRIES.saturating_sub(wrong + 1) {
                0 => (CodeCheck::Decided, Some((request, Verdict::Denied(Some(WRONG_CODES.into()))))),
                left => (CodeCheck::Wrong(left), None),
            })
        })?;
        if let Some((request, verdict)) = due {
            self.decide(&request, &verdict, &Ruling { by: BY_CODE.into(), until: None })?;
        }
        Ok(check)
    }
}

fn key(secret: &str) -> Key {
    Key::new(HMAC_SHA256, secret.as_bytes())
}

fn code(secret: &str) -> String {
    let tag = hmac::sign(&key(secret), b"code");
    let number =
        tag.as_ref().iter().fold(0, |number, byte| (number * 256 + u32::from(*byte)) % 1_000_000);
    format!("{number:06}")
}
