//! What schedds and startds do by themselves: claim, preempt, use leftovers, and reuse or give up a claim.

use std::ops::Range;

use classad::{Ad, At};
use engine::cycle::{ClaimOutcome, startd};
use engine::pool::Match;

use super::{Event, RunningPool};
use crate::tools::model::collector::preempted_slot;
use crate::tools::model::schedd::{JobId, QueueId, ReceivedMatch};
use crate::tools::model::startd::{Activation, Claim, ClaimedSlot, ModelSlotId};
use crate::tools::model::time::{Seed, Seeded, seconds};

/// What is left of a partitionable slot after a claim. The startd offers it to the same schedd.
struct Leftovers {
    slot: ModelSlotId,
    queue: QueueId,
    /// The ad that the negotiator sent for the first job.
    matched: Ad,
}

/// Whether the schedd would find no further job for a slot with this `ad`. It keeps two attributes of the `matched` ad,
/// and with those the negotiator can restrict the slot to an identity that no user has: one with a blank.
fn admits_nobody(matched: &Ad, ad: &Ad) -> bool {
    let Some(is_restricted) = matched.get("RestrictToAuthenticatedIdentity") else { return false };
    let mut ad = ad.clone();
    ad.insert(is_restricted.clone());
    ad.extend(matched.get("AuthenticatedIdentity").cloned());
    ad.boolean("RestrictToAuthenticatedIdentity") == Some(true)
        && ad.string("AuthenticatedIdentity").is_some_and(|identity| identity.contains(' '))
}

impl RunningPool {
    /// Matches come first, since a schedd has chosen their jobs before any startd answers with leftovers.
    pub(super) fn claim_all(&mut self, matches: Vec<ReceivedMatch>) {
        let mut leftovers = Vec::new();
        let mut claimed_slots = Vec::new();
        for ReceivedMatch { job, made, outcome } in matches.into_iter().filter(|each| each.made.claim.is_some()) {
            if let Some(slot) = self.startds.find_or_parent(&made.slot)
                && let Some(claimed) = self.request_claim(slot, &made, job)
            {
                self.claim(slot, claimed, job, &made.ad);
                self.negotiator.report_claim(outcome);
                claimed_slots.push(slot);
                if made.slot.is_partitionable() && self.rules.claims_leftovers {
                    leftovers.push(Leftovers { slot, queue: self.schedds.batch(job.batch).queue, matched: made.ad });
                }
            } else {
                self.tally.refused_claims += 1;
                self.schedds.give_back(job);
                // A startd accepts a claim that must wait for a job to retire.
                if made.slot.is_partitionable() && made.preempted.is_empty() {
                    self.negotiator.report_claim(ClaimOutcome { was_claimed: false, ..outcome });
                    self.may_match_more = true;
                }
            }
        }
        for each in leftovers {
            self.use_leftovers(each);
        }
        for slot in claimed_slots.into_iter().map(|slot| &self.startds[slot]).filter(|slot| slot.has_cores_left()) {
            self.may_match_more = true;
            self.seats.note_room_left(&slot.name);
        }
    }

    /// Makes room for a job on the matched slot, which is `slot` or one of its dynamic slots.
    fn request_claim(&mut self, slot: ModelSlotId, made: &Match, job: JobId) -> Option<ClaimedSlot> {
        let name = made.slot.name();
        if let Some(number) = self.startds[slot].claim_named(name) {
            return self.evict(slot, number);
        }
        if self.startds[slot].name != name {
            return None;
        }
        for preempted in made.preempted.iter().map(preempted_slot) {
            if let Some(number) = self.startds[slot].claim_named(&preempted)
                && let Some(vacated) = self.evict(slot, number)
            {
                self.startds[slot].release(&vacated, &self.rules.startd, self.now);
            }
        }
        self.startds[slot].request_claim(&self.schedds.ad(job), &self.rules.startd, self.now)
    }

    /// A job that may still retire stays, but is its claim's last.
    fn evict(&mut self, slot: ModelSlotId, number: u32) -> Option<ClaimedSlot> {
        let claim = self.startds[slot].claims.get_mut(&number)?;
        claim.is_preempting = true;
        if claim.activation.retires > self.now {
            return None;
        }
        let claim = self.deactivate(slot, number)?;
        let job = claim.activation.job;
        self.tally.note_eviction(&claim, &self.schedds, self.now);
        // A job that only its slot's ad told of cannot be offered again.
        if self.schedds.batch(job.batch).job.ad.contains("ClusterId") {
            self.schedds.give_back(job);
        } else {
            self.schedds.remove(job);
            self.tally.jobs.gone += 1;
        }
        Some(claim.slot)
    }

    fn deactivate(&mut self, slot: ModelSlotId, number: u32) -> Option<Claim> {
        let claim = self.startds[slot].claims.remove(&number)?;
        self.tally.add_usage(&claim, &self.schedds, self.now);
        self.schedds.job_stopped(claim.activation.job, claim.slot.cores);
        Some(claim)
    }

