//! The changes of a `--review` run, held until a person applies or discards them.
//!
//! `reviews/AGENT/RUN` in the data folder has overlayfs's upper layer. When the run is over, that
//! is *sealed*: read as a list of changes, each with the state of the host's file. Whoever changes
//! a review holds the lock on its folder, as the run itself does while it lasts.

mod apply;
mod baseline;
mod change;
mod describe;
mod scan;
mod tree;

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use self::baseline::Baseline;
pub(crate) use self::baseline::Listing;
pub(crate) use self::change::Change;
use self::change::{Layers, as_text};
use self::tree::{Time, Tree};
use crate::confinement::UPPER;
use crate::{held, removal};
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::os::mount_table::{canonicalize_outside_ctxfs, mounts};
use ctxfs_core::wording::{shown, spelt_out};

pub(crate) const REVIEWS: &str = "reviews";
const ORIGIN: &str = "origin.json";
const CHANGES: &str = "changes.json";
/// How the name begins of a file that is on its way to the host.
const DRAFT: &str = ".ctxfs-apply-";
const LONGEST_TICK: Duration = Duration::from_millis(10);

pub struct Review {
    data_dir: PathBuf,
    place: PathBuf,
    origin: Origin,
}

/// The folder that a run was given, and when.
#[derive(Serialize, Deserialize)]
struct Origin {
    /// Canonical.
    folder: PathBuf,
    inode: u64,
    began: Time,
}

fn place(data_dir: &Path, agent: &str, run: &str) -> PathBuf {
    data_dir.join(REVIEWS).join(agent).join(run)
}

impl Review {
    pub fn exists(data_dir: &Path, agent: &str, run: &str) -> bool {
        place(data_dir, agent, run).exists()
    }

    pub fn open(data_dir: &Path, agent: &str, run: &str) -> Result<Self> {
        let place = place(data_dir, agent, run);
        let origin = read(&place.join(ORIGIN))?.ok_or_else(|| {
            Error::io(format!("the review of {run} is damaged; run `ctxfs discard {run}`"))
        })?;
        Ok(Self { data_dir: data_dir.into(), place, origin })
    }

    /// Also gives its lock.
    pub(crate) fn begin(
        data_dir: &Path,
        agent: &str,
        run: &str,
        folder: &Path,
    ) -> Result<(Self, File)> {
        let is_inside = |point: &PathBuf| point != folder && point.starts_with(folder);
        if let Some(point) = mounts()?.into_iter().map(|mount| mount.point).find(is_inside) {
            return Err(Error::invalid(format!(
                "another filesystem is mounted at {}, which an overlay cannot show; unmount it, \
                 or name a folder without it",
                point.display()
            )));
        }
        let top = Tree::open(folder)?.stamp(Path::new(""))?.ok_or(Error::not_found())?;
        let origin = Origin { folder: folder.into(), inode: top.inode, began: next_tick() };
        let review = Self { data_dir: data_dir.into(), place: place(data_dir, agent, run), origin };
        DirBuilder::new().recursive(true).mode(0o700).create(review.upper())?;
        let lock = review.lock()?;
        // The overlay's top has the mode of the upper layer's.
        fs::set_permissions(review.upper(), Permissions::from_mode(top.permissions()))?;
        write(&review.place.join(ORIGIN), &review.origin)?;
        Ok((review, lock))
    }

    /// Also one that is damaged. `record` gets the number of changes that are lost, where known.
    pub fn discard(
        data_dir: &Path,
        agent: &str,
        run: &str,
        record: impl FnOnce(usize) -> Result<()>,
    ) -> Result<()> {
        let place = place(data_dir, agent, run);
        let _alone = held::lock(&place)?;
        let review = Self::open(data_dir, agent, run).ok();
        let changes = review.as_ref().and_then(|it| it.saved().ok()?).unwrap_or_default();
        record(changes.iter().filter(|change| !change.is_applied).count())?;
        review.inspect(|review| review.clear_drafts(&changes));
        removal::remove(&place)
    }

    /// The host's folder.
    pub fn folder(&self) -> &Path {
        &self.origin.folder
    }

    pub(crate) fn place(&self) -> &Path {
        &self.place
    }

