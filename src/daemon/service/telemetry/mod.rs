//! Exports runs, calls and turns as OpenTelemetry spans. They are made from the history afterwards,
//! so nothing that an agent does waits for a collector, and they hold only what is masked.

mod exporter;
mod spans;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::exporter::Exporter;
use self::spans::Spans;
use super::Service;
use ctxfs_config::{Telemetry, Variables};
use ctxfs_core::blocking;
use ctxfs_core::error::Result;
use ctxfs_core::record::Entry;
use ctxfs_core::run::Kind;
use ctxfs_store::Timeline;
use ctxfs_vfs::view::View;

const INTERVAL: Duration = Duration::from_secs(1);
/// How long the last spans may hold up the daemon's end.
const LAST_CHANCE: Duration = Duration::from_millis(500);
const MAX_EXPORTERS: usize = 16;

#[derive(Default)]
pub struct Tracer {
    /// By run. The lines of a session may have several views at once.
    followed: Mutex<HashMap<String, Vec<Weak<View>>>>,
    exporters: Mutex<Vec<Arc<Exporter>>>,
    tasks: Mutex<JoinSet<()>>,
    ending: CancellationToken,
}

impl Tracer {
    pub async fn flush(&self) {
        self.ending.cancel();
        let tasks = std::mem::take(&mut *self.tasks.lock());
        _ = tokio::time::timeout(LAST_CHANCE, tasks.join_all()).await;
    }

    /// Says whether nothing more can be recorded of it, and then forgets it.
    fn has_ended(&self, run: &str) -> bool {
        let mut followed = self.followed.lock();
        // A run's end is recorded after its view has closed, and before that is dropped.
        let has_ended =
            followed.get(run).into_iter().flatten().all(|view| view.strong_count() == 0);
        if has_ended {
            followed.remove(run);
        }
        has_ended || self.ending.is_cancelled()
    }
}

impl Service {
    /// It blocks. `variables` are the caller's, for its proxies.
    pub(super) fn export_spans(
        self: &Arc<Self>,
        view: &Arc<View>,
        settings: Telemetry,
        parent: Option<&str>,
        variables: &Variables,
    ) -> Result<()> {
        if view.run_state.kind == Some(Kind::Internal) {
            return Ok(());
        }
        let store = self.services.store.clone();
        let spans = Spans::new(store.clone(), view, parent, settings.has_contents);
        let exporter = self.exporter(settings, variables)?;
        let timeline = Timeline::from_now(store, view.agent(), view.run())?;
        let mut followed = self.tracer.followed.lock();
        let views = followed.entry(view.run().to_owned()).or_default();
        if views.is_empty() {
            let mut tasks = self.tracer.tasks.lock();
            while tasks.try_join_next().is_some() {}
            let task = self.clone().follow(view.run().to_owned(), timeline, spans, exporter);
            tasks.spawn_on(task, &self.services.runtime);
        }
        views.retain(|view| view.strong_count() > 0);
        views.push(Arc::downgrade(view));
        Ok(())
    }

    fn exporter(&self, settings: Telemetry, variables: &Variables) -> Result<Arc<Exporter>> {
        let mut exporters = self.tracer.exporters.lock();
        if let Some(known) = exporters.iter().find(|known| known.settings == settings) {
            return Ok(known.clone());
        }
        let network = self.config().callers_network(variables, &self.services.secrets)?;
        let exporter = Arc::new(Exporter::new(settings, network)?);
        exporters.insert(0, exporter.clone());
        exporters.truncate(MAX_EXPORTERS);
        Ok(exporter)
    }

    async fn follow(
        self: Arc<Self>,
        run: String,
        timeline: Timeline,
        spans: Spans,
        exporter: Arc<Exporter>,
    ) {
        let reader = Arc::new(Mutex::new((timeline, spans)));
        let mut is_last = false;
        while !is_last {
            _ = tokio::time::timeout(INTERVAL, self.tracer.ending.cancelled()).await;
            is_last = self.tracer.has_ended(&run);
            loop {
                let reader = reader.clone();
                let next = blocking::run(move || {
                    let (timeline, spans) = &mut *reader.lock();
                    let page = timeline.next_page()?;
                    let entries = page.iter().filter_map(Entry::parse);
                    Ok((!page.is_empty())
                        .then(|| entries.filter_map(|entry| spans.ended_by(entry)).collect()))
                });
                let Ok(Some(batch)) = next.await else { break };
                exporter.send(batch).await;
            }
        }
    }
}
