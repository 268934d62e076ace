//! `history misses`

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::json;

use super::arguments::MissesArguments;
use super::each_record;
use crate::cli::arguments::Format;
use crate::cli::output;
use crate::error::Result;
use crate::protocol::Project;
use crate::record::{Kind, Record};
use crate::store::Selection;
use crate::wording::spelt_out;

#[derive(Default, Serialize)]
struct Rank {
    count: usize,
    what: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    path: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    agents: BTreeSet<String>,
    last: String,
}

pub fn misses(project: &Project, arguments: MissesArguments) -> Result<()> {
    let MissesArguments { agents, since, format } = arguments;
    let selection = Selection { agents, since, kinds: vec![Kind::Miss], ..Selection::default() };
    let mut ranks = BTreeMap::new();
    each_record(project, selection, |entry| {
        let Record::Miss(miss) = entry.record else { return Ok(()) };
        let what = miss.what.name().to_owned();
        let path = miss.path.map(|it| it.path).unwrap_or_default();
        let name = miss.name.unwrap_or_default();
        let key = [what.clone(), path.clone(), name.clone()];
        let rank = ranks.entry(key).or_insert(Rank { what, path, name, ..Rank::default() });
        rank.count += 1;
        rank.agents.insert(entry.agent);
        rank.last = entry.time;
        Ok(())
    })?;
    let mut ranks: Vec<_> = ranks.into_values().collect();
    ranks.sort_by_key(|rank| Reverse((rank.count, rank.agents.len())));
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

fn row(Rank { count, what, path, name, agents, last }: Rank) -> [String; 5] {
    let tried = format!("{path} {name}").trim_matches(' ').to_owned();
    let day = last.split('T').next().unwrap_or_default().to_owned();
    [count.to_string(), what, tried, day, Vec::from_iter(agents).join(",")]
        .map(|cell| spelt_out(&cell))
}
