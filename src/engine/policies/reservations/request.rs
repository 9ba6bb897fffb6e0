//! A request that has just been rejected, and what a reservation would do for it.

use std::cmp::Ordering;

use super::ReservationSettings;
use super::slots::{Asked, Forecast, ReservableSlot, ReservableSlots};
use crate::policies::policy::AttemptView;
use crate::pool::{Limit, Resources, SubpoolId, TurnLimits};

pub(super) struct ReservationRequest<'a> {
    pub attempt: &'a AttemptView<'a>,
    pub settings: &'a ReservationSettings,
    pub submitter: &'a str,
    /// That of the turn. Each has its own shares, and its own part that may be reserved.
    pub subpool: SubpoolId,
    /// What the submitter could still spend on free slots in this turn; negative if it is above its share.
    pub share_left: f64,
    /// The same if only its group's quota counted.
    pub quota_left: f64,
    /// How many of its jobs have no match.
    pub jobs: usize,
    pub asked: Asked<'a>,
    pub forecast: Forecast<'a>,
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
    pub fn subpool_name(&self) -> &str {
        &self.attempt.pool.subpools[self.subpool]
    }

    /// Whether the submitter has share left once its own jobs on the slot have ended, and so much is `reserved`.
    pub fn can_afford(&self, reservable: &ReservableSlot, reserved: f64) -> bool {
        self.share_left + reservable.held_by(self.submitter) > reserved
    }

    /// By the amounts alone: this is asked of every slot for every rejection.
    pub fn is_worth_waiting_for(&self, reservable: &ReservableSlot) -> bool {
        reservable.is_large_enough(&self.asked)
            && reservable.can_starve(&self.asked)
            && self.can_afford(reservable, 0.0)
    }

    /// For a new reservation. `reserved` is the weight that the submitter's others will take of its share.
    pub fn fit(&self, reservable: &ReservableSlot, reserved: f64) -> Fit {
        self.fit_within(reservable, self.share_left, reserved)
    }

    /// For a reservation that has been made. Shares swing whenever somebody submits, and so no longer count.
    pub fn fit_as_reserved(&self, reservable: &ReservableSlot) -> Fit {
        self.fit_within(reservable, self.quota_left, 0.0)
    }

    fn fit_within(&self, reservable: &ReservableSlot, weight_left: f64, reserved: f64) -> Fit {
        let AttemptView { prepared, limits, matcher, cx, .. } = *self.attempt;
        let Some(listed) = matcher.slot(reservable.id) else { return Fit::Never };
        let Some(empty) = reservable.emptied(self.attempt) else { return Fit::Never };
        let passes = |ad, limits| matcher.would_pass(reservable.id, ad, prepared, limits, cx);
        let unlimited = TurnLimits::UNLIMITED;
        let is_excluded = |exclude| reservable.is_excluded(exclude, self.attempt);
        if !passes(empty.clone(), &unlimited) || self.settings.exclude.as_ref().is_some_and(is_excluded) {
            return Fit::Never;
        }
        let share = Limit::AfterFirstMatch(weight_left + reservable.held_by(self.submitter) - reserved);
        let when_empty = TurnLimits {
            // A ceiling or a strict quota counts what is spent in all, and gets back what the slot's jobs hold.
            spent: limits.spent + reserved - reservable.held_by(self.submitter),
            maximum: limits.maximum.clone(),
            ..TurnLimits::new(share, share)
        };
        let has_room = || listed.is_listed() && passes(listed.ad().clone(), &unlimited);
        if passes(empty, &when_empty) && !has_room() { Fit::WhenEmpty } else { Fit::LacksMoreThanRoom }
    }

    /// What must be free on the slot: all of it, if the job's amounts are not enough for both `Requirements`.
    pub fn needed(&self, reservable: &ReservableSlot) -> Resources {
        let AttemptView { prepared, matcher, cx, .. } = *self.attempt;
        let needed = reservable.needed(prepared.ad(), cx);
        let passes = |ad| matcher.would_pass(reservable.id, ad, prepared, &TurnLimits::UNLIMITED, cx);
        let is_enough = reservable.emptied(self.attempt).is_some_and(|empty| passes(needed.in_ad_of(&empty)));
        if is_enough { needed } else { reservable.whole() }
    }

    /// With backfill, when the slot will have the job's amounts free, if that is known.
    pub fn room_at(&self, reservable: &ReservableSlot) -> Option<i64> {
        let needed = self.settings.backfill.then(|| reservable.amounts_of(&self.asked))?;
        reservable.room_at(&needed, &self.forecast)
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
            let wait = reservable.is_open(cores).then(|| {
                let room_at = self.room_at(reservable);
                (reservable.is_changing, room_at.is_none(), room_at, reservable.expected_wait(&self.asked))
            });
            (wait.is_none(), Some(reservable.slot.name()) == timed_out, wait, reservable.cores)
        };
        let large = slots.within(self.subpool).filter(|reservable| reservable.is_large_enough(&self.asked));
        let mut ranked: Vec<_> = large.map(|reservable| (key(reservable), reservable)).collect();
        ranked.sort_by(|(a, _), (b, _)| a.partial_cmp(b).unwrap_or(Ordering::Equal));
        ranked.into_iter().map(|(_, reservable)| reservable).collect()
    }
}
