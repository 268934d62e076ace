//! One agent's namespace: the trees seen through its policy. Every way in goes through a [`View`].

mod channel;
mod collections;
mod course;
mod files;
mod grants;
mod images;
mod inspect;
mod meter;
mod misses;
mod notify;
mod person;
mod recorder;
mod refusals;
mod room;
mod search;
mod symlinks;
mod versions;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

pub use self::course::{Course, Span};
pub use self::files::Place;
use self::grants::Grantee;
use self::images::Images;
pub use self::images::MAX_IMAGES;
pub use self::meter::{BUCKET_MILLIS, Counts, Meter};
pub use self::misses::Miss;
use self::recorder::Recorder;
use self::refusals::Refusals;
use self::search::Sights;
use crate::action::Action;
use crate::approval::{Petition, Verdict};
use crate::call::{Caller, Repeats, Streaks};
use crate::config::Config;
use crate::error::Result;
use crate::event::{Change, Feed, ViewId};
pub use crate::inspection::{Inspection, Subject};
use crate::node::{Kind, NodeRef, fingerprint};
use crate::policy::{Cap, Left, Policy};
use crate::record::Record;
use crate::search::Search;
use crate::secret::Secrets;
use crate::sources::{Catalog, Registry};
use crate::store::{Actor, SpaceName, Store};
use crate::trees::generated::{Layout, folder};
use crate::trees::stored::Session;
use crate::trees::tools::{self, Toolbox};
use crate::trees::{history, knowledge, memory};

/// What all views of a daemon share.
pub struct Services {
    pub data_dir: PathBuf,
    pub store: Arc<Store>,
    pub sources: Arc<Registry>,
    pub search: Arc<Search>,
    pub feed: Feed,
    pub secrets: Secrets,
    pub streaks: Arc<Streaks>,
    pub meter: Meter,
    pub config: RwLock<Arc<Config>>,
    pub built_ins: Box<dyn BuiltIns>,
    pub runtime: tokio::runtime::Handle,
}

/// The parts of a view that are made from the view itself, and so only once it is in use.
pub trait BuiltIns: Send + Sync {
    fn readme(&self, view: &Weak<View>) -> NodeRef;
    fn state(&self, view: &Weak<View>, course: &Course) -> Layout;
    fn actions(&self, view: &Weak<View>) -> Catalog;
}

pub struct ViewOptions {
    pub policy: Policy,
    /// Where the view appears to those who use it.
    pub path: PathBuf,
    pub run: Arc<str>,
    pub course: Arc<Course>,
}

impl ViewOptions {
    /// For a view that is not a run's.
    pub fn new(policy: Policy, path: PathBuf) -> Self {
        Self { policy, path, run: crate::run::new_name(), course: Course::new(None, None) }
    }
}

pub struct View {
    id: ViewId,
    services: Arc<Services>,
    actor: Actor,
    path: PathBuf,
    policy: RwLock<Policy>,
    root: NodeRef,
    toolbox: Arc<Toolbox>,
    pub recorder: Recorder,
    itself: Weak<Self>,
    refusals: Refusals,
    sights: Sights,
    pub images: Images,
    course: Arc<Course>,
    closed: CancellationToken,
}

