//! The flows that need a person: authorization code with PKCE, and the device flow.

use std::time::{Duration, Instant};

use url::Url;

use super::endpoint::seconds;
use super::grant::Grant;
use super::{Session, pkce, save};
use ctxfs_config::Flow;
use ctxfs_core::error::{Error, Result};

pub const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
/// RFC 8628's default pause between polls, and its step for `slow_down`.
const POLL_STEP: Duration = Duration::from_secs(5);
const DEFAULT_DEVICE_CODE_LIFE: Duration = Duration::from_secs(15 * 60);

/// A sign-in that waits for the browser's redirect.
pub struct Authorization {
    /// For the person to open.
    pub url: Url,
    redirect_url: String,
    state: String,
    verifier: String,
    grant: Option<Grant>,
}

impl Authorization {
    /// The code in a redirect, or the server's refusal. `None` if it answers another sign-in.
    pub fn code_in(&self, redirect: &Url) -> Option<Result<String>> {
        let field = |name: &str| {
            redirect.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
        };
        field("state").filter(|state| *state == self.state)?;
        if let Some(grant) = self.grant.as_ref().filter(|grant| !grant.issuer.is_empty())
            && field("iss").map_or(grant.names_itself, |issuer| issuer != grant.issuer)
        {
            return Some(Err(Error::denied(format!(
                "the browser's answer does not name {} as its issuer, so it was not used; \
                 tell whoever runs the server",
                super::discovery::quote(&grant.issuer)
            ))));
        }
        Some(field("code").ok_or_else(|| {
            let said: Vec<_> =
                ["error", "error_description"].into_iter().filter_map(field).collect();
            Error::denied(format!("the sign-in was refused: {}", said.join(": ")))
        }))
    }
}

/// A sign-in that waits for the person to enter a code.
pub struct DeviceCode {
    pub url: String,
    pub user_code: String,
    device_code: String,
    pause: Duration,
    deadline: Instant,
}

impl Session {
    pub fn begin_authorization(&self, redirect_url: &Url) -> Result<Authorization> {
        let mut url = self.provider.start_url(Flow::AuthorizationCode)?.clone();
        let verifier = pkce::new_verifier()?;
        let state = pkce::new_state()?;
        url.query_pairs_mut().extend_pairs(self.opening_form(&self.scope())).extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.settings.client_id),
            ("redirect_uri", redirect_url.as_str()),
            ("state", &state),
            ("code_challenge", &pkce::challenge(&verifier)),
            ("code_challenge_method", "S256"),
        ]);
        url.query_pairs_mut().extend_pairs(self.resource());
        let redirect_url = redirect_url.to_string();
        let grant = self.grant.clone();
        Ok(Authorization { url, redirect_url, state, verifier, grant })
    }

    pub async fn finish_authorization(&self, begun: &Authorization, code: &str) -> Result<()> {
        let form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &begun.redirect_url),
            ("code_verifier", &begun.verifier),
        ];
        let tokens = self.request_tokens(&self.provider.token_url, &form).await?;
        save(self.lock().await?, tokens).await.map(drop)
    }

    pub async fn begin_device(&self) -> Result<DeviceCode> {
        let url = self.provider.start_url(Flow::Device)?;
        let answer = self.post(url, &self.opening_form(&self.scope())).await?;
        let text = |keys: &[&str]| {
            keys.iter().find_map(|key| answer[key].as_str()).map(String::from).ok_or_else(|| {
                Error::io(format!("the server gave no `{}`; check `oauth.device_url`", keys[0]))
            })
        };
        let time = |key| seconds(&answer[key]).map(|time| Duration::from_secs(time.into()));
        Ok(DeviceCode {
            // The second spelling is Google's.
            url: text(&["verification_uri", "verification_url"])?,
            user_code: text(&["user_code"])?,
            device_code: text(&["device_code"])?,
            pause: time("interval").unwrap_or(POLL_STEP),
            deadline: Instant::now() + time("expires_in").unwrap_or(DEFAULT_DEVICE_CODE_LIFE),
        })
    }

    pub async fn finish_device(&self, begun: &DeviceCode) -> Result<()> {
        let form = vec![("grant_type", DEVICE_GRANT), ("device_code", &begun.device_code)];
        let mut pause = begun.pause;
        while Instant::now() < begun.deadline {
            tokio::time::sleep(pause).await;
            match self.request_tokens(&self.provider.token_url, &form).await {
                Ok(tokens) => return save(self.lock().await?, tokens).await.map(drop),
                Err(refusal) if refusal.code == "authorization_pending" => {}
                Err(refusal) if refusal.code == "slow_down" => pause += POLL_STEP,
                Err(refusal) => return Err(refusal.into()),
            }
        }
        Err(Error::io("the code has expired; run the command again"))
    }
}
