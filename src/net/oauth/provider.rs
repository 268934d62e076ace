//! Which flow and endpoints a source uses, from its config and from what its server offers.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use crate::address::{is_loopback, origin};
use ctxfs_config::{Flow, OAuthSettings};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::record::hex;

/// A flow that a server says it has.
pub struct Offer {
    pub flow: Flow,
    /// Where a person's sign-in begins.
    pub start_url: Option<Url>,
    pub token_url: Url,
    pub refresh_url: Option<Url>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Provider {
    pub flow: Flow,
    pub authorization_url: Option<Url>,
    pub device_url: Option<Url>,
    pub token_url: Url,
    pub refresh_url: Url,
}

impl Provider {
    /// Whether the config says all that is needed, so that no offer counts.
    pub fn is_configured(settings: &OAuthSettings) -> bool {
        settings.token_url.is_some()
            && (settings.flow == Some(Flow::ClientCredentials)
                || settings.authorization_url.is_some()
                || settings.device_url.is_some())
    }

    pub fn new(settings: &OAuthSettings, offers: &[Offer]) -> Result<Self> {
        let offers = if Self::is_configured(settings) { &[] } else { offers };
        let offer = |flow| offers.iter().find(|offer| offer.flow == flow);
        let start =
            |own: &Option<Url>, flow| own.clone().or_else(|| offer(flow)?.start_url.clone());
        let flow = settings.flow.unwrap_or_else(|| likely_flow(settings, offers));
        let token_url = settings.token_url.as_ref().or(offer(flow).map(|offer| &offer.token_url));
        let token_url = token_url.ok_or_else(|| missing("token_url"))?.clone();
        let refresh_url = offer(flow).filter(|_| settings.token_url.is_none());
        let refresh_url = refresh_url.and_then(|offer| offer.refresh_url.clone());
        let provider = Self {
            flow,
            authorization_url: start(&settings.authorization_url, Flow::AuthorizationCode),
            device_url: start(&settings.device_url, Flow::Device),
            refresh_url: refresh_url.unwrap_or_else(|| token_url.clone()),
            token_url,
        };
        if flow != Flow::ClientCredentials {
            provider.start_url(flow)?;
        } else if settings.client_secret.is_none() {
            return Err(missing("client_secret"));
        }
        [&provider.token_url, &provider.refresh_url].into_iter().try_for_each(check_private)?;
        Ok(provider)
    }

    pub fn start_url(&self, flow: Flow) -> Result<&Url> {
        let url = match flow {
            Flow::Device => self.device_url.as_ref().ok_or_else(|| missing("device_url")),
            _ => self.authorization_url.as_ref().ok_or_else(|| missing("authorization_url")),
        }?;
        check_private(url).map(|()| url)
    }

    /// Tells tokens apart, so that none is used with another server, client or set of scopes.
    pub fn fingerprint(&self, settings: &OAuthSettings) -> String {
        let mut scopes = settings.scopes.clone();
        scopes.sort();
        let is_person = self.flow != Flow::ClientCredentials;
        let urls = [self.token_url.as_str(), self.refresh_url.as_str()];
        let all = serde_json::json!([urls, is_person, settings.client_id, scopes, settings.params]);
        hex(&Sha256::digest(all.to_string())[..8])
    }
}

fn likely_flow(settings: &OAuthSettings, offers: &[Offer]) -> Flow {
    let is_offered = |flow| offers.iter().any(|offer| offer.flow == flow);
    let can_act_alone = settings.client_secret.is_some()
        && (offers.is_empty() || is_offered(Flow::ClientCredentials));
    let signs = [
        (settings.authorization_url.is_some(), Flow::AuthorizationCode),
        (settings.redirect_url.is_some(), Flow::AuthorizationCode),
        (settings.device_url.is_some(), Flow::Device),
        (can_act_alone, Flow::ClientCredentials),
        (is_offered(Flow::AuthorizationCode), Flow::AuthorizationCode),
        (is_offered(Flow::Device), Flow::Device),
        (is_offered(Flow::ClientCredentials), Flow::ClientCredentials),
    ];
    signs.into_iter().find(|(holds, _)| *holds).map_or(Flow::AuthorizationCode, |(_, flow)| flow)
}

pub fn check_private(url: &Url) -> Result<()> {
    if url.scheme() == "https" || url.scheme() == "http" && is_loopback(url) {
        return Ok(());
    }
    let origin = origin(url);
    Err(Error::invalid(format!("OAuth needs HTTPS, which {origin} is not; set its URL in `oauth`")))
}

pub fn missing(key: &str) -> Error {
    Error::invalid(format!("add `{key}` to this source's `oauth` in the config"))
}
