//! Keeps what a space takes besides its files within bounds: its old versions, and what waits to be
//! swept. Past the allowance, that is cleared in the background. Well past it, its writers wait.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::holdings::Holdings;
use super::quota::Totals;
use super::sql::params;
use super::{Space, Store};
use ctxfs_core::error::{Error, Result};

/// Writers wait once the allowance is passed by this much, or by a quarter if that is more.
const MIN_LEEWAY_BYTES: i64 = 8 << 20;
/// Thinning frees one part in this many of the allowance more than it must, so that it is seldom.
const PARTS_TO_SPARE: i64 = 10;
/// Other writers of the space may fill it again meanwhile.
const TRIES: usize = 3;

/// The spaces that are past their allowance, by id.
#[derive(Default)]
pub struct Crowded(Mutex<HashMap<i64, Crowding>>);

#[derive(Clone)]
struct Crowding {
    space: Space,
    must_wait: bool,
    /// As it was when the space was last cleared. Removing versions would free none of it.
    held: Arc<Holdings>,
    /// Two threads that cleared it together would each remove the whole excess.
    clearing: Arc<Mutex<()>>,
}

impl Store {
    /// Call it before adding to a space, with no lock held. It may wait.
    pub fn make_room(&self, space: &Space, agent: &str) -> Result<()> {
        for _ in 0..TRIES {
            let Some(crowding) = self.crowding(space.id).filter(|it| it.must_wait) else { break };
            self.clear(&crowding)?;
        }
        self.check_holdings(space.id, agent)
    }

    /// Whether an agent may open more files of a space. Without a quota, it always may.
    pub fn check_holdings(&self, space: i64, agent: &str) -> Result<()> {
        let Some(Crowding { space, held, .. }) = self.crowding(space) else { return Ok(()) };
        let most = self.limit(&space.name).map(|_| self.allowance(&space.name));
        let is_too_much = |held: &Holdings| {
            most.zip(held.by_agent.get(agent)).is_some_and(|(most, own)| own.unsigned_abs() > most)
        };
        // It may have closed them since.
        if is_too_much(&held) && is_too_much(&self.engine.read(|tx| self.holdings(tx, &space))?) {
            let message = "the deleted or replaced files that this agent still has open take all \
                           the room that the quota leaves them; close them";
            return Err(Error::new(libc::EDQUOT, message));
        }
        Ok(())
    }

    pub(super) fn clear_crowded(&self) -> Result<()> {
        let all: Vec<_> = self.crowded.0.lock().values().cloned().collect();
        all.iter().try_for_each(|crowding| self.clear(crowding))
    }

    /// Says whether the space is past its allowance.
    pub(super) fn note_totals(&self, space: &Space, totals: Totals) -> bool {
        let (excess, allowance) = self.excess(space, totals);
        let mut crowded = self.crowded.0.lock();
        if excess <= 0 {
            crowded.remove(&space.id);
            return false;
        }
        let crowding = crowded.entry(space.id).or_insert_with(|| Crowding {
            space: space.clone(),
            must_wait: false,
            held: Arc::default(),
            clearing: Arc::default(),
        });
        crowding.must_wait = excess - crowding.held.total > MIN_LEEWAY_BYTES.max(allowance / 4);
        true
    }

    fn crowding(&self, space: i64) -> Option<Crowding> {
        self.crowded.0.lock().get(&space).cloned()
    }

    /// How far the space is past its allowance, and that allowance.
    fn excess(&self, space: &Space, Totals { used, stored, inherited }: Totals) -> (i64, i64) {
        let configured = self.bound(|bounds| bounds.max_version_bytes());
        let configured = configured.filter(|_| !space.name.is_scratch());
        let allowance = configured.unwrap_or_else(|| self.allowance(&space.name));
        let allowance = i64::try_from(allowance).unwrap_or(i64::MAX);
        (
            stored
                .saturating_sub_unsigned(used)
                .saturating_sub(inherited)
                .saturating_sub(allowance),
            allowance,
        )
    }

    /// Frees garbage, and then as many versions as it takes.
    fn clear(&self, Crowding { space, clearing, .. }: &Crowding) -> Result<()> {
        let _alone = clearing.lock();
        let totals = || self.engine.read(|tx| space.totals(tx));
        let (excess, allowance) = self.excess(space, totals()?);
        if excess > 0 {
            let began = std::time::SystemTime::now();
            // What becomes garbage meanwhile is no reason to remove a version.
            let excess = excess - self.sweep_in_haste(space)?;
            let held = Arc::new(self.engine.read(|tx| self.holdings(tx, space))?);
            // Others may be freeing too: the sweeper, or another host.
            let excess_now = |totals| self.excess(space, totals).0 - held.total;
            let excess = (excess - held.total).min(excess_now(totals()?));
            if excess > 0 && !space.name.is_scratch() {
                let spare = allowance / PARTS_TO_SPARE;
                let wanted = |totals, freed: i64| (excess - freed).min(excess_now(totals)) + spare;
                self.thin(space, wanted, allowance, began)?;
            }
            self.crowded.0.lock().entry(space.id).and_modify(|it| it.held = held);
        }
        self.note_totals(space, totals()?);
        Ok(())
    }

    /// What an older store brought along is allowed only for as long as that much is there.
    pub(super) fn settle_inherited(&self) -> Result<()> {
        let sql =
            "UPDATE spaces SET inherited = CASE WHEN stored > used THEN stored - used ELSE 0 END
                   WHERE inherited > 0 AND inherited > stored - used";
        self.engine.write(&[], |tx| tx.run(sql, params![]).map(drop))
    }
}
