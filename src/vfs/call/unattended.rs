//! A held call that is sent without its caller, for whom the result is kept.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::io::{AsyncReadExt, DuplexStream};

use super::caller::Caller;
use super::fetch::unframe;
use super::gate::Gate;
use super::history::{self, unrecorded};
use super::names::{Names, Reserved};
use super::perform::{Recorded, call_record};
use super::send::Timeout;
use super::serve::{Conversation, Purpose};
use super::validate;
use ctxfs_core::action::{Call, CallOption, Exit, Failure, Options};
use ctxfs_core::approval::{HeldCall, SentCall, Waiting};
use ctxfs_core::blocking;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::upload::{IN_MEMORY, Spool};
use ctxfs_core::wording::shell_word;
use ctxfs_store::{Ruling, Store};

const MAX_WORDS_BYTES: usize = 2000;
const MAX_RESULT_MIB: u64 = 8;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
struct Kept {
    identity: String,
    args: Map<String, Value>,
    options: Options,
    /// Each with its name, in Base64.
    uploads: Vec<(Option<String>, String)>,
    timeout: Option<Duration>,
}

/// `None` for a call with large uploads, or with a secret, which the store must not hold.
pub fn keep(gate: &Gate, identity: String, timeout: Option<Duration>) -> Option<Value> {
    let Call { args, options, uploads, .. } = gate.call;
    let secrets = gate.caller.secrets();
    if uploads.values().map(|upload| upload.size).sum::<u64>() > IN_MEMORY as u64 {
        return None;
    }
    let uploads = uploads.values().map(|upload| {
        let bytes =
            upload.in_memory().filter(|it| secrets.mask_if_text(it).as_deref() == Some(it))?;
        Some((upload.name.clone(), BASE64_STANDARD.encode(bytes)))
    });
    let uploads = uploads.collect::<Option<_>>()?;
    let kept =
        json!(Kept { identity, args: args.clone(), options: options.clone(), uploads, timeout });
    Some(kept).filter(|kept| secrets.mask_json(kept) == *kept)
}

/// What follows the action's path in the identical call.
pub fn words(gate: &Gate) -> Option<String> {
    let Call { args, options, uploads, .. } = gate.call;
    let names = Names::of_action(gate.action);
    let flag = |option| Reserved::Option(option).flag(&names);
    let mut words = vec![Reserved::Json.flag(&names), json!(args).to_string()];
    for (option, is_set) in [
        (CallOption::AllPages, options.all_pages),
        (CallOption::ShowHeaders, options.show_headers),
        (CallOption::Structured, options.structured),
    ] {
        words.extend(is_set.then(|| flag(option)));
    }
    for (option, value) in [
        (CallOption::Accept, &options.accept),
        (CallOption::ContentType, &options.content_type),
        (CallOption::IdempotencyKey, &options.idempotency_key),
        (CallOption::Select, &options.select),
    ] {
        words.extend(value.iter().map(|value| format!("{}={value}", flag(option))));
    }
    words.extend(gate.action.needs_confirm().then(|| Reserved::Confirm.flag(&names)));
    let words = words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ");
    let is_exact = uploads.is_empty() && gate.caller.secrets().mask(&words) == words;
    (is_exact && words.len() <= MAX_WORDS_BYTES).then_some(words)
}

/// Sends it at most once, under the caller's present policy. After an error, it waits as before.
pub async fn send_held(
    caller: Arc<dyn Caller>,
    store: Arc<Store>,
    (request, held): (Waiting, HeldCall),
    ruling: Ruling,
) -> Result<SentCall> {
    let kept = held.request.and_then(|kept| serde_json::from_value(kept).ok()).ok_or_else(|| {
        Error::invalid("it has a secret or over 1 MiB of files, which the queue does not keep; approve it without --send")
    })?;
    let (ours, theirs) = tokio::io::duplex(BUFFER_BYTES);
    let mut conversation = Conversation::new(Purpose::Running, caller, theirs);
    let send = async {
        let exit = conversation.send_kept(&store, &request, ruling, kept).await?;
        let unsent = conversation.failure.clone().filter(|failure| failure.is_unsent);
        conversation.finish(Ok(exit)).await;
        Ok::<_, Failure>((exit, unsent))
    };
    let (outcome, printed) = tokio::join!(send, collect(ours));
    let (exit, unsent) = outcome.map_err(|failure| Error::invalid(failure.message))?;
    let sent = unsent.map_or_else(|| Ok(printed.unwrap_or_else(|| too_large(exit))), Err);
    blocking::run(move || {
        store.end_sending(&request, sent.as_ref().ok())?;
        Ok(sent?)
    })
    .await
}

