//! The config and the data folder that a command is about.

mod identity;

use std::env;
use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};

use sha2::{Digest, Sha256};

use self::identity::Identity;
use super::requests::Setup;
use ctxfs_config::{
    CERTIFICATE_VARIABLES, CLIENT_FOLDERS, Config, Inputs, Ledger, MODEL_CACHE, Telemetry,
    Variables, callers_model_cache, proxy_variables, symlinks_to,
};
use ctxfs_core::environment::{INHERITED_VARIABLES, is_for_fetchers, is_for_vaults};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::os::mount_table::canonicalize_outside_ctxfs;
use ctxfs_core::record::hex;

#[derive(Clone)]
pub struct Project {
    /// Absolute. It need not exist, so that a daemon can be stopped after its config is gone.
    pub config: PathBuf,
    /// The symlinks that were followed to find it.
    pub config_links: Vec<PathBuf>,
    pub data: PathBuf,
}

impl Project {
    pub fn locate(config: &Path, data: Option<&Path>) -> Result<Self> {
        let data_for = |config: &Path| {
            let data = data.map_or_else(|| default_data_dir(config), |data| Ok(data.into()))?;
            canonicalize_outside_ctxfs(&data)
                .context(|| format!("cannot keep data in {}", data.display()))
        };
        let mut config_links = Vec::new();
        for (link, config) in symlinks_to(config) {
            let data = data_for(&config)?;
            // A symlink that an agent could have made is a change to this config, not another one.
            if Ledger::read(&data)?.could_replace(&link) {
                return Ok(Self { config, config_links, data });
            }
            config_links.push(link);
        }
        let config =
            canonical(config).context(|| format!("cannot find the config {}", config.display()))?;
        let project = Self { data: data_for(&config)?, config, config_links };
        project.note_identity().map(|()| project)
    }

    /// Checks the config before any daemon is started for it.
    pub fn setup(&self) -> Result<Setup> {
        let config = self.load()?;
        Ok(Setup {
            variables: variables(&config),
            config: config.path.into(),
            telemetry: Telemetry::from_env().unwrap_or(None),
            trace_parent: env::var("TRACEPARENT").ok(),
        })
    }

    pub fn load(&self) -> Result<Config> {
        Config::load(&self.config, &Inputs::accepted(&self.data)?)
    }

    pub fn config_folder(&self) -> &Path {
        self.config.parent().unwrap_or(&self.config)
    }

    pub fn log_path(&self) -> PathBuf {
        self.data.join("daemon.log")
    }

    pub fn make_data_dir(&self) -> Result<()> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.data);
        made.context(|| {
            format!("cannot make the data folder {} (--data names another)", self.data.display())
        })?;
        self.note_identity()
    }

    fn note_identity(&self) -> Result<()> {
        Identity::of(&self.config).map_or(Ok(()), |identity| identity.note_in(&self.data))
    }
}

/// This process's values of the variables that the config names, and of those that steer HTTP
/// or that MCP servers get; and where it keeps models.
pub fn variables(config: &Config) -> Variables {
    let names = config.variable_names().into_iter().chain(proxy_variables().map(String::from));
    let names = names.chain(INHERITED_VARIABLES.map(String::from));
    let own = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let names = names.chain(own.filter(|name| {
        config.has_mirrors() && is_for_fetchers(name)
            || config.has_secret_commands() && is_for_vaults(name)
    }));
    let values = names.filter_map(|name| env::var(&name).ok().map(|value| (name, value)));
    // The daemon works in another folder.
    let paths = CERTIFICATE_VARIABLES.into_iter().chain(CLIENT_FOLDERS).filter_map(|name| {
        let value = env::var_os(name)?;
        let absolute = env::split_paths(&value).filter_map(|path| path::absolute(path).ok());
        Some((name.to_owned(), env::join_paths(absolute).ok()?.into_string().ok()?))
    });
    let cache = callers_model_cache().and_then(|cache| cache.into_os_string().into_string().ok());
    values.chain(paths).chain(cache.map(|cache| (MODEL_CACHE.to_owned(), cache))).collect()
}

/// Also for a path whose last name is missing or cannot be looked at, such as a dead mount.
pub fn canonical(path: &Path) -> Result<PathBuf> {
    let path = path::absolute(path)?;
    let by_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    Ok(path.canonicalize().ok().or_else(by_folder).unwrap_or(path))
}

fn default_data_dir(config: &Path) -> Result<PathBuf> {
    let configured =
        env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|state| state.is_absolute());
    let state = configured.or_else(|| Some(env::home_dir()?.join(".local/state")));
    let state = state
        .ok_or_else(|| Error::invalid("there is no home folder; name a data folder with --data"))?;
    let project = config.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let project: String = project.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    let hash = hex(&Sha256::digest(config.as_os_str().as_bytes())[..8]);
    let usual = state.join("ctxfs").join(format!("{project}-{hash}"));
    Identity::of(config).map_or(Ok(usual.clone()), |identity| identity.find_data(usual))
}
