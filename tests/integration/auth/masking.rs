//! Masking hides credentials, and nothing else.

use std::fs;

use serde_json::json;

use crate::support::Project;
use crate::support::api::{described, operation};
use crate::support::http::{Reply, Server};

const RANDOM: &str = "q7Zk29XbLw04RtYv81MnPc55";

fn serving(body: impl Into<Vec<u8>>) -> (Server, Project) {
    let body = body.into();
    let server = Server::new(move |_| Reply::new(200, body.clone()));
    let description = json!({
        "openapi": "3.0.3",
        "paths": {"/a": {"get": operation("get", "")}},
        "components": {"securitySchemes": {"basic": {"type": "http", "scheme": "basic"}}},
    });
    let keys = "browse = true\nauth.basic = '${CI_USER}:${CI_PASSWORD}'\n\
        headers = { X-Org = '${ORG}', X-Zone = '${ZONE:-europe-west}', X-Thing = '${THING}' }";
    let project = described(&server, description, keys)
        .env("CI_USER", "deploy")
        .env("CI_PASSWORD", "opensesame")
        .env("ORG", "acme-corp")
        .env("THING", RANDOM);
    (server, project)
}

#[test]
fn a_harmless_setting_is_no_secret_for_coming_from_a_variable() {
    let text = "deployment of acme-corp/web to europe-west";
    let (_server, project) = serving(text);
    project.ctxfs("call tools/api/g/get").prints(text).no_stderr();
}

#[test]
fn passwords_and_random_values_are_masked_and_stderr_says_so() {
    let (_server, project) = serving(format!("deploy opensesame {RANDOM}"));
    project.ctxfs("call tools/api/g/get").prints("deploy *** ***").stderr_has("held a secret");
}

#[test]
fn binary_output_comes_whole_or_not_at_all() {
    let harmless = b"PK\x03\x04\0\0acme-corp/deploy.sh\xff";
    let (_server, project) = serving(harmless);
    project.ctxfs("call tools/api/g/get > got").ok().no_stderr();
    assert_eq!(fs::read(project.path("got")).unwrap(), harmless);

    let (_server, project) = serving([&harmless[..], &[7; 300_000], b"opensesame\0"].concat());
    let context = project.mount();
    context.sh("tools/api/g/get").exits(6).no_stdout().stderr_has("withheld");
    context.sh("cat knowledge/api/a.json").exits(1).no_stdout();
}
