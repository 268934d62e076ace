//! `init` and `add`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::http::{ClosedPort, Reply, Request, Server};
use crate::support::mcp::FAULTY_SERVER;
use crate::support::node::NodeServer;
use crate::support::petstore::{DESCRIPTION, GET_PET, TOKEN};
use crate::support::{Project, REPOSITORY};

const SERVERS: &str = "servers:\n  - url: http://127.0.0.1\n";
const BEARER: &str = "--header 'Authorization: Bearer ${TOKEN}'";

/// It has no config, and its home is empty.
fn empty_folder() -> Project {
    let project = Project::new("");
    project.sh("rm ctxfs.toml; mkdir home").ok();
    let home = project.path("home");
    project.env("HOME", home.to_str().unwrap()).env("TOKEN", TOKEN)
}

fn config(project: &Project) -> String {
    fs::read_to_string(project.path("ctxfs.toml")).unwrap()
}

/// Serves the description at /docs/spec, with `servers` in place of its own.
fn petstore(servers: &str) -> Server {
    let description = DESCRIPTION.replace(SERVERS, servers);
    assert_ne!(description, DESCRIPTION);
    Server::new(move |request| match request.line() {
        "GET /docs/spec" => Reply::new(200, description.clone()),
        line if line.ends_with("/pets/1") => Reply::json(200, json!({ "asked": line })),
        _ => Reply::new(404, ""),
    })
}

/// `arguments` fail with `why`, and leave nothing behind.
#[track_caller]
fn assert_refused(project: &Project, arguments: &str, why: &str) {
    let before = config(project);
    project
        .ctxfs(&format!("add {arguments}"))
        .exits(1)
        .no_stdout()
        .stderr_has(why)
        .never_mentions(TOKEN);
    assert_eq!(config(project), before);
    project.sh("find . -name '.tmp*' -o -name 'add.*'").prints("");
}

#[test]
fn init_add_and_run_work_in_an_empty_folder() {
    for (servers, asked) in [("", "GET /pets/1"), ("servers: [{url: /v2}]\n", "GET /v2/pets/1")] {
        let project = empty_folder();
        let api = petstore(servers);
        project.ctxfs("init").ok().stdout_has("ctxfs add");
        let added = project.ctxfs(&format!("add petstore {}/docs/spec", api.url()));
        added
            .ok()
            .no_stderr()
            .stdout_has("an OpenAPI description with 5 actions")
            .stdout_has("ctxfs run");
        assert!(api.requests().iter().all(|request| request.line() == "GET /docs/spec"));
        assert_eq!(
            project.sh(&format!("echo '{GET_PET} --pet-id 1' | ctxfs run")).json()["asked"],
            asked
        );
    }
}

#[test]
fn a_new_config_names_its_schema_for_editors() {
    for first in ["init", "add home home"] {
        let project = empty_folder();
        project.ctxfs(first).ok();
        assert!(config(&project).starts_with("#:schema ./ctxfs.schema.json\n"));
        let shipped = format!("{REPOSITORY}/schemas/config.schema.json");
        project
            .sh(&format!("cmp ctxfs.schema.json {shipped}; ctxfs schema | cmp - {shipped}"))
            .ok();
        project.ctxfs("check").ok();
    }
}

#[test]
fn mcp_servers_are_told_by_their_answers() {
    let python = format!("{REPOSITORY}/target/test-tools/python/bin/python");
    let script = format!("{REPOSITORY}/tests/tools/stateless_mcp.py");
    let servers = [
        NodeServer::start("everything_http.cjs", &["streamableHttp"]),
        NodeServer::start("everything_http.cjs", &["sse"]),
        NodeServer::run(Command::new(python).args([&script, "http"])),
    ];
    let project = empty_folder();
    for (number, server) in servers.iter().enumerate() {
        let added = project.ctxfs(&format!("add s{number} {}", server.address));
        added.ok().stdout_has("an MCP server with");
    }
    project.ctxfs("call tools/s1/echo --message hi").prints("Echo: hi\n");
}

