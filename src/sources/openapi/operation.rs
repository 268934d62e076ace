//! One operation: its place in a listing, its interface, and the request that a call makes.

use std::sync::{Arc, OnceLock};

use indexmap::IndexSet;
use reqwest::Method;
use reqwest::header::{ACCEPT, HeaderValue};
use serde_json::{Value, json};

use super::api::Api;
use super::arguments::{self, Flattened, Layout};
use super::body::{self, Body};
use super::naming::Naming;
use super::pages;
use super::parameter::{Parameter, ParameterLocation};
use super::request::{Builder, Prepared};
use super::schema::Converter;
use crate::draft::{Configured, Draft};
use crate::json::entries;
use crate::paging::Paging;
use crate::relay::Relay;
use crate::text;
use ctxfs_config::PagingRule;
use ctxfs_core::action::{
    Call, CallOption, Effect, Exit, Failure, Interface, Operation, Options, Request,
};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_net::http;

pub struct Endpoint {
    api: Arc<Api>,
    path: String,
    /// As the description spells it.
    method: String,
    configured: Option<Configured>,
    /// Worked out when the action is first looked at.
    plan: OnceLock<Plan>,
}

#[derive(Default)]
struct Plan {
    layout: Layout,
    paging: Arc<Paging>,
}

/// What the description says about an endpoint, with its references followed.
struct Parts<'a> {
    item: &'a Value,
    operation: &'a Value,
    parameters: Vec<Parameter<'a>>,
    body: Option<Body<'a>>,
}

impl Endpoint {
    pub fn draft(api: &Arc<Api>, path: &str, method: &str) -> Result<Draft<Self>> {
        let endpoint = Self {
            api: api.clone(),
            path: path.to_owned(),
            method: method.to_owned(),
            configured: None,
            plan: OnceLock::new(),
        };
        let origin = text::plain(&format!("{} {path}", method.to_ascii_uppercase()));
        let Parts { operation, .. } =
            endpoint.parts().context(|| format!("{origin} is left out"))?;
        let Naming { group, name, effect } = Naming::of(method, path, operation);
        let mut summary = text::first_line(operation, &["summary", "description"]);
        if summary.is_empty() {
            summary.clone_from(&origin);
        }
        Ok(Draft { group, name, summary, origin, effect, operation: endpoint })
    }

    pub fn finish(self, configured: Configured) -> Arc<dyn Operation> {
        Arc::new(Self { configured: Some(configured), ..self })
    }

    fn is_read(&self) -> bool {
        self.configured.as_ref().is_some_and(|configured| configured.effect == Effect::Read)
    }

    fn is_get(&self) -> bool {
        self.method.eq_ignore_ascii_case("get")
    }

    fn can_page(&self) -> bool {
        let has_body = ["post", "query"].iter().any(|it| self.method.eq_ignore_ascii_case(it));
        self.is_get() || has_body && self.is_read()
    }

    /// The path item and the operation.
    fn objects(&self) -> Result<(&Value, &Value)> {
        let document = &self.api.document;
        let item = document.resolve(&document.root()["paths"][&self.path])?;
        Method::from_bytes(self.method.as_bytes())
            .map_err(|_| Error::invalid("that is not an HTTP method"))?;
        Ok((item, document.resolve(super::document::operation(item, &self.method))?))
    }

    fn parts(&self) -> Result<Parts<'_>> {
        let Api { document, auth, .. } = &*self.api;
        let (item, operation) = self.objects()?;
        let mut parameters = Parameter::all(document, &self.path, [item, operation])?;
        parameters.retain(|parameter| !auth.supplies(parameter.location, parameter.name));
        Ok(Parts { item, operation, parameters, body: Body::of(document, operation)? })
    }

    fn layout(&self) -> &Layout {
        &self.plan().layout
    }

    fn plan(&self) -> &Plan {
        self.plan.get_or_init(|| {
            let flatten = |parts: Parts| {
                let flat = arguments::flatten(&self.api.document, &parts.parameters, parts.body);
                self.plan_for(flat.layout, &flat.input)
            };
            self.parts().map(flatten).unwrap_or_default()
        })
    }

    fn plan_for(&self, layout: Layout, input: &Value) -> Plan {
        let configured = self.configured.as_ref().filter(|_| self.can_page());
        let paging = configured.map(|it| pages::paging(it, &layout, input)).unwrap_or_default();
        Plan { layout, paging: paging.into() }
    }

    /// The `content` of each successful answer.
    fn successes<'a>(&'a self, operation: &'a Value) -> impl Iterator<Item = &'a Value> {
        let document = &self.api.document;
        let responses = document.resolve(&operation["responses"]).into_iter().flat_map(entries);
        let successes = responses.filter(|(status, _)| status.starts_with('2'));
        successes.filter_map(|(_, response)| Some(&document.resolve(response).ok()?["content"]))
    }

    /// The media type and schema of a successful answer in JSON.
    fn json_answer<'a>(&'a self, operation: &'a Value) -> Option<(&'a str, &'a Value)> {
        let (media_type, media) = self.successes(operation).find_map(body::json_media)?;
        Some((media_type, &media["schema"]))
    }

    /// JSON if the operation can answer in it, or else all that it can answer in.
    fn accept(&self, operation: &Value) -> Option<HeaderValue> {
        let media_types: Vec<_> = match self.json_answer(operation) {
            Some((media_type, _)) => vec![media_type],
            None => self.successes(operation).flat_map(entries).map(|(name, _)| name).collect(),
        };
        let is_specific = !media_types.is_empty() && !media_types.concat().contains('*');
        media_types.join(", ").try_into().ok().filter(|_| is_specific)
    }

    /// The request must not be sent if there are problems.
    fn request(&self, call: &Call) -> Result<(http::Request, Vec<String>), Failure> {
        let unusable = |error| Failure::unsent(Exit::Unreachable, error);
        let (item, operation) = self.objects().map_err(unusable)?;
        let root = self.api.document.root();
        let server = self.api.servers.choose(&[operation, item, root]).map_err(unusable)?;
        let mut builder =
            Builder { api: &self.api, layout: self.layout(), call, problems: Vec::new() };
        let url = builder.url(server, &self.path, &self.method);
        let method = Method::from_bytes(self.method.to_ascii_uppercase().as_bytes());
        let mut request = http::Request::new(method.expect("`objects` checked the method"), url);

        request.is_read = self.is_read();
        request.headers.extend(self.accept(operation).map(|accept| (ACCEPT, accept)));
        builder.fill(&mut request);
        let security = operation.get("security").or(root.get("security"));
        request.credentials = self.api.auth.credentials(security);
        Ok((request, builder.problems))
    }
}

