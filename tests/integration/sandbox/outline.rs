//! Large JSON under `exec`.

use crate::support::Project;

/// The outline of what `jq -n FILTER` prints, and the result of the line that it suggests.
#[track_caller]
fn outline(project: &Project, filter: &str) -> (String, String) {
    std::fs::write(project.path("filter"), filter).unwrap();
    let output = project.sh(r#"jq -n -f filter | ctxfs exec --agent operator cat | tee shown"#);
    output.ok().stdout_has("only its outline").stdout_has("All of it is in /context/pad/output/");
    assert!(output.stdout.len() < 4500, "{output}");
    let next = project.sh(r#"ctxfs exec --agent operator "$(grep '^  jq' shown)""#);
    next.ok().never_mentions("[stderr]");
    (output.stdout, next.stdout)
}

#[test]
fn it_comes_as_an_outline_whose_jq_line_works() {
    let project = Project::new("");
    let items =
        r#"[range(500) | {id: ., title: "t\(.)", body: ("x" * 900), user: {login: "ada"}}]"#;
    let (shown, next) = outline(&project, &format!("{{has_more: true, items: {items}}}"));
    assert!(shown.contains(r#"Top: {"has_more":true,"items":[…500 items]}"#), "{shown}");
    assert!(
        shown.contains(".items has 500 items, with the keys id, title, body, user{}"),
        "{shown}"
    );
    assert!(next.starts_with("{\"id\":0,\"title\":\"t0\"}\n{\"id\":1,"), "{next}");
    let (shown, _) = outline(&project, "[(range(2000) | {id: .}), {error: 1}]");
    assert!(shown.contains("with the keys id?, error?"), "{shown}");
    for (filter, wanted) in [
        (r#"[range(900) | {metadata: {name: "pod-\(.)"}}]"#, r#"{"name":"pod-1"}"#),
        (r#"{"it's FILE": [range(900) | {"if": ., "a b": "some more text"}]}"#, r#"{"if":1}"#),
        (r#"[{m: {name: "a"}}, (range(2000) | {m: 1})]"#, "{\"name\":\"a\"}\n{\"name\":null}"),
        (r#"[{id: 1}, (range(2000) | {id: 1234567890123456})]"#, "{\"id\":1}\n{\"id\":\"(too long"),
        (r#"[range(9000), "mixed", null]"#, "0\n1\n"),
        (r#"[{only: [range(9000)]}]"#, "0\n1\n"),
        (r#"[range(2000) | {key: "k\(.)", value: .}] | from_entries"#, "k0\nk1\n"),
        (r#"{text: ("long " * 9000)}"#, "long long"),
    ] {
        let (shown, next) = outline(&project, filter);
        assert!(next.contains(wanted), "{shown}{next}");
    }
}

#[test]
fn pipes_small_json_and_broken_json_are_left_alone() {
    let project = Project::new("");
    let exec = |line: &str| project.ctxfs(&format!("exec --agent operator '{line}'"));
    exec(r#"jq -n "[range(9000)]" | jq length"#).ok().stdout_has("9000\n[exit:0");
    exec(r#"jq -nc "[range(2000)]""#).ok().stdout_has("1999]").never_mentions("outline");
    exec(r#"jq -nc "[range(9000)]" | head -c 20000"#).ok().never_mentions("outline");
    exec(r#"echo "[123456789012345678901234567890, $(seq -s, 9000)]""#)
        .stdout_has("First: 123456789012345678901234567890\n");
}
