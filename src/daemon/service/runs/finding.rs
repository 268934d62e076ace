//! Finds a run by its name.

use crate::service::Service;
use ctxfs_core::action::Effect;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::record::{CallResult, Kind, Record, Run};
use ctxfs_core::reports::Selection;
use ctxfs_protocol::OutsideWrite;

pub struct FoundRun {
    pub run: String,
    pub agent: String,
    pub is_live: bool,
}

impl Service {
    /// It blocks. `last` is the newest.
    pub(in crate::service) fn find_run(&self, name: &str) -> Result<FoundRun> {
        let mut found: Option<FoundRun> = None;
        self.each_record(Selection { kinds: vec![Kind::Run], ..Selection::default() }, |entry| {
            let run = entry.run.unwrap_or_default();
            match (entry.record, &mut found) {
                (Record::Run(Run::Start(_)), _) if name == "last" || name == run => {
                    found = Some(FoundRun { run, agent: entry.agent, is_live: true });
                }
                (_, Some(found)) if found.run == run => found.is_live = false,
                _ => {}
            }
            Ok(())
        })?;
        found.ok_or_else(|| Error::invalid(format!("there is no run {name}; see `ctxfs runs`")))
    }

    /// It blocks. Gives the first of them, and how many there are in all.
    pub(in crate::service) fn outside_writes(
        &self,
        run: &FoundRun,
    ) -> Result<(Vec<OutsideWrite>, usize)> {
        let mut writes: Vec<OutsideWrite> = Vec::new();
        self.each_record(
            Selection { run: Some(run.run.clone()), ..Selection::default() },
            |entry| {
                match entry.record {
                    Record::Call(call)
                        if call.effect != Some(Effect::Read)
                            && !call.path.starts_with("tools/ctx/") =>
                    {
                        writes.push(OutsideWrite {
                            seq: entry.seq,
                            time: entry.time,
                            path: call.path,
                            effect: call.effect,
                            origin: call.origin,
                            args: call.arguments.args,
                            exit: None,
                            status: None,
                            error: None,
                        });
                    }
                    Record::Result(CallResult::Ended { call, exit, status, error, .. }) => {
                        if let Some(write) = writes.iter_mut().find(|it| it.seq == call) {
                            (write.exit, write.status, write.error) = (Some(exit), status, error);
                        }
                    }
                    _ => {}
                }
                Ok(())
            },
        )?;
        let count = writes.len();
        Ok((writes, count))
    }
}
