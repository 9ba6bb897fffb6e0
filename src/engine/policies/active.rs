//! The policies that are on, as one.

use classad::Expr;
use foldhash::HashMap;

use super::policy::{Actions, AttemptView, CycleStart, Deferral, Policy};
use super::{FailedMatches, ReservationStatus, SEAT_NOTES, Settings, WAITER_NOTES};
use crate::fairshare::{Accountant, Entitlement, Notes, Stop};
use crate::matching::Mark;
use crate::pending::ClaimOutcome;
use crate::pool::{CyclePool, Outcome, Request, SlotId, SlotRestriction, Submitter, SubpoolId, Wait};

/// Passes a cycle's events to each policy, and gathers their marks.
pub struct Policies<'a> {
    on: Vec<ActivePolicy<'a>>,
    /// The kinds of notes of those that are off.
    off: Vec<&'static str>,
}

struct ActivePolicy<'a> {
    policy: Box<dyn Policy + 'a>,
    /// Of its notes. `None` if it stores those itself.
    kind: Option<&'static str>,
    /// From the last cycle, until this one begins.
    notes: Notes,
    actions: Actions,
    /// The marks that it has on slots now.
    marks: HashMap<SlotId, Mark>,
}

/// What all policies remember for the next cycle, each under its kind.
#[derive(Debug, Clone, Default)]
pub struct PolicyNotes(Vec<(&'static str, Notes)>);

/// What all policies leave at the end of a cycle.
pub struct PoliciesEnd {
    pub notes: PolicyNotes,
    /// Those that stay in force.
    pub restrictions: Vec<SlotRestriction>,
    pub reservations: Vec<ReservationStatus>,
}

impl<'a> ActivePolicy<'a> {
    fn new(policy: Box<dyn Policy + 'a>, kind: Option<&'static str>, accountant: &Accountant) -> Self {
        let notes = kind.map(|kind| accountant.notes(kind)).unwrap_or_default();
        Self { policy, kind, notes, actions: Actions::default(), marks: HashMap::default() }
    }
}

impl<'a> Policies<'a> {
    /// Those that `settings` turn on, with their notes.
    pub fn load(settings: &'a Settings, failed: &'a mut FailedMatches, accountant: &Accountant) -> Self {
        let mut policies = Self { on: Vec::new(), off: Vec::new() };
        failed.load(accountant);
        if settings.pending_match_timeout.is_some() {
            policies.on.push(ActivePolicy::new(Box::new(failed), None, accountant));
        } else {
            failed.forget(|_| true);
        }
        for known in settings.policies() {
            match known.policy {
                Some(policy) => policies.on.push(ActivePolicy::new(policy, Some(known.notes), accountant)),
                None => policies.off.push(known.notes),
            }
        }
        policies
    }

    pub fn begin_cycle(&mut self, start: &CycleStart<'_>) {
        for each in &mut self.on {
            each.policy.begin_cycle(std::mem::take(&mut each.notes), start, &mut each.actions);
        }
    }

    pub fn hear_of_claims(&mut self, outcomes: &[ClaimOutcome]) {
        for each in &mut self.on {
            for outcome in outcomes {
                each.policy.hear_of_claim(outcome, &mut each.actions);
            }
        }
    }

    pub fn jobs_with_open_seats(&self, pool: &CyclePool, subpool: SubpoolId) -> Option<Expr> {
        self.on.iter().find_map(|each| each.policy.jobs_with_open_seats(pool, subpool))
    }

    pub fn open_seat(&mut self, attempt: &AttemptView<'_>, jobs: i64) -> Option<SlotId> {
        self.on.iter_mut().find_map(|each| each.policy.open_seat(attempt, jobs, &mut each.actions))
    }

    pub fn begin_turn(&mut self, entitlement: &Entitlement) {
        for each in &mut self.on {
            each.policy.begin_turn(entitlement);
        }
    }

    pub fn begin_request(&mut self, request: &Request, submitter: &Submitter) {
        for each in &mut self.on {
            each.policy.begin_request(request, submitter, &mut each.actions);
        }
    }

    pub fn restriction_of_request(&self) -> Option<SlotRestriction> {
        self.on.iter().find_map(|each| each.policy.restriction_of_request())
    }

    pub fn defer(&mut self, attempt: &AttemptView<'_>, jobs: i64) -> Option<Deferral> {
        self.on.iter_mut().find_map(|each| each.policy.defer(attempt, jobs))
    }

    pub fn hear(&mut self, outcome: &Outcome, attempt: &AttemptView<'_>) {
        for each in &mut self.on {
            each.policy.hear(outcome, attempt, &mut each.actions);
        }
    }

    pub fn explain_wait(&self) -> Option<Wait> {
        self.on.iter().find_map(|each| each.policy.explain_wait())
    }

    pub fn end_turn(&mut self, stop: Stop) {
        for each in &mut self.on {
            each.policy.end_turn(stop, &mut each.actions);
        }
    }

    /// The slots that have been marked since the last call, each with all policies' marks as one.
    pub fn take_marks(&mut self) -> Vec<(SlotId, Mark)> {
        let mut changed = Vec::new();
        for each in &mut self.on {
            for (slot, mark) in each.actions.marks.drain(..) {
                each.marks.insert(slot, mark);
                changed.push(slot);
            }
        }
        let of_all = |slot| self.on.iter().filter_map(|each| each.marks.get(&slot)).fold(Mark::default(), Mark::and);
        changed.into_iter().map(|slot| (slot, of_all(slot))).collect()
    }

    /// The wake-ups that have been called off since the last call.
    pub fn take_wakes_called_off(&mut self) -> Vec<SlotId> {
        self.on.iter_mut().flat_map(|each| std::mem::take(&mut each.actions.wakes_called_off)).collect()
    }

    pub fn end_cycle(self, pool: &CyclePool) -> PoliciesEnd {
        // A policy that is off leaves nothing behind.
        let mut notes: Vec<_> = self.off.into_iter().map(|kind| (kind, Notes::new())).collect();
        let mut restrictions = Vec::new();
        let mut reservations = Vec::new();
        // The last policy's restrictions are shown first.
        for mut each in self.on.into_iter().rev() {
            let end = each.policy.end_cycle(pool);
            notes.extend(each.kind.map(|kind| (kind, end.notes)));
            restrictions.extend(end.restrictions);
            reservations.extend(end.reservations);
        }
        PoliciesEnd { notes: PolicyNotes(notes), restrictions, reservations }
    }
}

impl PolicyNotes {
    /// Those of the policies that keep a slot from only some jobs, which further cycles on a record must do too.
    pub fn of_plans(&self, settings: &Settings) -> Self {
        let plans = |kind: &str| kind == SEAT_NOTES || kind == WAITER_NOTES && settings.backfills();
        Self(self.0.iter().filter(|(kind, _)| plans(kind)).cloned().collect())
    }

    /// Gives them to the accountant, for its file.
    pub fn store(self, accountant: &mut Accountant) {
        for (kind, notes) in self.0 {
            accountant.replace_notes(kind, notes);
        }
    }
}
