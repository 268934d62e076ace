//! `state/`: live files, like `/proc`.

use std::path::{Path, PathBuf};
use std::sync::Weak;

use serde::Serialize;
use serde_json::{Value, json};

use super::{metrics, page_about};
use crate::call::Caller;
use crate::node::Kind;
use crate::policy::Limit;
use crate::trees::generated::Layout;
use crate::view::{Course, View};

pub fn layout(view: &Weak<View>, course: &Course) -> Layout {
    let file =
        |name, render| (name, Kind::File, page_about(view, &format!("state/{name}"), render));
    let mut layout = vec![
        file("agent.json", agent as fn(&View) -> String),
        file("errors.log", View::errors_log),
        file("metrics", metrics::render),
        file("sources.json", |view| pretty(&view.sources())),
        ("status", Kind::File, course.status.clone()),
        file("store.json", |view| pretty(&view.services().store.health())),
    ];
    if course.task.is_some() {
        layout.push(file("task.md", |view| view.course().task.clone().unwrap_or_default()));
    }
    layout
}

fn agent(view: &View) -> String {
    pretty(&json!({
        "agent": &**view.agent(),
        "mount": view.mount_path().to_string_lossy(),
        "grants": view.policy().grants(),
        "limits": limits(view),
        "waiting_for_person": view.course().is_waiting_for_person(),
        "tokens": view.course().tokens(),
        "quota": view.own_usage().ok(),
    }))
}

fn limits(view: &View) -> Vec<Value> {
    view.policy().grants().limits.iter().filter_map(|limit| describe(view, limit)).collect()
}

/// Its patterns may spell out hidden names, so the visible actions say where it applies.
fn describe(view: &View, limit: &Limit) -> Option<Value> {
    let shelves = view.toolbox().shelves();
    let paths = shelves.values().flat_map(|shelf| shelf.actions()).map(|action| action.path());
    let paths: Vec<_> = paths.filter(|path| limit.covers(path)).map(PathBuf::from).collect();
    let is_shared = |top: &&Path| paths.iter().all(|path| path.starts_with(top));
    let mut described = json!({
        "under": paths.first()?.ancestors().find(is_shared),
        "actions": paths.len(),
        "args": limit.rules.iter().map(|it| (&it.key, it.schema.clone())).collect::<Value>(),
        "otherwise": if limit.asks { "ask" } else { "refuse" },
    });
    for cap in &limit.caps {
        let left = view.calls_left(cap).ok().map(|left| left.calls);
        described[cap.name] = json!({ "limit": cap.most, "left": left });
    }
    Some(described)
}

fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}
