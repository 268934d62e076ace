//! One request to the model and its reply: counted, and recorded if the config asks for that.

use std::sync::Arc;
use std::time::Instant;

use http::Method;
use http::header::CONTENT_ENCODING;
use http::request::Parts;
use parking_lot::Mutex;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::usage::Usage;
use crate::call::Caller;
use crate::config::ModelSettings;
use crate::record::{Blob, Record, hex, milliseconds};
use crate::run::Cause;
use crate::secret::Secrets;
use crate::view::{Span, View};

const MAX_INLINE_BYTES: usize = 2 << 10;
const MAX_BODY_BYTES: usize = 8 << 20;

/// Dropping it settles it, so a turn that is cut off counts too.
pub struct Turn {
    view: Arc<View>,
    max_tokens: Option<u64>,
    /// Fetching an earlier reply shows its usage again, and costs nothing.
    is_charged: bool,
    usage: Usage,
    counted: u64,
    transcript: Option<Transcript>,
    pub status: Option<u16>,
    is_complete: bool,
    _busy: Span,
}

struct Transcript {
    head: Record,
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
        let room = MAX_BODY_BYTES - self.bytes.len();
        self.bytes.extend_from_slice(&chunk[..chunk.len().min(room)]);
        self.is_cut |= chunk.len() > room;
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
    let used = view.course().tokens();
    let Some(most) = max_tokens.filter(|most| used >= *most) else { return Ok(()) };
    let why = format!("it has used {used} tokens, and its `max_tokens` is {most}");
    view.course().stop(Cause::Tokens, why.clone());
    Err(why)
}

impl Turn {
    pub fn new(view: &Arc<View>, model: &ModelSettings, request: &Parts) -> Self {
        // No secret could be masked in a compressed request.
        let is_cut = request.headers.contains_key(CONTENT_ENCODING);
        let transcript = model.is_recorded.then(|| Transcript {
            head: Record::new("turn")
                .with("method", request.method.as_str())
                .with("endpoint", request.uri.path()),
            began: Instant::now(),
            request: Arc::new(Mutex::new(Body { bytes: Vec::new(), is_cut })),
            reply: Body::default(),
        });
        Self {
            view: view.clone(),
            max_tokens: model.max_tokens,
            is_charged: request.method != Method::GET,
            usage: Usage::default(),
            counted: 0,
            transcript,
            status: None,
            is_complete: false,
            _busy: view.course().busy(),
        }
    }

    /// To be given each piece of the request's body.
    pub fn request_keeper(&self) -> impl Fn(&[u8]) + Send + Sync + use<> {
        let body = self.transcript.as_ref().map(|transcript| transcript.request.clone());
        let body = body.filter(|body| !body.lock().is_cut);
        move |chunk| body.iter().for_each(|body| body.lock().add(chunk))
    }

    pub fn receive(&mut self, chunk: &[u8]) {
        self.usage.push(chunk);
        self.charge();
        if let Some(transcript) = &mut self.transcript {
            transcript.reply.add(chunk);
        }
    }

    pub fn complete(mut self) {
        self.is_complete = true;
    }

    fn charge(&mut self) {
        let total = self.usage.total();
        if self.is_charged && total > self.counted {
            self.view.course().add_tokens(total - std::mem::replace(&mut self.counted, total));
            _ = enforce_limit(&self.view, self.max_tokens);
        }
    }

    fn record(&self, Transcript { head, began, request, reply }: Transcript) -> Record {
        let (request, secrets) = (request.lock(), self.view.secrets());
        let is_cut = request.is_cut || reply.is_cut || !self.is_complete;
        let record = head
            .with_some("status", self.status)
            .with("ms", milliseconds(began.elapsed()))
            .with("input_tokens", self.usage.input())
            .with("output_tokens", self.usage.output())
            .with_some("cut", is_cut.then_some(true));
        let request = request.text(secrets, self.status.is_some());
        let reply = reply.text(secrets, self.is_complete);
        if request.len() + reply.len() <= MAX_INLINE_BYTES {
            return record.with("request", request).with("reply", reply);
        }
        let bytes = json!({ "request": request, "reply": reply }).to_string().into_bytes();
        let sha256 = hex(&Sha256::digest(&bytes));
        let record = record.with("sha256", &*sha256).with("bytes", bytes.len()).with("kept", true);
        Record { blob: Some(Blob { sha256, bytes }), ..record }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.usage.finish();
        self.charge();
        if let Some(transcript) = self.transcript.take() {
            self.view.record_soon(self.record(transcript));
        }
    }
}
