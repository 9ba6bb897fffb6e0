//! What would get an idle job a slot. Each change is tried before it is suggested, and none displaces a running job.
//!
//! `job` changes the job to suit one slot, with `devices` for its GPUs and `clauses` for what its owner has written.
//! `knobs` has what only an administrator can change.

mod clauses;
mod devices;
mod job;
mod knobs;

use classad::Ad;

use self::job::ChangedJob;
use super::causes::Causes;
use super::standings::{self, ReplayedAttempt, Standings};
use super::{Audience, Cause, Effect, Remedy, fit};
use crate::cycle::startd;
use crate::pool::{SlotId, SlotKind, Submitter};

/// For how many slots a change of the job is worked out.
const MOST_SLOTS: usize = 4000;

/// An attempt that found no slot, to be made again with changes.
pub(super) struct Remedies<'a> {
    pub attempt: ReplayedAttempt<'a>,
    pub standings: &'a Standings,
    pub submitter: &'a Submitter,
}

impl Remedies<'_> {
    pub fn for_causes(&self, causes: &Causes) -> Vec<Remedy> {
        let is_about_slots = |cause: &Cause| matches!(cause, Cause::Busy { .. } | Cause::Draining { .. });
        let for_now = || self.for_a_free_slot().filter(|_| causes.further.iter().all(is_about_slots));
        match &causes.first {
            Cause::NeverFits | Cause::ClaimRefused { .. } if causes.further.iter().any(Cause::needs_a_change) => {
                Vec::new()
            }
            Cause::NeverFits | Cause::ClaimRefused { .. } => {
                let mut remedies: Vec<Remedy> = for_now().into_iter().chain(self.for_an_empty_slot()).collect();
                remedies.dedup_by(|later, now| later.changes == now.changes);
                remedies
            }
            first if is_about_slots(first) => Vec::from_iter(for_now()),
            _ => knobs::remedies(self, causes),
        }
    }

    /// The least change to the job that gets it a slot now.
    fn for_a_free_slot(&self) -> Option<Remedy> {
        let replay = self.attempt.replay;
        let free = self.slots().filter_map(|id| Some((id, standings::free(replay, id)?.clone())));
        self.least_change(free, |slot| Effect::Matches { slot }, |attempt, slot| attempt.would_match(slot))
    }

    /// The least change that lets it start at all.
    fn for_an_empty_slot(&self) -> Option<Remedy> {
        let emptied = self.slots().map(|id| (id, fit::emptied(self.attempt.replay, id)));
        self.least_change(emptied, |slot| Effect::Fits { slot }, |_, _| true)
    }

    /// The slots for which a change is sought. In a large pool they are spread over all of it.
    fn slots(&self) -> impl Iterator<Item = SlotId> {
        let pool = &self.attempt.replay.record.pool;
        let whole = pool.slot_ids().filter(|id| pool.slot(*id).kind() != SlotKind::Dynamic);
        let step = whole.clone().count().div_ceil(MOST_SLOTS).max(1);
        whole.step_by(step)
    }

    fn least_change(
        &self,
        slots: impl Iterator<Item = (SlotId, Ad)>,
        effect: fn(String) -> Effect,
        passes: impl Fn(ReplayedAttempt<'_>, SlotId) -> bool,
    ) -> Option<Remedy> {
        let replay = self.attempt.replay;
        let job = self.attempt.request.ad();
        let own = clauses::owners_clauses(job, replay.record);
        let mut best: Option<(SlotId, ChangedJob)> = None;
        for (id, slot) in slots {
            let Some(changed) = ChangedJob::to_suit(job, &own, id, &slot, replay) else { continue };
            let cx = &replay.context();
            if best.as_ref().is_none_or(|(_, best)| changed.loss < best.loss)
                && startd::is_mutual_match(&slot, &changed.job, cx)
                && startd::has_room(&slot, &changed.job, cx)
                && self.with_job(&changed.job, |attempt| passes(attempt, id))
            {
                best = Some((id, changed));
            }
        }
        let (slot, changed) = best.filter(|(_, changed)| !self.with_job(&changed.job, might_preempt))?;
        Some(Remedy {
            audience: Audience::Owner,
            changes: changed.changes,
            submit_file: changed.edits,
            effect: effect(replay.record.pool.slot(slot).name().to_owned()),
        })
    }

    fn with_job(&self, job: &Ad, test: impl Fn(ReplayedAttempt<'_>) -> bool) -> bool {
        let request = self.attempt.replay.prepare(self.submitter, &[], job);
        test(ReplayedAttempt { request: &request, ..self.attempt })
    }
}

/// Whether a slot that is in use would take the job.
fn might_preempt(attempt: ReplayedAttempt<'_>) -> bool {
    let replay = attempt.replay;
    let mut in_use = replay.record.pool.slot_ids().filter(|id| replay.listed(*id).is_some_and(|slot| !slot.is_free()));
    in_use.any(|id| attempt.would_match(id))
}
