//! `history misses`

use serde_json::json;

use super::arguments::MissesArguments;
use crate::cli::flags::Format;
use crate::cli::output;
use crate::cli::terminal::client;
use ctxfs_core::error::Result;
use ctxfs_core::wording::spelt_out;
use ctxfs_protocol::{Project, RankMisses, RankedMiss};

pub fn misses(project: &Project, arguments: MissesArguments) -> Result<()> {
    let MissesArguments { agents, since, format } = arguments;
    let ranks = client(project).request(RankMisses { agents, since })?;
    if format != Format::Text {
        return output::json(&json!(ranks));
    }
    if ranks.is_empty() {
        output::complain("no misses are recorded");
        return Ok(());
    }
    let head = ["COUNT", "WHAT", "TRIED", "LAST", "AGENTS"].map(str::to_owned);
    output::table(&[head].into_iter().chain(ranks.into_iter().map(row)).collect::<Vec<_>>())
}

fn row(RankedMiss { count, what, path, name, agents, last }: RankedMiss) -> [String; 5] {
    let tried = format!("{} {}", path.unwrap_or_default(), name.unwrap_or_default());
    let tried = tried.trim_matches(' ').to_owned();
    let day = last.split('T').next().unwrap_or_default().to_owned();
    [count.to_string(), what, tried, day, Vec::from_iter(agents).join(",")]
        .map(|cell| spelt_out(&cell))
}