    pub(crate) fn run(&self) -> String {
        self.place.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn list_names(&self) -> Result<Listing> {
        Listing::start(Tree::open(self.folder())?, self.origin.began)
    }

    /// For the run itself, which has the lock.
    pub(crate) fn seal(&self, listing: Listing) -> Result<Vec<Change>> {
        let baseline = listing.stop();
        self.seal_with(&self.layers()?, &baseline)
    }

    pub(crate) fn remove(&self) -> Result<()> {
        removal::remove(&self.place)
    }

    fn upper(&self) -> PathBuf {
        self.place.join(UPPER)
    }

    fn lock(&self) -> Result<File> {
        held::lock(&self.place)
    }

    fn layers(&self) -> Result<Layers> {
        let folder = self.folder();
        let host = canonicalize_outside_ctxfs(folder).and_then(|_| Tree::open(folder));
        let host = host.map_err(|error| {
            let why = if error.errno == libc::ELOOP {
                error.reworded("its path now has a symlink")
            } else {
                error
            };
            Error::io(format!("cannot open {}: {why}", folder.display()))
                .with_advice(format!("Put it back, or run `ctxfs discard {}`", self.run()))
        })?;
        Ok(Layers { host, upper: Tree::open(&self.upper())? })
    }

    fn seal_with(&self, layers: &Layers, baseline: &Baseline) -> Result<Vec<Change>> {
        fs::set_permissions(self.upper(), Permissions::from_mode(0o700))?;
        let changes = scan::scan(layers, &self.origin, baseline, true)
            .context(|| format!("cannot read the changes in {}", self.upper().display()))?;
        self.save(&changes).map(|()| changes)
    }

    /// Needs the lock. A run that was killed has not sealed its review.
    fn sealed(&self, layers: &Layers) -> Result<Vec<Change>> {
        self.saved()?.map_or_else(|| self.seal_with(layers, &Baseline::default()), Ok)
    }

    /// Also of a run that is going on.
    fn so_far(&self, layers: &Layers) -> Result<Vec<Change>> {
        if let Some(changes) = self.saved()? {
            return Ok(changes);
        }
        let lock = File::open(&self.place)?;
        match lock.try_lock() {
            Ok(()) => self.sealed(layers),
            Err(_) => scan::scan(layers, &self.origin, &Baseline::default(), false),
        }
    }

    fn saved(&self) -> Result<Option<Vec<Change>>> {
        read(&self.place.join(CHANGES))
    }

    fn save(&self, changes: &[Change]) -> Result<()> {
        write(&self.place.join(CHANGES), &changes)
    }

    /// Whether each change is at or below one of `paths`. With no paths, all are.
    fn select(&self, changes: &[Change], paths: &[String]) -> Result<Vec<bool>> {
        let mut named = vec![paths.is_empty(); changes.len()];
        let texts: Vec<_> = changes.iter().map(|change| as_text(&change.path)).collect();
        let as_shown: Vec<_> = texts.iter().map(|text| spelt_out(text)).collect();
        for given in paths {
            let path = Path::new(given);
            let steps = path.strip_prefix(self.folder()).unwrap_or(path).components();
            let path: PathBuf = steps.filter(|step| *step != Component::CurDir).collect();
            let is_below = |text: &String| !given.is_empty() && Path::new(text).starts_with(&path);
            let found =
                (0..changes.len()).filter(|&at| is_below(&texts[at]) || is_below(&as_shown[at]));
            let found: Vec<_> = found.collect();
            if found.is_empty() {
                return Err(Error::invalid(format!(
                    "the run changed nothing at {}; give a path within {}, as `ctxfs diff {}` shows it",
                    shown(given),
                    self.folder().display(),
                    self.run()
                )));
            }
            found.into_iter().for_each(|at| named[at] = true);
        }
        Ok(named)
    }
}

/// A time that every earlier change of a file is before, and no later one. Files are stamped by a
/// clock that lags by up to a tick, so this waits for that.
fn next_tick() -> Time {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    std::thread::sleep(LONGEST_TICK);
    (now.as_secs().cast_signed(), now.subsec_nanos().into())
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let value = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file.and_then(|file| Ok(serde_json::from_reader(BufReader::new(file))?)),
    };
    value.map(Some).context(|| format!("cannot read {}", path.display()))
}

fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    let write = || -> io::Result<()> {
        let draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        let mut writer = BufWriter::new(draft.as_file());
        serde_json::to_writer(&mut writer, value)?;
        writer.flush()?;
        drop(writer);
        draft.as_file().sync_all()?;
        Ok(draft.persist(path).map(drop)?)
    };
    write().context(|| format!("cannot write {}", path.display()))
}
