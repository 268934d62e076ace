//! Tokens by kind, from the `usage` of any vendor, and what they cost.

use serde_json::Value;

use ctxfs_config::Price;

/// No token is in two of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    pub fresh: u64,
    /// Read from the provider's cache.
    pub cached: u64,
    /// Written to it, for a few minutes or for an hour.
    pub written: u64,
    pub written_1h: u64,
    pub output: u64,
}

/// A number that replies report, by the places that vendors give it.
type Places = &'static [&'static str];

const PROMPT: Places = &["/input_tokens", "/prompt_tokens", "/inputTokens", "/promptTokenCount"];
const TOOL_PROMPT: Places = &["/toolUsePromptTokenCount"];
/// Anthropic and Bedrock count these besides the prompt.
const READ_BESIDE: Places = &["/cache_read_input_tokens", "/cacheReadInputTokens"];
const WRITTEN_BESIDE: Places = &["/cache_creation_input_tokens", "/cacheWriteInputTokens"];
/// The others count them as a part of it.
const READ_WITHIN: Places = &[
    "/prompt_tokens_details/cached_tokens",
    "/input_tokens_details/cached_tokens",
    "/cachedContentTokenCount",
    "/prompt_cache_hit_tokens",
];
const WRITTEN_WITHIN: Places = &[
    "/prompt_tokens_details/cache_write_tokens",
    "/prompt_tokens_details/cache_creation_tokens",
    "/input_tokens_details/cache_write_tokens",
];
/// A part of what was written.
const WRITTEN_1H: Places = &["/cache_creation/ephemeral_1h_input_tokens"];
const OUTPUT: Places =
    &["/output_tokens", "/completion_tokens", "/outputTokens", "/candidatesTokenCount"];
const THOUGHTS: Places = &["/thoughtsTokenCount"];
const TOTAL: Places = &["/total_tokens"];

const ALL: [Places; 10] = [
    PROMPT,
    TOOL_PROMPT,
    READ_BESIDE,
    WRITTEN_BESIDE,
    READ_WITHIN,
    WRITTEN_WITHIN,
    WRITTEN_1H,
    OUTPUT,
    THOUGHTS,
    TOTAL,
];

/// The highest of each number so far, since a stream repeats its counts as they grow.
#[derive(Default)]
pub struct Reported([u64; ALL.len()]);

impl Reported {
    /// Anthropic counts compaction only among `iterations`.
    pub fn note(&mut self, usage: &Value) {
        if !usage.is_object() {
            return;
        }
        let steps = usage["iterations"].as_array().map_or(&[][..], Vec::as_slice);
        for (count, places) in self.0.iter_mut().zip(ALL) {
            let of = |usage: &Value| {
                places.iter().filter_map(|place| usage.pointer(place)?.as_u64()).max().unwrap_or(0)
            };
            *count = steps.iter().map(of).fold(0, u64::saturating_add).max(of(usage)).max(*count);
        }
    }

    pub fn tokens(&self) -> Tokens {
        let [
            prompt,
            tool,
            read_beside,
            written_beside,
            read_within,
            written_within,
            hour,
            output,
            thoughts,
            total,
        ] = self.0;
        // A gateway may give one number in both styles.
        let read_within = read_within.min(prompt);
        let written_within = written_within.min(prompt - read_within);
        let written = written_beside.max(written_within);
        let inside = read_within + written_within;
        let mut tokens = Tokens {
            fresh: (prompt - inside).saturating_add(tool),
            cached: read_beside.max(read_within),
            written: written - hour.min(written),
            written_1h: hour.min(written),
            output: output.saturating_add(thoughts),
        };
        // Some count reasoning in the total alone.
        tokens.output += total.saturating_sub(tokens.total());
        tokens
    }
}

impl Tokens {
    /// All input that was not read from the cache.
    pub fn input(self) -> u64 {
        self.fresh.saturating_add(self.written).saturating_add(self.written_1h)
    }

    pub fn total(self) -> u64 {
        self.input().saturating_add(self.cached).saturating_add(self.output)
    }

    /// In millionths of the currency, rounded up.
    pub fn cost(self, price: Price) -> u64 {
        let parts = [
            (self.fresh, price.input),
            (self.cached, price.cached),
            (self.written, price.cache_write),
            (self.written_1h, price.cache_write_1h),
            (self.output, price.output),
        ];
        let exact: f64 = parts.into_iter().map(|(tokens, price)| tokens as f64 * price).sum();
        // A price such as 0.1 has no exact binary form.
        (exact - 1e-6).ceil() as u64
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_token_is_counted_twice_in_any_style() {
        for (usage, expected) in [
            (
                json!({"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 4}, "completion_tokens": 3, "completion_tokens_details": {"reasoning_tokens": 2}, "total_tokens": 13}),
                [6, 4, 0, 0, 3],
            ),
            (
                json!({"input_tokens": 10, "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 5}, "output_tokens": 3}),
                [1, 4, 5, 0, 3],
            ),
            (
                json!({"input_tokens": 1, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 7, "cache_creation": {"ephemeral_1h_input_tokens": 2}, "output_tokens": 3}),
                [1, 4, 5, 2, 3],
            ),
            (
                json!({"promptTokenCount": 10, "cachedContentTokenCount": 4, "toolUsePromptTokenCount": 1, "candidatesTokenCount": 3, "thoughtsTokenCount": 5}),
                [7, 4, 0, 0, 8],
            ),
            (
                json!({"inputTokens": 1, "cacheReadInputTokens": 4, "cacheWriteInputTokens": 5, "outputTokens": 3}),
                [1, 4, 5, 0, 3],
            ),
            (
                json!({"prompt_tokens": 10, "prompt_cache_hit_tokens": 4, "completion_tokens": 3}),
                [6, 4, 0, 0, 3],
            ),
            (
                json!({"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 4}, "cache_read_input_tokens": 4}),
                [6, 4, 0, 0, 0],
            ),
            (
                json!({"prompt_tokens": 758, "completion_tokens": 102, "total_tokens": 1725}),
                [758, 0, 0, 0, 967],
            ),
            (
                json!({"prompt_tokens": 2, "prompt_tokens_details": {"cached_tokens": 9}}),
                [0, 2, 0, 0, 0],
            ),
        ] {
            let mut reported = Reported::default();
            reported.note(&usage);
            let Tokens { fresh, cached, written, written_1h, output } = reported.tokens();
            assert_eq!([fresh, cached, written, written_1h, output], expected, "{usage}");
        }
    }

    #[test]
    fn a_cost_is_rounded_up_but_not_for_a_binary_fraction() {
        let cost = |fresh, input| {
            Tokens { fresh, ..Tokens::default() }.cost(Price { input, ..Price::default() })
        };
        assert_eq!(
            [cost(100, 1.1), cost(1, 0.02), cost(0, 3.0), cost(u64::MAX, 9.0)],
            [110, 1, 0, u64::MAX]
        );
    }
}
