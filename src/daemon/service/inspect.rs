//! A person's look at an agent's view. It leaves no record in that agent's history, and makes no call.

use std::path::Path;
use std::sync::Arc;

use super::Service;
use super::browse::{PATH, patience_for};
use super::configure::Trigger;
use super::loading::Patience;
use super::offline::AgentAccess;
use super::patterns::Inventory;
use super::registry::{Usage, ViewHandle};
use ctxfs_core::blocking;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::node::Kind;
use ctxfs_core::policy::{OPERATOR, Pattern};
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::bytes_as_text;
use ctxfs_protocol::{
    AgentReport, DescribeAgent, Excerpt, FolderEntry, Found, FoundLine, Inspect, Inspected,
    ListAgents, SearchAs, Setup,
};
use ctxfs_search::{Excerpts, Query};
use ctxfs_vfs::builtins::labels;
use ctxfs_vfs::view::{Marking, PathNode, Searcher, View, ViewOptions};

pub(super) const MAX_SHOWN_BYTES: usize = 512 << 10;
const MAX_ENTRIES: usize = 2000;
const MAX_HITS: usize = 10;
const MAX_QUERY_BYTES: usize = 2000;

impl Service {
    pub async fn list_agents(
        self: &Arc<Self>,
        ListAgents(setup): ListAgents,
    ) -> Result<Vec<String>> {
        self.view_for_person(Some(setup), OPERATOR, Patience::None).await?;
        let mut agents = self.with_store(|store| store.agents_with_history()).await?;
        let config = self.config();
        agents.retain(|agent| agent != OPERATOR && config.policy(agent).is_ok());
        agents.extend(config.agent_names());
        agents.sort();
        agents.dedup();
        agents.push(OPERATOR.to_owned());
        Ok(agents)
    }

    pub async fn describe_agent(self: &Arc<Self>, request: DescribeAgent) -> Result<AgentReport> {
        let view =
            self.view_for_person(Some(request.setup), &request.agent, Patience::Full).await?;
        self.blocking(move |service| {
            let config = service.config();
            let inventory =
                Inventory::new(&config, &service.services.sources, view.agent().clone());
            let AgentAccess { limits, hidden, reachable, .. } =
                AgentAccess::of(&inventory, &view.policy(), view.secrets());
            let state = view.read_start(&view.resolve("state/agent.json".as_ref())?, 16 << 20)?;
            let policy = view.policy();
            let texts = |patterns: &[Pattern]| patterns.iter().map(Pattern::to_string).collect();
            let money = |millionths: u64| millionths as f64 / 1e6;
            Ok(AgentReport {
                state: serde_json::from_slice(&state).unwrap_or_default(),
                limits,
                hidden,
                confirm: texts(&policy.grants().confirm),
                ask: texts(&policy.grants().ask),
                reachable,
                cost: money(view.store().spending(view.agent())?),
                max_cost_per_day: config.max_cost_per_day(view.agent()).map(money),
            })
        })
        .await
    }

    pub async fn inspect(
        self: &Arc<Self>,
        Inspect { setup, agent, path }: Inspect,
    ) -> Result<Inspected> {
        let view = self.view_for_person(setup, &agent, patience_for(path.as_ref())).await?;
        blocking::run(move || inspect(&view, path.as_ref()).context(|| &path)).await
    }

    pub async fn search_as(
        self: &Arc<Self>,
        SearchAs { setup, agent, query }: SearchAs,
    ) -> Result<Found> {
        if query.len() > MAX_QUERY_BYTES {
            return Err(Error::invalid("the query is too long; use a few words"));
        }
        let view = self.view_for_person(Some(setup), &agent, Patience::Brief).await?;
        blocking::run(move || {
            let excerpts = Excerpts::new(&query);
            let found = Searcher::new(&view)
                .search(&Query { text: query, limit: MAX_HITS, rerank: false }, &[])?;
            let hits = found.hits.iter().map(|hit| {
                let (line, text) = excerpts.of(hit);
                FoundLine {
                    path: hit.path.to_string_lossy().into_owned(),
                    line,
                    text,
                    written: hit.origin.as_ref().map(labels::moment),
                    stale: labels::flags(hit).reduce(|all, next| format!("{all}; {next}")),
                    marks: hit.marks,
                }
            });
            Ok(Found { hits: hits.collect(), notes: found.notes })
        })
        .await
    }

