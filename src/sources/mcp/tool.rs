//! A server's tool as an action.

use std::sync::Arc;

use async_trait::async_trait;
use rmcp::model::Tool;
use serde_json::{Value, json};

use super::server::Server;
use super::{exchange, resources, result, schema};
use crate::draft::Draft;
use crate::{effect, text};
use ctxfs_core::action::{
    Call, CallOption, Effect, Failure, Interface, Operation, Output, Request,
};

pub fn draft(tool: Tool, server: &Arc<Server>) -> Draft {
    Draft {
        group: None,
        name: tool.name.to_string(),
        summary: text::one_line(description(&tool)),
        origin: tool.name.to_string(),
        effect: effect_of(&tool),
        operation: Arc::new(ToolOperation { tool, server: server.clone() }),
    }
}

fn description(tool: &Tool) -> &str {
    tool.description.as_deref().or(tool.title.as_deref()).unwrap_or_default()
}

fn effect_of(tool: &Tool) -> Effect {
    match tool.annotations.as_ref().filter(|hints| **hints != Default::default()) {
        // The protocol gives `destructiveHint` no meaning on a read.
        Some(hints) if hints.read_only_hint == Some(true) => Effect::Read,
        // It is also the default of that hint.
        Some(hints) if hints.destructive_hint != Some(false) => Effect::Destructive,
        _ => effect::of_name(&tool.name),
    }
}

struct ToolOperation {
    tool: Tool,
    server: Arc<Server>,
}

impl Operation for ToolOperation {
    fn interface(&self) -> Interface {
        Interface {
            description: text::plain(description(&self.tool)),
            input: schema::input(&self.tool.input_schema),
            output: schema::output(self.tool.output_schema.as_deref()),
            ..Interface::default()
        }
    }

    fn options(&self) -> Vec<CallOption> {
        vec![CallOption::Structured]
    }

    /// The help names the flag where it says what is returned.
    fn advertised_options(&self) -> Vec<(CallOption, Vec<&str>)> {
        Vec::new()
    }

    fn prepare(&self, call: &Call) -> Result<Box<dyn Request>, Failure> {
        let params = json!({ "name": self.tool.name, "arguments": call.args });
        Ok(Box::new(ToolCall {
            server: self.server.clone(),
            agent: call.agent.clone(),
            params,
            wants_structured: call.options.structured,
        }))
    }
}

struct ToolCall {
    server: Arc<Server>,
    agent: Arc<str>,
    params: Value,
    wants_structured: bool,
}

#[async_trait]
impl Request for ToolCall {
    fn preview(&self) -> String {
        format!("MCP tools/call\n\n{:#}\n", self.params)
    }

    async fn send(self: Box<Self>, output: &mut dyn Output) -> Result<(), Failure> {
        let Self { server, agent, params, wants_structured } = *self;
        let session = server.session(&agent).await?;
        let result = exchange::run(&server, &session, &agent, "tools/call", params, output).await?;
        let locate = |uri: &str| resources::link(&server, &session, &agent, uri);
        result::print(result, wants_structured, &locate, output).await
    }
}
