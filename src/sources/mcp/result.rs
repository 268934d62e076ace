//! A tool's result as a command's output.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde::Deserialize;
use serde_json::{Value, json};

use super::blob;
use crate::action::{Exit, Failure, Output};

/// Gives the path within the view at which a URI can be read, if there is one.
pub type Locate<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

pub async fn print(
    mut result: Value,
    locate: Locate<'_>,
    output: &mut dyn Output,
) -> Result<(), Failure> {
    if result.is_object() && result["content"].is_null() {
        result["content"] = json!([]);
    }
    let result = CallToolResult::deserialize(result).map_err(|error| {
        let why = format!("the tool ran, but its result is not one of MCP ({error})");
        Failure::new(Exit::Failed, why)
    })?;
    let mut text = String::new();
    for block in &result.content {
        match render(block, locate, output).await {
            Ok(part) => push_line(&mut text, &part),
            // The tool has run, so the rest of its result must not be lost.
            Err(Failure { message, .. }) => {
                output.stderr(format!("left out of the result: {message}\n").as_bytes()).await
            }
        }
    }
    if let Some(structured) = &result.structured_content
        && !result.content.iter().any(is_text)
    {
        push_line(&mut text, &structured.to_string());
    }
    if result.is_error == Some(true) {
        let answer =
            if text.is_empty() { "the tool failed and gave no reason" } else { text.trim_end() };
        return Err(Failure::new(Exit::Failed, answer));
    }
    output.stdout(text.as_bytes()).await;
    Ok(())
}

fn is_text(block: &ContentBlock) -> bool {
    match block {
        ContentBlock::Text(content) => !content.text.is_empty(),
        ContentBlock::Resource(embedded) => {
            matches!(embedded.resource, ResourceContents::TextResourceContents { .. })
        }
        _ => false,
    }
}

/// The block's text, or else the path at which it can be read.
async fn render(
    block: &ContentBlock,
    locate: Locate<'_>,
    output: &mut dyn Output,
) -> Result<String, Failure> {
    let unknown = || Failure::new(Exit::Failed, "content of an unknown kind");
    let (name, encoded) = match block {
        ContentBlock::Text(content) => return Ok(content.text.clone()),
        ContentBlock::ResourceLink(link) => {
            let path = locate(&link.uri).map(|path| output.mount_path().join(path));
            return Ok(path.map_or_else(|| link.uri.clone(), |path| path.display().to_string()));
        }
        ContentBlock::Image(image) => (file_name("image", &image.mime_type), &image.data),
        ContentBlock::Audio(audio) => (file_name("audio", &audio.mime_type), &audio.data),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => return Ok(text.clone()),
            ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                let stem = uri.rsplit(['/', ':']).find(|part| !part.is_empty()).unwrap_or("blob");
                (file_name(stem, mime_type.as_deref().unwrap_or_default()), blob)
            }
            _ => return Err(unknown()),
        },
        _ => return Err(unknown()),
    };
    let bytes = blob::decode(encoded)
        .map_err(|_| Failure::new(Exit::Failed, format!("{name:?}, which is not valid base64")))?;
    Ok(output.save(&name, &bytes).await?.display().to_string())
}

fn file_name(stem: &str, media_type: &str) -> String {
    let essence = media_type.split(';').next().unwrap_or_default().trim();
    let subtype = essence.rsplit(['/', '-']).next().and_then(|subtype| subtype.split('+').next());
    let extension = match essence {
        "audio/mpeg" => Some("mp3"),
        "text/plain" => Some("txt"),
        "application/gzip" => Some("gz"),
        _ => subtype.filter(|subtype| mime_guess::from_ext(subtype).first().is_some()),
    };
    match extension {
        Some(extension) if !stem.contains('.') => format!("{stem}.{extension}"),
        _ => stem.to_owned(),
    }
}

fn push_line(text: &mut String, part: &str) {
    text.push_str(part);
    if !part.is_empty() && !part.ends_with('\n') {
        text.push('\n');
    }
}
