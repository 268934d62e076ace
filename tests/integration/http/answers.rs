//! What an HTTP answer says besides its body.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::Project;
use crate::support::api::{self, operation};
use crate::support::http::{Reply, Server};

fn project(server: &Server) -> Project {
    let paths = json!({
        "/a": {"get": operation("get", ""), "head": operation("head", ""), "post": operation("make", "")},
        "/b": {"get": operation("own", "show_headers")},
    });
    api::project(server, paths, "headers.x-api-key = 'hush-hush'")
}

#[test]
fn headers_are_shown_on_request_with_secrets_masked() {
    let server = Server::new(|_| {
        let reply = Reply::new(200, "body").header("ETag", "\"7\"").header("X-Echo", "hush-hush");
        reply.header("Set-Cookie", "session=fresh-secret")
    });
    let project = project(&server);
    let context = project.mount();
    context.sh("tools/api/g/get").prints("body").no_stderr();
    let output = context.sh("tools/api/g/get --show-headers");
    output.prints("body").stderr_has("HTTP 200 OK\netag: \"7\"\nx-echo: ***\nset-cookie: ***\n");
    context.sh("tools/api/g/head").prints("").stderr_has("etag: \"7\"");
}

#[test]
fn an_argument_keeps_its_name_from_a_new_flag() {
    let server = Server::new(|_| Reply::new(200, "body"));
    let project = project(&server);
    let context = project.mount();
    context.sh("tools/api/g/own --show-headers yes").ok().no_stderr();
    context.sh("tools/api/g/own --ctx.show-headers").ok().stderr_has("HTTP 200 OK");
    server.assert_received(&["GET /b?show_headers=yes", "GET /b"]);
}

#[test]
fn a_success_without_a_body_gives_its_status_and_location() {
    let server = Server::script([Reply::new(201, "").header("Location", "/a/7")]);
    let output = project(&server).ctxfs("call tools/api/g/make");
    assert_eq!(output.prints("").stderr, "HTTP 201 Created\nlocation: /a/7\n");
}

#[test]
fn a_read_that_is_not_ready_is_waited_for_and_a_write_is_not_repeated() {
    let later = || Reply::new(202, "{}").header("Retry-After", "1");
    let server =
        Server::script([later(), Reply::new(200, "ready"), later(), Reply::new(202, "{}")]);
    let project = project(&server);
    let context = project.mount();
    let started = Instant::now();
    context.sh("tools/api/g/get").prints("ready");
    assert!(started.elapsed() >= Duration::from_secs(1));
    context.sh("tools/api/g/make").ok().stderr_has("HTTP 202");
    context.sh("tools/api/g/get").exits(1).stderr_has("still working");
    server.assert_received(&["GET /a", "GET /a", "POST /a", "GET /a"]);
}

#[test]
fn a_rate_limits_reset_is_honoured_or_named() {
    let limited = |seconds: u64| {
        Reply::new(403, "slow down")
            .header("Date", "Tue, 14 Nov 2023 22:13:20 GMT")
            .header("X-RateLimit-Remaining", "0")
            .header("X-RateLimit-Reset", &(1_700_000_000 + seconds).to_string())
    };
    let server = Server::script([limited(1), Reply::new(200, "done"), limited(1800)]);
    let project = project(&server);
    project.ctxfs("call tools/api/g/get").prints("done");
    project.ctxfs("call tools/api/g/get").exits(1).stderr_has("try again in 1800s");
}

#[test]
fn a_redirect_that_leads_nowhere_is_no_success() {
    let server = Server::script([Reply::new(300, "choose one")]);
    project(&server).ctxfs("call tools/api/g/get").exits(1).no_stdout().stderr_has("HTTP 300");
}

#[test]
fn a_slow_readers_time_does_not_count() {
    let server = Server::new(|_| Reply::new(200, "x".repeat(8 << 20)));
    let project =
        api::project(&server, json!({"/a": {"get": operation("get", "")}}), "timeout = '2s'");
    project.mount().sh("tools/api/g/get | { sleep 4; wc -c; }").prints("8388608\n");
}
