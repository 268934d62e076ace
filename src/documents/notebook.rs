//! A Jupyter notebook: its cells in order, with the text of their outputs.

use serde_json::Value;

use crate::{Cause, damaged, fenced, html};
use ctxfs_core::encoding::decode;

pub fn convert(bytes: &[u8]) -> Result<String, Cause> {
    let notebook: Value =
        serde_json::from_str(&decode(bytes).map_err(damaged)?).map_err(damaged)?;
    let Some(cells) = notebook["cells"].as_array() else {
        return Err("it is no notebook of format 4; save it again with Jupyter".into());
    };
    let about = &notebook["metadata"];
    let language =
        about["language_info"]["name"].as_str().or(about["kernelspec"]["language"].as_str());
    let language = language.filter(|it| it.chars().all(|it| it.is_ascii_graphic() && it != '`'));
    let mut blocks = Vec::new();
    for cell in cells {
        let source = joined(&cell["source"]);
        match cell["cell_type"].as_str() {
            _ if source.trim().is_empty() => {}
            Some("markdown") => blocks.push(html::without_embedded_files(&source)),
            Some("code") => blocks.push(fenced(language.unwrap_or(""), &source)),
            _ => blocks.push(fenced("", &source)),
        }
        for output in cell["outputs"].as_array().into_iter().flatten() {
            blocks.push(shown(output)?);
        }
    }
    blocks.retain(|block| !block.is_empty());
    Ok(blocks.join("\n\n"))
}

fn shown(output: &Value) -> Result<String, Cause> {
    let data = &output["data"];
    let page = html::from_text(&joined(&data["text/html"]))?;
    let is_image =
        data.as_object().is_some_and(|it| it.keys().any(|key| key.starts_with("image/")));
    let text = match output["output_type"].as_str() {
        Some("stream") => joined(&output["text"]),
        Some("error") => format!("{}: {}", joined(&output["ename"]), joined(&output["evalue"])),
        _ if !data["text/markdown"].is_null() => return Ok(joined(&data["text/markdown"])),
        _ if is_image => format!("[image] {}", joined(&data["text/plain"])),
        // Beside a page, the plain text often only names an object.
        _ if !page.trim().is_empty() => return Ok(page.trim().to_owned()),
        _ if !data["text/latex"].is_null() => return Ok(joined(&data["text/latex"])),
        _ => joined(&data["text/plain"]),
    };
    Ok(if text.trim().is_empty() { String::new() } else { fenced("output", &text) })
}

/// A notebook has each text as one string, or as a list of lines.
fn joined(text: &Value) -> String {
    let lines = text.as_array().map_or(std::slice::from_ref(text), Vec::as_slice);
    lines.iter().filter_map(Value::as_str).collect()
}
