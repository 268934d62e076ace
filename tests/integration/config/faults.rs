//! A fault is named, and stays with its source.

use serde_json::Value;

use crate::support::Project;
use crate::support::petstore::{self, GET_PET};

const BROKEN_SOURCES: &str = r#"
[tools.undescribed]
openapi = "nowhere.json"

[tools.garbled]
openapi = "garbled.json"

[tools.uninstalled]
mcp = ["no-such-mcp-server"]

[tools.dead]
mcp = ["sh", "-c", "echo 'licence expired' >&2; exit 7"]

[tools.keyless]
openapi = "petstore.yaml"
headers = { Authorization = "${CTXFS_TEST_UNSET}" }
"#;

/// Each broken source, and what its error must name.
const CULPRITS: [(&str, &str); 5] = [
    ("undescribed", "nowhere.json"),
    ("garbled", "garbled.json"),
    ("uninstalled", "no-such-mcp-server"),
    ("dead", "licence expired"),
    ("keyless", "CTXFS_TEST_UNSET"),
];

#[test]
fn a_misspelt_key_is_named_with_its_line_and_the_nearest_valid_key() {
    let project = Project::new("\n\n\n\n\n[agents.triage]\nalow = []\n");
    for command in ["check", "mount context"] {
        project.ctxfs(command).exits(1).mentions("ctxfs.toml:7").mentions("alow").mentions("allow");
    }
    assert!(project.mounts().is_empty());
}

#[test]
fn a_config_that_is_not_toml_or_not_there_is_named() {
    let project = Project::new("[tools");
    project.ctxfs("check").exits(1).mentions("ctxfs.toml");
    project.ctxfs("--config elsewhere.toml check").exits(1).mentions("elsewhere.toml");
}

#[test]
fn check_reports_every_broken_source() {
    let project = petstore::project(&petstore::api(), BROKEN_SOURCES).file("garbled.json", "{");
    let report = project.ctxfs("check");
    for (source, culprit) in CULPRITS {
        report.exits(1).mentions(source).mentions(culprit);
    }
}

#[test]
fn broken_sources_do_not_stop_the_others() {
    let api = petstore::api();
    let project = petstore::project(&api, BROKEN_SOURCES).file("garbled.json", "{");
    let context = project.mount();
    context.sh(&format!("{GET_PET} 1 | jq .id")).prints("1\n");
    context.sh("grep -r refund .").ok().no_stderr();

    let sources = context.sh("cat state/sources.json").json();
    assert_eq!(named(&sources, "petstore")["state"], "ok");
    for (name, culprit) in CULPRITS {
        let source = named(&sources, name);
        assert_eq!(source["state"], "failed");
        assert!(source["error"].as_str().unwrap().contains(culprit), "{source}");
    }
}

#[track_caller]
fn named<'a>(sources: &'a Value, name: &str) -> &'a Value {
    let found = sources.as_array().unwrap().iter().find(|source| source["name"] == name);
    found.unwrap_or_else(|| panic!("{name} is not among {sources}"))
}

#[test]
fn a_missing_action_is_blamed_only_on_a_tool_source_that_the_agent_knows_to_have_failed() {
    let project = Project::new(
        "tools.api.openapi = 'none.json'
         knowledge.docs.dir = 'none'
         agents.told.allow = ['tools/api']
         agents.other = {}",
    );
    project.ctxfs("call --agent told tools/api/get").exits(2).stderr_has("api failed to load");
    project.ctxfs("call --agent other tools/api/get").exits(2).stderr_has("is not an action");
    project.ctxfs("call tools/docs/get").exits(2).stderr_has("is not an action");
}
