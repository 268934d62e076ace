//! The one flat object of arguments: its schema, and where in the request each argument goes.

use serde_json::{Map, Value, json};

use super::body::{Body, Encoding};
use super::document::Document;
use super::parameter::{Parameter, Place};
use super::schema::{Converter, Fields, Schema};
use super::style::Format;
use crate::action::{Exit, Failure};
use crate::sources::text;

const BODY: &str = "body";

/// Where each argument goes.
#[derive(Default)]
pub struct Layout {
    pub slots: Vec<Slot>,
    pub body: Option<(Encoding, BodyLayout)>,
}

pub struct Slot {
    pub argument: String,
    pub name: String,
    pub place: Place,
    pub format: Format,
}

pub enum BodyLayout {
    /// The argument `body` is all of it.
    Whole,
    /// Every argument that has no slot is a property. These are the names that have a prefix.
    Spread { prefixed: Vec<String>, is_required: bool },
}

/// The input schema, and the layout that goes with it.
pub fn flatten(
    document: &Document,
    parameters: &[Parameter],
    body: Option<Body>,
) -> (Value, Layout) {
    let mut converter = Converter::for_input(document);
    let body = body.map(|body| {
        let schema = converter.convert(body.schema);
        (Fields::of(&schema).ok_or(schema), body)
    });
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

    let body = body.map(|(shape, body)| match shape {
        Ok(fields) => {
            let prefixed: Vec<_> = slots.iter().map(|slot| slot.name.clone()).collect();
            input.spread(fields, &prefixed, body.is_required);
            (body.encoding, BodyLayout::Spread { prefixed, is_required: body.is_required })
        }
        Err(schema) => {
            input.add(BODY, described(schema, body.description), body.is_required);
            (body.encoding, BodyLayout::Whole)
        }
    });
    (input.into_schema(converter.into_definitions()), Layout { slots, body })
}

impl Layout {
    /// The body that `args` make, if any.
    pub fn body_value(&self, args: &Map<String, Value>) -> Result<Option<Value>, Failure> {
        let (prefixed, is_required) = match &self.body {
            None => return Ok(None),
            Some((_, BodyLayout::Whole)) => return Ok(args.get(BODY).cloned()),
            Some((_, BodyLayout::Spread { prefixed, is_required })) => (prefixed, *is_required),
        };
        let is_prefixed = |name: &str| prefixed.iter().any(|other| other == name);
        let mut object = Map::new();
        for (argument, value) in args {
            if self.slots.iter().any(|slot| slot.argument == *argument) {
                continue;
            }
            if is_prefixed(argument) {
                let message = format!(
                    "`{argument}` is ambiguous; say where it goes, as in `body.{argument}`"
                );
                return Err(Failure::new(Exit::BadArguments, message));
            }
            let name = argument.strip_prefix("body.").filter(|name| is_prefixed(name));
            object.insert(name.unwrap_or(argument).to_owned(), value.clone());
        }
        Ok((is_required || !object.is_empty()).then(|| object.into()))
    }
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
