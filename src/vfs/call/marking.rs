//! What a call shows its run: the marks that this gives, and the text that the guard may go by.

use super::ending::{Ending, Origin};
use super::gate::Gate;
use super::history;
use super::serve::Conversation;
use crate::guard::marks_of_result;
use ctxfs_core::blocking;
use ctxfs_core::marks::Marks;

/// The marks of a call that is being sent.
#[derive(Clone, Copy, Default)]
pub struct CallMarks {
    pub of_result: Marks,
    /// When it was sent.
    of_run: Marks,
}

impl Gate<'_> {
    pub fn note_sending(&self) -> CallMarks {
        let Some(observer) = self.caller.observer() else { return CallMarks::default() };
        let (policy, of_run) = (observer.policy(), observer.marks());
        // Only a trusted result could give back what is written.
        if policy.guard().is_on && !policy.guard().trusted.is_empty() {
            observer.provenance.seen.note_call(self.action, self.call, of_run);
        }
        CallMarks { of_result: marks_of_result(policy.guard(), self.action), of_run }
    }
}

impl Origin<'_> {
    /// Comes before any of the source's text is shown.
    pub async fn mark(self) {
        let (marks, path) = (self.marks, self.path.to_owned());
        if let Some(observer) = self.caller.observer().filter(|it| it.is_news(marks)).cloned() {
            observer.provenance.add(marks);
            _ = history::write(self.caller, move |_| {
                observer.mark(marks, path);
                Ok(())
            })
            .await;
        }
    }
}

impl Conversation {
    pub fn note_help(&self, text: &str) {
        if let Some(observer) = self.caller.observer().filter(|it| it.is_guarded()) {
            observer.provenance.seen.note_text(String::new(), text, Marks::NONE);
        }
    }

    /// A failure vouches for nothing, since an error tends to quote what was asked.
    pub fn note_result(&self, gate: &Gate, seq: u64, ending: &Ending, marks: CallMarks) {
        let Some(observer) = self.caller.observer().filter(|it| it.is_guarded()) else { return };
        let has_failed = !matches!(ending, Ending::Answered(Ok(())));
        let of_result = marks.of_result | Marks::UNTRUSTED.when(has_failed);
        let output = self.printer.fingerprint.start();
        blocking::if_large(output.len(), || {
            let output = String::from_utf8_lossy(output);
            observer.provenance.seen.note_result(
                gate.action,
                gate.call,
                seq,
                &output,
                of_result,
                marks.of_run,
            );
        });
    }
}
