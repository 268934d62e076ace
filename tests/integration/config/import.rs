//! `import` and `init`: other clients' configs, with real servers and a private home folder.

use serde_json::{Value, json};

use crate::support::http::{Reply, Server};
use crate::support::{Project, REPOSITORY};

const TOKEN: &str = "token-from-the-shell";
/// The server's variable `SEEN`.
const SEEN: &str = "tools/*/get-env | jq -r .SEEN";

fn server() -> String {
    format!("{REPOSITORY}/target/test-tools/node_modules/.bin/mcp-server-everything")
}

/// The real server, with `more` keys.
fn entry(mut more: Value) -> Value {
    more["command"] = server().into();
    more
}

fn servers(entries: Value) -> String {
    json!({ "mcpServers": entries, "theme": "dark" }).to_string()
}

fn at_home(config: &str) -> Project {
    let project = Project::new(config).file("home/.keep", "").env("IMPORT_TOKEN", TOKEN);
    let home = project.path("home").display().to_string();
    let moved = ["XDG_CONFIG_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"];
    moved.iter().fold(project.env("HOME", &home), |project, name| project.env(name, ""))
}

fn importing(path: &str, text: &str) -> Project {
    at_home(&format!("import = [{path:?}]")).file(&path.replace('~', "home"), text)
}

#[test]
fn claude_code_expands_defaults_and_keeps_its_denials() {
    let env = json!({ "SEEN": "${IMPORT_TOKEN} ${IMPORT_UNSET:-fallback} $IMPORT_TOKEN" });
    let text = servers(json!({ "com.example/server": entry(json!({ "env": env })), "off": {} }));
    let settings = json!({
        "disabledMcpjsonServers": ["off"],
        "permissions": { "deny": ["mcp__com_example_server__echo"] },
    });
    let project =
        importing(".mcp.json", &text).file(".claude/settings.local.json", &settings.to_string());
    let context = project.mount();
    context.sh(SEEN).prints("*** fallback $IMPORT_TOKEN\n");
    context.sh("cd tools/com.example-server; test ! -e echo; test ! -e ../off").ok();
}

#[test]
fn a_folder_in_a_variable_is_no_secret() {
    let one = entry(json!({ "env": { "SEEN": "${NOTES_DIR} ${HOOK} ${SIGNED}" } }));
    let project = importing(".mcp.json", &servers(json!({ "one": one })))
        .env("NOTES_DIR", "/srv/team/notes")
        .env("HOOK", "/services/T000/B000")
        .env("SIGNED", "/services/T000/B000/q8Zr4XvK2mLw9TnB7cYd3HsF");
    project.mount().sh(SEEN).prints("/srv/team/notes /services/T000/B000 ***\n");
}

#[test]
fn claude_codes_user_file_gives_this_projects_servers() {
    let project = at_home("import = ['~/.claude.json']");
    let own = json!({
        "mcpServers": { "one": entry(json!({ "env": { "SEEN": "local" } })) },
        "disabledMcpServers": ["off"],
    });
    let root = json!({
        "mcpServers": { "one": entry(json!({})), "off": entry(json!({})) },
        "projects": {
            project.path("").to_str().unwrap().trim_end_matches('/'): own,
            "/elsewhere": { "mcpServers": { "other": entry(json!({})) } },
        },
    });
    let project = project.file("home/.claude.json", &root.to_string());
    project.mount().sh(SEEN).prints("local\n");
}

#[test]
fn claude_desktop_expands_nothing_and_its_literal_keys_are_secret() {
    let env = json!({
        "SEEN": "${IMPORT_TOKEN} $${x}",
        "API_KEY": "literal-key",
        "HEADERS": r#"{"Authorization": "Bearer nested-key"}"#,
    });
    let text = servers(json!({ "one": entry(json!({ "env": env })) }));
    let project = importing("~/.config/Claude/claude_desktop_config.json", &text);
    let context = project.mount();
    context.sh(SEEN).prints("${IMPORT_TOKEN} $${x}\n");
    context.sh("tools/one/get-env").ok().never_mentions("literal-key").never_mentions("nested-key");
}

