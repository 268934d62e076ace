//! The steps of one call, in order.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::sleep;

use super::caller::Caller;
use super::channel::Channel;
use super::describe::schema_json;
use super::files::Spooled;
use super::flags::{self, CommandLine};
use super::gate::{Consent, Gate, Hold, Sent, reasons};
use super::names::{Names, Reserved};
use super::printer::Printer;
use super::repeats::Attempt;
use super::send::Timeout;
use super::{complexity, files, help, limits, unlisted, validate, values};
use ctxfs_core::action::{Action, Call, Effect, Exit, Failure, Uploads};
use ctxfs_core::blocking;
use ctxfs_core::wording::{printable, shown};

const MAX_PROBLEMS: usize = 30;
/// A call that only collects a decision is not said to be waiting.
const QUIET_WAIT: Duration = Duration::from_millis(250);

/// Runs the call that arrives on `stream`. The peer cancels it by closing its end.
/// Gives the HTTP status with which it failed, if it did.
pub async fn serve(
    caller: Arc<dyn Caller>,
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Option<u16> {
    serve_for(Purpose::Running, caller, stream).await
}

#[derive(PartialEq, Eq)]
pub enum Purpose {
    Running,
    /// To read this file, which never waits for a person.
    Browsing(String),
}

pub async fn serve_for(
    purpose: Purpose,
    caller: Arc<dyn Caller>,
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Option<u16> {
    let mut conversation = Conversation::new(purpose, caller, stream);
    let outcome = conversation.run().await;
    conversation.finish(outcome).await
}

pub struct Conversation {
    pub purpose: Purpose,
    pub caller: Arc<dyn Caller>,
    pub channel: Channel,
    pub printer: Printer,
    /// How the source failed, if it did.
    pub failure: Option<Failure>,
    /// Set if a failure would count against the caller.
    attempt: Option<Attempt>,
}

impl Conversation {
    pub fn new(
        purpose: Purpose,
        caller: Arc<dyn Caller>,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        let channel = Channel::new(stream, caller.shares().memory());
        let printer = Printer::new(caller.secrets());
        Self { purpose, caller, channel, printer, failure: None, attempt: None }
    }

    /// Gives the HTTP status with which the call failed, if it did.
    pub async fn finish(self, outcome: Result<u8, Failure>) -> Option<u16> {
        let Self { caller, mut channel, mut printer, failure, attempt, .. } = self;
        let code = outcome.unwrap_or_else(|failure| {
            tracing::debug!("a call of {} ends unsent: {:?}", caller.agent(), failure.exit);
            printer.say(&failure.message);
            failure.exit as u8
        });
        if let Some(warning) = attempt.and_then(|attempt| attempt.end(code)) {
            printer.say(&warning);
        }
        channel.outgoing.queue_frames(&printer.exit(code));
        // A caller that has left needs no answer.
        let _ = channel.outgoing.flush().await;
        failure?.status
    }

    async fn run(&mut self) -> Result<u8, Failure> {
        let invocation = self.channel.incoming.invocation().await.map_err(bad_request)?;
        self.printer.stderr_is_terminal = invocation.stderr_is_terminal;
        while let Some(load) = self.caller.load_at(&invocation.action) {
            self.unless_left(load.ended()).await?;
        }
        let action = self.find(&invocation.action)?;
        let names = Names::of_action(&action);
        tracing::debug!("{} invokes {}", self.caller.agent(), action.path());

        let mut line = flags::parse(&invocation.words, &names);
        if line.help {
            let text = match help::asked_about(&invocation.words) {
                Some(path) => help::explain(&names, &path)
                    .map_err(|why| Failure::new(Exit::BadArguments, why))?,
                None => help::help(&action, self.caller.mount_path()),
            };
            self.note_help(&text);
            return Ok(self.show(&text));
        }
        if line.schema {
            let text = schema_json(&action);
            self.note_help(&text);
            return Ok(self.show(&text));
        }
        let shares = self.caller.shares().clone();
        let turn = self.unless_left(shares.turn_to_call()).await?;
        let _turn = turn
            .map_err(|why| Failure::new(Exit::Unreachable, format!("{why}. Nothing was sent.")))?;
        let mut spooled = Spooled { claim: shares.uploads.claim(), quota: self.caller.quota() };
        let uploads =
            files::read(&mut line, &*action.operation, &mut self.channel, &mut spooled).await;
        let uploads = uploads.map_err(bad_request)?;
        let bytes = self.channel.incoming.received;
        let arguments = blocking::if_large(bytes, || values::build(&line, &names));
        let members = arguments.unknown.iter().map(|name| format!("--{name}"));
        for flag in line.unknown_flags.iter().cloned().chain(members) {
            self.caller.note_unknown_flag(action.path(), flag);
        }
        self.check_repeats(&action, &invocation.words, &line, &arguments).await?;
        let call = blocking::if_large(bytes, || {
            self.checked_call(&action, &line, &names, arguments, uploads)
        })?;
        let caller = self.caller.clone();
        let gate = Gate { caller: &caller, action: &action, call: &call, bytes };
        let mut holds = gate.admit().await?;
        let mut request = blocking::if_large(bytes, || action.operation.prepare(&call))?;

        let unvouched = gate.check_guard().await?;
        let guards_reasons = reasons(&unvouched);
        holds.extend(unvouched);
        for note in unlisted::notes(&names, &call.args) {
            self.printer.say(&printable(&note));
        }

        if line.dry_run {
            if !holds.is_empty() {
                self.printer.say(&format!("It would wait for a person: {}.", reasons(&holds)));
            }
            return Ok(self.show(&request.dry_run().await?));
        }
        if action.needs_confirm() && !line.confirm {
            self.printer.say(&request.preview());
            return Err(gate.refuse("needs --confirm", &unconfirmed(&action, &names)).await);
        }
        let timeout = Timeout::of(&action, line.timeout);
        if let Some(recording) = caller.recording() {
            return self.replay(recording, &gate, request, timeout).await;
        }
        match gate.was_sent(&mut request).await? {
            Sent::No => holds.extend(gate.check_caps().await?),
            Sent::ForOtherTask => {
                holds.extend(gate.check_caps().await?);
                let why = "a person has sent an identical call for another task";
                self.printer.say(&format!("It needs approval, because {why}."));
                holds.push(Hold::plain(why));
            }
            Sent::ForThisTask => holds.push(Hold::plain("an identical call has been sent already")),
        }
        if !guards_reasons.is_empty() {
            self.printer
                .say(&format!("The guard asks for a person's approval, because {guards_reasons}."));
        }
        let mut is_approved = false;
        if !holds.is_empty() {
            match self.await_approval(&gate, request.preview(), &holds, &line).await? {
                Consent::Sent(sent) => return self.hand_over(&gate, sent, timeout).await,
                Consent::Approved => is_approved = true,
                Consent::Waived => {}
            }
        }
        if !guards_reasons.is_empty() {
            self.printer.say("It is approved, and is being sent.");
        }
        let caps = gate.caps(is_approved, &holds);
        let seq = self.record_call(&gate, &caps, false).await?;
        Ok(self.perform(&gate, seq, &caps, request, timeout).await)
    }

    async fn unless_left<T>(&mut self, wait: impl Future<Output = T>) -> Result<T, Failure> {
        tokio::select! {
            biased;
            outcome = wait => Ok(outcome),
            () = self.channel.incoming.closed() => Err(bad_request(ErrorKind::UnexpectedEof.into())),
        }
    }

    pub fn find(&self, path: &str) -> Result<Arc<Action>, Failure> {
        self.caller.action(path).ok_or_else(|| {
            let index = self.caller.mount_path().join("tools/README.md");
            let source = path.split('/').nth(1).unwrap_or_default();
            let message = match self.caller.failure_of(source) {
                Some(why) => format!("the source {source} failed to load: {why}"),
                None => format!("{} is not an action; see {}", shown(path), index.display()),
            };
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

    async fn check_repeats(
        &mut self,
        action: &Action,
        words: &[Vec<u8>],
        line: &CommandLine<'_>,
        arguments: &values::Arguments,
    ) -> Result<(), Failure> {
        let repeats = self.caller.repeats().filter(|_| self.purpose == Purpose::Running);
        let Some(repeats) = repeats else { return Ok(()) };
        let attempt = Attempt::new(repeats, action, words, line, arguments);
        if let Some(why) = attempt.objection() {
            let call = Call::new(self.caller.agent().clone(), arguments.values.clone());
            let call = Call { options: line.options.clone(), ..call };
            let bytes = self.channel.incoming.received;
            let gate = Gate { caller: &self.caller, action, call: &call, bytes };
            return Err(gate.refuse("keeps failing", &format!("{}: {why}", action.path())).await);
        }
        self.attempt = Some(attempt);
        Ok(())
    }

    fn checked_call(
        &self,
        action: &Action,
        line: &CommandLine,
        names: &Names,
        arguments: values::Arguments,
        uploads: Uploads,
    ) -> Result<Call, Failure> {
        let values::Arguments { mut values, mut problems, mut spoiled, .. } = arguments;
        // What a limit excludes is refused by the gate, so here the source's own schema judges.
        let mut original = action;
        if let Some((own, terms)) = action.operation.narrows() {
            original = own;
            limits::fill_in(own, terms, &mut values);
            for limit in terms.limits.iter().filter(|limit| !limit.asks) {
                for name in limits::absent(own, limit, &values) {
                    if !spoiled.contains(&name) {
                        problems.push(format!("{} is required", names.flag(&name)));
                        spoiled.push(name);
                    }
                }
            }
        }
        let values = Value::Object(values);
        complexity::check_names(&values).map_err(|why| Failure::new(Exit::BadArguments, why))?;
        problems.extend(validate::problems(original.interface(), names, &values, &spoiled));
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

    async fn await_approval(
        &mut self,
        gate: &Gate<'_>,
        preview: String,
        holds: &[Hold],
        line: &CommandLine<'_>,
    ) -> Result<Consent, Failure> {
        if self.purpose != Purpose::Running {
            let path = gate.action.path();
            let message = format!("reading this needs a person's approval; run {path} instead.");
            return Err(gate.refuse("needs approval", &message).await);
        }
        if let Some(code) = line.approval_code.clone() {
            gate.offer_code(&preview, code).await?;
        }
        let flag = Reserved::ApprovalCode.flag(&Names::of_action(gate.action));
        let mut hint = self.caller.has_codes().then(|| {
            format!("If a person tells you the request's six-digit code, repeat the call with {flag} CODE. Do not guess it.")
        });
        let mut verdict = pin!(gate.await_approval(preview, holds, line.timeout));
        let mut is_announced = false;
        loop {
            tokio::select! {
                biased;
                // A caller that has left must not use up an approval.
                () = self.channel.incoming.closed() => return Err(Failure::still_waiting()),
                outcome = &mut verdict => {
                    let still_waits = outcome.as_ref().is_err_and(|it| it.exit == Exit::Waiting);
                    self.printer.say(&hint.filter(|_| still_waits).unwrap_or_default());
                    return outcome;
                }
                () = sleep(QUIET_WAIT), if !is_announced => is_announced = true,
            }
            self.printer.say("Waiting for a person, who finds the request with `ctxfs approvals`.");
            self.printer.say(&hint.take().unwrap_or_default());
            self.channel.outgoing.queue_frames(&self.printer.take_frames());
            let _ = self.channel.outgoing.flush().await;
        }
    }
}

fn unconfirmed(action: &Action, names: &Names) -> String {
    let path = action.path();
    let confirm = Reserved::Confirm.flag(names);
    let why =
        if action.effect == Effect::Destructive { "is destructive" } else { "needs confirming" };
    format!("{path} {why}; nothing was sent. To send the request above, add {confirm}.")
}

fn bad_request(error: io::Error) -> Failure {
    let why = match error.kind() {
        ErrorKind::UnexpectedEof => "it ended early".to_owned(),
        _ => error.to_string(),
    };
    Failure::new(Exit::BadArguments, format!("bad request: {why}; nothing was sent."))
}