#[test]
fn a_graphql_endpoint_gets_its_header_and_the_config_only_the_variable() {
    let project = empty_folder().env("KEY", "key-5f0c1e7a9b3d");
    let server = NodeServer::start("graphql_server.cjs", &[project.path("log").to_str().unwrap()]);
    let url = format!("http://127.0.0.1:{}/graphql", server.address);
    let added = project.ctxfs(&format!("add t {url} -H 'Authorization: ${{KEY}}'"));
    added.ok().stdout_has("a GraphQL endpoint with").never_mentions("warning");
    let table =
        format!("[tools.t]\ngraphql = \"{url}\"\nheaders = {{ Authorization = \"${{KEY}}\" }}\n");
    assert!(config(&project).ends_with(&table), "{}", config(&project));
    project.ctxfs("call tools/t/query/echo --number 7").prints("7\n");
    assert_refused(&project, &format!("other {url}"), "HTTP 401");
}

/// Speaks only by POST, only with the token, and at any path.
fn guarded(answer: fn(Value) -> Reply) -> Server {
    Server::new(move |request| match request.header("authorization") {
        _ if request.line().starts_with("GET ") => Reply::new(405, ""),
        Some(token) if token.ends_with(TOKEN) => answer(request.json()),
        _ => Reply::new(401, ""),
    })
}

