//! Mounting a view and taking it away again.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};
use std::thread;

use fuser::{Config, MountOption, Session, SessionACL};
use rustix::io::Errno;
use rustix::mount::UnmountFlags;
use rustix::process::{getegid, geteuid};

use super::adapter::Adapter;
use super::attributes::Mounter;
use super::connection::Connection;
use super::invalidate::{self, Stale};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::os::fuse_device::device_advice;
use ctxfs_vfs::view::View;

/// More than one, so that a wait for the disk holds up no other request.
const THREADS: usize = 4;

pub struct MountOptions {
    pub allow_other: bool,
}

pub struct Mount {
    pub point: PathBuf,
    /// The point is in a sandbox, and the mount ends with that.
    pub is_confined: bool,
    connection: Arc<Connection>,
}

impl Mount {
    /// `ended` runs once the kernel has let go of the connection, whoever unmounted it.
    pub fn new(
        view: Arc<View>,
        point: &Path,
        options: &MountOptions,
        ended: impl FnOnce() + Send + 'static,
    ) -> Result<Self> {
        let mounter = Mounter {
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
            allows_others: options.allow_other,
        };
        let connect = |adapter| {
            Session::new(adapter, point, &config(options))
                .map_err(|error| explain(&error, options))
                .context(|| format!("cannot mount {}", point.display()))
        };
        let connection = Self::serve(view, mounter, connect, ended)?;
        Ok(Self { point: point.to_owned(), is_confined: false, connection })
    }

    /// Serves a connection that a sandbox has mounted for its user and group.
    pub fn confined(
        view: Arc<View>,
        device: OwnedFd,
        (uid, gid): (u32, u32),
        ended: impl FnOnce() + Send + 'static,
    ) -> Result<Self> {
        let point = view.mount_path().to_owned();
        let mut config = Config::default();
        config.n_threads = Some(THREADS);
        // The kernel lets in that user alone, who need not be the daemon's.
        let connect = |adapter| {
            Session::from_fd(adapter, device, SessionACL::All, config)
                .context(|| "cannot serve the view")
        };
        let connection =
            Self::serve(view, Mounter { uid, gid, allows_others: false }, connect, ended)?;
        Ok(Self { point, is_confined: true, connection })
    }

    fn serve(
        view: Arc<View>,
        mounter: Mounter,
        connect: impl FnOnce(Adapter) -> Result<Session<Adapter>>,
        ended: impl FnOnce() + Send + 'static,
    ) -> Result<Arc<Connection>> {
        let (stale, queue) = mpsc::channel();
        let connection = Arc::new(Connection::new(view, mounter, stale));
        connection.storage().subscribe(Arc::downgrade(&connection) as _);
        let session = connect(Adapter(connection.clone()))?;
        _ = connection.polling.device.set(session.as_fd().try_clone_to_owned()?);
        let kernel = connection.notifier.get_or_init(|| session.notifier()).clone();

        let served = connection.clone();
        thread::Builder::new()
            .name("invalidate".into())
            .spawn(move || invalidate::run(&served, &kernel, &queue))?;
        let served = connection.clone();
        thread::Builder::new().name("view".into()).spawn(move || {
            if let Err(error) = session.run() {
                tracing::warn!("a view's connection failed: {error}");
            }
            served.invalidate(Stale::End);
            close(&served);
            ended();
        })?;
        Ok(connection)
    }

    /// Whether it is mounted at this path of the host.
    pub fn is_at(&self, point: &Path) -> bool {
        !self.is_confined && self.point == point
    }

    pub fn view(&self) -> &Arc<View> {
        &self.connection.view
    }

    /// Returns once the kernel has been told of every change so far.
    pub async fn catch_up(&self) {
        self.connection.catch_up().await;
    }

    /// A process that is still inside can save what it has open, and do nothing else.
    pub fn unmount(&self) -> Result<()> {
        if !self.is_confined {
            detach(&self.point)?;
        }
        self.connection.view.close();
        self.connection.unlock_all();
        Ok(())
    }

    /// For when the daemon is about to leave.
    pub fn save_open_files(&self) {
        close(&self.connection);
    }
}

fn close(connection: &Connection) {
    connection.view.close();
    connection.waits.interrupt_all();
    connection.release_all();
    connection.unlock_all();
}

fn config(options: &MountOptions) -> Config {
    let mut config = Config::default();
    config.n_threads = Some(THREADS);
    config.mount_options = vec![
        MountOption::FSName("ctxfs".into()),
        // `Subtype` is dropped when root mounts, and the type is how our mounts are recognised.
        MountOption::CUSTOM("subtype=ctxfs".into()),
        MountOption::NoAtime,
    ];
    if options.allow_other {
        config.acl = SessionACL::All;
        config.mount_options.push(MountOption::DefaultPermissions);
    }
    config
}

fn explain(error: &io::Error, options: &MountOptions) -> Error {
    let device = std::fs::File::options().read(true).write(true).open("/dev/fuse");
    let advice = match (device.map_err(|error| error.kind()), error.kind()) {
        (Err(kind), _) => device_advice(kind),
        (_, ErrorKind::NotFound) => "Install fusermount3: `sudo apt install fuse3`",
        _ if options.allow_other && !geteuid().is_root() => {
            "--allow-other needs `user_allow_other` in /etc/fuse.conf"
        }
        _ => "The folder must be yours to write, and a container needs `--cap-add SYS_ADMIN`",
    };
    let error = error.to_string();
    Error::io(format!("{}. {advice}. `ctxfs ls`, `cat` and `call` need no mount", error.trim_end()))
}

/// Takes a mount out of the tree at once, even if it is in use or its daemon is dead.
pub fn detach(point: &Path) -> Result<()> {
    let detached =
        match rustix::mount::unmount(point, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
            Err(Errno::PERM) => detach_as_user(point),
            other => other.map_err(Error::from),
        };
    detached.context(|| format!("cannot unmount {}", point.display()))
}

fn detach_as_user(point: &Path) -> Result<()> {
    let mut helper = Command::new("fusermount3");
    let output = helper
        .args(["-u", "-z", "--"])
        .arg(point)
        .stdin(Stdio::null())
        .output()
        .context(|| "fusermount3")?;
    if output.status.success() {
        Ok(())
    } else {
        Err(Error::io(String::from_utf8_lossy(&output.stderr).trim()))
    }
}
