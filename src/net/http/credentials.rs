//! What the daemon adds to a request, and the encoding that it shares with arguments.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{CONTENT_TYPE, COOKIE, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::bearer::Bearer;
use crate::address::encode;
use crate::oauth::{Resource, Session, Token};
use ctxfs_config::Renewable;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::secret::MASK;

const FORMS: [&str; 2] = ["multipart/", "application/x-www-form-urlencoded"];

/// Headers that a config sets to choose a format. Hiding them would only spoil a dry run.
const PUBLIC_HEADERS: [&str; 4] = ["accept", "accept-language", "content-type", "user-agent"];

/// Configured headers, query pairs and cookies. They go to the request's first origin only.
#[derive(Clone, Default)]
pub struct Credentials {
    headers: HeaderMap,
    query: Vec<(String, String)>,
    cookies: Vec<(String, String)>,
    pub(super) bearer: Option<Bearer>,
    /// Provides `bearer` as each request leaves, once somebody has signed in.
    pub(super) resource: Option<Arc<Resource>>,
    /// The request has left its origin, so it goes without the client's certificate too.
    pub(super) is_cross_origin: bool,
}

impl Credentials {
    /// None at all, for a request that has left its origin.
    pub fn cross_origin() -> Self {
        Self { is_cross_origin: true, ..Self::default() }
    }

    /// The `Authorization` header then holds the session's token of the moment.
    pub fn add_oauth(&mut self, session: Arc<Session>) -> Result<()> {
        self.check_no_authorization()?;
        self.bearer = Some(Bearer { session, token: None });
        self.add_header("authorization", &format!("Bearer {MASK}"))
    }

    /// Requests then carry a token if there is one, and a refusal says how to get one.
    pub fn add_resource(&mut self, resource: Arc<Resource>) -> Result<()> {
        self.check_no_authorization()?;
        self.resource = Some(resource);
        Ok(())
    }

    fn check_no_authorization(&self) -> Result<()> {
        if !self.has_header("authorization") {
            return Ok(());
        }
        Err(Error::invalid("`oauth` sets the Authorization header; take it out of `headers`"))
    }

    pub(super) fn use_token(&mut self, token: Token) -> Result<()> {
        self.add_header("authorization", &format!("Bearer {}", token.value))?;
        if let Some(bearer) = &mut self.bearer {
            bearer.token = Some(token);
        }
        Ok(())
    }

    pub fn add_header(&mut self, name: &str, value: &str) -> Result<()> {
        let header = HeaderName::try_from(name)
            .map_err(|_| Error::invalid(format!("{name:?} is not a valid header name")))?;
        self.headers.insert(header, secret_value(name, value)?);
        Ok(())
    }

    pub fn add_query(&mut self, name: &str, value: &str) {
        self.query.push((name.to_owned(), encode(value)));
    }

    pub fn add_cookie(&mut self, name: &str, value: &str) -> Result<()> {
        secret_value(name, &format!("{name}={value}"))?;
        self.cookies.push((name.to_owned(), value.to_owned()));
        Ok(())
    }

    /// Adds `other`, which wins where both have a name.
    pub fn extend(&mut self, other: &Self) {
        if other.has_header("authorization") {
            self.bearer.clone_from(&other.bearer);
        }
        self.headers.extend(other.headers.clone());
        self.query.retain(|(name, _)| !other.has_query(name));
        self.query.extend_from_slice(&other.query);
        self.cookies.retain(|(name, _)| !other.has_cookie(name));
        self.cookies.extend_from_slice(&other.cookies);
    }

    pub(super) fn is_empty(&self) -> bool {
        let mut names = self.headers.keys();
        names.all(|name| PUBLIC_HEADERS.contains(&name.as_str()))
            && self.query.is_empty()
            && self.cookies.is_empty()
    }

    /// Puts each renewed secret where its old one stands.
    pub(super) fn substitute(&mut self, changes: &[(String, String)], renewable: &Renewable) {
        for (old, new) in changes {
            for (name, value) in &mut self.headers {
                let text = String::from_utf8_lossy(value.as_bytes());
                let pair =
                    text.strip_prefix("Basic ").and_then(|it| BASE64_STANDARD.decode(it).ok());
                let text = match pair.and_then(|pair| String::from_utf8(pair).ok()) {
                    Some(pair) if pair.contains(old) => {
                        // A program's secret may be the whole pair, which was not known before.
                        let is_whole = new.contains(':') && pair.strip_suffix(':') == Some(old);
                        let pair = if is_whole { new.clone() } else { pair.replace(old, new) };
                        let encoded = BASE64_STANDARD.encode(pair);
                        renewable.register_secret(&encoded);
                        format!("Basic {encoded}")
                    }
                    _ => text.replace(old, new),
                };
                if let Ok(renewed) = secret_value(name.as_str(), &text) {
                    *value = renewed;
                }
            }
            self.query.iter_mut().for_each(|(_, it)| *it = it.replace(&encode(old), &encode(new)));
            self.cookies.iter_mut().for_each(|(_, it)| *it = it.replace(old, new));
        }
    }

