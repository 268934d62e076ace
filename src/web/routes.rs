//! Every route. Each of the console's is under `/api` too.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::Response;
use axum::routing::{MethodRouter, any, get, post};

use crate::access;
use crate::app::App;
use crate::pages::{
    agents, approvals, changes, link, memory, run, runs, sign_in, sources, timeline,
};
use crate::reply::{Problem, Visit};

/// Names the fields that a handler takes, and has its problem shown as a page, or as JSON.
macro_rules! shown {
    ($handler:path $(, $known:expr)*) => {
        |visit: Visit| async move {
            let reply = async {
                let known: &[&[&str]] = &[$(&$known),*];
 visit.takes(&known.concat())?;
                $handler(&visit).await
            };
            match reply.await {
                Ok(response) => response,
                Err(problem) => visit.fail(problem).await,
            }
        }
    };
}

const FILTERS: [&str; 7] = ["agent", "task", "outcome", "since", "until", "writes", "waiting"];
const DECISION: [&str; 4] = ["id", "decision", "reason", "text"];

pub fn all(app: Arc<App>) -> Router {
    let console: [(&str, MethodRouter<Arc<App>>); _] = [
        (
            "/approvals",
            get(shown!(approvals::list)).post(shown!(approvals::decide, DECISION, ["for"])),
        ),
        ("/approvals/revoke", post(shown!(approvals::revoke, ["id"]))),
        ("/runs", get(shown!(runs::list, FILTERS, ["n", "before"]))),
        ("/totals", get(shown!(runs::totals, FILTERS, ["range"]))),
        ("/runs/{run}", get(shown!(run::show))),
        ("/runs/{run}/timeline", get(shown!(timeline::show, ["after", "until", "latest"]))),
        ("/runs/{run}/output", get(shown!(run::output))),
        ("/runs/{run}/memory", get(shown!(changes::in_memory))),
        ("/runs/{run}/workspace", get(shown!(changes::in_workspace))),
        ("/runs/{run}/kill", post(shown!(run::kill))),
        ("/runs/{run}/undo", post(shown!(changes::undo, ["force"]))),
        ("/runs/{run}/apply", post(shown!(changes::apply, ["force", "path"]))),
        ("/runs/{run}/discard", post(shown!(changes::discard))),
        ("/agents", get(shown!(agents::list))),
        ("/agents/{agent}", get(shown!(agents::files, ["path"]))),
        ("/agents/{agent}/search", get(shown!(agents::search, ["q"]))),
        ("/agents/{agent}/limits", get(shown!(agents::limits))),
        ("/agents/{agent}/misses", get(shown!(agents::misses))),
        ("/memory", get(shown!(memory::browse, ["path"]))),
        ("/memory/compare", get(shown!(memory::compare, ["path", "from", "to"]))),
        ("/memory/restore", post(shown!(memory::restore, ["path", "version"]))),
        ("/memory/trust", post(shown!(memory::trust, ["path", "version"]))),
        ("/sources", get(shown!(sources::show))),
        ("/sources/verify", post(shown!(sources::verify))),
    ];
    let twice = |router: Router<_>, (path, methods): (&str, MethodRouter<_>)| {
        router.route(&format!("/api{path}"), methods.clone()).route(path, methods)
    };
    let for_operators = console
        .into_iter()
        .fold(Router::new(), twice)
        .route("/", get(shown!(approvals::list)))
        .route("/metrics", get(shown!(sources::metrics)))
        .route("/sign-out", post(shown!(sign_in::sign_out)))
        .fallback(nowhere)
        .layer(from_fn_with_state(app.clone(), access::operators_only));
    // Each of these checks a secret of its own.
    for_operators
        .route("/mcp", any(access::mcp))
        .route("/sign-in", get(shown!(sign_in::by_link)).post(shown!(sign_in::by_token, ["token"])))
        .route(
            "/requests/{id}",
            get(shown!(link::show)).post(shown!(link::decide, DECISION, ["key"])),
        )
        .layer(from_fn_with_state(app.clone(), access::screen))
        .with_state(app)
}

async fn nowhere(visit: Visit) -> Response {
    visit.fail(Problem::new(StatusCode::NOT_FOUND, "there is no such page")).await
}
