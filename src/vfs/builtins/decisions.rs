//! What people have decided on the agent's requests, while it has yet to collect that.

use serde_json::Value;

use crate::view::View;
use ctxfs_core::approval::{Decided, Verdict};
use ctxfs_core::error::Result;
use ctxfs_core::marks::Marks;
use ctxfs_core::wording::{brief, single_quoted};

const MAX_TEXT_BYTES: usize = 2000;

const FILE: &str = "state/decisions.md";

pub struct Item {
    /// Of a list.
    pub line: String,
    marks: Marks,
    answer: Option<String>,
}

impl Item {
    pub fn note_shown(&self, view: &View) {
        view.observer.mark(self.marks, FILE);
        if let Some(answer) = self.answer.as_ref().filter(|_| view.observer.is_guarded()) {
            view.observer.provenance.seen.note_said(answer);
        }
    }
}

/// Oldest first. With `skips_marked`, none quotes a marked run. It waits for the store.
pub fn items(view: &View, skips_marked: bool) -> Result<Vec<Item>> {
    // A replay collects nothing.
    if view.run_state.replay.is_some() {
        return Ok(Vec::new());
    }
    let mut decided = view.store().decided(view.agent())?;
    decided.retain(|it| view.toolbox().action(&it.request.path).is_some());
    let task = view.caller.task();
    let item = |decided: &Decided| {
        let quotes = decided.marks.is_empty() || !skips_marked;
        let answer = match &decided.verdict {
            Some(Verdict::Answered(Value::String(answer))) => Some(answer.clone()),
            _ => None,
        };
        let line = view.secrets().mask(&line(decided, quotes, task.as_deref()));
        Item { line, marks: decided.marks.when(quotes), answer }
    };
    Ok(decided.iter().map(item).collect())
}

fn line(
    Decided { request, call, verdict, .. }: &Decided,
    quotes: bool,
    task: Option<&str>,
) -> String {
    let what = match call.as_ref().map(|call| &call.words) {
        _ if !quotes => format!("{}, as a marked run asked; {FILE} has its words", request.path),
        Some(Some(words)) => format!("{} {words}", request.path),
        Some(None) => format!("{}, as in request {} of your history", request.path, request.id),
        None => format!(
            "{} {}",
            request.path,
            single_quoted(&brief(&request.question.text, MAX_TEXT_BYTES))
        ),
    };
    let decision = match verdict {
        Some(Verdict::Sent(_)) | None
            if call.as_ref().is_some_and(|it| it.is_for_other_task(task)) =>
        {
            "Approved and sent for another task; the identical call asks whether to send it again"
                .to_owned()
        }
        Some(Verdict::Approved | Verdict::Waived) => {
            "Approved, and not sent yet; the identical call sends it".to_owned()
        }
        Some(Verdict::Sent(sent)) => {
            format!(
                "Approved and sent, with exit {}; the identical call prints the result, and sends nothing",
                sent.exit
            )
        }
        None => "Approved, and being sent; the identical call waits for the result".to_owned(),
        Some(Verdict::Denied(Some(reason))) => {
            format!("Denied, saying {:?}", brief(reason, MAX_TEXT_BYTES))
        }
        Some(Verdict::Denied(None) | Verdict::Unanswered) => "Denied".to_owned(),
        Some(Verdict::Answered(Value::String(answer))) => {
            format!("Answered {:?}", brief(answer, MAX_TEXT_BYTES))
        }
        Some(Verdict::Answered(answer)) => format!("Answered {answer}"),
    };
    format!("- {decision}: {what}\n")
}
