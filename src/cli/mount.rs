//! `mount`, `unmount` and `stop`. Mount points are looked at here, as the daemon never opens one.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::io::Errno;

use super::arguments::MountArguments;
use super::output;
use super::terminal::client;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::os::mount_table::{
    POINTS_FILE, canonicalize_outside_ctxfs, is_ctxfs, mounts, noted_points,
};
use ctxfs_core::wording::shell_word;
use ctxfs_daemon::offline::detach;
use ctxfs_protocol::{GetStatus, MountView, Project, UnmountView, canonical};

pub fn mount(project: &Project, arguments: MountArguments) -> Result<()> {
    let setup = project.setup()?;
    let agent = arguments.agent.name;
    project.load()?.policy(&agent)?;
    if arguments.appears_as.as_ref().is_some_and(|path| path.is_relative()) {
        return Err(Error::invalid("--as needs an absolute path, such as /context"));
    }
    let point = canonical(&arguments.dir)?;
    prepare(project, &point).context(|| format!("cannot mount {}", point.display()))?;
    let point = canonical(&point)?;
    let request = MountView {
        setup,
        agent: agent.clone(),
        point: point.clone().into(),
        appears_as: arguments.appears_as.map(Into::into),
        allow_other: arguments.allow_other,
        attached: arguments.foreground,
    };
    let client = client(project);
    let (sources, mut connection) = client.open(request)?;
    note_point(project, &point)?;
    if !point.join("README.md").exists() {
        return Err(Error::io(format!(
            "{} was mounted where this process cannot see it, as the daemon runs in another mount \
             namespace; run `ctxfs stop` and mount again",
            point.display()
        )));
    }
    client.reporter.warn_of_failed(&sources);
    output::complain(format_args!("mounted {} for {agent}", point.display()));
    if arguments.foreground {
        connection.wait_for_close();
    }
    Ok(())
}

/// Leaves an empty folder at `point`, or a view of this project's daemon.
fn prepare(project: &Project, point: &Path) -> Result<()> {
    while is_ctxfs(&mounts()?, point) {
        if !is_dead(point) {
            let status = client(project).request_if_running(GetStatus)?;
            if status.is_some_and(|status| {
                status.views.iter().any(|view| Path::new(&view.path) == point)
            }) {
                return Ok(());
            }
            return Err(Error::invalid(
                "another daemon has a view there; run `ctxfs unmount` on it first",
            ));
        }
        detach(point)?;
    }
    canonicalize_outside_ctxfs(point)?;
    if project.data.starts_with(point) {
        return Err(Error::invalid("the data folder lies inside it; name another folder"));
    }
    if !point.exists() {
        return fs::create_dir_all(point).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => needs_sudo(point),
            _ => error.into(),
        });
    }
    if fs::read_dir(point)?.next().is_some() {
        return Err(Error::invalid(
            "it is not empty, and a mount would hide its files; name an empty folder",
        ));
    }
    rustix::fs::access(point, rustix::fs::Access::WRITE_OK).or_else(|error| match error {
        Errno::ACCESS => Err(needs_sudo(point)),
        _ => Ok(()),
    })
}

/// The kernel answers `stat` from its cache, but never `statfs`.
fn is_dead(point: &Path) -> bool {
    matches!(rustix::fs::statfs(point), Err(Errno::NOTCONN | Errno::CONNABORTED))
}

fn note_point(project: &Project, point: &Path) -> Result<()> {
    let path = project.data.join(POINTS_FILE);
    let file = fs::File::options().append(true).create(true).open(&path)?;
    file.lock()?;
    let mut points = noted_points(&project.data)?;
    points.retain(|noted| noted != point);
    points.push(point.to_owned());
    let ended: Vec<_> =
        points.iter().flat_map(|point| [point.as_os_str().as_bytes(), b"\0"]).collect();
    Ok(fs::write(path, ended.concat())?)
}

pub fn stop(project: &Project) -> Result<()> {
    if !client(project).stop_daemon()? && !project.data.exists() {
        // Most likely this is the wrong folder, and the daemon that was meant lives on.
        project.load()?;
    }
    noted_points(&project.data)?
        .iter()
        .filter(|point| is_dead(point))
        .try_for_each(|point| detach(point))
}

fn needs_sudo(point: &Path) -> Error {
    let point = point.to_string_lossy();
    Error::denied(format!(
        "it has to be a folder of yours. Name another, or make it with:\n\n  \
         sudo install -d -o \"$(id -u)\" {}",
        shell_word(&point)
    ))
}

pub fn unmount(project: &Project, dir: &Path) -> Result<()> {
    let point = canonical(dir)?;
    if client(project).request_if_running(UnmountView { point: point.clone().into() })?
        == Some(true)
    {
        return Ok(());
    }
    if !is_ctxfs(&mounts()?, &point) {
        return Err(Error::invalid(format!(
            "no view is mounted at {}; `ctxfs status` lists the views",
            point.display()
        )));
    }
    detach(&point)
}
