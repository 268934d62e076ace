//! One operation: its place in a listing, its interface, and the request that a call makes.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use serde_json::{Map, Value, json};

use super::arguments::{self, Layout, Slot};
use super::body::{self, Body};
use super::document::entries;
use super::naming::Naming;
use super::parameter::{Parameter, Place};
use super::schema::Converter;
use super::target::{self, Filling};
use super::{Api, first_line};
use crate::action::{Call, Exit, Failure, Interface, Operation, Output, Request};
use crate::error::{Context, Result};
use crate::sources::draft::Draft;
use crate::sources::{http, text};

pub struct Endpoint {
    api: Arc<Api>,
    path: String,
    /// As the description spells it.
    method: String,
    layout: OnceLock<Layout>,
}

/// What the description says about an endpoint, with its references followed.
struct Parts<'a> {
    item: &'a Value,
    operation: &'a Value,
    parameters: Vec<Parameter<'a>>,
    body: Option<Body<'a>>,
}

impl Endpoint {
    pub fn draft(api: &Arc<Api>, path: &str, method: &str) -> Result<Draft> {
        let endpoint = Self {
            api: api.clone(),
            path: path.to_owned(),
            method: method.to_owned(),
            layout: OnceLock::new(),
        };
        let origin = text::plain(&format!("{} {path}", method.to_ascii_uppercase()));
        let Parts { operation, .. } =
            endpoint.parts().context(|| format!("{origin} is left out"))?;
        let Naming { group, name, effect } = Naming::of(method, path, operation);
        let mut summary = first_line(operation, &["summary", "description"]);
        if summary.is_empty() {
            summary.clone_from(&origin);
        }
        Ok(Draft { group, name, summary, origin, effect, operation: Arc::new(endpoint) })
    }

    /// The path item and the operation.
    fn objects(&self) -> Result<(&Value, &Value)> {
        let document = &self.api.document;
        let item = document.resolve(&document.root()["paths"][&self.path])?;
        Method::from_bytes(self.method.as_bytes())
            .map_err(|_| crate::error::Error::invalid("that is not an HTTP method"))?;
        Ok((item, document.resolve(super::document::operation(item, &self.method))?))
    }

    fn parts(&self) -> Result<Parts<'_>> {
        let Api { document, auth, .. } = &*self.api;
        let (item, operation) = self.objects()?;
        let mut parameters = Parameter::all(document, &self.path, [item, operation])?;
        parameters.retain(|parameter| !auth.supplies(parameter.place, parameter.name));
        Ok(Parts { item, operation, parameters, body: Body::of(document, operation)? })
    }

    fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| {
            let flatten = |parts: Parts| {
                arguments::flatten(&self.api.document, &parts.parameters, parts.body).1
            };
            self.parts().map(flatten).unwrap_or_default()
        })
    }

    /// The media type and schema of a successful answer in JSON.
    fn json_answer<'a>(&'a self, operation: &'a Value) -> Option<(&'a str, &'a Value)> {
        let document = &self.api.document;
        let responses = document.resolve(&operation["responses"]).ok()?;
        let successes = entries(responses).filter(|(status, _)| status.starts_with('2'));
        let mut successes = successes.filter_map(|(_, response)| document.resolve(response).ok());
        let (media_type, media) =
            successes.find_map(|answer| body::json_media(&answer["content"]))?;
        Some((media_type, &media["schema"]))
    }

    fn request(&self, args: &Map<String, Value>) -> Result<http::Request, Failure> {
        let unusable =
            |error| Failure::new(Exit::Unreachable, format!("{error}. Nothing was sent."));
        let (item, operation) = self.objects().map_err(unusable)?;
        let root = self.api.document.root();
        let server = self.api.servers.choose(&[operation, item, root]).map_err(unusable)?;
        let layout = self.layout();
        let url = target::url(server, &self.path, &path_fillings(layout, args)?)?;
        let method = Method::from_bytes(self.method.to_ascii_uppercase().as_bytes());
        let mut request = http::Request::new(method.expect("`objects` checked the method"), url);

        if let Some((media_type, _)) = self.json_answer(operation)
            && !media_type.contains('*')
            && let Ok(accept) = HeaderValue::try_from(media_type)
        {
            request.headers.insert(ACCEPT, accept);
        }
        for slot in &layout.slots {
            if let Some(value) = args.get(&slot.argument) {
                self.check_keys(slot, value)?;
                place(slot, value, &mut request)?;
            }
        }
        if let (Some((encoding, _)), Some(value)) = (&layout.body, layout.body_value(args)?) {
            let (content_type, bytes) = encoding.encode(&value);
            request.headers.insert(CONTENT_TYPE, content_type);
            request.body = Some(bytes);
        }
        let security = operation.get("security").or(root.get("security"));
        request.credentials = self.api.auth.credentials(security);
        Ok(request)
    }

    /// An exploded object's keys become parameters, and must not pose as other ones.
    fn check_keys(&self, slot: &Slot, value: &Value) -> Result<(), Failure> {
        let is_taken = |key: &str| {
            let mut others = self.layout().slots.iter().filter(|other| other.name != slot.name);
            others.any(|other| other.place == slot.place && other.name == key)
                || self.api.auth.supplies(slot.place, key)
        };
        match entries(value).find(|(key, _)| slot.format.spreads_keys() && is_taken(key)) {
            Some((key, _)) => Err(refusal(
                slot,
                &format!("cannot have the key {key:?}, which is another parameter"),
            )),
            None => Ok(()),
        }
    }
}

