//! The cause of a source's failure reaches its health, through every rewording.

use std::convert::Infallible;
use std::fs;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{Registry, SourceContext};
use ctxfs_config::{Config, Inputs, Ledger, Variables};
use ctxfs_core::error::Cause;
use ctxfs_core::health::{Health, SourceState};

/// Of a source with these keys, beside a folder `work` that an agent could write.
async fn health(keys: &str) -> Health {
    let temporary = tempfile::tempdir().unwrap();
    let top = temporary.path().canonicalize().unwrap();
    let data_dir = top.join("data");
    fs::create_dir(top.join("work")).unwrap();
    fs::write(top.join("work/file"), "").unwrap();
    fs::write(top.join("api.json"), r#"{"openapi": "3.1.0", "paths": {}}"#).unwrap();
    fs::write(top.join("ctxfs.toml"), format!("[tools.t]\n{keys}")).unwrap();
    let ledger = Ledger { folders: vec![top.join("work")], ..Ledger::default() };
    ledger.replace(&Ledger::default(), &Default::default(), &data_dir).unwrap();

    let config = Config::load(&top.join("ctxfs.toml"), &Inputs::default()).unwrap();
    let sources = Registry::new(SourceContext {
        data_dir,
        secrets: Default::default(),
        feed: Default::default(),
    });
    sources.load_all(&config, &Variables::new()).await;
    let health = sources.health(&sources.all()[0]);
    sources.shut_down().await;
    health
}

/// The URL of an MCP server that answers `status` to all but the greeting, or to that too.
async fn refusing_server(status: u16, is_greeting_open: bool) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let answer = move |request: Request<Incoming>| async move {
        let body = request.into_body().collect().await.unwrap().to_bytes();
        let message: Value = serde_json::from_slice(&body).unwrap_or_default();
        let result = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "s", "version": "1"},
        });
        let status = match message["method"].as_str().filter(|_| is_greeting_open) {
            Some("server/discover") => 400,
            Some("initialize") => 200,
            Some("notifications/initialized") => 202,
            _ => status,
        };
        let body = json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
        Ok::<_, Infallible>(Response::builder().status(status).body(body.to_string()).unwrap())
    };
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let stream = TokioIo::new(stream);
            tokio::spawn(http1::Builder::new().serve_connection(stream, service_fn(answer)));
        }
    });
    url
}

#[tokio::test]
async fn a_file_within_an_agents_reach_is_not_accepted() {
    for keys in [
        "openapi = 'work/file'",
        "openapi = 'api.json'\noverlay = ['work/file']",
        "graphql = 'http://127.0.0.1:9'\nschema = 'work/file'",
    ] {
        let health = health(keys).await;
        assert_eq!(health.state, SourceState::Failed, "{health:?}");
        assert_eq!(health.cause, Some(Cause::NotAccepted), "{health:?}");
    }
}

#[tokio::test]
async fn a_source_that_nobody_is_signed_in_to_requires_a_sign_in() {
    let closed = refusing_server(401, false).await;
    let half_open = refusing_server(401, true).await;
    let oauth =
        format!("oauth = {{ client_id = 'c', device_url = '{closed}', token_url = '{closed}' }}");
    for (keys, stage) in [
        (format!("openapi = 'api.json'\n{oauth}"), "nobody is signed in"),
        (format!("graphql = '{closed}'\n{oauth}"), "Nothing was sent"),
        (format!("mcp = '{closed}'"), "did not open a session"),
        (format!("mcp = '{closed}'\ntransport = 'sse'"), "did not open a session"),
        (format!("mcp = '{half_open}'"), "did not list its tools"),
    ] {
        let health = health(&keys).await;
        assert!(health.error.as_ref().unwrap().contains(stage), "{health:?}");
        assert_eq!(health.cause, Some(Cause::SignInRequired), "{health:?}");
    }
}

#[tokio::test]
async fn a_refusal_that_no_sign_in_would_mend_has_no_cause() {
    let health = health(&format!("mcp = '{}'", refusing_server(403, false).await)).await;
    assert!(health.error.as_ref().unwrap().contains("HTTP 403"), "{health:?}");
    assert_eq!(health.cause, None);
}
