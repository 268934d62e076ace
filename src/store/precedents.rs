//! What a person last did about the very same call. It outlasts the request, which the agent closes
//! by collecting it.

use std::time::SystemTime;

use super::decisions::KEPT_FOR;
use super::sql::Tx;
use super::tallies;
use ctxfs_core::approval::Question;
use ctxfs_core::error::Result;
use ctxfs_core::policy::Cap;

#[derive(Clone, Copy)]
pub(super) enum Precedent {
    Denied,
    /// By `approve --send`.
    Sent,
}

impl Precedent {
    pub fn note(self, tx: Tx, agent: &str, identity: &str) -> Result<()> {
        tallies::count(tx, agent, &[(self.cap(identity), false)]).map(drop)
    }

    pub fn clear(self, tx: Tx, agent: &str, identity: &str) -> Result<()> {
        tallies::reset(tx, agent, &self.cap(identity))
    }

    pub fn exists(self, tx: Tx, agent: &str, identity: &str) -> Result<bool> {
        Ok(tallies::left(tx, agent, &self.cap(identity), SystemTime::now())?.calls == 0)
    }

    fn cap(self, identity: &str) -> Cap {
        let name = self.word();
        Cap { name, tally: format!("{name} {identity}"), most: 1, window: Some(KEPT_FOR) }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::Sent => "sent",
        }
    }
}

/// Tells of them after the question's first line, which says why it is asked.
pub(super) fn annotated(
    tx: Tx,
    agent: &str,
    identity: &str,
    question: &Question,
) -> Result<Question> {
    let mut question = question.clone();
    let after_reason = question.text.find('\n').unwrap_or(question.text.len());
    for precedent in [Precedent::Denied, Precedent::Sent] {
        if precedent.exists(tx, agent, identity)? {
            let note = format!("\nA person has {} an identical call before.", precedent.word());
            question.text.insert_str(after_reason, &note);
        }
    }
    Ok(question)
}
