//! The OAuth flows that a description offers.

use serde_json::Value;
use url::Url;

use super::document::Document;
use super::server::description_url;
use crate::json::items;
use ctxfs_config::{Flow, OAuthSettings, OpenApiSettings};
use ctxfs_core::error::{Error, Result};
use ctxfs_net::oauth::{Offer, Provider};

/// Each flow's name in a description, and the key of the URL at which it begins.
const FLOWS: [(Flow, &str, &str); 3] = [
    (Flow::AuthorizationCode, "authorizationCode", "authorizationUrl"),
    (Flow::Device, "deviceAuthorization", "deviceAuthorizationUrl"),
    (Flow::ClientCredentials, "clientCredentials", ""),
];

pub fn offers(document: &Document, scheme: &Value, settings: &OpenApiSettings) -> Vec<Offer> {
    let remote = description_url(settings);
    let server = items(&document.root()["servers"]).first().and_then(|first| first["url"].as_str());
    let server = server.and_then(|url| Url::options().base_url(remote).parse(url).ok());
    let base = settings.base_url.as_ref().or(server.as_ref()).or(remote);
    let offer = |(flow, name, start): (Flow, &str, &str)| {
        let url = |key: &str| {
            let text = scheme["flows"][name][key].as_str().filter(|text| !text.is_empty())?;
            Url::options().base_url(base).parse(text).ok()
        };
        let start_url = url(start);
        let refresh_url = url("refreshUrl");
        Some(Offer { flow, start_url, token_url: url("tokenUrl")?, refresh_url })
    };
    FLOWS.into_iter().filter_map(offer).collect()
}

/// A description from a URL can change at any time, so it cannot choose who gets the secrets.
pub fn check_origins(
    provider: &Provider,
    oauth: &OAuthSettings,
    settings: &OpenApiSettings,
) -> Result<()> {
    let Some(remote) = description_url(settings) else { return Ok(()) };
    let configured = [&settings.base_url, &oauth.token_url, &oauth.device_url];
    let known: Vec<_> = configured.into_iter().flatten().chain([remote]).map(Url::origin).collect();
    let contacted = [
        ("token_url", Some(&provider.token_url)),
        ("token_url", Some(&provider.refresh_url)),
        ("device_url", provider.device_url.as_ref()),
    ];
    for (key, url) in contacted {
        if let Some(url) = url.filter(|url| !known.contains(&url.origin())) {
            return Err(Error::invalid(format!(
                "the description sends OAuth secrets to another origin; \
                 if you trust it, add `{key} = \"{url}\"` to `oauth` in the config"
            )));
        }
    }
    Ok(())
}
