//! The one tool: its definition, its arguments and its result.

use std::time::Duration;

use rmcp::model::{CallToolResult, ContentBlock, Tool};
use serde::Deserialize;
use serde_json::{Value, json};

use ctxfs_core::run::LINE_TIMEOUT;
use ctxfs_protocol::Presented;

pub const NAME: &str = "run";

const DESCRIPTION: &str = "Run a bash line in a sandbox. Your tools, knowledge and memory are \
    files under /context: start with `cat /context/README.md`. `search 'what you need'` finds \
    actions and documents; `cat` an action for its help, and run it by its path. `see FILE` shows \
    an image. Pipes carry whole, raw output; the end result is cut at 200 lines or 50 KB, and \
    then saved in a file. The working directory and files last between calls; variables do not.";

/// The kernel takes no longer argument.
const MAX_COMMAND_BYTES: usize = (128 << 10) - 1;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

pub struct Call {
    pub line: String,
    pub stdin: String,
    pub timeout: Duration,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    command: String,
    stdin: Option<String>,
    timeout: Option<f64>,
}

pub fn definition() -> Tool {
    let timeout = format!("Seconds; default {}", LINE_TIMEOUT.as_secs());
    let schema = json!({
        "type": "object",
        "properties": {
            "command": { "type": "string", "description": "The bash line" },
            "stdin": { "type": "string", "description": "Its input, which needs no quoting" },
            "timeout": { "type": "number", "description": timeout },
        },
        "required": ["command"],
        "additionalProperties": false,
    });
    Tool::new(NAME, DESCRIPTION, schema.as_object().cloned().unwrap_or_default())
}

impl Call {
    pub fn parse(arguments: Value) -> Result<Self, String> {
        let Arguments { command, stdin, timeout } =
            serde_json::from_value(arguments).map_err(|error| {
                format!(
                    "{error}; give `command`, and maybe `stdin` as text and `timeout` as a number"
                )
            })?;
        if command.len() > MAX_COMMAND_BYTES || command.contains('\0') {
            return Err("`command` must be under 128 KB, without NUL; put data in `stdin`".into());
        }
        let timeout = match timeout {
            None => LINE_TIMEOUT,
            Some(seconds) if seconds > 0.0 => {
                Duration::from_secs_f64(seconds.min(MAX_TIMEOUT_SECONDS))
            }
            Some(_) => return Err("`timeout` must be a number of seconds above zero".into()),
        };
        Ok(Self { line: command, stdin: stdin.unwrap_or_default(), timeout })
    }
}

pub fn result(Presented { exit, text, images }: Presented) -> CallToolResult {
    let images =
        images.into_iter().map(|image| ContentBlock::image(image.base64, image.media_type));
    let content = [ContentBlock::text(text)].into_iter().chain(images).collect();
    if exit == 0 { CallToolResult::success(content) } else { CallToolResult::error(content) }
}
