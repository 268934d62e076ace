//! Lines of bash, confined, as one MCP tool: over stdio, and over HTTP.

mod http;
mod inbox;
mod session;
mod stdio;
mod tool;
mod transport;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

pub use self::http::Remote;
use self::inbox::Inbox;
pub use self::stdio::serve_stdio;
use self::tool::Call;
use ctxfs_core::error::Result;
use ctxfs_sandbox::run::present;

const CACHE_MS: u64 = 3_600_000;

/// Holds what finds a request's sandbox.
struct Handler<F>(F);

impl<F> ServerHandler for Handler<F>
where
    F: Fn(&RequestContext<RoleServer>) -> Result<Arc<Inbox>> + Send + Sync + 'static,
{
    fn get_info(&self) -> ServerConfig {
        let identity = Implementation::new("ctxfs", env!("CARGO_PKG_VERSION"));
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(identity)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = ListToolsResult::with_all_items(vec![tool::definition()]);
        Ok(tools.with_ttl_ms(CACHE_MS).with_cache_scope(CacheScope::Public))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if request.name != tool::NAME {
            return Err(ErrorData::invalid_params("the only tool is `run`", None));
        }
        let run = async {
            let call = Call::parse(request.arguments.unwrap_or_default().into())?;
            let inbox = self.0(&context).map_err(|error| error.to_string())?;
            inbox.run(call).await.map_err(|error| error.to_string())
        };
        let outcome = context.ct.run_until_cancelled(run).await;
        let outcome =
            outcome.ok_or_else(|| ErrorData::internal_error("the call was cancelled", None))?;
        // As a result, so that the model reads it.
        let unrun = |why| present::failure(&format!("the line did not run: {why}"), Duration::ZERO);
        Ok(tool::result(outcome.unwrap_or_else(unrun)).into())
    }
}
