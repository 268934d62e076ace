use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use tempfile::TempDir;

use super::*;
use ctxfs_core::event::{Change, Listener, ViewId};
use ctxfs_core::node::{Cache, Handle, OpenMode, Opened};

const TIMEOUT: Duration = Duration::from_secs(10);

struct Recorder(mpsc::Sender<Change>);

impl Listener for Recorder {
    fn changed(&self, change: &Change, _by: Option<ViewId>) {
        _ = self.0.send(change.clone());
    }
}

/// A served folder that holds `a.md`, `sub/b.md` and the data folder.
struct Fixture {
    dir: PathBuf,
    context: SourceContext,
    source: Arc<dyn Source>,
    changes: mpsc::Receiver<Change>,
    _keep: (Arc<dyn Listener>, TempDir),
}

impl Fixture {
    fn new() -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let dir = temporary.path().canonicalize().unwrap().join("my docs");
        fs::create_dir_all(dir.join("sub")).unwrap();
        fs::create_dir(dir.join("data")).unwrap();
        fs::write(dir.join("a.md"), "alpha").unwrap();
        fs::write(dir.join("sub/b.md"), "beta").unwrap();
        let context = SourceContext {
            data_dir: dir.join("data"),
            secrets: Default::default(),
            feed: Default::default(),
        };
        let (sender, changes) = mpsc::channel();
        let recorder: Arc<dyn Listener> = Arc::new(Recorder(sender));
        context.feed.subscribe(Arc::downgrade(&recorder));
        let source = load(
            "docs",
            &FolderSettings { dir: dir.clone(), gitignore: true, ..Default::default() },
            &context,
        )
        .unwrap();
        Self { dir, context, source, changes, _keep: (recorder, temporary) }
    }

    fn node(&self, path: &str) -> Result<NodeRef> {
        let top = self.source.documents(&"a".into()).unwrap();
        Path::new(path).iter().try_fold(top, |node, name| node.lookup(name))
    }

    fn names(&self, path: &str) -> Vec<String> {
        let entries = self.node(path).unwrap().list().unwrap();
        entries.into_iter().map(|entry| entry.name.into_string().unwrap()).collect()
    }

    fn lacks(&self, path: &str) -> bool {
        self.node(path).is_err_and(|error| error.is_not_found())
    }

    fn refusal(&self, path: &str) -> String {
        let settings =
            FolderSettings { dir: self.dir.join(path), gitignore: true, ..Default::default() };
        let message = load("other", &settings, &self.context).err().unwrap().to_string();
        assert!(message.contains(settings.dir.to_str().unwrap()), "{message}");
        message
    }

    #[track_caller]
    fn expect(&self, expected: Change) {
        while self.changes.recv_timeout(TIMEOUT).expect("an announcement") != expected {}
    }

    fn entry(&self, folder: &str, name: &str) -> Change {
        Change::Entry { folder: self.node(folder).unwrap().id(), name: name.into() }
    }
}

fn open(node: &NodeRef) -> (Arc<dyn Handle>, u64) {
    match node.clone().open(OpenMode::READ).unwrap() {
        Opened::Cached { handle, stamp } => (handle, stamp),
        _ => panic!("not cached"),
    }
}

#[test]
fn files_are_read_only_with_exact_sizes() {
    let fixture = Fixture::new();
    fs::set_permissions(fixture.dir.join("a.md"), fs::Permissions::from_mode(0o755)).unwrap();
    let file = fixture.node("a.md").unwrap();
    let attr = file.attr().unwrap();
    assert_eq!((attr.size, attr.mode, attr.cache), (5, 0o444, Cache::UntilAnnounced));
    let (handle, stamp) = open(&file);
    assert_eq!((handle.read(1, 100).unwrap(), stamp), ("lpha".into(), attr.stamp));
    fs::write(fixture.dir.join("a.md"), "alphabet").unwrap();
    assert_ne!(open(&file).1, stamp);
    assert_eq!(file.attr().unwrap().size, 8);
    assert_eq!(
        file.open(OpenMode { read: false, write: true, truncate: true, ..OpenMode::READ }).err(),
        Some(ctxfs_core::node::read_only())
    );
}

#[test]
fn a_reader_keeps_a_file_that_is_replaced() {
    let fixture = Fixture::new();
    let old = fixture.node("a.md").unwrap();
    let (handle, _) = open(&old);
    fs::rename(fixture.dir.join("sub/b.md"), fixture.dir.join("a.md")).unwrap();
    assert_eq!((handle.read(0, 100).unwrap(), old.attr().unwrap().size), ("alpha".into(), 5));
    assert_ne!(fixture.node("a.md").unwrap().id(), old.id());
    assert_eq!(old.open(OpenMode::READ).err().unwrap().errno, libc::ESTALE);
}

