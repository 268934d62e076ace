//! Action files: flags, checks before sending, and exit codes.

use serde_json::json;

use crate::support::http::{ClosedPort, Reply, Server};
use crate::support::petstore::{self, ADD_PET, DELETE_PET, GET_PET};
use crate::support::{Project, mcp};

#[test]
fn the_schema_decides_each_flags_type() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let context = project.mount();
    let cases = [
        ("--name 007 --age=3", json!({ "name": "007", "age": 3 })),
        ("--name true --vaccinated", json!({ "name": "true", "vaccinated": true })),
        ("--name @rex --no-vaccinated", json!({ "name": "@rex", "vaccinated": false })),
        ("Rex --tags dog --tags 1", json!({ "name": "Rex", "tags": ["dog", "1"] })),
        (r#"--json '{"name":"Rex","age":1}' --age 2"#, json!({ "name": "Rex", "age": 2 })),
        (r#"--json - <<< '{"name":"Rex"}'"#, json!({ "name": "Rex" })),
        ("--name-file - < <(printf 'a\\nb')", json!({ "name": "a\nb" })),
    ];
    for (flags, body) in cases {
        context.sh(&format!("{ADD_PET} {flags}")).ok();
        assert_eq!(api.last_request().json(), body, "for {flags}");
    }
}

#[test]
fn bad_arguments_exit_2_and_send_nothing() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let context = project.mount();
    let cases = [
        ("--age 3", "name"),
        ("--name Rex --age old", "age"),
        ("--name Rex --age=-1", "age"),
        ("--name Rex --status lost", "status"),
        ("--name Rex --colour red", "colour"),
        ("--json '{'", "json"),
    ];
    for (flags, culprit) in cases {
        context.sh(&format!("{ADD_PET} {flags}")).exits(2).no_stdout().stderr_has(culprit);
    }
    api.assert_received(&[]);
}

#[test]
fn help_schema_and_dry_run_send_nothing() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let context = project.mount();
    context.sh(&format!("{GET_PET} --help")).ok().stdout_has("--pet-id");
    context
        .sh(&format!("{ADD_PET} --name Rex --dry-run"))
        .ok()
        .stdout_has("POST")
        .stdout_has("Rex");

    let schema = context.sh(&format!("{GET_PET} --schema")).json();
    assert_eq!(schema["origin"], "GET /pets/{petId}");
    assert_eq!(schema["effect"], "read");
    assert_eq!(schema["input"]["properties"]["petId"]["type"], "integer");
    assert_eq!(schema, context.sh("cat tools/petstore/.schema/pet/get-pet-by-id.json").json());
    api.assert_received(&[]);
}

#[test]
fn a_destructive_action_waits_for_confirm() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let context = project.mount();
    context
        .sh(&format!("{DELETE_PET} --pet-id 1"))
        .exits(3)
        .mentions("DELETE")
        .stderr_has("--confirm");
    api.assert_received(&[]);
    context.sh(&format!("{DELETE_PET} --pet-id 1 --confirm")).ok();
    api.assert_received(&["DELETE /pets/1"]);
}

#[test]
fn a_result_is_passed_on_byte_for_byte_and_a_refusal_exits_1() {
    let odd_json = "{ \"id\" : 1.10 }";
    let api = Server::script([Reply::new(200, odd_json), Reply::new(404, "no such pet")]);
    let project = petstore::project(&api, "");
    let context = project.mount();
    context.sh(&format!("{GET_PET} 1")).prints(odd_json).no_stderr();
    context.sh(&format!("{GET_PET} 2")).exits(1).no_stdout().stderr_has("no such pet");
}

#[test]
fn an_unreachable_api_exits_4() {
    let port = ClosedPort::new();
    let project = Project::new(&format!(
        "tools.petstore = {{ openapi = 'api.yaml', base_url = '{}' }}",
        port.url()
    ))
    .file("api.yaml", petstore::DESCRIPTION);
    project.mount().sh(&format!("{GET_PET} 1")).exits(4).no_stdout().stderr_has("127.0.0.1");
}

#[test]
fn an_action_runs_through_sh_and_under_a_path_with_spaces() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    project.mount().sh(&format!("sh {GET_PET} 1 | jq .id")).prints("1\n");
    project.mount_with("", "my context").sh(&format!("{GET_PET} 1 | jq .id")).prints("1\n");
}

#[test]
fn actions_run_in_a_root_that_holds_only_the_mount() {
    let api = petstore::api();
    let project = petstore::project(&api, &mcp::everything());
    let context = project.mount();
    let confined =
        r#"env -i "$(command -v bwrap)" --unshare-all --bind "$PWD" "$PWD" --chdir "$PWD""#;
    context.sh(&format!("{confined} /bin/sh -c true")).exits(1).stderr_has("No such file");
    context.sh(&format!("{confined} {GET_PET} --pet-id 1 | jq -r .name")).prints("Biscuit\n");
    context.sh(&format!("{confined} tools/everything/echo --message hi")).prints("Echo: hi\n");
}
