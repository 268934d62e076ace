//! Which server an operation is sent to.

use serde_json::Value;
use url::Url;

use crate::json::{entries, items};
use ctxfs_config::{Location, OpenApiSettings};
use ctxfs_core::error::{Error, Result};

/// Variables beyond it stay as they are, and so the server is refused.
const MAX_URL_BYTES: usize = 8 << 10;

pub struct Servers {
    base_url: Option<Url>,
    /// What a relative server is relative to.
    description_url: Option<Url>,
}

impl Servers {
    pub fn new(settings: &OpenApiSettings) -> Self {
        let description_url = description_url(settings).cloned();
        Self { base_url: settings.base_url.clone(), description_url }
    }

    /// Whether a path item, or one of its operations, has servers of its own.
    pub fn are_named_in(item: &Value) -> bool {
        entries(item).any(|(key, value)| key == "servers" || value.get("servers").is_some())
    }

    /// `scopes` are the objects that may have `servers`, the narrowest first and the root last.
    pub fn choose(&self, scopes: &[&Value]) -> Result<Url> {
        let mut lists = scopes.iter().map(|scope| items(&scope["servers"]));
        let Some(base_url) = &self.base_url else { return self.url(lists.find_map(<[_]>::first)) };
        let is_base = |server: &Value| {
            let bare = |url: &Url| url.as_str().trim_end_matches('/').to_owned();
            self.url(Some(server)).is_ok_and(|url| bare(&url) == bare(base_url))
        };
        // A `base_url` that only confirms the description's main server replaces no other.
        let confirms = lists.next_back().is_some_and(|main| main.first().is_some_and(is_base));
        match lists.find(|own| !own.is_empty()) {
            Some(own) if confirms && !own.iter().any(is_base) => self.url(own.first()),
            _ => Ok(base_url.clone()),
        }
    }

    fn url(&self, server: Option<&Value>) -> Result<Url> {
        let address = server.map_or_else(|| "/".to_owned(), with_default_variables);
        let url = match self.description_url.as_ref().or(self.base_url.as_ref()) {
            Some(base) => base.join(&address).ok(),
            None if address.starts_with("//") => format!("https:{address}").parse().ok(),
            None => address.parse().ok(),
        };
        url.filter(|url| matches!(url.scheme(), "http" | "https") && !address.contains('{'))
            .ok_or_else(|| {
                let what = match server {
                    Some(_) => {
                        format!("the description's server {address:?} is not a whole HTTP URL")
                    }
                    None => "the description names no server".to_owned(),
                };
                Error::invalid(format!("{what}; set `base_url` for this source in the config"))
            })
    }
}

/// `None` for a local description.
pub fn description_url(settings: &OpenApiSettings) -> Option<&Url> {
    match &settings.description {
        Location::Url(url) => Some(url),
        Location::File(_) => None,
    }
}

/// A default is put in as it is, even if it looks like another variable.
fn with_default_variables(server: &Value) -> String {
    let default = |name: &str| {
        let variable = &server["variables"][name];
        match variable.get("default").unwrap_or(&variable["enum"][0]) {
            Value::String(text) if text.len() <= MAX_URL_BYTES => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    };
    let mut pieces = server["url"].as_str().unwrap_or("/").split('{');
    let mut url = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let variable = piece.split_once('}').filter(|_| url.len() <= MAX_URL_BYTES);
        let filled = variable.and_then(|(name, rest)| Some(default(name)? + rest));
        url += &filled.unwrap_or_else(|| format!("{{{piece}"));
    }
    url
}