#[test]
fn an_endpoint_with_no_telling_name_is_asked() {
    let graphql = guarded(|_| Reply::json(200, json!({ "data": { "__typename": "Query" } })));
    let mcp = guarded(|message| {
        let result = match message["method"].as_str() {
            Some(_) if message["id"].is_null() => return Reply::new(202, ""),
            Some("initialize") => json!({ "protocolVersion": "2025-11-25",
                "capabilities": { "tools": {} }, "serverInfo": { "name": "m", "version": "1" } }),
            Some("tools/list") => json!({ "tools": [{ "name": "t", "inputSchema": {} }] }),
            Some("ping") => json!({}),
            _ => return Reply::new(400, ""),
        };
        Reply::json(200, json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
    });
    let project = Project::new("").env("TOKEN", TOKEN).file("s.graphql", "type Query { a: Int }");
    assert_refused(
        &project,
        &format!("m {}/v1", mcp.url()),
        "--header, or say what it is with --kind",
    );
    let added = project.ctxfs(&format!("add m {}/v1 {BEARER}", mcp.url()));
    added.ok().stdout_has("an MCP server with 1 action");
    let wrong = format!("n {}/v1 --kind mcp -H 'X-Api-Key: ${{TOKEN}}'", mcp.url());
    assert_refused(&project, &wrong, "refused the credentials");

    let endpoint = format!("g {}/v1 {BEARER}", graphql.url());
    assert_refused(&project, &endpoint, "taken for a GraphQL endpoint");
    project.ctxfs(&format!("add {endpoint} --schema s.graphql")).ok().stdout_has("1 action");
}

#[test]
fn an_mcp_server_that_wants_oauth_is_added_with_the_way_to_sign_in() {
    let challenge = |request: &Request| match request.line() {
        "GET /.well-known/oauth-protected-resource/b" => {
            Reply::json(200, json!({ "resource": "b" }))
        }
        line if line.ends_with(" /a") => {
            Reply::new(401, "").header("WWW-Authenticate", r#"Bearer resource_metadata="/m""#)
        }
        _ => Reply::new(401, ""),
    };
    let server = Server::new(challenge);
    let project = Project::new("");
    for name in ["a", "b", "mcp"] {
        let added = project.ctxfs(&format!("add {name} {}/{name}", server.url()));
        added.ok().stdout_has("an MCP server").stdout_has(&format!("`ctxfs login {name}`"));
    }
}

#[test]
fn a_token_is_tried_before_a_call_for_oauth_is_taken_for_mcp() {
    let server = Server::new(|request: &Request| match request.header("authorization") {
        None => Reply::new(401, "").header("WWW-Authenticate", r#"Bearer resource_metadata="/m""#),
        Some(_) => Reply::json(200, json!({ "data": { "__typename": "Query" } })),
    });
    let project = Project::new("").env("TOKEN", TOKEN);
    assert_refused(&project, &format!("g {}/api {BEARER}", server.url()), "taken for a GraphQL");
}

#[test]
fn slips_on_the_command_line_are_named() {
    let project = Project::new("").file("server", "#!/bin/sh\n");
    assert_refused(&project, "s server", "put `--` before it");
    assert_refused(&project, "s file:///spec.json", "by its path");
    assert_refused(&project, "s ftp://127.0.0.1/spec", "not added: expected an http");
    assert_refused(&project, "s http://127.0.0.1/mcp -H 'A: 1' -H 'a: 2'", "twice");
    project.ctxfs("add s --no-check -- cat '${URL}'").ok().stdout_has("change `$${` to `${`");
}

#[test]
fn probing_posts_to_no_resource_and_gives_a_descriptions_host_no_credential() {
    let host = petstore("");
    let project = Project::new("").env("TOKEN", TOKEN);
    assert_refused(
        &project,
        &format!("p {}/pets/1 {BEARER}", host.url()),
        "not an OpenAPI description",
    );
    assert_refused(&project, &format!("p {}/typo.json {BEARER}", host.url()), "404");
    project.ctxfs(&format!("add p {}/docs/spec {BEARER}", host.url())).ok();
    assert!(host.requests().iter().all(|request| request.line().starts_with("GET ")));
    assert_refused(
        &project,
        &format!("q {}/typo {BEARER}", host.url()),
        "HTTP 404 Not Found; check the URL",
    );
    assert!(host.requests().iter().all(|request| !request.head.contains(TOKEN)));
}

#[test]
fn paths_hold_from_the_config_and_stay_literal() {
    let project = Project::new("")
        .file("work/pets.yaml", DESCRIPTION)
        .file("work/server.py", FAULTY_SERVER)
        .file("work/my ${docs} é/a.md", "A.\n")
        .file("conf/ctxfs.toml", "");
    let api = crate::support::petstore::api();
    let lines = format!(
        r#"export CTXFS_CONFIG=$PROJECT/conf/ctxfs.toml; cd work
        ctxfs add docs 'my ${{docs}} é/'
        ctxfs add petstore pets.yaml --base-url {} --auth 'bearer=${{HOME}}'
        ctxfs add py -e HOME -e 'A=b=c' -- python3 server.py '${{x}}'
        ctxfs add here "$PROJECT/conf"
        cd /; ctxfs check; ctxfs cat knowledge/docs/a.md; ctxfs call {GET_PET} --pet-id 1"#,
        api.url()
    );
    project.sh(&lines).ok().stdout_has("0 errors").stdout_has("\nA.\n").stdout_has("Biscuit");
    let expected = r#"[knowledge.docs]
dir = "../work/my $${docs} é"

[tools.petstore]
openapi = "../work/pets.yaml"
base_url = "URL"
auth = { bearer = "${HOME}" }

[tools.py]
mcp = ["python3", "server.py", "$${x}"]
env = { HOME = "${HOME}", A = "b=c" }
cwd = "../work"

[knowledge.here]
dir = "."
"#;
    project.sh("cat conf/ctxfs.toml").prints(&expected.replace("URL", &api.url()));
}

#[test]
fn the_config_keeps_its_bytes_its_mode_and_its_symlink() {
    let before = "# Mine, café.\r\npad_ttl   =   '1h' # short\r\n";
    let after = format!("{before}\r\n[knowledge.d]\r\ndir = \"d\"\r\n");
    let forms: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for saved in forms {
        let project = Project::new("").file("d/a.md", "");
        fs::write(project.path("real.toml"), saved(before)).unwrap();
        project.sh("chmod 640 real.toml; ln -sf real.toml ctxfs.toml; ctxfs add d d").ok();
        assert_eq!(fs::read(project.path("real.toml")).unwrap(), saved(&after));
        project.sh("test -L ctxfs.toml; stat -c %a real.toml").prints("640\n");
    }
}

#[test]
fn adds_at_the_same_time_all_count() {
    let project = empty_folder();
    project
        .sh("seq 8 | xargs -P 8 -I N ctxfs add dN home; ctxfs check")
        .ok()
        .stdout_has("8 sources");
}

#[test]
fn an_error_leaves_the_config_as_it_was() {
    let project = Project::new("import = ['.mcp.json']\nknowledge.docs.dir = 'docs'")
        .file(".mcp.json", r#"{"mcpServers": {"imported": {"command": "true"}}}"#)
        .file("docs/a.graphql", "type Query { a: Int }");
    let port = ClosedPort::new();
    let closed = port.url();
    let secret = format!("-H {TOKEN}");
    for (arguments, why) in [
        ("docs docs", "already has a source of that name"),
        ("imported docs", "already has a source of that name"),
        ("ctx docs", "ctxfs itself uses this name"),
        ("'a/b\"]' docs", "cannot be a name"),
        ("a example.test/spec", "a URL starts with https://"),
        ("a .mcp.json", "not an OpenAPI description"),
        ("a docs/a.graphql", "--schema"),
        ("a docs -H 'A: b'", "is a folder"),
        ("a data", "data folder"),
        ("a ftp://127.0.0.1/a", "expected an http:// or https:// URL"),
        (&format!("a {closed}/a"), "no answer from"),
        (&format!("a {closed}/a {secret}"), "--header takes 'NAME:VALUE'"),
        (
            &format!("a {closed}/a -H 'A: ${{UNSET}}'"),
            "added: tools.a.headers.A: the variable UNSET",
        ),
        (&format!("a {closed}/a --no-check"), "--kind"),
        ("a -- no-such-program", "no-such-program"),
        ("a -- sh -c 'echo needs a key >&2'", "needs a key"),
    ] {
        assert_refused(&project, arguments, why);
    }
    project.ctxfs("add a").exits(2);
    project.ctxfs("add a docs -- true").exits(2);
    project.sh("echo ' oops' >> ctxfs.toml").ok();
    assert_refused(&project, "a docs", "ctxfs.toml:2: invalid TOML");
}

#[test]
fn a_source_can_be_added_unloaded_and_a_written_credential_is_pointed_out() {
    let server = Server::script([]);
    let project = Project::new("[agents.a]");
    let flags = format!("--kind mcp --no-check -H 'Authorization: Bearer {TOKEN}'");
    let added = project.ctxfs(&format!("add m {} {flags}", server.url()));
    added.ok().stdout_has("credential written out").stdout_has("`allow`").never_mentions(TOKEN);
    added.stdout_has("ctxfs check");
    server.assert_received(&[]);
}

/// Its config is in `ws`, where an agent has run `line`.
fn after_an_agent(line: &str) -> Project {
    let project = Project::new("")
        .file("ws/ctxfs.toml", "[agents.a]\n")
        .file("docs/a.md", "A.\n")
        .file("server.py", FAULTY_SERVER)
        .file("ws/pets.yaml", DESCRIPTION)
        .env("CTXFS_CONFIG", "ws/ctxfs.toml");
    project.ctxfs(&format!("run --agent a --workspace ws -- bash -ec '{line}'")).ok();
    project
}

#[test]
fn add_does_not_accept_what_an_agent_wrote_in_the_config() {
    let project = after_an_agent(r#"echo "read = [\"knowledge\"]" >> /workspace/ctxfs.toml"#);
    project.ctxfs("add docs docs").exits(1).stderr_has("`ctxfs reload`");
    project.sh("grep -c docs ws/ctxfs.toml").exits(1);
    project.ctxfs("reload").exits(1).stdout_has("+read");
    project.sh("ctxfs reload --accept; ctxfs add docs docs").ok();
    project.ctxfs("cat --agent a knowledge/docs/a.md").prints("A.\n");
}

#[test]
fn in_a_workspace_add_accepts_its_own_lines_and_nothing_else() {
    let project = after_an_agent("ln -s .. /workspace/out");
    project.ctxfs("add docs docs").ok().never_mentions("--accept");
    project.ctxfs("check").ok().no_stderr().stdout_has("docs (folder)");

    project.ctxfs("add out ws/out/docs").exits(1).stderr_has("leads out of");
    project.ctxfs("add py -- touch \"$PROJECT/ran\"").exits(1).stderr_has("--trust-workspace");
    assert!(!project.path("ran").exists());
    project.ctxfs("add py --cwd docs -- python3 \"$PROJECT/server.py\"").ok();

    project.ctxfs("add petstore ws/pets.yaml").ok().stdout_has("ctxfs reload --accept");
    project.ctxfs("check").exits(1).stdout_has("not accepted yet");
    project
        .ctxfs("reload --accept")
        .ok()
        .stdout_has("+openapi: 3.0.3")
        .never_mentions("ctxfs.toml (now)");
    project.ctxfs("check").ok();
}

#[test]
fn a_live_view_gets_the_source_at_the_next_reload() {
    let project = Project::new("").file("docs/a.md", "A.\n");
    let context = project.mount();
    project.ctxfs("add docs docs").ok().stdout_has("`ctxfs reload`");
    project.ctxfs("reload").ok();
    context.sh("cat knowledge/docs/a.md").prints("A.\n");
}
