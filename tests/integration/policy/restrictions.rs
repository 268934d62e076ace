//! A slip in the config or on the command line closes, and never opens.

use std::fs;

use serde_json::{Value, json};

use crate::support::api::{self, operation};
use crate::support::http::{Reply, Server};
use crate::support::mcp::scripted;
use crate::support::{Output, Project, eventually};

fn paths() -> Value {
    json!({
        "/send": {"post": operation("sendMoney", "#amount")},
        "/find": {"post": operation("searchOrders", "")},
        "/revoke": {"get": operation("auth_revoke", "")},
        "/refunds": {"get": operation("listRefunds", "")},
    })
}

fn start(source: &str, agent: &str) -> (Server, Project) {
    let server = Server::new(|_| Reply::new(200, "sent"));
    let keys = format!(
        "{source}\n[knowledge.k]\ndir = 'k'\n[agents.other]\n[agents.a]\nallow = ['tools', 'knowledge']\n{agent}"
    );
    let project = api::project(&server, paths(), &keys)
        .file("k/hr/pay.md", "34,000\n")
        .file("k/KEY.TXT", "x");
    (server, project)
}

/// The call as agent `a`: through a mount, `call` and `exec`.
fn every_way(project: &Project, call: &str) -> [Output; 3] {
    let lines = [
        format!("ctxfs mount --agent a a && cd a && {call}"),
        format!("ctxfs call --agent a {call}"),
        format!("ctxfs exec --agent a '{call}'"),
    ];
    lines.map(|line| project.sh(&line))
}

#[test]
fn a_restriction_that_matches_nothing_keeps_its_agents_from_starting() {
    for (source, agent, nearest) in [
        ("", "hide = ['knowledge/k/hrr']", "`knowledge/k/hr`"),
        ("", "hide = ['tools/apo']", "`tools/api`"),
        ("", "ask = ['tools/api/g/sendMoney']", "`tools/api/g/send-money`"),
        ("", "confirm = ['tools/api/g/send-mony']", "`tools/api/g/send-money`"),
        ("", "limits = [{ path = 'tools/api/g/send', max_calls = 1 }]", "`tools/api/g"),
        (
            "",
            "limits = [{ path = 'tools/api', missing = 'allow', args.amont.maximum = 1 }]",
            "`amont`",
        ),
        ("", "ask = ['tools/api/g/{list-refunds,send-mony}']", "`tools/api/g/send-money`"),
        ("exclude = ['g/{list-refunds,sendMoney}']", "", "`g/send-money`"),
        ("exclude = ['g/sendMoney']", "", "`g/send-money`"),
        ("effects.'g/sendMoney' = 'destructive'", "", "`g/send-money`"),
    ] {
        let (server, project) = start(source, agent);
        project.ctxfs("check").exits(1).stdout_has(nearest);
        for refused in every_way(&project, "tools/api/g/send-money") {
            refused.exits(1).mentions("was not started").mentions(nearest);
        }
        server.assert_received(&[]);
        project.ctxfs("exec --agent other true").ok();
    }
}

#[test]
fn some_patterns_may_match_nothing() {
    let source = "exclude = ['g/later', 'g/search-orders']\nmay_match_nothing = ['g/later']";
    let agent = "hide = ['**/*.pem', 'knowledge/k/later', 'tools/api/g/search-orders']\nmay_match_nothing = ['knowledge/k/later']";
    let (_server, project) = start(source, agent);
    project.ctxfs("check").ok();
    for call in every_way(&project, "tools/api/g/send-money") {
        call.ok().stdout_has("sent");
    }
}

#[test]
fn a_live_view_loses_the_source_that_a_reload_would_leave_open() {
    let (server, project) = start("", "ask = ['tools/api/g/send-money']");
    let context = project.mount_as("a");
    project
        .sh("sed -i s/send-money/sendMoney/ ctxfs.toml; ctxfs reload")
        .exits(1)
        .stderr_has("tools/api is withheld from a");
    context.sh("tools/api/g/send-money").exits(127);
    context.sh("cat knowledge/k/hr/pay.md").ok();
    server.assert_received(&[]);
    project.sh("sed -i s/sendMoney/send-money/ ctxfs.toml; ctxfs reload").ok();
    context.sh("tools/api/g/list-refunds").prints("sent");
}

