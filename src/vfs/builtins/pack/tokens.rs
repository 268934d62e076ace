//! Counts tokens as two common tokenizers do. Each is loaded on first use.

use std::ops::Add;

use tiktoken_rs::{cl100k_base_singleton, o200k_base_singleton};

/// The tokenizers' pattern gives up on a very long run, and they panic when it does.
const MAX_LINE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Default)]
pub struct Tokens {
    o200k: usize,
    cl100k: usize,
}

impl Tokens {
    /// Text such as `<|endoftext|>` counts as the ordinary text that it is.
    pub fn of(text: &str) -> Self {
        if text.lines().any(|line| line.len() > MAX_LINE_BYTES) {
            // No token is shorter than a byte.
            return Self { o200k: text.len(), cl100k: text.len() };
        }
        Self {
            o200k: o200k_base_singleton().count_ordinary(text),
            cl100k: cl100k_base_singleton().count_ordinary(text),
        }
    }

    pub fn most(self) -> usize {
        self.o200k.max(self.cl100k)
    }
}

impl Add for Tokens {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { o200k: self.o200k + other.o200k, cl100k: self.cl100k + other.cl100k }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_run_is_counted_by_its_bytes() {
        assert_eq!(Tokens::of(&" ".repeat(2 << 20)).most(), 2 << 20);
    }
}
