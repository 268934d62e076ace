//! One request or question: its card, and the decision that comes back from that.

use std::time::Duration;

use maud::{Markup, html};

use crate::html::{Text, run_link, time};
use crate::reply::Visit;
use ctxfs_core::approval::Waiting;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::{duration, one_line, parse_duration};
use ctxfs_protocol::{Decide, Decision, SendHeld};

const MAX_RESULT_BYTES: usize = 500;
/// The id of the form that decides on several.
pub const SEVERAL: &str = "several";

/// `key` is that of the link which led here, whose holder may decide this one request and no more.
pub fn card(request: &Waiting, key: Option<&str>) -> Markup {
    let Waiting { id, question, .. } = request;
    let action = if key.is_some() { format!("/requests/{id}") } else { "/approvals".to_owned() };
    let form = |class: &str, inner: Markup| {
        html! {
            form.(class) method="post" action=(action) {
                input type="hidden" name="id" value=(id);
                @if let Some(key) = key { input type="hidden" name="key" value=(key); }
                (inner)
            }
        }
    };
    // ctxfs itself writes the first line of a call's text.
    let (why, text) = match question.text.split_once('\n').filter(|_| request.is_call) {
        Some((why, text)) => (Some(why), text.trim_start_matches('\n')),
        None => (None, &*question.text),
    };
    let fields = question.schema.as_ref().and_then(|schema| schema["properties"].as_object());
    let asker = if key.is_some() {
        String::new()
    } else {
        format!("{:?} {}", request.run, request.run_ended)
    };
    html! {
        article.card id=(format!("request-{id}")) data-row data-asker=(asker) {
            header {
                @if key.is_none() { input type="checkbox" name="id" value=(id) form=(SEVERAL) aria-label=(format!("Select request {id}")); }
                h2 { (Text(&request.agent)) span.dim { @if request.is_call { " wants to call " } @else { " asks, from " } } span.mono { (Text(&request.path)) } }
                span.dim.push { "#" (id) " · " (time(request.asked)) }
            }
            dl {
                @if let Some(task) = &request.task { dt { "Task" } dd { (Text(task)) } }
                @if let Some(status) = &request.status { dt { "Status" } dd { (Text(status)) } }
                @if let Some(run) = request.run.as_ref().filter(|_| request.task.is_some() && key.is_none()) {
                    dt { "Run" } dd { (run_link(run)) @if request.run_ended { span.dim { ", which has ended" } } }
                }
                @if let Some(why) = why { dt { "Held" } dd { (Text(why.trim_start_matches("Asked "))) } }
            }
            pre.box { (Text(text)) }
            @if let Some(fields) = fields {
                dl { @for (name, field) in fields { dt.mono { (Text(name)) } dd.mono { (Text(&field.to_string())) } } }
            }
            div.actions {
                @if question.schema.is_some() {
                    (form("grow", html! {
                        input name="text" aria-label="Answer" required
                            placeholder=(if fields.is_some() { "A value, or a JSON object" } else { "Your answer" });
                        button.primary name="decision" value="answer" { "Answer" }
                    }))
                } @else {
                    (form("", html! {
                        @if request.is_call && request.run_ended {
                            button.primary name="decision" value="send" data-approve { "Approve and send" }
                            button name="decision" value="approve" title="It goes when the agent repeats the call" { "Approve only" }
                        } @else {
                            button.primary name="decision" value="approve" data-approve { "Approve" }
                            @if request.is_call { button name="decision" value="send" title="Even if its caller has gone" { "Send now" } }
                        }
                        @if request.is_call && key.is_none() {
                            button name="for" value="1h" title="Also lets this agent's other calls of this action go, where the same rules hold them" { "Allow for 1h" }
                        }
                    }))
                }
                (form("grow", html! {
                    input name="reason" aria-label="Reason" placeholder="Why not? The agent is told" maxlength="500";
                    button.danger name="decision" value="deny" { "Deny" }
                }))
            }
        }
    }
}

/// Does what the form says, and tells how that went.
pub async fn carry_out(visit: &Visit, id: u64, lasting: Option<Duration>) -> Result<String> {
    let (fields, by) = (&visit.fields, visit.by());
    let also = lasting
        .map(|time| {
            format!(
                ", and so are calls of that action that the same rules hold, for {}",
                duration(time)
            )
        })
        .unwrap_or_default();
    let (decision, done) = match fields.get("decision").or(lasting.map(|_| "approve")) {
        Some("approve") => (Decision::Approve(lasting), "approved"),
        Some("deny") if lasting.is_none() => {
            (Decision::Deny(fields.get("reason").map(Into::into)), "denied")
        }
        Some("answer") if lasting.is_none() => {
            (Decision::Answer(fields.require("text")?.into()), "answered")
        }
        Some("send") => {
            let sent = visit
                .app
                .ask(SendHeld { setup: visit.app.setup().await?, id, lasting, by })
                .await?;
            return match sent.exit {
                0 => Ok(format!(
                    "Request {id} was sent{also}. {}",
                    one_line(&sent.stdout, MAX_RESULT_BYTES)
                )),
                exit => Err(Error::io(format!(
                    "Request {id} was sent, and exited {exit}: {}",
                    one_line(&sent.stderr, MAX_RESULT_BYTES)
                ))),
            };
        }
        _ => {
            return Err(Error::invalid(
                "give `decision`: approve, send, deny or answer; `for` goes with the first two",
            ));
        }
    };
    let request = visit.app.ask(Decide { id, decision, by }).await?;
    let is_unsent = done == "approved" && request.is_call && request.run_ended;
    let unsent = if is_unsent {
        " Its run has ended, so it goes when the agent repeats the call."
    } else {
        ""
    };
    Ok(format!("Request {id} is {done}{also}.{unsent}"))
}

pub fn lasting(visit: &Visit) -> Result<Option<Duration>> {
    let parse =
        |text| parse_duration(text).ok_or_else(|| Error::invalid("`for` is a time, such as 1h"));
    visit.fields.get("for").map(parse).transpose()
}
