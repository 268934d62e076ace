//! GraphQL sources, against graphql-js and, for faults, a scripted server.

use std::fs;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::Project;
use crate::support::http::{Reply, Server};
use crate::support::node::NodeServer;

const AGENTS: &str = "
[agents.reader]
read = ['tools/t/query/issue']
[agents.chooser]
read = ['tools/t/query/issue']
select = ['tools/t']";

/// tests/tools/graphql_server.cjs
struct Tracker {
    _server: NodeServer,
    log: NamedTempFile,
}

impl Tracker {
    fn start() -> (Self, Project) {
        let log = NamedTempFile::new().unwrap();
        let server = NodeServer::start("graphql_server.cjs", &[log.path().to_str().unwrap()]);
        let source = format!("[tools.t]\ngraphql = 'http://127.0.0.1:{}/graphql'", server.address);
        let config = format!("{source}\nheaders = {{ Authorization = '${{KEY}}' }}{AGENTS}");
        (Self { _server: server, log }, Project::new(&config).env("KEY", "key-5f0c1e7a9b3d"))
    }

    /// All but introspection.
    fn calls(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.log.path()).unwrap();
        log.lines().filter(|line| !line.contains("__schema")).map(|l| l.parse().unwrap()).collect()
    }
}

fn scripted(server: &Server, sdl: &str) -> Project {
    let config = format!("[tools.t]\ngraphql = '{}'\nschema = 's.graphql'", server.url());
    Project::new(&config).file("s.graphql", sdl)
}

#[test]
fn the_default_selection_has_scalars_and_names_relations() {
    let (_tracker, project) = Tracker::start();
    let context = project.mount();
    let labels = ["bug", "p1", "ui"].map(|name| json!({ "id": name, "name": name }));
    let issue = json!({
        "id": "007", "title": "Issue 007", "state": "OPEN", "author": { "id": "u1", "name": "dev" },
        "labels": { "nodes": labels, "pageInfo": { "hasNextPage": false } },
    });
    assert_eq!(context.sh("tools/t/query/issue 007").json(), issue);
    let hits = json!([
        { "__typename": "User", "id": "u1", "name": "dev", "email": "dev@example.com" },
        { "__typename": "Label", "id": "bug", "name_Label": "bug" },
    ]);
    assert_eq!(context.sh("tools/t/query/search x").json(), hits);
    context.sh("tools/t/query/issues | jq '.edges | length'").prints("5\n");
}

#[test]
fn flags_are_checked_and_travel_as_variables() {
    let (tracker, project) = Tracker::start();
    let context = project.mount();
    context.sh("tools/t/mutation/issue-update --state DONE").exits(2).stderr_has("--title");
    context.sh("tools/t/query/issues --first 3000000000").exits(2);
    context.sh("tools/t/query/user --by.id 1 --by.name x").exits(2);
    context.sh("tools/t/mutation/issue-delete 1").exits(3).never_mentions("key-5f0c");
    assert!(tracker.calls().is_empty());

    let update = r#"tools/t/mutation/issue-update --id 1 --input.id 2 --labels a --title '") { x'"#;
    assert_eq!(context.sh(update).json()["issue"]["title"], "\") { x");
    let call = &tracker.calls()[0];
    let input = json!({ "id": "2", "title": "\") { x", "labels": ["a"] });
    assert_eq!(call["variables"], json!({ "id": "1", "input": input }));
    assert!(!call["query"].as_str().unwrap().contains("{ x"));
}

#[test]
fn select_needs_its_grant_and_stays_inside_its_field() {
    let (tracker, project) = Tracker::start();
    let select = |fields| format!("tools/t/query/issue 1 --select '{fields}'");
    project.mount_as("reader").sh(&select("id")).exits(3).stderr_has("`select` grant");
    let chooser = project.mount_as("chooser");
    chooser.sh(&select("titel")).exits(2).stderr_has("titel").stderr_has("Issue.graphql");
    for fields in [
        "id } payroll { total",
        "id } mutation { issueDelete(id: 1)",
        "{ id } { payroll { total } }",
        "root { payroll { total } }",
        "root { ... { __schema { types { name } } } }",
        "...F } fragment F on Issue { id",
        "",
    ] {
        chooser.sh(&select(fields)).exits(2);
    }
    assert!(tracker.calls().is_empty());
    let chosen = chooser.sh(&select("author { email } # why")).json();
    assert_eq!(chosen, json!({ "author": { "email": "dev@example.com" } }));
}

