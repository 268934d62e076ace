//! Input past a limit is refused by a daemon whose memory is capped, and which then serves on.

use std::fs;

use serde_json::{Value, json};

use crate::support::api::multiplying_aliases;
use crate::support::capped::{assert_unharmed, mount_capped};
use crate::support::http::{Reply, Server, gzip};
use crate::support::mcp::{self, result};
use crate::support::{Project, View};

/// `start`, and then `mib` MiB of `filler`, in a thousandth of that.
fn bomb(start: &str, filler: &str, mib: usize) -> Reply {
    let rest = gzip(&filler.repeat((1 << 20) / filler.len())).repeat(mib);
    Reply::new(200, [gzip(start), rest].concat()).header("Content-Encoding", "gzip")
}

#[track_caller]
fn assert_source_failed(view: &View, name: &str, why: &str) {
    view.sh(&format!(r#"jq -r '.[] | select(.name == "{name}").error' state/sources.json"#))
        .stdout_has(why);
}

/// `tools/api/things/list` and `add`, whose body has `schema`.
fn api(server: &Server, media_type: &str, schema: Value, components: Value) -> Project {
    let body = json!({"content": {media_type: {"schema": schema}}});
    let cursor = json!({"name": "cursor", "in": "query", "schema": {"type": "string"}});
    let description = json!({
        "openapi": "3.1.0",
        "servers": [{"url": server.url()}],
        "paths": {"/things": {
            "get": {"operationId": "list", "parameters": [cursor]},
            "post": {"operationId": "add", "requestBody": body},
        }},
        "components": {"schemas": components},
    });
    Project::new("[tools.api]\nopenapi = 'api.json'\ntimeout = '2s'")
        .file("api.json", &description.to_string())
}

#[test]
fn descriptions_that_would_fill_the_memory_are_refused() {
    let server = Server::new(|request| match request.line() {
        "GET /packed" => bomb("", " ", 2048),
        "GET /dense" => bomb("[", "0,", 40),
        "POST /packed" => bomb("{", " ", 2048),
        _ => Reply::new(404, ""),
    });
    let url = server.url();
    let config = format!(
        "tools.packed.openapi = '{url}/packed'
         tools.dense.openapi = '{url}/dense'
         tools.aliased.openapi = 'aliased.yaml'
         tools.introspected.graphql = '{url}/packed'
         tools.saved = {{ graphql = '{url}', schema = 'dense.json' }}
         tools.nested = {{ graphql = '{url}', schema = 'nested.graphql' }}"
    );
    let nested = format!("type Query {{ a: {}Int{} }}", "[".repeat(99_999), "]".repeat(99_999));
    let project = Project::new(&config)
        .file("aliased.yaml", &multiplying_aliases(30))
        .file("dense.json", &format!(r#"{{"types": [{}0]}}"#, "0,".repeat(20 << 20)))
        .file("nested.graphql", &nested);
    let view = mount_capped(&project);
    for (source, why) in [
        ("packed", "at most 128 MiB"),
        ("dense", "more than 5000000 values"),
        ("aliased", "aliases repeat more than"),
        ("introspected", "more than 64 MiB"),
        ("saved", "more than 5000000 values"),
        ("nested", "recursion limit"),
    ] {
        assert_source_failed(&view, source, why);
    }
    assert_unharmed(&project, &view);
}

#[test]
fn references_and_variables_cannot_multiply_a_description() {
    let schemas = json!({"Long": {"type": "string", "default": "x".repeat(4 << 20)}});
    let repeated =
        (0..1000).map(|n| (format!("p{n}"), json!({"$ref": "#/components/schemas/Long"})));
    let schema = json!({"properties": Value::from_iter(repeated)});
    let server = Server::new(|_| Reply::new(200, "added"));
    let doubling =
        (0..40).map(|n| (n.to_string(), json!({"default": format!("{{{0}}}{{{0}}}", n + 1)})));
    let doubling = json!({
        "openapi": "3.1.0",
        "servers": [{"url": format!("{}/{{0}}", server.url()), "variables": Value::from_iter(doubling)}],
        "paths": {"/a": {"get": {"operationId": "get"}}},
    });
    let project =
        api(&server, "application/json", schema, schemas).file("b.json", &doubling.to_string());
    project.sh(r#"printf '\n[tools.doubling]\nopenapi = "b.json"' >> ctxfs.toml"#).ok();
    let view = mount_capped(&project);
    view.sh("tools/api/things/add --p999 a").prints("added");
    view.sh("tools/doubling/a/get").exits(4).stderr_has("is not a whole HTTP URL");
    assert_unharmed(&project, &view);
}

#[test]
fn pages_that_are_too_large_or_never_end_are_given_up() {
    let server = Server::new(|request| match request.line().split_once("cursor=") {
        Some((_, "packed")) => bomb("[", " ", 2048),
        Some((_, "dense")) => bomb("[", "0,", 40),
        _ => {
            Reply::json(200, json!({"items": [], "next_cursor": format!("c{}", fastrand::u64(..))}))
        }
    });
    let project = api(&server, "application/json", json!({}), json!({}));
    let view = mount_capped(&project);
    let list = |flags: &str| view.sh(&format!("tools/api/things/list --all-pages {flags}"));
    list("--call-timeout 40 --cursor packed").exits(1).stderr_has("a page exceeds 64 MiB");
    list("--call-timeout 40 --cursor dense").exits(1).stderr_has("more than 5000000 values");
    list("").exits(4).stderr_has("timed out after 2s");
    assert_unharmed(&project, &view);
}

#[test]
fn an_mcp_server_cannot_list_without_end() {
    let server = mcp::http_server(|message| {
        let name = format!("t{}", fastrand::u64(..));
        let tool = json!({"name": name, "description": "x".repeat(8 << 20), "inputSchema": {}});
        result(message, json!({"tools": [tool], "nextCursor": name}))
    });
    let project = Project::new(&format!("tools.wordy.mcp = '{}'", server.url()));
    let view = mount_capped(&project);
    assert_source_failed(&view, "wordy", "did not list its tools: they take more than 64 MiB");
    assert_unharmed(&project, &view);
}

#[test]
fn an_mcp_message_without_end_fails_its_call_alone() {
    let server = mcp::http_server(|message| match message["params"]["arguments"]["as"].as_str() {
        Some("body") => bomb("{", " ", 2048),
        Some("dense") => bomb("[", "0,", 40),
        Some("event") => bomb("data: ", " ", 2048).header("Content-Type", "text/event-stream"),
        Some(_) => result(message, json!({"content": [{"type": "text", "text": "fine"}]})),
        None => result(message, json!({"tools": [{"name": "get", "inputSchema": {}}]})),
    });
    let config = format!("tools.s.mcp = '{}'\ntools.zeros.mcp = ['sh', 'zeros.sh']", server.url());
    let zeros = r#"read line; printf '{"id":0,"result":"'; head -c 65M /dev/zero; echo '"}'"#;
    let project = Project::new(&config).file("zeros.sh", zeros);
    let view = mount_capped(&project);
    assert_source_failed(&view, "zeros", "64 MiB");
    view.sh("tools/s/get --as body").exits(4).stderr_has("more than 64 MiB");
    view.sh("tools/s/get --as dense").exits(4).stderr_has("more than 5000000 values");
    view.sh("tools/s/get --as event").exits(4).stderr_has("more than 64 MiB");
    view.sh("tools/s/get --as usual").prints("fine\n");
    assert_unharmed(&project, &view);
}

#[test]
fn arguments_past_a_limit_are_refused_and_nothing_is_sent() {
    let server = Server::new(|_| Reply::new(200, "added"));
    let tags = json!({"type": "array", "items": {"type": "string"}});
    let schema = json!({"properties": {"note": {"type": "string"}, "tags": tags, "more": {}}});
    let project = api(&server, "application/x-www-form-urlencoded", schema, json!({}));
    let zeros = |count| Value::from(vec![0; count]);
    let long_names = json!({"more": {"k".repeat(1 << 20): zeros(5000)}});
    fs::write(project.path("long-names"), long_names.to_string()).unwrap();
    fs::write(project.path("all-wrong"), json!({"tags": zeros(700_000)}).to_string()).unwrap();
    let view = mount_capped(&project);
    for (flags, why) in [
        ("--note-file /dev/zero", "exceed 32 MiB"),
        ("$(seq 10001)", "at most 10000 words"),
        ("--json $(printf '[%.0s' {1..99999})", "recursion limit"),
        ("--json - < $PROJECT/long-names", "the arguments exceed 128 MiB"),
        ("--json - < $PROJECT/all-wrong", "try a small part of them"),
    ] {
        view.sh(&format!("tools/api/things/add {flags}")).exits(2).stderr_has(why);
    }
    server.assert_received(&[]);
    view.sh("tools/api/things/add --note usual").prints("added");
    assert_unharmed(&project, &view);
}
