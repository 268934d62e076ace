//! `[agents.<name>.model.prices]`

use super::document::{Item, Table, json};
use super::keys::{Keys, keys};
use ctxfs_core::error::Result;

pub const KEYS: Keys = keys! {
    /// For a million tokens of input.
    input: Required(&Money),
    /// For a million tokens of output, reasoning included.
    output: Required(&Money),
    /// For a million tokens that were read from the provider's cache. By default, as `input`.
    cached: Money,
    /// For a million tokens that were written to that cache. By default, twice `input`.
    cache_write: Money,
    /// The same where they are kept for an hour. By default, twice `input`.
    cache_write_1h: Money,
};

/// Far past any use, and exact in millionths.
pub const MAX_MONEY: f64 = 1e9;

/// Each is for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cached: f64,
    pub cache_write: f64,
    pub cache_write_1h: f64,
}

/// By a model's name, or by the start of it and a `*`.
#[derive(Clone, Debug, Default)]
pub struct Prices(Vec<(String, Price)>);

impl Prices {
    pub(super) fn read(model: &Table) -> Result<Self> {
        model.entries("prices", entry).map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The model's own, else that of its name without a date, else that of the longest start.
    pub fn of(&self, model: &str) -> Option<Price> {
        let closeness = |name: &str| match name.strip_suffix('*') {
            Some(start) => model.starts_with(start).then_some((0, start.len())),
            None => match model.strip_prefix(name)? {
                "" => Some((2, 0)),
                rest => is_date(rest).then_some((1, 0)),
            },
        };
        let fitting = self.0.iter().filter_map(|(name, price)| Some((closeness(name)?, *price)));
        fitting.max_by_key(|(closeness, _)| *closeness).map(|(_, price)| price)
    }

    /// The highest of each kind, for a model that is not known.
    pub fn highest(&self) -> Price {
        self.0.iter().fold(Price::default(), |most, (_, it)| Price {
            input: most.input.max(it.input),
            output: most.output.max(it.output),
            cached: most.cached.max(it.cached),
            cache_write: most.cache_write.max(it.cache_write),
            cache_write_1h: most.cache_write_1h.max(it.cache_write_1h),
        })
    }
}

/// Such as `-20250514` or `-2024-08-06`.
fn is_date(ending: &str) -> bool {
    let digits = ending.strip_prefix(['-', '@']).unwrap_or_default().replace('-', "");
    digits.len() == 8 && digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn entry(item: &Item) -> Result<(String, Price)> {
    if item.table().is_err() {
        return Err(item.error(
            r#"prices go under a model's name, or "*" for all: prices."*" = { input = 3, output = 15 }"#,
        ));
    }
    if item.name.strip_suffix('*').unwrap_or(item.name).contains('*') {
        return Err(item.error("a `*` can stand only at the end of a model's name"));
    }
    let table = item.table_of(&[KEYS])?;
    let required = |key| {
        table.optional(key, money)?.ok_or_else(|| {
            item.error(format_args!(
                "add `{key}`, the price of a million tokens; a name with a dot needs quotes"
            ))
        })
    };
    let input = required("input")?;
    // No default is less than a provider is known to charge.
    let price = Price {
        input,
        output: required("output")?,
        cached: table.optional("cached", money)?.unwrap_or(input),
        cache_write: table.optional("cache_write", money)?.unwrap_or(2.0 * input),
        cache_write_1h: table.optional("cache_write_1h", money)?.unwrap_or(2.0 * input),
    };
    Ok((item.name.to_owned(), price))
}

pub(super) fn money(item: &Item) -> Result<f64> {
    let amount = json(item).ok().and_then(|value| value.as_f64());
    amount.filter(|amount| (0.0..=MAX_MONEY).contains(amount)).ok_or_else(|| {
        item.error(
            "expected an amount from 0 to a billion, without quotes or currency, such as 2.5",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_name_gives_the_price() {
        let names = ["big", "big-2024-05-13", "big*", "big-mini*"];
        let price = |input: u8| Price { input: input.into(), ..Price::default() };
        let prices = Prices((0..).zip(names).map(|(at, name)| (name.into(), price(at))).collect());
        for (model, expected) in [
            ("big", Some(0)),
            ("big-20250514", Some(0)),
            ("big-2024-05-13", Some(1)),
            ("big-5", Some(2)),
            ("big-mini-20250514", Some(3)),
            ("small", None),
        ] {
            assert_eq!(prices.of(model), expected.map(price), "{model}");
        }
    }
}
