//! One request to the model and its reply: counted, and recorded if the config asks for that.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use http::Method;
use http::header::CONTENT_ENCODING;
use http::request::Parts;
use parking_lot::Mutex;
use serde_json::json;

use super::usage::{BYTES_PER_TOKEN, Usage};
use ctxfs_config::ModelSettings;
use ctxfs_core::record::{self, Digested, Record, milliseconds};
use ctxfs_core::run::Cause;
use ctxfs_core::secret::Secrets;
use ctxfs_vfs::run_state::ClockGuard;
use ctxfs_vfs::view::View;

const MAX_INLINE_BYTES: usize = 2 << 10;
const MAX_BODY_BYTES: usize = 8 << 20;
/// Endpoints that only count tokens.
const COUNTING: [&str; 4] = ["/count_tokens", "/count-tokens", ":countTokens", "/input_tokens"];

/// Dropping it settles it, so a turn that is cut off counts too.
pub struct Turn {
    view: Arc<View>,
    max_tokens: Option<u64>,
    cost: Cost,
    charges: Arc<Charges>,
    request_bytes: Arc<AtomicU64>,
    usage: Usage,
    counted: u64,
    transcript: Option<Transcript>,
    pub status: Option<u16>,
    is_complete: bool,
    _busy: ClockGuard,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cost {
    Free,
    /// Fetching a reply shows its usage again, or for the first time if it was made in the background.
    Deferred,
    Charged,
}

/// What each of a run's replies that reported no usage has been charged, by its id.
pub type Charges = Mutex<HashMap<String, u64>>;

struct Transcript {
    method: String,
    endpoint: String,
    began: Instant,
    request: Arc<Mutex<Body>>,
    reply: Body,
}

#[derive(Default)]
struct Body {
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Body {
    fn add(&mut self, chunk: &[u8]) {
        let bytes_left = MAX_BODY_BYTES - self.bytes.len();
        self.bytes.extend_from_slice(&chunk[..chunk.len().min(bytes_left)]);
        self.is_cut |= chunk.len() > bytes_left;
    }

    /// Of a body that was cut short, an end that may begin a secret is left out.
    fn text(&self, secrets: &Secrets, is_whole: bool) -> String {
        let mut masker = secrets.masker();
        let mut masked = masker.push(&self.bytes);
        if is_whole && !self.is_cut {
            masked.extend(masker.finish());
        }
        String::from_utf8_lossy(&masked).into_owned()
    }
}

/// If the run has used up its tokens, has it ended and says why.
pub fn enforce_limit(view: &View, max_tokens: Option<u64>) -> Result<(), String> {
    let used = view.run_state.tokens();
    let Some(most) = max_tokens.filter(|most| used >= *most) else { return Ok(()) };
    let why = format!("it has used {used} tokens, and its `max_tokens` is {most}");
    view.run_state.stop(Cause::Tokens, why.clone());
    Err(why)
}

impl Turn {
    pub fn new(
        view: &Arc<View>,
        model: &ModelSettings,
        request: &Parts,
        charges: Arc<Charges>,
    ) -> Self {
        // No secret could be masked in a compressed request.
        let is_cut = request.headers.contains_key(CONTENT_ENCODING);
        let transcript = model.is_recorded.then(|| Transcript {
            method: request.method.to_string(),
            endpoint: request.uri.path().to_owned(),
            began: Instant::now(),
            request: Arc::new(Mutex::new(Body { bytes: Vec::new(), is_cut })),
            reply: Body::default(),
        });
        Self {
            view: view.clone(),
            max_tokens: model.max_tokens,
            cost: match request.uri.path() {
                path if COUNTING.iter().any(|end| path.ends_with(end)) => Cost::Free,
                // An upload is paid for by the turn that uses it.
                path if path.ends_with("/files") || path.contains("/uploads") => Cost::Free,
                path if request.method == Method::GET || path.ends_with("/cancel") => {
                    Cost::Deferred
                }
                _ => Cost::Charged,
            },
            charges,
            request_bytes: Arc::default(),
            usage: Usage::default(),
            counted: 0,
            transcript,
            status: None,
            is_complete: false,
            _busy: view.run_state.busy(),
        }
    }

