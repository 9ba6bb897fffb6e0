//! Making, keeping and ending one waiter's reservations.

use foldhash::HashMap;
use tracing::info;

use super::ReservationSettings;
use super::request::{Fit, ReservationRequest};
use super::slots::{Forecast, ReservableSlot, ReservableSlots};
use super::waiter::{Queued, Rank, Reserved, Waiter};
use crate::plan::GRACE;
use crate::policies::policy::Actions;
use crate::pool::{Reservation, SubpoolId, Wait};

/// After trying requests on this many slots, a cycle leaves the other requests that are due to the next.
const MOST_TRIALS: usize = 50_000;
/// The oldest jobs reserve first. But one submitter's long backlog keeps another from its first reservation for only
/// this many seconds.
const LONGEST_BEHIND_OLDER: i64 = 3 * 86_400;

/// The slots that can be reserved, and who has reserved them.
pub(super) struct Reserver<'a> {
    pub settings: &'a ReservationSettings,
    pub now: i64,
    pub slots: ReservableSlots,
    /// Those that wait for a reservation to end, by their key. Submitters come up in another order than this line's.
    line: HashMap<String, Queued>,
    trials_left: usize,
}

/// What came of looking for a further slot to reserve.
enum Search {
    Reserved,
    /// A slot of so many cores would do, but no more may be reserved.
    Queued {
        cores: f64,
    },
    /// None suits the job and its submitter's share.
    NoSlot,
}

impl<'a> Reserver<'a> {
    pub fn new(settings: &'a ReservationSettings) -> Self {
        Self { settings, now: 0, slots: ReservableSlots::default(), line: HashMap::default(), trials_left: MOST_TRIALS }
    }

    pub fn slots_of(&self, waiter: &Waiter) -> impl Iterator<Item = &ReservableSlot> {
        waiter.reserved.iter().filter_map(|reserved| self.slots.named(&reserved.slot))
    }

    pub fn reservations(&self, waiter: &Waiter) -> impl Iterator<Item = Reservation> {
        waiter.reserved.iter().map(|reserved| self.reservation(waiter, reserved))
    }

    fn reservation(&self, waiter: &Waiter, reserved: &Reserved) -> Reservation {
        Reservation {
            slot: reserved.slot.clone(),
            job: waiter.job.clone(),
            submitter: waiter.submitter.clone(),
            since: reserved.at,
            until: self.until(reserved),
            room_at: reserved.room_at,
        }
    }

    fn until(&self, reserved: &Reserved) -> i64 {
        let first_room_at = reserved.first_room_at.filter(|_| self.settings.backfill);
        first_room_at.unwrap_or(reserved.at).saturating_add(self.settings.timeout)
    }

    /// Keeps the waiter's slots for another cycle, unless their time is up.
    pub fn resume(&mut self, key: &str, waiter: &mut Waiter, forecast: &Forecast<'_>, actions: &mut Actions) {
        self.line.extend(waiter.queued.take().map(|queued| (key.to_owned(), queued)));
        for reserved in std::mem::take(&mut waiter.reserved) {
            if self.until(&reserved) <= self.now {
                // The slot has not been marked in this cycle.
                self.release(waiter, &reserved, "it timed out", &mut Actions::default());
                waiter.since = self.now;
                waiter.timed_out_slot = Some(reserved.slot);
            } else {
                self.hold(waiter, reserved, forecast, actions);
            }
        }
    }

    /// Marks the slot, with the time at which it is now expected to have room.
    fn hold(&mut self, waiter: &mut Waiter, mut reserved: Reserved, forecast: &Forecast<'_>, actions: &mut Actions) {
        if let Some(reservable) = self.slots.named(&reserved.slot) {
            let needed = reserved.needed.clone().unwrap_or_else(|| reservable.whole());
            let earlier = reserved.room_at;
            reserved.room_at = None;
            if self.settings.backfill {
                // A job that has just been backfilled has no known end until the collector shows it.
                reserved.room_at = reservable.room_at(&needed, forecast).or(earlier.filter(|time| *time > self.now));
            }
            reserved.is_late = earlier.is_some_and(|time| reserved.room_at > Some(time.saturating_add(GRACE)));
            reserved.first_room_at = reserved.first_room_at.or(reserved.room_at);
            let reservation = self.reservation(waiter, &reserved);
            if let Some(reservable) = self.slots.named_mut(&reserved.slot) {
                reservable.reserve(reservation, needed, forecast, actions);
            }
        }
        waiter.reserved.push(reserved);
    }