    pub fn has_header(&self, name: &str) -> bool {
        self.headers.contains_key(name)
    }

    pub fn has_query(&self, name: &str) -> bool {
        self.query.iter().any(|(own, _)| own == name)
    }

    pub fn has_cookie(&self, name: &str) -> bool {
        let header = self.headers.get(COOKIE).and_then(|value| value.to_str().ok());
        let mut in_header = header.unwrap_or_default().split(';').filter_map(|c| c.split_once('='));
        self.cookies.iter().any(|(own, _)| own == name)
            || in_header.any(|(own, _)| own.trim() == name)
    }

    pub(super) fn apply(&self, url: &mut Url, headers: &mut HeaderMap) {
        let cookies = headers.remove(COOKIE);
        // A form cannot be read under another type, or without its boundary.
        let is_form = |value: &&HeaderValue| {
            FORMS.iter().any(|form| value.as_bytes().starts_with(form.as_bytes()))
        };
        let form_type = headers.get(CONTENT_TYPE).filter(is_form).cloned();
        headers.extend(self.headers.clone());
        if let Some(form_type) = form_type {
            headers.insert(CONTENT_TYPE, form_type);
        }
        for (name, value) in &self.cookies {
            append_cookie(headers, &format!("{name}={value}"));
        }
        let cookies = cookies.as_ref().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let pairs = cookies.iter().flat_map(|cookies| cookies.split(';')).map(str::trim);
        let is_free =
            |pair: &&str| !self.has_cookie(pair.split('=').next().unwrap_or_default().trim());
        let pairs: Vec<_> = pairs.filter(is_free).collect();
        if !pairs.is_empty() {
            append_cookie(headers, &pairs.join("; "));
        }
        self.remove_from(url);
        for (name, value) in &self.query {
            append_query(url, &format!("{}={value}", encode(name)));
        }
    }

    /// Takes out of `url` every query pair that has a credential's name.
    pub(super) fn remove_from(&self, url: &mut Url) {
        let Some(query) = url.query().filter(|_| !self.query.is_empty()) else { return };
        let is_ours = |pair: &str| {
            url::form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| self.has_query(&name))
        };
        let rest = query.split('&').filter(|pair| !is_ours(pair)).collect::<Vec<_>>().join("&");
        url.set_query((!rest.is_empty()).then_some(&rest));
    }

    pub(super) fn masked(&self) -> Self {
        let mut masked = self.clone();
        for (name, value) in &mut masked.headers {
            if !PUBLIC_HEADERS.contains(&name.as_str()) {
                *value = masked_header(value);
            }
        }
        for (_, value) in masked.query.iter_mut().chain(&mut masked.cookies) {
            MASK.clone_into(value);
        }
        masked
    }
}

fn masked_header(value: &HeaderValue) -> HeaderValue {
    let is_used = |scheme: &&str| value.as_bytes().starts_with(scheme.as_bytes());
    let scheme = ["Bearer ", "Basic "].into_iter().find(is_used).unwrap_or_default();
    HeaderValue::try_from(format!("{scheme}{MASK}")).unwrap_or(HeaderValue::from_static(MASK))
}

fn secret_value(name: &str, value: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(value).map_err(|_| {
        Error::invalid(format!("the value for {name:?} holds a line break or a control character"))
    })?;
    value.set_sensitive(true);
    Ok(value)
}

/// `pairs` is encoded already.
pub fn append_query(url: &mut Url, pairs: &str) {
    match url.query().filter(|query| !query.is_empty()) {
        Some(query) => url.set_query(Some(&format!("{query}&{pairs}"))),
        None => url.set_query(Some(pairs)),
    }
}

/// `pairs` is free of control characters.
pub fn append_cookie(headers: &mut HeaderMap, pairs: &str) {
    let before = headers.get(COOKIE).map(|value| [value.as_bytes(), b"; "].concat());
    let joined = [&before.unwrap_or_default(), pairs.as_bytes()].concat();
    if let Ok(value) = HeaderValue::try_from(joined) {
        headers.insert(COOKIE, value);
    }
}
