//! Finds the authorization server of a protected resource (RFC 9728, RFC 8414, OpenID discovery).

use reqwest::header::{ACCEPT, LOCATION};
use serde::Deserialize;
use serde_json::{Value, json};
use url::{Position, Url};

use super::challenge::Challenge;
use super::endpoint::exchange;
use super::provider::check_private;
use crate::address::{leads_to_this_machine, origin};
use crate::pool::Pools;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::{brief, printable};

const MAX_REDIRECTS: usize = 3;

#[derive(Default, Deserialize)]
pub struct ResourceMetadata {
    /// Goes into requests exactly as it was published.
    pub resource: String,
    pub authorization_servers: Option<Vec<String>>,
    pub scopes_supported: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
pub struct ServerMetadata {
    pub issuer: String,
    pub authorization_endpoint: Option<String>,
    pub device_authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub registration_endpoint: Option<String>,
    pub scopes_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: Option<bool>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
}

pub fn lists(list: &Option<Vec<String>>, wanted: &str) -> bool {
    list.iter().flatten().any(|item| item == wanted)
}

pub struct Discovery<'a> {
    pub pools: &'a Pools,
    /// The protected resource.
    pub url: &'a Url,
}

impl Discovery<'_> {
    /// For a server that publishes nothing, its own address and no authorization server.
    pub async fn resource(&self, challenge: &Challenge) -> Result<ResourceMetadata> {
        let known = "/.well-known/oauth-protected-resource";
        let (origin, path) = parts(self.url);
        let usual = [format!("{origin}{known}{path}"), format!("{origin}{known}")];
        let places = challenge.metadata_url.iter().cloned().chain(usual).collect();
        let Some(found) = self.first(places, "resource").await? else {
            return Ok(self.unpublished());
        };
        let metadata: ResourceMetadata = parse(found, &origin)?;
        if !Url::parse(&metadata.resource).is_ok_and(|resource| covers(&resource, self.url)) {
            return Err(Error::denied(format!(
                "{origin} asks for a token for another resource, {}; check the source's URL",
                quote(&metadata.resource)
            )));
        }
        Ok(metadata)
    }

    pub fn unpublished(&self) -> ResourceMetadata {
        let (origin, path) = parts(self.url);
        ResourceMetadata { resource: origin + path, ..ResourceMetadata::default() }
    }

    /// Without an issuer, the resource's origin is its own, as in MCP's revision 2025-03-26.
    pub async fn server(&self, issuer: Option<&str>) -> Result<ServerMetadata> {
        let own = parts(self.url).0;
        let expected = issuer.unwrap_or(&own);
        let url = self.follow(expected)?;
        let (origin, path) = parts(&url);
        let places = vec![
            format!("{origin}/.well-known/oauth-authorization-server{path}"),
            format!("{origin}/.well-known/openid-configuration{path}"),
            format!("{origin}{path}/.well-known/openid-configuration"),
        ];
        let found = match self.first(places, "issuer").await? {
            Some(found) => found,
            None if issuer.is_none() => json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "code_challenge_methods_supported": ["S256"],
            }),
            None => {
                return Err(Error::io(format!(
                    "{url} does not publish its endpoints; set `authorization_url` and \
                     `token_url` in this source's `oauth`"
                )));
            }
        };
        let metadata: ServerMetadata = parse(found, &origin)?;
        if !is_same_issuer(&metadata.issuer, expected) {
            return Err(Error::denied(format!(
                "{url} claims to be another issuer, {}; tell whoever runs it",
                quote(&metadata.issuer)
            )));
        }
        Ok(metadata)
    }

    /// An address that a server gave. A remote server cannot send us to this machine.
    pub fn follow(&self, address: &str) -> Result<Url> {
        let url = Url::parse(address).ok().filter(|url| !leads_to_this_machine(self.url, url));
        let url = url.ok_or_else(|| {
            Error::denied(format!("the server names {}, which is no remote URL", quote(address)))
        })?;
        check_private(&url).map(|()| url)
    }

    /// The first document that has `key`. Some sites answer every path with a page.
    async fn first(&self, mut places: Vec<String>, key: &str) -> Result<Option<Value>> {
        places.dedup();
        for place in places {
            let found = self.get(self.follow(&place)?).await?;
            if found[key].is_string() {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    async fn get(&self, mut url: Url) -> Result<Value> {
        for _ in 0..=MAX_REDIRECTS {
            let pool = self.pools.own(&url).await?;
            let request = pool.get(url.clone()).header(ACCEPT, "application/json");
            let (response, body) = exchange(request, &url).await?;
            let status = response.status();
            let location = response.headers().get(LOCATION).filter(|_| status.is_redirection());
            match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                Some(next) => url = self.follow(next.as_str())?,
                None if status.is_success() => return Ok(body),
                None if status.is_server_error() => {
                    return Err(Error::io(format!("{url} answered HTTP {status}; try again")));
                }
                None => break,
            }
        }
        Ok(Value::Null)
    }
}

/// Servers often publish an issuer with a final slash in one place and without in the other.
pub fn is_same_issuer(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

pub fn quote(text: &str) -> String {
    format!("`{}`", brief(&printable(text), 200))
}

fn parse<T: for<'a> Deserialize<'a>>(document: Value, origin: &str) -> Result<T> {
    serde_json::from_value(document).map_err(|why| {
        Error::io(format!(
            "cannot read the OAuth metadata of {origin}: {}",
            quote(&why.to_string())
        ))
    })
}

/// The origin, and the path without a final slash.
fn parts(url: &Url) -> (String, &str) {
    let path = &url[Position::BeforePath..Position::AfterPath];
    (origin(url), path.trim_end_matches('/'))
}

fn covers(resource: &Url, url: &Url) -> bool {
    let rest = parts(url).1.strip_prefix(parts(resource).1);
    resource.origin() == url.origin()
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_covers_whole_segments_of_its_own_origin() {
        let url = "https://h/api/mcp?key=1".parse().unwrap();
        let covered = |resource: &str| covers(&resource.parse().unwrap(), &url);
        assert!(["https://h", "https://H/api/", "https://h/api/mcp"].into_iter().all(covered));
        assert!(
            !["https://h/ap", "https://h:1/api", "https://h/api/mcp/x"].into_iter().any(covered)
        );
    }

    #[test]
    fn a_remote_server_cannot_name_this_machine_or_plain_http() {
        let pools = &Pools::default();
        let url = &"https://h/mcp".parse().unwrap();
        let follow = |address| Discovery { pools, url }.follow(address);
        assert_eq!(follow("https://other/token").unwrap().as_str(), "https://other/token");
        for (address, why) in [
            ("https://localhost/", "no remote URL"),
            ("http://h/", "needs HTTPS"),
            ("file:///x", "needs HTTPS"),
        ] {
            let error = follow(address).unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        }
    }
}
