//! The steps of one call, in order.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};

use super::channel::Channel;
use super::flags::{self, CommandLine};
use super::history::{self, Outcome};
use super::names::{Names, Reserved};
use super::printer::Printer;
use super::send::{self, Ending, Origin, Timeout};

use super::{Caller, files, help, schema_json, validate, values};
use crate::action::{Action, Call, Effect, Exit, Failure, Request, Uploads};
use crate::wording::{printable, shown};

/// What a shell reports after Ctrl-C.
const CANCELLED: u8 = 130;
const MAX_PROBLEMS: usize = 30;

/// Runs the call that arrives on `stream`. The peer cancels it by closing its end.
/// Gives the HTTP status with which it failed, if it did.
pub async fn serve(
    caller: Arc<dyn Caller>,
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Option<u16> {
    let printer = Printer::new(caller.secrets());
    let mut conversation =
        Conversation { caller, channel: Channel::new(stream), printer, status: None };
    let outcome = conversation.run().await;
    let Conversation { mut channel, mut printer, status, .. } = conversation;
    let code = outcome.unwrap_or_else(|failure| {
        printer.say(&failure.message);
        failure.exit as u8
    });
    channel.outgoing.queue_frames(&printer.exit(code));
    // A caller that has left needs no answer.
    let _ = channel.outgoing.flush().await;
    status
}

struct Conversation {
    caller: Arc<dyn Caller>,
    channel: Channel,
    printer: Printer,
    status: Option<u16>,
}

impl Conversation {
    async fn run(&mut self) -> Result<u8, Failure> {
        let invocation = self.channel.incoming.invocation().await.map_err(bad_request)?;
        self.printer.stderr_is_terminal = invocation.stderr_is_terminal;
        let action = self.find(&invocation.action)?;
        let names = Names::of_action(&action);

        let mut line = flags::parse(&invocation.words, &names);
        if line.help {
            return Ok(self.show(&help::help(&action, self.caller.mount_path())));
        }
        if line.schema {
            return Ok(self.show(&schema_json(&action)));
        }
        let uploads = files::read(&mut line, &*action.operation, &mut self.channel).await;
        let call = self.checked_call(&action, &line, &names, uploads.map_err(bad_request)?)?;
        if call.options.select.is_some() && !self.caller.may_select(&action.path()) {
            return Err(self.deny_select(&action, &call).await);
        }
        let request = action.operation.prepare(&call)?;

        if line.dry_run {
            return Ok(self.show(&request.preview()));
        }
        if action.effect == Effect::Destructive && !line.confirm {
            self.printer.say(&request.preview());
            return Err(self.deny_unconfirmed(&action, &call, &names).await);
        }
        let timeout = Timeout {
            limit: line.timeout.unwrap_or(action.timeout),
            is_renewable: line.timeout.is_none(),
        };
        self.perform(&action, &call, request, timeout, &names).await
    }

    fn find(&self, path: &str) -> Result<Arc<Action>, Failure> {
        self.caller.action(path).ok_or_else(|| {
            let index = self.caller.mount_path().join("tools/README.md");
            let message = format!("{} is not an action; see {}", shown(path), index.display());
            Failure::new(Exit::BadArguments, message)
        })
    }

    fn show(&mut self, text: &str) -> u8 {
        self.printer.stdout(text.as_bytes());
        if !text.ends_with('\n') {
            self.printer.stdout(b"\n");
        }
        0
    }

    fn checked_call(
        &self,
        action: &Action,
        line: &CommandLine,
        names: &Names,
        uploads: Uploads,
    ) -> Result<Call, Failure> {
        let values::Arguments { values, mut problems, spoiled } = values::build(line, names);
        let values = Value::Object(values);
        problems.extend(validate::problems(action.interface(), names, &values, &spoiled));
        let Value::Object(args) = values else { unreachable!("it was made an object above") };
        let agent = Arc::clone(self.caller.agent());
        let call = Call { options: line.options.clone(), uploads, ..Call::new(agent, args) };
        if problems.is_empty() {
            return Ok(call);
        }
        problems.extend(action.operation.problems(&call));
        let mut message = format!("{}: bad arguments; nothing was sent.\n", action.path());
        for problem in problems.iter().take(MAX_PROBLEMS) {
            message += &format!("  {problem}\n");
        }
        if problems.len() > MAX_PROBLEMS {
            message += &format!("  and {} more\n", problems.len() - MAX_PROBLEMS);
        }
        message += &help::usage(action, names, self.caller.mount_path());
        message += &format!("\n{} lists every flag.", Reserved::Help.flag(names));
        Err(Failure::new(Exit::BadArguments, printable(&message)))
    }

    async fn record_denial(&mut self, path: &str, call: &Call, reason: &str) {
        let record = history::of_call("denied", path, call, self.caller.secrets());
        let record = record.with("reason", reason);
        if let Err(error) = history::write(&self.caller, |caller| caller.record(record)).await {
            tracing::warn!("cannot record the refusal of {path}: {error}");
        }
    }

    async fn deny_select(&mut self, action: &Action, call: &Call) -> Failure {
        let path = action.path();
        self.record_denial(&path, call, "needs the select grant").await;
        let message = format!(
            "this agent may not use --select on {path}; nothing was sent. Leave it out, or ask \
         the operator for the `select` grant."
        );
        Failure::new(Exit::Refused, message)
    }

    async fn deny_unconfirmed(
        &mut self,
        action: &Action,
        call: &Call,
        names: &Names<'_>,
    ) -> Failure {
        let path = action.path();
        self.record_denial(&path, call, "needs --confirm").await;
        let confirm = Reserved::Confirm.flag(names);
        let message = format!(
            "{path} is destructive; nothing was sent. To send the request above, add {confirm}."
        );
        Failure::new(Exit::Refused, message)
    }

    async fn perform(
        &mut self,
        action: &Action,
        call: &Call,
        request: Box<dyn Request>,
        timeout: Timeout,
        names: &Names<'_>,
    ) -> Result<u8, Failure> {
        let path = action.path();
        let record =
            history::of_call("call", &path, &action.recordable(call), self.caller.secrets());
        let must_be_durable = action.effect != Effect::Read;
        let (seq, synced) = history::write(&self.caller, move |caller| {
            let seq = caller.record(record)?;
            Ok((seq, if must_be_durable { caller.sync_history() } else { Ok(()) }))
        })
        .await
        .map_err(unrecorded)?;

        let started = Instant::now();
        let ending = match synced {
            Ok(()) => {
                let origin = Origin { caller: &self.caller, path: &path };
                send::send(request, origin, timeout, &mut self.channel, &mut self.printer).await
            }
            Err(error) => Ending::Answered(Err(unrecorded(error))),
        };
        if let Ending::Answered(Err(failure)) = &ending {
            self.status = failure.status;
        }
        let (exit, error) = verdict(ending, action, timeout.limit, names);
        self.printer.end_stdout();
        self.printer.say(&error);

        let output = &self.printer.fingerprint;
        let outcome = Outcome { call: seq, exit, took: started.elapsed(), error: &error, output };
        let record = history::result(&path, &outcome, self.caller.secrets());
        if let Err(error) = history::write(&self.caller, |caller| caller.record(record)).await {
            self.printer.say(&format!("warning: the history lacks this call's result: {error}"));
        }
        Ok(exit)
    }
}

/// The exit code, and what to say about it.
fn verdict(ending: Ending, action: &Action, timeout: Duration, names: &Names) -> (u8, String) {
    let effect = match action.effect {
        Effect::Read => "The call only reads, so it is safe to repeat.",
        _ => "The call may have taken effect; check before you repeat it.",
    };
    let (exit, what) = match ending {
        Ending::Answered(Ok(())) => return (0, String::new()),
        Ending::Answered(Err(failure)) => return (failure.exit as u8, failure.message),
        Ending::Cancelled => (CANCELLED, "was cancelled".to_owned()),
        Ending::Panicked => (Exit::Unreachable as u8, "met a bug in ctxfs".to_owned()),
        Ending::TimedOut => {
            let flag = Reserved::CallTimeout.flag(names);
            (Exit::Unreachable as u8, format!("timed out after {timeout:?} ({flag} allows longer)"))
        }
    };
    (exit, format!("{} {what}. {effect}", action.path()))
}

fn bad_request(error: io::Error) -> Failure {
    let why = match error.kind() {
        ErrorKind::UnexpectedEof => "it ended early".to_owned(),
        _ => error.to_string(),
    };
    Failure::new(Exit::BadArguments, format!("bad request: {why}; nothing was sent."))
}

fn unrecorded(error: crate::error::Error) -> Failure {
    let message = format!("cannot record the call in the history: {error}; nothing was sent.");
    Failure::new(Exit::Unreachable, message)
}
