//! Requests to an authorization server, read as leniently as real servers need.

use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{RequestBuilder, Response};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::Session;
use super::store::{Tokens, now};
use crate::address::{encode, origin};
use crate::response::{cause, read_body};
use ctxfs_core::error::Error;
use ctxfs_core::wording::{brief, printable};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// A token is renewed this many seconds before it expires, or in the last quarter of a short life.
const MARGIN: i64 = 60;

pub type Form<'a> = Vec<(&'a str, &'a str)>;

pub struct Refusal {
    /// OAuth's `error`; empty if the server gave none.
    pub code: String,
    status: Option<u16>,
    message: String,
}

impl Refusal {
    fn unanswered(message: String) -> Self {
        Self { code: String::new(), status: None, message }
    }

    fn blames_the_client(&self) -> bool {
        let codes = ["", "invalid_client", "invalid_request", "unauthorized_client"];
        matches!(self.status, Some(400 | 401)) && codes.contains(&self.code.as_str())
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::io(refusal.message)
    }
}

impl Session {
    pub(super) async fn request_tokens(
        &self,
        url: &Url,
        form: &Form<'_>,
    ) -> Result<Tokens, Refusal> {
        let began = now();
        let answer = self.post(url, form).await?;
        let token = |key| answer[key].as_str().filter(|token| !token.is_empty()).map(String::from);
        let access = token("access_token").ok_or_else(|| {
            let origin = origin(url);
            Refusal::unanswered(format!("{origin} gave no access token; check `oauth.token_url`"))
        })?;
        let life = seconds(&answer["expires_in"]).map(i64::from);
        let tokens = Tokens {
            access,
            refresh: token("refresh_token"),
            renew_at: life.map(|life| began + life - MARGIN.min(life / 4)),
            expires_at: life.map(|life| began + life),
            grant: self.grant.clone(),
        };
        self.register_tokens(&tokens);
        Ok(tokens)
    }

    /// A refused secret may have been renewed meanwhile.
    pub(super) async fn post(&self, url: &Url, form: &Form<'_>) -> Result<Value, Refusal> {
        self.renewable.fetch().await.map_err(|why| Refusal::unanswered(why.to_string()))?;
        let secret = || self.settings.client_secret.as_deref().map(|it| self.renewable.current(it));
        let first = secret();
        let outcome = self.post_as_client(url, form, first.as_deref()).await;
        if outcome.as_ref().is_err_and(Refusal::blames_the_client) {
            self.renewable.renew().await;
            if secret() != first {
                return self.post_as_client(url, form, secret().as_deref()).await;
            }
        }
        outcome
    }

    /// The standard puts a client's secret in a header. Some servers want the client's id in the
    /// form as well, some take the secret only there, and some refuse an id that comes twice.
    async fn post_as_client(
        &self,
        url: &Url,
        form: &Form<'_>,
        secret: Option<&str>,
    ) -> Result<Value, Refusal> {
        let bare: Form = form.iter().copied().chain(self.resource()).collect();
        let with_id = [&bare[..], &[("client_id", &self.settings.client_id)]].concat();
        let Some(secret) = secret else { return self.post_once(url, &with_id, None).await };
        let with_secret = [&with_id[..], &[("client_secret", secret)]].concat();
        if self.grant.as_ref().is_some_and(|grant| grant.client.has_secret_in_form) {
            return self.post_once(url, &with_secret, None).await;
        }
        let mut outcome = self.post_once(url, &with_id, Some(secret)).await;
        for (form, in_header) in [(&with_secret, None), (&bare, Some(secret))] {
            if outcome.as_ref().is_err_and(Refusal::blames_the_client) {
                outcome = self.post_once(url, form, in_header).await;
            }
        }
        outcome
    }

    async fn post_once(
        &self,
        url: &Url,
        form: &Form<'_>,
        secret: Option<&str>,
    ) -> Result<Value, Refusal> {
        let origin = origin(url);
        let pool = self.pools.own(url).await.map_err(|why| Refusal::unanswered(why.message))?;
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let mut request = (pool.post(url.clone()).body(body))
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        if let Some(secret) = secret {
            request = request.basic_auth(encode(&self.settings.client_id), Some(encode(secret)));
        }
        let (response, answer) = exchange(request, url).await?;
        let status = response.status();
        // GitHub and Slack report errors with status 200.
        let code = answer["error"].as_str().unwrap_or_default().to_owned();
        if status.is_success() && code.is_empty() {
            return Ok(answer);
        }
        let said = [&code, answer["error_description"].as_str().unwrap_or_default()].join(" ");
        let said = brief(&printable(&self.secrets.mask(said.trim())), 300);
        let message = format!("{origin} answered HTTP {status}: {said}");
        let message = message.trim_end_matches([':', ' ', '.']).to_owned();
        Err(Refusal { code, status: Some(status.as_u16()), message })
    }
}

/// Sends `request`, and reads the answer's body as JSON or else as a form. One that is too long
/// counts as empty.
pub async fn exchange(request: RequestBuilder, url: &Url) -> Result<(Response, Value), Refusal> {
    let origin = origin(url);
    let silent = |why| Refusal::unanswered(format!("no answer from {origin}: {}", cause(why)));
    let mut response = request.timeout(TIMEOUT).send().await.map_err(silent)?;
    let bytes = read_body(&mut response, MAX_ANSWER_BYTES).await.map_err(silent)?;
    let bytes = bytes.unwrap_or_default();
    let answer = serde_json::from_slice(&bytes).unwrap_or_else(|_| {
        let pairs = form_urlencoded::parse(&bytes);
        pairs.map(|(name, value)| (name.into_owned(), value.into_owned())).collect()
    });
    Ok((response, answer))
}

/// A positive number, which some servers put in quotes.
pub fn seconds(value: &Value) -> Option<u32> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    (number >= 1.0).then_some(number as u32)
}
