//! One command's variables never re-point another's view.

use serde_json::json;

use crate::support::Project;
use crate::support::api::operation;
use crate::support::history::fitting_records;
use crate::support::http::{Reply, Server};

const CALL: &str = "ctxfs call tools/shop/g/place";

fn start() -> (Server, Server, Project) {
    let [staging, production] =
        ["staging", "production"].map(|it| Server::new(move |_| Reply::new(200, it)));
    let config = format!(
        "[tools.shop]\nopenapi = 'api.json'\nbase_url = '${{SHOP_URL:-{}}}'\n\
         [agents.a]\nallow = ['tools']\n[agents.b]\nsandbox.env.JOB = '${{JOB:-none}}'",
        staging.url()
    );
    let description =
        json!({"openapi": "3.0.3", "paths": {"/orders": {"post": operation("place", "")}}});
    let project = Project::new(&config)
        .file("api.json", &description.to_string())
        .env("PRODUCTION", &production.url());
    (staging, production, project)
}

#[test]
fn while_a_view_is_live_only_reload_changes_them() {
    let (_staging, production, project) = start();
    let context = project.mount_as("a");
    for command in [
        "mount other",
        "run --agent b -- true",
        "exec --agent b true",
        "ls",
        "call tools/shop/g/place",
    ] {
        let refused = project.sh(&format!("SHOP_URL=$PRODUCTION ctxfs {command}"));
        refused.exits(1).mentions("SHOP_URL").mentions("ctxfs reload");
    }
    context.sh("tools/shop/g/place").prints("staging");
    production.assert_received(&[]);

    project.sh("SHOP_URL=$PRODUCTION ctxfs reload").ok().stderr_has("now have your SHOP_URL");
    context.sh("tools/shop/g/place").prints("production");
    project.sh(CALL).prints("production");
    let records = fitting_records(&project);
    assert!(
        records.iter().any(|it| it["kind"] == "config" && it["variables"] == json!(["SHOP_URL"]))
    );
}

#[test]
fn with_no_view_live_nothing_is_remembered() {
    let (_staging, _production, project) = start();
    project
        .sh(&format!("for _ in 1 2 3; do SHOP_URL=$PRODUCTION {CALL}; {CALL}; done"))
        .prints(&"productionstaging".repeat(3));
}

#[test]
fn what_no_source_names_is_each_runs_own() {
    let (_staging, _production, project) = start();
    project.sh("JOB=one ctxfs mount --agent a context").ok();
    project.sh("JOB=two ctxfs run --agent b -- printenv JOB").prints("two\n");
    project.sh("ctxfs run --agent b -- printenv JOB").prints("none\n");
}
