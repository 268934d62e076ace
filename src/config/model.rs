//! `[agents.<name>.model]`, and the rest of what the proxy asks of a config.

use url::Url;

use super::access::{AccessConfig, CERTIFICATE_KEYS};
use super::document::{Item, boolean, count, template};
use super::expand::Expander;
use super::keys::{Keys, keys};
use super::named::{Named, expand_headers, header};
use super::template::Template;
use super::{Config, HostGrant, Network, Variables};
use crate::error::Result;
use crate::secret::Secrets;

pub const KEYS: &[Keys] = &[OWN_KEYS, CERTIFICATE_KEYS];
const OWN_KEYS: Keys = keys! {
    /// The model's API. Requests reach only this path and those below it.
    url: Required(&Text),
    /// Headers to add to each request. The key goes here, as "${VARIABLE}".
    headers: Map(&Text),
    /// The variable that holds, in the sandbox, the address to use in place of `url`.
    url_var: Text = "CTXFS_MODEL_URL",
    /// Ends a run that has used this many tokens.
    max_tokens: Count,
    /// Keeps each request and reply in the history.
    record: Boolean = false,
};

#[derive(Clone)]
pub struct ModelConfig {
    url: Template,
    headers: Vec<Named>,
    url_var: String,
    max_tokens: Option<u64>,
    is_recorded: bool,
    access: AccessConfig,
}

pub struct ModelSettings {
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub network: Network,
    pub max_tokens: Option<u64>,
    pub is_recorded: bool,
}

impl ModelConfig {
    pub(super) fn settings(&self, expander: &Expander) -> Result<ModelSettings> {
        Ok(ModelSettings {
            url: expander.url(&self.url)?,
            headers: expand_headers(&self.headers, expander)?,
            network: self.access.settings(expander, Vec::new())?.network,
            max_tokens: self.max_tokens,
            is_recorded: self.is_recorded,
        })
    }

    pub fn read(item: &Item) -> Result<Self> {
        let table = item.table_of(KEYS)?;
        let url = table.optional("url", template)?;
        Ok(Self {
            url: url.ok_or_else(|| item.error("add the `url` of the model's API"))?,
            headers: table.entries("headers", header)?,
            url_var: table.or_default(OWN_KEYS, "url_var", variable_name)?,
            max_tokens: table.optional("max_tokens", count)?,
            is_recorded: table.or_default(OWN_KEYS, "record", boolean)?,
            access: AccessConfig::read(&table)?,
        })
    }
}

fn variable_name(item: &Item) -> Result<String> {
    let name = item.string()?;
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(item.error(r#"expected a variable's name, such as "ANTHROPIC_BASE_URL""#));
    }
    Ok(name.to_owned())
}

impl Config {
    /// The operator has none, and neither has an agent that the config no longer names.
    pub fn host_grants(&self, agent: &str) -> &[HostGrant] {
        self.agent(agent).map(|agent| agent.network.as_slice()).unwrap_or_default()
    }

    /// The variable that tells the agent where its model is, if it has one.
    pub fn model_url_var(&self, agent: &str) -> Option<&str> {
        Some(&self.model(agent)?.url_var)
    }

    /// Expands the agent's model, and adds its secrets to `secrets`.
    pub fn model_settings(
        &self,
        agent: &str,
        variables: &Variables,
        secrets: &Secrets,
    ) -> Result<Option<ModelSettings>> {
        self.model(agent)
            .map(|model| model.settings(&self.expander(variables, secrets)))
            .transpose()
    }

    /// The proxies that the caller's own variables name.
    pub fn callers_network(&self, variables: &Variables, secrets: &Secrets) -> Result<Network> {
        Ok(AccessConfig::default()
            .settings(&self.expander(variables, secrets), Vec::new())?
            .network)
    }

    fn model(&self, agent: &str) -> Option<&ModelConfig> {
        self.agent(agent).ok()?.model.as_ref()
    }
}
