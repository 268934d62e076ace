//! Loads a source before the config has it.
//!
//! That happens in a scratch data folder, where the source's table is the accepted version of the
//! config. So no other source starts, and no cached copy hides a failure.

use std::collections::BTreeMap;

use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::arguments::Kind;
use super::entry::Entry;
use super::probe;
use crate::cli::login;
use crate::config::{Config, Inputs, Ledger, Protocol};
use crate::error::{Error, Result};
use crate::event::Feed;
use crate::protocol::{Project, variables};
use crate::secret::Secrets;
use crate::sources::{Failed, Host, Registry, folder};

pub struct Trial<'a> {
    project: &'a Project,
    entry: &'a Entry,
    config: Config,
    secrets: Secrets,
    scratch: TempDir,
}

pub enum Found {
    Actions {
        count: usize,
        problems: Vec<String>,
    },
    Documents,
    /// It shows nothing until somebody signs in.
    SignIn,
}

impl<'a> Trial<'a> {
    /// Fails if the entry would be an error in a config.
    pub fn new(project: &'a Project, entry: &'a Entry) -> Result<Self> {
        project.make_data_dir()?;
        let scratch = TempDir::with_prefix_in("add.", &project.data)?;
        Ledger::default().accept(&project.config, entry.text().as_bytes(), scratch.path())?;
        let config = Config::load(&project.config, &Inputs::accepted(scratch.path())?)
            .map_err(|error| without_line(project, &error.to_string()))?;
        Ok(Self { project, entry, config, secrets: Secrets::default(), scratch })
    }

    /// What is really at the URL of a GraphQL entry.
    pub fn identify(&self) -> Result<Kind> {
        let identify = || {
            let variables = variables(&self.config);
            let tool = self.config.tool_settings(&self.entry.name, &variables, &self.secrets)?;
            let Protocol::GraphQl(api) = &tool.protocol else { return Ok(self.entry.kind) };
            let probing = probe::identify(&api.endpoint, &api.headers, &tool.access.network);
            Runtime::new()?.block_on(probing)
        };
        identify().map_err(|error| self.failure(&error.to_string()))
    }

    /// Refuses a command that would run what an agent has written.
    pub fn check_command(&self, ledger: &Ledger) -> Result<()> {
        let programs = self.config.footprint(&variables(&self.config)).programs;
        for program in programs.iter().filter(|program| program.advice.is_some()) {
            let (words, cwd) = (&program.command.command, &program.command.cwd);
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

    pub fn load(&self) -> Result<Found> {
        let loaded = Runtime::new()?.block_on(async {
            if self.entry.kind == Kind::Folder {
                self.load_folder()
            } else {
                self.load_tool().await
            }
        });
        loaded.map_err(|error| self.failure(&error.to_string()))
    }

    /// Whether a folder may be served depends on the real data folder.
    fn load_folder(&self) -> Result<Found> {
        let settings = self.config.folder_settings(&self.entry.name, &BTreeMap::new())?;
        let host = Host { data_dir: self.project.data.clone(), ..self.host() };
        folder::load(&self.entry.name, &settings, &host).map(|_| Found::Documents)
    }

    async fn load_tool(&self) -> Result<Found> {
        let sources = Registry::new(self.host());
        sources.apply(&self.config, &variables(&self.config), Failed::Retry).await;
        let catalog = sources.all()[0].source.clone().map(|source| source.catalog());
        sources.shut_down().await;
        match catalog {
            Ok(catalog) => Ok(Found::Actions {
                count: catalog.actions.len(),
                problems: catalog
                    .problems
                    .iter()
                    .map(|it| self.secrets.mask(&it.message))
                    .collect(),
            }),
            Err(error) if login::is_asked_for(&self.entry.name, &error.to_string()) => {
                Ok(Found::SignIn)
            }
            Err(error) => Err(error),
        }
    }

    fn host(&self) -> Host {
        let data_dir = self.scratch.path().to_owned();
        Host { data_dir, secrets: self.secrets.clone(), feed: Feed::default() }
    }

    fn failure(&self, message: &str) -> Error {
        without_line(self.project, &self.secrets.mask(message))
    }
}

/// The config has no such line yet.
fn without_line(project: &Project, message: &str) -> Error {
    let placed = message.strip_prefix(&format!("{}:", project.config.display()));
    Error::invalid(placed.and_then(|rest| rest.split_once(": ")).map_or(message, |(_, why)| why))
}
