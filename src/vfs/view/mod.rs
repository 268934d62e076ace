//! One agent's namespace: the trees seen through its policy. Every way in goes through a [`View`].

mod approvals;
mod caller;
mod channel;
mod citations;
mod collections;
mod digests;
mod documents;
mod error_log;
mod files;
mod grants;
mod images;
mod loading;
mod misses;
mod notify;
mod observer;
mod reading;
mod recorder;
mod search;
mod services;
mod snapshot;
mod storage;
mod symlinks;
mod usage;
mod versions;

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use parking_lot::RwLock;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use self::caller::ViewCaller;
pub use self::digests::Digests;
pub(crate) use self::error_log::ErrorLog;
pub use self::files::PathNode;
use self::grants::PolicyAudience;
pub(crate) use self::images::{Images, MAX_IMAGES};
pub use self::loading::may_use_source;
pub use self::misses::Miss;
pub use self::observer::{EARLIER_WORK, Observer};
pub(crate) use self::recorder::Recorder;
pub use self::search::Searcher;
use self::search::VisibilityCache;
pub use self::services::{BuiltIns, OpenViews, Services};
pub use self::snapshot::MemorySnapshot;
pub use self::storage::{Capacity, Storage};
pub use self::usage::UsageLog;
pub use self::versions::Versions;
use crate::call::Caller;
use crate::inspector::Inspector;
use crate::run_state::RunState;
use crate::shares::Shares;
use crate::trees::generated::{Layout, folder};
use crate::trees::stored::Session;
use crate::trees::tools::{self, Toolbox};
use crate::trees::{history, knowledge, memory};
use ctxfs_core::error::Result;
use ctxfs_core::event::{Change, ViewId};
use ctxfs_core::marks::{Marks, RunMarks};
use ctxfs_core::node::{Kind, NodeRef};
use ctxfs_core::policy::Policy;
use ctxfs_core::secret::Secrets;
pub use ctxfs_store::locks;
use ctxfs_store::{Actor, MarkScope, SpaceName, Store};

pub struct ViewOptions {
    pub policy: Policy,
    /// Where the view appears to those who use it.
    pub path: PathBuf,
    pub run: Arc<str>,
    pub run_state: Arc<RunState>,
    pub marking: Marking,
}

/// Whose marks a view has.
pub enum Marking {
    Own,
    /// Those of a scope, which its records have yet to tell of.
    Inherited(MarkScope),
    /// The same, where they have told already, or the view is no run.
    Continued(MarkScope),
    /// A person looks through it, and that leaves no record.
    Unrecorded,
}

impl ViewOptions {
    /// For a view that is not a run's.
    pub fn new(policy: Policy, path: PathBuf) -> Self {
        Self {
            policy,
            path,
            run: ctxfs_core::run::new_name(),
            run_state: Arc::new(RunState::new(None, None)),
            marking: Marking::Own,
        }
    }
}

/// Its methods are the namespace's operations. Its public fields are the parts that do the other
/// work of a view, and [`Searcher`], [`Versions`] and [`Storage`] work within its grants.
pub struct View {
    /// What calls are made through.
    pub caller: Arc<dyn Caller>,
    pub recorder: Arc<Recorder>,
    pub observer: Arc<Observer>,
    pub inspector: Arc<Inspector>,
    pub run_state: Arc<RunState>,
    pub errors: Arc<ErrorLog>,
    pub images: Images,
    pub shares: Arc<Shares>,
    id: ViewId,
    services: Arc<Services>,
    /// Holds its memory and its pad. It is the store of the history too, unless this is a replay.
    files: Arc<Store>,
    actor: Actor,
    path: PathBuf,
    policy: Arc<RwLock<Policy>>,
    root: NodeRef,
    toolbox: Arc<Toolbox>,
    visibility_cache: VisibilityCache,
    /// The last that was opened of those that have a twin.
    last_document: parking_lot::Mutex<Option<PathNode>>,
    closed: CancellationToken,
}

