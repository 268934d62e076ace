//! Judges and records each program that a run is about to start.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use ctxfs_core::record::{Exec, Record};
use ctxfs_core::run::{Cause, Kind, Start};
use ctxfs_core::secret::Secrets;
use ctxfs_core::wording::shown;
use ctxfs_vfs::call::remember_passwords;
use ctxfs_vfs::view::{Services, View};

const MAX_ARGS_BYTES: usize = 4 << 10;
/// What JSON adds to each argument.
const ARG_OVERHEAD: usize = 3;

/// Each line that arrives is a [`Start`]. The answer is an empty line, or why it may not run.
pub fn serve(services: Arc<Services>, view: Arc<View>, socket: OwnedFd) -> io::Result<()> {
    let socket = std::os::unix::net::UnixStream::from(socket);
    socket.set_nonblocking(true)?;
    let mut lines = BufReader::new(UnixStream::from_std(socket)?).lines();
    tokio::spawn(async move {
        while let Some(line) = lines.next_line().await? {
            let refusal =
                judge(&services, &view, &serde_json::from_str(&line)?).unwrap_or_default();
            lines.get_mut().write_all((refusal + "\n").as_bytes()).await?;
        }
        io::Result::Ok(())
    });
    Ok(())
}

fn judge(services: &Services, view: &View, start: &Start) -> Option<String> {
    let run_state = &view.run_state;
    run_state.touch();
    if run_state.kind == Some(Kind::Internal) {
        return None;
    }
    let config = services.config.read().clone();
    let bans = config.bans(view.agent());
    let rule = bans.against(start);
    if let Err(why) = view.recorder.check_backlog() {
        return Some(format!("{} did not run: {why}.", shown(&start.program)));
    }
    remember_passwords(
        &*view.caller,
        &[std::slice::from_ref(&start.program), &start.args].concat(),
    );
    view.recorder.record_soon(record(start, rule, view.secrets()));
    let rule = shown(rule?);
    if bans.ends_run {
        run_state.stop(Cause::Ban, format!("it tried {rule}, which is banned"));
        return Some(format!("{rule} is banned, so it did not run, and this run ends."));
    }
    Some(format!(
        "{rule} is banned, so it did not run. Do without it, or ask the operator to run it."
    ))
}

fn record(start: &Start, banned: Option<&str>, secrets: &Secrets) -> Record {
    let mut args = Vec::new();
    let mut bytes_left = MAX_ARGS_BYTES;
    let mut is_cut = false;
    for arg in &start.args {
        // Masked first, since a secret that is cut in two would not be known.
        let mut arg = secrets.mask(arg);
        is_cut = arg.len() + ARG_OVERHEAD > bytes_left;
        arg.truncate(arg.floor_char_boundary(bytes_left));
        bytes_left = bytes_left.saturating_sub(arg.len() + ARG_OVERHEAD);
        args.push(arg);
        if is_cut {
            break;
        }
    }
    Record::Exec(Exec::Program {
        program: start.program.clone(),
        args,
        cut: is_cut,
        banned: banned.map(str::to_owned),
    })
}
