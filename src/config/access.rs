//! How a source reaches its server: OAuth, certificates and proxies. Every HTTP source has these.

use std::path::PathBuf;

use url::Url;

use super::document::{Item, Table, authority_file, credential, secret_file, template, text};
use super::expand::Expander;
use super::keys::{Keys, keys};
use super::named::named;
use super::template::Template;
use ctxfs_core::error::Result;

/// Variables that count although no config names them, each in the order of precedence.
const HTTP_PROXY: [&str; 4] = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
const HTTPS_PROXY: [&str; 4] = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];
const NO_PROXY: [&str; 2] = ["no_proxy", "NO_PROXY"];
pub const CERTIFICATE_VARIABLES: [&str; 2] = ["SSL_CERT_FILE", "SSL_CERT_DIR"];

pub const HTTP_KEYS: Keys = keys! {
    /// Headers to send with each call: { Authorization = "Bearer ${TOKEN}" }.
    headers: Map(&Text),
    /// How to get an OAuth 2 token for the calls.
    oauth: Table(&[OAUTH_KEYS]),
};

pub const CERTIFICATE_KEYS: Keys = keys! {
    /// A PEM file with authorities to trust besides the system's.
    ca_file: Text,
    /// A PEM file with a client certificate, and perhaps its key.
    client_cert: Text,
    /// A PEM file with the key of `client_cert`, without a passphrase.
    client_key: Text,
};

const OAUTH_KEYS: Keys = keys! {
    /// Your app at the provider.
    client_id: Text,
    /// The app's secret, best written as "${VARIABLE}".
    client_secret: Text,
    /// For an MCP server: the HTTPS address of your client ID metadata document.
    client_metadata_url: Text,
    /// For an MCP server: its authorization server. By default the first that it names.
    issuer: Text,
    /// How a token is obtained.
    flow: Word(&["authorization_code", "device", "client_credentials"]),
    /// The scopes to ask for.
    scopes: List(&Text),
    /// The OpenAPI security scheme that the token meets.
    scheme: Text,
    /// Where a person signs in. By default from the description or the server.
    authorization_url: Text,
    /// Where the device flow begins. By default from the description or the server.
    device_url: Text,
    /// Where tokens are issued. By default from the description or the server.
    token_url: Text,
    /// For a provider that wants the registered one exactly.
    redirect_url: Text,
    /// Further fields for the flow's first request, such as `audience`.
    params: Map(&Text),
};

pub fn proxy_variables() -> impl Iterator<Item = &'static str> {
    HTTP_PROXY.into_iter().chain(HTTPS_PROXY).chain(NO_PROXY)
}

#[derive(Clone, Default, PartialEq)]
pub struct Access {
    pub oauth: Option<OAuthSettings>,
    /// The credentials are an agent's own, so no stored sign-in may stand in for them.
    pub is_agents_own: bool,
    pub network: Network,
}

#[derive(Clone, Default, PartialEq)]
pub struct Network {
    pub renewable: super::Renewable,
    /// PEM, trusted on top of the system's authorities.
    pub ca: Option<Vec<u8>>,
    /// PEM: a client's certificate and its key.
    pub identity: Option<Vec<u8>>,
    /// These two replace the system's authorities.
    pub system_ca_file: Option<PathBuf>,
    pub system_ca_dirs: Option<PathBuf>,
    pub http_proxy: Option<String>,
    pub https_proxy: Option<String>,
    pub no_proxy: Option<String>,
}

#[derive(Clone, Default, PartialEq)]
pub struct OAuthSettings {
    /// Empty if an MCP server is to provide one.
    pub client_id: String,
    /// Where the client's metadata document is, which then serves as its ID.
    pub client_metadata_url: Option<Url>,
    /// The authorization server, whichever an MCP server names.
    pub issuer: Option<String>,
    pub client_secret: Option<String>,
    pub flow: Option<Flow>,
    pub scopes: Vec<String>,
    /// The name of an OpenAPI security scheme.
    pub scheme: Option<String>,
    pub authorization_url: Option<Url>,
    pub device_url: Option<Url>,
    pub token_url: Option<Url>,
    pub redirect_url: Option<Url>,
    /// Sent with the request that begins a flow, such as `audience`.
    pub params: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flow {
    AuthorizationCode,
    Device,
    ClientCredentials,
}

#[derive(Clone, Default)]
pub struct AccessConfig {
    oauth: Option<OAuthConfig>,
    is_agents_own: bool,
    ca_file: Option<Template>,
    client_cert: Option<Template>,
    client_key: Option<Template>,
}

impl AccessConfig {
    pub fn read(table: &Table) -> Result<Self> {
        if let (Some(key), None) = (table.get("client_key"), table.get("client_cert")) {
            return Err(key.error("add the certificate of this key as `client_cert`"));
        }
        // Without a file of its own, the key is in the certificate's.
        let certificate = if table.get("client_key").is_some() { template } else { secret_file };
        Ok(Self {
            oauth: table.optional("oauth", OAuthConfig::read)?,
            is_agents_own: false,
            ca_file: table.optional("ca_file", authority_file)?,
            client_cert: table.optional("client_cert", certificate)?,
            client_key: table.optional("client_key", secret_file)?,
        })
    }

