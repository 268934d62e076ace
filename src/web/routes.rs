//! Every route. Each of the console's is under `/api` too.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, any, get, post};

use crate::access;
use crate::app::App;
use crate::pages::{
    agents, approvals, changes, link, memory, run, runs, sign_in, sources, timeline,
};
use crate::reply::{Problem, Reply, Visit};

/// Has a handler's problem shown as a page, or as JSON.
macro_rules! shown {
    ($handler:path) => {
        |visit: Visit| async move {
            match $handler(&visit).await {
                Ok(response) => response,
                Err(problem) => visit.fail(problem).await,
            }
        }
    };
}

pub fn all(app: Arc<App>) -> Router {
    let console: [(&str, MethodRouter<Arc<App>>); _] = [
        ("/approvals", get(shown!(approvals::list)).post(shown!(approvals::decide))),
        ("/approvals/revoke", post(shown!(approvals::revoke))),
        ("/runs", get(shown!(runs::list))),
        ("/totals", get(shown!(runs::totals))),
        ("/runs/{run}", get(shown!(run::show))),
        ("/runs/{run}/timeline", get(shown!(timeline::show))),
        ("/runs/{run}/output", get(shown!(run::output))),
        ("/runs/{run}/memory", get(shown!(changes::in_memory))),
        ("/runs/{run}/workspace", get(shown!(changes::in_workspace))),
        ("/runs/{run}/kill", post(shown!(run::kill))),
        ("/runs/{run}/undo", post(shown!(changes::undo))),
        ("/runs/{run}/apply", post(shown!(changes::apply))),
        ("/runs/{run}/discard", post(shown!(changes::discard))),
        ("/agents", get(shown!(agents::list))),
        ("/agents/{agent}", get(shown!(agents::files))),
        ("/agents/{agent}/search", get(shown!(agents::search))),
        ("/agents/{agent}/limits", get(shown!(agents::limits))),
        ("/agents/{agent}/misses", get(shown!(agents::misses))),
        ("/memory", get(shown!(memory::browse))),
        ("/memory/compare", get(shown!(memory::compare))),
        ("/memory/restore", post(shown!(memory::restore))),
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
        .fallback(shown!(nowhere))
        .layer(from_fn_with_state(app.clone(), access::operators_only));
    // Each of these checks a secret of its own.
    for_operators
        .route("/mcp", any(access::mcp))
        .route("/sign-in", get(shown!(sign_in::by_link)).post(shown!(sign_in::by_token)))
        .route("/requests/{id}", get(shown!(link::show)).post(shown!(link::decide)))
        .layer(from_fn_with_state(app.clone(), access::screen))
        .with_state(app)
}

async fn nowhere(_: &Visit) -> Reply {
    Err(Problem::new(StatusCode::NOT_FOUND, "there is no such page"))
}