    /// Ends the waiter's reservations from this `position` on.
    pub fn release_from(&mut self, position: usize, waiter: &mut Waiter, cause: &str, actions: &mut Actions) {
        for reserved in waiter.reserved.split_off(position.min(waiter.reserved.len())) {
            self.release(waiter, &reserved, cause, actions);
        }
    }

    fn release(&mut self, waiter: &Waiter, reserved: &Reserved, cause: &str, actions: &mut Actions) {
        info!(
            "      The reservation of {} for job {} of {} ends: {cause}",
            reserved.slot, waiter.job, waiter.submitter
        );
        if let Some(reservable) = self.slots.named_mut(&reserved.slot) {
            reservable.release(actions);
        }
    }

    /// One of the waiter's jobs has got `slot`, and so many `jobs` are left.
    pub fn note_match(&mut self, waiter: &mut Waiter, slot: &str, jobs: usize, actions: &mut Actions) {
        let cause = format!("the job was matched with {slot}");
        if let Some(position) = waiter.reserved.iter().position(|reserved| reserved.slot == slot) {
            let reserved = waiter.reserved.remove(position);
            self.release(waiter, &reserved, &cause, actions);
        }
        self.release_from(jobs, waiter, &cause, actions);
        waiter.last_match = Some(self.now);
        waiter.is_served = jobs == 0;
    }

    /// Keeps the waiter's reservations, and makes those that are due. `None` if room is not what it lacks.
    pub fn keep_or_reserve(
        &mut self,
        key: &str,
        waiter: &mut Waiter,
        request: &ReservationRequest<'_>,
        actions: &mut Actions,
    ) -> Option<Wait> {
        self.release_from(request.jobs, waiter, "the job is no longer offered", actions);
        let lacks_only_room = self.keep(waiter, request, actions);
        // After a match the wait begins again, but only for a job that has not been in the queue for longer.
        let since = waiter.last_match.map_or(waiter.since, |time| time.min(waiter.arrival).max(waiter.since));
        let due = since.saturating_add(self.settings.after);
        let unreserved = if self.now < due {
            Some(Wait::Early { due })
        } else {
            self.reserve_more(key, waiter, request, actions).then_some(Wait::Queued)
        };
        let first = self.reservations(waiter).min_by_key(|each| (each.room_at.is_none(), each.room_at));
        first.map(Wait::Reserved).or(unreserved).filter(|_| lacks_only_room)
    }

    /// Ends the reservations that no longer help. Tells whether room is all that the job lacks on the others.
    fn keep(&mut self, waiter: &mut Waiter, request: &ReservationRequest<'_>, actions: &mut Actions) -> bool {
        let mut lacks_only_room = true;
        for mut reserved in std::mem::take(&mut waiter.reserved) {
            let fit = match self.slots.named(&reserved.slot) {
                Some(own) if own.subpool == request.subpool => request.fit_as_reserved(own),
                Some(_) => {
                    waiter.reserved.push(reserved);
                    continue;
                }
                None => Fit::Never,
            };
            lacks_only_room &= fit != Fit::LacksMoreThanRoom;
            if fit == Fit::Never {
                self.release(waiter, &reserved, "the slot is gone, excluded, or no longer suits the job", actions);
            } else if std::mem::take(&mut reserved.is_late)
                && let Some(sooner) = self.sooner_slot(&reserved, request)
            {
                self.release(waiter, &reserved, "another slot will have room sooner", actions);
                self.reserve(waiter, &sooner, request, actions);
            } else {
                waiter.reserved.push(reserved);
            }
        }
        lacks_only_room
    }

