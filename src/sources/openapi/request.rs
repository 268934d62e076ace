//! Puts a call's arguments into a request, finding every problem on the way, and sends it.

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use serde_json::Value;
use url::Url;

use super::api::Api;
use super::arguments::{Binding, Layout};
use super::document::operation;
use super::encode;
use super::parameter::ParameterLocation;
use super::target::{self, PathValue};
use crate::json::entries;
use crate::paging;
use crate::relay::Relay;
use ctxfs_core::action::{Call, Failure, Output, Request};
use ctxfs_net::http::{self, IDEMPOTENCY_KEY};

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
        let given = |location| {
            let bindings =
                layout.bindings.iter().filter(move |binding| binding.location == location);
            bindings.filter_map(|binding| Some((binding, call.args.get(&binding.argument)?)))
        };
        let path_values = |is_strict: bool| -> Vec<_> {
            let path_value = |(Binding { name, argument, format, .. }, value): (&'a Binding, _)| {
                let format = if is_strict { format.strict() } else { *format };
                PathValue { name, argument, encoded: format.path(name, value) }
            };
            given(ParameterLocation::Path).map(path_value).collect()
        };
        let mut chosen = path_values(false);
        let strict = path_values(true);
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
        let is_argument =
            |name: &str| given(ParameterLocation::Query).any(|(binding, _)| binding.name == name);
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
        for binding in &layout.bindings {
            // In a URL or a header, null is a value that is not there.
            let is_there = |value: &&Value| !value.is_null() || binding.format.as_json;
            let Some(value) = call.args.get(&binding.argument).filter(is_there) else { continue };
            if let Err(why) =
                self.check_keys(binding, value).and_then(|()| put(binding, value, request))
            {
                self.problems.push(format!("`{}` {why}", binding.argument));
            }
        }
        for (name, value) in [
            (ACCEPT, &call.options.accept),
            (HeaderName::from_static(IDEMPOTENCY_KEY), &call.options.idempotency_key),
            (CONTENT_TYPE, &call.options.content_type),
        ] {
            let Some(value) = value else { continue };
            let outcome = if self.api.auth.supplies(ParameterLocation::Header, name.as_str()) {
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
    fn check_keys(&self, binding: &Binding, value: &Value) -> Result<(), String> {
        let is_taken = |key: &str| {
            let mut others = self.layout.bindings.iter().filter(|other| other.name != binding.name);
            others.any(|other| other.location == binding.location && other.name == key)
                || self.api.auth.supplies(binding.location, key)
        };
        match entries(value).find(|(key, _)| binding.format.spreads_keys() && is_taken(key)) {
            Some((key, _)) => {
                Err(format!("cannot have the key {key:?}, which is another parameter"))
            }
            None => Ok(()),
        }
    }
}

fn put(binding: &Binding, value: &Value, request: &mut http::Request) -> Result<(), String> {
    // Joined first, as each appending copies all that came before.
    let joined = |separator: &str| {
        let pairs = binding.format.pairs(&binding.name, value);
        (!pairs.is_empty()).then(|| pairs.join(separator))
    };
    match binding.location {
        ParameterLocation::Path => {}
        ParameterLocation::Query => {
            if let Some(pairs) = joined("&") {
                http::append_query(&mut request.url, &pairs);
            }
        }
        ParameterLocation::Cookie => {
            let ends_pair = |c: char| c == ';' || c.is_control();
            if binding
                .format
                .pairs(&binding.name, value)
                .iter()
                .any(|pair| pair.contains(ends_pair))
            {
                return Err(
                    "goes into a cookie as it is, so it cannot hold `;` or a line break".into()
                );
            }
            if let Some(pairs) = joined("; ") {
                http::append_cookie(&mut request.headers, &pairs);
            }
        }
        ParameterLocation::Header => {
            let name = HeaderName::try_from(&binding.name)
                .map_err(|_| "cannot be sent: no header can have that name")?;
            request.headers.insert(name, header(&binding.format.header(value))?);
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
        output.status(response.status().as_u16());
        relay.answer(&request, response, paging.as_deref(), output).await
    }
}
