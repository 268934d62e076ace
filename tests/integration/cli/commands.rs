//! The commands that need no mount, and `status`.

use serde_json::{Value, json};

use crate::support::Project;
use crate::support::petstore::{self, DELETE_PET, GET_PET};

#[test]
fn ls_cat_and_call_work_without_a_mount() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    project.ctxfs("ls tools/petstore/pet").ok().stdout_has("get-pet-by-id").stdout_has("add-pet");
    project.ctxfs("ls --agent triage tools/petstore/pet").ok().never_mentions("add-pet");
    project.ctxfs("cat knowledge/handbook/returns.md").prints("A refund takes five days.\n");
    project.ctxfs("cat knowledge/nothing.md").exits(1).stderr_has("knowledge/nothing.md");

    assert_eq!(project.ctxfs(&format!("call {GET_PET} --pet-id 1")).json()["name"], "Biscuit");
    project.ctxfs(&format!("call {GET_PET} --pet-id 2")).exits(1);
    project.ctxfs(&format!("call {GET_PET} --pet-id two")).exits(2);
    project.ctxfs(&format!("call {DELETE_PET} --pet-id 1")).exits(3);
    api.assert_received(&["GET /pets/1", "GET /pets/2"]);
    assert!(project.mounts().is_empty());
}

#[test]
fn status_describes_the_daemon_its_views_and_its_sources() {
    let project = petstore::project(&petstore::api(), "");
    let context = project.mount();
    let status = project.status();
    assert_eq!(status["config"], json!(project.path("ctxfs.toml")));
    assert_eq!(status["data"], json!(project.path("data")));
    let view = json!({ "agent": "operator", "path": project.path("context"), "status": "" });
    assert_eq!(status["views"], json!([view]));
    assert_eq!(status["sources"], context.sh("cat state/sources.json").json());

    let petstore = r#"jq '.[] | select(.name == "petstore") | {kind, state, actions, error}' state/sources.json"#;
    let expected = json!({ "kind": "openapi", "state": "ok", "actions": 5, "error": null });
    assert_eq!(context.sh(petstore).json(), expected);
    project.ctxfs("status").ok().stdout_has(&status["pid"].to_string()).stdout_has("petstore");
    project.sh("stat -c %a data").prints("700\n");
}

#[test]
fn status_and_stop_start_no_daemon() {
    let project = Project::new("");
    assert_eq!(project.status().get("pid"), Some(&Value::Null));
    project.ctxfs("stop").ok();
    assert_eq!(project.status().get("pid"), Some(&Value::Null));
}

#[test]
fn check_counts_the_actions_and_calls_none() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    project
        .ctxfs("check")
        .ok()
        .stdout_has("petstore")
        .stdout_has("5 actions")
        .stdout_has("handbook");
    api.assert_received(&[]);
}