    /// The name of a slot that could take the place of one that is late.
    fn sooner_slot(&self, late: &Reserved, request: &ReservationRequest<'_>) -> Option<String> {
        let own = self.slots.named(&late.slot)?.cores;
        let cores = own + self.slots.cores_to_spare(request.subpool, self.settings.fraction, 0.0).max(0.0);
        let is_sooner = |each: &&ReservableSlot| {
            each.is_open(cores) && request.room_at(each).is_some_and(|it| Some(it) < late.room_at)
        };
        let mut sooner = request.shortlist(&self.slots, cores, None).into_iter().take_while(is_sooner);
        Some(sooner.find(|each| request.fit_as_reserved(each) == Fit::WhenEmpty)?.slot.name().to_owned())
    }

    /// Reserves a slot for each job, as far as it may. Tells whether one more would be, if more could be reserved.
    fn reserve_more(
        &mut self,
        key: &str,
        waiter: &mut Waiter,
        request: &ReservationRequest<'_>,
        actions: &mut Actions,
    ) -> bool {
        let subpool = request.subpool_name();
        if self.line.get(key).is_some_and(|queued| queued.subpool == subpool) {
            self.line.remove(key);
            waiter.queued = None;
        }
        while waiter.reserved.len() < request.jobs {
            if self.trials_left == 0 {
                return true;
            }
            let rank = self.rank(waiter, request.subpool);
            match self.search(waiter, rank, request, actions) {
                Search::Reserved => {}
                Search::Queued { cores } => {
                    let queued = waiter.queued.insert(Queued { subpool: subpool.to_owned(), rank, cores });
                    self.line.insert(key.to_owned(), queued.clone());
                    return true;
                }
                Search::NoSlot => {
                    waiter.found_no_slot = waiter.reserved.is_empty();
                    break;
                }
            }
        }
        false
    }

    /// The waiter's place in the line.
    fn rank(&self, waiter: &Waiter, subpool: SubpoolId) -> Rank {
        let unserved_since = waiter.last_match.map_or(waiter.since, |time| time.max(waiter.since));
        let is_overdue = self.now.saturating_sub(unserved_since) >= LONGEST_BEHIND_OLDER;
        let goes_first = is_overdue && !self.slots.has_reservation_of(&waiter.submitter, subpool);
        if goes_first { Rank::Overdue(waiter.arrival) } else { Rank::InTurn(waiter.arrival) }
    }

    fn search(
        &mut self,
        waiter: &mut Waiter,
        rank: Rank,
        request: &ReservationRequest<'_>,
        actions: &mut Actions,
    ) -> Search {
        let is_ahead = |other: &&Queued| other.rank < rank && other.subpool == request.subpool_name();
        let promised = self.line.values().filter(is_ahead).map(|other| other.cores).sum();
        let cores = self.slots.cores_to_spare(request.subpool, self.settings.fraction, promised);
        let reserved = self.slots.reserved_weight(&waiter.submitter, request.subpool, request.attempt);
        let mut best = None;
        let shortlist = request.shortlist(&self.slots, cores, waiter.timed_out_slot.as_deref());
        let is_own = |each: &ReservableSlot| waiter.reserved.iter().any(|own| own.slot == each.slot.name());
        for each in shortlist.into_iter().filter(|each| request.can_afford(each, reserved) && !is_own(each)) {
            self.trials_left = self.trials_left.saturating_sub(1);
            if request.fit(each, reserved) == Fit::WhenEmpty {
                best = Some(each);
                break;
            }
        }
        match best.filter(|best| best.can_starve(&request.asked)) {
            Some(best) if best.is_open(cores) => {
                let slot = best.slot.name().to_owned();
                self.reserve(waiter, &slot, request, actions);
                Search::Reserved
            }
            Some(best) => Search::Queued { cores: best.cores },
            None => Search::NoSlot,
        }
    }

    fn reserve(&mut self, waiter: &mut Waiter, slot: &str, request: &ReservationRequest<'_>, actions: &mut Actions) {
        let waited = self.now.saturating_sub(waiter.since);
        let Waiter { job, submitter, .. } = waiter;
        info!("      Reserving {slot} for job {job} of {submitter}, which has lacked room for {waited} seconds");
        let reserved = Reserved {
            slot: slot.to_owned(),
            at: self.now,
            needed: self.slots.named(slot).map(|reservable| request.needed(reservable)),
            room_at: None,
            first_room_at: None,
            is_late: false,
        };
        self.hold(waiter, reserved, &request.forecast, actions);
    }
}