#[test]
fn types_show_only_what_the_grants_reach() {
    let (_tracker, project) = Tracker::start();
    let reader = project.mount_as("reader");
    reader.sh("ls -A tools/t | xargs").prints("README.md query\n");
    reader
        .sh("ls tools/t/.types | sed s/.graphql// | xargs")
        .prints("Issue Label LabelConnection Node PageInfo Query State User\n");
    reader.sh("cat tools/t/.types/*").ok().stdout_has("issue(id: ID!)").never_mentions("ayroll");
    reader.sh("cat tools/t/.types/Payroll.graphql").exits(1).stderr_has("No such file");
    project.mount().sh("cat tools/t/.types/Query.graphql").stdout_has("payroll: Payroll");
}

#[test]
fn all_pages_follows_a_root_or_a_selected_connection() {
    let (tracker, project) = Tracker::start();
    let context = project.mount();
    context
        .sh("tools/t/query/issues --first 2 --all-pages | jq -r '.[].id' | xargs")
        .prints("1 2 3 4 007\n");
    assert_eq!(tracker.calls().len(), 3);
    let labels = r#"--select 'labels(first: 1, after: "1") { nodes { id } }'"#;
    context
        .sh(&format!("tools/t/query/issue 1 --all-pages {labels}"))
        .prints("[{\"id\":\"p1\"},{\"id\":\"ui\"}]\n");
    context.sh("tools/t/query/issues --after 5 --all-pages").prints("[]\n");
    context.sh("tools/t/query/issues --last 2 --all-pages").exits(2);
    context.sh("tools/t/query/issue 1 --all-pages").exits(2);
}

#[test]
fn errors_exit_1_and_keep_partial_data() {
    let (_tracker, project) = Tracker::start();
    let context = project.mount();
    let partial = r#"{"total":7,"bonus":null}"#;
    context.sh("tools/t/query/payroll").exits(1).stdout_has(partial).stderr_has("not yours");
    context.sh("tools/t/query/issue 9").exits(1).no_stdout().stderr_has("no such issue");
}

#[test]
fn an_introspected_schema_outlives_its_server() {
    let (tracker, project) = Tracker::start();
    project.ctxfs("check").ok();
    drop(tracker);
    project.ctxfs("stop").ok();
    project.mount().sh("tools/t/query/issue 1").exits(4);
    project.ctxfs("check").mentions("cached copy");
}

#[test]
fn big_numbers_stay_exact() {
    let huge = "123456789012345678901234567890.10";
    let server = Server::new(move |_| Reply::new(200, format!(r#"{{"data":{{"n":{huge}}}}}"#)));
    let project = scripted(&server, "scalar Long type Query { n(of: Long): Long }");
    let context = project.mount();
    context.sh("tools/t/query/n --of 9007199254740993").prints(&format!("{huge}\n"));
    assert_eq!(server.last_request().json()["variables"]["of"], 9_007_199_254_740_993_u64);
    context.sh(r#"tools/t/query/n --json '{"of":123456789012345678901234567890}'"#).exits(2);
}

#[test]
fn a_stuck_cursor_or_a_foreign_answer_fails() {
    let page = json!({ "nodes": [1], "ctxfsPage": { "hasNextPage": true, "endCursor": "a" } });
    let reply = || Reply::json(200, json!({ "data": { "all": page } }));
    let server = Server::script([reply(), reply(), Reply::new(200, "<html>")]);
    let sdl = "type Query { all(after: String): Page } type Page { nodes: [Int] pageInfo: Info }
               type Info { hasNextPage: Boolean endCursor: String }";
    let project = scripted(&server, sdl);
    let context = project.mount();
    assert_eq!(
        context.sh("tools/t/query/all --all-pages").exits(1).stderr_has("cursor").stdout,
        "[1,1"
    );
    context.sh("tools/t/query/all").exits(1).no_stdout().stderr_has("<html>");
}

#[test]
fn a_flawed_schema_loads_and_a_broken_one_says_why() {
    let server = Server::script([]);
    let flawed = "scalar String extend type Query { a: Int @unknown a: Int lost: Missing }";
    let project = scripted(&server, flawed);
    project.ctxfs("check").ok().mentions("query lost is left out");
    project.ctxfs("call tools/t/query/a --dry-run").ok();
    let deep = format!("type Query {{ a: {}Int{} }}", "[".repeat(9999), "]".repeat(9999));
    for (broken, why) in
        [("type {", "line 1"), ("{}", "__schema"), ("", "schema"), (&deep, "limit")]
    {
        scripted(&server, broken).ctxfs("check").exits(1).mentions(why);
    }
}

#[test]
fn one_page_of_a_connection_says_that_there_is_more() {
    let (_tracker, project) = Tracker::start();
    let context = project.mount();
    let call = |flags| {
        context.sh(&format!("tools/t/query/issues {flags} --select 'edges {{ node {{ id }} }}'"))
    };
    call("--first 1").ok().stderr_has("--all-pages").never_mentions("ctxfsMore");
    call("--first 100").ok().no_stderr().never_mentions("ctxfsMore");
}