impl View {
    /// It waits for the store.
    pub fn new(services: Arc<Services>, options: ViewOptions) -> Result<Arc<Self>> {
        let ViewOptions { policy, path, run, run_state, marking } = options;
        let id = ViewId::unique();
        let agent = policy.agent().clone();
        let provenance = match &marking {
            Marking::Inherited(scope) | Marking::Continued(scope) => {
                services.provenances.of(&services.store, &agent, scope.clone())?
            }
            Marking::Own | Marking::Unrecorded => Arc::default(),
        };
        let marks = provenance.marks.clone();
        let recorded = RunMarks::default();
        recorded.add(match marking {
            Marking::Own | Marking::Inherited(_) => Marks::NONE,
            Marking::Continued(_) => marks.get(),
            Marking::Unrecorded => Marks::BOTH,
        });
        // What a person restores has the marks of its version, and no others.
        let marks =
            if matches!(marking, Marking::Unrecorded) { RunMarks::default() } else { marks };
        let actor = Actor {
            agent: agent.clone(),
            view: Some(id),
            run: Some(run.clone()),
            save: None,
            marks,
            is_guarded: Arc::new(policy.guard().is_on.into()),
        };
        let files =
            run_state.replay.as_ref().map_or(&services.store, |it| &it.memory.store).clone();
        let session = Session::new(files.clone(), actor.clone());
        let memory = memory::root(&session, declared_spaces(services.clone()))?;
        let pad = session.root_of(SpaceName::Pad(agent.clone()))?;
        let audience = Arc::new(PolicyAudience(policy.clone()));
        let policy = Arc::new(RwLock::new(policy));
        let shares = Arc::new(Shares::new(services.uploads.of(&agent)));
        let closed = CancellationToken::new();
        let recorder = Arc::new(Recorder::new(services.clone(), actor.clone()));
        let errors = Arc::new(ErrorLog::new(services.secrets.clone()));
        let log = errors.clone();
        let inspector = Arc::new(Inspector {
            config: services.config.clone(),
            secrets: services.secrets.clone(),
            agent: agent.clone(),
            run,
            log: Box::new(move |note| log.add(note)),
        });
        Ok(Arc::new_cyclic(|view: &Weak<Self>| {
            let Services { sources, built_ins, store, .. } = &*services;
            let weak = view.clone();
            session.note_with(move |start| {
                weak.upgrade().map(|it| it.note_basis(start)).unwrap_or_default()
            });
            let own_actions = built_ins.actions(view);
            let toolbox = Arc::new(Toolbox::new(
                sources.clone(),
                agent.clone(),
                own_actions,
                &path,
                audience,
            ));
            let observer = Arc::new(Observer {
                provenance,
                view: view.clone(),
                services: services.clone(),
                policy: policy.clone(),
                recorder: recorder.clone(),
                recorded,
            });
            let caller: Arc<dyn Caller> = Arc::new(ViewCaller {
                observer: observer.clone(),
                services: services.clone(),
                files: files.clone(),
                actor: actor.clone(),
                path: path.clone(),
                policy: policy.clone(),
                toolbox: toolbox.clone(),
                recorder: recorder.clone(),
                inspector: inspector.clone(),
                run_state: run_state.clone(),
                shares: shares.clone(),
                closed: closed.clone(),
            });
            let knowledge =
                knowledge::root(sources.clone(), toolbox.clone(), Arc::downgrade(&caller));
            let state = folder("state", built_ins.state(view, &services, &run_state));
            let layout: Layout = vec![
                ("README.md", Kind::File, built_ins.readme(view)),
                ("history", Kind::Folder, history::root(store.clone(), agent)),
                ("knowledge", Kind::Folder, knowledge),
                ("memory", Kind::Folder, memory),
                ("pad", Kind::Folder, pad),
                ("state", Kind::Folder, state),
                ("tools", Kind::Folder, tools::root(toolbox.clone())),
                (".ctxfs", Kind::Folder, channel::root(view.clone())),
            ];
            Self {
                caller,
                recorder,
                observer,
                inspector,
                run_state,
                errors,
                images: Images::default(),
                shares,
                id,
                services,
                files,
                actor,
                path,
                policy,
                root: folder("", layout),
                toolbox,
                visibility_cache: VisibilityCache::default(),
                last_document: Default::default(),
                closed,
            }
        }))
    }

    pub fn id(&self) -> ViewId {
        self.id
    }

    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    pub fn run(&self) -> &str {
        self.actor.run.as_deref().unwrap_or_default()
    }

    pub fn agent(&self) -> &Arc<str> {
        &self.actor.agent
    }

    /// Where the view appears to those who use it.
    pub fn mount_path(&self) -> &Path {
        &self.path
    }

    pub fn secrets(&self) -> &Secrets {
        &self.services.secrets
    }

    /// The one that holds the history.
    pub fn store(&self) -> &Arc<Store> {
        &self.services.store
    }

    /// The one that its calls and fetches run on.
    pub fn runtime(&self) -> &Handle {
        &self.services.runtime
    }

    pub fn toolbox(&self) -> &Toolbox {
        &self.toolbox
    }

    pub fn policy(&self) -> Policy {
        self.policy.read().clone()
    }

    /// Takes effect at once. The kernel's caches follow through the feed.
    pub fn set_policy(&self, policy: Policy) {
        if *self.policy.read() != policy {
            self.toolbox.set_audience(Arc::new(PolicyAudience(policy.clone())));
            self.actor.is_guarded.store(policy.guard().is_on, Ordering::SeqCst);
            *self.policy.write() = policy;
            self.services.feed.announce(&Change::Tree(PathBuf::new()), None);
        }
    }

    /// Refuses all further use, though files that are open can still be saved.
    pub fn close(&self) {
        self.closed.cancel();
        self.recorder.flush();
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }
}

fn declared_spaces(services: Arc<Services>) -> memory::Declared {
    Arc::new(move || {
        let config = services.config.read().clone();
        let shared = config.shared_spaces().into_iter().map(|name| SpaceName::Shared(name.into()));
        let agents = config.agent_names().into_iter().map(|name| SpaceName::Memory(name.into()));
        shared.chain(agents).collect()
    })
}