#[test]
fn cursor_knows_its_workspace_and_env_file() {
    let env = json!({ "SEEN": "${workspaceFolderBasename}${/}${env:IMPORT_TOKEN}" });
    let one = entry(json!({ "env": env, "envFile": "${workspaceFolder}/.env" }));
    let project = importing("app/.cursor/mcp.json", &servers(json!({ "one": one })))
        .file("app/.env", "SEEN=overruled\r\nMODE=quick\r\nDB_PASSWORD='from a file'\r\n");
    let shown = "tools/one/get-env | jq -r '.SEEN, .MODE, .DB_PASSWORD'";
    project.mount().sh(shown).prints("app/***\nquick\n***\n");
}

#[test]
fn vs_code_takes_comments_and_inputs() {
    let env = json!({ "SEEN": "${input:api-key} ${input:region}", "PORT": 80, "NONE": null });
    let one = entry(json!({ "type": "stdio", "env": env }));
    let inputs = r#""inputs": [{ "id": "region", "default": "eu" },]"#;
    let text =
        format!("\u{feff}{{ // mine\r\n{inputs}, /* */ \"servers\": {{ \"one\": {one}, }} }}");
    let project = importing(".vscode/mcp.json", &text);
    project.ctxfs("check").exits(1).stdout_has("export it as CTXFS_INPUT_API_KEY");
    project.env("CTXFS_INPUT_API_KEY", "typed-key").mount().sh(SEEN).prints("*** eu\n");
}

#[test]
fn codex_forwards_variables_and_filters_tools() {
    let text = format!(
        "model = 'any'\n[mcp_servers.off]\nenabled = false\n[mcp_servers.one]\ncommand = {:?}\n\
         env_vars = ['IMPORT_UNSET', {{ name = 'SEEN' }}]\ntool_timeout_sec = 20.5\n\
         enabled_tools = ['get-env', 'echo', 'get-sum']\ndisabled_tools = ['echo']",
        server()
    );
    let project = importing("~/.codex/config.toml", &text).env("SEEN", "forwarded");
    let context = project.mount();
    context.sh(SEEN).prints("forwarded\n");
    context.sh("ls tools/one | xargs").prints("README.md get-env get-sum\n");
}

