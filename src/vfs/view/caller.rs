//! A view as the path of a call sees it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::RwLock;
use tokio_util::sync::CancellationToken;

use super::{Miss, Observer, Recorder, Services, approvals, loading};
use crate::call::{Caller, Repeats};
use crate::inspection::{Inspection, Subject};
use crate::inspector::Inspector;
use crate::replay::Recording;
use crate::run_state::RunState;
use crate::shares::Shares;
use crate::trees::tools::Toolbox;
use ctxfs_core::action::Action;
use ctxfs_core::approval::{ApprovalRequest, CodeCheck, HeldCall, Verdict};
use ctxfs_core::error::Result;
use ctxfs_core::node::fingerprint;
use ctxfs_core::policy::{Cap, Left, Policy};
use ctxfs_core::record::Record;
use ctxfs_core::run;
use ctxfs_core::secret::Secrets;
use ctxfs_sources::Loading;
use ctxfs_store::{Actor, SpaceName, Store};

pub struct ViewCaller {
    pub services: Arc<Services>,
    pub files: Arc<Store>,
    pub actor: Actor,
    pub path: PathBuf,
    pub policy: Arc<RwLock<Policy>>,
    pub toolbox: Arc<Toolbox>,
    pub recorder: Arc<Recorder>,
    pub observer: Arc<Observer>,
    pub inspector: Arc<Inspector>,
    pub run_state: Arc<RunState>,
    pub shares: Arc<Shares>,
    pub closed: CancellationToken,
}

impl Caller for ViewCaller {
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

    fn shares(&self) -> &Arc<Shares> {
        &self.shares
    }

    fn quota(&self) -> Option<u64> {
        self.services.config.read().agent_quota(self.agent())
    }

    fn load_at(&self, path: &str) -> Option<Loading> {
        loading::load_at(&self.services.sources, &self.policy.read(), Path::new(path))
    }

    fn action(&self, path: &str) -> Option<Arc<Action>> {
        self.toolbox.action(path).filter(|_| !self.closed.is_cancelled())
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
        let store = &self.files;
        let by = self.actor.outside();
        store.put(&by, &store.space(SpaceName::Pad(by.agent.clone()))?, path, data).map(drop)
    }

    fn consult(&self, request: ApprovalRequest) -> BoxFuture<'_, Result<Verdict>> {
        Box::pin(async move {
            let _waiting = self.run_state.awaiting_person();
            let status = self.run_state.status_line(self.secrets());
            approvals::ask(&self.services, &self.actor, request, &status).await
        })
    }

    fn task(&self) -> Option<String> {
        self.observer.provenance.task(self.run_state.task.as_deref())
    }

    fn sent_for(&self, path: &str) -> Result<Vec<(String, HeldCall)>> {
        self.services.store.sent_for(self.agent(), path)
    }

    fn has_codes(&self) -> bool {
        self.services.config.read().notify_command().is_some()
    }

    fn check_code(&self, identity: &str, code: &str) -> Result<CodeCheck> {
        self.services.store.check_code(&self.actor, identity, code)
    }

    fn recording(&self) -> Option<&Recording> {
        self.run_state.replay.as_ref().map(|replay| &replay.recording)
    }

    fn observer(&self) -> Option<&Arc<Observer>> {
        Some(&self.observer)
    }

    fn holds_results_back(&self) -> bool {
        self.inspector.is_configured()
    }

    fn verdict_on<'a>(
        &'a self,
        subject: Subject<'a>,
        stdout: &'a [u8],
        stderr: &'a [u8],
    ) -> BoxFuture<'a, Inspection> {
        Box::pin(self.inspector.inspect(subject, stdout, stderr))
    }

    fn repeats(&self) -> Option<Repeats> {
        // Each line of `ctxfs exec` is a run of its own.
        let run = (self.run_state.kind? != run::Kind::Line).then_some(&self.actor.run);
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
