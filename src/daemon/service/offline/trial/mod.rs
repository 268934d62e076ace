//! Loads a source before the config has it.
//!
//! That happens in a scratch data folder, where the source's table is the accepted version of the
//! config. So no other source starts, and no cached copy hides a failure.

mod probe;

use tempfile::TempDir;
use tokio::runtime::Runtime;

use ctxfs_config::{Config, Inputs, Ledger, Protocol};
use ctxfs_core::error::{Cause, Error, Result};
use ctxfs_core::event::Feed;
use ctxfs_core::health::SourceKind;
use ctxfs_core::secret::Secrets;
use ctxfs_protocol::{Project, variables};
use ctxfs_sources::{Capabilities, Registry, SourceContext, folder, mirror};

pub struct Trial<'a> {
    project: &'a Project,
    name: &'a str,
    kind: SourceKind,
    config: Config,
    secrets: Secrets,
    scratch: TempDir,
}

pub enum TrialResult {
    Actions {
        count: usize,
        problems: Vec<String>,
    },
    Documents,
    /// It shows nothing until somebody signs in.
    SignIn,
}

impl<'a> Trial<'a> {
    /// `table` is the source's, as a config would hold it. Fails if it would be an error there.
    pub fn new(project: &'a Project, name: &'a str, kind: SourceKind, table: &str) -> Result<Self> {
        Self::with_placeholder(project, name, kind, table, None)
    }

    fn with_placeholder(
        project: &'a Project,
        name: &'a str,
        kind: SourceKind,
        table: &str,
        placeholder: Option<&str>,
    ) -> Result<Self> {
        project.make_data_dir()?;
        let scratch = TempDir::with_prefix_in("add.", &project.data)?;
        Ledger::default().accept(&project.config, table.as_bytes(), scratch.path())?;
        let inputs = Inputs::accepted(scratch.path())?;
        let config = Config::load_unwritten(&project.config, &inputs, placeholder)?;
        Ok(Self { project, name, kind, config, secrets: Secrets::default(), scratch })
    }

    fn identify(&self) -> Result<SourceKind> {
        let tool = self.config.tool_settings(self.name, &variables(&self.config), &self.secrets)?;
        let Protocol::GraphQl(api) = &tool.protocol else { return Ok(self.kind) };
        Runtime::new()?.block_on(probe::identify(&api.endpoint, &api.headers, &tool.access.network))
    }

    /// Refuses a command that would run what an agent has written.
    pub fn check_command(&self, ledger: &Ledger) -> Result<()> {
        let programs = self.config.footprint(&variables(&self.config)).programs;
        for program in programs.iter().filter(|program| program.advice.is_some()) {
            let words = &program.command.command;
            let cwd = &program.command.cwd;
            let named = words.iter().flat_map(|word| word.split('=')).map(|word| cwd.join(word));
            let mut paths = [cwd.clone()].into_iter().chain(named);
            if let Some(folder) = paths.find_map(|path| ledger.entry(&path)) {
                return Err(Error::denied(format!(
                    "the command would run unconfined with what an agent could write in {}; keep \
                     the server elsewhere and give it a --cwd there, or give --trust-workspace",
                    folder.display()
                )));
            }
        }
        Ok(())
    }

    pub fn load(&self) -> Result<TrialResult> {
        let loaded = Runtime::new()?.block_on(async {
            if Capabilities::of(self.kind).is_mirror() {
                self.load_mirror().await
            } else if Capabilities::of(self.kind).has_local_files() {
                self.load_folder()
            } else {
                self.load_tool().await
            }
        });
        loaded.map_err(|error| self.masked(&error))
    }

    /// Whether a folder may be served depends on the real data folder.
    fn load_folder(&self) -> Result<TrialResult> {
        let settings = self.config.folder_settings(self.name, &variables(&self.config))?;
        let context = SourceContext { data_dir: self.project.data.clone(), ..self.context() };
        folder::load(self.name, &settings, &context).map(|_| TrialResult::Documents)
    }

    /// Its first copy is made where it will be served from.
    async fn load_mirror(&self) -> Result<TrialResult> {
        let settings =
            self.config.mirror_settings(self.name, &variables(&self.config), &self.secrets)?;
        let context = SourceContext { data_dir: self.project.data.clone(), ..self.context() };
        mirror::load(self.name, &settings, &context, &Default::default(), false).await?;
        Ok(TrialResult::Documents)
    }

    async fn load_tool(&self) -> Result<TrialResult> {
        let sources = Registry::new(self.context());
        sources.load_all(&self.config, &variables(&self.config)).await;
        let catalog = sources.all()[0].source.clone().map(|source| source.catalog());
        sources.shut_down().await;
        match catalog {
            Ok(catalog) => Ok(TrialResult::Actions {
                count: catalog.actions.len(),
                problems: catalog
                    .problems
                    .iter()
                    .map(|it| self.secrets.mask(&it.message))
                    .collect(),
            }),
            Err(error) if error.is(Cause::SignInRequired) => Ok(TrialResult::SignIn),
            Err(error) => Err(error),
        }
    }

    fn context(&self) -> SourceContext {
        let data_dir = self.scratch.path().to_owned();
        SourceContext { data_dir, secrets: self.secrets.clone(), feed: Feed::default() }
    }

    fn masked(&self, error: &Error) -> Error {
        error.reworded(self.secrets.mask(&error.to_string()))
    }
}

/// What is really at the URL in `table`, which has it under `graphql` only to have it expanded.
pub fn identify_url(project: &Project, name: &str, table: &str) -> Result<SourceKind> {
    let key = format!("tools.{name}.graphql");
    let trial = Trial::with_placeholder(project, name, SourceKind::GraphQl, table, Some(&key))?;
    trial.identify().map_err(|error| trial.masked(&error))
}
