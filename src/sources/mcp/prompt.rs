//! A server's prompt as an action in the group `prompts`.

use std::sync::Arc;

use async_trait::async_trait;
use rmcp::model::{ContentBlock, Prompt, PromptMessage, Role};
use serde_json::{Map, Value, json};

use super::server::Server;
use super::{exchange, resources, result};
use crate::draft::Draft;
use crate::text;
use ctxfs_core::action::{Call, Effect, Exit, Failure, Interface, Operation, Output, Request};
use ctxfs_core::secret::Secrets;

pub const GROUP: &str = "prompts";
pub const GROUP_SUMMARY: &str = "Prompt templates; each prints its messages, filled in";

pub fn draft(prompt: &Prompt, server: &Arc<Server>) -> Draft {
    let name = prompt.name.clone();
    let prompt = masked(prompt, server.secrets());
    Draft {
        group: Some(GROUP.into()),
        name: prompt.name.clone(),
        summary: text::one_line(description(&prompt)),
        origin: format!("prompt {}", prompt.name),
        effect: Effect::Read,
        operation: Arc::new(PromptOperation { name, prompt, server: server.clone() }),
    }
}

fn masked(prompt: &Prompt, secrets: &Secrets) -> Prompt {
    let mut prompt = prompt.clone();
    let arguments = prompt.arguments.iter_mut().flatten();
    let words = arguments.flat_map(|argument| [&mut argument.title, &mut argument.description]);
    let words = words.chain([&mut prompt.title, &mut prompt.description]).flatten();
    for text in words.chain([&mut prompt.name]) {
        *text = secrets.mask(text);
    }
    prompt
}

fn description(prompt: &Prompt) -> &str {
    prompt.description.as_deref().or(prompt.title.as_deref()).unwrap_or_default()
}

struct PromptOperation {
    /// As the server knows it.
    name: String,
    prompt: Prompt,
    server: Arc<Server>,
}

impl Operation for PromptOperation {
    fn interface(&self) -> Interface {
        let mut properties = Map::new();
        let mut required = Vec::new();
        for argument in self.prompt.arguments.iter().flatten() {
            let mut schema = json!({ "type": "string" });
            if let Some(words) = argument.description.as_ref().or(argument.title.as_ref()) {
                schema["description"] = text::plain(words).into();
            }
            let is_new = properties.insert(argument.name.clone(), schema).is_none();
            if is_new && argument.required == Some(true) {
                required.push(&argument.name);
            }
        }
        Interface {
            description: text::plain(description(&self.prompt)),
            input: json!({
                "type": "object",
                "properties": properties,
                "required": required,
                "additionalProperties": false,
            }),
            output: json!({}),
            ..Interface::default()
        }
    }

    fn prepare(&self, call: &Call) -> Result<Box<dyn Request>, Failure> {
        let params = json!({ "name": self.name, "arguments": call.args });
        Ok(Box::new(PromptCall { server: self.server.clone(), agent: call.agent.clone(), params }))
    }
}

struct PromptCall {
    server: Arc<Server>,
    agent: Arc<str>,
    params: Value,
}

#[async_trait]
impl Request for PromptCall {
    fn preview(&self) -> String {
        format!("MCP prompts/get\n\n{:#}\n", self.params)
    }

    async fn send(self: Box<Self>, output: &mut dyn Output) -> Result<(), Failure> {
        let Self { server, agent, params } = *self;
        let session = server.session(&agent).await?;
        let mut result =
            exchange::run(&server, &session, &agent, "prompts/get", params, output).await?;
        let messages = result.get_mut("messages").map(Value::take).unwrap_or_default();
        let messages = serde_json::from_value(messages).map_err(|error| {
            Failure::new(Exit::Failed, server.with_name(format!("sent no valid prompt ({error})")))
        })?;
        let locate = |uri: &str| resources::link(&server, &session, &agent, uri);
        result::print(json!({ "content": blocks(messages) }), false, &locate, output).await
    }
}

/// A dialogue names each speaker. What the user alone says stays bare, ready to pass on.
fn blocks(messages: Vec<PromptMessage>) -> Vec<ContentBlock> {
    let is_dialogue = messages.iter().any(|message| message.role != Role::User);
    let spoken = messages.into_iter().flat_map(|message| {
        let speaker = if message.role == Role::User { "[user]" } else { "[assistant]" };
        is_dialogue.then(|| ContentBlock::text(speaker)).into_iter().chain([message.content])
    });
    spoken.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dialogue_names_its_speakers() {
        let messages = [(Role::User, "Hi"), (Role::Assistant, "Hello")];
        let messages = messages.map(|(role, words)| PromptMessage::new_text(role, words));
        let expected = ["[user]", "Hi", "[assistant]", "Hello"].map(ContentBlock::text);
        assert_eq!(blocks(messages.into()), expected);
    }
}