    /// To be given each piece of the request's body.
    pub fn request_keeper(&self) -> impl Fn(&[u8]) + Send + Sync + use<> {
        let body = self.transcript.as_ref().map(|transcript| transcript.request.clone());
        let body = body.filter(|body| !body.lock().is_cut);
        let bytes = self.request_bytes.clone();
        move |chunk| {
            bytes.fetch_add(chunk.len() as u64, Ordering::Relaxed);
            body.iter().for_each(|body| body.lock().add(chunk));
        }
    }

    /// For a request that never reached the model.
    pub fn waive(&mut self) {
        self.cost = Cost::Free;
    }

    pub fn receive(&mut self, chunk: &[u8]) {
        self.usage.push(chunk);
        if self.cost == Cost::Charged {
            self.charge(self.usage.total());
            // A stream without end would never report. An estimate is no reason to stop sooner.
            let unreported = self.usage.estimated_output().saturating_sub(self.usage.output());
            if self.is_billed() && self.max_tokens.is_some_and(|most| unreported >= most) {
                self.charge(self.estimate());
            }
        }
        if let Some(transcript) = &mut self.transcript {
            transcript.reply.add(chunk);
        }
    }

    pub fn complete(mut self) {
        self.is_complete = true;
    }

    fn is_billed(&self) -> bool {
        self.status.is_none_or(|status| status < 300)
    }

    /// What was reported, with the bytes standing in for the rest.
    fn estimate(&self) -> u64 {
        let input = match self.usage.input() {
            0 => self.request_bytes.load(Ordering::Relaxed).div_ceil(BYTES_PER_TOKEN),
            reported => reported,
        };
        input.saturating_add(self.usage.output().max(self.usage.estimated_output())).max(1)
    }

    fn settle(&mut self) {
        let reported = self.usage.total();
        let id = self.usage.id.take();
        match self.cost {
            Cost::Free => {}
            Cost::Charged if reported > 0 && self.is_complete || !self.is_billed() => {
                self.charge(reported)
            }
            Cost::Charged => {
                self.charge(self.estimate());
                self.charges.lock().extend(id.map(|id| (id, self.counted)));
            }
            Cost::Deferred => {
                let id = id.filter(|_| reported > 0);
                let Some(charged) = id.and_then(|id| self.charges.lock().remove(&id)) else {
                    return;
                };
                self.counted = charged;
                self.charge(reported);
            }
        }
    }

    fn charge(&mut self, total: u64) {
        if total > self.counted {
            self.view.run_state.add_tokens(total - std::mem::replace(&mut self.counted, total));
            _ = enforce_limit(&self.view, self.max_tokens);
        }
    }

    fn record(&self, transcript: Transcript) -> record::Turn {
        let Transcript { method, endpoint, began, request, reply } = transcript;
        let request = request.lock();
        let turn = record::Turn {
            method,
            endpoint,
            status: self.status,
            ms: milliseconds(began.elapsed()),
            input_tokens: self.usage.input(),
            output_tokens: self.usage.output(),
            cut: request.is_cut || reply.is_cut || !self.is_complete,
            ..record::Turn::default()
        };
        let request = request.text(self.view.secrets(), self.status.is_some());
        let reply = reply.text(self.view.secrets(), self.is_complete);
        if request.len() + reply.len() <= MAX_INLINE_BYTES {
            return record::Turn { request: Some(request), reply: Some(reply), ..turn };
        }
        let bytes = json!({ "request": request, "reply": reply }).to_string().into_bytes();
        record::Turn { digested: Digested::kept(bytes), ..turn }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.usage.finish();
        self.settle();
        if let Some(transcript) = self.transcript.take() {
            self.view.recorder.record_soon(Record::Turn(self.record(transcript)));
        }
    }
}