#[test]
fn only_what_can_be_read_safely_is_served() {
    let fixture = Fixture::new();
    fs::create_dir(fixture.dir.join(".git")).unwrap();
    mknodat(CWD, fixture.dir.join("fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    assert_eq!(fixture.names(""), ["a.md", "sub"]);
    for name in [".git", "fifo", "data", "..", "sub/.."] {
        assert!(fixture.lacks(name), "{name}");
    }
    fs::set_permissions(fixture.dir.join("sub/b.md"), fs::Permissions::from_mode(0o0)).unwrap();
    let is_readable = fs::read(fixture.dir.join("sub/b.md")).is_ok();
    assert_eq!(fixture.names("sub").len(), usize::from(is_readable));
    // Root reads anything, except on a thread that has given that power up.
    let as_any_user = std::thread::spawn(move || {
        let mut powers = capabilities(None).unwrap();
        powers.effective = CapabilitySet::empty();
        set_capabilities(None, powers).unwrap();
        fixture.names("sub")
    });
    assert_eq!(as_any_user.join().unwrap(), [""; 0]);
}

#[test]
fn symlinks_are_served_relative_and_only_if_they_stay_inside() {
    let fixture = Fixture::new();
    let absolute = fixture.dir.join("a.md");
    let cases = [
        ("b.md", Some("b.md")),
        (absolute.to_str().unwrap(), Some("../a.md")),
        ("../../my docs/sub/../a.md", Some("../a.md")),
        ("..", Some("..")),
        (".", Some(".")),
        ("../..", None),
        ("../../my docs 2/a.md", None),
        ("3/../b.md", None),
        ("/", None),
    ];
    for (index, (written, served)) in cases.into_iter().enumerate() {
        let path = format!("sub/{index}");
        symlink(written, fixture.dir.join(&path)).unwrap();
        let target = fixture.node(&path).ok().map(|link| link.read_link().unwrap());
        assert_eq!(fixture.lacks(&path), served.is_none(), "{written}");
        assert_eq!(target, served.map(PathBuf::from), "{written}");
    }
    assert_eq!(fixture.names("sub"), ["0", "1", "2", "3", "4", "b.md"]);
}

#[test]
fn a_folder_swapped_for_a_symlink_leads_nowhere() {
    let fixture = Fixture::new();
    let folder = fixture.node("sub").unwrap();
    let file = fixture.node("sub/b.md").unwrap();
    fs::rename(fixture.dir.join("sub"), fixture.dir.join("../outside")).unwrap();
    symlink("../outside", fixture.dir.join("sub")).unwrap();
    let errors = [
        folder.list().err(),
        folder.lookup("b.md".as_ref()).err(),
        file.open(OpenMode::READ).err(),
    ];
    assert_eq!(errors.map(|error| error.map(|it| it.errno)), [Some(libc::ENOENT); 3]);
}

#[test]
fn a_bad_dir_is_named() {
    let fixture = Fixture::new();
    symlink("data", fixture.dir.join("link")).unwrap();
    assert!(fixture.refusal("missing").contains("does not exist"));
    assert!(fixture.refusal("a.md").contains("not a folder"));
    assert!(fixture.refusal("link").contains("data folder"));
}

#[test]
fn changes_are_announced_also_in_a_folder_that_was_renamed_or_made_anew() {
    let fixture = Fixture::new();
    let file = fixture.node("sub/b.md").unwrap();
    fs::write(fixture.dir.join("sub/b.md"), "changed").unwrap();
    fixture.expect(Change::Node(file.id()));

    fs::rename(fixture.dir.join("sub"), fixture.dir.join("moved")).unwrap();
    fs::create_dir(fixture.dir.join("sub")).unwrap();
    fixture.expect(Change::Tree("knowledge/docs/sub".into()));
    assert_eq!((fixture.names("sub").len(), fixture.names("moved").len()), (0, 1));
    fs::write(fixture.dir.join("sub/new.md"), "").unwrap();
    fixture.expect(fixture.entry("sub", "new.md"));
    fs::remove_file(fixture.dir.join("moved/b.md")).unwrap();
    fixture.expect(fixture.entry("moved", "b.md"));
}

#[test]
fn the_folder_itself_can_be_made_anew() {
    let fixture = Fixture::new();
    assert_eq!((fixture.names("").len(), fixture.source.fault()), (2, None));
    fs::remove_dir_all(&fixture.dir).unwrap();
    assert!(fixture.names("").is_empty() && fixture.source.fault().is_some());
    fs::create_dir(&fixture.dir).unwrap();
    fixture.expect(Change::Tree("knowledge/docs".into()));
    assert_eq!((fixture.names("").len(), fixture.source.fault()), (0, None));
    fs::write(fixture.dir.join("new.md"), "").unwrap();
    fixture.expect(fixture.entry("", "new.md"));
}

#[test]
fn caches_are_brief_once_the_source_is_dropped() {
    let fixture = Fixture::new();
    let top = fixture.node("").unwrap();
    assert_eq!(top.attr().unwrap().cache, Cache::UntilAnnounced);
    drop(fixture.source);
    let start = Instant::now();
    while top.attr().unwrap().cache != Cache::Briefly {
        assert!(start.elapsed() < TIMEOUT, "the watcher is still running");
        std::thread::yield_now();
    }
}
