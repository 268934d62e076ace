//! Finding an action: the order among actions, the team's words, and learning from use.

use serde_json::{Map, Value, json};

use crate::support::http::{Reply, Server};
use crate::support::{Project, View, api};

fn shop(keys: &str) -> (Server, Project) {
    let server =
        Server::new(|it| Reply::new(if it.line().contains("drafts") { 500 } else { 200 }, "{}"));
    let mut paths = Map::new();
    for (method, path, name, summary) in [
        ("post", "/charges", "createCharge", "Create a charge"),
        ("get", "/charges", "listCharges", "List charges"),
        (
            "post",
            "/charges/limits/overrides",
            "createChargeLimitOverride",
            "Create a charge limit override",
        ),
        ("post", "/old/charges", "createOldCharge", "Deprecated. Create a charge"),
        ("post", "/drafts", "createDraft", "Create a draft of a bill"),
        ("post", "/notes", "createNote", "Create a note"),
        ("get", "/films/{film_id}/cast", "getCast", "Get the actors"),
        ("get", "/search/films", "searchFilm", "Look up by title"),
        ("get", "/archive", "listArchive", "List what is archived"),
    ] {
        let mut operation =
            json!({ "operationId": name, "summary": summary, "tags": [path.split('/').nth(1)] });
        if name == "listArchive" {
            let state = json!({ "name": "state", "in": "query", "schema": { "enum": ["chargeback", "paid"] } });
            operation["parameters"] = json!([state]);
        }
        paths.entry(path).or_insert(json!({}))[method] = operation;
    }
    let project = api::project(&server, Value::Object(paths), keys);
    (server, project)
}

#[track_caller]
fn found(view: &View, query: &str) -> Vec<String> {
    let hits = view.sh(&format!("tools/ctx/search --in tools --format json '{query}'")).json();
    let name = |hit: &Value| hit["path"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    hits.as_array().unwrap().iter().map(name).collect()
}

#[test]
fn the_plain_action_comes_first_and_brings_what_finds_its_id() {
    let other = "[tools.bank.commands.charge]\ndescription = 'Create a charge'\nrun = ['true']";
    let (_server, project) = shop(other);
    let view = project.mount();
    assert_eq!(found(&view, "api create charge")[0], "create-charge");
    assert_eq!(found(&view, "create charge at the bank")[0], "charge");
    assert_eq!(found(&view, "which charges came in today?")[0], "list-charges");
    assert_eq!(found(&view, "chargeback"), ["list-archive"]);
    assert_eq!(found(&view, "actors"), ["get-cast", "film"]);
    assert_eq!(found(&view, "zebra"), [""; 0]);
}

#[test]
fn the_teams_words_find_the_vendors() {
    let (_server, project) = shop("words = { charge = 'payment, bill', chrage = ['x'] }");
    project
        .ctxfs("check")
        .ok()
        .stdout_has("`chrage` in `words` is in no action")
        .never_mentions("`charge`");
    let view = project.mount();
    assert_eq!(found(&view, "create bill")[0], "create-charge");
    assert_eq!(found(&view, "list payments")[0], "list-charges");
}

#[test]
fn several_queries_are_answered_in_turn() {
    let (_server, project) = shop("");
    let view = project.mount();
    let search = "tools/ctx/search --in tools --limit 1 'list charges' 'create note'";
    view.sh(&format!("{search} | sed 's,/.*/,,'"))
        .prints("# list charges\nlist-charges:3: List charges\n# create note\ncreate-note:3: Create a note\n");
    view.sh(&format!("{search} --format json | jq -c 'map(.query)'"))
        .prints("[\"list charges\",\"create note\"]\n");
    view.sh("tools/ctx/search create note").ok().stderr_has("quote them");
}

#[test]
fn an_agent_alone_learns_from_its_successes_and_only_of_what_it_sees() {
    let (_server, project) = shop("[agents.a]\nallow = ['tools']\n[agents.b]\nallow = ['tools']");
    let line = |line: &str| project.ctxfs(&format!("exec --agent a '{line}'"));
    line("search --in tools \"jot down a bill\"").ok();
    line("/context/tools/api/drafts/create-draft").exits(1);
    line("/context/tools/api/notes/create-note").ok();
    project.ctxfs("stop").ok();
    let (a, b) = (project.mount_as("a"), project.mount_as("b"));
    assert_eq!(found(&a, "jot down a bill")[..2], ["create-note", "create-draft"]);
    assert!(found(&a, "jot bills").contains(&"create-note".into()));
    assert_eq!(found(&a, "bill"), ["create-draft"]);
    assert_eq!(found(&b, "jot down a bill"), ["create-draft"]);
    project.sh(r#"sed -i "/agents.a/a hide = ['tools/api/notes']" ctxfs.toml; ctxfs reload"#).ok();
    assert_eq!(found(&a, "jot down a bill"), ["create-draft"]);
}

#[test]
fn a_readme_says_what_each_group_is_for_by_what_the_reader_has() {
    let (_server, project) = shop("[agents.a]\nread = ['tools']");
    project
        .mount()
        .sh("cat tools/api/README.md")
        .stdout_has("- notes/ (1 action): Create a note\n");
    project
        .sh("cat context/tools/api/README.md")
        .stdout_has("(3 actions): read and change charges, overrides\n");
    let readme = project.mount_as("a").sh("cat tools/api/README.md");
    readme.stdout_has("- charges/ (1 action): List charges\n").never_mentions("Create");
}

#[test]
fn a_call_that_has_nothing_to_do_with_the_query_teaches_nothing() {
    let (_server, project) = shop("");
    let view = project.mount();
    view.sh(
        "tools/ctx/search 'list charges'; tools/api/archive/list*; tools/api/notes/create-note",
    )
    .ok();
    assert_eq!(found(&view, "list charges")[0], "list-charges");
    assert!(!found(&view, "list charges").contains(&"create-note".into()));
}

#[test]
fn a_value_that_a_limit_removes_finds_nothing() {
    let (_server, project) = shop(
        "[agents.a]\nread = ['tools']\n[[agents.a.limits]]\npath = 'tools/api/archive'\nargs.state.const = 'paid'",
    );
    assert_eq!(found(&project.mount_as("a"), "chargeback"), [""; 0]);
}
