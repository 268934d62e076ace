//! `[agents.NAME.credentials.SOURCE]`

use serde_json::json;

use crate::support::api::{self, operation};
use crate::support::http::{Reply, Server};
use crate::support::{Project, mcp};

const AGENTS: &str = r#"
[agents.a]
allow = ["tools"]
credentials.api.headers.authorization = "Bearer ${A_TOKEN}"
[agents."w-*"]
allow = ["tools"]
credentials.api.headers.X-Api-Key = "key-of-the-workers"
[agents.w-plain]
allow = ["tools"]
[agents.broken]
allow = ["tools"]
credentials.api.headers.Authorization = "Bearer ${UNSET}"
"#;
const COMMON: &str = "headers = { Authorization = 'Bearer common-token', X-Version = '2' }";

/// Each agent's last request has its own credential, and none falls back on the common one.
#[track_caller]
fn assert_apart(project: Project, server: &Server, action: &str) {
    let project = project.env("A_TOKEN", "token-of-a");
    project.ctxfs("check").exits(1).mentions("the credentials of `broken` cannot be used");
    for (agent, authorization, key) in [
        ("a", Some("Bearer token-of-a"), None),
        ("w-1", None, Some("key-of-the-workers")),
        ("w-plain", Some("Bearer common-token"), None),
        ("operator", Some("Bearer common-token"), None),
    ] {
        project.mount_as(agent).sh(action).ok();
        let request =
            server.requests().into_iter().rfind(|it| it.line().starts_with("POST")).unwrap();
        let sent = ["authorization", "x-api-key", "x-version"].map(|name| request.header(name));
        assert_eq!(sent, [authorization, key, Some("2")], "{agent}");
    }
    project
        .mount_as("broken")
        .sh(action)
        .exits(4)
        .stderr_has("UNSET is not set")
        .stderr_has("Nothing was sent");
    assert!(!project.holds("token-of-a"));
}

#[test]
fn openapi_calls_carry_them() {
    let server = Server::new(|it| Reply::new(200, it.head.clone()));
    let paths = json!({ "/x": { "post": operation("go", "") } });
    assert_apart(
        api::project(&server, paths, &format!("{COMMON}{AGENTS}")),
        &server,
        "tools/api/g/go",
    );
}

#[test]
fn graphql_calls_carry_them() {
    let server = Server::new(|_| Reply::json(200, json!({ "data": { "n": 1 } })));
    let config = format!(
        "[tools.api]\ngraphql = '{}'\nschema = 's.graphql'\n{COMMON}{AGENTS}",
        server.url()
    );
    let project = Project::new(&config).file("s.graphql", "type Query { n: Int }");
    assert_apart(project, &server, "tools/api/query/n");
}

#[test]
fn a_remote_mcp_servers_calls_carry_them() {
    let server = mcp::http_server(|message| {
        let tools = json!({ "tools": [{ "name": "go", "inputSchema": {}, "annotations": { "readOnlyHint": true } }] });
        let is_call = message["method"] == "tools/call";
        mcp::result(message, if is_call { json!({ "content": [] }) } else { tools })
    });
    let config = format!("[tools.api]\nmcp = '{}'\n{COMMON}{AGENTS}", server.url());
    assert_apart(Project::new(&config), &server, "tools/api/go");
}

#[test]
fn a_local_server_and_a_command_get_the_agents_variables() {
    let config = format!(
        "{}\nshared = true\nenv.BOT = 'common'\n\
         [tools.cli]\nenv.BOT = 'common'\ncommands.who = {{ description = 'Who', run = ['printenv', 'BOT'] }}\n\
         [agents.a]\nallow = ['tools']\ncredentials = {{ everything.env.BOT = 'a', cli.env.BOT = 'a' }}",
        mcp::everything()
    );
    let project = Project::new(&config);
    for (agent, bot) in [("operator", "common\n"), ("a", "a\n")] {
        let view = project.mount_as(agent);
        view.sh("tools/everything/get-env | jq -r .BOT").prints(bot);
        view.sh("tools/cli/who").prints(bot);
    }
}

#[test]
fn credentials_that_would_not_apply_are_refused() {
    for (keys, why) in [
        ("clj.env.A = 'x'", "the nearest is `cli`"),
        ("cli.headers.A = 'x'", "takes no `headers`"),
        ("cli = {}", "gives no credential"),
    ] {
        let config = format!(
            "[tools.cli]\ncommands.c = {{ description = 'C', run = ['true'] }}\n[agents.a.credentials]\n{keys}"
        );
        Project::new(&config).ctxfs("check").exits(1).mentions(why);
    }
}

#[test]
fn no_request_has_two_identities_and_a_refusal_shows() {
    let server = Server::new(|_| Reply::new(401, ""));
    let paths = json!({ "/x": { "post": operation("go", "") } });
    let keys = format!(
        "{COMMON}\n[tools.g]\ngraphql = '{}/?token=common-token'\nschema = 's'\n\
         [agents.a]\nallow = ['tools']\ncredentials.api.headers.X-Login = '${{file:login}}'\n\
         credentials.g.headers.Authorization = 'Bearer of-a'",
        server.url()
    );
    let project = api::project(&server, paths, &keys)
        .file("login", "a's own")
        .file("s", "type Query { n: Int }");
    let view = project.mount_as("a");
    view.sh("tools/g/query/n").exits(4).stderr_has("URL holds a credential");
    view.sh("tools/api/g/go").exits(1);
    assert_eq!(server.last_request().header("authorization"), None);
    project.ctxfs("status").stdout_has("refused");
}
