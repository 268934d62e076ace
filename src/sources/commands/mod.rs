//! Programs of the host as a source: each command in the config is an action.

mod call;
mod words;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::call::Prepared;
use super::draft::{self, Draft};
use super::process::Environment;
use super::{Catalog, Source, SourceContext, effect, text};
use ctxfs_config::{CommandSettings, Protocol, ServerLaunch, ToolSettings};
use ctxfs_core::action::{Call, Exit, Failure, Interface, Operation, Request};
use ctxfs_core::error::Result;

pub fn load(
    name: &str,
    tool: &ToolSettings,
    context: &SourceContext,
    environment: &Environment,
) -> Result<Arc<dyn Source>> {
    let host = Host {
        source: name.into(),
        context: context.clone(),
        environment: environment.clone(),
        stop: CancellationToken::new(),
        running: watch::Sender::default(),
    };
    Ok(Commands::offered(host.into(), tool, ""))
}

/// What all commands of a source share.
struct Host {
    source: Arc<str>,
    context: SourceContext,
    environment: Environment,
    stop: CancellationToken,
    /// Each running program holds a receiver.
    running: watch::Sender<()>,
}

struct Commands {
    host: Arc<Host>,
    catalog: Arc<Catalog>,
}

impl Commands {
    fn offered(host: Arc<Host>, tool: &ToolSettings, label: &str) -> Arc<dyn Source> {
        let Protocol::Commands(settings) = &tool.protocol else {
            unreachable!("a source keeps its kind")
        };
        let draft = |command: &CommandSettings| {
            let launch = command.sandbox.clone().map(|sandbox| ServerLaunch {
                source: format!("{}{label}", host.source),
                sandbox,
                data_dir: host.context.data_dir.clone(),
            });
            let program = Program { settings: command.clone(), launch, host: host.clone() };
            Draft::<Arc<dyn Operation>> {
                group: None,
                name: command.name.clone(),
                summary: text::one_line(&command.description),
                origin: format!("command {}", command.name),
                effect: command.effect.unwrap_or_else(|| effect::of_name(&command.name)),
                operation: Arc::new(Command(program.into())),
            }
        };
        let drafts = settings.commands.iter().map(draft).collect();
        let summary = text::one_line(&settings.description);
        let catalog = Catalog { summary, ..draft::catalog(tool, &host.source, drafts) };
        Arc::new(Self { host, catalog: catalog.into() })
    }
}

#[async_trait]
impl Source for Commands {
    fn catalog(&self) -> Arc<Catalog> {
        self.catalog.clone()
    }

    fn variant(&self, tool: &ToolSettings, label: &str) -> Result<Arc<dyn Source>> {
        Ok(Self::offered(self.host.clone(), tool, label))
    }

    async fn shut_down(&self) {
        self.host.stop.cancel();
        self.host.running.closed().await;
    }
}

struct Program {
    settings: CommandSettings,
    /// Set if it is confined.
    launch: Option<ServerLaunch>,
    host: Arc<Host>,
}

struct Command(Arc<Program>);

impl Operation for Command {
    fn interface(&self) -> Interface {
        let CommandSettings { description, arguments, .. } = &self.0.settings;
        Interface {
            description: description.clone(),
            // The call path fills in the default of a required argument, and so records it.
            input: json!({
                "type": "object",
                "properties": arguments,
                "required": Vec::from_iter(arguments.keys()),
                "additionalProperties": false,
            }),
            output: json!({}),
            ..Interface::default()
        }
    }

    fn timeout(&self) -> Option<Duration> {
        self.0.settings.timeout
    }

    fn prepare(&self, call: &Call) -> Result<Box<dyn Request>, Failure> {
        let filled = words::fill(&self.0.settings, &call.args);
        let filled = filled.map_err(|why| Failure::unsent(Exit::BadArguments, why))?;
        Ok(Box::new(Prepared { program: self.0.clone(), filled }))
    }
}
