//! A request's body: which media type is used, and how a value is encoded in it.

use bytes::Bytes;
use reqwest::header::HeaderValue;
use serde_json::Value;

use super::document::{Document, entries};
use crate::error::{Error, Result};

/// A body as the description has it.
pub struct Body<'a> {
    pub encoding: Encoding,
    pub schema: &'a Value,
    pub description: Option<&'a str>,
    pub is_required: bool,
}

#[derive(Clone)]
pub enum Encoding {
    Json(HeaderValue),
}

impl<'a> Body<'a> {
    pub fn of(document: &'a Document, operation: &'a Value) -> Result<Option<Self>> {
        let body = document.resolve(&operation["requestBody"])?;
        let content = &body["content"];
        let is_required = body["required"] == true;
        let Some((media_type, media)) = json_media(content) else {
            // An optional form with no fields is how some descriptions say "no body".
            if !is_required && entries(content).all(|(_, media)| has_no_fields(&media["schema"])) {
                return Ok(None);
            }
            let offered: Vec<_> = entries(content).map(|(media_type, _)| media_type).collect();
            let offered = offered.join(" or ");
            return Err(Error::invalid(format!("its body is {offered}; only JSON is supported")));
        };
        let media_type = if media_type.contains('*') { "application/json" } else { media_type };
        let header = HeaderValue::try_from(media_type)
            .map_err(|_| Error::invalid(format!("{media_type:?} is not a media type")))?;
        let schema = &document.resolve(media)?["schema"];
        document.resolve(schema)?;
        let description = body["description"].as_str();
        Ok(Some(Self { encoding: Encoding::Json(header), schema, description, is_required }))
    }
}

impl Encoding {
    /// The `Content-Type` and the bytes.
    pub fn encode(&self, value: &Value) -> (HeaderValue, Bytes) {
        match self {
            Self::Json(media_type) => (media_type.clone(), value.to_string().into()),
        }
    }
}

fn has_no_fields(schema: &Value) -> bool {
    schema["additionalProperties"] == false && entries(&schema["properties"]).next().is_none()
}

/// The entry of a `content` object that suits JSON best.
pub fn json_media(content: &Value) -> Option<(&str, &Value)> {
    let rank = |media_type: &str| match essence(media_type).as_str() {
        "application/json" => Some(0),
        "*/*" | "application/*" => Some(2),
        other => is_json(other).then_some(1),
    };
    let ranked = entries(content).filter_map(|entry| Some((rank(entry.0)?, entry)));
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, entry)| entry)
}

pub fn is_json(media_type: &str) -> bool {
    let essence = essence(media_type);
    essence.ends_with("/json") || essence.ends_with("+json")
}

fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}
