//! The one flat object of arguments: its schema, and where in the request each argument goes.

use serde_json::{Map, Value, json};

use super::body::{Body, Encoding, essence};
use super::body_schema::{body_schema, has_rules};
use super::document::Document;
use super::parameter::{Parameter, ParameterLocation};
use super::schema::{Converter, Fields, Schema};
use super::style::Format;
use crate::json::entries;
use crate::text;
use ctxfs_core::action::{Call, NEEDED_KEYWORD, Options};

const BODY: &str = "body";

/// Where each argument goes.
#[derive(Default)]
pub struct Layout {
    pub bindings: Vec<Binding>,
    pub body: Option<BodyLayout>,
}

pub struct Binding {
    pub argument: String,
    pub name: String,
    pub location: ParameterLocation,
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
    /// Those of no type. In OpenAPI 3.1 these are files, and in 3.0 mostly text.
    untyped: Vec<String>,
    shape: Shape,
}

enum Shape {
    /// The argument `body` is all of it.
    Whole { takes_upload: bool },
    /// Every argument that has no slot is a property. These are the names that have a prefix.
    Spread { prefixed: Vec<String>, is_required: bool, is_free_form: bool },
}

/// The input schema, and the layout that goes with it.
pub struct Flattened {
    pub input: Value,
    pub layout: Layout,
    pub flaws: Vec<String>,
}

pub fn flatten(document: &Document, parameters: &[Parameter], body: Option<Body>) -> Flattened {
    let mut converter = Converter::for_input(document);
    let mut files = Vec::new();
    let body = body.map(|body| (body_schema(&mut converter, &body, &mut files), body));
    let in_body = |name: &str| match &body {
        Some((Ok(fields), _)) => fields.properties.contains_key(name),
        Some((Err(_), _)) => name == BODY,
        None => false,
    };

    let mut input = Input::default();
    let mut bindings = Vec::new();
    for parameter @ &Parameter { name, location, .. } in parameters {
        let collides = in_body(name) || parameters.iter().filter(|p| p.name == name).count() > 1;
        let argument =
            if collides { format!("{}.{name}", location.as_str()) } else { name.to_owned() };
        input.add(&argument, parameter_schema(&mut converter, parameter), parameter.is_required());
        bindings.push(Binding {
            argument,
            name: name.to_owned(),
            location,
            format: parameter.format(),
        });
    }

    let body = body.map(|(schema, body)| {
        let Body { encoding, is_required, .. } = body;
        let is_untyped = |property| entries(property).all(|(keyword, _)| keyword == "description");
        let properties = schema.iter().flat_map(|fields| &fields.properties);
        let untyped =
            properties.filter(|(_, it)| encoding == Encoding::Multipart && is_untyped(it));
        let untyped = untyped.map(|(name, _)| name.clone()).collect();
        let shape = match schema {
            Ok(fields) => {
                let prefixed: Vec<_> =
                    bindings.iter().map(|binding| binding.name.clone()).collect();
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
        BodyLayout {
            media_type,
            encoding,
            rules: rules.collect(),
            multipart,
            files,
            untyped,
            shape,
        }
    });
    let input = input.into_schema(converter.definitions());
    Flattened {
        input,
        layout: Layout { bindings, body },
        flaws: converter.flaws.into_iter().collect(),
    }
}

impl Layout {
    pub fn takes_upload(&self, argument: &str, options: &Options) -> bool {
        let Some(body) = &self.body else { return false };
        match &body.shape {
            _ if self.bindings.iter().any(|binding| binding.argument == argument) => false,
            Shape::Whole { takes_upload } => *takes_upload && argument == BODY,
            Shape::Spread { is_free_form, .. } => {
                let name = argument.strip_prefix("body.").unwrap_or(argument);
                body.files.iter().chain(&body.untyped).any(|file| file == name)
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
            if self.bindings.iter().any(|binding| binding.argument == *argument) {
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
    converter.subject = parameter.name;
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

pub fn described(mut schema: Schema, description: Option<&str>) -> Schema {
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
        // An upload without its one file is seldom meant, whatever the description allows.
        let is_file = |schema: &Value| {
            schema["format"] == "binary" || schema.get("contentMediaType").is_some()
        };
        if required.is_empty() && own.len() == 1 && fields.properties.values().all(is_file) {
            self.rules.insert(NEEDED_KEYWORD.into(), own.clone().into());
        }
        self.properties.extend(own.iter().cloned().zip(fields.properties.into_values()));
        self.rules.insert("additionalProperties".into(), fields.others);
        if is_required {
            self.required.extend(required);
            self.rules.extend((!choices.is_empty()).then(|| ("anyOf".into(), choices.into())));
        } else if !required.is_empty() {
            // The body may be left out, but not sent in part.
            let needs = own.into_iter().map(|argument| (argument, json!(required)));
            self.rules.insert("dependentRequired".into(), Value::Object(needs.collect()));
            self.rules.insert(NEEDED_KEYWORD.into(), required.into());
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
