//! `ask`: a question for a person.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::BuiltIn;
use crate::view::View;
use ctxfs_core::action::{Effect, Exit, Failure, Output};
use ctxfs_core::approval::{ApprovalRequest, MAX_WAIT, Question, Verdict};

#[derive(Deserialize)]
pub struct Ask {
    question: String,
    wait: Option<u64>,
}

#[async_trait]
impl BuiltIn for Ask {
    const NAME: &str = "ask";
    const SUMMARY: &str = "Ask a person a question, and print the answer";
    const DETAILS: &str = "Exit 5 means no answer yet: ask the same question again to collect it. \
        Exit 3 means that the person declined.";
    const EFFECT: Effect = Effect::Write;
    const TIMEOUT: Duration = MAX_WAIT.saturating_mul(2);
    const IS_QUESTION: bool = true;
    const REQUIRED: &[&str] = &["question"];

    fn arguments() -> Value {
        json!({
            "question": {
                "type": "string",
                "pattern": "\\S",
                "maxLength": 10_000,
                "examples": ["Which region should this go to?"],
            },
            "wait": {
                "type": "integer",
                "minimum": 0,
                "maximum": MAX_WAIT.as_secs(),
                "default": MAX_WAIT.as_secs(),
                "description": "Seconds to wait",
            },
        })
    }

    async fn run(self, view: Arc<View>, output: &mut dyn Output) -> Result<(), Failure> {
        let text = view.secrets().mask(&self.question);
        let question = Question { text, schema: Some(json!({ "type": "string" })) };
        let wait = self.wait.map_or(MAX_WAIT, Duration::from_secs);
        let request =
            ApprovalRequest::lasting("tools/ctx/ask", question, self.question.into(), wait);
        match view.caller.consult(request).await? {
            Verdict::Answered(Value::String(answer)) => {
                output.stdout(format!("{answer}\n").as_bytes()).await;
                Ok(())
            }
            Verdict::Unanswered => Err(Failure::still_waiting()),
            Verdict::Denied(Some(reason)) => {
                let message = format!("the person declined to answer. Their reason: {reason}");
                Err(Failure::new(Exit::Refused, message))
            }
            _ => Err(Failure::new(Exit::Refused, "the person declined to answer.")),
        }
    }
}
