//! Writes a call's body in the media type that suits it.

use std::hash::{BuildHasher, RandomState};
use std::slice;

use serde_json::{Map, Value};

use super::arguments::BodyLayout;
use super::body::{Encoding, essence, is_json};
use super::parameter::ParameterLocation;
use super::style::{Format, Style, text};
use crate::json::entries;
use ctxfs_core::action::{Call, Uploads};
use ctxfs_core::upload::Upload;
use ctxfs_net::http::{Payload, encode};

const BYTES: &str = "application/octet-stream";

/// The `Content-Type` and the bytes.
pub fn body(layout: &BodyLayout, value: &Value, call: &Call) -> Result<(String, Payload), String> {
    let upload = upload(value, &call.uploads);
    let (media_type, encoding) = media_type(layout, upload, call)?;
    let rules = layout.rules.iter().find(|(name, _)| essence(name) == essence(&media_type));
    let rules = rules.map_or(&Value::Null, |(_, rules)| rules);
    let payload = match (upload, encoding, value) {
        (Some(upload), ..) => {
            let mut payload = Payload::default();
            payload.push_upload(upload);
            payload
        }
        (_, Encoding::Multipart, Value::Object(fields)) => {
            let form = Multipart { rules, files: &layout.files, uploads: &call.uploads };
            return form.write(&media_type, fields);
        }
        _ if !call.uploads.is_empty() => return Err(format!("{media_type} cannot carry a file")),
        (_, Encoding::Json, _) => value.to_string().into(),
        (_, Encoding::Form, Value::Object(fields)) => form(fields, rules).into(),
        // JSON is YAML too.
        (_, _, Value::Object(_) | Value::Array(_)) if !essence(&media_type).ends_with("yaml") => {
            return Err(format!("these arguments cannot be written as {media_type}"));
        }
        _ => text(value).into(),
    };
    Ok((media_type, payload))
}

fn media_type(
    layout: &BodyLayout,
    upload: Option<&Upload>,
    call: &Call,
) -> Result<(String, Encoding), String> {
    let usual = layout.media_type.as_str();
    let is_raw = layout.encoding == Encoding::Raw;
    if let Some(named) = &call.options.content_type {
        return Ok((named.clone(), if is_raw { Encoding::Raw } else { Encoding::of(named) }));
    }
    if let Some(multipart) = &layout.multipart
        && (!call.uploads.is_empty()
            || layout.files.iter().any(|name| call.args.get(name).is_some_and(|it| !it.is_null())))
        && !is_raw
    {
        return Ok((multipart.replace('*', "form-data"), Encoding::Multipart));
    }
    let offers = || layout.rules.iter().map(|(name, _)| name.as_str());
    let chosen = match layout.encoding {
        Encoding::Json if usual.contains('*') => Some("application/json".to_owned()),
        Encoding::Raw => choose(offers(), upload),
        _ => Some(usual.replace('*', "form-data")),
    };
    let chosen = chosen.ok_or_else(|| format!("--content-type must say which {usual} this is"))?;
    Ok((chosen, layout.encoding))
}

/// The offer that the file's name points to, or else the most general one.
fn choose<'a>(offers: impl Iterator<Item = &'a str>, upload: Option<&Upload>) -> Option<String> {
    let offers: Vec<_> = offers.collect();
    let is_offered = |wanted: &&str| {
        let mut ranges = offers.iter().map(|offer| essence(offer));
        ranges.any(|range| match range.split_once('*') {
            Some((start, _)) => wanted.starts_with(start),
            None => range == *wanted,
        })
    };
    let guess = upload.and_then(|upload| mime_guess::from_path(upload.name.as_ref()?).first_raw());
    let wanted = guess.into_iter().chain([BYTES]).find(is_offered);
    // An offer may have parameters, such as a charset.
    let spelled = offers.iter().copied().find(|offer| Some(&*essence(offer)) == wanted);
    let first = offers.iter().copied().find(|offer| !offer.contains('*'));
    let plain = Some("text/plain").filter(is_offered);
    spelled.or(wanted).or(first).or(plain).map(str::to_owned)
}

fn upload<'a>(value: &Value, uploads: &'a Uploads) -> Option<&'a Upload> {
    uploads.get(value.as_str()?)
}