/// Reads to the end, since a call is cancelled once nobody listens.
async fn collect(mut channel: DuplexStream) -> Option<SentCall> {
    let mut frames = Vec::new();
    (&mut channel).take(MAX_RESULT_MIB << 20).read_to_end(&mut frames).await.ok()?;
    tokio::io::copy(&mut channel, &mut tokio::io::sink()).await.ok()?;
    let (exit, stdout, stderr) = unframe(&frames).ok()?;
    Some(SentCall { exit, stdout, stderr: String::from_utf8_lossy(&stderr).replace('\0', "") })
}

fn too_large(exit: u8) -> SentCall {
    let stderr = format!(
        "the call was made and exited {exit}, but its result was over {MAX_RESULT_MIB} MiB, and is not kept.\n"
    );
    SentCall { exit: Exit::Withheld as u8, stderr, stdout: Vec::new() }
}

impl Conversation {
    /// An error leaves the request in the queue.
    async fn send_kept(
        &mut self,
        store: &Arc<Store>,
        request: &Waiting,
        ruling: Ruling,
        kept: Kept,
    ) -> Result<u8, Failure> {
        let Kept { identity, args, options, uploads, timeout } = kept;
        let changed = |what: &str| {
            Failure::unsent(
                Exit::Refused,
                format!("{} {what} since it was asked for", request.path),
            )
        };
        let action = self.find(&request.path).map_err(|failure| {
            match self.caller.failure_of(request.path.split('/').nth(1).unwrap_or_default()) {
                Some(_) => failure,
                None => changed("has gone from the agent's grants"),
            }
        })?;
        let mut call = Call { options, ..Call::new(self.caller.agent().clone(), args) };
        for (name, content) in uploads {
            let bytes = BASE64_STANDARD.decode(content).unwrap_or_default();
            let upload = async { Spool::default().add(&bytes).await?.finish(name).await };
            let upload = upload.await.map_err(Error::from)?;
            call.uploads.insert(upload.label(), upload);
        }
        let original = action.operation.narrows().map_or(&*action, |(own, _)| own);
        let names = Names::of_action(&action);
        if !validate::problems(original.interface(), &names, &json!(call.args), &[]).is_empty() {
            return Err(changed("takes other arguments"));
        }
        let caller = self.caller.clone();
        let gate = Gate { caller: &caller, action: &action, call: &call, bytes: 0 };
        gate.admit().await?;
        let prepared = action.operation.prepare(&call)?;
        if gate.identity(&prepared.preview()) != identity {
            return Err(changed("leads elsewhere"));
        }
        let caps = gate.caps(true, &[]);
        let (counted, record) = (caps.clone(), call_record(&gate, false));
        let (store, waiting) = (store.clone(), request.clone());
        let begun = history::write(&caller, move |caller| {
            if let Err(used_up) = caller.count_call(&counted)? {
                return Ok(Err(used_up));
            }
            let seq = store.begin_sending(&waiting, &ruling, &record)?;
            Ok(Ok(seq.map(|seq| Recorded(seq, caller.sync_history()))))
        });
        match begun.await.map_err(unrecorded)? {
            Ok(Some(recorded)) => Ok(self
                .perform(&gate, recorded, &caps, prepared, Timeout::of(&action, timeout))
                .await),
            Ok(None) => Err(Failure::new(Exit::Refused, "it has been sent or decided meanwhile")),
            Err(used_up) => Err(gate.refuse_for_limit(&used_up).await),
        }
    }
}
