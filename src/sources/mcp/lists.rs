//! All that a server offers, as it said at one moment.

use std::collections::HashSet;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{ErrorCode, PaginatedRequestParams, Prompt, Resource, ResourceTemplate, Tool};
use rmcp::service::ServiceError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::connect::transport_failure_in;
use super::message::message;
use super::session::Session;
use ctxfs_core::action::Failure;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::brief;

/// These four are for one list, with all of its pages.
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PAGES: usize = 10_000;
const MAX_ENTRIES: usize = 100_000;
const MAX_MIB: usize = 64;
const MAX_WARNINGS: usize = 100;

/// Some entries, and the cursor of the next page.
type Page<T> = Result<(Vec<T>, Option<String>), ServiceError>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Lists {
    pub description: String,
    pub instructions: String,
    pub tools: Vec<Tool>,
    pub prompts: Vec<Prompt>,
    pub resources: Vec<Resource>,
    pub templates: Vec<ResourceTemplate>,
    /// Why a list other than the tools is missing. Each is to follow the server's name.
    pub gaps: Vec<String>,
    /// The same for each malformed entry.
    pub left_out: Vec<String>,
}

impl Lists {
    /// The error is a predicate, to follow the server's name.
    pub async fn read(session: &Session, secrets: &Secrets) -> Result<Self> {
        let peer = session.peer();
        peer.clear_response_cache().await;
        let offers = peer.peer_info().map(|info| info.capabilities.clone());
        let has_tools = offers.as_ref().is_none_or(|offers| offers.tools.is_some());
        let offers = offers.unwrap_or_default();
        let left_out = Mutex::default();
        let reader = Reader { session, left_out: &left_out };
        let tools = gather(
            has_tools,
            |tool: &Tool| &tool.name,
            |page| async {
                let got =
                    peer.list_tools(page.clone()).await.map(|got| (got.tools, got.next_cursor));
                reader.or_one_by_one(got, "tools/list", "tools", page).await
            },
        );
        let prompts = gather(
            offers.prompts.is_some(),
            |prompt: &Prompt| &prompt.name,
            |page| async {
                let got =
                    peer.list_prompts(page.clone()).await.map(|got| (got.prompts, got.next_cursor));
                optional(reader.or_one_by_one(got, "prompts/list", "prompts", page).await)
            },
        );
        let resources = gather(
            offers.resources.is_some(),
            |resource: &Resource| &resource.uri,
            |page| async {
                let got = peer.list_resources(page.clone()).await;
                let got = got.map(|got| (got.resources, got.next_cursor));
                optional(reader.or_one_by_one(got, "resources/list", "resources", page).await)
            },
        );
        let templates = gather(
            offers.resources.is_some(),
            |template: &ResourceTemplate| &template.uri_template,
            |page| async {
                let got = peer.list_resource_templates(page.clone()).await;
                let got = got.map(|got| (got.resource_templates, got.next_cursor));
                let method = "resources/templates/list";
                let key = "resourceTemplates";
                optional(reader.or_one_by_one(got, method, key, page).await)
            },
        );
        let (tools, prompts, resources, templates) =
            tokio::join!(tools, prompts, resources, templates);
        let tools = match tools {
            Ok(tools) => tools,
            Err(why) => {
                let exit_report = session.exit_report().await;
                return Err(why.reworded(format!("did not list its tools: {why}{exit_report}")));
            }
        };
        let mut gaps = Vec::new();
        let lists = Self {
            description: session.description().unwrap_or_default(),
            instructions: peer
                .peer_info()
                .and_then(|it| it.instructions.clone())
                .unwrap_or_default(),
            left_out: left_out.into_inner(),
            tools,
            prompts: or_gap(prompts, "prompts", &mut gaps),
            resources: or_gap(resources, "resources", &mut gaps),
            templates: or_gap(templates, "resource templates", &mut gaps),
            gaps,
        };
        let masked = serde_json::to_value(lists).and_then(|mut lists| {
            mask_prose(&mut lists, secrets);
            serde_json::from_value(lists)
        });
        masked.map_err(|error| Error::io(format!("gave unusable lists: {error}")))
    }
}

