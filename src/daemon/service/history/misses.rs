//! Ranks what agents tried and did not find.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::service::Service;
use ctxfs_core::error::Result;
use ctxfs_core::record::{Kind, Record};
use ctxfs_core::reports::Selection;
use ctxfs_protocol::{RankMisses, RankedMiss};

impl Service {
    pub async fn rank_misses(self: &Arc<Self>, request: RankMisses) -> Result<Vec<RankedMiss>> {
        let RankMisses { agents, since } = request;
        let selection =
            Selection { agents, since, kinds: vec![Kind::Miss], ..Selection::default() };
        self.blocking(|service| rank(service, selection)).await
    }
}

fn rank(service: &Service, selection: Selection) -> Result<Vec<RankedMiss>> {
    let mut ranks = BTreeMap::new();
    service.each_record(selection, |entry| {
        let Record::Miss(miss) = entry.record else { return Ok(()) };
        let what = miss.what.name();
        let path = miss.path.map(|it| it.path).filter(|path| !path.is_empty());
        let name = miss.name.filter(|name| !name.is_empty());
        let rank = ranks.entry((what, path.clone(), name.clone())).or_insert_with(|| RankedMiss {
            count: 0,
            what: what.to_owned(),
            path,
            name,
            agents: BTreeSet::new(),
            last: String::new(),
        });
        rank.count += 1;
        rank.agents.insert(entry.agent);
        rank.last = entry.time;
        Ok(())
    })?;
    let mut ranks: Vec<_> = ranks.into_values().collect();
    ranks.sort_by_key(|rank| Reverse((rank.count, rank.agents.len())));
    Ok(ranks)
}
