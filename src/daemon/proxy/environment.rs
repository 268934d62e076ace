//! The variables that lead a sandbox's programs to the proxy.

use std::collections::BTreeMap;

use super::{PORT, Proxy};
use ctxfs_config::HostGrant;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::secret::Secrets;

const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];
const TO_PROXY: [&str; 4] = ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"];

impl Proxy {
    /// Adds them to what the config sets, which wins.
    pub(super) fn announce(&self, env: &mut BTreeMap<String, String>) -> Result<()> {
        self.check_holds_no_key(env)?;
        let config = self.config();
        let agent = self.view.agent();
        point_at_proxy(env, config.host_grants(agent), config.model_url_var(agent));
        Ok(())
    }

    fn check_holds_no_key(&self, env: &BTreeMap<String, String>) -> Result<()> {
        let keys = Secrets::default();
        self.config().model_settings(self.view.agent(), &self.variables, &keys)?;
        env.iter().find(|(_, value)| keys.mask(value) != **value).map_or(Ok(()), |(name, _)| {
            Err(Error::invalid(format!(
                "`sandbox.env` would give the agent its model's key in {name:?}; set that to a \
                 placeholder such as \"unused\", since the proxy adds the key"
            )))
        })
    }
}

pub fn point_at_proxy(
    env: &mut BTreeMap<String, String>,
    grants: &[HostGrant],
    model_url_var: Option<&str>,
) {
    let url = format!("http://127.0.0.1:{PORT}");
    let direct = direct(grants);
    let to_proxy = TO_PROXY.into_iter().chain(model_url_var);
    let rest = [("no_proxy", &*direct), ("NO_PROXY", &*direct), ("NODE_USE_ENV_PROXY", "1")];
    for (name, value) in to_proxy.map(|name| (name, &*url)).chain(rest) {
        env.entry(name.to_owned()).or_insert_with(|| value.to_owned());
    }
}

/// Loopback is the sandbox's own, unless the host's is granted under that name.
fn direct(grants: &[HostGrant]) -> String {
    let granted: Vec<_> =
        grants.iter().filter_map(HostGrant::literal_host).map(ToString::to_string).collect();
    let own = LOOPBACK.into_iter().filter(|name| !granted.iter().any(|host| host == name));
    own.map(|name| name.trim_matches(['[', ']'])).collect::<Vec<_>>().join(",")
}
