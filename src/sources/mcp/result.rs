//! A tool's result as a command's output.

use rmcp::model::{ContentBlock, ResourceContents};
use serde::Deserialize;
use serde_json::Value;

use super::{blob, structured};
use ctxfs_core::action::{Exit, Failure, Output};
use ctxfs_core::wording::brief;

const KINDS: [&str; 5] = ["text", "image", "audio", "resource", "resource_link"];
const MAX_QUOTED_BYTES: usize = 4_000;

/// Gives the path within the view at which a URI can be read, if there is one.
pub type Locate<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

/// With `wants_structured`, stdout gets the structured content even if the text says it all.
pub async fn print(
    result: Value,
    wants_structured: bool,
    locate: Locate<'_>,
    output: &mut dyn Output,
) -> Result<(), Failure> {
    let data = Some(&result["structuredContent"]).filter(|data| !data.is_null());
    let blocks = match (&result["content"], &result["isError"]) {
        (Value::Array(blocks), Value::Null | Value::Bool(_)) => &blocks[..],
        (Value::Null, Value::Bool(true)) => &[],
        (Value::Null, Value::Null | Value::Bool(_)) if data.is_some() => &[],
        _ => {
            let shown = brief(&output.masked(&result.to_string()), MAX_QUOTED_BYTES);
            let why = format!("the tool ran, but its result is not one of MCP: {shown}");
            return Err(Failure::new(Exit::Failed, why));
        }
    };
    let mut text = String::new();
    let mut loss = None;
    let has_several =
        blocks.iter().filter(|block| block["resource"]["text"].is_string()).count() > 1;
    for block in blocks {
        if let Some(uri) = block["resource"]["uri"].as_str().filter(|_| has_several) {
            push_line(&mut text, &format!("==> {uri} <=="));
        }
        match render(block, locate, output).await {
            Ok(part) => push_line(&mut text, &part),
            // The tool has run, so the rest of its result must not be lost.
            Err(failure) => _ = loss.get_or_insert(failure),
        }
    }
    let data = data.filter(|data| wants_structured || structured::adds_to(data, blocks));
    let data = data.map(|data| {
        match structured::is_rounded(data).then(|| structured::as_written(data, blocks)) {
            Some(Some(exact)) => format!("{}\n", exact.trim()),
            Some(None) => {
                text += "note: a number in the result has over 18 digits, and is rounded to 17.\n";
                format!("{data}\n")
            }
            None => format!("{data}\n"),
        }
    });
    if result["isError"] == true {
        let answer = text + &data.unwrap_or_default();
        let answer = if answer.is_empty() { "the tool failed and gave no reason" } else { &answer };
        return Err(Failure::new(Exit::Failed, answer.trim_end()));
    }
    match data {
        Some(data) => {
            output.stderr(text.as_bytes()).await;
            output.stdout(data.as_bytes()).await;
        }
        None if wants_structured => {
            let why =
                "the tool ran and succeeded, but gave no structured content; its text is above";
            return Err(Failure::new(Exit::Failed, text + why));
        }
        None => output.stdout(text.as_bytes()).await,
    }
    let Some(failure) = loss else { return Ok(()) };
    let message = format!("the tool ran, but a part of its result is missing: {}", failure.message);
    Err(Failure { message, ..failure })
}

/// The block's text, or else the path at which it can be read. One of a new kind is its JSON.
async fn render(
    json: &Value,
    locate: Locate<'_>,
    output: &mut dyn Output,
) -> Result<String, Failure> {
    let block = match (ContentBlock::deserialize(json), json["type"].as_str()) {
        (Ok(block), _) => block,
        (_, Some(kind)) if !KINDS.contains(&kind) => return Ok(json.to_string()),
        _ => {
            let shown = brief(&output.masked(&json.to_string()), MAX_QUOTED_BYTES);
            return Err(Failure::new(Exit::Failed, format!("{shown} is malformed")));
        }
    };
    let (name, encoded) = match &block {
        ContentBlock::Text(content) => return Ok(content.text.clone()),
        ContentBlock::ResourceLink(link) => {
            let path = locate(&link.uri).map(|path| output.mount_path().join(path));
            let place = path.map_or_else(|| link.uri.clone(), |path| path.display().to_string());
            if let Some(about) = link.description.as_ref().or(link.title.as_ref()) {
                output.stderr(format!("{place}: {about}\n").as_bytes()).await;
            }
            return Ok(place);
        }
        ContentBlock::Image(image) => (file_name("image", &image.mime_type), &image.data),
        ContentBlock::Audio(audio) => (file_name("audio", &audio.mime_type), &audio.data),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => return Ok(text.clone()),
            ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                let stem = uri.rsplit(['/', ':']).find(|part| !part.is_empty()).unwrap_or("blob");
                (file_name(stem, mime_type.as_deref().unwrap_or_default()), blob)
            }
            _ => return Ok(json.to_string()),
        },
        _ => return Ok(json.to_string()),
    };
    let bytes = blob::decode(encoded)
        .map_err(|_| Failure::new(Exit::Failed, format!("{name:?} is not valid base64")))?;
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
