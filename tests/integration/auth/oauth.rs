//! OAuth 2, against a real server library where it has the flow.

use serde_json::{Value, json};

use crate::support::Project;
use crate::support::http::{Reply, Server};
use crate::support::node::NodeServer;

const GET: &str = "tools/api/me/get";
const POST: &str = "tools/api/me/post";
const ROBOT: &str = "client_id = 'robot', client_secret = 'robot-secret'";
/// Starts `login` with its stdin on descriptor 3, and puts the address that it prints in `$url`.
const BEGIN_LOGIN: &str = "mkfifo typed; : >said; ctxfs login api <typed >said & exec 3>typed
    until url=$(grep -o 'http://.*S256' said); do sleep 0.02; done";
const CURL: &str = "curl -sS --noproxy '*'";

fn description(url: &str, token_url: &str) -> Value {
    let flows = json!({
        "authorizationCode": {"authorizationUrl": "/authorize", "tokenUrl": token_url},
        "deviceAuthorization": {"deviceAuthorizationUrl": "/device", "tokenUrl": token_url},
        "clientCredentials": {"tokenUrl": token_url},
    });
    json!({"openapi": "3.2.0", "servers": [{"url": url}], "security": [{"oauth": []}],
        "paths": {"/me": {"get": {"operationId": "get"}, "post": {"operationId": "post"}}},
        "components": {"securitySchemes": {"oauth": {"type": "oauth2", "flows": flows}}}})
}

fn project(url: &str, oauth: &str) -> Project {
    Project::new(&format!("[tools.api]\nopenapi = 'api.json'\noauth = {{ {oauth} }}"))
        .file("api.json", &description(url, "/token").to_string())
        .env("SERVER", url)
}

fn control(project: &Project, path: &str) -> Value {
    project.sh(&format!("{CURL} $SERVER/{path}")).json()
}

fn log_in(project: &Project) {
    project.sh(&format!("{BEGIN_LOGIN}; {CURL} -L \"$url\"; rm typed; wait $!")).ok();
}

#[test]
fn client_credentials_are_fetched_once_and_only_a_read_is_repeated() {
    let server = NodeServer::start("oauth_server.cjs", &[]);
    let project = project(&server.address, &format!("{ROBOT}, scopes = ['a', 'b']"));
    let context = project.mount();
    context.sh(&format!("{GET} --dry-run")).ok().stdout_has("authorization: Bearer ***");
    assert_eq!(control(&project, "seen")["client_credentials"], 0);
    let me = json!({"user": "robot", "scope": ["a", "b"], "token": "***"});
    assert_eq!(context.sh(GET).json(), me);
    context.sh(POST).ok();
    assert_eq!(control(&project, "seen")["client_credentials"], 1);

    control(&project, "revoke-access");
    assert_eq!(context.sh(GET).json(), me);
    control(&project, "revoke-access");
    context.sh(POST).exits(1).stderr_has("run it again");
    assert_eq!(control(&project, "seen")["posts"], 2);
    context.sh(POST).ok();
    assert_eq!(control(&project, "seen")["client_credentials"], 3);
}

#[test]
fn a_login_reaches_a_running_daemon_and_is_refreshed_once() {
    let server = NodeServer::start("oauth_server.cjs", &[]);
    let project = project(&server.address, "client_id = 'app'");
    let context = project.mount();
    context.sh(GET).exits(4).stderr_has("`ctxfs login api`");
    project.ctxfs("check").exits(1).mentions("`ctxfs login api`");
    log_in(&project);
    assert_eq!(context.sh(GET).json(), json!({"user": "person", "token": "***"}));
    project.sh("stat -c %a data/tokens data/tokens/*.json").prints("700\n600\n");

    control(&project, "revoke-access");
    let many = format!("seq 12 | xargs -P 12 -I% {GET} | grep -o person | wc -l");
    context.sh(&many).prints("12\n");
    assert_eq!(control(&project, "seen")["refresh_token"], 1);

    let expire =
        "f=$(echo data/tokens/*.json); t=$(jq '.renew_at = 1 | .expires_at = 1' $f); echo $t >$f";
    project.sh(expire).ok();
    context.sh(POST).ok();
    assert_eq!(control(&project, "seen")["refresh_token"], 2);
    let leaks =
        "jq -r '.access, .refresh' data/tokens/*.json | grep -rlFf - data --exclude-dir tokens";
    project.sh(leaks).exits(1).no_stderr().no_stdout();

    control(&project, "revoke-access");
    control(&project, "revoke-refresh");
    for _ in 0..2 {
        context.sh(GET).exits(1).stderr_has("`ctxfs login api`");
    }
    assert_eq!(control(&project, "seen")["refresh_token"], 3);
}

