//! Uploads, streams, pages and retries of OpenAPI actions.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::support::http::{Reply, Server};
use crate::support::{Project, eventually};

const DESCRIPTION: &str = "
openapi: 3.0.3
paths:
  /a:
    get:
      operationId: list
      parameters:
        - {name: cursor, in: query, schema: {type: string}}
        - {name: starting_after, in: query, schema: {type: string}}
        - {name: offset, in: query, schema: {type: integer}}
        - {name: topic, in: header, schema: {type: string}}
    put:
      operationId: store
      requestBody: {content: {application/octet-stream: {}}}
    post:
      operationId: attach
      requestBody:
        content:
          application/json: {schema: {properties: {note: {type: string}}}}
          multipart/form-data:
            schema: {properties: {files: {type: array, items: {type: string, format: binary}}}}
  /b:
    get:
      operationId: list
      parameters: [{name: page, in: query, schema: {type: integer}}]
";

fn project(url: &str, more: &str) -> Project {
    let source = "[tools.api]\nopenapi = 'api.yaml'\nheaders = { x-key = 'hush-hush' }";
    Project::new(&format!("{source}\nbase_url = '{url}'\n{more}")).file("api.yaml", DESCRIPTION)
}

fn pages(bodies: &[Value]) -> Server {
    Server::script(bodies.iter().map(|body| Reply::json(200, body.clone())).collect::<Vec<_>>())
}

#[test]
fn an_upload_passes_the_limit_on_arguments_and_is_recorded_by_its_hash() {
    let api = Server::new(|_| Reply::new(204, ""));
    let project = project(&api.url(), "");
    let hash = project.sh("head -c 34000000 /dev/urandom | tee blob | sha256sum").ok().stdout[..64]
        .to_owned();
    let context = project.mount();
    context.sh("tools/api/a/store --body-file ../blob").ok().no_stdout();
    assert!(api.last_request().body == fs::read(project.path("blob")).unwrap());
    let label = format!("<file blob: 34000000 bytes, sha256 {hash}>");
    context.sh("cat history/operator/*").stdout_has(&label);
    context.sh("tools/api/a/store --body-file ../absent").exits(2).stderr_has("absent");
    api.assert_received(&["PUT /a"]);
}

#[test]
fn files_turn_a_body_into_multipart() {
    let api = Server::new(|_| Reply::new(204, ""));
    let project = project(&api.url(), "").file("cat.png", "meow");
    let context = project.mount();
    context.sh("tools/api/a/attach --note hi").ok();
    assert_eq!(api.last_request().json(), json!({ "note": "hi" }));
    context.sh(r"printf '\377' | tools/api/a/attach --files-file ../cat.png --files-file -").ok();
    let body = api.last_request().body.escape_ascii().to_string();
    assert!(
        body.contains(r#"filename=\"cat.png\"\r\nContent-Type: image/png\r\n\r\nmeow\r\n"#),
        "{body}"
    );
    assert!(body.contains(r"octet-stream\r\n\r\n\xff\r\n"), "{body}");
}

#[test]
fn events_arrive_one_by_one_and_outlast_the_sources_timeout() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = project(&format!("http://{}", listener.local_addr().unwrap()), "timeout = '2s'");
    let call = project.mount().spawn("tools/api/a/list > ../events");
    listener.set_nonblocking(true).unwrap();
    let mut accepted = None;
    eventually("the call connects", || {
        accepted = listener.accept().ok();
        accepted.is_some()
    });
    let mut stream = accepted.unwrap().0;
    stream.set_read_timeout(Some(Duration::from_secs(15))).unwrap();
    BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
    write!(stream, "HTTP/1.1 200 \r\nContent-Type: text/event-stream\r\n\r\n").unwrap();
    for number in 0..5 {
        let event = format!("data: {number}\n\n");
        stream.write_all(event.as_bytes()).unwrap();
        let printed = || fs::read_to_string(project.path("events")).unwrap();
        eventually("the event is printed", || printed().ends_with(&event));
        thread::sleep(Duration::from_millis(500));
    }
    drop(stream);
    call.wait().ok();
}

#[test]
fn cursors_and_offsets_are_followed() {
    let item = |id| json!([{ "id": id }]);
    for (first, second, query) in [
        (
            json!({"rows": item(1), "meta": {"next_cursor": "a+b"}}),
            json!({"rows": item(2), "cursor": "a+b", "next_cursor": null}),
            "cursor=a%2Bb",
        ),
        (
            json!({"data": item(1), "has_more": true}),
            json!({"data": item(2), "has_more": false}),
            "starting_after=1",
        ),
        (
            json!({"items": item(1), "offset": 0, "total": 2}),
            json!({"items": item(2), "total": 2}),
            "offset=1",
        ),
        (json!({"value": item(1), "@odata.nextLink": "/a?p=2"}), json!({"value": item(2)}), "p=2"),
    ] {
        let api = pages(&[first, second]);
        let project = project(&api.url(), "");
        project.mount().sh("tools/api/a/list --all-pages").ok().prints("[{\"id\":1},{\"id\":2}]\n");
        api.assert_received(&["GET /a", &format!("GET /a?{query}")]);
    }
}

