//! A run's records in their order, with those that do not stand out folded away.

use std::sync::Arc;

use crate::service::Service;
use ctxfs_core::error::Result;
use ctxfs_core::past_run::RunFacts;
use ctxfs_core::policy::is_episode;
use ctxfs_core::record::{CallResult, Record, Write};
use ctxfs_protocol::{ReadTimeline, TimelineItem, TimelinePage, TimelineStep};
use ctxfs_store::{Class, Step, Store};

const PAGE: u64 = 200;

impl Service {
    pub async fn read_timeline(self: &Arc<Self>, request: ReadTimeline) -> Result<TimelinePage> {
        self.blocking(move |service| {
            let store = &service.services.store;
            let run = service.find_run(&request.run)?;
            let after = match request.after {
                Some(after) => after.min(run.records),
                None => store.place_before_last(&run, PAGE)?,
            };
            match request.until {
                Some(until) => unfolded(store, &run, after, until.min(run.records)),
                None => folded(store, &run, after),
            }
        })
        .await
    }
}

fn unfolded(store: &Store, run: &RunFacts, after: u64, until: u64) -> Result<TimelinePage> {
    let last = until.min(after + PAGE);
    let mut items = Vec::new();
    store.each_step(run, after, |step| {
        let place = step.place;
        items.extend((place <= last).then(|| item(step, None)));
        place < last
    })?;
    Ok(TimelinePage { after, items, next: (last < until).then_some(last) })
}

fn folded(store: &Store, run: &RunFacts, after: u64) -> Result<TimelinePage> {
    let mut steps = store.steps_after(run, after, PAGE + 1)?;
    let beyond = (steps.len() as u64 > PAGE).then(|| steps.pop()).flatten();
    let end = beyond.as_ref().map_or(run.records, |step| step.place - 1);
    let seq = |step: Option<&Step>| step.map_or(0, |step| step.entry.seq);
    let mut results = store.results_between(run, seq(steps.first()), seq(steps.last()))?;
    let mut items = Vec::new();
    let mut shown = after;
    for step in steps.into_iter().filter(|step| !is_routine(&step.entry.record)) {
        items.extend(
            (step.place - 1 > shown)
                .then(|| TimelineItem::Folded { after: shown, until: step.place - 1 }),
        );
        shown = step.place;
        // Such a result is shown with its call.
        if Class::of(&step.entry.record, run) != Some(Class::Result) {
            let result = results.remove(&step.entry.seq);
            items.push(item(step, result));
        }
    }
    items.extend((end > shown).then_some(TimelineItem::Folded { after: shown, until: end }));
    Ok(TimelinePage { after, items, next: beyond.map(|_| end) })
}

/// A new file is saved next, and the episode is ctxfs's own doing.
fn is_routine(record: &Record) -> bool {
    match record {
        Record::Create { path, r#type, .. } => r#type == "file" || is_episode(path.path.as_ref()),
        Record::Write(Write { path, .. }) | Record::Delete(path) => is_episode(path.path.as_ref()),
        _ => false,
    }
}

fn item(Step { place, entry }: Step, result: Option<CallResult>) -> TimelineItem {
    TimelineItem::Step(Box::new(TimelineStep {
        place,
        time: entry.time,
        record: entry.record,
        result,
    }))
}
