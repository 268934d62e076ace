//! Signing in to a remote MCP server, which is its own authorization server here.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use url::form_urlencoded;

use crate::support::http::{Reply, Request, Server};
use crate::support::node::NodeServer;
use crate::support::{Project, REPOSITORY};

const LOGIN: &str = r#"ctxfs login api </dev/null | while read -r line; do
    [[ $line != http* ]] || curl -sSL --noproxy '*' "$line"; done; exit ${PIPESTATUS[0]}"#;
const ASKS_FOR_LOGIN: &str = "`ctxfs login api`";

#[derive(Default)]
struct State {
    /// Fields that replace those of the metadata documents and of the browser's redirect.
    lies: HashMap<&'static str, &'static str>,
    withheld_scope: &'static str,
    scope: String,
    tokens_issued: usize,
    is_revoked: bool,
    writes: usize,
}

fn fields(encoded: &[u8]) -> HashMap<String, String> {
    form_urlencoded::parse(encoded).into_owned().collect()
}

impl State {
    fn respond(&mut self, request: &Request) -> Reply {
        let base = format!("http://{}", request.header("host").unwrap());
        let told = |key, truth: &str| self.lies.get(key).copied().unwrap_or(truth).to_owned();
        let (target, query) = request.line().split_once('?').unwrap_or((request.line(), ""));
        let body = match target {
            "POST /mcp" => return self.serve(request),
            "GET /.well-known/oauth-protected-resource" => json!({
                "resource": told("resource", &base),
                "authorization_servers": [format!("{base}/tenant")],
                "scopes_supported": ["read"],
            }),
            "GET /tenant/.well-known/openid-configuration" => json!({
                "issuer": told("issuer", &format!("{base}/tenant")),
                "authorization_endpoint": format!("{base}/authorize"),
                "token_endpoint": told("token_endpoint", &format!("{base}/token")),
                "registration_endpoint": format!("{base}/register"),
                "code_challenge_methods_supported": [told("pkce", "S256")],
                "token_endpoint_auth_methods_supported": ["client_secret_post"],
            }),
            "POST /register" => json!({"client_id": "new", "client_secret": "registered-secret"}),
            "GET /authorize" => {
                let asked = fields(query.as_bytes());
                let issuer = told("iss", &format!("{base}/tenant"));
                self.scope.clone_from(&asked["scope"]);
                let back = &asked["redirect_uri"];
                let state = &asked["state"];
                let location = format!("{back}?code=c&state={state}&iss={issuer}");
                return Reply::new(302, "").header("Location", &location);
            }
            "POST /token" => {
                self.tokens_issued += 1;
                self.is_revoked = false;
                json!({"access_token": self.token(), "refresh_token": "refresh-token"})
            }
            _ => return Reply::new(404, ""),
        };
        Reply::json(200, body)
    }

    fn token(&self) -> String {
        format!("access-token-{}", self.tokens_issued)
    }

