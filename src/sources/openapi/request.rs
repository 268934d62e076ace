//! Puts a call's arguments into a request, finding every problem on the way, and sends it.

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use serde_json::Value;
use url::Url;

use super::arguments::{Layout, Slot};
use super::parameter::Place;
use super::target::{self, Filling};
use super::{Api, encode};
use crate::action::{Call, Failure, Output, Request};
use crate::sources::http::{self, IDEMPOTENCY_KEY, paging};
use crate::sources::json::entries;

pub struct Builder<'a> {
    pub api: &'a Api,
    pub layout: &'a Layout,
    pub call: &'a Call,
    pub problems: Vec<String>,
}

impl Builder<'_> {
    /// An argument that is missing has been reported by the schema's check.
    pub fn url(&mut self, server: Url, template: &str) -> Url {
        let in_path = self.layout.slots.iter().filter(|slot| slot.place == Place::Path);
        let fillings = in_path.filter_map(|Slot { name, argument, format, .. }| {
            let encoded = format.path(name, self.call.args.get(argument)?);
            Some(Filling { name, argument, encoded })
        });
        let fillings: Vec<_> = fillings.collect();
        target::url(server, template, &fillings, &mut self.problems)
    }

    pub fn fill(&mut self, request: &mut http::Request) {
        let Self { layout, call, .. } = *self;
        for slot in &layout.slots {
            let Some(value) = call.args.get(&slot.argument) else { continue };
            if let Err(why) =
                self.check_keys(slot, value).and_then(|()| place(slot, value, request))
            {
                self.problems.push(format!("`{}` {why}", slot.argument));
            }
        }
        for (name, value) in [
            (ACCEPT, &call.options.accept),
            (HeaderName::from_static(IDEMPOTENCY_KEY), &call.options.idempotency_key),
            (CONTENT_TYPE, &call.options.content_type),
        ] {
            let Some(value) = value else { continue };
            let outcome = if self.api.auth.supplies(Place::Header, name.as_str()) {
                Err("cannot replace a header that the config sets".to_owned())
            } else {
                header(value).map(|value| request.headers.insert(&name, value))
            };
            self.problems.extend(outcome.err().map(|why| format!("--{name} {why}")));
        }
        let outcome = self.add_body(request);
        self.problems.extend(outcome.err());
    }

    fn add_body(&self, request: &mut http::Request) -> Result<(), String> {
        let (Some(layout), Some(value)) = (&self.layout.body, self.layout.body_value(self.call)?)
        else {
            return Ok(());
        };
        let (media_type, payload) = encode::body(layout, &value, self.call)?;
        let media_type = header(&media_type).map_err(|why| format!("the media type {why}"))?;
        request.headers.insert(CONTENT_TYPE, media_type);
        request.body = Some(payload);
        Ok(())
    }

    /// An exploded object's keys become parameters, and must not pose as other ones.
    fn check_keys(&self, slot: &Slot, value: &Value) -> Result<(), String> {
        let is_taken = |key: &str| {
            let mut others = self.layout.slots.iter().filter(|other| other.name != slot.name);
            others.any(|other| other.place == slot.place && other.name == key)
                || self.api.auth.supplies(slot.place, key)
        };
        match entries(value).find(|(key, _)| slot.format.spreads_keys() && is_taken(key)) {
            Some((key, _)) => {
                Err(format!("cannot have the key {key:?}, which is another parameter"))
            }
            None => Ok(()),
        }
    }
}

fn place(slot: &Slot, value: &Value, request: &mut http::Request) -> Result<(), String> {
    // Joined first, as each appending copies all that came before.
    let joined = |separator: &str| {
        let pairs = slot.format.pairs(&slot.name, value);
        (!pairs.is_empty()).then(|| pairs.join(separator))
    };
    match slot.place {
        Place::Path => {}
        Place::Query => {
            if let Some(pairs) = joined("&") {
                http::append_query(&mut request.url, &pairs);
            }
        }
        Place::Cookie => {
            if let Some(pairs) = joined("; ") {
                http::append_cookie(&mut request.headers, &pairs);
            }
        }
        Place::Header => {
            let name = HeaderName::try_from(&slot.name)
                .map_err(|_| "cannot be sent: no header can have that name")?;
            request.headers.insert(name, header(&slot.format.header(value))?);
        }
    }
    Ok(())
}

fn header(text: &str) -> Result<HeaderValue, String> {
    HeaderValue::from_bytes(text.as_bytes()).map_err(|_| {
        "goes into a header, so it cannot hold a line break or control character".to_owned()
    })
}

pub struct Prepared {
    pub api: Arc<Api>,
    pub request: http::Request,
    /// The query's parameters, if every page is wanted.
    pub paging: Option<Vec<paging::Parameter>>,
}

#[async_trait]
impl Request for Prepared {
    fn preview(&self) -> String {
        self.request.preview()
    }

    async fn send(self: Box<Self>, output: &mut dyn Output) -> Result<(), Failure> {
        let client = &self.api.client;
        if let Some(parameters) = self.paging {
            return paging::all_pages(client, self.request, parameters, output).await;
        }
        let payload = self.request.body.clone().unwrap_or_default();
        let mut sending = Box::pin(client.send(self.request));
        loop {
            tokio::select! {
                response = &mut sending => return http::relay(response?, output).await,
                () = payload.advanced() => output.progress(),
            }
        }
    }
}
