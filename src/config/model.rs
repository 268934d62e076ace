//! `[agents.<name>.model]`

use url::Url;

use super::access::{AccessConfig, CERTIFICATE_KEYS, Network};
use super::document::{Item, boolean, count, template};
use super::expand::Expander;
use super::keys::{Keys, keys};
use super::named::{Named, expand_headers, header, values};
use super::prices::{self, Prices, money};
use super::template::Template;
use ctxfs_core::error::Result;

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
    /// What tokens cost, by the model's name, or by the start of it and a `*`.
    prices: Map(&Table(&[prices::KEYS])),
    /// The most that the agent may spend in any 24 hours, over all its runs. It needs `prices`.
    max_cost_per_day: Budget,
    /// Keeps each request and reply in the history.
    record: Boolean = false,
};

#[derive(Clone)]
pub struct ModelConfig {
    url: Template,
    headers: Vec<Named>,
    pub url_var: String,
    max_tokens: Option<u64>,
    prices: Prices,
    pub(super) max_cost_per_day: Option<u64>,
    is_recorded: bool,
    access: AccessConfig,
}

pub struct ModelSettings {
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub network: Network,
    pub max_tokens: Option<u64>,
    pub prices: Prices,
    /// In millionths of the currency.
    pub max_cost_per_day: Option<u64>,
    pub is_recorded: bool,
}

impl ModelConfig {
    pub(super) fn settings(&self, expander: &Expander) -> Result<ModelSettings> {
        Ok(ModelSettings {
            url: expander.url(&self.url)?,
            headers: expand_headers(&self.headers, expander)?,
            network: self.access.settings(expander, values(&self.headers).collect())?.network,
            max_tokens: self.max_tokens,
            prices: self.prices.clone(),
            max_cost_per_day: self.max_cost_per_day,
            is_recorded: self.is_recorded,
        })
    }

    pub fn read(item: &Item) -> Result<Self> {
        let table = item.table_of(KEYS)?;
        let url = table.optional("url", template)?;
        let prices = Prices::read(&table)?;
        Ok(Self {
            url: url.ok_or_else(|| item.error("add the `url` of the model's API"))?,
            headers: table.entries("headers", header)?,
            url_var: table.or_default(OWN_KEYS, "url_var", variable_name)?,
            max_tokens: table.optional("max_tokens", count)?,
            max_cost_per_day: table.optional("max_cost_per_day", |item| bound(item, &prices))?,
            prices,
            is_recorded: table.or_default(OWN_KEYS, "record", boolean)?,
            access: AccessConfig::read(&table)?,
        })
    }
}

fn bound(item: &Item, prices: &Prices) -> Result<u64> {
    let millionths = (money(item)? * 1e6).round() as u64;
    if prices.is_empty() {
        return Err(
            item.error(r#"add what tokens cost, such as prices."*" = { input = 3, output = 15 }"#)
        );
    }
    if millionths == 0 {
        return Err(item.error("expected an amount above zero, such as 20"));
    }
    Ok(millionths)
}

fn variable_name(item: &Item) -> Result<String> {
    let name = item.string()?;
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(item.error(r#"expected a variable's name, such as "ANTHROPIC_BASE_URL""#));
    }
    Ok(name.to_owned())
}
