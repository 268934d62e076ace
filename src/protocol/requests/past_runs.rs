//! Past and live runs, as a person looks at them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use ctxfs_core::action::Effect;

/// A call of a source that is not known to be a read.
#[derive(Clone, Serialize, Deserialize)]
pub struct OutsideWrite {
    pub seq: u64,
    pub time: String,
    pub path: String,
    pub effect: Option<Effect>,
    pub origin: Option<String>,
    pub args: Map<String, Value>,
    /// `None` while it is under way, or if it was cut off.
    pub exit: Option<u8>,
    pub status: Option<u16>,
    pub error: Option<String>,
}
