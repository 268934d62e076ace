//! One request to the model and its reply: counted, priced and recorded.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use http::Method;
use http::header::CONTENT_ENCODING;
use http::request::Parts;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::spending::{Spending, money};
use super::tokens::Tokens;
use super::usage::{BYTES_PER_TOKEN, Usage};
use ctxfs_config::{ModelSettings, Price, Prices};
use ctxfs_core::record::{self, Digested, Record, milliseconds};
use ctxfs_core::run::Cause;
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::shown;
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
    prices: Prices,
    max_cost: Option<u64>,
    spending: Arc<Spending>,
    method: Method,
    endpoint: String,
    began: Instant,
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

/// What each of a run's replies that reported no usage has been charged, by its id: tokens, and
/// millionths of the currency.
pub type Charges = Mutex<HashMap<String, (u64, u64)>>;

struct Transcript {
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
        spending: Arc<Spending>,
    ) -> Self {
        // No secret could be masked in a compressed request.
        let is_cut = request.headers.contains_key(CONTENT_ENCODING);
        let transcript = model.is_recorded.then(|| Transcript {
            request: Arc::new(Mutex::new(Body { bytes: Vec::new(), is_cut })),
            reply: Body::default(),
        });
        Self {
            view: view.clone(),
            max_tokens: model.max_tokens,
            prices: model.prices.clone(),
            max_cost: model.max_cost_per_day,
            spending,
            method: request.method.clone(),
            endpoint: request.uri.path().to_owned(),
            began: Instant::now(),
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
            let reported = self.usage.tokens();
            self.charge(reported.total());
            // A stream without end would never report. An estimate is no reason to stop sooner.
            let unreported = self.usage.estimated_output().saturating_sub(reported.output);
            if self.is_billed() && self.max_tokens.is_some_and(|most| unreported >= most) {
                self.charge(self.estimate().total());
            }
            if let Some(most) = self.max_cost.filter(|_| self.is_billed()) {
                let written = Tokens { output: unreported, ..Tokens::default() };
                if written.cost(self.price().unwrap_or_else(|_| self.prices.highest())) >= most {
                    self.spending.stop("one reply has cost all of its `max_cost_per_day`".into());
                }
            }
        }
        if let Some(transcript) = &mut self.transcript {
            transcript.reply.add(chunk);
        }
    }

    /// Returns once the store has its cost, so that the next run knows of it.
    pub async fn complete(mut self) {
        self.is_complete = true;
        let spending = (!self.prices.is_empty()).then(|| self.spending.clone());
        drop(self);
        if let Some(spending) = spending {
            spending.saved().await;
        }
    }

    fn is_billed(&self) -> bool {
        self.status.is_none_or(|status| status < 300)
    }

    /// What was reported, with the bytes standing in for the rest.
    fn estimate(&self) -> Tokens {
        let mut tokens = self.usage.tokens();
        tokens.output = tokens.output.max(self.usage.estimated_output());
        if tokens.input() == 0 && tokens.cached == 0 {
            let sent = self.request_bytes.load(Ordering::Relaxed).div_ceil(BYTES_PER_TOKEN);
            tokens.fresh = sent.max((tokens.output == 0).into());
        }
        tokens
    }

    /// Of the model that the reply names, or else the path. The error is a name that has none.
    fn model(&self) -> Option<String> {
        self.usage.model.clone().or_else(|| model_in(&self.endpoint))
    }

    fn price(&self) -> Result<Price, String> {
        match self.model() {
            Some(model) => self.prices.of(&model).ok_or(model),
            None => Ok(self.prices.highest()),
        }
    }

    /// Gives the reported tokens that no other turn has, and what this one cost if that is known.
    fn settle(&mut self) -> (Tokens, Option<u64>) {
        let reported = self.usage.tokens();
        let is_reported = reported.total() > 0;
        let id = self.usage.id.take();
        let is_estimated =
            self.cost == Cost::Charged && self.is_billed() && !(is_reported && self.is_complete);
        let mut paid = 0;
        match self.cost {
            Cost::Charged => {}
            Cost::Free => return Default::default(),
            Cost::Deferred => {
                let id = id.as_ref().filter(|_| is_reported);
                let Some(charged) = id.and_then(|id| self.charges.lock().remove(id)) else {
                    return Default::default();
                };
                (self.counted, paid) = charged;
            }
        }
        let billed = if is_estimated { self.estimate() } else { reported };
        self.charge(billed.total());
        let cost = self.cost_of(billed).map(|cost| cost.saturating_sub(paid));
        self.spending.add(cost.unwrap_or(0));
        if is_estimated {
            self.charges.lock().extend(id.map(|id| (id, (self.counted, cost.unwrap_or(0)))));
        }
        let has_ended = self.is_complete || self.usage.has_ended;
        if self.max_cost.is_some()
            && is_estimated
            && !is_reported
            && has_ended
            && self.method == Method::POST
        {
            self.spending.stop(format!(
                "the reply to {} reported no usage, so `max_cost_per_day` cannot be kept; have the \
                 agent ask for it, as with OpenAI's `stream_options.include_usage`",
                shown(self.view.secrets().mask(&self.endpoint))
            ));
        }
        (reported, cost)
    }

    /// Under a bound, a model without a price ends the run, and counts as the dearest.
    fn cost_of(&self, tokens: Tokens) -> Option<u64> {
        if self.prices.is_empty() || tokens.total() == 0 {
            return None;
        }
        let price = match self.price() {
            Ok(price) => price,
            Err(model) => {
                self.max_cost?;
                self.spending.stop(format!(
                    "the model {} has no price, so `max_cost_per_day` cannot be kept; add it to `prices`",
                    shown(self.view.secrets().mask(&model))
                ));
                self.prices.highest()
            }
        };
        Some(tokens.cost(price))
    }

    fn charge(&mut self, total: u64) {
        if total > self.counted {
            self.view.run_state.add_tokens(total - std::mem::replace(&mut self.counted, total));
            _ = enforce_limit(&self.view, self.max_tokens);
        }
    }

    fn record(&self, tokens: Tokens, cost: Option<u64>) -> record::Turn {
        let turn = record::Turn {
            method: self.method.to_string(),
            endpoint: self.endpoint.clone(),
            model: self.model(),
            status: self.status,
            ms: milliseconds(self.began.elapsed()),
            input_tokens: tokens.input(),
            cached_tokens: tokens.cached,
            output_tokens: tokens.output,
            cost: cost.map(money),
            cut: !self.is_complete,
            ..record::Turn::default()
        };
        let Some(Transcript { request, reply }) = &self.transcript else { return turn };
        let request = request.lock();
        let turn = record::Turn { cut: turn.cut || request.is_cut || reply.is_cut, ..turn };
        let request = request.text(self.view.secrets(), self.status.is_some());
        let reply = reply.text(self.view.secrets(), self.is_complete);
        if request.len() + reply.len() <= MAX_INLINE_BYTES {
            return record::Turn { request: Some(request), reply: Some(reply), ..turn };
        }
        let bytes = json!({ "request": request, "reply": reply }).to_string().into_bytes();
        record::Turn { digested: Digested::kept(bytes), ..turn }
    }
}

/// Gemini's `/models/NAME:generateContent`, or Bedrock's `/model/NAME/converse`.
fn model_in(path: &str) -> Option<String> {
    let gemini = || Some(path.split_once("/models/")?.1.rsplit_once(':')?.0);
    let bedrock = || Some(path.split_once("/model/")?.1.rsplit_once('/')?.0);
    Some(percent_decode_str(gemini().or_else(bedrock)?).decode_utf8_lossy().into_owned())
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.usage.finish();
        let (tokens, cost) = self.settle();
        if self.transcript.is_some() || tokens.total() > 0 || cost.is_some() {
            self.view.recorder.record_soon(Record::Turn(self.record(tokens, cost)));
        }
    }
}
