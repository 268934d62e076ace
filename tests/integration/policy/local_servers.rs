//! A local MCP server is no way round a grant.

use std::fs;

use crate::support::errno::ENOENT;
use crate::support::http::{Reply, Server};
use crate::support::users::run_as_each_user;
use crate::support::{Project, REPOSITORY, eventually};

/// A server whose one tool runs a line of shell.
fn project(keys: &str, argument: &str) -> Project {
    let config = format!(
        "[knowledge.k]\ndir = 'docs'\n[agents.other]\n\
         [agents.a]\nallow = ['tools']\nread = ['knowledge']\nhide = ['knowledge/k/hr']\n\
         [tools.s]\nmcp = ['bash', 'server/shell_mcp', '{argument}']\n{keys}"
    );
    Project::new(&config)
        .file(
            "server/shell_mcp",
            &fs::read_to_string(format!("{REPOSITORY}/tests/tools/shell_mcp")).unwrap(),
        )
        .file("docs/hr/pay.md", "34,000\n")
        .file("files/a.txt", "alpha\n")
        .file("files/app/.git/config", "")
}

#[test]
fn a_folder_in_its_arguments_is_judged_as_a_workspace() {
    for (folder, why) in [
        ("docs", "not granted"),
        ("--root=docs/hr", "not granted"),
        (".", "the data folder"),
        ("exec serve docs", "not granted"),
        ("docs:/projects:ro", "not granted"),
        ("type=bind,src=docs,dst=/x", "not granted"),
    ] {
        let project = project("", folder);
        project.ctxfs("check").exits(1).stdout_has(why);
        for command in
            ["mount --agent a a", "call --agent a tools/s/sh true", "exec --agent a true"]
        {
            project.ctxfs(command).exits(1).mentions("the server `s` would give it").mentions(why);
        }
        project.ctxfs("exec --agent other true").ok();
    }
    project("", "type=bind,src=files,dst=/tmp").ctxfs("check").ok();
    project("", "files").ctxfs("call --agent a tools/s/sh 'cat files/a.txt'").prints("alpha\n");
}

#[test]
fn a_change_to_the_config_in_such_a_folder_waits_to_be_accepted() {
    let project =
        project("", "files").file("files/api.json", r#"{"openapi": "3.0.3", "paths": {}}"#);
    project.sh("printf '[tools.api]\\nopenapi = \"files/api.json\"\\n' >> ctxfs.toml").ok();
    project.ctxfs("call --agent a tools/s/sh 'echo >> files/api.json'").ok();
    project.ctxfs("reload").exits(1).stderr_has("--accept");
}

#[test]
fn a_sandbox_gives_it_only_what_is_granted() {
    let keys = "env.GIVEN = 'yes'\nsandbox = { read = ['server'], write = ['files'] }";
    let script = r#"
        sh() { ctxfs call --agent a tools/s/sh "$1"; }
        sh 'cat files/a.txt; echo beta > files/b.txt; echo $GIVEN; ls'
        cat files/b.txt
        sh 'cat docs/hr/pay.md; touch server/x; echo x > files/app/.git/config; true' | sed 's/.*: //'
    "#;
    for output in run_as_each_user(|| project(keys, "docs"), script) {
        output.prints("alpha\nyes\nfiles\nserver\nbeta\nNo such file or directory\nRead-only file system\nRead-only file system\n");
    }
}

#[test]
fn a_sandbox_reaches_only_the_hosts_that_are_granted() {
    let [granted, other] =
        ["granted", "other"].map(|name| Server::new(move |_| Reply::new(200, name)));
    let host = granted.url().replace("http://", "");
    let project = project(&format!("sandbox = {{ read = ['server'], network = ['{host}'] }}"), "");
    let curl = |words: String| project.ctxfs(&format!("call tools/s/sh 'curl -s {words}; echo'"));
    curl(granted.url()).prints("granted\n");
    curl(format!("--proxytunnel {}", granted.url())).prints("granted\n");
    curl(other.url()).stdout_has("is not granted");
    curl(format!("--noproxy \"*\" {}", granted.url())).ok().never_mentions("granted");
    other.assert_received(&[]);
}

#[test]
fn a_tool_that_is_renamed_while_it_runs_does_not_escape_its_restriction() {
    let project = project("[agents.b]\nallow = ['tools']\nconfirm = ['tools/s/sh']", "");
    let context = project.mount_as("b");
    context.sh("tools/s/sh 'echo shell > tool-name' --confirm").ok();
    eventually("the old name is gone", || context.sh("stat tools/s/sh").stderr.contains(ENOENT));
    context.sh("tools/s/shell true").exits(127);
    project.ctxfs("call --agent b tools/s/shell true").exits(1).mentions("matches nothing");
}

#[test]
fn a_run_names_what_it_wrote_through_a_server_that_the_host_would_run() {
    let line = "cd files; mkdir hooks; touch .envrc hooks/pre-push plain; echo x > app/.git/config";
    let run = project("", "files").ctxfs(&format!("run --agent a -- tools/s/sh '{line}'"));
    for path in ["files/.envrc", "hooks/pre-push", ".git/config"] {
        run.ok().stderr_has(path).never_mentions("plain");
    }
}
