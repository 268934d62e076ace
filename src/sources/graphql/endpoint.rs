//! The server's side: posts documents, and reads answers.

use std::sync::Arc;

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use url::Url;

use crate::raw_json;
use crate::relay::{self, Relay};
use ctxfs_config::{GraphQlSettings, ToolSettings};
use ctxfs_core::action::{Exit, Failure, Output, repeat_advice};
use ctxfs_core::error::Result;
use ctxfs_net::http::{self, Client, Credentials, Request};
use ctxfs_net::oauth::Session;

/// An answer is held whole, as its `errors` may come last.
const MAX_MIB: usize = 64;

pub struct Endpoint {
    pub url: Url,
    pub credentials: Credentials,
    pub client: Arc<Client>,
}

pub struct Answer {
    pub status: StatusCode,
    pub body: String,
    is_json: bool,
    /// What its status means, if that is no success.
    refusal: Failure,
}

impl Endpoint {
    pub fn new(
        tool: &ToolSettings,
        settings: &GraphQlSettings,
        oauth: Option<Arc<Session>>,
    ) -> Result<Self> {
        let mut credentials = Credentials::default();
        for (name, value) in &settings.headers {
            credentials.add_header(name, value)?;
        }
        if let Some(session) = oauth {
            credentials.add_oauth(session)?;
        }
        let client = Arc::new(Client::new(&tool.access.network)?);
        Ok(Self { url: settings.endpoint.clone(), credentials, client })
    }

    pub fn request(&self, query: &str, variables: &Map<String, Value>, is_read: bool) -> Request {
        let mut request = Request::new(Method::POST, self.url.clone());
        let accepted = "application/graphql-response+json, application/json";
        request.headers.insert(ACCEPT, HeaderValue::from_static(accepted));
        request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let body = json!({ "query": query, "variables": variables }).to_string();
        request.body = Some(body.into());
        request.credentials = self.credentials.clone();
        request.is_read = is_read;
        request
    }

    pub async fn send(
        &self,
        request: Request,
        relay: Relay,
        output: &mut dyn Output,
    ) -> Result<Answer, Failure> {
        let is_read = request.is_read;
        let response = self.client.send_until_ready(request, output).await?;
        relay.show_head(&response, output).await;
        Answer::of(response, is_read).await
    }
}

impl Answer {
    pub async fn of(response: Response, is_read: bool) -> Result<Self, Failure> {
        let outcome = repeat_advice(is_read);
        let answer = Self::read(response).await;
        answer.map_err(|why| Failure::new(Exit::Unreachable, format!("{why}. {outcome}")))
    }

    async fn read(mut response: Response) -> Result<Self, String> {
        let cut_short = |error| format!("the answer was cut short: {}", http::cause(error));
        let bytes = http::read_body(&mut response, MAX_MIB << 20).await.map_err(cut_short)?;
        let bytes =
            bytes.ok_or_else(|| format!("the answer has more than {MAX_MIB} MiB; ask for less"))?;
        let body = String::from_utf8_lossy(&bytes).into_owned();
        let is_json = serde_json::from_str::<IgnoredAny>(&body).is_ok();
        Ok(Self { status: response.status(), body, is_json, refusal: relay::refused(&response) })
    }

    /// The JSON at these keys below `data`.
    pub fn data<'k>(&self, keys: impl IntoIterator<Item = &'k str>) -> Option<&str> {
        keys.into_iter().try_fold(self.member("data")?, raw_json::member)
    }

    pub fn errors(&self) -> Option<&str> {
        let is_empty =
            |errors: &str| errors.starts_with('[') && raw_json::parts(errors).next().is_none();
        self.member("errors").filter(|errors| *errors != "null" && !is_empty(errors))
    }

    fn member(&self, key: &str) -> Option<&str> {
        raw_json::member(self.is_json.then_some(&self.body)?, key)
    }

    /// Fails unless the server gave the root field and no errors. Its words go to stderr.
    pub async fn check(&self, root: &str, output: &mut dyn Output) -> Result<(), Failure> {
        let errors = self.errors();
        let data = self.data([root]);
        let message = match (errors, data) {
            _ if !self.status.is_success() => self.refusal.message.clone(),
            (None, Some(_)) => return Ok(()),
            (None, None) => "this is no GraphQL answer; check `graphql` in the config".into(),
            (Some(_), None | Some("null")) => "the server reported errors".into(),
            (Some(_), Some(_)) => "the server reported errors; the result is partial".into(),
        };
        output.stderr(format!("{}\n", errors.unwrap_or(&self.body).trim_end()).as_bytes()).await;
        Err(Failure::new(Exit::Failed, message))
    }
}
