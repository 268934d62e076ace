//! Help on a real mount, and the ready configs in `mounts/`.

use std::fs;

use serde_json::{Value, json};

use crate::support::http::Server;
use crate::support::{Project, REPOSITORY};

fn description(paths: Value) -> String {
    json!({"openapi": "3.1.0", "info": {"title": "t", "version": "1"}, "paths": paths}).to_string()
}

fn operation(group: &str, name: &str) -> Value {
    json!({"tags": [group], "operationId": name})
}

fn shop(api: &Server) -> Project {
    let body =
        |media: &str, schema| json!({"required": true, "content": {media: {"schema": schema}}});
    let sku = json!({"type": "string", "pattern": "^[A-Z]{2}-[0-9]+$", "minLength": 8});
    let line = json!({"type": "object", "required": ["sku"], "properties": {"sku": sku}});
    let order = json!({
        "type": "object",
        "required": ["lines"],
        "properties": {"lines": {"type": "array", "items": line}, "message": {"type": "string"}},
    });
    let page = json!({"name": "page", "in": "query", "schema": {"type": "integer"}});
    let orders =
        json!({"content": {"application/json": {"schema": {"type": "array", "items": order}}}});
    let bytes = json!({"type": "string", "format": "binary"});
    let paths = json!({
        "/orders": {
            "get": {"operationId": "list", "parameters": [page], "responses": {"200": orders}},
            "post": {"operationId": "create", "requestBody": body("application/json", order)},
            "put": {"operationId": "upload", "requestBody": body("application/octet-stream", bytes)},
            "delete": {"operationId": "clear"},
        },
    });
    Project::new(&format!("tools.shop = {{ openapi = 'api.json', base_url = '{}' }}", api.url()))
        .file("api.json", &description(paths))
}

#[test]
fn each_example_runs_as_it_is_written() {
    let api = Server::script([]);
    let project = shop(&api);
    let context = project.mount();
    for (action, method) in [("list", "GET"), ("create", "POST"), ("upload", "PUT")] {
        let example = format!("$(sed -n 's/^Example: //p' tools/shop/orders/{action})");
        context.sh(&format!("eval \"{example} --dry-run\"")).ok().stdout_has(method);
    }
    // That of a destructive action is a dry run already.
    context.sh("sed -n 's/^Example: //p' tools/shop/orders/clear | sh").ok().stdout_has("DELETE");
    api.assert_received(&[]);
}

#[test]
fn further_flags_are_mentioned_only_where_they_apply() {
    let api = Server::script([]);
    let project = shop(&api);
    let context = project.mount();
    let help = |action: &str| context.sh(&format!("tools/shop/orders/{action} --help"));
    help("list").stdout_has("--all-pages").never_mentions("-file").never_mentions("--select");
    help("create").stdout_has("--message-file").never_mentions("--all-pages");
    help("upload").stdout_has("--body-file PATH");
    help("clear").stdout_has("--confirm").never_mentions("--json");
}

/// A ready config with a local description in place of its maker's, and nowhere to send to.
fn ready(name: &str, api: &Server, paths: Value) -> Project {
    let config = fs::read_to_string(format!("{REPOSITORY}/mounts/{name}/ctxfs.toml")).unwrap();
    let mut config: toml::Table = config.parse().unwrap();
    let source = config["tools"][name].as_table_mut().unwrap();
    assert!(source["openapi"].as_str().unwrap().starts_with("https://"));
    source["openapi"] = "api.json".into();
    source["base_url"] = api.url().into();
    source.remove("ca_file");
    let project = Project::new(&config.to_string()).file("api.json", &description(paths));
    let tokens = ["GITHUB_TOKEN", "STRIPE_API_KEY", "KUBE_TOKEN"];
    tokens.iter().fold(project, |project, name| project.env(name, "made-up-token"))
}

#[test]
fn the_ready_configs_give_their_reader_only_harmless_actions() {
    let api = Server::script([]);
    for (name, group, barred) in [
        ("github", "issues", vec![operation("secret-scanning", "list-alerts")]),
        (
            "stripe",
            "customers",
            vec![operation("issuing", "get-cards"), operation("apps", "get-secrets")],
        ),
        ("kubernetes", "core-v1", {
            ["readNamespacedSecret", "connectGetPodExec", "watchPod"]
                .map(|id| operation("core_v1", id))
                .into()
        }),
    ] {
        let usual = json!({"get": operation(group, "list"), "post": operation(group, "create")});
        let mut paths = json!({"/things": usual});
        for (index, operation) in barred.into_iter().enumerate() {
            paths[format!("/barred{index}")] = json!({"get": operation});
        }
        let project = ready(name, &api, paths);
        let actions = format!("find tools/{name} -type f ! -name README.md");
        project.mount_as("reader").sh(&actions).prints(&format!("tools/{name}/{group}/list\n"));
    }
    api.assert_received(&[]);
}
