//! The one path of every call: parse, validate, gate, record, send, record, print.

mod answer;
mod caller;
mod channel;
mod complexity;
mod describe;
mod ending;
mod exact;
mod example;
mod fetch;
mod files;
mod flags;
mod gate;
mod held;
mod help;
mod history;
mod limits;
mod names;
mod passwords;
mod perform;
mod playback;
mod printer;
mod repeats;
mod send;
mod serve;
mod shape;
mod stdout;
mod streaks;
#[cfg(test)]
mod tests;
mod unattended;
mod unlisted;
mod validate;
mod values;

pub use self::answer::fit_answer;
pub(crate) use self::caller::Caller;
pub(crate) use self::describe::schema_json;
pub(crate) use self::fetch::fetch;
pub(crate) use self::gate::{DENIED_BY_PERSON, OUTSIDE_A_LIMIT};
pub(crate) use self::help::{action_file, synopsis};
pub use self::history::recorded_output;
pub use self::limits::{has_argument, has_other_type, hidden_for_lack, offer};
pub use self::passwords::remember_passwords;
pub use self::serve::serve;
pub(crate) use self::shape::Shape;
pub(crate) use self::streaks::{Repeats, Streaks};
pub use self::unattended::send_held;