#[test]
fn gemini_has_bare_variables_a_folder_and_a_timeout() {
    let one = json!({
        "command": "bash",
        "args": ["-c", r#"SEEN="$1 `basename \`pwd\``" exec "$0""#, server(), "$IMPORT_TOKEN/${FROM_FILE}"],
        "cwd": "sub",
        "timeout": 1500,
        "excludeTools": ["echo"],
    });
    let root = json!({ "mcp": { "excluded": ["off"] }, "mcpServers": { "one": one, "off": {} } });
    let project = importing(".gemini/settings.json", &root.to_string())
        .file(".env", "FROM_FILE=abc")
        .file("sub/.keep", "");
    let context = project.mount();
    context.sh(SEEN).prints("***/abc sub\n");
    context.sh("test ! -e tools/one/echo; test ! -e tools/off").ok();
    context
        .sh("tools/one/trigger-long-running-operation --duration 5")
        .exits(4)
        .stderr_has("after 1.5s");
}

#[test]
fn remote_servers_get_their_transport_and_headers() {
    let remote = Server::new(|_| Reply::new(400, format!("refused {TOKEN}")));
    let url = remote.url();
    let header = |value: &str| json!({ "Authorization": format!("Bearer {value}") });
    let claude = json!({ "a": {
        "type": "sse", "url": format!("{url}/a"), "headers": header("${IMPORT_TOKEN}"),
    }});
    let gemini =
        json!({ "b": { "httpUrl": format!("{url}/b"), "headers": header("$IMPORT_TOKEN") }});
    let codex = format!(
        "[mcp_servers.c]\nurl = '{url}/c'\nbearer_token_env_var = 'IMPORT_TOKEN'\n\
         http_headers = {{ X-Fixed = '1' }}\nenv_http_headers = {{ X-Unset = 'IMPORT_UNSET' }}"
    );
    let project =
        at_home("import = ['.mcp.json', { path = 'g.json', client = 'gemini' }, 'c.toml']")
            .file(".mcp.json", &servers(claude))
            .file("g.json", &servers(gemini))
            .file("c.toml", &codex);
    project.ctxfs("check").exits(1).never_mentions(TOKEN);
    let requests = remote.requests();
    let first = |path| requests.iter().find(|request| request.line().contains(path)).unwrap();
    for (method, path) in [("GET", " /a"), ("POST", " /b"), ("POST", " /c")] {
        assert!(first(path).line().starts_with(method), "{path}");
        assert_eq!(first(path).header("authorization"), Some(&*format!("Bearer {TOKEN}")));
    }
    assert_eq!(["x-fixed", "x-unset"].map(|name| first(" /c").header(name)), [Some("1"), None]);
}

#[test]
fn a_broken_entry_fails_alone_and_the_first_of_a_name_wins() {
    let first = servers(json!({
        "good": entry(json!({})),
        "own": 1,
        "empty": 1,
        "words": { "command": "x", "args": "a b" },
        "unset": { "command": "${IMPORT_UNSET}" },
    }));
    let project = at_home("import = ['a.json', 'b.json']\n[tools.own]\nmcp = ['./own-program']")
        .file("a.json", &first)
        .file("b.json", &servers(json!({ "good": 1 })));
    project
        .ctxfs("check")
        .exits(1)
        .stdout_has("own-program")
        .stdout_has("a.json: server \"empty\": add its `command` or `url`")
        .stdout_has("`args` must be a list")
        .stdout_has("IMPORT_UNSET is not set; export it")
        .stdout_has("4 errors");
    project.mount().sh("tools/good/echo --message hi").prints("Echo: hi\n");
}

#[test]
fn a_file_that_cannot_be_parsed_is_named_with_its_line() {
    let project = importing(".mcp.json", "{\n\"mcpServers\": ]}");
    project.ctxfs("check").exits(1).stderr_has(".mcp.json:2: invalid JSON");
}

fn before_init() -> Project {
    let near = json!({ "ne\u{1b}[2Jar": {
        "command": "touch",
        "args": ["started", "--api-key", "abc", "pg://me:hunter2@db/x"],
        "env": { "TOKEN": "literal-key", "KEY": "${IMPORT_TOKEN}" },
    }});
    let far = "[mcp_servers.far]\nurl = 'http://127.0.0.1:1/mcp?token=xyz'";
    let project =
        at_home("").file(".mcp.json", &servers(near)).file("home/.codex/config.toml", far);
    project.sh("rm ctxfs.toml").ok();
    project
}

#[test]
fn init_shows_commands_but_starts_and_imports_nothing_unasked() {
    let project = before_init();
    project.ctxfs("check").exits(1).stderr_has("ctxfs init");
    let near =
        r"ne\u{1b}[2Jar: KEY=$IMPORT_TOKEN TOKEN=*** touch started --api-key *** pg://me:***@db/x";
    project.ctxfs("init").ok().stdout_has(near).stdout_has("/mcp?token=***");
    project.ctxfs("check").ok().stdout_has("0 sources");
    project.ctxfs("init --yes").exits(1).stderr_has("exists");
    project.sh("grep -c '^  # ' ctxfs.toml; ! test -e started").prints("2\n");
}

#[test]
fn init_imports_what_is_agreed_to() {
    let project = before_init();
    let imported = "grep '^  \"' ctxfs.toml | xargs; rm ctxfs.toml; ! test -e started";
    project.ctxfs("init --yes").ok();
    project.sh(imported).prints(".mcp.json, ~/.codex/config.toml,\n");
    project.sh(r"printf '\ny\n' | script -qec 'ctxfs init' /dev/null").ok();
    project.sh(imported).prints("~/.codex/config.toml,\n");
}
