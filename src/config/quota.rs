//! `quota`, and `[spaces.<name>]`

use super::document::Item;
use super::keys::{Keys, keys};
use super::names::check_name;
use ctxfs_core::error::Result;

pub const SPACE_KEYS: Keys = keys! {
    /// The most that the space may hold, whoever writes there, such as "500MB".
    quota: Size,
};

const UNITS: [(&str, u64); 9] = [
    ("B", 1),
    ("KB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
    ("TB", 1_000_000_000_000),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("TiB", 1 << 40),
];

/// A shared space's name and quota.
pub fn space(item: &Item) -> Result<(String, Option<u64>)> {
    check_name(item.name).map_err(|why| item.error(why))?;
    let table = item.table_of(&[SPACE_KEYS])?;
    Ok((item.name.to_owned(), table.optional("quota", size)?))
}

pub fn size(item: &Item) -> Result<u64> {
    item.string().ok().and_then(parse_size).ok_or_else(|| {
        item.error(r#"expected a size above zero, such as "500MB", "1.5GB" or "2GiB""#)
    })
}

fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let (_, unit) = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    let bytes = (number.trim_end().parse::<f64>().ok()? * *unit as f64).round();
    (1.0..i64::MAX as f64).contains(&bytes).then_some(bytes as u64)
}