    fn serve(&mut self, request: &Request) -> Reply {
        if self.is_revoked
            || request.header("authorization") != Some(&format!("Bearer {}", self.token()))
        {
            return Reply::new(401, "").header("WWW-Authenticate", "Bearer");
        }
        let message = request.json();
        let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
        let (key, value) = match message["method"].as_str().unwrap() {
            _ if message["id"].is_null() => return Reply::new(202, ""),
            "initialize" => (
                "result",
                json!({"protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}}, "serverInfo": {"name": "api", "version": "1"}}),
            ),
            "tools/list" => ("result", json!({"tools": [tool("read"), tool("write")]})),
            "tools/call" => {
                let scope = message["params"]["name"].as_str().unwrap();
                if !self.scope.contains(scope) || scope == self.withheld_scope {
                    let challenge = format!("Bearer error=insufficient_scope, scope={scope}");
                    return Reply::new(403, "").header("WWW-Authenticate", &challenge);
                }
                self.writes += usize::from(scope == "write");
                ("result", json!({"content": [{"type": "text", "text": self.token()}]}))
            }
            _ => ("error", json!({"code": -32601, "message": "unknown method"})),
        };
        Reply::json(200, json!({"jsonrpc": "2.0", "id": message["id"], key: value}))
    }
}

fn start(keys: &str) -> (Arc<Mutex<State>>, Server, Project) {
    let state = Arc::new(Mutex::new(State::default()));
    let shared = state.clone();
    let server = Server::new(move |request| shared.lock().respond(request));
    let project = Project::new(&format!("[tools.api]\nmcp = '{}/mcp'\n{keys}", server.url()));
    (state, server, project)
}

fn token_requests(server: &Server) -> Vec<HashMap<String, String>> {
    let requests = server.requests().into_iter().filter(|request| request.line() == "POST /token");
    requests.map(|request| fields(&request.body)).collect()
}

fn health(project: &Project) -> Value {
    project.status()["sources"][0].clone()
}

#[test]
fn a_source_that_cannot_load_appears_in_a_live_view_after_login() {
    let (state, server, project) = start("");
    let context = project.mount();
    assert!(health(&project)["error"].as_str().unwrap().contains(ASKS_FOR_LOGIN));
    context.sh("test -e tools/api/read").exits(1);
    project.sh(LOGIN).ok();
    assert_eq!(health(&project)["state"], "ok");
    context.sh("tools/api/read").ok().stdout_has("***");
    project.sh("stat -c %a data/tokens/* | uniq").prints("600\n");

    state.lock().is_revoked = true;
    context.sh("seq 8 | xargs -P 8 -I% tools/api/read").ok();
    let requests = token_requests(&server);
    let grants: Vec<_> = requests.iter().map(|request| &request["grant_type"]).collect();
    assert_eq!(grants, ["authorization_code", "refresh_token"]);
    for request in requests {
        assert_eq!(request["resource"], server.url());
        assert_eq!(request["client_secret"], "registered-secret");
    }
}

#[test]
fn a_missing_scope_is_added_by_the_next_login_and_asked_for_once() {
    let (state, _server, project) = start("");
    project.sh(LOGIN).ok();
    let context = project.mount();
    context.sh("tools/api/write").exits(1).stderr_has("`write`").stderr_has(ASKS_FOR_LOGIN);
    project.sh(LOGIN).ok();
    assert_eq!(state.lock().scope, "read write");
    state.lock().is_revoked = true;
    context.sh("tools/api/write").ok();
    assert_eq!(state.lock().writes, 1);

    state.lock().withheld_scope = "write";
    context.sh("tools/api/write").exits(1).stderr_has("check the account's rights");
}

#[test]
fn client_credentials_need_no_login_and_their_secret_is_not_stored() {
    let keys =
        "oauth = { flow = 'client_credentials', client_id = 'a', client_secret = 'robot-secret' }";
    let (state, server, project) = start(keys);
    state.lock().scope = "read".into();
    project.mount().sh("tools/api/read").ok();
    assert_eq!(token_requests(&server).len(), 1);
    project.sh("grep -rl robot-secret data").exits(1).no_stdout();
}

#[test]
fn no_token_is_fetched_from_a_server_whose_story_does_not_hold() {
    let (state, server, project) = start("");
    for (key, lie, complaint) in [
        ("resource", "https://other.invalid/mcp", "another resource"),
        ("issuer", "https://other.invalid", "another issuer"),
        ("iss", "https://other.invalid", "as its issuer"),
        ("token_endpoint", "ftp://127.0.0.1/token", "needs HTTPS"),
        ("pkce", "plain", "PKCE"),
    ] {
        state.lock().lies = [(key, lie)].into();
        project.sh(LOGIN).exits(1).stderr_has(complaint);
    }
    assert!(token_requests(&server).is_empty());
}

#[test]
fn login_works_against_the_first_python_sdk() {
    let python = format!("{REPOSITORY}/target/test-tools/python-sdk1/bin/python");
    let script = format!("{REPOSITORY}/tests/tools/guarded_mcp.py");
    let server = NodeServer::run(Command::new(python).arg(script));
    for keys in ["", "oauth = { client_id = 'app', client_secret = 'app-secret' }"] {
        let project = Project::new(&format!("[tools.api]\nmcp = '{}'\n{keys}", server.address));
        project.sh(LOGIN).ok();
        project.ctxfs("call tools/api/greet").prints("welcome\n");
    }
}

#[test]
fn an_imported_app_keeps_its_redirect_address() {
    let (_state, server, _) = start("");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let entry = json!({
        "type": "http",
        "url": format!("{}/mcp", server.url()),
        "oauth": {"clientId": "app", "callbackPort": port},
    });
    let servers = json!({"mcpServers": {"api": entry}}).to_string();
    Project::new("import = ['.mcp.json']").file(".mcp.json", &servers).sh(LOGIN).ok();
    assert_eq!(
        token_requests(&server)[0]["redirect_uri"],
        format!("http://localhost:{port}/callback")
    );
}
