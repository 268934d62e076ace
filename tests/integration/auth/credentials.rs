//! Keys, certificates and proxies.

use serde_json::json;

use crate::support::Project;
use crate::support::http::{Reply, Server};
use crate::support::node::NodeServer;
use crate::support::tls::MAKE_CERTIFICATES;

const ME: &str = "tools/api/me/get";

struct Tls {
    project: Project,
    proxy: String,
    _server: NodeServer,
}

fn tls(keys: &str) -> Tls {
    let project = Project::new(&format!("[tools.api]\nopenapi = 'api.json'\n{keys}"));
    project.sh(MAKE_CERTIFICATES).ok();
    let server = NodeServer::start("tls_server.cjs", &[project.path("").to_str().unwrap()]);
    let (url, proxy) = server.address.split_once(' ').unwrap();
    let get = json!({"get": {"operationId": "get"}});
    let api =
        json!({"openapi": "3.1.0", "servers": [{"url": url}], "paths": {"/me": get, "/away": get}});
    Tls {
        project: project.file("api.json", &api.to_string()),
        proxy: proxy.into(),
        _server: server,
    }
}

#[test]
fn a_client_certificate_is_shown_to_the_api_alone() {
    let tls = tls("ca_file = 'ca.pem'\nclient_cert = 'client.pem'\nclient_key = 'client.key'");
    let context = tls.project.mount();
    assert_eq!(context.sh(ME).json()["client"], "client");
    assert_eq!(context.sh("tools/api/away/get").json(), json!({"client": null, "proxied": false}));
    tls.project
        .sh("cp ca.key ca.pem; ctxfs check")
        .exits(1)
        .mentions("`ca_file` holds no certificate");
}

#[test]
fn authorities_and_proxies_come_from_the_caller_of_reload() {
    let Tls { project, proxy, .. } = &tls("");
    let context = project.mount();
    context.sh(ME).exits(4).stderr_has("`ca_file`").stderr_has("Nothing was sent");
    let trust = "SSL_CERT_FILE=ca.pem";
    project.sh(&format!("{trust} ctxfs mount other")).ok();
    context.sh(ME).exits(4);
    project.sh(&format!("{trust} ctxfs reload")).ok();
    assert_eq!(context.sh(ME).json()["proxied"], false);
    project.sh(&format!("{trust} https_proxy={proxy} no_proxy= NO_PROXY= ctxfs reload")).ok();
    assert_eq!(context.sh(ME).json()["proxied"], true);
    project.sh(&format!("{trust} no_proxy=127.0.0.1 ctxfs reload")).ok();
    assert_eq!(context.sh(ME).json()["proxied"], false);
}

#[test]
fn keys_are_no_arguments_and_follow_no_redirect() {
    let other = Server::script([Reply::json(200, json!({}))]);
    let target = format!("{}/file?q=query-key", other.url());
    let server = Server::script([Reply::new(307, "").header("Location", &target)]);
    let key = |place, name| json!({"type": "apiKey", "in": place, "name": name});
    let parameters = [("header", "X-Key"), ("query", "q"), ("header", "X-ORG"), ("query", "unset")]
        .map(|(place, name)| json!({"in": place, "name": name, "required": true}));
    let schemes = json!({"h": key("header", "x-key"), "q": key("query", "q"), "c": key("cookie", "c"),
        "unset": key("query", "unset"), "b": {"type": "http", "scheme": "basic"}});
    let api = json!({"openapi": "3.1.0", "servers": [{"url": server.url()}],
        "paths": {"/me": {"get": {"operationId": "get", "parameters": parameters}}},
        "components": {"securitySchemes": schemes}});
    let config = "[tools.api]\nopenapi = 'api.json'\nheaders = { X-Org = 'acme' }
        auth = { h = 'header-key', q = 'query-key', c = 'cookie-key', b = 'ann:s3cret' }";
    let project = Project::new(config).file("api.json", &api.to_string());
    let context = project.mount();
    context.sh(&format!("{ME} --x-org other")).exits(2);
    context.sh(ME).ok();

    server.assert_received(&["GET /me?q=query-key"]);
    other.assert_received(&["GET /file"]);
    let sent = [
        ("x-key", "header-key"),
        ("cookie", "c=cookie-key"),
        ("x-org", "acme"),
        ("authorization", "Basic YW5uOnMzY3JldA=="),
    ];
    for (name, value) in sent {
        assert_eq!(server.last_request().header(name), Some(value));
        assert_eq!(other.last_request().header(name), None);
    }
}
