//! A tool's result as a command's output.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::action::{Exit, Failure, Output};

pub async fn print(result: CallToolResult, output: &mut dyn Output) -> Result<(), Failure> {
    let mut text = String::new();
    for block in &result.content {
        match text_of(block) {
            Ok(part) => push_line(&mut text, part),
            Err(kind) => {
                output.stderr(format!("left out of the result: {kind}\n").as_bytes()).await
            }
        }
    }
    if let Some(structured) = result.structured_content.filter(|_| text.is_empty()) {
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

/// The block's text, or else what kind of thing it is.
fn text_of(block: &ContentBlock) -> Result<&str, &'static str> {
    match block {
        ContentBlock::Text(content) => Ok(&content.text),
        ContentBlock::ResourceLink(link) => Ok(&link.uri),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => Ok(text),
            _ => Err("a binary resource"),
        },
        ContentBlock::Image(_) => Err("an image"),
        ContentBlock::Audio(_) => Err("audio"),
        _ => Err("content of an unknown kind"),
    }
}

fn push_line(text: &mut String, part: &str) {
    text.push_str(part);
    if !part.is_empty() && !part.ends_with('\n') {
        text.push('\n');
    }
}
