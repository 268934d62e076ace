//! `[agents.<name>.credentials.<source>]`

use indexmap::IndexMap;
use url::Url;

use super::credentials::is_credential_name;
use super::document::{Item, Table};
use super::expand::Variables;
use super::keys::{Keys, keys};
use super::named::{Named, header, named_credential, source_variable};
use super::root::Config;
use super::settings::{McpEndpoint, McpSettings, Protocol, ToolSettings, Variant};
use super::spelling::nearest;
use super::tokens::credentials_in;
use super::tools::ToolConfig;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::policy::{OPERATOR, Pattern};
use ctxfs_core::secret::Secrets;

pub const KEYS: Keys = keys! {
    /// Headers for its calls, in place of the source's of the same names.
    headers: Map(&Text),
    /// Its credentials for an OpenAPI source's security schemes.
    auth: Map(&Text),
    /// Variables for the source's programs, in place of the source's of the same names.
    env: Map(&Text),
};

#[derive(Clone)]
pub struct OwnCredentials {
    table: String,
    pub source: String,
    /// The source, with them in place.
    pub tool: ToolConfig,
}

/// The agents that one table under `[agents]` stands for.
#[derive(Clone, PartialEq)]
pub struct AgentSet {
    name: String,
    glob: Option<Pattern>,
    /// A table of its own takes an agent out of every glob.
    named: Vec<String>,
}

impl AgentSet {
    pub fn contains(&self, agent: &str) -> bool {
        self.glob.as_ref().map_or(self.name == agent, |glob| {
            agent != OPERATOR && glob.covers(agent) && !self.named.iter().any(|it| it == agent)
        })
    }
}

/// Where a source keeps what an agent may replace. A command source has an `env` for each command.
#[derive(Default)]
pub struct Slots<'a> {
    pub headers: Option<&'a mut Vec<Named>>,
    pub auth: Option<&'a mut Vec<Named>>,
    pub env: Vec<&'a mut Vec<Named>>,
}

pub fn read_all(root: &Table, tools: &IndexMap<String, ToolConfig>) -> Result<Vec<OwnCredentials>> {
    let by_agent: Vec<Vec<_>> = root.entries("agents", |agent| {
        agent.table()?.entries("credentials", |item| read(agent.name, item, tools))
    })?;
    Ok(by_agent.concat())
}

fn read(agent: &str, item: &Item, tools: &IndexMap<String, ToolConfig>) -> Result<OwnCredentials> {
    let Some(mut tool) = tools.get(item.name).cloned() else {
        let names: Vec<_> = tools.keys().map(String::as_str).collect();
        let hint = (!names.is_empty())
            .then(|| format!("; the nearest is `{}`", nearest(item.name, &names)));
        return Err(item.error(format_args!(
            "there is no [tools.{}] in this file{}. An imported server needs one too, to take an agent's credentials",
            item.name,
            hint.unwrap_or_default()
        )));
    };
    let table = item.table_of(&[KEYS])?;
    let Slots { headers, auth, env } = tool.slots();
    let kinds = [
        ("headers", table.entries("headers", header)?, Vec::from_iter(headers)),
        ("auth", table.entries("auth", named_credential)?, Vec::from_iter(auth)),
        ("env", table.entries::<_, Vec<Named>>("env", source_variable)?, env),
    ];
    if kinds.iter().all(|(_, own, _)| own.is_empty()) {
        return Err(item.error("this gives no credential; add `headers`, `auth` or `env`"));
    }
    let is_credential = |key: &str, (name, value): &Named| {
        key == "auth" || is_credential_name(name) || value.has_secret()
    };
    let is_same = |key: &str, one: &str, other: &str| {
        one == other || key == "headers" && one.eq_ignore_ascii_case(other)
    };
    let mut brings_one = false;
    let mut replaces_one = false;
    for (key, own, slots) in &kinds {
        if let Some(stray) = table.get(key).filter(|_| slots.is_empty()) {
            return Err(stray.error(format_args!("the source `{}` takes no `{key}`", item.name)));
        }
        for (name, _) in own.iter().filter(|entry| is_credential(key, entry)) {
            brings_one = true;
            replaces_one |= slots.iter().any(|it| it.iter().any(|it| is_same(key, &it.0, name)));
        }
    }
    // Were the common credential sent beside one of another name, the service might go by that.
    let drops_common = brings_one && !replaces_one;
    for (key, own, slots) in kinds {
        for slot in slots {
            // Each of the schemes is an identity.
            let drops = drops_common || brings_one && key == "auth";
            slot.retain(|entry| {
                !(drops && is_credential(key, entry)
                    || own.iter().any(|it| is_same(key, &it.0, &entry.0)))
            });
            slot.extend(own.iter().cloned());
        }
    }
    if brings_one {
        tool.drop_sign_in();
    }
    Ok(OwnCredentials { table: agent.to_owned(), source: item.name.to_owned(), tool })
}

/// A credential in the source's URL would go with every agent's calls.
fn check_url(tool: ToolSettings) -> Result<ToolSettings> {
    let url = match &tool.protocol {
        Protocol::OpenApi(api) => api.base_url.as_ref(),
        Protocol::GraphQl(api) => Some(&api.endpoint),
        Protocol::Mcp(McpSettings { endpoint: McpEndpoint::Remote(remote), .. }) => {
            Some(&remote.url)
        }
        Protocol::Mcp(_) | Protocol::Commands(_) => None,
    };
    let has_credential =
        |url: &Url| !url.username().is_empty() || !credentials_in(url.as_str(), "").is_empty();
    if tool.access.is_agents_own && url.is_some_and(has_credential) {
        return Err(Error::invalid(
            "the source's URL holds a credential; move that to its `headers` or `auth`",
        ));
    }
    Ok(tool)
}

impl Config {
    /// Expands each agent's own credentials for a source, and adds their secrets to `secrets`.
    pub fn variants(&self, source: &str, variables: &Variables, secrets: &Secrets) -> Vec<Variant> {
        let variant = |own: &OwnCredentials| {
            let glob =
                self.agents.iter().find(|it| it.name == own.table).and_then(|it| it.glob.clone());
            // Only these matter, and so another agent's table is no reason to load the source again.
            let mut named = self.agent_names();
            named.retain(|name| glob.as_ref().is_some_and(|glob| glob.covers(name)));
            Variant {
                table: own.table.clone(),
                agents: AgentSet { name: own.table.clone(), glob, named },
                settings: own.tool.settings(&self.expander(variables, secrets)).and_then(check_url),
            }
        };
        self.credentials.iter().filter(|own| own.source == source).map(variant).collect()
    }
}