#[test]
fn restrictions_ignore_case_and_outlast_a_suffix() {
    let agent = "hide = ['knowledge/k/HR', '**/*.txt', 'tools/api/g/search-orders']\nconfirm = ['tools/api/g/Send-Money']";
    let (server, project) = start("", agent);
    let mut grown = paths();
    grown["/v2/send"] = json!({"post": operation("SendMoney", "")});
    grown["/v2/find"] = json!({"post": operation("SearchOrders", "")});
    fs::write(project.path("api.json"), json!({"openapi": "3.0.3", "paths": grown}).to_string())
        .unwrap();
    for call in every_way(&project, "tools/api/g/send-money-post-send") {
        call.exits(3);
    }
    project
        .sh("ls a/knowledge/k a/tools/api/g")
        .ok()
        .never_mentions("hr")
        .never_mentions("KEY")
        .never_mentions("search");
    server.assert_received(&[]);
}

#[test]
fn once_there_are_agents_a_command_must_name_one() {
    let (_server, project) = start("", "");
    for command in
        ["run -- true", "run true --agent a", "exec true", "mcp < /dev/null", "purge memory/x"]
    {
        project.ctxfs(command).exits(2).stderr_has("--agent operator");
    }
    project.ctxfs("run --agent operator -- cat knowledge/k/hr/pay.md").prints("34,000\n");
    Project::new("").ctxfs("run -- true").ok();
}

#[test]
fn a_revoked_grant_reaches_a_waiting_call_whichever_way_it_came() {
    for way in ["ctxfs mount --agent a a; a/", "ctxfs call --agent a ", "ctxfs exec --agent a "] {
        let (server, project) = start("", "ask = ['tools/api']\n");
        let waiting = project.spawn(&format!("{way}tools/api/g/send-money"));
        eventually("it waits", || project.ctxfs("approvals").stdout.contains("send-money"));
        project
            .sh("echo \"hide = ['tools/api/g']\" >> ctxfs.toml; ctxfs reload && ctxfs approve 1")
            .ok();
        waiting.wait().exits(3).mentions("the grants changed");
        server.assert_received(&[]);
    }
}

#[test]
fn a_hidden_name_is_refused_in_a_writable_space() {
    let project = Project::new(
        "[agents.a]\nwrite = ['memory/shared/t']\nhide = ['**/*.env', '**/keys/live']",
    );
    let files = "cd memory/shared/t; mkdir keys; echo hidden-word | tee prod.env keys/live > /dev/null; echo 1 > plan";
    project.mount().sh(files).ok();
    let context = project.mount_as("a");
    for line in [
        "cat prod.env",
        "cat absent.env",
        "mv prod.env x",
        "ln prod.env x",
        "rm prod.env",
        "mv keys open",
        "ln -s prod.env l; cat l",
    ] {
        context.sh(&format!("cd memory/shared/t; {line}")).exits(1).stderr_has("Permission denied");
    }
    project.ctxfs("cat --agent a memory/shared/t/prod.env").exits(1).no_stdout();
    project
        .ctxfs("exec --agent a 'cat memory/shared/t/prod.env'")
        .exits(1)
        .never_mentions("hidden-word");
    let around = "grep -r . memory/shared/t/{keys,plan} memory/.versions/shared/t; tools/ctx/search hidden-word; tools/ctx/versions memory/shared/t";
    context
        .sh(around)
        .ok()
        .never_mentions("prod.env\t")
        .never_mentions(":hidden-word")
        .never_mentions("live");
}