impl Operation for Endpoint {
    fn interface(&self) -> Interface {
        let document = &self.api.document;
        let Parts { item, operation, parameters, body } =
            self.parts().expect("only an endpoint whose parts resolve becomes an action");
        let Flattened { input, layout, flaws } = arguments::flatten(document, &parameters, body);
        self.plan.get_or_init(|| self.plan_for(layout, &input));
        let output = self.json_answer(operation).map_or_else(
            || json!({}),
            |(_, schema)| Converter::for_output(document).convert(schema).into(),
        );
        let description = description(item, operation);
        Interface { description, input, output, flaws, ..Interface::default() }
    }

    fn options(&self) -> Vec<CallOption> {
        let layout = self.layout();
        // A header that the description declares is an argument already.
        let has_key = layout.bindings.iter().any(|binding| {
            binding.location == ParameterLocation::Header
                && binding.name.eq_ignore_ascii_case(http::IDEMPOTENCY_KEY)
        });
        let options = [
            (CallOption::AllPages, self.can_page()),
            (CallOption::Accept, true),
            (CallOption::ContentType, layout.body.is_some()),
            (CallOption::IdempotencyKey, !self.is_get() && !has_key),
            (CallOption::ShowHeaders, true),
        ];
        options.into_iter().filter_map(|(option, is_taken)| is_taken.then_some(option)).collect()
    }

    fn yielding_options(&self) -> Vec<CallOption> {
        let paging = (!self.is_get()).then_some(CallOption::AllPages);
        paging.into_iter().chain([CallOption::ShowHeaders]).collect()
    }

    fn pages_by(&self, argument: &str) -> bool {
        let paging = &self.plan().paging;
        let is_it = |name: &str| argument.rsplit('.').next() == name.rsplit('.').next();
        paging.parameters.iter().any(|it| is_it(&it.name) && paging.pages_by(it))
    }

    fn advertised_options(&self) -> Vec<(CallOption, Vec<&str>)> {
        let Ok(Parts { operation, body, .. }) = self.parts() else { return Vec::new() };
        let declares = |header: &str| {
            let answers = self.api.document.resolve(&operation["responses"]).into_iter();
            let successes = answers.flat_map(entries).filter(|(status, _)| status.starts_with('2'));
            let answers = successes.filter_map(|(_, it)| self.api.document.resolve(it).ok());
            answers
                .flat_map(|it| entries(&it["headers"]))
                .any(|it| it.0.eq_ignore_ascii_case(header))
        };
        let paging = &self.plan().paging;
        let is_paged = paging.parameters.iter().any(|it| paging.pages_by(it))
            || paging.rule != PagingRule::default()
            || declares("link")
            || declares("next-page");
        let answers = self.successes(operation).flat_map(entries).map(|(name, _)| name);
        let answers: Vec<_> = answers.collect::<IndexSet<_>>().into_iter().collect();
        let bodies = body.iter().flat_map(|body| entries(body.content)).map(|(name, _)| name);
        let bodies: Vec<_> = bodies.collect();
        let useful = |option| match option {
            CallOption::AllPages if is_paged => Some((option, Vec::new())),
            CallOption::Accept if answers.len() > 1 => Some((option, answers.clone())),
            CallOption::ContentType if bodies.len() > 1 => Some((option, bodies.clone())),
            CallOption::ShowHeaders if declares("etag") => Some((option, Vec::new())),
            _ => None,
        };
        self.options().into_iter().filter_map(useful).collect()
    }

    fn takes_upload(&self, argument: &str, options: &Options) -> bool {
        self.layout().takes_upload(argument, options)
    }

    fn has_raw_body(&self, call: &Call) -> bool {
        matches!(self.layout().body_value(call), Ok(Some(Value::String(_))))
    }

    fn problems(&self, call: &Call) -> Vec<String> {
        self.request(call).map(|(_, problems)| problems).unwrap_or_default()
    }

    fn prepare(&self, call: &Call) -> Result<Box<dyn Request>, Failure> {
        let (mut request, problems) = self.request(call)?;
        if !problems.is_empty() {
            return Err(Failure::new(Exit::BadArguments, problems.join("\n")));
        }
        let paging = self.can_page().then(|| self.plan().paging.clone());
        let all_pages = call.options.all_pages;
        if all_pages {
            self.plan().paging.start(&mut request);
        }
        let relay = Relay { shows_headers: call.options.show_headers };
        Ok(Box::new(Prepared { api: self.api.clone(), request, paging, all_pages, relay }))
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
