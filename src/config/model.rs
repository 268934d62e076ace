//! `[agents.<name>.model]`, and the rest of what the proxy asks of a config.

use url::Url;

use super::access::AccessConfig;
use super::document::{Item, boolean, count, template};
use super::template::Template;
use super::tools::{expand_each, header, one_line};
use super::{Config, HostGrant, Network, Variables};
use crate::error::Result;
use crate::secret::Secrets;

const KEYS: &[&str] =
    &["url", "headers", "url_var", "max_tokens", "record", "ca_file", "client_cert", "client_key"];
const DEFAULT_URL_VAR: &str = "CTXFS_MODEL_URL";

#[derive(Clone)]
pub struct ModelConfig {
    url: Template,
    headers: Vec<(String, Template)>,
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
    pub fn read(item: &Item) -> Result<Self> {
        let table = item.table()?;
        table.refuse_unknown(KEYS)?;
        let url = table.optional("url", template)?;
        Ok(Self {
            url: url.ok_or_else(|| item.error("add the `url` of the model's API"))?,
            headers: table.entries("headers", header)?,
            url_var: table.optional("url_var", variable_name)?.unwrap_or(DEFAULT_URL_VAR.into()),
            max_tokens: table.optional("max_tokens", count)?,
            is_recorded: table.optional("record", boolean)?.unwrap_or_default(),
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
        let Some(model) = self.model(agent) else { return Ok(None) };
        let expander = self.expander(variables, secrets);
        Ok(Some(ModelSettings {
            url: expander.url(&model.url)?,
            headers: expand_each(&model.headers, |name, value| {
                one_line(value, expander.named_value(name, value)?)
            })?,
            network: model.access.settings(&expander)?.network,
            max_tokens: model.max_tokens,
            is_recorded: model.is_recorded,
        }))
    }

    /// The proxies that the caller's own variables name.
    pub fn callers_network(&self, variables: &Variables, secrets: &Secrets) -> Result<Network> {
        Ok(AccessConfig::default().settings(&self.expander(variables, secrets))?.network)
    }

    fn model(&self, agent: &str) -> Option<&ModelConfig> {
        self.agent(agent).ok()?.model.as_ref()
    }
}
