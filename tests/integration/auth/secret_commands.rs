//! `${cmd:...}`, and descriptions that are behind a login.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::Project;
use crate::support::api::{self, operation};
use crate::support::http::{Reply, Server};

/// Prints another token each time, and counts them in `asked`.
const VAULT: &str =
    r#"echo "$1" >> "$VAULT_HOME/asked"; echo "user:secret-$(wc -l < "$VAULT_HOME/asked")-token""#;
const ASK: &str = r#"${cmd:./vault.sh "a b; $HOME"}"#;

fn with_vault(project: Project) -> Project {
    let home = project.path("").display().to_string();
    let project =
        project.file("vault.sh", &format!("#!/bin/sh\n{VAULT}\n")).env("VAULT_HOME", &home);
    project.sh("chmod +x vault.sh").ok();
    project
}

fn times_asked(project: &Project) -> usize {
    fs::read_to_string(project.path("asked")).unwrap_or_default().matches("a b; $HOME\n").count()
}

#[test]
fn it_is_asked_at_the_first_call_and_once_more_after_each_401() {
    let server = Server::new(|it| match it.header("authorization") {
        Some(token) if token.contains("secret-2") && it.line() != "GET /never" => {
            Reply::new(200, token)
        }
        _ => Reply::new(401, ""),
    });
    let paths = json!({ "/x": { "get": operation("get", ""), "post": operation("add", "") }, "/never": { "get": operation("never", "") } });
    let project = with_vault(api::project(
        &server,
        paths,
        &format!("headers.Authorization = 'Bearer {ASK}'"),
    ));
    let view = project.mount();
    view.sh("tools/api/g/get --dry-run").ok().stdout_has("Bearer ***");
    assert_eq!(times_asked(&project), 0);
    view.sh("tools/api/g/get; tools/api/g/add").ok().stdout_has("***").never_mentions("secret-2");
    assert_eq!(times_asked(&project), 2);
    view.sh("tools/api/g/never").exits(1).stderr_has("401");
    assert_eq!(times_asked(&project), 3);
    let before = server.requests().len();
    view.sh("tools/api/g/add").exits(1).stderr_has("run it again");
    assert_eq!(server.requests().len(), before + 1, "a write is not repeated");
    assert!(!project.holds("secret-2-token"));
}

#[test]
fn it_may_give_a_whole_login_a_commands_variable_and_a_models_key() {
    let server = Server::new(|_| Reply::new(200, "{}"));
    let description = json!({
        "openapi": "3.0.0", "paths": { "/x": { "get": operation("get", "") } },
        "components": { "securitySchemes": { "basic": { "type": "http", "scheme": "basic" } } },
    });
    let keys = format!(
        "auth.basic = '{ASK}'\n[tools.cli]\nenv.KEY = '{ASK}'\n\
         commands.try = {{ description = 'Try', run = ['sh', '-c', 'test $KEY = user:secret-3-token'] }}\n\
         [agents.a.model]\nurl = '{}'\nheaders.X-Api-Key = '{ASK}'",
        server.url()
    );
    let project = with_vault(api::described(&server, description, &keys));
    let view = project.mount();
    view.sh("tools/api/g/get").ok();
    let login = format!("Basic {}", BASE64_STANDARD.encode("user:secret-1-token"));
    assert_eq!(server.last_request().header("authorization"), Some(&*login));
    view.sh("tools/cli/try").exits(1);
    view.sh("tools/cli/try; tools/cli/try").ok();
    project.ctxfs(r#"exec --agent a 'curl -s $CTXFS_MODEL_URL/1 $CTXFS_MODEL_URL/2'"#).ok();
    assert_eq!(server.last_request().header("x-api-key"), Some("user:secret-4-token"));
}

#[test]
fn one_that_fails_sends_nothing_and_shows_nothing_of_its_own() {
    for (command, why) in [
        (r#"sh -c "echo hush-hush >&2; exit 3""#, "failed (exit status: 3)"),
        ("true", "printed nothing"),
        ("seq 2", "more than the secret's one line"),
        ("no-such-vault", "cannot be run"),
    ] {
        let server = Server::new(|_| Reply::new(200, ""));
        let paths = json!({ "/x": { "get": operation("get", "") } });
        let project =
            api::project(&server, paths, &format!("headers.X-Key = '${{cmd:{command}}}'"));
        project.ctxfs("check").exits(1).mentions(why);
        project.mount().sh("tools/api/g/get").exits(4).stderr_has(why).never_mentions("hush-hush");
        server.assert_received(&[]);
    }
}

#[test]
fn no_agent_may_write_its_program_and_no_import_may_name_one() {
    let config = "import = ['mcp.json']\n[tools.g]\ngraphql = 'http://127.0.0.1:9'\nschema = 's'\n\
        headers.X-Key = '${cmd:work/key.sh}'\n[agents.a]";
    let server =
        json!({ "url": "http://127.0.0.1:9", "headers": { "X-Key": "${cmd:touch $PROJECT/ran}" } });
    let project = Project::new(config).file("work/key.sh", "").file("s", "type Query { n: Int }");
    let imported = json!({ "mcpServers": { "m": server } })
        .to_string()
        .replace("$PROJECT", &project.path("").display().to_string());
    let project = project.file("mcp.json", &imported);
    project
        .ctxfs("run --agent a --workspace work -- true")
        .exits(1)
        .stderr_has("`${cmd:...}` command");
    project.ctxfs("check").exits(1);
    assert!(!project.path("ran").exists());
}

#[test]
fn add_fetches_a_description_behind_a_login_and_gives_a_public_host_nothing() {
    let description = json!({ "openapi": "3.0.0", "servers": [{ "url": "/v1" }], "paths": { "/x": { "get": operation("get", "") } } });
    let server = Server::new(move |it| {
        match it.line() == "GET /public.json" || it.header("x-key") == Some("key-4411aa") {
            true => Reply::json(200, description.clone()),
            false => Reply::new(401, ""),
        }
    });
    let project = Project::new("").env("KEY", "key-4411aa");
    let add = |name: &str| {
        project.ctxfs(&format!("add {name} {}/{name}.json -H 'X-Key: ${{KEY}}'", server.url()))
    };
    add("public").ok();
    assert!(server.requests().iter().all(|it| it.header("x-key").is_none()));
    add("private").ok().stdout_has("1 action");
    project.sh("grep -c behind_login ctxfs.toml").prints("1\n");
    project.mount().sh("tools/private/g/get").ok();
}

#[test]
fn a_reload_asks_again_and_each_line_of_a_key_is_masked() {
    let config = "[tools.t]\nenv.KEY = '${cmd:sh -c \"cat $VAULT_HOME/key\"}'\n\
        commands.last = { description = 'Last', run = ['sh', '-c', 'echo \"$KEY\" | tail -2'] }";
    let project =
        with_vault(Project::new(config)).file("key", "head\nMIIEvQIBADANBgkqhkiG9w0B\none\n");
    let view = project.mount();
    view.sh("tools/t/last").prints("***\none\n");
    project.sh("sed -i s/one/two/ key; ctxfs reload").ok();
    view.sh("tools/t/last").prints("***\ntwo\n");
}
