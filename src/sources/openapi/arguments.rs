//! The one flat object of arguments: its schema, and where in the request each argument goes.

use serde_json::{Map, Value, json};

use super::body::{Body, Encoding, essence, is_binary};
use super::document::{Document, entries, items};
use super::parameter::{Parameter, Place};
use super::schema::{Converter, Fields, Schema};
use super::style::Format;
use crate::action::{Call, Options};
use crate::sources::text;

const BODY: &str = "body";
const TEXT_RULES: [&str; 5] = ["minLength", "maxLength", "pattern", "enum", "const"];

/// Where each argument goes.
#[derive(Default)]
pub struct Layout {
    pub slots: Vec<Slot>,
    pub body: Option<BodyLayout>,
}

pub struct Slot {
    pub argument: String,
    pub name: String,
    pub place: Place,
    pub format: Format,
}

pub struct BodyLayout {
    pub media_type: String,
    pub encoding: Encoding,
    /// Each media type that is offered, with its `encoding` object.
    pub rules: Vec<(String, Value)>,
    /// The media type that can carry `files`.
    pub multipart: Option<String>,
    /// The properties that are files.
    pub files: Vec<String>,
    shape: Shape,
}

enum Shape {
    /// The argument `body` is all of it.
    Whole { takes_upload: bool },
    /// Every argument that has no slot is a property. These are the names that have a prefix.
    Spread { prefixed: Vec<String>, is_required: bool, is_free_form: bool },
}

/// The input schema, and the layout that goes with it.
pub fn flatten(
    document: &Document,
    parameters: &[Parameter],
    body: Option<Body>,
) -> (Value, Layout) {
    let mut converter = Converter::for_input(document);
    let mut files = Vec::new();
    let body = body.map(|body| (body_schema(&mut converter, &body, &mut files), body));
    let in_body = |name: &str| match &body {
        Some((Ok(fields), _)) => fields.properties.contains_key(name),
        Some((Err(_), _)) => name == BODY,
        None => false,
    };

    let mut input = Input::default();
    let mut slots = Vec::new();
    for parameter @ &Parameter { name, place, .. } in parameters {
        let collides = in_body(name) || parameters.iter().filter(|p| p.name == name).count() > 1;
        let argument =
            if collides { format!("{}.{name}", place.as_str()) } else { name.to_owned() };
        input.add(&argument, parameter_schema(&mut converter, parameter), parameter.is_required());
        slots.push(Slot { argument, name: name.to_owned(), place, format: parameter.format() });
    }

    let body = body.map(|(schema, body)| {
        let Body { encoding, is_required, .. } = body;
        let shape = match schema {
            Ok(fields) => {
                let prefixed: Vec<_> = slots.iter().map(|slot| slot.name.clone()).collect();
                let is_free_form = fields.properties.is_empty();
                input.spread(fields, &prefixed, is_required);
                Shape::Spread { prefixed, is_required, is_free_form }
            }
            Err(schema) => {
                let takes_upload = encoding == Encoding::Raw && !has_rules(&schema);
                input.add(BODY, described(schema, body.description), is_required);
                Shape::Whole { takes_upload }
            }
        };
        let rules =
            entries(body.content).map(|(name, media)| (name.to_owned(), media["encoding"].clone()));
        let multipart = body.multipart.map(|(name, _)| name.to_owned());
        let media_type = body.media_type.to_owned();
        BodyLayout { media_type, encoding, rules: rules.collect(), multipart, files, shape }
    });
    (input.into_schema(converter.into_definitions()), Layout { slots, body })
}

/// The body's fields, or else the schema of the whole. Adds to `files` those fields that are.
fn body_schema<'a>(
    converter: &mut Converter<'a>,
    body: &Body<'a>,
    files: &mut Vec<String>,
) -> Result<Fields, Schema> {
    let schema = converter.convert(body.schema);
    if body.encoding == Encoding::Raw {
        return Err(raw_schema(schema, body.media_type));
    }
    let mut fields = Fields::of(&schema).ok_or(schema)?;
    let form = body.multipart.and_then(|(_, schema)| Fields::of(&converter.convert(schema)));
    for (name, property) in form.into_iter().flat_map(|form| form.properties) {
        // In OpenAPI 3.1, a part of no type is a file.
        let is_untyped = entries(&property).all(|(keyword, _)| keyword == "description");
        if holds_files(&property) || is_untyped && body.encoding == Encoding::Multipart {
            files.push(name.clone());
            fields.properties.insert(name, for_files(property));
        }
    }
    Ok(fields)
}

fn holds_files(schema: &Value) -> bool {
    is_binary(schema)
        || schema.get("items").into_iter().chain(items(&schema["anyOf"])).any(holds_files)
}

/// Limits on a file's content cannot be checked on the label that stands for it.
fn for_files(mut schema: Value) -> Value {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.retain(|keyword, _| !TEXT_RULES.contains(&keyword.as_str()));
    }
    if let Some(item) = schema.get_mut("items") {
        *item = for_files(item.take());
    }
    schema
}

/// A structure that is to be sent as XML or the like is the caller's to write out.
fn raw_schema(schema: Schema, media_type: &str) -> Schema {
    let schema = Value::from(schema);
    let is_scalar =
        matches!(schema["type"].as_str(), Some("string" | "integer" | "number" | "boolean"));
    let mut raw = match &schema {
        Value::Object(keywords) if is_scalar && !is_binary(&schema) => keywords.clone(),
        _ => Schema::from_iter([("type".to_owned(), json!("string"))]),
    };
    if is_binary(&schema) {
        raw.insert("format".into(), "binary".into());
    }
    raw.insert("contentMediaType".into(), media_type.into());
    described(raw, schema["description"].as_str())
}

