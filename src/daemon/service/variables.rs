//! Whose variables the sources are made from. One command's never re-point another's view.

use std::time::{Duration, Instant};

use super::Service;
use ctxfs_config::{Config, Variables};
use ctxfs_core::error::{Error, Result};

/// The view of a command that has just returned may take a moment to close.
const CLOSING_TIME: Duration = Duration::from_secs(1);

impl Service {
    /// The values to use for a command that has `given`, where the sources have `live`.
    pub(super) async fn settle_variables(
        &self,
        config: &Config,
        live: &Variables,
        given: &Variables,
        is_reload: bool,
    ) -> Result<Variables> {
        self.check_store_variables(config, given)?;
        let used = self.config().source_variable_names();
        let wanted = config.source_variable_names();
        let differing = differences(live, given, used.intersection(&wanted));
        let began = Instant::now();
        // Only a command's passing view is waited for.
        while live != given && self.views.has_live_views() && !self.views.has_mounts() {
            if began.elapsed() > if differing.is_empty() { CLOSING_TIME / 20 } else { CLOSING_TIME }
            {
                break;
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        if !self.views.has_live_views() {
            return Ok(given.clone());
        }
        let mut settled = live.clone();
        if is_reload {
            settled.extend(given.clone());
            return Ok(settled);
        }
        if !differing.is_empty() {
            let is_new = differing.iter().all(|name| !live.contains_key(name));
            let how = if is_new { "without" } else { "with another value of" };
            return Err(Error::invalid(format!(
                "nothing was done: views are live {how} {}. Unset it to use theirs, \
                 run `ctxfs reload` to give them yours, or keep the two apart with --data",
                differing.join(", ")
            )));
        }
        // No live source was made from these.
        for name in wanted.difference(&used) {
            settled.remove(name);
            settled.extend(given.get(name).map(|value| (name.clone(), value.clone())));
        }
        Ok(settled)
    }

    fn check_store_variables(&self, config: &Config, given: &Variables) -> Result<()> {
        match &differences(&self.store_variables, given, config.store_variable_names().iter())[..] {
            [] => Ok(()),
            names => Err(Error::invalid(format!(
                "the store was opened with another value of {}; run `ctxfs stop`, and try again",
                names.join(", ")
            ))),
        }
    }
}

/// Those of `names` for which `given` has a value, and `live` another or none.
pub fn differences<'a>(
    live: &Variables,
    given: &Variables,
    names: impl Iterator<Item = &'a String>,
) -> Vec<String> {
    let differs = |name: &&String| given.get(*name).is_some_and(|it| live.get(*name) != Some(it));
    names.filter(differs).cloned().collect()
}
