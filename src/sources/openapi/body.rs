//! A request's body as the description has it: its media types, and which one gives the arguments.

use serde_json::Value;

use super::document::Document;
use crate::json::entries;
use ctxfs_core::error::Result;

pub struct Body<'a> {
    /// The description's `content`: every media type that is offered.
    pub content: &'a Value,
    /// The one that is used unless the call names another.
    pub media_type: &'a str,
    pub encoding: Encoding,
    pub schema: &'a Value,
    /// That of a multipart form which is offered besides, and may have files that `schema` lacks.
    pub multipart: Option<(&'a str, &'a Value)>,
    pub description: Option<&'a str>,
    pub is_required: bool,
}

/// In the order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Encoding {
    Json,
    Form,
    Multipart,
    /// The caller's text or bytes, as they are.
    Raw,
}

impl<'a> Body<'a> {
    pub fn of(document: &'a Document, operation: &'a Value) -> Result<Option<Self>> {
        let body = document.resolve(&operation["requestBody"])?;
        let content = &body["content"];
        let is_required = body["required"] == true;
        let schema_of = |media| Ok(&document.resolve(media)?["schema"]);
        let offers = entries(content).map(|(media_type, media)| {
            let schema: Result<&Value> = schema_of(media);
            let resolved = schema.ok().and_then(|schema| document.resolve(schema).ok());
            (Encoding::for_schema(media_type, resolved.unwrap_or(&Value::Null)), media_type, media)
        });
        let offers: Vec<_> = offers.collect();
        let best = offers.iter().min_by_key(|(encoding, name, _)| (*encoding, json_rank(name)));
        let Some(&(encoding, media_type, media)) = best else { return Ok(None) };
        let schema = schema_of(media)?;
        // An optional form with no fields is how some descriptions say "no body".
        if has_no_fields(document.resolve(schema)?) && !is_required && encoding != Encoding::Json {
            return Ok(None);
        }
        let multipart = offers.iter().find(|(encoding, ..)| *encoding == Encoding::Multipart);
        let multipart =
            multipart.and_then(|&(_, name, media)| Some((name, schema_of(media).ok()?)));
        let description = body["description"].as_str();
        Ok(Some(Self {
            content,
            media_type,
            encoding,
            schema,
            multipart,
            description,
            is_required,
        }))
    }
}

impl Encoding {
    pub fn of(media_type: &str) -> Self {
        match essence(media_type).as_str() {
            "application/x-www-form-urlencoded" => Self::Form,
            other if other.starts_with("multipart/") => Self::Multipart,
            other if is_json(other) => Self::Json,
            _ => Self::Raw,
        }
    }

    fn for_schema(media_type: &str, schema: &Value) -> Self {
        let is_open = matches!(essence(media_type).as_str(), "*/*" | "application/*");
        let is_text = schema["type"] == "string";
        match Self::of(media_type) {
            _ if is_binary(schema) => Self::Raw,
            Self::Form | Self::Multipart if is_text => Self::Raw,
            Self::Raw if is_open && !is_text && entries(schema).next().is_some() => Self::Json,
            encoding => encoding,
        }
    }
}

/// Whether a schema stands for a file's bytes, in the words of OpenAPI 3.0 or 3.1.
pub fn is_binary(schema: &Value) -> bool {
    let is_media = schema["contentMediaType"].as_str().is_some_and(|media| !is_json(media));
    schema["format"] == "binary" || is_media && schema.get("contentEncoding").is_none()
}

fn has_no_fields(schema: &Value) -> bool {
    schema["additionalProperties"] == false
        && entries(&schema["properties"]).next().is_none()
        && ["allOf", "anyOf", "oneOf"].iter().all(|keyword| schema.get(keyword).is_none())
}

/// The entry of a `content` object that suits JSON best.
pub fn json_media(content: &Value) -> Option<(&str, &Value)> {
    let entries = entries(content).filter(|(media_type, _)| json_rank(media_type) < u8::MAX);
    entries.min_by_key(|(media_type, _)| json_rank(media_type))
}

fn json_rank(media_type: &str) -> u8 {
    match essence(media_type).as_str() {
        "application/json" => 0,
        // As with kubectl. A plain merge patch would replace a whole list of containers.
        "application/strategic-merge-patch+json" => 1,
        // Arguments make an object, and this kind of patch is an array.
        "application/json-patch+json" => 3,
        "*/*" | "application/*" | "application/*+json" => 4,
        other if is_json(other) => 2,
        _ => u8::MAX,
    }
}

pub fn is_json(media_type: &str) -> bool {
    let essence = essence(media_type);
    essence.ends_with("/json") || essence.ends_with("+json")
}

pub fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}
