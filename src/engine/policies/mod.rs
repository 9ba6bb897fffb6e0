//! Opt-in policies for sleeping machines and wide jobs. See `docs/policies.md`.
//!
//! A policy hears what a cycle does, and answers with [`Mark`]s on slots. The matcher obeys those and the record notes
//! them, so that a replay needs no policy. All that outlasts a cycle is in the accountant's notes.

mod reservations;
mod settings;
mod spare;
mod wakes;

use classad::Context;

use self::reservations::Reservations;
pub use self::settings::{ReservationSettings, Settings, WakeSettings};
pub use self::spare::Deferral;
use self::spare::Spare;
use self::wakes::Wakes;
use crate::fairshare::{Accountant, Entitlement, Notes, TurnEnd};
use crate::matching::{Bid, Budget, Mark, Matcher};
use crate::pool::{Hold, Match, PoolSlot, Rejection, Request, Slot, Submitter};

const WAKE: &str = "Wake";
const DEFERRED: &str = "Deferred";
const WAITER: &str = "Waiter";

/// New marks, each with its slot's place on the list.
pub type Marks = Vec<(usize, Mark)>;

/// What the policies remember from one cycle to the next.
#[derive(Debug, Default)]
pub struct Remembered {
    wakes: Notes,
    deferred: Notes,
    waiters: Notes,
}

impl Remembered {
    /// As the accountant has it.
    pub fn load(accountant: &Accountant) -> Self {
        Self { wakes: accountant.notes(WAKE), deferred: accountant.notes(DEFERRED), waiters: accountant.notes(WAITER) }
    }

    /// Gives it to the accountant. A policy that is off leaves nothing behind.
    pub fn store(self, accountant: &mut Accountant) {
        accountant.replace_notes(WAKE, self.wakes);
        accountant.replace_notes(DEFERRED, self.deferred);
        accountant.replace_notes(WAITER, self.waiters);
    }
}

/// The pool as a cycle begins.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    /// Every fetched slot.
    pub slots: &'a [PoolSlot],
    /// Those on the list, in its order.
    pub listed: &'a [&'a PoolSlot],
    /// The submitters that take part.
    pub submitters: &'a [Submitter],
    /// Every fetched submitter, with or without jobs.
    pub advertised: &'a [Submitter],
    /// `NEGOTIATOR_USE_SLOT_WEIGHTS`.
    pub use_slot_weights: bool,
}

/// A request in one of its attempts.
#[derive(Clone, Copy)]
pub struct Attempted<'a> {
    /// As the schedd sent it.
    pub request: &'a Request,
    /// As the matcher saw it.
    pub bid: &'a Bid<'a>,
    /// What its submitter could spend.
    pub budget: &'a Budget,
    /// The slot list.
    pub matcher: &'a Matcher<'a>,
    /// What expressions see.
    pub cx: &'a dyn Context,
}

/// The policies that are on, during one cycle.
pub struct Policies<'a> {
    wakes: Option<Wakes<'a>>,
    spare: Option<Spare<'a>>,
    reservations: Option<Reservations<'a>>,
    marks: Marks,
}

impl<'a> Policies<'a> {
    /// Ends what has timed out, and marks the slots that the rest concerns.
    pub fn open(settings: &'a Settings, remembered: Remembered, scene: Scene<'a>, cx: &dyn Context) -> Self {
        let (Settings { wakes, reservations }, mut marks) = (settings, Marks::new());
        Self {
            wakes: wakes.as_ref().map(|wakes| Wakes::open(wakes, remembered.wakes, scene, cx, &mut marks)),
            spare: wakes
                .as_ref()
                .is_some_and(|wakes| wakes.prefer_online)
                .then(|| Spare::open(remembered.deferred, scene.submitters, cx.now())),
            reservations: (reservations.as_ref())
                .map(|settings| Reservations::open(settings, remembered.waiters, scene, cx.now(), &mut marks)),
            marks,
        }
    }

    /// The offline slots whose earlier matches `condor_rooster` is to forget.
    pub fn called_off(&self) -> &[&'a Slot] {
        self.wakes.as_ref().map_or(&[], |wakes| &wakes.called_off)
    }

    /// The marks made since the last call. They must be on the slots before the next attempt.
    pub fn take_marks(&mut self) -> Marks {
        std::mem::take(&mut self.marks)
    }

    /// A submitter comes up for its turn.
    pub fn begin_turn(&mut self, entitlement: Entitlement) {
        self.spare.iter_mut().for_each(|spare| spare.begin_turn(entitlement.seat.submitter));
        self.reservations.iter_mut().for_each(|reservations| reservations.begin_turn(entitlement));
    }

    /// The turn's next request is taken up.
    pub fn begin_request(&mut self, request: &Request) {
        self.reservations.iter_mut().for_each(|reservations| reservations.begin_request(request, &mut self.marks));
    }

    /// An offline slot has won. Of the request's `jobs` that are left, some may need no machine woken.
    pub fn defer(&mut self, attempted: Attempted<'_>, jobs: i64) -> Option<Deferral> {
        self.spare.as_mut()?.defer(attempted, jobs)
    }

    /// The slot at `place` has been matched at this `cost`, for this many `jobs`.
    pub fn matched(&mut self, attempted: Attempted<'_>, place: usize, made: &Match, cost: f64, jobs: i64) {
        self.spare.iter_mut().for_each(|spare| spare.matched(attempted, place, made, jobs));
        if made.slot.is_offline() {
            self.wakes.iter_mut().for_each(|wakes| wakes.matched(&made.slot, &mut self.marks));
            // The machine may never wake, so the job still lacks room.
            self.rejected(attempted, &mut Rejection::default());
        } else if let Some(reservations) = &mut self.reservations {
            reservations.matched(&made.slot, cost, &mut self.marks);
        }
    }

    /// No slot has passed. The rejection learns what is done about that.
    pub fn rejected(&mut self, attempted: Attempted<'_>, rejection: &mut Rejection) {
        if let Some(reservations) = &mut self.reservations {
            rejection.wait = reservations.rejected(attempted, rejection, &mut self.marks).map(Box::new);
        }
    }

    /// The turn is over.
    pub fn end_turn(&mut self, end: TurnEnd) {
        self.reservations.iter_mut().for_each(|reservations| reservations.end_turn(end, &mut self.marks));
    }

    /// Ends the cycle. Gives the holds that stay in force, each once.
    pub fn close(self) -> (Remembered, Vec<Hold>) {
        let (wakes, asleep) = self.wakes.map(Wakes::close).unwrap_or_default();
        let (waiters, reserved) = self.reservations.map(Reservations::close).unwrap_or_default();
        (
            Remembered { wakes, deferred: self.spare.map(Spare::close).unwrap_or_default(), waiters },
            [reserved, asleep].concat(),
        )
    }
}
