//! How work that a command waits for tells the user what is going on.

use ctxfs_core::health::{Health, SourceState};

pub trait Reporter: Send + Sync {
    /// Ends the display of the work under way.
    fn warn(&self, message: &str);

    /// The work under way is still displayed afterwards.
    fn note(&self, message: &str);

    /// Calls `work` once, and meanwhile shows that `activity` goes on.
    fn show_activity(&self, activity: &str, work: &mut dyn FnMut());
}

impl dyn Reporter + '_ {
    pub fn during<T>(&self, activity: &str, work: impl FnOnce() -> T) -> T {
        let mut work = Some(work);
        let mut outcome = None;
        self.show_activity(activity, &mut || outcome = work.take().map(|work| work()));
        outcome.expect("a reporter calls the work once")
    }

    pub fn warn_of_failed(&self, sources: &[Health]) {
        for source in sources {
            let verb = match source.state {
                SourceState::Refused => "is refused",
                SourceState::Loading => "is not ready",
                SourceState::Ok | SourceState::Failed => "failed",
            };
            if let Some(error) = &source.error {
                self.warn(&format!("the source {} {verb}: {error}", source.name));
            }
        }
    }
}
