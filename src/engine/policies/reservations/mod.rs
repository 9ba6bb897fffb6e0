//! Keeping a partitionable slot for a request that smaller jobs would overtake for ever, and backfilling it meanwhile.

mod arrivals;
mod request;
mod reserve;
mod slots;
mod waiter;

use std::collections::BTreeMap;
use std::sync::Arc;

use classad::{Expr, Scope};
use foldhash::{HashMap, HashSet};

use self::arrivals::Arrivals;
use self::request::ReservationRequest;
use self::reserve::Reserver;
use self::slots::{Forecast, ReservableSlots};
use self::waiter::Waiter;
use super::policy::{Actions, AttemptView, CycleEnd, CycleStart, Policy, Reads};
use crate::fairshare::{Entitlement, Notes, Stop};
use crate::matching::Mark;
use crate::plan::RunTimes;
use crate::pool::{CyclePool, Matched, Outcome, Request, SlotRestriction, Submitter, SubmitterId, SubpoolId, Wait};

/// What its keys in the accountant's file begin with.
pub(super) const WAITER_NOTES: &str = "Waiter";
/// Further requests wait without being remembered.
const MOST_WAITERS: usize = 10_000;
/// A waiter is kept for up to this many seconds after a cycle last found it lacking only room, since quotas vary
/// from cycle to cycle and a schedd may miss one.
const LONGEST_UNCONFIRMED: i64 = 600;

/// When a slot is kept for a request. Times are in seconds.
#[derive(Debug, Clone)]
pub struct ReservationSettings {
    /// `NEGOTIATOR_RESERVE_AFTER`.
    pub after: i64,
    /// `NEGOTIATOR_RESERVE_TIMEOUT`.
    pub timeout: i64,
    /// `NEGOTIATOR_RESERVE_FRACTION`.
    pub fraction: f64,
    /// `NEGOTIATOR_RESERVE_EXCLUDE`.
    pub exclude: Option<Expr>,
    /// `NEGOTIATOR_BACKFILL`.
    pub backfill: bool,
}

/// A job, across the pool.
#[derive(PartialEq, Eq, Hash)]
struct ScheddJob {
    schedd: String,
    job: String,
}

/// The request under way.
struct CurrentRequest {
    /// Its [`waiter::key`].
    key: String,
    job: String,
    /// How many of its jobs have no match yet.
    jobs: usize,
}

pub(super) struct Reservations<'a> {
    reserver: Reserver<'a>,
    /// By [`waiter::key`].
    waiters: BTreeMap<String, Waiter>,
    /// The waiters' keys, to find one whose job has been edited.
    keys: HashMap<ScheddJob, String>,
    arrivals: Arrivals,
    run_times: Arc<RunTimes>,
    without_idle_jobs: Vec<Submitter>,
    turn: Option<Entitlement>,
    serving: Option<CurrentRequest>,
    /// What is done for the request that was rejected last.
    wait: Option<Wait>,
    /// How far each submitter was below its share when it first came up, less its matches since. Later spins also pass on
    /// what others wait for, and those others would have the room first.
    below_share: HashMap<(SubmitterId, SubpoolId), f64>,
    /// The submitters whose schedd ran out of requests in a turn.
    offered_all: HashSet<SubmitterId>,
    /// The submitters that got a match, after which a schedd may hold jobs back.
    matched: HashSet<SubmitterId>,
}

