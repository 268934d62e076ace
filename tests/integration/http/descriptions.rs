//! Descriptions in the forms that vendors publish: old, split, remote, broken and too large.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::Project;
use crate::support::api::multiplying_aliases;
use crate::support::http::{Reply, Server};

const LOCAL: &str = "[tools.api]\nopenapi = \"spec/api.yaml\"\n";
const SPLIT: &str = "
openapi: 3.1.0
servers: [{url: 'http://api.test'}]
paths: {$ref: 'paths/all.yaml'}
components: {schemas: {Name: {type: string, maxLength: 3}}}
";
const PATHS: &str = "
/bats/{id}: {$ref: 'bats {id}.yaml', parameters: {$ref: '../shared.yaml#/parameters'}}
/lost: {$ref: lost.yaml}
";
const BAT: &str = "
put:
  operationId: save
  requestBody: {content: {application/json: {schema: {$ref: '../shared.yaml#/Bat'}}}}
";
const SHARED: &str = "
parameters: [{name: id, in: path, schema: {type: integer}}]
Kinds: [fruit, vampire]
Age: {$anchor: age, type: integer}
Bat:
  properties:
    name: {$ref: 'api.yaml#/components/schemas/Name'}
    kind: {enum: {$ref: '#/Kinds'}}
    age: {$ref: '#age'}
    mother: {$ref: '#/Bat'}
";

fn local(description: &str) -> Project {
    Project::new(LOCAL).file("spec/api.yaml", description)
}

fn remote(server: &Server) -> Project {
    Project::new(&format!("[tools.api]\nopenapi = \"{}/api.json\"\n", server.url()))
}

fn split() -> Project {
    local(SPLIT)
        .file("spec/paths/all.yaml", PATHS)
        .file("spec/paths/bats {id}.yaml", BAT)
        .file("spec/shared.yaml", SHARED)
}

fn with_paths(paths: Value) -> Reply {
    Reply::json(200, json!({"openapi": "3.0.3", "paths": paths}))
}