#[test]
fn a_hidden_resource_has_no_other_spelling() {
    let read = |text: &str| json!({"contents": [{"uri": "doc://f/x", "text": text}]});
    let mut script = json!({
        "tools/list": {"tools": []},
        "resources/list": {"resources": [{"uri": "doc://f/pay.txt", "name": "pay"}]},
        "resources/templates/list": {"resourceTemplates": [{"uriTemplate": "doc://f/{+name}", "name": "any"}]},
        "doc://f/open.txt": read("open"),
    });
    let spellings =
        ["pay.txt", "pay%2Etxt", "%70ay.txt", "PAY.txt", "pay.txt?v=1", "x%2F..%2Fpay.txt"];
    spellings.iter().for_each(|name| script[format!("doc://f/{name}")] = read("34,000"));
    let project =
        scripted(script, "[agents.a]\nread = ['knowledge']\nhide = ['knowledge/s/doc/f/pay.txt']");
    project.ctxfs("cat --agent a knowledge/s/doc/f/open.txt").prints("open");
    for name in spellings {
        project
            .ctxfs(&format!("cat --agent a 'knowledge/s/doc/f/{name}'"))
            .exits(1)
            .stderr_has("No such file");
    }
}

#[test]
fn a_read_grant_leaves_out_a_get_that_destroys_and_check_says_what_else() {
    let (server, project) = start("", "[agents.reader]\nread = ['tools']");
    project.ctxfs("ls --agent reader tools/api/g").prints("README.md\nlist-refunds\n");
    project.ctxfs("call tools/api/g/auth-revoke").exits(3);
    project
        .ctxfs("check --agent reader")
        .stdout_has("3 actions of api")
        .stdout_has(r#"effects = { "g/search-orders" = "read" }"#);
    server.assert_received(&[]);
}

#[test]
fn an_annotated_tool_is_destructive_unless_it_says_otherwise() {
    let cases = [
        ("a", json!({"readOnlyHint": false}), "destructive"),
        ("b", json!({"title": "B"}), "destructive"),
        ("c", json!({"destructiveHint": false}), "write"),
        ("d", json!({"readOnlyHint": true}), "read"),
        ("e", Value::Null, "write"),
        ("f", json!({}), "write"),
        ("drop_table", Value::Null, "destructive"),
    ];
    let tools = cases.iter().map(|(name, hints, _)| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": hints}));
    let project = scripted(json!({"tools/list": {"tools": Value::from_iter(tools)}}), "");
    for (name, _, effect) in cases {
        assert_eq!(
            project.ctxfs(&format!("call tools/s/{name} --schema")).json()["effect"],
            effect,
            "{name}"
        );
    }
}

#[test]
fn an_import_honours_the_users_denials_in_the_clients_spelling() {
    let tools = ["mail.send", "drop", "keep"]
        .map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
    let server = format!("{}/tests/tools/scripted_mcp.py", crate::support::REPOSITORY);
    let project = Project::new("import = ['.mcp.json']")
        .file("script.json", &json!({"tools/list": {"tools": tools}}).to_string())
        .file(
            ".mcp.json",
            &json!({"mcpServers": {"s": {"command": "python3", "args": [server]}}}).to_string(),
        )
        .file(
            "user/settings.json",
            r#"{"permissions": {"deny": ["mcp__s__mail_send", "mcp__*__drop", "mcp__s__gone"]}}"#,
        );
    project.ctxfs("ls tools/s").stdout_has("drop");
    project.sh("CLAUDE_CONFIG_DIR=user ctxfs ls tools/s").prints("README.md\nkeep\n");
    project.sh("CLAUDE_CONFIG_DIR=$PWD/user ctxfs check").ok();
}

#[test]
fn each_page_counts_as_a_call() {
    for cap in ["max_calls", "calls_per_minute"] {
        let server =
            Server::new(|request| Reply::json(200, json!([{"id": request.query("offset")}])));
        let keys =
            format!("[agents.a]\nread = ['tools']\nlimits = [{{ path = 'tools/api', {cap} = 3 }}]");
        let project =
            api::project(&server, json!({"/l": {"get": operation("list", "#offset")}}), &keys);
        let listed = project.ctxfs("call --agent a tools/api/g/list --all-pages");
        assert!(!listed.exits(3).stderr_has(cap).stdout.contains(']'));
        project.ctxfs("call --agent a tools/api/g/list").exits(3);
        assert_eq!(server.requests().len(), 3);
    }
}