impl Policy for Reservations<'_> {
    /// `NEGOTIATOR_RESERVE_EXCLUDE` is evaluated in dynamic slots too.
    fn reads(&self) -> Reads {
        let references = self.reserver.settings.exclude.as_ref().map(Expr::references).unwrap_or_default();
        let of_jobs = references.iter().filter(|reference| reference.scope == Scope::Target);
        Reads {
            of_jobs: of_jobs.map(|reference| reference.name.clone()).collect(),
            of_claimed_slots: references.into_iter().map(|reference| reference.name).collect(),
        }
    }

    fn begin_cycle(&mut self, notes: Notes, start: &CycleStart<'_>, actions: &mut Actions) {
        self.reserver.now = start.cx.now();
        self.reserver.slots = ReservableSlots::new(start.pool, start.cx);
        self.without_idle_jobs = start.advertised.iter().filter(|each| each.idle_jobs <= 0).cloned().collect();
        self.arrivals = Arrivals::from_notes(&notes);
        self.run_times = Arc::clone(start.run_times);
        let forecast = Forecast { pool: start.pool, run_times: start.run_times, cx: start.cx };
        for (key, note) in notes {
            if let Some(mut waiter) = Waiter::from_note(&note, self.reserver.now) {
                self.reserver.resume(&key, &mut waiter, &forecast, actions);
                self.keys.insert(ScheddJob { schedd: waiter.schedd.clone(), job: waiter.job.clone() }, key.clone());
                self.waiters.insert(key, waiter);
            }
        }
    }

    fn begin_turn(&mut self, entitlement: &Entitlement) {
        self.below_share.entry((entitlement.queue.submitter, entitlement.subpool)).or_insert(entitlement.below_share);
        self.turn = Some(entitlement.clone());
    }

    /// Opens the request's own slots to it, until the next request.
    fn begin_request(&mut self, request: &Request, submitter: &Submitter, actions: &mut Actions) {
        self.end_request(actions);
        let key = waiter::key(submitter, request);
        let job = request.job().to_string();
        if !self.waiters.contains_key(&key)
            && let Some(waiter) = self.take_waiter_of_edited_job(submitter, &job)
        {
            self.waiters.insert(key.clone(), waiter);
        }
        if let Some(waiter) = self.waiters.get_mut(&key) {
            if !waiter.was_offered {
                waiter.was_offered = true;
                waiter.job.clone_from(&job);
            }
            actions.marks.extend(self.reserver.slots_of(waiter).map(|own| (own.id, Mark::default())));
        }
        self.serving = Some(CurrentRequest { key, job, jobs: request.count.try_into().unwrap_or(usize::MAX) });
    }

    fn hear(&mut self, outcome: &Outcome, attempt: &AttemptView<'_>, actions: &mut Actions) {
        self.wait = None;
        match outcome {
            // The machine may never wake, so the job still lacks room.
            Outcome::Matched(matched) if attempt.pool.slot(matched.slot).is_offline() => {
                self.note_lack_of_room(attempt, actions);
            }
            Outcome::Matched(matched) => self.note_match(matched, attempt, actions),
            Outcome::Rejected(rejection) => {
                if rejection.concurrency_limits.is_empty() && !rejection.submitter_limit && !rejection.too_slow {
                    self.wait = self.note_lack_of_room(attempt, actions);
                }
            }
            Outcome::Withdrawn { .. } | Outcome::Deferred { .. } => {}
        }
    }

    fn explain_wait(&self) -> Option<Wait> {
        self.wait.clone()
    }

    fn end_turn(&mut self, stop: Stop, actions: &mut Actions) {
        self.end_request(actions);
        if let Some(Entitlement { queue, .. }) = self.turn.take()
            && stop == Stop::OutOfRequests
            && queue.job_priorities.is_none()
        {
            self.offered_all.insert(queue.submitter);
        }
    }

    fn end_cycle(&mut self, pool: &CyclePool) -> CycleEnd {
        let submitters = pool.submitters.iter_enumerated();
        let ids: HashMap<_, _> =
            submitters.map(|(id, each)| ((&*each.name, each.schedd_name.as_deref()), id)).collect();
        let mut end = CycleEnd::default();
        for (key, mut waiter) in std::mem::take(&mut self.waiters) {
            let now = self.reserver.now;
            if waiter.found_no_slot && !waiter.is_confirmed {
                // Trying every slot again in each cycle would be wasted on a job that none suits.
                waiter.since = now;
            }
            waiter.unconfirmed_since = if waiter.is_confirmed { None } else { waiter.unconfirmed_since.or(Some(now)) };
            let submitter = ids.get(&(&*waiter.submitter, Some(&*waiter.schedd))).copied();
            match self.reason_to_forget(&waiter, submitter, pool) {
                Some(cause) => self.reserver.release_from(0, &mut waiter, cause, &mut Actions::default()),
                None => {
                    end.restrictions.extend(self.reserver.reservations(&waiter).map(SlotRestriction::Reserved));
                    end.notes.insert(key, waiter.to_note());
                }
            }
        }
        end.notes.extend(std::mem::take(&mut self.arrivals).into_notes(pool));
        end
    }
}

impl<'a> Reservations<'a> {
    pub fn new(settings: &'a ReservationSettings) -> Self {
        Self {
            reserver: Reserver::new(settings),
            waiters: BTreeMap::new(),
            keys: HashMap::default(),
            arrivals: Arrivals::default(),
            run_times: Arc::default(),
            without_idle_jobs: Vec::new(),
            turn: None,
            serving: None,
            wait: None,
            below_share: HashMap::default(),
            offered_all: HashSet::default(),
            matched: HashSet::default(),
        }
    }

    fn take_waiter_of_edited_job(&mut self, submitter: &Submitter, job: &str) -> Option<Waiter> {
        let schedd = submitter.schedd_name.clone().unwrap_or_default();
        let old_key = self.keys.remove(&ScheddJob { schedd, job: job.to_owned() })?;
        if self.waiters.get(&old_key)?.is_of(submitter) { self.waiters.remove(&old_key) } else { None }
    }

