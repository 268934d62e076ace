//! Keeps what a space takes besides its files within bounds: its old versions, and what waits to be
//! swept. Past the allowance, that is cleared in the background. Well past it, its writers wait.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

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
    /// Two threads that cleared it together would each remove the whole excess.
    clearing: Arc<Mutex<()>>,
}

impl Store {
    /// Call it before adding to a space, with no lock held. It may wait.
    pub fn make_room(&self, space: &Space) -> Result<()> {
        for _ in 0..TRIES {
            let crowding = self.crowded.0.lock().get(&space.id).filter(|it| it.must_wait).cloned();
            let Some(crowding) = crowding else { return Ok(()) };
            if self.clear(&crowding)? {
                return Ok(());
            }
        }
        // Without a quota, only the disk refuses a write.
        self.limit(&space.name).map_or(Ok(()), |_| {
            let message = "deleted or replaced files that are still open take all the room that \
                           the quota leaves them; close them";
            Err(Error::new(libc::EDQUOT, message))
        })
    }

    pub(super) fn clear_crowded(&self) -> Result<()> {
        let all: Vec<_> = self.crowded.0.lock().values().cloned().collect();
        all.iter().try_for_each(|crowding| self.clear(crowding).map(drop))
    }

    /// Says whether writers may go on.
    pub(super) fn note_totals(&self, space: &Space, totals: Totals) -> bool {
        let (excess, allowance) = self.excess(space, totals);
        let must_wait = excess > MIN_LEEWAY_BYTES.max(allowance / 4);
        let mut crowded = self.crowded.0.lock();
        if excess <= 0 {
            crowded.remove(&space.id);
            return true;
        }
        let new = || Crowding { space: space.clone(), must_wait, clearing: Arc::default() };
        crowded.entry(space.id).or_insert_with(new).must_wait = must_wait;
        !must_wait
    }

    /// Whether the space is past its allowance.
    pub(super) fn is_crowded(&self, space: &Space) -> bool {
        self.crowded.0.lock().contains_key(&space.id)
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

    /// Frees garbage, and then as many versions as it takes. Says whether writers may go on.
    fn clear(&self, Crowding { space, clearing, .. }: &Crowding) -> Result<bool> {
        let _alone = clearing.lock();
        let totals = || self.engine.read(|tx| space.totals(tx));
        let (excess, allowance) = self.excess(space, totals()?);
        if excess > 0 {
            let began = std::time::SystemTime::now();
            let excess = excess - self.sweep_in_haste(space)?;
            if excess > 0 && !space.name.is_scratch() {
                self.thin(space, excess + allowance / PARTS_TO_SPARE, allowance, began)?;
            }
        }
        Ok(self.note_totals(space, totals()?))
    }

    /// What an older store brought along is allowed only for as long as that much is there.
    pub(super) fn settle_inherited(&self) -> Result<()> {
        let sql =
            "UPDATE spaces SET inherited = CASE WHEN stored > used THEN stored - used ELSE 0 END
                   WHERE inherited > 0 AND inherited > stored - used";
        self.engine.write(&[], |tx| tx.run(sql, params![]).map(drop))
    }
}