fn form(fields: &Map<String, Value>, rules: &Value) -> String {
    let pairs = fields.iter().flat_map(|(name, value)| {
        let rule = &rules[name];
        // Without a style, an object is JSON, and so is each object in a list.
        let format = styled(rule).unwrap_or(Format {
            as_json: value.is_object() || rule["contentType"].as_str().is_some_and(is_json),
            ..Format::new(Style::Form, true)
        });
        let pairs = format.pairs(name, value);
        // An empty value is how a form clears a list or a map.
        if pairs.is_empty() { vec![format!("{}=", encode(name))] } else { pairs }
    });
    pairs.collect::<Vec<_>>().join("&")
}

/// The format of a field whose Encoding Object treats it like a query parameter.
fn styled(rule: &Value) -> Option<Format> {
    let style = Style::of(ParameterLocation::Query, rule["style"].as_str());
    let has_style =
        entries(rule).any(|(key, _)| matches!(key, "style" | "explode" | "allowReserved"));
    has_style.then(|| Format {
        allow_reserved: rule["allowReserved"] == true,
        ..Format::new(style, rule["explode"].as_bool().unwrap_or(style == Style::Form))
    })
}

fn members(value: &Value) -> &[Value] {
    value.as_array().map_or(slice::from_ref(value), Vec::as_slice)
}

struct Multipart<'a> {
    rules: &'a Value,
    files: &'a [String],
    uploads: &'a Uploads,
}

#[derive(Default)]
struct Part<'a> {
    name: String,
    file_name: Option<&'a str>,
    media_type: Option<String>,
    text: String,
    upload: Option<&'a Upload>,
}

impl<'a> Multipart<'a> {
    fn write(
        &self,
        media_type: &str,
        fields: &'a Map<String, Value>,
    ) -> Result<(String, Payload), String> {
        // The hasher's keys are random, so no content can foresee the boundary.
        let random = RandomState::new();
        let boundary = format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1));
        let mut payload = Payload::default();
        for part in fields.iter().flat_map(|(name, value)| self.parts(name, value)) {
            let name = quoted(&part.name);
            let mut head = format!("--{boundary}\r\nContent-Disposition: form-data; name={name}");
            if let Some(file_name) = part.file_name {
                head += &format!("; filename={}", quoted(file_name));
            }
            if let Some(media_type) = part.media_type {
                if media_type.contains(char::is_control) {
                    return Err(format!("the description's media type for {name} is malformed"));
                }
                head += &format!("\r\nContent-Type: {media_type}");
            }
            payload.push(head + "\r\n\r\n");
            match part.upload {
                Some(upload) => payload.push_upload(upload),
                None => payload.push(part.text),
            }
            payload.push("\r\n");
        }
        payload.push(format!("--{boundary}--\r\n"));
        Ok((format!("{media_type}; boundary={boundary}"), payload))
    }

    fn parts(&self, name: &'a str, value: &'a Value) -> Vec<Part<'a>> {
        let rule = &self.rules[name];
        let declared = rule["contentType"].as_str();
        let offers = || declared.unwrap_or("*/*").split(',').map(str::trim);
        let is_file =
            |value| upload(value, self.uploads).is_some() || self.files.iter().any(|it| it == name);
        let part = |value: &'a Value| {
            let plain = Part { name: name.to_owned(), text: text(value), ..Part::default() };
            if value.is_string() && is_file(value) {
                let upload = upload(value, self.uploads);
                let file_name = upload.and_then(|upload| upload.name.as_deref()).or(Some(name));
                let media_type = choose(offers(), upload).or(Some(BYTES.to_owned()));
                return Part { file_name, media_type, upload, ..plain };
            }
            let usual = (value.is_object() || value.is_array()).then_some("application/json");
            let media_type = offers().find(|offer| !offer.contains('*')).or(usual);
            Part { media_type: media_type.map(str::to_owned), ..plain }
        };
        match styled(rule) {
            _ if members(value).iter().any(is_file) => members(value).iter().map(part).collect(),
            Some(format) => {
                let pairs = format.strict().pairs(name, value).join("&");
                let pairs = url::form_urlencoded::parse(pairs.as_bytes()).into_owned();
                pairs.map(|(name, text)| Part { name, text, ..Part::default() }).collect()
            }
            None if declared.is_some_and(is_json) => vec![part(value)],
            None => members(value).iter().map(part).collect(),
        }
    }
}

/// Escapes a name as browsers do.
fn quoted(name: &str) -> String {
    let name = name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
    format!("\"{}\"", name.replace('\\', "\\\\"))
}