#[test]
fn a_headless_login_takes_the_pasted_address_and_no_other() {
    let server = NodeServer::start("oauth_server.cjs", &[]);
    let project = project(&server.address, "client_id = 'app'");
    let paste = format!(
        r#"{BEGIN_LOGIN}; back=$({CURL} -o /dev/null -w '%{{redirect_url}}' "$url")
        {CURL} "${{back/state=/state=x}}"; printf '%s\n' "${{back/state=/state=x}}" "$back" >&3; wait $!"#
    );
    project.sh(&paste).ok().stdout_has("not the sign-in").stderr_has("not this sign-in's answer");
    assert_eq!(project.mount().sh(GET).json()["user"], "person");
}

#[test]
fn the_device_flow_waits_for_the_person() {
    let server = Server::script([
        Reply::json(
            200,
            json!({"device_code": "d", "user_code": "WDJB-MJHT", "interval": 1,
            "verification_uri": "http://127.0.0.1/activate"}),
        ),
        Reply::json(200, json!({"error": "authorization_pending"})),
        Reply::json(200, json!({"access_token": "device-token", "expires_in": "3600"})),
        Reply::json(200, json!({})),
    ]);
    let project = project(&server.url(), "client_id = 'app'");
    project.ctxfs("login api --device").ok().stdout_has("WDJB-MJHT").never_mentions("device-token");
    project.mount().sh(GET).ok();
    server.assert_received(&["POST /device", "POST /token", "POST /token", "GET /me"]);
    assert_eq!(server.last_request().header("authorization"), Some("Bearer device-token"));
}

#[test]
fn a_secret_moves_to_the_form_if_need_be_and_a_token_stays_with_its_origin() {
    let other = Server::script([Reply::json(401, json!({}))]);
    let server = Server::script([
        Reply::json(401, json!({"error": "invalid_client"})),
        Reply::json(200, json!({"access_token": "robot-token"})),
        Reply::new(302, "").header("Location", &other.url()),
    ]);
    project(&server.url(), ROBOT).mount().sh(GET).exits(1);
    assert!(server.requests()[1].body.ends_with(b"client_id=robot&client_secret=robot-secret"));
    assert_eq!(other.last_request().header("authorization"), None);
}

#[test]
fn a_remote_description_cannot_send_the_secret_elsewhere() {
    let other = Server::script([]);
    let text = description("/", &other.url());
    let server = Server::new(move |_| Reply::json(200, text.clone()));
    let config = format!("[tools.api]\nopenapi = '{}'\noauth = {{ {ROBOT} }}", server.url());
    Project::new(&config).ctxfs("login api").exits(1).stderr_has("add `token_url = ");
    other.assert_received(&[]);
}

#[test]
fn a_graphql_source_uses_the_urls_in_its_config() {
    let server = Server::script([
        Reply::json(200, json!({"access_token": "robot-token"})),
        Reply::json(200, json!({"data": {"count": 7}})),
    ]);
    let url = server.url();
    let config = format!(
        "[tools.api]\ngraphql = '{url}/graphql'\nschema = 'api.graphql'
        oauth = {{ {ROBOT}, token_url = '{url}/token' }}"
    );
    let project = Project::new(&config).file("api.graphql", "type Query { count: Int }");
    project.ctxfs("login api").ok();
    assert_eq!(project.mount().sh("tools/api/query/count").json(), 7);
    server.assert_received(&["POST /token", "POST /graphql"]);
    assert_eq!(server.last_request().header("authorization"), Some("Bearer robot-token"));
}
