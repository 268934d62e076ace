//! The secrets that the daemon knows, so that it can mask them in all that leaves it.

use std::sync::Arc;

use parking_lot::RwLock;

pub const MASK: &str = "***";

/// Masking shorter values, such as a port or `true`, would corrupt results and protect nothing.
const MIN_SECRET_BYTES: usize = 6;

/// Cheap to clone; clones share one set, which only grows.
#[derive(Clone, Default)]
pub struct Secrets {
    known: Arc<RwLock<Vec<String>>>,
}

impl Secrets {
    pub fn add(&self, secret: &str) {
        let mut known = self.known.write();
        if secret.len() >= MIN_SECRET_BYTES && !known.iter().any(|other| other == secret) {
            known.push(secret.to_owned());
        }
    }

    pub fn mask(&self, text: &str) -> String {
        self.known.read().iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
    }
}