struct Reader<'a> {
    session: &'a Session,
    left_out: &'a Mutex<Vec<String>>,
}

impl Reader<'_> {
    /// rmcp refuses a whole page for one malformed entry, so such a page is asked for again as
    /// plain JSON.
    async fn or_one_by_one<T: DeserializeOwned>(
        &self,
        page: Page<T>,
        method: &str,
        key: &str,
        params: Option<PaginatedRequestParams>,
    ) -> Page<T> {
        if !matches!(page, Err(ServiceError::ResponseDecode { .. })) {
            return page;
        }
        let answer = json!(self.session.peer().send_request(message(method, json!(params))).await?);
        let entries = answer[key].as_array().ok_or(ServiceError::UnexpectedResponse)?;
        let mut sound = Vec::new();
        for entry in entries {
            match T::deserialize(entry) {
                Ok(entry) => sound.push(entry),
                Err(why) => {
                    let name = brief(&entry["name"].to_string(), 100);
                    let why = brief(&why.to_string(), 200);
                    let warning = format!("lists {name} among its {key}, which is left out: {why}");
                    let mut all = self.left_out.lock();
                    if all.len() < MAX_WARNINGS {
                        all.push(warning);
                    }
                }
            }
        }
        Ok((sound, answer["nextCursor"].as_str().map(String::from)))
    }
}

/// Names, URIs and choices stay as they are, because they are sent back to the server.
fn mask_prose(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| mask_prose(item, secrets)),
        Value::Object(fields) => {
            for (key, field) in fields {
                match (key.as_str(), field) {
                    ("description" | "instructions" | "title" | "default", Value::String(text)) => {
                        *text = secrets.mask(text);
                    }
                    (_, field) => mask_prose(field, secrets),
                }
            }
        }
        _ => {}
    }
}

fn or_gap<T>(list: Result<Vec<T>>, what: &str, gaps: &mut Vec<String>) -> Vec<T> {
    list.map_err(|why| gaps.push(format!("did not list its {what}: {why}"))).unwrap_or_default()
}

/// One capability stands for resources and templates, and many servers have only one.
fn optional<T>(page: Page<T>) -> Page<T> {
    match page {
        Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
            Ok((Vec::new(), None))
        }
        page => page,
    }
}

/// Every page of a list. A cursor that comes round again ends it, as does the want of one.
async fn gather<T: Serialize, Coming: Future<Output = Page<T>>>(
    is_offered: bool,
    key: fn(&T) -> &str,
    page: impl Fn(Option<PaginatedRequestParams>) -> Coming,
) -> Result<Vec<T>> {
    if !is_offered {
        return Ok(Vec::new());
    }
    let every_page = async {
        let mut all = Vec::new();
        let mut keys = HashSet::new();
        let mut cursors = HashSet::new();
        let mut request = PaginatedRequestParams::default();
        let mut bytes = 0;
        for _ in 0..MAX_PAGES {
            let got = page(Some(request.clone())).await.map_err(with_cause)?;
            bytes += serde_json::to_vec(&got).map_or(0, |json| json.len());
            let (items, next) = got;
            all.extend(items.into_iter().filter(|item| keys.insert(key(item).to_owned())));
            if all.len() > MAX_ENTRIES {
                return Err(Error::io(format!("there are more than {MAX_ENTRIES}")));
            }
            if bytes > MAX_MIB << 20 {
                return Err(Error::io(format!("they take more than {MAX_MIB} MiB")));
            }
            match next {
                Some(cursor) if cursors.insert(cursor.clone()) => request.cursor = Some(cursor),
                _ => return Ok(all),
            }
        }
        Err(Error::io(format!("there are more than {MAX_PAGES} pages")))
    };
    timeout(TIMEOUT, every_page)
        .await
        .map_err(|_| Error::io(format!("no answer within {TIMEOUT:?}")))?
}

/// rmcp's words, with the cause of the failed request behind them.
fn with_cause(error: ServiceError) -> Error {
    let message = error.to_string();
    match &error {
        ServiceError::TransportSend(error) if let Some(fault) = transport_failure_in(error) => {
            Failure { message, ..fault.0.clone() }.into()
        }
        _ => Error::io(message),
    }
}