    pub fn without_sign_in(&self) -> Self {
        Self { oauth: None, is_agents_own: true, ..self.clone() }
    }

    /// `credentials` are the source's own, besides those of OAuth.
    pub fn settings(&self, expander: &Expander, credentials: Vec<&Template>) -> Result<Access> {
        let client_secret = self.oauth.iter().flat_map(|oauth| &oauth.client_secret);
        let pem =
            |file: &Option<Template>| file.as_ref().map(|file| expander.pem(file)).transpose();
        let key = pem(&self.client_key)?.unwrap_or_default();
        let [file, dirs] = CERTIFICATE_VARIABLES.map(|name| expander.first_set(&[name]));
        let network = Network {
            renewable: expander.renewable(credentials.into_iter().chain(client_secret), true)?,
            ca: pem(&self.ca_file)?,
            identity: pem(&self.client_cert)?.map(|cert| [&cert[..], b"\n", &key].concat()),
            system_ca_file: file.map(Into::into),
            system_ca_dirs: dirs.map(Into::into),
            http_proxy: expander.first_set(&HTTP_PROXY),
            https_proxy: expander.first_set(&HTTPS_PROXY),
            no_proxy: expander.first_set(&NO_PROXY),
        };
        let oauth = self.oauth.as_ref().map(|oauth| oauth.settings(expander)).transpose()?;
        Ok(Access { oauth, is_agents_own: self.is_agents_own, network })
    }
}

#[derive(Clone)]
struct OAuthConfig {
    client_id: Option<Template>,
    client_metadata_url: Option<Template>,
    issuer: Option<Template>,
    client_secret: Option<Template>,
    flow: Option<Flow>,
    scopes: Vec<String>,
    scheme: Option<String>,
    authorization_url: Option<Template>,
    device_url: Option<Template>,
    token_url: Option<Template>,
    redirect_url: Option<Template>,
    params: Vec<(String, Template)>,
}

impl OAuthConfig {
    fn read(item: &Item) -> Result<Self> {
        let table = item.table_of(&[OAUTH_KEYS])?;
        let client_id = table.optional("client_id", template)?;
        if client_id.is_none() && table.get("client_secret").is_some() {
            return Err(item.error("add your app's `client_id`"));
        }
        Ok(Self {
            client_id,
            client_metadata_url: table.optional("client_metadata_url", template)?,
            issuer: table.optional("issuer", template)?,
            client_secret: table.optional("client_secret", credential)?,
            flow: table.optional("flow", flow)?,
            scopes: table.list("scopes", text)?,
            scheme: table.optional("scheme", text)?,
            authorization_url: table.optional("authorization_url", template)?,
            device_url: table.optional("device_url", template)?,
            token_url: table.optional("token_url", template)?,
            redirect_url: table.optional("redirect_url", template)?,
            params: table.entries("params", named)?,
        })
    }

    fn settings(&self, expander: &Expander) -> Result<OAuthSettings> {
        let url = |url: &Option<Template>| url.as_ref().map(|url| expander.url(url)).transpose();
        let secret = self.client_secret.as_ref().map(|secret| expander.credential(secret));
        let param = |(name, value): &(String, Template)| Ok((name.clone(), expander.text(value)?));
        let text = |text: &Option<Template>| text.as_ref().map(|it| expander.text(it)).transpose();
        Ok(OAuthSettings {
            client_id: text(&self.client_id)?.unwrap_or_default(),
            client_metadata_url: url(&self.client_metadata_url)?,
            issuer: text(&self.issuer)?,
            client_secret: secret.transpose()?.filter(|secret| !secret.is_empty()),
            flow: self.flow,
            scopes: self.scopes.clone(),
            scheme: self.scheme.clone(),
            authorization_url: url(&self.authorization_url)?,
            device_url: url(&self.device_url)?,
            token_url: url(&self.token_url)?,
            redirect_url: url(&self.redirect_url)?,
            params: self.params.iter().map(param).collect::<Result<_>>()?,
        })
    }
}

fn flow(item: &Item) -> Result<Flow> {
    match item.string()? {
        "authorization_code" => Ok(Flow::AuthorizationCode),
        "device" => Ok(Flow::Device),
        "client_credentials" => Ok(Flow::ClientCredentials),
        _ => Err(item.error(r#"expected "authorization_code", "device" or "client_credentials""#)),
    }
}