#[test]
fn a_cursor_that_never_advances_is_an_error() {
    let api = pages(&[1, 2, 3].map(|item| json!({ "items": [item], "next_cursor": "same" })));
    let project = project(&api.url(), "");
    project.mount().sh("tools/api/a/list --all-pages").exits(1).stderr_has("does not advance");
    assert_eq!(api.requests().len(), 2);
}

#[test]
fn a_link_to_another_origin_gets_no_credential_and_numbers_keep_their_digits() {
    let other = Server::script([Reply::new(200, "[0.12345678901234567890123]")]);
    let link = format!("<{}/b>; rel=next", other.url());
    let api = Server::script([Reply::new(200, "[1.10]").header("Link", &link)]);
    let project = project(&api.url(), "");
    let output = project.mount().sh("tools/api/a/list --all-pages");
    output.ok().prints("[1.10,0.12345678901234567890123]\n");
    assert_eq!(other.last_request().header("x-key"), None);
}

#[test]
fn only_what_is_safe_to_repeat_is_retried() {
    let busy = |seconds| Reply::new(429, "").header("Retry-After", seconds);
    let done = || Reply::new(200, "");
    let api = Server::script([busy("1"), done(), busy("0"), busy("0"), done(), busy("3600")]);
    let project = project(&api.url(), "");
    let context = project.mount();
    let started = Instant::now();
    context.sh("tools/api/a/list").ok();
    assert!(started.elapsed() >= Duration::from_secs(1));
    context.sh("tools/api/a/attach --note x").exits(1);
    context.sh("tools/api/a/attach --note x --idempotency-key k1").ok();
    assert_eq!(api.last_request().header("idempotency-key"), Some("k1"));
    context.sh("tools/api/a/list").exits(1).stderr_has("try again in 3600s");
    api.assert_received(&["GET /a", "GET /a", "POST /a", "POST /a", "POST /a", "GET /a"]);
    context.sh("cat history/operator/*").stdout_has(r#""options":{"idempotency_key":"k1"}"#);
}

#[test]
fn the_requests_problems_are_reported_with_the_schemas() {
    let api = pages(&[]);
    let project = project(&api.url(), "");
    let output = project.mount().sh(r"tools/api/a/list --offset x --topic $'a\nb' --select id");
    output
        .exits(2)
        .stderr_has("--offset")
        .stderr_has("line break")
        .stderr_has("--select does not apply");
    api.assert_received(&[]);
}

#[test]
fn numbered_pages_may_start_at_0_or_1_and_end_with_a_404() {
    for first in [0, 1] {
        let api = Server::new(move |request| {
            let asked = request.line().split_once("page=").map(|(_, page)| page.parse().unwrap());
            match asked.unwrap_or(first) - first {
                index @ 0..3 => Reply::json(200, json!([index])),
                _ => Reply::json(404, json!({})),
            }
        });
        project(&api.url(), "").ctxfs("call tools/api/b/list --all-pages").prints("[0,1,2]\n");
    }
}

#[test]
fn every_member_of_a_gzip_answer_is_unpacked() {
    let maker = Project::new("");
    maker.sh("{ printf one | gzip; printf two | gzip; } > packed").ok();
    let packed = fs::read(maker.path("packed")).unwrap();
    let replies = [&packed[..], b"", &packed[..15]]
        .map(|body| Reply::new(200, body).header("content-encoding", "gzip"));
    let api = Server::script(replies);
    let project = project(&api.url(), "");
    project.ctxfs("call tools/api/a/list").prints("onetwo");
    project.ctxfs("call tools/api/a/list").prints("");
    project.ctxfs("call tools/api/a/list").exits(4);
}

#[test]
fn a_configured_content_type_leaves_multipart_whole_and_headers_take_any_text() {
    let api = Server::new(|_| Reply::new(204, ""));
    let config = format!(
        "tools.api = {{ openapi = 'api.yaml', base_url = '{}', headers.content-type = 'application/json' }}",
        api.url()
    );
    let project = Project::new(&config).file("api.yaml", DESCRIPTION);
    project.ctxfs("call tools/api/a/attach --files-file api.yaml").ok();
    assert!(api.last_request().header("content-type").unwrap().contains("; boundary="));
    project.ctxfs("call tools/api/a/list --topic José").ok();
    assert_eq!(api.last_request().header("topic"), Some("José"));
}
