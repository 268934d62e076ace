//! Which records a selection takes.

use jiff::Timestamp;

use super::day_of;
use super::lines::Line;
use ctxfs_core::action::Effect;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::policy::Pattern;
use ctxfs_core::record::{CallResult, Entry, Record};
use ctxfs_core::reports::Selection;

pub struct Selector {
    pub selection: Selection,
    pub pattern: Option<Pattern>,
}

impl Selector {
    pub fn new(selection: Selection) -> Result<Self> {
        let pattern = selection
            .path
            .as_deref()
            .map(|it| Pattern::new(it.strip_prefix("/context/").unwrap_or(it)))
            .transpose();
        let pattern = pattern.map_err(|why| Error::invalid(format!("--path: {why}")))?;
        Ok(Self { selection, pattern })
    }

    /// The time of a line that is selected. A damaged one is shown unless a filter needs fields.
    pub fn admit(&self, line: &Line) -> Option<Timestamp> {
        let selection = &self.selection;
        let Some(header) = line.header() else {
            let unfiltered = Selection { agents: selection.agents.clone(), ..Selection::default() };
            return (*selection == unfiltered).then_some(Timestamp::MIN);
        };
        let mut paths = [&header.path, &header.from].into_iter().flatten();
        let is_selected = (selection.run.is_none() || selection.run == header.run)
            && (selection.kinds.is_empty() || selection.kinds.contains(&header.kind))
            && selection.since.is_none_or(|since| header.time >= since)
            && selection.until.is_none_or(|until| header.time < until)
            && self.pattern.as_ref().is_none_or(|it| paths.any(|path| it.covers(path)))
            && self.fits_content(line);
        is_selected.then_some(header.time)
    }

    fn fits_content(&self, line: &Line) -> bool {
        let Selection { effects, only_failures, .. } = &self.selection;
        if effects.is_empty() && !only_failures {
            return true;
        }
        let Some(Entry { record, .. }) = Entry::parse(&line.bytes) else { return false };
        let fits = |effect: Option<Effect>| match effect {
            Some(effect) => effects.contains(&effect),
            // What may have changed something must not be missed.
            None => effects.iter().any(|wanted| *wanted != Effect::Read),
        };
        let has_effect = match &record {
            Record::Call(call) => fits(call.effect),
            Record::Result(CallResult::Ended { effect, .. }) => fits(*effect),
            Record::Result(CallResult::CutOff { .. }) => fits(None),
            _ => false,
        };
        (effects.is_empty() || has_effect) && (!only_failures || record.is_failure())
    }

    /// After the clock was set back, the newest day also holds times before its date.
    pub fn may_hold(&self, day: &str, is_newest: bool) -> bool {
        let Selection { since, until, .. } = self.selection;
        since.is_none_or(|since| *day >= *day_of(since))
            && (is_newest || until.is_none_or(|until| *day <= *day_of(until)))
    }
}
