//! A source as the call path sees it: loaded from a file, and called against a server on loopback.

mod loading;
mod requests;
mod sending;

use std::time::Duration;

use serde_json::json;

use super::*;
use ctxfs_config::{Location, Protocol};
use ctxfs_core::action::{Action, Call, Exit, Failure, Request};

struct Fixture {
    tool: ToolSettings,
    settings: OpenApiSettings,
    context: SourceContext,
    folder: tempfile::TempDir,
}

impl Fixture {
    fn from_text(description: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("api.json");
        std::fs::write(&file, description).unwrap();
        let settings = OpenApiSettings {
            description: Location::File(file),
            overlays: Vec::new(),
            base_url: None,
            is_behind_login: false,
            headers: Vec::new(),
            auth: Vec::new(),
        };
        let tool = ToolSettings {
            browse: false,
            protocol: Protocol::OpenApi(settings.clone()),
            include: Vec::new(),
            exclude: Vec::new(),
            may_match_nothing: Vec::new(),
            effects: Vec::new(),
            paging: Vec::new(),
            words: Vec::new(),
            timeout: Duration::from_secs(10),
            access: Default::default(),
        };
        Self {
            tool,
            settings,
            context: SourceContext {
                data_dir: folder.path().into(),
                secrets: Default::default(),
                feed: Default::default(),
            },
            folder,
        }
    }

    fn new(paths: Value) -> Self {
        let key = |place| json!({"type": "apiKey", "in": place, "name": "key"});
        let schemes = json!({
            "header": key("header"),
            "query": key("query"),
            "cookie": key("cookie"),
            "basic": {"type": "http", "scheme": "basic"},
            "bearer": {"type": "http", "scheme": "Bearer"},
        });
        let server = json!({"url": "http://api.test/{v}/", "variables": {"v": {"default": "v1"}}});
        let root = json!({"openapi": "3.0.3", "servers": [server], "paths": paths,
            "components": {"securitySchemes": schemes}});
        Self::from_text(&root.to_string())
    }

    fn with_auth(mut self, scheme: &str, secret: &str) -> Self {
        self.settings.auth.push((scheme.into(), secret.into()));
        self
    }

    async fn catalog(&self) -> Result<Arc<Catalog>> {
        Ok(load("api", &self.tool, &self.settings, &self.context).await?.catalog())
    }

    async fn action(&self) -> Arc<Action> {
        self.catalog().await.unwrap().actions[0].clone()
    }

    async fn prepare(&self, args: Value) -> Result<Box<dyn Request>, Failure> {
        let call = Call::new("operator".into(), args.as_object().unwrap().clone());
        self.action().await.operation.prepare(&call)
    }

    async fn preview(&self, args: Value) -> String {
        self.prepare(args).await.unwrap().preview()
    }

    async fn refusal(&self, args: Value) -> String {
        let failure = self.prepare(args).await.err().expect("a refusal");
        assert_eq!(failure.exit, Exit::BadArguments);
        failure.message
    }
}
