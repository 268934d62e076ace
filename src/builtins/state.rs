//! `state/`: live files, like `/proc`.

use std::sync::Weak;

use serde::Serialize;
use serde_json::json;

use super::page_about;
use crate::call::Caller;
use crate::node::Kind;
use crate::trees::generated::Layout;
use crate::view::View;

pub fn layout(view: &Weak<View>) -> Layout {
    let file =
        |name, render| (name, Kind::File, page_about(view, &format!("state/{name}"), render));
    vec![
        file("agent.json", agent as fn(&View) -> String),
        file("errors.log", View::errors_log),
        file("sources.json", |view| pretty(&view.sources())),
    ]
}

fn agent(view: &View) -> String {
    pretty(&json!({
        "agent": &**view.agent(),
        "mount": view.mount_path().to_string_lossy(),
        "grants": view.policy().grants(),
        "quota": view.own_usage().ok(),
    }))
}

fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}
