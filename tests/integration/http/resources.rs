//! An API's GET paths as files.

use serde_json::json;

use crate::support::Project;
use crate::support::http::{Reply, Server};

const DESCRIPTION: &str = "
openapi: 3.1.0
paths:
  /repos/{owner}/{repo}/issues/{number}:
    parameters:
      - {name: owner, in: path, required: true, schema: {type: string}}
      - {name: repo, in: path, required: true, schema: {type: string}}
      - {name: number, in: path, required: true, schema: {type: integer}}
    get: {operationId: get, tags: [issues], summary: Get an issue}
    delete: {operationId: delete, tags: [issues]}
  /repos/{owner}/{repo}/issues/latest:
    get: {operationId: latest, tags: [issues]}
  /billing/invoices:
    get: {operationId: list, tags: [billing]}
";
const ISSUES: &str = "knowledge/hub/repos/acme/web/issues";

fn project() -> (Server, Project) {
    let api = Server::new(|request| match request.line() {
        "GET /repos/acme/web/issues/8" => Reply::json(404, json!({})),
        "GET /repos/acme/web/issues/9" => Reply::json(400, json!({ "message": "out of order" })),
        line => Reply::json(200, json!(line)),
    });
    let config = format!(
        "tools.hub = {{ openapi = 'hub.yaml', base_url = '{}', browse = true }}
         agents.triage = {{ read = ['tools/hub/issues'], hide = ['knowledge/hub/repos/rival'] }}
         agents.outsider.read = ['knowledge']",
        api.url()
    );
    (api, Project::new(&config).file("hub.yaml", DESCRIPTION))
}

#[test]
fn reading_a_path_calls_its_action_and_is_recorded() {
    let (api, project) = project();
    let context = project.mount();
    assert_eq!(context.sh(&format!("cat {ISSUES}/7.json")).json(), "GET /repos/acme/web/issues/7");
    context.sh(&format!("cat {ISSUES}/latest.json")).stdout_has("issues/latest");
    context.sh("cat 'knowledge/hub/repos/a b/c%2Fd?/issues/1.json'").stdout_has("/a%20b/c%2Fd%3F/");
    project.ctxfs("cat knowledge/hub/billing/invoices.json").stdout_has("GET /billing/invoices");
    assert_eq!(api.requests().len(), 4);
    let first_call =
        r#"jq -s 'map(select(.kind == "call"))[0] | [.path, .args]' history/operator/*"#;
    let args = json!({ "owner": "acme", "repo": "web", "number": 7 });
    assert_eq!(context.sh(first_call).json(), json!(["tools/hub/issues/get", args]));
}

#[test]
fn a_404_is_enoent_and_other_failures_are_explained() {
    let (api, project) = project();
    let context = project.mount();
    context.sh(&format!("cat {ISSUES}/8.json")).exits(1).stderr_has("No such file");
    context.sh(&format!("cat {ISSUES}/9.json")).exits(1).stderr_has("Input/output error");
    context.sh(&format!("cat {ISSUES}/seven.json")).exits(1).stderr_has("Invalid argument");
    context.sh("cat state/errors.log").stdout_has("out of order").stdout_has("seven");
    assert_eq!(api.requests().len(), 2);
}

#[test]
fn walks_and_stat_fetch_nothing_and_readmes_show_the_templates() {
    let (api, project) = project();
    let context = project.mount();
    context.sh(&format!("ls -lR . {ISSUES}; grep -r . knowledge {ISSUES}; rg . knowledge {ISSUES}; stat {ISSUES}/7.json")).ok().no_stderr();
    context
        .sh("cat knowledge/hub/repos/acme/README.md")
        .stdout_has("- {repo}/issues/{number}.json: Get an issue\n");
    api.assert_received(&[]);
}

#[test]
fn a_path_exists_only_for_those_who_have_its_action() {
    let (api, project) = project();
    let triage = project.mount_as("triage");
    triage.sh(&format!("cat {ISSUES}/7.json")).ok();
    triage
        .sh("find knowledge; cat knowledge/hub/README.md")
        .ok()
        .stdout_has("repos")
        .never_mentions("billing");
    for path in ["billing/invoices.json", "repos/rival/web/issues/7.json"] {
        triage.sh(&format!("cat knowledge/hub/{path}")).exits(1).stderr_has("No such file");
    }
    project.mount_as("outsider").sh("ls knowledge").prints("");
    assert_eq!(api.requests().len(), 1);
}
