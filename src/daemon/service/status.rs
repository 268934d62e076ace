//! What `ctxfs status` is told.

use std::sync::Arc;

use super::Service;
use ctxfs_core::error::Result;
use ctxfs_core::wording::brief;
use ctxfs_fuse::Mount;
use ctxfs_protocol::{GetStatus, RunStatus, Status, ViewStatus};
use ctxfs_vfs::view::View;

const MAX_STATUS_BYTES: usize = 200;

impl Service {
    pub async fn status(self: &Arc<Self>, _: GetStatus) -> Result<Status> {
        self.blocking(|service| Ok(service.describe())).await
    }

    fn describe(&self) -> Status {
        let mounts = self.views.mounts();
        Status {
            pid: Some(std::process::id()),
            config: self.config().path.display().to_string(),
            data: self.services.data_dir.display().to_string(),
            views: mounts.iter().map(|mount| describe(mount)).collect(),
            runs: mounts.iter().filter_map(|mount| describe_run(mount.view())).collect(),
            sources: self.source_health(),
            store: Some(self.services.store.health()),
        }
    }
}

fn describe(mount: &Mount) -> ViewStatus {
    let view = mount.view();
    let point = mount.point.display();
    let path = if mount.is_confined {
        format!("{point} in run {}", view.run())
    } else {
        point.to_string()
    };
    ViewStatus { agent: view.agent().to_string(), path, status: status_line(view) }
}

fn describe_run(view: &View) -> Option<RunStatus> {
    let run_state = &view.run_state;
    Some(RunStatus {
        run: view.run().to_owned(),
        agent: view.agent().to_string(),
        kind: run_state.kind?,
        seconds: run_state.age().as_secs(),
        tokens: run_state.tokens(),
        waiting_for_person: run_state.is_waiting_for_person(),
        status: status_line(view),
    })
}

fn status_line(view: &View) -> String {
    brief(&view.secrets().mask(&view.run_state.status.line()), MAX_STATUS_BYTES)
}
