//! OpenAPI Overlays correct a description.

use std::fs;

use serde_json::json;

use crate::support::Project;
use crate::support::api::{self, operation};
use crate::support::http::{Reply, Server};

const FIX: &str = "
overlay: 1.0.0
info: {title: Fixes, version: '1'}
actions:
  - target: $.paths['/a'].get.parameters
    update: {name: colour, in: query, schema: {type: string}}
  - target: $.paths.*.get.parameters[?@.name == 'old']
    remove: true
  - target: $..properties.content
    update: {type: object}
";

fn start(overlay: &str) -> (Server, Project) {
    let server = Server::new(|_| Reply::new(200, "{}"));
    let mut save = operation("save", "");
    let schema = json!({"properties": {"content": {"type": "string"}}});
    save["requestBody"] = json!({"content": {"application/json": {"schema": schema}}});
    let paths = json!({"/a": {"get": operation("list", "old #size"), "put": save}});
    let project = api::project(&server, paths, "overlay = ['fix.yaml']").file("fix.yaml", overlay);
    (server, project)
}

#[test]
fn an_overlay_adds_removes_and_retypes_and_a_reload_reads_it_again() {
    let (server, project) = start(FIX);
    let context = project.mount();
    context.sh("tools/api/g/list --colour red --size 2").ok();
    server.assert_received(&["GET /a?size=2&colour=red"]);
    context.sh("tools/api/g/list --old x").exits(2);
    context.sh(r#"tools/api/g/save --content '{"cells":[]}'"#).ok();
    assert_eq!(server.last_request().json(), json!({"content": {"cells": []}}));

    fs::write(project.path("fix.yaml"), FIX.replace("colour", "shade")).unwrap();
    project.ctxfs("reload").ok();
    context.sh("tools/api/g/list --shade dark").ok();
}

#[test]
fn check_names_what_is_wrong_with_one() {
    for (overlay, code, complaint) in [
        (FIX.replace("'/a'", "'/b'"), 0, "action 1 matches nothing"),
        (FIX.replace("remove:", "delete:"), 1, "action 2: unknown key \"delete\""),
        (FIX.replace("$..", "..."), 1, "action 3: `target`"),
        ("paths: {}".to_owned(), 1, "not an OpenAPI Overlay"),
    ] {
        start(&overlay).1.ctxfs("check").exits(code).mentions("fix.yaml").mentions(complaint);
    }
}