    fn use_leftovers(&mut self, leftovers: Leftovers) {
        let Leftovers { slot, queue, mut matched } = leftovers;
        if admits_nobody(&matched, self.startds[slot].ad()) {
            return;
        }
        // The negotiator has counted the limits of one job only.
        matched.remove("MatchedConcurrencyLimits");
        loop {
            let suits = |job: &Ad| self.startds[slot].leftovers_suit(job, &self.rules.startd, self.now);
            let Some(job) = self.schedds.take_first(queue, suits) else { return };
            match self.startds[slot].request_claim(&self.schedds.ad(job), &self.rules.startd, self.now) {
                Some(claimed) => self.claim(slot, claimed, job, &matched),
                None => return self.schedds.give_back(job),
            }
        }
    }

    fn claim(&mut self, slot: ModelSlotId, mut claimed: ClaimedSlot, job: JobId, matched: &Ad) {
        claimed.is_for_one_job = admits_nobody(matched, &claimed.ad);
        if claimed.is_for_one_job {
            self.tally.note_single_job(&self.startds[slot].name);
        }
        let schedd = &self.schedds.queue_of(job).name.schedd;
        startd::claim(&mut claimed.ad, matched, schedd, &self.rules.startd, self.now);
        self.start(slot, claimed, job, self.now);
    }

    fn start(&mut self, slot: ModelSlotId, mut claimed: ClaimedSlot, job: JobId, claimed_since: i64) {
        let charged_to = &self.schedds.queue_of(job).charged_as;
        let ad = self.schedds.ad(job);
        startd::show_job(&mut claimed.ad, &ad, charged_to, &self.rules.startd, self.now);
        self.tally.note_start(job, &self.schedds, self.now);
        self.estimates.note_start(job, self.now);
        self.tally.wrong_devices += i64::from(claimed.has_wrong_device(&ad, self.now));
        let run_time = self.stated_run_time(job, &claimed.ad).unwrap_or(self.rules.run_time);
        // A job that passes one of these limits is put on hold.
        let limits =
            ["AllowedExecuteDuration", "AllowedJobDuration"].map(|name| seconds(&ad, name, None, &At(self.now)));
        let run_time = limits.into_iter().flatten().fold(run_time, i64::min).max(1);
        // A deferred job holds its slot while it waits.
        let deferred_until = seconds(&ad, "DeferralTime", None, &At(self.now)).unwrap_or(self.now);
        self.activate(slot, claimed, job, self.now..self.now.max(deferred_until) + run_time, claimed_since);
    }

    /// What the job's ad says.
    pub(super) fn stated_run_time(&self, job: JobId, slot: &Ad) -> Option<i64> {
        let context = Seeded::new(self.now, Seed::Job { position: job.batch.position(), index: job.index });
        seconds(&self.schedds.ad(job), "SimulatedRunTime", Some(slot), &context).map(|seconds| seconds.max(1))
    }

    /// Has a job run under a claim during `time`.
    pub(super) fn activate(
        &mut self,
        slot: ModelSlotId,
        claimed: ClaimedSlot,
        job: JobId,
        time: Range<i64>,
        claimed_since: i64,
    ) {
        let ad = self.schedds.ad(job);
        let granted = seconds(&claimed.ad, "MaxJobRetirementTime", Some(&ad), &At(self.now)).unwrap_or(0);
        let wanted = seconds(&ad, "MaxJobRetirementTime", Some(&claimed.ad), &At(self.now)).unwrap_or(granted);
        let activation = Activation {
            job: JobId { has_run: true, ..job },
            start: time.start,
            end: time.end,
            retires: time.start + granted.min(wanted),
        };
        self.schedds.job_started(job, claimed.cores);
        self.schedule(time.end, Event::Finish { slot, claim: claimed.number });
        self.startds[slot].activate(claimed, activation, claimed_since);
    }

    pub(super) fn finish(&mut self, slot: ModelSlotId, number: u32) {
        // The job that this event was for may have been evicted.
        if self.startds[slot].claims.get(&number).is_none_or(|claim| claim.activation.end != self.now) {
            return;
        }
        let Some(claim) = self.deactivate(slot, number) else { return };
        self.tally.jobs.finished += 1;
        self.schedds.remove(claim.activation.job);
        match self.take_next_job(&claim) {
            Some(job) => self.start(slot, claim.slot, job, claim.since),
            None => {
                self.may_match_more = true;
                self.startds[slot].release(&claim.slot, &self.rules.startd, self.now);
            }
        }
    }

    /// The job that a claim is reused for.
    fn take_next_job(&mut self, claim: &Claim) -> Option<JobId> {
        let settings = &self.rules.startd;
        if claim.is_preempting
            || claim.slot.is_for_one_job
            || self.now >= self.rules.end
            || !settings.may_reuse(self.now - claim.since)
        {
            return None;
        }
        let queue = self.schedds.batch(claim.activation.job.batch).queue;
        self.schedds.take_first(queue, |job| claim.slot.suits(job, settings, self.now))
    }
}
