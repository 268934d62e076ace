//! Requests that real descriptions make easy to get wrong. `tests/cases` has more.

use serde_json::{Value, json};

use crate::support::Project;
use crate::support::api::{described, operation, project};
use crate::support::http::{Reply, Server};

fn server() -> Server {
    Server::new(|_| Reply::new(200, "{}"))
}

fn with_body(name: &str, media_type: &str, schema: Value) -> Value {
    let mut operation = operation(name, "");
    operation["requestBody"] = json!({"content": {media_type: {"schema": schema}}});
    operation
}

#[test]
fn a_path_value_spans_segments_only_where_the_description_says_so() {
    let get = |name: &str, mark: &str| {
        let mut operation = operation(name, "");
        operation["parameters"] = json!([{"name": "v", "in": "path", mark: true}]);
        json!({ "get": operation })
    };
    let paths = json!({
        "/plus/{+v}": get("plus", "required"),
        "/form/{v=shelves/*}": get("form", "required"),
        "/azure/{v}": get("azure", "x-ms-skip-url-encoding"),
        "/hub/{v}": get("hub", "x-multi-segment"),
        "/hub/{v}/secrets": get("secrets", "x-multi-segment"),
        "/reserved/{v}": get("reserved", "allowReserved"),
        "/plain/{v}": get("plain", "required"),
    });
    let server = server();
    let project = project(&server, paths, "");
    let context = project.mount();
    for (call, path) in [
        ("plus 'a/b c?d'", "/plus/a/b%20c%3Fd"),
        ("form shelves/7", "/form/shelves/7"),
        ("azure /subscriptions/1", "/azure/subscriptions/1"),
        ("hub heads/main", "/hub/heads/main"),
        ("hub a/secrets", "/hub/a%2Fsecrets"),
        ("reserved a:b/c", "/reserved/a:b%2Fc"),
        ("plain a:b/c", "/plain/a%3Ab%2Fc"),
    ] {
        context.sh(&format!("tools/api/g/{call}")).ok();
        assert_eq!(server.last_request().line(), format!("GET {path}"));
    }
    context.sh("tools/api/g/form books/7").exits(2).stderr_has("shelves/*");
    context.sh("tools/api/g/plus a/../../admin").exits(2);
}

#[test]
fn azures_further_paths_and_quoted_bounds_count() {
    let size = json!({"name": "size", "in": "query", "type": "integer", "maximum": "10"});
    let sized = json!({"operationId": "sized", "tags": ["g"], "parameters": [size]});
    let description =
        json!({"swagger": "2.0", "paths": {}, "x-ms-paths": {"/a?op=sized": {"get": sized}}});
    let server = server();
    let project = described(&server, description, "");
    project.ctxfs("call tools/api/g/sized --size 11").exits(2).stderr_has("10");
    project.ctxfs("call tools/api/g/sized --size 10").ok();
    server.assert_received(&["GET /a?size=10"]);
}

#[test]
fn a_constraint_that_nothing_meets_gives_way_and_check_says_so() {
    let schema = json!({"properties": {
        "size": {"type": "integer", "minimum": 5, "maximum": 1},
        "level": {"type": "integer", "enum": ["1", "2"]},
    }});
    let server = server();
    let project =
        project(&server, json!({"/a": {"put": with_body("set", "application/json", schema)}}), "");
    project.ctxfs("call tools/api/g/set --size 3 --level 2").ok();
    assert_eq!(server.last_request().json(), json!({"size": 3, "level": 2}));
    project.ctxfs("call tools/api/g/set --level 3").exits(2);
    project
        .ctxfs("check")
        .ok()
        .stdout_has("g/set: `size` has a `minimum`")
        .stdout_has("g/set: `level`");
}

#[test]
fn an_object_in_a_form_is_json_unless_its_encoding_says_otherwise() {
    let form = "application/x-www-form-urlencoded";
    let schema = json!({"properties": {"plain": {"type": "object"}, "deep": {"type": "object"}}});
    let mut post = with_body("post", form, schema);
    post["requestBody"]["content"][form]["encoding"] =
        json!({"deep": {"style": "deepObject", "explode": true}});
    let server = server();
    let project = project(&server, json!({"/a": {"post": post}}), "");
    project.ctxfs("call tools/api/g/post --plain.k v --deep.k v").ok();
    assert_eq!(server.last_request().body, b"plain=%7B%22k%22%3A%22v%22%7D&deep%5Bk%5D=v");
}

#[test]
fn a_base_url_that_is_the_descriptions_own_server_leaves_the_others_alone() {
    let main = server();
    let uploads = server();
    let staging = server();
    let mut upload = operation("upload", "");
    upload["servers"] = json!([{ "url": uploads.url() }]);
    let description = json!({
        "openapi": "3.0.3",
        "servers": [{ "url": format!("{}/", main.url()) }],
        "paths": {"/a": {"get": operation("get", ""), "post": upload}},
    });
    for base in [&main, &staging] {
        let project = described(base, description.clone(), "");
        project.sh("ctxfs call tools/api/g/get; ctxfs call tools/api/g/upload").ok();
    }
    main.assert_received(&["GET /a"]);
    uploads.assert_received(&["POST /a"]);
    staging.assert_received(&["GET /a", "POST /a"]);
}

#[test]
fn kubernetes_is_patched_as_kubectl_does() {
    let kinds =
        ["apply-patch+yaml", "json-patch+json", "merge-patch+json", "strategic-merge-patch+json"];
    let media = |kind| (format!("application/{kind}"), json!({"schema": {"type": "object"}}));
    let mut patch = operation("patch", "");
    patch["requestBody"] = json!({ "content": kinds.into_iter().map(media).collect::<Value>() });
    let server = server();
    project(&server, json!({"/a": {"patch": patch}}), "")
        .ctxfs("call tools/api/g/patch --spec.replicas 2")
        .ok();
    let sent = server.last_request();
    assert_eq!(sent.header("content-type"), Some("application/strategic-merge-patch+json"));
}

fn uploading(server: &Server) -> Project {
    let file = json!({"type": "string", "format": "binary"});
    let paths = json!({"/a": {
        "post": with_body("attach", "multipart/form-data", json!({"properties": {"attachment": file}})),
        "put": with_body("store", "application/octet-stream", file),
    }});
    project(server, paths, "")
}

#[test]
fn a_files_path_is_never_sent_as_its_content() {
    let server = server();
    let project = uploading(&server);
    let context = project.mount();
    context
        .sh("tools/api/g/attach --attachment build.tgz")
        .exits(2)
        .stderr_has("--attachment-file");
    context.sh("tools/api/g/attach --attachment Makefile").exits(2);
    context.sh("tools/api/g/store --body @build.tgz").exits(2).stderr_has("--body-file");
    server.assert_received(&[]);
    context.sh(r#"tools/api/g/store --json '{"body":"build.tgz"}'"#).ok();
    assert_eq!(server.last_request().body, b"build.tgz");
}

#[test]
fn the_required_fields_of_an_optional_body_show_as_needed() {
    let text = json!({"type": "string"});
    let schema = json!({"required": ["title"], "properties": {"note": text, "title": text}});
    let server = server();
    let project = project(
        &server,
        json!({"/a": {"post": with_body("make", "application/json", schema)}}),
        "",
    );
    let context = project.mount();
    let help = context.sh("tools/api/g/make --help");
    let line = |start| help.stdout.lines().find_map(|line| line.strip_prefix(start)).unwrap();
    assert!(line("Usage: ").contains("make --title "), "{help}");
    context.sh(line("Example: ")).ok();
    assert!(server.last_request().json()["title"].is_string());
}