    pub(super) async fn view_for_person(
        self: &Arc<Self>,
        setup: Option<Setup>,
        agent: &str,
        patience: Patience,
    ) -> Result<ViewHandle> {
        let options = |policy| ViewOptions {
            marking: Marking::Unrecorded,
            ..ViewOptions::new(policy, PATH.into())
        };
        if let Some(setup) = setup {
            return Ok(self
                .open_view(setup, agent, Trigger::Browse, patience, move |it| Ok(options(it)))
                .await?
                .0);
        }
        let reservation = self.views.reserve(self.config().policy(agent)?, Usage::Request);
        self.blocking(move |service| {
            reservation.open(|it| View::new(service.services.clone(), options(it)))
        })
        .await
    }
}

fn inspect(view: &View, path: &Path) -> Result<Inspected> {
    let place = view.find(path)?;
    if view.attr(&place)?.kind != Kind::Folder {
        let excerpt = match view.read_start(&place, MAX_SHOWN_BYTES + 1) {
            Ok(bytes) => excerpt(&bytes, view.secrets()),
            Err(error) => Excerpt {
                omitted: Some(format!("It is not read here: {error}.")),
                ..Excerpt::default()
            },
        };
        return Ok(Inspected::File(Excerpt { stale: staleness(view, &place), ..excerpt }));
    }
    let mut entries = view.list(&place)?;
    entries
        .sort_by(|a, b| (a.kind != Kind::Folder, &a.name).cmp(&(b.kind != Kind::Folder, &b.name)));
    let more = entries.len().saturating_sub(MAX_ENTRIES);
    // Elsewhere, a size may take a conversion to know.
    let is_stored = ["memory", "pad"].iter().any(|top| place.path.starts_with(top));
    let entries = entries.iter().take(MAX_ENTRIES).map(|entry| {
        let file =
            (is_stored && entry.kind == Kind::File).then(|| view.lookup(&place, &entry.name));
        let file = file.and_then(Result::ok);
        let attr = file.as_ref().and_then(|file| view.attr(file).ok());
        let own_marks = file.as_ref().and_then(|file| file.node.marks().ok());
        FolderEntry {
            name: view.secrets().mask(&entry.name.to_string_lossy()),
            kind: entry.kind.name().to_owned(),
            size: attr.as_ref().map(|attr| attr.size),
            modified: attr.and_then(|attr| attr.modified.try_into().ok()),
            marks: entry.marks | own_marks.unwrap_or_default(),
            stale: file.and_then(|file| staleness(view, &file)),
        }
    });
    Ok(Inspected::Folder { entries: entries.collect(), more })
}

fn staleness(view: &View, file: &PathNode) -> Option<String> {
    labels::worst(&view.sources_of(file).ok()?).map(|why| view.secrets().mask(&why))
}

/// `bytes` are more than [`MAX_SHOWN_BYTES`] if the file is.
pub(super) fn excerpt(bytes: &[u8], secrets: &Secrets) -> Excerpt {
    if bytes.contains(&0) {
        return Excerpt { omitted: Some("It is not text.".into()), ..Excerpt::default() };
    }
    let is_cut = bytes.len() > MAX_SHOWN_BYTES;
    // What is held back at a cut may be the start of a secret.
    let mut masker = secrets.masker();
    let mut masked = masker.push(bytes);
    masked.extend(if is_cut { Vec::new() } else { masker.finish() });
    let omitted =
        is_cut.then(|| format!("Only its first {} KiB are shown.", MAX_SHOWN_BYTES >> 10));
    Excerpt { text: bytes_as_text(&masked), omitted, stale: None }
}
