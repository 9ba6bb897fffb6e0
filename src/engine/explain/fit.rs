//! Whether a job would fit a slot on which nothing runs: now, later, or never.

use classad::{Ad, Expr, Name};

use super::devices::startd_refuses;
use super::operands::{Pair, read_from_other};
use super::standings::ReplayedAttempt;
use super::varying::{Forecasts, Reads};
use super::{NotYet, Side};
use crate::cycle::{Replay, startd};
use crate::matching::as_consumed;
use crate::pool::attributes::slot_ad;
use crate::pool::{Resources, Slot, SlotId, SlotKind, State, conjuncts};

/// How a job and an emptied slot go together.
#[derive(Debug, PartialEq)]
pub(super) enum Fit {
    WhenEmpty,
    Later(NotYet),
    Never,
}

impl ReplayedAttempt<'_> {
    /// Whether both `Requirements` would hold, and the startd find the job's devices, if nothing ran on the slot.
    pub(super) fn fits_when_empty(&self, id: SlotId) -> bool {
        let slot = emptied(self.replay, id);
        let cx = &self.replay.context();
        let Ok(job) = as_consumed(&slot, self.request.ad(), cx) else { return false };
        let pair = Pair { job: &job, slot: &slot, cx };
        [Side::Slot, Side::Job].into_iter().all(|side| self.accepts(id, &pair, side))
            && !startd_refuses(&slot, &job, cx)
    }

    /// The same, and if not, whether waiting would help.
    pub(super) fn fit(&self, id: SlotId, forecasts: &mut Forecasts) -> Fit {
        let slot = emptied(self.replay, id);
        let cx = &self.replay.context();
        let Ok(job) = as_consumed(&slot, self.request.ad(), cx) else { return Fit::Never };
        let pair = Pair { job: &job, slot: &slot, cx };
        let mut failing = Vec::new();
        for side in [Side::Job, Side::Slot] {
            for clause in conjuncts(pair.ad(side)).into_iter().filter(|each| !self.passes(id, &pair, side, each.expr)) {
                if !Reads::of(&pair, side, clause.expr).varies() {
                    return Fit::Never;
                }
                failing.push((side, clause));
            }
        }
        if startd_refuses(&slot, &job, cx) {
            Fit::Never
        } else if failing.is_empty() {
            Fit::WhenEmpty
        } else {
            forecasts.not_yet(&pair, &failing, &mut self.replay.context()).map_or(Fit::Never, Fit::Later)
        }
    }

    /// Whether the job's own `Requirements` hold of the emptied slot.
    pub(super) fn job_accepts(&self, id: SlotId) -> bool {
        let slot = &emptied(self.replay, id);
        self.accepts(id, &Pair { job: self.request.ad(), slot, cx: &self.replay.context() }, Side::Job)
    }

    fn accepts(&self, id: SlotId, pair: &Pair<'_>, side: Side) -> bool {
        conjuncts(pair.ad(side)).iter().all(|clause| self.passes(id, pair, side, clause.expr))
    }

    /// Whether a clause holds, as far as what was fetched of the slot tells.
    fn passes(&self, id: SlotId, pair: &Pair<'_>, side: Side, clause: &Expr) -> bool {
        let slot = self.replay.record.pool.slot(id);
        pair.holds(clause, side) || side == Side::Job && !not_fetched(self.replay, slot, clause, pair.job).is_empty()
    }
}

/// What a job's clause reads that may not have been fetched of this slot. A dynamic slot's parent is fetched whole, and
/// speaks for it.
pub(super) fn not_fetched(replay: &Replay<'_>, slot: &Slot, clause: &Expr, job: &Ad) -> Vec<Name> {
    if !slot.is_claimed() || slot.kind() == SlotKind::Dynamic {
        return Vec::new();
    }
    let mut names = read_from_other(clause, job);
    names.retain(|name| !slot.ad().contains(name) && replay.record.may_hide(slot, name));
    names
}

/// The slot's ad as it would be with nothing running, and not draining.
pub(super) fn emptied(replay: &Replay<'_>, id: SlotId) -> Ad {
    let slot = replay.record.pool.slot(id);
    let cx = &replay.context();
    let mut ad = replay.fetched_ad(id);
    if slot.is_partitionable() {
        Resources::when_empty(&ad, cx).write_to(&mut ad);
        slot_ad::NUM_DYNAMIC_SLOTS.set(&mut ad, 0);
    }
    if slot.kind() == SlotKind::Static && slot.state() != State::Other {
        slot_ad::STATE.set(&mut ad, "Unclaimed");
        slot_ad::ACTIVITY.set(&mut ad, "Idle");
        ad.remove(slot_ad::REMOTE_USER.name());
        ad.remove(slot_ad::ACCOUNTING_GROUP.name());
    }
    startd::reopen(&mut ad, slot.state(), cx);
    ad
}
