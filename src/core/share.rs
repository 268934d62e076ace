//! An amount of something scarce, of which users hold parts for a while.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Its clones count together.
#[derive(Clone, Default)]
pub struct Share(Arc<AtomicU64>);

/// Is given back when it is dropped.
pub struct Claim {
    share: Share,
    amount: u64,
}

impl Share {
    /// It starts out empty.
    pub fn claim(&self) -> Claim {
        Claim { share: self.clone(), amount: 0 }
    }

    /// The sum of its claims.
    pub fn used(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn has_other_users(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl Claim {
    /// Takes nothing, and says so, if the share's claims would then pass `limit`.
    #[must_use]
    pub fn grow(&mut self, more: u64, limit: u64) -> bool {
        let within = |used: u64| used.checked_add(more).filter(|sum| *sum <= limit);
        let fits = self.share.0.try_update(Relaxed, Relaxed, within).is_ok();
        self.amount += if fits { more } else { 0 };
        fits
    }

    pub fn set(&mut self, amount: u64) {
        self.share.0.fetch_add(amount.wrapping_sub(self.amount), Relaxed);
        self.amount = amount;
    }

    pub fn amount(&self) -> u64 {
        self.amount
    }

    pub fn share(&self) -> &Share {
        &self.share
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.set(0);
    }
}
