//! Puts a call's arguments into a request, finding every problem on the way, and sends it.

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use serde_json::Value;
use url::Url;

use super::api::Api;
use super::arguments::{Layout, Slot};
use super::document::operation;
use super::encode;
use super::parameter::Place;
use super::target::{self, Filling};
use crate::action::{Call, Failure, Output, Request};
use crate::net::http::{self, IDEMPOTENCY_KEY};
use crate::sources::json::entries;
use crate::sources::paging;
use crate::sources::relay::Relay;

pub struct Builder<'a> {
    pub api: &'a Api,
    pub layout: &'a Layout,
    pub call: &'a Call,
    pub problems: Vec<String>,
}

impl<'a> Builder<'a> {
    /// An argument that is missing has been reported by the schema's check.
    pub fn url(&mut self, server: Url, template: &str, method: &str) -> Url {
        let Self { api, layout, call, .. } = *self;
        let given = |place| {
            let slots = layout.slots.iter().filter(move |slot| slot.place == place);
            slots.filter_map(|slot| Some((slot, call.args.get(&slot.argument)?)))
        };
        let fillings = |is_strict: bool| -> Vec<_> {
            let filling = |(Slot { name, argument, format, .. }, value): (&'a Slot, _)| {
                let format = if is_strict { format.strict() } else { *format };
                Filling { name, argument, encoded: format.path(name, value) }
            };
            given(Place::Path).map(filling).collect()
        };
        let (mut chosen, strict) = (fillings(false), fillings(true));
        // A slash or a colon that is left as it is must not turn the call into another action.
        if chosen != strict {
            let has_method = |item| {
                api.document.resolve(item).is_ok_and(|item| operation(item, method).is_object())
            };
            let others = api.document.paths().filter(|(_, item)| has_method(item));
            if target::fits_another(template, &chosen, others.map(|(path, _)| path)) {
                chosen = strict;
            }
        }
        let is_argument = |name: &str| given(Place::Query).any(|(slot, _)| slot.name == name);
        let is_label = api.document.has_label_for_query(template);
        target::url(
            server,
            template,
            &chosen,
            |name| !is_label && !is_argument(name),
            &mut self.problems,
        )
    }

    pub fn fill(&mut self, request: &mut http::Request) {
        let Self { layout, call, .. } = *self;
        for slot in &layout.slots {
            // In a URL or a header, null is a value that is not there.
            let is_there = |value: &&Value| !value.is_null() || slot.format.as_json;
            let Some(value) = call.args.get(&slot.argument).filter(is_there) else { continue };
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
            let ends_pair = |c: char| c == ';' || c.is_control();
            if slot.format.pairs(&slot.name, value).iter().any(|pair| pair.contains(ends_pair)) {
                return Err(
                    "goes into a cookie as it is, so it cannot hold `;` or a line break".into()
                );
            }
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
    /// Set if the operation can be paged.
    pub paging: Option<Arc<paging::Paging>>,
    pub all_pages: bool,
    pub relay: Relay,
}

#[async_trait]
impl Request for Prepared {
    fn preview(&self) -> String {
        self.request.preview()
    }

    async fn send(self: Box<Self>, output: &mut dyn Output) -> Result<(), Failure> {
        let Self { api, request, paging, all_pages, relay } = *self;
        if let Some(paging) = paging.as_ref().filter(|_| all_pages) {
            return paging::all_pages(&api.client, request, paging, relay, output).await;
        }
        let response = match request.body.as_ref().filter(|_| !request.is_read) {
            None => api.client.send_until_ready(request.clone(), output).await?,
            Some(payload) => {
                let mut sending = Box::pin(api.client.send(request.clone()));
                loop {
                    tokio::select! {
                        response = &mut sending => break response?,
                        () = payload.advanced() => output.progress(),
                    }
                }
            }
        };
        relay.answer(&request, response, paging.as_deref(), output).await
    }
}
