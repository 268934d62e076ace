//! What a run has printed: masked as it comes, and cut to its start and its end.

use std::collections::VecDeque;

use ctxfs_core::secret::{Masker, Secrets};

const HEAD_BYTES: usize = 64 << 10;
const TAIL_BYTES: usize = 448 << 10;

#[derive(Default)]
pub struct Transcript {
    masker: Option<Masker>,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: usize,
}

impl Transcript {
    pub fn add(&mut self, printed: &[u8], secrets: &Secrets) {
        let masked = self.masker.get_or_insert_with(|| secrets.masker()).push(printed);
        self.keep(&masked);
    }

    /// Takes in what was held back because a secret starts that way.
    pub fn finish(&mut self) {
        let rest = self.masker.as_mut().map(Masker::finish);
        self.keep(&rest.unwrap_or_default());
    }

    fn keep(&mut self, masked: &[u8]) {
        let (first, rest) = masked.split_at(masked.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend(first);
        self.tail.extend(rest);
        let surplus = self.tail.len().saturating_sub(TAIL_BYTES);
        self.tail.drain(..surplus);
        self.left_out += surplus;
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = self.head.clone();
        if self.left_out > 0 {
            bytes.extend(format!("\n[ctxfs: {} bytes are left out here]\n", self.left_out).bytes());
        }
        bytes.extend(&self.tail);
        bytes
    }
}
