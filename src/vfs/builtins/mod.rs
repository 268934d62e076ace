//! All that is made from the caller's own view: `tools/ctx`, the root README and `state/`.

mod action;
mod ask;
mod decisions;
mod fact;
mod forget;
pub mod labels;
mod metrics;
mod neighbours;
mod pack;
mod readme;
mod receipt;
mod remember;
mod restore;
mod revision;
mod search;
mod see;
mod stale;
mod state;
pub(crate) mod time;
mod versions;

use std::sync::{Arc, Weak};

use self::action::action;
use crate::run_state::RunState;
use crate::trees::generated::{Layout, live_page};
use crate::view::{BuiltIns, Services, View};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::NodeRef;
use ctxfs_sources::Catalog;

pub struct Standard;

impl BuiltIns for Standard {
    fn readme(&self, view: &Weak<View>) -> NodeRef {
        page_about(view, "README.md", readme::render)
    }

    fn state(&self, view: &Weak<View>, services: &Arc<Services>, run: &RunState) -> Layout {
        state::layout(view, services, run)
    }

    fn actions(&self, view: &Weak<View>) -> Catalog {
        let actions = vec![
            action::<ask::Ask>(view),
            action::<forget::Forget>(view),
            action::<pack::Pack>(view),
            action::<remember::Remember>(view),
            action::<restore::Restore>(view),
            action::<search::Search>(view),
            action::<see::See>(view),
            action::<stale::Stale>(view),
            action::<versions::Versions>(view),
        ];
        Catalog { summary: "Built-in actions".to_owned(), actions, ..Catalog::default() }
    }
}

fn page_about(
    view: &Weak<View>,
    path: &str,
    render: impl Fn(&View) -> String + Send + Sync + 'static,
) -> NodeRef {
    let view = view.clone();
    live_page(path, move || Ok(render(&*alive(&view)?)))
}

fn alive(view: &Weak<View>) -> Result<Arc<View>> {
    view.upgrade().ok_or(Error::plain(libc::ENOTCONN))
}
