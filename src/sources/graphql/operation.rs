//! One root field as an action.

use std::sync::Arc;

use apollo_compiler::Name;
use apollo_compiler::ast::{FieldDefinition, OperationType, Selection};
use async_trait::async_trait;
use serde_json::{Map, Value};

use super::api::Api;
use super::arguments::Arguments;
use super::document::{Document, enters_root, parse_selection};
use super::paging::{Pager, is_pageable};
use super::truncated::{self, Truncated};
use super::{selected, selection};
use crate::relay::Relay;
use crate::text;
use ctxfs_core::action::{Call, CallOption, Exit, Failure, Interface, Operation, Output, Request};

pub struct RootField {
    pub api: Arc<Api>,
    pub kind: OperationType,
    pub field: FieldDefinition,
}

impl RootField {
    fn selection(&self, select: Option<&str>) -> Result<Vec<Selection>, String> {
        let types = &self.api.types;
        let Some(select) = select else {
            let text = selected::text(&selection::default(types, self.kind, &self.field));
            return if text.is_empty() { Ok(Vec::new()) } else { parse_selection(&text) };
        };
        let selection = parse_selection(select)?;
        if enters_root(types, self.field.ty.inner_named_type(), &selection) {
            return Err(
                "a selection cannot lead back to a root type; use the field's action".into()
            );
        }
        Ok(selection)
    }

    /// Where the result's type is defined, unless it is built in.
    fn type_note(&self, source: &str) -> Option<String> {
        let name = self.field.ty.inner_named_type();
        self.api.types.get(name).filter(|ty| !ty.is_leaf())?;
        Some(format!("The result's fields are in tools/{source}/.types/{name}.graphql."))
    }
}

impl Operation for RootField {
    fn interface(&self) -> Interface {
        let Self { api, kind, field } = self;
        let deprecation = field.directives.get("deprecated").map(|deprecated| {
            let reason = deprecated.specified_argument_by_name("reason").and_then(|r| r.as_str());
            format!("Deprecated. {}", reason.unwrap_or_default())
        });
        let own = field.description.as_deref().map(str::to_owned);
        let parts = [deprecation, own, self.type_note(&api.name)].into_iter().flatten();
        Interface {
            description: text::plain(&parts.collect::<Vec<_>>().join("\n")),
            input: Arguments::of(&api.types, field).schema(),
            output: selected::result(
                &api.types,
                field,
                &selection::default(&api.types, *kind, field),
            ),
            ..Interface::default()
        }
    }

    fn options(&self) -> Vec<CallOption> {
        let is_object = !self.api.types.is_leaf(self.field.ty.inner_named_type());
        let may_page = is_object && self.kind.is_query() && !self.field.ty.is_list();
        let options = [
            (CallOption::Select, is_object),
            (CallOption::AllPages, may_page),
            (CallOption::ShowHeaders, true),
        ];
        options.into_iter().filter_map(|(option, applies)| applies.then_some(option)).collect()
    }

    fn advertised_options(&self) -> Vec<(CallOption, Vec<&str>)> {
        let is_paged = self.field.argument_by_name("after").is_some();
        let options = self
            .options()
            .into_iter()
            .filter(|it| *it == CallOption::Select || *it == CallOption::AllPages && is_paged);
        options.map(|option| (option, Vec::new())).collect()
    }

    fn prepare(&self, call: &Call) -> Result<Box<dyn Request>, Failure> {
        let Self { api, kind, field } = self;
        let refuse = |message| Failure::new(Exit::BadArguments, message);
        let select = call.options.select.as_deref();
        let invalid = |why| {
            let subject = if select.is_some() { "--select" } else { "the default selection" };
            let note = self.type_note(&api.name).unwrap_or_default();
            refuse(format!("{subject} is not valid; nothing was sent.\n  {why}\n{note}"))
        };
        let mut variables =
            Arguments::of(&api.types, field).variables(&call.args).map_err(refuse)?;
        let selection = self.selection(select).map_err(invalid)?;
        let mut document = Document::new(*kind, field, |n| variables.contains_key(n), selection);
        let pager = call.options.all_pages.then(|| match kind {
            OperationType::Query if select.is_some() || is_pageable(&api.types, field) => {
                Pager::attach(&api.types, field, &mut document, &mut variables)
            }
            OperationType::Query => {
                Err("the result is no Relay connection; --select one inside it".into())
            }
            _ => Err("it would repeat the mutation".into()),
        });
        let pager =
            pager.transpose().map_err(|why| refuse(format!("cannot use --all-pages: {why}")))?;
        truncated::ask(&api.types, field, &mut document.root);
        let query = document.validated(&api.types).map_err(invalid)?;
        let api = api.clone();
        let root = field.name.clone();
        let is_read = kind.is_query();
        let relay = Relay { shows_headers: call.options.show_headers };
        Ok(Box::new(Prepared { api, root, query, variables, is_read, pager, relay }))
    }
}

struct Prepared {
    api: Arc<Api>,
    root: Name,
    query: String,
    variables: Map<String, Value>,
    is_read: bool,
    pager: Option<Pager>,
    relay: Relay,
}

#[async_trait]
impl Request for Prepared {
    fn preview(&self) -> String {
        self.api.endpoint.request(&self.query, &self.variables, self.is_read).preview()
    }

    async fn send(self: Box<Self>, output: &mut dyn Output) -> Result<(), Failure> {
        let Self { api, root, query, variables, is_read, pager, relay } = *self;
        let endpoint = &api.endpoint;
        if let Some(pager) = pager {
            return pager.run(endpoint, &query, variables, relay, output).await;
        }
        let request = endpoint.request(&query, &variables, is_read);
        let answer = endpoint.send(request, relay, output).await?;
        let value = answer.data([root.as_str()]);
        let mut truncated = Truncated::default();
        if let Some(value) = value.filter(|value| *value != "null" || answer.errors().is_none()) {
            output.stdout((truncated.take_from(value, &root) + "\n").as_bytes()).await;
        }
        if let Some(notice) = truncated.notice() {
            output.partial(&notice).await;
        }
        answer.check(&root, output).await
    }
}
