//! What `ctxfs status` is told.

use std::sync::Arc;

use super::Service;
use ctxfs_core::error::Result;
use ctxfs_core::run::Kind;
use ctxfs_core::wording::printable;
use ctxfs_fuse::Mount;
use ctxfs_protocol::{GetStatus, RunStatus, Status, ViewStatus};
use ctxfs_vfs::view::View;

impl Service {
    pub async fn status(self: &Arc<Self>, _: GetStatus) -> Result<Status> {
        self.blocking(|service| Ok(service.describe())).await
    }

    fn describe(&self) -> Status {
        let mut mounts = self.views.mounts();
        mounts.retain(|mount| mount.view().run_state.kind != Some(Kind::Internal));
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
    ViewStatus {
        agent: view.agent().to_string(),
        path,
        status: printable(&view.run_state.status_line(view.secrets())),
    }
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
        status: printable(&view.run_state.status_line(view.secrets())),
    })
}
