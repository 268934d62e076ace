//! A chart's figures. anydoc lists them as they are stored, and closes up the gaps in a series.

use std::collections::HashMap;

use jiff::ToSpan;
use jiff::civil::date;
use roxmltree::Node;

use super::package::{Package, all, attribute, child, element, escaped, name};
use crate::Cause;

/// More than a chart shows, and few enough to fill in.
const MAX_POINTS: usize = 100_000;

pub fn prepare(package: &mut Package) -> Result<(), Cause> {
    for part in
        package.names().iter().filter(|it| it.contains("/charts/chart") && it.ends_with(".xml"))
    {
        package.edit(part, |root, edits| {
            for cache in
                root.descendants().filter(|it| matches!(name(*it), "numCache" | "strCache"))
            {
                edits.replace(cache.range(), element(cache, name(cache), &points(cache)));
            }
        })?;
    }
    Ok(())
}

fn points(cache: Node) -> String {
    let format = child(cache, "formatCode").and_then(|it| it.text()).unwrap_or_default();
    let read = |point| Some((attribute(point, "idx")?.parse().ok()?, child(point, "v")?.text()?));
    let values: HashMap<usize, _> = all(cache, "pt").filter_map(read).collect();
    let count = values.keys().max().map_or(0, |last| last.saturating_add(1).min(MAX_POINTS));
    let point = |at| {
        let value = values.get(&at).copied().unwrap_or_default();
        format!(
            "<pt idx=\"{at}\"><v>{}</v></pt>",
            escaped(&shown(value, format).unwrap_or(value.to_owned()))
        )
    };
    (0..count).map(point).collect()
}

fn shown(value: &str, format: &str) -> Option<String> {
    let number: f64 = value.parse().ok()?;
    if format.contains("0%") {
        return Some(format!("{}%", (number * 1e8).round() / 1e6));
    }
    let is_date =
        ["yy", "mmm", "dd"].iter().any(|it| format.contains(it)) && (61.0..1e6).contains(&number);
    is_date.then(|| (date(1899, 12, 30) + (number as i64).days()).to_string())
}
