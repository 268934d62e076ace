//! The terms of a sign-in to a protected resource: which server, as which client, for which scopes.

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::Resource;
use super::challenge::{Challenge, widen};
use super::discovery::{Discovery, ResourceMetadata, ServerMetadata, is_same_issuer, lists, quote};
use super::endpoint::exchange;
use super::provider::Provider;
use super::sign_in::DEVICE_GRANT;
use ctxfs_config::{Flow, OAuthSettings};
use ctxfs_core::error::{Error, Result};

const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";
const OFFLINE: &str = "offline_access";

/// It is stored with the tokens, so that these go to no other server.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub resource: String,
    /// Empty if the config names the endpoints and no issuer.
    pub issuer: String,
    /// Whether the server promises `iss` in the browser's redirect (RFC 9207).
    pub names_itself: bool,
    pub provider: Provider,
    pub client: Client,
    pub scopes: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    /// From a registration. One from the config is not stored.
    pub secret: Option<String>,
    pub has_secret_in_form: bool,
}

impl Resource {
    /// Asks the servers afresh, so that a move to another authorization server is followed.
    pub(super) async fn negotiate(
        &self,
        challenge: &Challenge,
        flow: Flow,
        redirect_url: Option<&Url>,
    ) -> Result<Grant> {
        let discovery = Discovery { pools: &self.pools, url: &self.url };
        let (resource, server) = if Provider::is_configured(&self.settings) {
            let issuer = self.settings.issuer.clone().unwrap_or_default();
            (discovery.unpublished(), ServerMetadata { issuer, ..ServerMetadata::default() })
        } else {
            let resource = discovery.resource(challenge).await?;
            let listed = resource.authorization_servers.iter().flatten().next();
            let issuer = self.settings.issuer.as_ref().or(listed);
            let server = discovery.server(issuer.map(String::as_str)).await?;
            check_pkce(&server, flow)?;
            (resource, server)
        };
        let (former, has_moved) = match self.grant()? {
            Some(former) if is_same_issuer(&former.issuer, &server.issuer) => {
                (former.scopes, false)
            }
            other => (Vec::new(), other.is_some()),
        };
        if has_moved && !self.settings.client_id.is_empty() {
            return Err(Error::denied(format!(
                "the server has moved its sign-in to {}; if you trust that, set it as `issuer` in \
                 this source's `oauth`, with a `client_id` from there",
                quote(&server.issuer)
            )));
        }
        let provider = self.provider(&discovery, &server, flow)?;
        let mut scopes = self.first_scopes(challenge, &resource);
        widen(&mut scopes, &former);
        widen(&mut scopes, &self.noted()?.scopes);
        // On its own it would replace the server's default scopes.
        let is_renewed = flow != Flow::ClientCredentials && !scopes.is_empty();
        if is_renewed && lists(&server.scopes_supported, OFFLINE) {
            widen(&mut scopes, &[OFFLINE.into()]);
        }
        Ok(Grant {
            client: self.client(&discovery, &server, &scopes, redirect_url).await?,
            names_itself: server.authorization_response_iss_parameter_supported == Some(true),
            resource: resource.resource,
            issuer: server.issuer,
            provider,
            scopes,
        })
    }

    fn first_scopes(&self, challenge: &Challenge, resource: &ResourceMetadata) -> Vec<String> {
        let supported = resource.scopes_supported.as_deref().unwrap_or_default();
        let choices = [&self.settings.scopes, &challenge.scopes, supported];
        choices.into_iter().find(|scopes| !scopes.is_empty()).unwrap_or_default().to_vec()
    }

    fn provider(
        &self,
        discovery: &Discovery,
        server: &ServerMetadata,
        flow: Flow,
    ) -> Result<Provider> {
        let own = &self.settings;
        let either = |own: &Option<Url>, published: &Option<String>| match (own, published) {
            (None, Some(published)) => discovery.follow(published).map(Some),
            _ => Ok(own.clone()),
        };
        let settings = OAuthSettings {
            flow: Some(flow),
            authorization_url: either(&own.authorization_url, &server.authorization_endpoint)?,
            device_url: either(&own.device_url, &server.device_authorization_endpoint)?,
            token_url: either(&own.token_url, &server.token_endpoint)?,
            ..own.clone()
        };
        Provider::new(&settings, &[])
    }

    /// In MCP's order: a client from the config, a metadata document, a new registration.
    async fn client(
        &self,
        discovery: &Discovery<'_>,
        server: &ServerMetadata,
        scopes: &[String],
        redirect_url: Option<&Url>,
    ) -> Result<Client> {
        let methods = &server.token_endpoint_auth_methods_supported;
        let has_secret_in_form = lists(methods, POST) && !lists(methods, BASIC);
        let known = |id: &str| Ok(Client { id: id.into(), secret: None, has_secret_in_form });
        if !self.settings.client_id.is_empty() {
            return known(&self.settings.client_id);
        }
        if let Some(document) = &self.settings.client_metadata_url
            && server.client_id_metadata_document_supported == Some(true)
        {
            return known(document.as_str());
        }
        let endpoint = server.registration_endpoint.as_ref();
        let endpoint = endpoint.ok_or_else(|| unregistered("the server registers no clients"))?;
        let method = ["none", BASIC, POST].into_iter().find(|method| lists(methods, method));
        self.register(&discovery.follow(endpoint)?, method.unwrap_or("none"), scopes, redirect_url)
            .await
    }

    /// RFC 7591. Each sign-in registers anew, as its port differs and servers forget clients.
    async fn register(
        &self,
        url: &Url,
        method: &str,
        scopes: &[String],
        redirect_url: Option<&Url>,
    ) -> Result<Client> {
        let grant = redirect_url.map_or(DEVICE_GRANT, |_| "authorization_code");
        let mut registration = json!({
            "client_name": "ctxfs",
            "application_type": "native",
            "grant_types": [grant, "refresh_token"],
            "response_types": Vec::from_iter(redirect_url.map(|_| "code")),
            "redirect_uris": Vec::from_iter(redirect_url.map(Url::as_str)),
            "token_endpoint_auth_method": method,
        });
        if !scopes.is_empty() {
            registration["scope"] = scopes.join(" ").into();
        }
        let pool = self.pools.own(url).await?;
        let request = (pool.post(url.clone()).body(registration.to_string()))
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/json");
        let (response, answer) = exchange(request, url).await?;
        let text = |key: &str| answer[key].as_str().filter(|text| !text.is_empty());
        let Some(id) = text("client_id").filter(|_| response.status().is_success()) else {
            let said = text("error_description").or(text("error"));
            let said = said.map(|said| format!(" and {}", quote(said))).unwrap_or_default();
            let status = response.status();
            return Err(unregistered(&format!("{url} answered HTTP {status}{said}")));
        };
        let method = text("token_endpoint_auth_method").unwrap_or(method);
        Ok(Client {
            id: id.into(),
            secret: text("client_secret").filter(|_| method != "none").map(String::from),
            has_secret_in_form: method == POST,
        })
    }
}

fn check_pkce(server: &ServerMetadata, flow: Flow) -> Result<()> {
    if flow != Flow::AuthorizationCode || lists(&server.code_challenge_methods_supported, "S256") {
        return Ok(());
    }
    Err(Error::denied(format!(
        "{} does not say that it has PKCE; if it does, set `authorization_url` and `token_url` \
         in this source's `oauth`",
        quote(&server.issuer)
    )))
}

fn unregistered(why: &str) -> Error {
    Error::invalid(format!(
        "{why}; register an app there, and add its `client_id` to this source's `oauth`"
    ))
}
