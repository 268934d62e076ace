//! An API of orders, and an agent `bot` that may use it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use super::http::{Reply, Server};
use super::{Output, Project, api, eventually};

pub const GET: &str = "tools/api/g/get";
pub const REFUND: &str = "tools/api/g/refund";
pub const UPLOAD: &str = "tools/api/g/upload";

/// Each answer has a new `serial`. Order 404 is not there, and order 99 takes its time.
pub fn shop(grants: &str) -> (Server, Project) {
    let serial = AtomicUsize::new(1);
    let server = Server::new(move |request| {
        let body = json!({ "serial": serial.fetch_add(1, Ordering::SeqCst) });
        match request.query("order").as_deref() {
            Some("404") => Reply::json(404, json!({ "message": "no such order" })),
            Some("99") => Reply::json(201, body).after(Duration::from_secs(30)),
            _ => Reply::json(if request.line().starts_with("GET") { 200 } else { 201 }, body),
        }
    });
    let file = json!({ "application/octet-stream": { "schema": { "type": "string", "format": "binary" } } });
    let mut upload = api::operation("upload", "");
    upload["requestBody"] = json!({ "content": file });
    let paths = json!({
        "/orders": { "get": api::operation("get", "#order") },
        "/refunds": { "post": api::operation("refund", "#order #amount password note") },
        "/files": { "post": upload },
    });
    let keys = format!(
        "headers = {{ Authorization = 'Bearer ${{SHOP_TOKEN}}' }}
         effects = {{ 'g/refund' = 'write' }}
         [agents.other]
         [agents.bot]
         allow = ['tools/api']
         write = ['memory/shared/team']
         {grants}"
    );
    let project = api::project(&server, paths, &keys)
        .env("SHOP_TOKEN", "sk-night-4f9a71c2")
        .env("SUDO_USER", "ada");
    (server, project)
}

/// Runs `script` as `bot`.
#[track_caller]
pub fn run(project: &Project, flags: &str, script: &str) -> Output {
    std::fs::write(project.path("agent.sh"), script).unwrap();
    project.ctxfs(&format!(r#"run --agent bot {flags} -- bash -c "$(cat agent.sh)""#))
}

#[track_caller]
pub fn last(project: &Project) -> Value {
    project.ctxfs("show last --format json").json()
}

#[track_caller]
pub fn last_name(project: &Project) -> String {
    last(project)["run"].as_str().unwrap().to_owned()
}

#[track_caller]
pub fn await_requests(project: &Project, count: usize) {
    let queue = || project.ctxfs("approvals --format json").json();
    eventually("the requests are queued", || queue().as_array().unwrap().len() == count);
}
