//! An operation's parameters: where each goes, and how it is written there.

use serde_json::Value;

use super::body;
use super::document::Document;
use super::style::{Format, Style};
use super::target::{self, Variable};
use crate::json::{entries, items};
use ctxfs_core::error::{Error, Result};

/// The standard ignores the first three as parameters. The rest frame the message.
const RESERVED_HEADERS: [&str; 8] = [
    "accept",
    "authorization",
    "content-type",
    "connection",
    "content-length",
    "host",
    "transfer-encoding",
    "upgrade",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterLocation {
    Path,
    Query,
    Header,
    Cookie,
}

impl ParameterLocation {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Query => "query",
            Self::Header => "header",
            Self::Cookie => "cookie",
        }
    }
}

/// A parameter as the description has it.
pub struct Parameter<'a> {
    pub name: &'a str,
    pub location: ParameterLocation,
    /// Null for a name in the path that the description forgot to declare.
    pub object: &'a Value,
    /// How the path spells it.
    variable: Option<Variable<'a>>,
}

impl<'a> Parameter<'a> {
    /// Those of the path item and of the operation, whose own win.
    pub fn all(document: &'a Document, path: &'a str, scopes: [&'a Value; 2]) -> Result<Vec<Self>> {
        let mut all: Vec<Self> = Vec::new();
        for variable @ Variable { name, .. } in target::variables(path) {
            let variable = Some(variable);
            Self { name, location: ParameterLocation::Path, object: &Value::Null, variable }
                .put_into(&mut all);
        }
        let [shared, own] = scopes.map(|scope| document.resolve(&scope["parameters"]).map(items));
        for object in shared?.iter().chain(own?) {
            let parameter = Self::new(document.resolve(object)?)?;
            if parameter.is_sent(path) {
                parameter.put_into(&mut all);
            }
        }
        Ok(all)
    }

    fn new(object: &'a Value) -> Result<Self> {
        let name =
            object["name"].as_str().ok_or_else(|| Error::invalid("a parameter has no name"))?;
        if object["in"] == "querystring" {
            // Its properties are the query, just as those of an exploded object.
            let is_form = object["content"].get("application/x-www-form-urlencoded").is_some();
            if !is_form {
                let why = format!("parameter {name:?} is a whole query that is not a form");
                return Err(Error::invalid(why));
            }
            return Ok(Self { name, location: ParameterLocation::Query, object, variable: None });
        }
        let locations = [
            ParameterLocation::Path,
            ParameterLocation::Query,
            ParameterLocation::Header,
            ParameterLocation::Cookie,
        ];
        let location = locations.into_iter().find(|location| object["in"] == location.as_str());
        let location = location.ok_or_else(|| {
            Error::invalid(format!("parameter {name:?} has the unknown location {}", object["in"]))
        })?;
        let name =
            if location == ParameterLocation::Path { name.trim_matches(['+', '*']) } else { name };
        Ok(Self { name, location, object, variable: None })
    }

    fn is_sent(&self, path: &str) -> bool {
        match self.location {
            ParameterLocation::Path => target::variables(path).any(|it| it.name == self.name),
            ParameterLocation::Header => {
                !RESERVED_HEADERS.iter().any(|name| name.eq_ignore_ascii_case(self.name))
            }
            ParameterLocation::Query | ParameterLocation::Cookie => true,
        }
    }

    fn put_into(self, all: &mut Vec<Self>) {
        let is_same = |other: &&mut Self| match (self.location, other.location) {
            (ParameterLocation::Header, ParameterLocation::Header) => {
                other.name.eq_ignore_ascii_case(self.name)
            }
            (own, location) => own == location && other.name == self.name,
        };
        match all.iter_mut().find(is_same) {
            Some(other) => *other = Self { variable: other.variable, ..self },
            None => all.push(self),
        }
    }

    pub fn is_required(&self) -> bool {
        self.location == ParameterLocation::Path || self.object["required"] == true
    }

    pub fn schema(&self) -> Option<&'a Value> {
        let in_content = || entries(&self.object["content"]).next()?.1.get("schema");
        self.object.get("schema").or_else(in_content)
    }

    pub fn format(&self) -> Format {
        let style = Style::of(self.location, self.object["style"].as_str());
        // In Swagger 2.0, a parameter's extensions have moved into its schema.
        let says = |key: &str| self.object[key] == true || self.object["schema"][key] == true;
        let is_encoded = says("x-ms-skip-url-encoding");
        let is_reserved = self.variable.is_some_and(|it| it.is_reserved);
        let spans = self.variable.is_some_and(|it| it.spans_segments) || says("x-multi-segment");
        Format {
            style,
            explode: self.object["explode"]
                .as_bool()
                .unwrap_or(matches!(style, Style::Form | Style::Cookie)),
            allow_reserved: matches!(
                self.location,
                ParameterLocation::Query | ParameterLocation::Path
            ) && (says("allowReserved") || is_encoded || is_reserved),
            spans_segments: self.location == ParameterLocation::Path && (spans || is_encoded),
            as_json: entries(&self.object["content"]).any(|(media, _)| body::is_json(media)),
        }
    }
}
