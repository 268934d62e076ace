//! The recipes in docs/guide/agents.md, run as they stand there.

use serde_json::Value;

use crate::support::{Project, petstore};

/// The first block in `language` under a heading.
fn recipe(heading: &str, language: &str) -> &'static str {
    let (_, section) = include_str!("../../../docs/guide/agents.md").split_once(heading).unwrap();
    let (_, block) = section.split_once(&format!("```{language}\n")).unwrap();
    block.split_once("```").unwrap().0
}

#[test]
fn init_offers_the_lines_for_an_agents_instructions() {
    let project = Project::new("");
    let offered = project.sh("rm ctxfs.toml; HOME=$PROJECT ctxfs init");
    offered.ok().stdout_has("AGENTS.md").stdout_has(recipe("# Connecting", "markdown"));
}

#[test]
fn a_container_needs_nothing_but_the_view() {
    let api = petstore::api();
    let output = petstore::project(&api, "").sh(recipe("## A container", "bash"));
    output.ok().stdout_has("/context/knowledge/handbook/returns.md:1: A refund");
}

#[test]
fn a_loop_around_exec_carries_on_after_a_failure() {
    let api = petstore::api();
    let model = r#"ask-model() {
        case $(grep -c '^\$ ') in
            0) echo 'cat nothing' ;;
            1) echo 'tools/petstore/pet/get-pet-by-id 1 | jq .name' ;;
        esac
    }"#;
    let script = format!("{model}\n{}cat transcript", recipe("## A plain loop", "bash"));
    let output = petstore::project(&api, "").sh(&script);
    output
        .ok()
        .stdout_has("No such file")
        .stdout_has("[exit:1 |")
        .stdout_has("\"Biscuit\"\n[exit:0 |");
}

#[test]
fn an_mcp_client_starts_the_server_from_its_config() {
    let api = petstore::api();
    let served = petstore::project(&api, "");
    let config =
        recipe("## An MCP client", "json").replace("/path/to", served.path("").to_str().unwrap());
    let mut config: Value = serde_json::from_str(&config).unwrap();
    config["mcpServers"]["ctxfs"]["env"]["CTXFS_DATA"] = served.path("data").to_str().into();
    let client = Project::new("import = ['client.json']").file("client.json", &config.to_string());
    // A client passes on few variables, so the server has those of this view.
    served.mount();
    client.ctxfs("call tools/ctxfs/run 'ls tools'").ok().stdout_has("petstore\n[exit:0 |");
}