impl Operation for Endpoint {
    fn interface(&self) -> Interface {
        let document = &self.api.document;
        let Parts { item, operation, parameters, body } =
            self.parts().expect("only an endpoint whose parts resolve becomes an action");
        let (input, layout) = arguments::flatten(document, &parameters, body);
        self.layout.get_or_init(|| layout);
        let output = self.json_answer(operation).map_or_else(
            || json!({}),
            |(_, schema)| Converter::for_output(document).convert(schema).into(),
        );
        let description = description(item, operation);
        Interface { description, input, output, ..Interface::default() }
    }

    fn prepare(&self, call: &Call) -> Result<Box<dyn Request>, Failure> {
        Ok(Box::new(Prepared { api: self.api.clone(), request: self.request(&call.args)? }))
    }
}

fn description(item: &Value, operation: &Value) -> String {
    let candidates = [&operation["description"], &operation["summary"], &item["description"]];
    let mut texts = candidates.into_iter().filter_map(Value::as_str).map(text::plain);
    let description = texts.find(|text| !text.is_empty()).unwrap_or_default();
    if operation["deprecated"] == true {
        return format!("Deprecated. {description}").trim_end().to_owned();
    }
    description
}

fn path_fillings<'a>(
    layout: &'a Layout,
    args: &Map<String, Value>,
) -> Result<Vec<Filling<'a>>, Failure> {
    let filling = |slot @ Slot { name, argument, format, .. }: &'a Slot| {
        let value = args.get(argument).ok_or_else(|| refusal(slot, "is required"))?;
        Ok(Filling { name, argument, encoded: format.path(name, value) })
    };
    layout.slots.iter().filter(|slot| slot.place == Place::Path).map(filling).collect()
}

fn place(slot: &Slot, value: &Value, request: &mut http::Request) -> Result<(), Failure> {
    let pairs = || slot.format.pairs(&slot.name, value);
    match slot.place {
        Place::Path => {}
        Place::Query => pairs().iter().for_each(|pair| http::append_query(&mut request.url, pair)),
        Place::Cookie => {
            pairs().iter().for_each(|pair| http::append_cookie(&mut request.headers, pair));
        }
        Place::Header => {
            let name = HeaderName::try_from(&slot.name)
                .map_err(|_| refusal(slot, "cannot be sent: no header can have that name"))?;
            let value = HeaderValue::try_from(slot.format.header(value)).map_err(|_| {
                refusal(
                    slot,
                    "goes into a header, so it cannot hold a line break or control character",
                )
            })?;
            request.headers.insert(name, value);
        }
    }
    Ok(())
}

fn refusal(slot: &Slot, why: &str) -> Failure {
    Failure::new(Exit::BadArguments, format!("`{}` {why}", slot.argument))
}

struct Prepared {
    api: Arc<Api>,
    request: http::Request,
}

#[async_trait]
impl Request for Prepared {
    fn preview(&self) -> String {
        self.request.preview()
    }

    async fn send(self: Box<Self>, output: &mut dyn Output) -> Result<(), Failure> {
        http::relay(self.api.client.send(self.request).await?, output).await
    }
}
