//! `state/`: live files, like `/proc`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use serde::Serialize;
use serde_json::{Value, json};

use super::{alive, decisions, metrics, page_about};
use crate::run_state::RunState;
use crate::trees::generated::{Layout, telling_page};
use crate::view::{Services, Storage, View};
use ctxfs_core::node::{Kind, NodeRef};
use ctxfs_core::policy::Limit;

type Render = Box<dyn Fn(&View) -> String + Send + Sync>;

pub fn layout(view: &Weak<View>, services: &Arc<Services>, run: &RunState) -> Layout {
    let file = |name, render: Render| {
        (name, Kind::File, page_about(view, &format!("state/{name}"), render))
    };
    let store = services.store.clone();
    let services = services.clone();
    let mut layout = vec![
        file("agent.json", Box::new(agent)),
        ("decisions.md", Kind::File, decisions_page(view.clone())),
        file("errors.log", Box::new(|view| view.errors.text())),
        file("metrics", Box::new(move |view| metrics::render(view, &services))),
        ("sources.json", Kind::File, sources_page(view.clone())),
        ("status", Kind::File, run.status.clone()),
        file("store.json", Box::new(move |_| pretty(&store.health()))),
    ];
    if let Some(task) = run.task.clone() {
        layout.push(file("task.md", Box::new(move |_| task.clone())));
    }
    layout
}

fn decisions_page(view: Weak<View>) -> NodeRef {
    telling_page("state/decisions.md", move |is_shown| {
        let view = alive(&view)?;
        let items = decisions::items(&view, false)?;
        items.iter().filter(|_| is_shown).for_each(|item| item.note_shown(&view));
        Ok(items.into_iter().map(|item| item.line).collect())
    })
}

fn sources_page(view: Weak<View>) -> NodeRef {
    telling_page("state/sources.json", move |is_shown| {
        let view = alive(&view)?;
        let sources = view.sources();
        for file in sources.iter().flat_map(|it| &it.unconverted).filter(|_| is_shown) {
            view.observer.mark(view.observer.marks_at(&file.path)?, &file.path);
        }
        Ok(pretty(&sources))
    })
}

fn agent(view: &View) -> String {
    pretty(&json!({
        "agent": &**view.agent(),
        "mount": view.mount_path().to_string_lossy(),
        "grants": view.policy().grants(),
        "limits": limits(view),
        "guard": view.observer.is_guarded(),
        "marks": view.observer.marks(),
        "waiting_for_person": view.run_state.is_waiting_for_person(),
        "tokens": view.run_state.tokens(),
        "quota": Storage(view).own_usage().ok(),
    }))
}

fn limits(view: &View) -> Vec<Value> {
    view.policy().grants().limits.iter().filter_map(|limit| describe(view, limit)).collect()
}

/// Its patterns may spell out hidden names, so the visible actions say where it applies.
fn describe(view: &View, limit: &Limit) -> Option<Value> {
    let by_source = view.toolbox().by_source();
    let paths =
        by_source.values().flat_map(|offered| offered.actions()).map(|action| action.path());
    let paths: Vec<_> = paths.filter(|path| limit.covers(path)).map(PathBuf::from).collect();
    let is_shared = |top: &&Path| paths.iter().all(|path| path.starts_with(top));
    let mut described = json!({
        "under": paths.first()?.ancestors().find(is_shared),
        "actions": paths.len(),
        "args": limit.rules.iter().map(|it| (&it.key, it.schema.clone())).collect::<Value>(),
        "otherwise": if limit.asks { "ask" } else { "refuse" },
    });
    for cap in &limit.caps {
        let left = view.caller.calls_left(cap).ok().map(|left| left.calls);
        described[cap.name] = json!({ "limit": cap.most, "left": left });
    }
    Some(described)
}

fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}