#[test]
fn swagger_has_its_servers_bodies_and_collection_formats() {
    let project = local(
        "
swagger: 2.0
host: api.test
basePath: /v2
parameters:
  tags: {name: tags, in: query, type: array, items: {type: integer}}
  bat: {name: bat, in: body, required: true, schema: {properties: {name: {type: string}}}}
paths:
  /caves/{ids}:
    get:
      operationId: list
      parameters:
        - {name: ids, in: path, type: array, collectionFormat: pipes}
        - {name: q, in: query, type: array, collectionFormat: tsv}
        - {name: h, in: header, type: array, collectionFormat: ssv}
  /bats:
    parameters: [$ref: '#/parameters/tags']
    post: {operationId: add, parameters: [$ref: '#/parameters/bat']}
    put:
      operationId: put
      schemes: [http]
      parameters: [$ref: '#/paths/~1bats/post/parameters/0']
",
    );
    let view = project.mount();
    view.sh("tools/api/bats/add --tags 1 --tags 2 --name 007 --dry-run")
        .mentions("POST https://api.test/v2/bats?tags=1,2\n")
        .mentions(r#"{"name":"007"}"#);
    view.sh("tools/api/caves/list --ids a --ids b --q c --q d --h e --h f --dry-run")
        .mentions("/caves/a%7Cb?q=c%09d\n")
        .mentions("h: e f\n");
    view.sh("tools/api/bats/put --name x --dry-run").mentions("PUT http://api.test/v2/bats\n");
}

#[test]
fn a_split_description_works_and_names_what_is_missing() {
    let project = split();
    project.ctxfs("check").mentions("/lost is left out: \"paths/lost.yaml\" cannot be read");
    let view = project.mount();
    let save = |flags: &str| view.sh(&format!("tools/api/bats/save --dry-run {flags}"));
    save("--id 7 --age 2 --mother.mother.name Eve")
        .mentions("PUT http://api.test/bats/7\n")
        .mentions(r#""age":2"#)
        .mentions(r#""mother":{"mother":{"name":"Eve"}}"#);
    for wrong in ["--id x", "--id 7 --name Vladimir", "--id 7 --kind cricket"] {
        save(wrong).exits(2);
    }
}

#[test]
fn the_next_mount_sees_a_change_in_any_file() {
    let project = split();
    project.mount().sh("ls tools/api").ok().never_mentions("lost");
    fs::write(project.path("spec/paths/lost.yaml"), "get: {operationId: found}").unwrap();
    project.mount_with("", "second").sh("test -x tools/api/lost/found").ok();
    fs::write(project.path("spec/paths/lost.yaml"), "get: {operationId: again}").unwrap();
    project.mount_with("", "third").sh("test -x tools/api/lost/again").ok();
}

#[test]
fn a_remote_description_outlives_its_server() {
    let is_up = Arc::new(AtomicBool::new(true));
    let seen_up = is_up.clone();
    let server = Server::new(move |request| match request.line() {
        _ if !seen_up.load(Ordering::SeqCst) => Reply::new(200, "<html>Back soon</html>"),
        "GET /api.json" => Reply::new(302, "").header("location", "/v2/api.json"),
        "GET /v2/api.json" => with_paths(json!({"/bats": {"$ref": "bats.yaml"}})),
        "GET /v2/bats.yaml" => Reply::new(200, "get: {operationId: list}"),
        _ => Reply::new(404, ""),
    });
    let project = remote(&server);
    project.ctxfs("check").ok().never_mentions("cached");
    is_up.store(false, Ordering::SeqCst);
    project.ctxfs("check").ok().mentions("using the cached copy");
    drop(server);
    project.mount().sh("test -x tools/api/bats/list").ok();
}

#[test]
fn a_remote_description_stays_with_its_origin() {
    let other = Server::new(|_| Reply::new(200, "get: {}"));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "get: {}").unwrap();
    let elsewhere = format!("{}/item.yaml", other.url());
    let paths = json!({
        "/own": {"get": {}},
        "/file": {"$ref": format!("file://{}", file.path().display())},
        "/other": {"$ref": elsewhere},
        "/moved": {"$ref": "moved.yaml"},
    });
    let server = Server::new(move |request| match request.line() {
        "GET /api.json" => with_paths(paths.clone()),
        _ => Reply::new(307, "").header("location", &elsewhere),
    });
    remote(&server)
        .ctxfs("check")
        .mentions("/file is left out")
        .mentions("/other is left out")
        .mentions("only to its own origin")
        .mentions("redirects to another origin");
    other.assert_received(&[]);
}

#[test]
fn version_3_2_has_more_methods_and_each_operation_may_have_its_server() {
    let project = local(
        "
openapi: 3.2.0
servers: [{url: 'http://{zone}.api.test', variables: {zone: {enum: [eu, us]}}}]
paths:
  /bats:
    query: {operationId: find}
    additionalOperations:
      COPY: {operationId: copy, servers: [url: 'http://copies.test/v1']}
      NO GOOD: {}
",
    );
    project.ctxfs("check").mentions("NO GOOD /bats is left out");
    let view = project.mount();
    view.sh("tools/api/bats/find --dry-run").mentions("QUERY http://eu.api.test/bats\n");
    view.sh("tools/api/bats/copy --dry-run").mentions("COPY http://copies.test/v1/bats\n");
}

#[test]
fn a_description_beyond_a_limit_is_refused() {
    let nested = format!("{}{}", "[".repeat(200), "]".repeat(200));
    for (text, limit) in [
        (format!("{{\"a\": {nested}}}"), "at most 128 levels"),
        (format!("a: {nested}"), "at most 128 levels"),
        (multiplying_aliases(12), "aliases repeat more than"),
    ] {
        local(&text).ctxfs("check").exits(1).mentions(limit);
    }
    let project = local("");
    fs::File::create(project.path("spec/api.yaml")).unwrap().set_len(1 << 30).unwrap();
    project.ctxfs("check").exits(1).mentions("at most 128 MiB");
}
