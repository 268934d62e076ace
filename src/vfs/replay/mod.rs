//! A run whose calls are answered from another's records, and whose memory is thrown away.

mod arguments;
mod recording;

pub use self::recording::Recording;
pub(crate) use self::recording::{Answer, RecordedResult};
use crate::view::MemorySnapshot;

pub struct Replay {
    pub recording: Recording,
    /// As it was when the recorded run began.
    pub memory: MemorySnapshot,
}
