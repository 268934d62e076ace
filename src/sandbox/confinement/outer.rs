//! The first stage: it mounts what bubblewrap cannot, gives up root, and becomes bubblewrap.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;

use rustix::io::{FdFlags, fcntl_setfd};

use super::spec::Layout;
use super::stage_socket::StageSocket;
use super::{bubblewrap, close_the_rest_on_exec, inner, staging};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::os::mount_table::ctxfs_points;

pub const NAME: &str = "sandbox-outer-stage";

pub fn main(socket: &StageSocket) -> Result<u8> {
    close_the_rest_on_exec().context(|| "the sandbox needs Linux 5.14 or later")?;
    let (mut layout, _): (Layout, _) = socket.receive()?;
    let program = bubblewrap::find()?;
    let this_program = File::open("/proc/self/exe")?;

    layout.identity.enter_namespace()?;
    keep_views_out(&mut layout)?;
    staging::prepare(&layout)?;
    if layout.has_view {
        let device = staging::mount_view(&staging::path("context"), layout.identity)?;
        socket.report_ready(&[device.as_fd()])?;
    } else {
        socket.report_ready(&[])?;
    }

    let mut command = bubblewrap::command(program, &layout)?;
    // By descriptor, so that the sandbox need not hold this program.
    fcntl_setfd(&this_program, FdFlags::empty())?;
    command.arg(format!("/proc/self/fd/{}", this_program.as_raw_fd())).arg(inner::NAME);
    layout.identity.assume().context(|| "cannot become an unprivileged user")?;
    Err(command.exec()).context(|| format!("cannot run {program}"))
}

fn keep_views_out(layout: &mut Layout) -> Result<()> {
    for point in ctxfs_points()? {
        if let Some(bind) = layout.binds.iter().find(|bind| point.starts_with(&bind.host)) {
            return Err(Error::invalid(format!(
                "{} holds the view at {}; run `ctxfs unmount` on it, and mount it elsewhere",
                bind.host.display(),
                point.display()
            )));
        }
        layout.private.push(point);
    }
    Ok(())
}