fn has_rules(schema: &Schema) -> bool {
    TEXT_RULES.iter().any(|keyword| schema.contains_key(*keyword))
        || schema.get("type").is_some_and(|kind| kind != "string")
}

impl Layout {
    pub fn takes_upload(&self, argument: &str, options: &Options) -> bool {
        let Some(body) = &self.body else { return false };
        match &body.shape {
            _ if self.slots.iter().any(|slot| slot.argument == argument) => false,
            Shape::Whole { takes_upload } => *takes_upload && argument == BODY,
            Shape::Spread { is_free_form, .. } => {
                let name = argument.strip_prefix("body.").unwrap_or(argument);
                body.files.iter().any(|file| file == name)
                    || *is_free_form && body.encoding == Encoding::Multipart
                    || *is_free_form
                        && argument == BODY
                        && named_encoding(options) == Some(Encoding::Raw)
            }
        }
    }

    /// The body that a call's arguments make, if any.
    pub fn body_value(&self, Call { args, options, .. }: &Call) -> Result<Option<Value>, String> {
        let (prefixed, is_required, is_free_form) = match self.body.as_ref().map(|it| &it.shape) {
            None => return Ok(None),
            Some(Shape::Whole { .. }) => return Ok(args.get(BODY).cloned()),
            Some(Shape::Spread { prefixed, is_required, is_free_form }) => {
                (prefixed, *is_required, *is_free_form)
            }
        };
        let is_prefixed = |name: &str| prefixed.iter().any(|other| other == name);
        let mut object = Map::new();
        for (argument, value) in args {
            if self.slots.iter().any(|slot| slot.argument == *argument) {
                continue;
            }
            if is_prefixed(argument) {
                return Err(format!(
                    "`{argument}` is ambiguous; say where it goes, as in `body.{argument}`"
                ));
            }
            let name = argument.strip_prefix("body.").filter(|name| is_prefixed(name));
            object.insert(name.unwrap_or(argument).to_owned(), value.clone());
        }
        // Where a call picks a media type that is no object, `body` is all of it.
        let is_no_object = named_encoding(options) == Some(Encoding::Raw)
            || options
                .content_type
                .as_deref()
                .is_some_and(|it| essence(it).ends_with("/json-patch+json"));
        if is_free_form && is_no_object && object.len() == 1 && object.contains_key(BODY) {
            return Ok(object.shift_remove(BODY));
        }
        Ok((is_required || !object.is_empty()).then(|| object.into()))
    }
}

fn named_encoding(options: &Options) -> Option<Encoding> {
    options.content_type.as_deref().map(Encoding::of)
}

fn parameter_schema<'a>(converter: &mut Converter<'a>, parameter: &Parameter<'a>) -> Schema {
    let mut schema = match parameter.schema() {
        Some(schema) => converter.convert(schema),
        None => Schema::from_iter([("type".to_owned(), json!("string"))]),
    };
    if let Some(example) = parameter.object.get("example") {
        schema.insert("examples".into(), json!([example]));
    }
    if parameter.object["deprecated"] == true {
        schema.insert("deprecated".into(), true.into());
    }
    described(schema, parameter.object["description"].as_str())
}

fn described(mut schema: Schema, description: Option<&str>) -> Schema {
    if let Some(description) = description {
        schema.insert("description".into(), text::plain(description).into());
    }
    schema
}

#[derive(Default)]
struct Input {
    properties: Schema,
    required: Vec<String>,
    /// Keywords that tie several arguments together.
    rules: Schema,
}

impl Input {
    fn add(&mut self, argument: &str, schema: Schema, is_required: bool) {
        self.properties.insert(argument.to_owned(), schema.into());
        if is_required {
            self.required.push(argument.to_owned());
        }
    }

    /// Makes each property of the body an argument.
    fn spread(&mut self, fields: Fields, prefixed: &[String], is_required: bool) {
        let argument = |name: &String| {
            if prefixed.contains(name) { format!("{BODY}.{name}") } else { name.clone() }
        };
        let arguments = |names: &[String]| names.iter().map(argument).collect::<Vec<_>>();
        let required = arguments(&fields.required);
        let own: Vec<_> = fields.properties.keys().map(argument).collect();
        let choices: Vec<_> =
            fields.choices.iter().map(|names| json!({"required": arguments(names)})).collect();
        self.properties.extend(own.iter().cloned().zip(fields.properties.into_values()));
        self.rules.insert("additionalProperties".into(), fields.others);
        if is_required {
            self.required.extend(required);
            self.rules.extend((!choices.is_empty()).then(|| ("anyOf".into(), choices.into())));
        } else if !required.is_empty() {
            // The body may be left out, but not sent in part.
            let needs = own.into_iter().map(|argument| (argument, json!(required)));
            self.rules.insert("dependentRequired".into(), Value::Object(needs.collect()));
        }
    }

    fn into_schema(self, definitions: Schema) -> Value {
        let mut schema = json!({"type": "object", "properties": self.properties});
        if !self.required.is_empty() {
            schema["required"] = self.required.into();
        }
        schema["additionalProperties"] = false.into();
        for (keyword, rule) in self.rules {
            schema[keyword] = rule;
        }
        if !definitions.is_empty() {
            schema["$defs"] = definitions.into();
        }
        schema
    }
}
