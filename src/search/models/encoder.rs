//! What both kinds of model do: cut texts into tokens, and run them through BERT in batches.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, thread};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokenizers::{EncodeInput, Encoding, Tokenizer, TruncationParams};

use super::bert::Bert;
use super::files::{self, TOKENIZER, WEIGHTS, damaged};
use ctxfs_core::error::{Error, Result};

/// Enough to pay for a pass over the weights, and few enough to stay in the processor's cache.
const BATCH_TOKENS: usize = 128;
const MIN_TOKENS: usize = 8;
/// Text beyond this many bytes for each token that fits is not even tokenized.
const MAX_BYTES_A_TOKEN: usize = 32;

#[derive(Clone, Copy)]
pub enum Cores {
    One,
    All,
}

pub struct Encoder {
    pub bert: Bert,
    tokenizer: Tokenizer,
    max_tokens: usize,
}

impl Encoder {
    pub fn load(folder: &Path, max_tokens: Option<usize>) -> Result<Self> {
        let bert = Bert::load(folder)?;
        let max_tokens = max_tokens.unwrap_or(usize::MAX).min(bert.shape.max_position_embeddings);
        if max_tokens < MIN_TOKENS {
            return Err(Error::invalid(format!("it reads only {max_tokens} tokens of a text")));
        }
        let bytes = files::read(folder, TOKENIZER)?;
        let tokenizer = guarded(|| {
            let mut tokenizer = Tokenizer::from_bytes(bytes)?;
            let truncation = TruncationParams { max_length: max_tokens, ..Default::default() };
            tokenizer.with_padding(None).with_truncation(Some(truncation))?;
            Ok(tokenizer)
        })?;
        Ok(Self { bert, tokenizer, max_tokens })
    }

    /// As much of `text` as could matter.
    pub fn head<'a>(&self, text: &'a str) -> &'a str {
        &text[..text.floor_char_boundary(self.max_tokens * MAX_BYTES_A_TOKEN)]
    }

    pub fn tokenize<'a>(&self, input: impl Into<EncodeInput<'a>>) -> Result<Encoding> {
        let mut tokens = guarded(|| self.tokenizer.encode_fast(input, true))?;
        if tokens.is_empty() {
            return Err(damaged(TOKENIZER, "it marks no start of a text"));
        }
        tokens.take_overflowing();
        Ok(tokens)
    }

    /// Gives what `finish` makes of each text's rows.
    ///
    /// Each call starts threads of its own, which inherit the caller's priority. In rayon's shared
    /// pool, where the matrix products would go otherwise, a query would queue behind indexing.
    pub fn run<T: Send>(
        &self,
        texts: &[Encoding],
        cores: Cores,
        finish: impl Fn(&[f32]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let run_batch = |batch: &[Encoding]| {
            let state = self.bert.run(batch)?;
            let mut rest = state.as_slice();
            let results = batch.iter().map(|text| {
                let rows;
                (rows, rest) = rest.split_at(text.len() * self.bert.width());
                finish(rows)
            });
            results.collect::<Result<Vec<T>>>()
        };
        let threads = match cores {
            Cores::One => 1,
            Cores::All => thread::available_parallelism().map_or(1, usize::from),
        };
        let batches = batches(texts);
        let next = AtomicUsize::new(0);
        let work = || {
            let numbers = iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let taken = numbers.map_while(|number| Some((number, *batches.get(number)?)));
            taken.map(|(number, batch)| (number, run_batch(batch))).collect::<Vec<_>>()
        };
        // A product that is split among threads packs its input once for each, so each thread has
        // a pool of its own.
        let pools = (0..threads.min(batches.len()))
            .map(|_| ThreadPoolBuilder::new().num_threads(1).build());
        let pools: Result<Vec<_>, _> = pools.collect();
        let pools = pools.map_err(|why| Error::io(format!("cannot start a thread: {why}")))?;
        let results = Mutex::new(BTreeMap::new());
        work_in(&pools, &|| {
            let done = work();
            results.lock().extend(done);
        });
        let results: Result<Vec<_>> = results.into_inner().into_values().collect();
        Ok(results?.into_iter().flatten().collect())
    }
}

/// Runs `work` in all pools at once, and waits for them.
fn work_in(pools: &[ThreadPool], work: &(impl Fn() + Sync)) {
    if let [pool, others @ ..] = pools {
        pool.in_place_scope(|scope| {
            scope.spawn(|_| work());
            work_in(others, work);
        });
    }
}

fn batches(texts: &[Encoding]) -> Vec<&[Encoding]> {
    let mut tokens = 0;
    let is_full = |text: &Encoding| {
        tokens += text.len();
        let is_full = tokens >= BATCH_TOKENS;
        if is_full {
            tokens = 0;
        }
        is_full
    };
    texts.split_inclusive(is_full).collect()
}

/// The tokenizer panics at some faults in its file.
fn guarded<T>(work: impl FnOnce() -> tokenizers::Result<T>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(work));
    let result = result.map_err(|_| damaged(TOKENIZER, "its parts do not fit together"))?;
    result.map_err(|why| damaged(TOKENIZER, why))
}

pub fn finite(number: f32) -> Result<f32> {
    if number.is_finite() { Ok(number) } else { Err(damaged(WEIGHTS, "it yields no numbers")) }
}
