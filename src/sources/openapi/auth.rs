//! Turns `headers`, `auth` and `oauth` into the credentials of each operation.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use serde_json::Value;

use super::document::Document;
use super::flows;
use super::parameter::ParameterLocation;
use crate::SourceContext;
use crate::json::{entries, items};
use ctxfs_config::{Access, OAuthSettings, OpenApiSettings};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::secret::Secrets;
use ctxfs_net::http::{Credentials, encode};
use ctxfs_net::oauth::Session;

pub struct Auth {
    headers: Credentials,
    /// The configured security schemes, by name.
    schemes: IndexMap<String, Credentials>,
    /// The description's API keys, configured or not. They have no values.
    keys: Credentials,
    pub oauth: Option<Arc<Session>>,
}

impl Auth {
    pub fn new(
        source: &str,
        document: &Document,
        settings: &OpenApiSettings,
        access: &Access,
        context: &SourceContext,
    ) -> Result<Self> {
        let mut headers = Credentials::default();
        for (name, value) in &settings.headers {
            headers.add_header(name, value).context(|| "`headers` in the config")?;
        }
        let mut schemes = IndexMap::new();
        for (name, secret) in &settings.auth {
            let credentials = find_scheme(document, name)
                .and_then(|scheme| credentials_for(scheme, secret, &context.secrets))
                .context(|| format!("`auth.{name}` in the config"))?;
            schemes.insert(name.clone(), credentials);
        }
        let mut keys = Credentials::default();
        let api_keys = all_schemes(document).filter(|(_, scheme)| scheme["type"] == "apiKey");
        for key in api_keys.filter_map(|(_, key)| credentials_for(key, "", &context.secrets).ok()) {
            keys.extend(&key);
        }
        let mut auth = Self { headers, schemes, keys, oauth: None };
        let Some(oauth) = &access.oauth else { return Ok(auth) };

        let served = auth.oauth_schemes(document, oauth)?;
        let offers =
            served.iter().flat_map(|(_, scheme)| flows::offers(document, scheme, settings));
        auth.oauth = Session::new(source, access, &offers.collect::<Vec<_>>(), context)?;
        if let Some(session) = auth.oauth.clone() {
            flows::check_origins(session.provider(), oauth, settings)?;
            // This also refuses an Authorization header that would hide the token.
            let mut with_token = auth.headers.clone();
            with_token.add_oauth(session)?;
            if served.is_empty() {
                auth.headers = with_token;
            } else {
                auth.schemes
                    .extend(served.iter().map(|(name, _)| (name.to_string(), with_token.clone())));
            }
        }
        Ok(auth)
    }

    /// The schemes that the token of `oauth` meets.
    fn oauth_schemes<'a>(
        &self,
        document: &'a Document,
        oauth: &'a OAuthSettings,
    ) -> Result<Vec<(&'a str, &'a Value)>> {
        if let Some(name) = &oauth.scheme {
            let scheme = find_scheme(document, name).context(|| "`oauth.scheme` in the config")?;
            return Ok(vec![(name, scheme)]);
        }
        let takes_tokens = |scheme: &Value| {
            matches!(scheme["type"].as_str(), Some("oauth2" | "openIdConnect"))
                || scheme["scheme"].as_str().is_some_and(|word| word.eq_ignore_ascii_case("bearer"))
        };
        let unmet = all_schemes(document).filter(|(name, _)| !self.schemes.contains_key(*name));
        Ok(unmet.filter(|(_, scheme)| takes_tokens(scheme)).collect())
    }

    /// Whether this parameter is a credential or is set by the config, and so is no argument.
    pub fn supplies(&self, location: ParameterLocation, name: &str) -> bool {
        self.schemes.values().chain([&self.headers, &self.keys]).any(|credentials| match location {
            ParameterLocation::Path => false,
            ParameterLocation::Query => credentials.has_query(name),
            ParameterLocation::Header => credentials.has_header(name),
            ParameterLocation::Cookie => credentials.has_cookie(name),
        })
    }

    /// `security` is the operation's list of alternatives, or else the description's.
    pub fn credentials(&self, security: Option<&Value>) -> Credentials {
        let mut credentials = Credentials::default();
        for scheme in self.choose(security) {
            credentials.extend(scheme);
        }
        credentials.extend(&self.headers);
        credentials
    }

    fn choose(&self, security: Option<&Value>) -> Vec<&Credentials> {
        // Many descriptions define a scheme and never say where it applies.
        let Some(security) = security else { return self.schemes.values().collect() };
        let configured = |alternative| -> Vec<_> {
            entries(alternative).filter_map(|(name, _)| self.schemes.get(name)).collect()
        };
        let is_met = |alternative: &&Value| {
            entries(alternative).all(|(name, _)| self.schemes.contains_key(name))
        };
        // `headers` may hold the rest of an alternative that `auth` meets only in part.
        let alternatives = items(security).iter();
        let best_first = alternatives.clone().filter(is_met).chain(alternatives);
        best_first.map(configured).find(|schemes| !schemes.is_empty()).unwrap_or_default()
    }
}

fn all_schemes(document: &Document) -> impl Iterator<Item = (&str, &Value)> {
    let schemes = entries(&document.root()["components"]["securitySchemes"]);
    schemes.filter_map(|(name, scheme)| Some((name, document.resolve(scheme).ok()?)))
}

fn find_scheme<'a>(document: &'a Document, name: &str) -> Result<&'a Value> {
    let schemes = &document.root()["components"]["securitySchemes"];
    if let Some(scheme) = schemes.get(name) {
        return document.resolve(scheme);
    }
    let known: Vec<_> = entries(schemes).map(|(name, _)| format!("{name:?}")).collect();
    Err(Error::invalid(if known.is_empty() {
        "the description has no security schemes; use `headers` instead".to_owned()
    } else {
        format!("the description has no such security scheme; it has {}", known.join(", "))
    }))
}

fn credentials_for(scheme: &Value, secret: &str, secrets: &Secrets) -> Result<Credentials> {
    let field = |key: &str| scheme[key].as_str().unwrap_or_default();
    let mut credentials = Credentials::default();
    secrets.add(secret);
    match (field("type"), field("in"), field("scheme").to_ascii_lowercase().as_str()) {
        ("apiKey", "header", _) => credentials.add_header(field("name"), secret)?,
        ("apiKey", "cookie", _) => credentials.add_cookie(field("name"), secret)?,
        ("apiKey", "query", _) => {
            secrets.add(&encode(secret));
            credentials.add_query(field("name"), secret);
        }
        ("http", _, "basic") => {
            // A key alone is a user name with no password.
            let (user, password) = secret.split_once(':').unwrap_or((secret, ""));
            let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
            secrets.add(password);
            secrets.add(&encoded);
            credentials.add_header("authorization", &format!("Basic {encoded}"))?;
        }
        ("http", _, "bearer") | ("oauth2" | "openIdConnect", ..) => {
            credentials.add_header("authorization", &format!("Bearer {secret}"))?;
        }
        _ => return Err(Error::invalid("this kind of scheme is not supported; use `headers`")),
    }
    Ok(credentials)
}
