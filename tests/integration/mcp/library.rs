//! An MCP server's resources, templates and prompts.

use crate::support::errno::{EACCES, EIO};
use crate::support::mcp::{everything, received, recorded};
use crate::support::node::NodeServer;
use crate::support::{Project, REPOSITORY, eventually};

const TOKEN: &str = "swordfish-4471-tuna";
const WALKS: &str = "ls -lR . && find . && grep -ra . . && rg . .";

fn library(era: &str) -> Project {
    let script = format!("{REPOSITORY}/tests/tools/library_mcp.py");
    let source = recorded("lib", &["python3", &script, era]);
    let rest = "env = { TOKEN = '${TOKEN}' }\ntimeout = '2s'\n[agents.'*']\nallow = ['tools', 'knowledge']";
    Project::new(&(source + rest)).env("TOKEN", TOKEN)
}

/// Fails unless `condition`, a shell command, holds within a second.
fn soon(condition: &str) -> String {
    format!("timeout 1 bash -c 'until {condition}; do sleep 0.02; done'")
}

fn check_everything(config: &str) {
    let project = Project::new(config);
    let context = project.mount();
    let package = "target/test-tools/node_modules/@modelcontextprotocol/server-everything";
    let demo = "knowledge/everything/demo/resource";
    context.sh(&format!("diff -r {demo}/static/document {REPOSITORY}/{package}/dist/docs")).ok();
    context
        .sh("cat knowledge/everything/README.md")
        .stdout_has("- demo/resource/dynamic/text/{resourceId}: Plaintext")
        .stdout_has("- demo/resource/dynamic/blob/{resourceId}: Binary");
    context
        .sh(&format!("cat {demo}/dynamic/text/7 {demo}/dynamic/blob/8"))
        .stdout_has("Resource 7: This is a plaintext")
        .stdout_has("Resource 8: This is a base64 blob");
    context.sh(&format!("cat {demo}/dynamic/text/seven")).exits(1).no_stdout().stderr_has(EIO);

    let prompt = |line: &str| context.sh(&format!("tools/everything/prompts/{line}"));
    context.sh("jq -r .effect tools/everything/.schema/prompts/*").prints(&"read\n".repeat(4));
    prompt("simple-prompt").prints("This is a simple prompt without arguments.\n");
    prompt("args-prompt --city Oslo --state 007").prints("What's weather in Oslo, 007?\n");
    prompt("args-prompt").exits(2).stderr_has("city");
    prompt("completable-prompt --department Sales --name Eve").stdout_has("promote Eve");
    prompt("resource-prompt --resource-type Text --resource-id 3").stdout_has("Resource 3: This");
    prompt("resource-prompt --resource-type No --resource-id 3").exits(1).stderr_has("Invalid");
}

#[test]
fn all_of_the_reference_server_works_over_stdio() {
    check_everything(&everything());
}

#[test]
fn all_of_the_reference_server_works_over_http() {
    for transport in ["streamableHttp", "sse"] {
        let server = NodeServer::start("everything_http.cjs", &[transport]);
        check_everything(&format!("[tools.everything]\nmcp = '{}'", server.address));
    }
}

#[test]
fn contents_arrive_whole_whatever_their_uris() {
    let project = library("legacy");
    let context = project.mount();
    let sh = |line: &str| context.sh(&format!("cd knowledge/lib; {line}"));
    sh("stat -c %s lib/note; cat lib/note; stat -c %s lib/note")
        .prints("67108864\none\r\nno end11\n");
    sh("python3 -c 'assert open(\"lib/blob\", \"rb\").read() == bytes(range(256))'").ok();
    sh("cat lib/parts").prints("==> lib://parts/a <==\na\n==> lib://parts/b <==\nb");
    sh("grep -rh '^I am' odd README~*.md | sort -u | wc -l").prints("9\n");
    sh("cat 'odd/a b' odd/t/_self").prints("I am odd://a%20b\nI am odd://t\n");
    sh("echo x > lib/note").exits(1).stderr_has(EACCES);
}

#[test]
fn templates_resolve_only_when_a_file_is_opened() {
    let project = library("legacy");
    let context = project.mount();
    let sh = |line: &str| context.sh(&format!("cd knowledge/lib; {line}"));
    sh("ls -lR . && stat rows/pets/1 && rg --files . && find rows file -type f").ok();
    for probe in ["rows/.git", "rows/pets/.ignore", "file/a/.env", "file/%2E%2E", "nothing"] {
        sh(&format!("cat {probe}")).exits(1).stderr_has("No such file");
    }
    assert_eq!(received(&project, "lib", "resources/read"), 0);
    sh("cat 'rows/my pets/a%2Fb?fields=id'").prints("rows://my%20pets/a%2Fb?fields=id");
    sh("cat file/src/main.rs").prints("file:///src/main.rs");
    sh("cat file/v1%2E2/Makefile/_self").prints("file:///v1.2/Makefile");
    sh("cat db/*/pets").prints("let in");
    sh("cat rows/pets/0").exits(1).stderr_has("No such file");
    context.sh("cat state/errors.log").stdout_has("no such thing").never_mentions(TOKEN);
}

#[test]
fn walks_survive_failing_resources_and_show_no_secret() {
    let project = library("legacy");
    let context = project.mount();
    context
        .sh(WALKS)
        .exits(2)
        .stderr_has("lib/broken: Input/output error")
        .stderr_has("lib/silent: Input/output error")
        .stdout_has("/key:it is ")
        .never_mentions(TOKEN);
    assert_eq!(received(&project, "lib", "tools/call"), 0);
}

#[test]
fn walks_survive_a_dead_server() {
    let project = library("legacy");
    project.mount_as("first").sh("cat knowledge/lib/lib/note").ok();
    let project = project.file("dead", "");
    let context = project.mount_as("second");
    context.sh(WALKS).exits(2).stderr_has("Input/output error").stdout_has("README.md:");
    context.sh("cat state/errors.log").stdout_has("out of order");
    context.sh("cat knowledge/lib/rows/pets/1").exits(1).stderr_has("Input/output error");
}

#[test]
fn a_link_is_readable_by_its_agent_through_its_own_instance() {
    let project = library("legacy");
    let first = project.mount_as("first");
    let second = project.mount_as("second");
    let follow = "cat \"$(tools/lib/link | grep -o '[^ ]*knowledge/lib/lib/pid')\"";
    let pid = first.sh(follow).json();
    second.sh("cat knowledge/lib/lib/pid").exits(1).stderr_has("No such file");
    assert_ne!(second.sh(follow).json(), pid);
    first.sh("ls knowledge/lib/lib").ok().never_mentions("pid");
}

#[test]
fn changes_show_within_a_second_in_both_eras() {
    for (era, method) in [("legacy", "resources/subscribe"), ("stateless", "subscriptions/listen")]
    {
        let project = library(era);
        let context = project.mount();
        context.sh("cat knowledge/lib/lib/note; ls knowledge/lib/lib").stdout_has("no end");
        eventually("it has subscribed", || received(&project, "lib", method) > 0);
        context.sh(r#"tools/lib/write --json '{"uri":"lib://note","text":"two"}'"#).ok();
        context.sh(&soon("[ $(stat -c %s knowledge/lib/lib/note) = 3 ]")).ok();
        context.sh("cat knowledge/lib/lib/note").prints("two");
        context.sh(r#"tools/lib/write --json '{"uri":"lib://fresh","text":"new"}'"#).ok();
        context.sh(&soon("ls knowledge/lib/lib | grep -q fresh")).ok();
        context.sh("cat knowledge/lib/lib/fresh").prints("new");
    }
}