    /// Closes the request's slots to others again.
    fn end_request(&mut self, actions: &mut Actions) {
        if let Some(serving) = self.serving.take()
            && let Some(waiter) = self.waiters.get(&serving.key)
        {
            actions.marks.extend(self.reserver.slots_of(waiter).map(|own| (own.id, own.mark())));
        }
    }

    fn note_match(&mut self, matched: &Matched, attempt: &AttemptView<'_>, actions: &mut Actions) {
        self.matched.insert(attempt.submitter);
        let slot = attempt.pool.slot(matched.slot).name();
        if let Some(reservable) = self.reserver.slots.named_mut(slot) {
            reservable.charge(&attempt.pool.submitters[attempt.submitter].name, matched.cost);
            reservable.note_match(actions);
        }
        if let Some(below_share) =
            self.below_share.get_mut(&(attempt.submitter, attempt.pool.slots[&matched.slot].subpool))
        {
            *below_share -= matched.cost;
        }
        let Some(serving) = &mut self.serving else { return };
        serving.jobs = serving.jobs.saturating_sub(matched.jobs.max(1) as usize);
        if let Some(waiter) = self.waiters.get_mut(&serving.key) {
            self.reserver.note_match(waiter, slot, serving.jobs, actions);
        }
    }

    /// Remembers the request if room may be all that it lacks, and gives it a reservation once that is due.
    fn note_lack_of_room(&mut self, attempt: &AttemptView<'_>, actions: &mut Actions) -> Option<Wait> {
        let CurrentRequest { key, job, jobs } = self.serving.as_ref()?;
        let submitter = &attempt.pool.submitters[attempt.submitter];
        let schedd = submitter.schedd_name.as_deref().unwrap_or_default();
        let arrival = self.arrivals.note(schedd, attempt.request.cluster, self.reserver.now);
        let turn = self.turn.as_ref()?;
        let quota_left = turn.most_for_free_slots - attempt.limits.spent_on_free;
        let request = ReservationRequest {
            attempt,
            settings: self.reserver.settings,
            submitter: &submitter.name,
            subpool: turn.subpool,
            share_left: self.below_share.get(&(attempt.submitter, turn.subpool))?.min(quota_left),
            quota_left,
            jobs: *jobs,
            asked: self.reserver.slots.asked_by(attempt.prepared.ad(), attempt.cx),
            forecast: Forecast { pool: attempt.pool, run_times: &self.run_times, cx: attempt.cx },
        };
        let is_reserved = self.waiters.get(key).is_some_and(|waiter| !waiter.reserved.is_empty());
        let can_be_remembered = self.waiters.len() < MOST_WAITERS || self.waiters.contains_key(key);
        let could_gain =
            || self.reserver.slots.within(turn.subpool).any(|reservable| request.is_worth_waiting_for(reservable));
        if !(is_reserved || can_be_remembered && could_gain()) {
            return None;
        }
        let waiter = self.waiters.entry(key.clone()).or_insert_with(|| Waiter {
            submitter: submitter.name.clone(),
            schedd: submitter.schedd_name.clone().unwrap_or_default(),
            job: job.clone(),
            since: self.reserver.now,
            was_offered: true,
            ..Waiter::default()
        });
        waiter.arrival = arrival;
        if std::mem::take(&mut waiter.is_served) {
            waiter.job.clone_from(job);
        }
        let wait = self.reserver.keep_or_reserve(key, waiter, &request, actions);
        waiter.is_confirmed |= wait.is_some();
        wait
    }

    /// `submitter` is the waiter's, if that has taken part in the cycle.
    fn reason_to_forget(
        &self,
        waiter: &Waiter,
        submitter: Option<SubmitterId>,
        pool: &CyclePool,
    ) -> Option<&'static str> {
        let is_gone = match submitter {
            Some(id) if pool.submitters[id].idle_jobs <= 0 => true,
            Some(id) => !waiter.was_offered && self.offered_all.contains(&id) && !self.matched.contains(&id),
            // A collector that has restarted may not have the ad yet.
            None => self.without_idle_jobs.iter().any(|submitter| waiter.is_of(submitter)),
        };
        let longest_unconfirmed = self.reserver.settings.after.min(LONGEST_UNCONFIRMED);
        let is_stale = waiter
            .unconfirmed_since
            .is_some_and(|since| self.reserver.now.saturating_sub(since) >= longest_unconfirmed);
        if is_gone || waiter.is_served {
            Some("the job is no longer offered")
        } else if is_stale && waiter.was_offered {
            Some("room is no longer all that the job lacks")
        } else if is_stale {
            Some("the job has not been offered for too long")
        } else {
            None
        }
    }
}