impl View {
    pub fn new(services: Arc<Services>, options: ViewOptions) -> Result<Arc<Self>> {
        let ViewOptions { policy, path, run, course } = options;
        let (id, agent) = (ViewId::unique(), policy.agent().clone());
        let actor = Actor { agent: agent.clone(), view: Some(id), run: Some(run), save: None };
        let session = Session::new(services.store.clone(), actor.clone());
        let memory = memory::root(&session, declared_spaces(services.clone()))?;
        let pad = session.root_of(SpaceName::Pad(agent.clone()))?;
        let view = Arc::new_cyclic(|view: &Weak<Self>| {
            let (sources, built_ins) = (&services.sources, &services.built_ins);
            let audience = Arc::new(Grantee(policy.clone()));
            let toolbox = Arc::new(Toolbox::new(
                sources.clone(),
                agent.clone(),
                built_ins.actions(view),
                &path,
                audience,
            ));
            let layout: Layout = vec![
                ("README.md", Kind::File, built_ins.readme(view)),
                ("history", Kind::Folder, history::root(services.store.clone(), agent.clone())),
                (
                    "knowledge",
                    Kind::Folder,
                    knowledge::root(sources.clone(), toolbox.clone(), view.clone()),
                ),
                ("memory", Kind::Folder, memory),
                ("pad", Kind::Folder, pad),
                ("state", Kind::Folder, folder("state", built_ins.state(view, &course))),
                ("tools", Kind::Folder, tools::root(toolbox.clone())),
                (".ctxfs", Kind::Folder, channel::root(view.clone())),
            ];
            Self {
                id,
                recorder: Recorder::new(services.clone(), actor.clone()),
                itself: view.clone(),
                services,
                actor,
                path,
                policy: RwLock::new(policy),
                root: folder("", layout),
                toolbox,
                refusals: Refusals::default(),
                sights: Sights::default(),
                images: Images::default(),
                course,
                closed: CancellationToken::new(),
            }
        });
        view.services.meter.add_view(&view);
        Ok(view)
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

    pub fn course(&self) -> &Arc<Course> {
        &self.course
    }

    pub fn services(&self) -> &Arc<Services> {
        &self.services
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
            self.toolbox.set_audience(Arc::new(Grantee(policy.clone())));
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

impl Caller for View {
    fn may_select(&self, path: &str) -> bool {
        self.policy.read().may_select(path)
    }

    fn agent(&self) -> &Arc<str> {
        &self.actor.agent
    }

    fn mount_path(&self) -> &Path {
        &self.path
    }

    fn secrets(&self) -> &Secrets {
        &self.services.secrets
    }

    fn action(&self, path: &str) -> Option<Arc<Action>> {
        self.toolbox.action(path).filter(|_| !self.is_closed())
    }

    fn failure_of(&self, source: &str) -> Option<String> {
        let name = self.toolbox.failed_sources().into_iter().find(|name| &**name == source)?;
        let sources = &self.services.sources;
        sources.health(sources.all().iter().find(|slot| slot.name == name)?).error
    }

    fn record(&self, record: Record) -> Result<u64> {
        self.recorder.record(record)
    }

    fn record_call(&self, record: Record, caps: &[(Cap, bool)]) -> Result<Result<u64, String>> {
        self.services.store.record_call(&self.actor, record, caps)
    }

    fn count_call(&self, caps: &[(Cap, bool)]) -> Result<Result<(), String>> {
        self.services.store.count_call(&self.actor, caps)
    }

    fn calls_left(&self, cap: &Cap) -> Result<Left> {
        self.services.store.calls_left(&self.actor.agent, cap)
    }

    fn save_in_pad(&self, path: &Path, data: &[u8]) -> Result<()> {
        let (store, by) = (&self.services.store, self.actor.outside());
        store.put(&by, &store.space(SpaceName::Pad(by.agent.clone()))?, path, data).map(drop)
    }

    fn consult(&self, petition: Petition) -> BoxFuture<'_, Result<Verdict>> {
        Box::pin(self.consult_person(petition))
    }

    fn holds_results_back(&self) -> bool {
        self.inspects()
    }

    fn verdict_on<'a>(
        &'a self,
        subject: Subject<'a>,
        stdout: &'a [u8],
        stderr: &'a [u8],
    ) -> BoxFuture<'a, Inspection> {
        Box::pin(self.inspect(subject, stdout, stderr))
    }

    fn repeats(&self) -> Option<Repeats> {
        // Each line of `ctxfs exec` is a run of its own.
        let run = (self.course.kind? != crate::run::Kind::Line).then(|| self.run());
        let limit = self.services.config.read().repeat_limit(self.agent())?;
        let scope = fingerprint((self.agent(), run));
        Some(Repeats { streaks: self.services.streaks.clone(), scope, limit })
    }

    fn remember_password(&self, password: &str) {
        self.services.store.remember_password(self.agent(), password);
    }

    fn note_unknown_flag(&self, action: String, flag: String) {
        self.recorder.note_miss(Miss::Flag { action, flag });
    }

    fn sync_history(&self) -> Result<()> {
        self.services.store.sync()
    }
}
