//! Shows, applies and discards the work that a run has left.

use std::sync::Arc;

use super::Service;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::policy::OPERATOR;
use ctxfs_core::record::{self, Record};
use ctxfs_protocol::{Applied, ApplyRun, DiffRun, Difference, DiscardRun, Discarded, HeldWork};
use ctxfs_sandbox::held::{checkout_folder, discard_checkout};
use ctxfs_sandbox::review::Review;
use ctxfs_store::Actor;

impl Service {
    pub async fn diff_run(self: &Arc<Self>, request: DiffRun) -> Result<Difference> {
        self.blocking(move |service| {
            let found = service.find_run(&request.run)?;
            let review = service.review_of(&found.agent, &found.run)?;
            let difference =
                review.diff(&request.paths, |text| service.services.secrets.mask(text))?;
            Ok(Difference { is_live: found.is_live(), run: found.run, ..difference })
        })
        .await
    }

    pub async fn apply_run(self: &Arc<Self>, request: ApplyRun) -> Result<Applied> {
        let ApplyRun { run, by, paths, force, mut variables } = request;
        if force && paths.is_empty() {
            return Err(Error::invalid("name each path whose changes on the host are to be lost"));
        }
        variables.extend(self.config_state.lock().await.variables.clone());
        self.blocking(move |service| {
            let (agent, run) = service.find_ended(&run)?;
            let review = service.review_of(&agent, &run)?;
            let folder = review.folder();
            service.check_writable(folder, &variables).context(|| {
                format!("nothing was applied, as no agent may change {} now", folder.display())
            })?;
            let record = |files| match files {
                0 => Ok(()),
                _ => service.record_review(&run, by, true, files),
            };
            let applied = review.apply(&paths, force, record)?;
            Ok(Applied { run, ..applied })
        })
        .await
    }

    pub async fn discard_run(self: &Arc<Self>, request: DiscardRun) -> Result<Discarded> {
        self.blocking(move |service| {
            let (agent, run) = service.find_ended(&request.run)?;
            let data_dir = &service.services.data_dir;
            let work = service.held_work(&agent, &run).ok_or_else(|| nothing_held(&run))?;
            let record = |files| service.record_review(&run, request.by, false, files);
            match work {
                HeldWork::Review => Review::discard(data_dir, &agent, &run, record),
                HeldWork::Clone => {
                    discard_checkout(&checkout_folder(data_dir, &agent, &run), || record(0))
                }
            }?;
            Ok(Discarded { run, work })
        })
        .await
    }

    /// It blocks, for two `stat`s. A live run's workspace counts too.
    pub(super) fn held_work(&self, agent: &str, run: &str) -> Option<HeldWork> {
        let data_dir = &self.services.data_dir;
        if Review::exists(data_dir, agent, run) {
            return Some(HeldWork::Review);
        }
        checkout_folder(data_dir, agent, run).exists().then_some(HeldWork::Clone)
    }

    /// Gives its agent and its name.
    fn find_ended(&self, name: &str) -> Result<(String, String)> {
        let found = self.find_run(name)?;
        if found.is_live() {
            let run = found.run;
            let why = format!("run {run} is going on; wait for it, or run `ctxfs kill {run}`");
            return Err(Error::new(libc::EBUSY, why));
        }
        Ok((found.agent, found.run))
    }

    fn review_of(&self, agent: &str, run: &str) -> Result<Review> {
        match self.held_work(agent, run) {
            Some(HeldWork::Review) => Review::open(&self.services.data_dir, agent, run),
            Some(HeldWork::Clone) => Err(Error::invalid(format!(
                "run {run} worked on a clone, whose work comes back through Git; `ctxfs show {run}` \
                 says how, and `ctxfs discard {run}` removes the clone"
            ))),
            None => Err(nothing_held(run)),
        }
    }

    fn record_review(&self, run: &str, by: String, applied: bool, files: usize) -> Result<()> {
        let record = Record::Review(record::Review { of: run.into(), by, applied, files });
        let recorded = self.services.store.record(&Actor::outside_views(OPERATOR), [record]);
        recorded.map(drop).context(|| "nothing was changed, as it cannot be recorded")
    }
}

fn nothing_held(run: &str) -> Error {
    Error::invalid(format!(
        "run {run} holds no changes on this host: it made none under --review, or they were \
         applied or discarded; `ctxfs runs` shows which runs hold some"
    ))
}
