//! A request that has just been rejected, and what a reservation would do for it.

use std::cmp::Ordering;

use super::ReservationSettings;
use super::slots::{Asked, ReservableSlot, ReservableSlots};
use crate::policies::policy::AttemptView;
use crate::pool::{Limit, TurnLimits};

pub(super) struct ReservationRequest<'a> {
    pub attempt: &'a AttemptView<'a>,
    pub settings: &'a ReservationSettings,
    pub submitter: &'a str,
    /// What the submitter could still spend on free slots in this turn; negative if it is above its share.
    pub share_left: f64,
    pub asked: Asked<'a>,
}

/// How a slot stands toward the request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    /// It would not do even when empty, or is excluded.
    Never,
    /// Emptying it would not help: the submitter's share is too small for it, or it has room already.
    LacksMoreThanRoom,
    /// It would be matched if it were empty.
    WhenEmpty,
}

impl ReservationRequest<'_> {
    /// What the submitter could spend once its own jobs on the slot have ended.
    fn share_for(&self, reservable: &ReservableSlot) -> f64 {
        self.share_left + reservable.held_by(self.submitter)
    }

    /// By the amounts alone: this is asked of every slot for every rejection.
    pub fn is_worth_waiting_for(&self, reservable: &ReservableSlot) -> bool {
        reservable.is_large_enough(&self.asked)
            && reservable.can_starve(&self.asked)
            && self.share_for(reservable) > 0.0
    }

    /// `reserved` is the weight that the submitter's other reservations will take of its share.
    pub fn fit(&self, reservable: &ReservableSlot, reserved: f64) -> Fit {
        let AttemptView { prepared, limits, matcher, cx, .. } = *self.attempt;
        let Some(listed) = matcher.slot(reservable.id) else { return Fit::Never };
        let Some(empty) = reservable.emptied(self.attempt) else { return Fit::Never };
        let passes = |ad, limits| matcher.would_pass(reservable.id, ad, prepared, limits, cx);
        let unlimited = TurnLimits::UNLIMITED;
        let is_excluded = |exclude| reservable.is_excluded(exclude, self.attempt);
        if !passes(empty.clone(), &unlimited) || self.settings.exclude.as_ref().is_some_and(is_excluded) {
            return Fit::Never;
        }
        let share = Limit::AfterFirstMatch(self.share_for(reservable) - reserved);
        let when_empty = TurnLimits {
            // A ceiling or a strict quota counts what is spent in all, and gets back what the slot's jobs hold.
            spent: limits.spent + reserved - reservable.held_by(self.submitter),
            maximum: limits.maximum.clone(),
            ..TurnLimits::new(share, share)
        };
        let has_room = || listed.is_listed() && passes(listed.ad().clone(), &unlimited);
        if passes(empty, &when_empty) && !has_room() { Fit::WhenEmpty } else { Fit::LacksMoreThanRoom }
    }

    /// The slots that are large enough, the likeliest to have room first. The one that has `timed_out` for this request
    /// comes late, and last come those that cannot be reserved while only this many `cores` may be.
    pub fn shortlist<'s>(
        &self,
        slots: &'s ReservableSlots,
        cores: f64,
        timed_out: Option<&str>,
    ) -> Vec<&'s ReservableSlot> {
        let key = |reservable: &ReservableSlot| {
            let wait = reservable.is_open(cores).then(|| reservable.expected_wait(&self.asked));
            (wait.is_none(), Some(reservable.slot.name()) == timed_out, wait, reservable.cores)
        };
        let large = slots.iter().filter(|reservable| reservable.is_large_enough(&self.asked));
        let mut ranked: Vec<_> = large.map(|reservable| (key(reservable), reservable)).collect();
        ranked.sort_by(|(a, _), (b, _)| a.partial_cmp(b).unwrap_or(Ordering::Equal));
        ranked.into_iter().map(|(_, reservable)| reservable).collect()
    }
}
