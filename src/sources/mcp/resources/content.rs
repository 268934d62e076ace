//! What a server returns for a resource, as a file's bytes.

use rmcp::model::ResourceContents;

use crate::mcp::blob;

/// Parts of one URI follow one another. Parts of several each get a heading, as from `head`.
pub fn bytes(contents: &[ResourceContents]) -> Result<Vec<u8>, String> {
    let parts = contents.iter().map(decode).collect::<Result<Vec<_>, _>>()?;
    let is_mixed = parts.iter().any(|(uri, _)| *uri != parts[0].0);
    let mut file = Vec::new();
    for ((uri, bytes), content) in parts.into_iter().zip(contents) {
        let is_text = matches!(content, ResourceContents::TextResourceContents { .. });
        if (is_mixed || is_text) && file.last().is_some_and(|last| *last != b'\n') {
            file.push(b'\n');
        }
        if is_mixed {
            file.extend(format!("==> {uri} <==\n").bytes());
        }
        file.extend(bytes);
    }
    Ok(file)
}

fn decode(content: &ResourceContents) -> Result<(&str, Vec<u8>), String> {
    match content {
        ResourceContents::TextResourceContents { uri, text, .. } => Ok((uri, text.clone().into())),
        ResourceContents::BlobResourceContents { uri, blob, .. } => {
            let bytes = blob::decode(blob);
            Ok((uri, bytes.map_err(|error| format!("sent a blob that is not base64: {error}"))?))
        }
        _ => Err("sent content of an unknown kind".into()),
    }
}
