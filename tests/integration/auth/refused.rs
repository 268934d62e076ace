//! A credential that its server refuses.

use std::fs;

use serde_json::json;

use crate::support::Project;
use crate::support::api::{self, operation};
use crate::support::http::{Reply, Server};

fn start() -> (Server, Project) {
    let server = Server::new(|request| match request.header("authorization") {
        Some(sent @ "Bearer second-token") => Reply::new(200, sent),
        _ => Reply::new(401, "expired"),
    });
    let paths = json!({"/a": {"get": operation("get", ""), "post": operation("make", "")}});
    let keys = "headers.Authorization = 'Bearer ${file:token}'\n[agents.bot]\nallow = ['tools']";
    let project = api::project(&server, paths, keys).file("token", "first-token\n");
    (server, project)
}

#[test]
fn it_shows_in_status_and_doctor_until_its_file_is_renewed() {
    let (_server, project) = start();
    let context = project.mount();
    let state = || project.status()["sources"][0]["state"].clone();
    context.sh("tools/api/g/get").exits(1).stderr_has("401");
    assert_eq!(state(), "refused");
    project.ctxfs("status").stdout_has("refused: its credential got HTTP 401");
    project.ctxfs("doctor").exits(1).stdout_has("its credential got HTTP 401");

    fs::write(project.path("token"), "second-token\n").unwrap();
    context.sh("tools/api/g/get").ok().never_mentions("second-token");
    assert_eq!(state(), "ok");
}

#[test]
fn a_write_is_left_to_its_caller_to_repeat() {
    let (server, project) = start();
    let context = project.mount();
    fs::write(project.path("token"), "second-token\n").unwrap();
    context.sh("tools/api/g/make").exits(1).stderr_has("run it again");
    context.sh("tools/api/g/make").ok();
    server.assert_received(&["POST /a", "POST /a"]);
}

#[test]
fn a_reload_clears_the_count_of_failures() {
    let (_server, project) = start();
    project.mount();
    let call = || project.ctxfs("exec --agent bot tools/api/g/get");
    for _ in 0..3 {
        call().exits(1);
    }
    fs::write(project.path("token"), "second-token\n").unwrap();
    call().exits(3);
    project.ctxfs("reload").ok();
    call().ok();
}
