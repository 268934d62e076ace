//! `state/metrics`: the whole daemon in numbers. The policy shows it to the operator alone.

mod text;

use std::collections::BTreeMap;

use self::text::Text;
use crate::metrics::{BUCKET_MILLIS, Counts};
use crate::view::{Services, View};
use ctxfs_core::approval::Waiting;
use ctxfs_core::reports::EngineKind;
use ctxfs_store::{SpaceName, Store, Usage};

const MAX_QUOTAS: usize = 100;

pub fn render(view: &View, services: &Services) -> String {
    let mut text = Text::default();
    text.begin("gauge", "ctxfs_build_info", "The daemon's release.")
        .sample(&[("version", &env!("CARGO_PKG_VERSION"))], 1);
    let counts = services.meter.counts();
    calls(&mut text, &counts);
    agents(&mut text, &counts);
    views(&mut text, services);
    sources(&mut text, view);
    store(&mut text, &services.store);
    text.lines
}

fn calls(text: &mut Text, counts: &Counts) {
    text.begin("counter", "ctxfs_calls_total", "Calls that were made and have ended.");
    for ((agent, source, exit), calls) in &counts.calls {
        text.sample(&[("agent", agent), ("source", source), ("exit", exit)], calls);
    }
    let seconds = |millis: u64| millis as f64 / 1000.0;
    text.begin("histogram", "ctxfs_call_duration_seconds", "How long those calls took.");
    for (source, durations) in &counts.durations {
        for (bound, calls) in BUCKET_MILLIS.into_iter().zip(durations.within) {
            text.part("_bucket", &[("source", source), ("le", &seconds(bound))], calls);
        }
        text.part("_bucket", &[("source", source), ("le", &"+Inf")], durations.calls);
        text.part("_sum", &[("source", source)], seconds(durations.millis));
        text.part("_count", &[("source", source)], durations.calls);
    }
}

fn agents(text: &mut Text, counts: &Counts) {
    let help = "Calls, file operations, connections and programs that were refused.";
    text.begin("counter", "ctxfs_refusals_total", help);
    for ((agent, kind), refusals) in &counts.refusals {
        text.sample(&[("agent", agent), ("kind", kind)], refusals);
    }
    text.begin("counter", "ctxfs_model_tokens_total", "Tokens, as the model reported them.");
    for ((agent, direction), tokens) in &counts.tokens {
        text.sample(&[("agent", agent), ("direction", direction)], tokens);
    }
    text.begin("counter", "ctxfs_model_cost_total", "What they cost, in the currency of `prices`.");
    for (agent, millionths) in &counts.costs {
        text.sample(&[("agent", agent)], *millionths as f64 / 1e6);
    }
}

fn views(text: &mut Text, services: &Services) {
    let registry = services.views.upgrade();
    let mut open = BTreeMap::<_, u64>::new();
    for view in registry.iter().flat_map(|registry| registry.open_views()) {
        let key = (services.meter.label(view.agent()), view.run_state.kind.is_some());
        *open.entry(key).or_default() += 1;
    }
    text.begin("gauge", "ctxfs_views", "Views that are open.");
    for ((agent, is_confined), views) in open {
        text.sample(&[("agent", &agent), ("confined", &is_confined)], views);
    }
}

fn sources(text: &mut Text, view: &View) {
    let sources = view.sources();
    text.begin("gauge", "ctxfs_source_up", "Whether a source has loaded and has no known fault.");
    for source in &sources {
        let is_up = source.error.is_none();
        text.sample(&[("source", &source.name), ("kind", &source.kind)], u8::from(is_up));
    }
    text.begin("gauge", "ctxfs_source_actions", "The actions that a source offers.");
    for source in &sources {
        text.sample(&[("source", &source.name)], source.actions);
    }
}

/// What only the store knows is left out while it is away, since a zero would be untrue.
fn store(text: &mut Text, store: &Store) {
    let health = store.health();
    let ask = || store.waiting().ok().zip(store.all_usage().ok());
    let answers = health.available.then(ask).flatten();
    text.begin("gauge", "ctxfs_store_up", "Whether the store answers.")
        .sample(&[("engine", &health.engine)], u8::from(answers.is_some()));
    let Some((waiting, usage)) = answers else { return };
    if health.engine == EngineKind::Sqlite
        && let Ok(free) = store.free_bytes()
    {
        text.begin("gauge", "ctxfs_store_free_bytes", "How much more content its disk takes.")
            .sample(&[], free);
    }
    text.begin("gauge", "ctxfs_store_used_bytes", "All memory and pads, as quotas count them.")
        .sample(&[], usage.iter().map(|(_, usage)| usage.used).sum::<u64>());
    quotas(text, &usage);
    approvals(text, &waiting);
}

fn quotas(text: &mut Text, usage: &[(SpaceName, Usage)]) {
    let limited = usage.iter().filter_map(|(space, it)| Some((space, it.used, it.limit?)));
    let mut fullest: Vec<_> = limited.collect();
    fullest.sort_by_cached_key(|&(space, used, limit)| {
        (u128::from(limit) * 1000 / u128::from(used.max(1)), space.to_string())
    });
    fullest.truncate(MAX_QUOTAS);
    text.begin("gauge", "ctxfs_quota_used_bytes", "How much of a quota is used.");
    for (space, used, _) in &fullest {
        text.sample(&[("space", space)], used);
    }
    text.begin("gauge", "ctxfs_quota_limit_bytes", "The size of that quota.");
    for (space, _, limit) in &fullest {
        text.sample(&[("space", space)], limit);
    }
}

fn approvals(text: &mut Text, waiting: &[Waiting]) {
    text.begin("gauge", "ctxfs_approvals_waiting", "Requests that wait for a person.")
        .sample(&[], waiting.len());
    if let Some(oldest) = waiting.first() {
        let help = "When the oldest of them was made.";
        text.begin("gauge", "ctxfs_approvals_oldest_timestamp_seconds", help)
            .sample(&[], oldest.asked.as_second());
    }
}
