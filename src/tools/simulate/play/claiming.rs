//! What schedds and startds do by themselves: claim, preempt, use leftovers, and reuse or give up a claim.

use classad::{Ad, At};

use super::jobs::JobId;
use super::rules::{Seeded, seconds};
use super::schedds::Grant;
use super::slot::{Claim, Room, Run};
use super::{Event, World, ads};

impl World {
    /// Matches come first, since a schedd has chosen their jobs before any startd answers with leftovers.
    pub(super) fn claim_all(&mut self, grants: Vec<Grant>) {
        let mut split = Vec::new();
        for Grant { job, made } in grants {
            let name = made.slot.name();
            let own = self.directory.find(name, made.slot.startd_address());
            let slot = own.or_else(|| self.directory.find(&ads::parent_name(name)?, made.slot.startd_address()));
            let victims = made.preempted.iter().map(|name| String::from_utf8_lossy(name.expose()).into_owned());
            let room = slot.and_then(|slot| Some((slot, self.clear(slot, name, victims, job)?)));
            match room {
                Some((slot, room)) => {
                    self.claim(slot, room, job, &made.ad);
                    split.extend(made.slot.is_partitionable().then_some((slot, job, made.ad)));
                }
                None => {
                    self.tally.refused_claims += 1;
                    self.jobs.give_back(job);
                }
            }
        }
        if self.rules.claims_leftovers {
            split
                .into_iter()
                .for_each(|(slot, job, ad)| self.use_leftovers(slot, self.jobs.batches[job.batch].queue, ad));
        }
    }

    /// Makes room for a job on the slot called `name`, which is `slot` or one of its dynamic slots.
    fn clear(&mut self, slot: usize, name: &str, victims: impl Iterator<Item = String>, job: JobId) -> Option<Room> {
        if let Some(number) = self.slots[slot].claim_named(name) {
            return self.evict(slot, number);
        }
        if self.slots[slot].name != name {
            return None;
        }
        for victim in victims {
            if let Some(room) = self.slots[slot].claim_named(&victim).and_then(|number| self.evict(slot, number)) {
                self.slots[slot].release(&room, &self.rules, self.now);
            }
        }
        self.slots[slot].make_room(&self.jobs.ad(job), &self.rules, self.now)
    }

    /// A job that may still retire stays, but is its claim's last.
    fn evict(&mut self, slot: usize, number: u32) -> Option<Room> {
        let claim = self.slots[slot].claims.get_mut(&number)?;
        claim.is_closing = true;
        if claim.run.retires > self.now {
            return None;
        }
        let claim = self.stop(slot, number)?;
        self.tally.evict(&claim, self.now);
        // A job that only its slot's ad told of cannot be offered again.
        match self.jobs.batches[claim.run.job.batch].job.ad.contains("ClusterId") {
            true => self.jobs.give_back(claim.run.job),
            false => {
                self.jobs.retire(claim.run.job);
                self.tally.jobs.gone += 1;
            }
        }
        Some(claim.room)
    }

    fn stop(&mut self, slot: usize, number: u32) -> Option<Claim> {
        let claim = self.slots[slot].claims.remove(&number)?;
        self.tally.bill(&claim, self.now);
        let queue = &mut self.jobs.queues[claim.queue];
        queue.running -= 1;
        queue.running_cores -= claim.room.cores;
        Some(claim)
    }

    fn use_leftovers(&mut self, slot: usize, queue: usize, mut matched: Ad) {
        // With exact shares, the match may say that the leftovers are for nobody.
        let mut leftovers = self.slots[slot].ad.clone();
        leftovers.extend(matched.get("RestrictToAuthenticatedIdentity").cloned());
        if leftovers.boolean("RestrictToAuthenticatedIdentity") == Some(true) {
            return;
        }
        // The negotiator has counted the limits of one job only.
        matched.remove("MatchedConcurrencyLimits");
        while let Some(job) = self.take_job_for(queue, slot, None) {
            match self.slots[slot].make_room(&self.jobs.ad(job), &self.rules, self.now) {
                Some(room) => self.claim(slot, room, job, &matched),
                None => return self.jobs.give_back(job),
            }
        }
    }

    /// The queue's first job that may run in `room`, or else in what is free of the slot.
    fn take_job_for(&mut self, queue: usize, slot: usize, room: Option<&Room>) -> Option<JobId> {
        let (slot, context) = (&self.slots[slot], At(self.now));
        let (ad, amounts) = room.map_or_else(|| (&slot.ad, slot.free()), |room| (&room.ad, room.amounts.clone()));
        let limits = ad.string("ConcurrencyLimits").unwrap_or_default();
        let least_rank = ad.evaluate("CurrentRank", None, &context).as_number();
        let accepts =
            |my: &Ad, target: &Ad| my.evaluate("Requirements", Some(target), &context).as_bool() == Some(true);
        self.jobs.take_first(queue, |job| {
            let own_limits = job.evaluate("ConcurrencyLimits", Some(ad), &context);
            let rank = ad.evaluate("Rank", Some(job), &context).as_number();
            accepts(job, ad)
                && accepts(ad, job)
                && rank.zip(least_rank).is_none_or(|(rank, least)| rank >= least)
                && own_limits.as_str().unwrap_or_default().eq_ignore_ascii_case(&limits)
                && slot.portion(job, ad, &amounts, &self.rules, self.now).is_some()
        })
    }

    fn claim(&mut self, slot: usize, mut room: Room, job: JobId, matched: &Ad) {
        let submitter = self.jobs.queues[self.jobs.batches[job.batch].queue].submitter.as_ref();
        let schedd = submitter.and_then(|submitter| submitter.schedd_name.as_deref());
        ads::claim(&mut room.ad, matched, schedd, &self.rules, self.now);
        self.start(slot, room, job, self.now);
    }

    fn start(&mut self, slot: usize, mut room: Room, job: JobId, claimed_since: i64) {
        let (ad, batch) = (self.jobs.ad(job), &self.jobs.batches[job.batch]);
        ads::activate(&mut room.ad, &ad, &self.jobs.queues[batch.queue].charged, &self.rules, self.now);
        self.tally.start(batch, job, self.now);
        let run_time = self.run_time(job, &room.ad).unwrap_or(self.rules.run_time);
        self.run(slot, room, job, (self.now, self.now + run_time), claimed_since);
    }

    /// What the job's ad says.
    pub(super) fn run_time(&self, job: JobId, slot: &Ad) -> Option<i64> {
        let context = Seeded::new(self.now, job.batch, job.index);
        seconds(&self.jobs.ad(job), "SimulatedRunTime", Some(slot), &context).map(|seconds| seconds.max(1))
    }

    /// Has a job run from `start` to `end` under a claim.
    pub(super) fn run(&mut self, slot: usize, mut room: Room, job: JobId, (start, end): (i64, i64), since: i64) {
        let (ad, context) = (self.jobs.ad(job), At(self.now));
        let granted = seconds(&room.ad, "MaxJobRetirementTime", Some(&ad), &context).unwrap_or(0);
        let wanted = seconds(&ad, "MaxJobRetirementTime", Some(&room.ad), &context).unwrap_or(granted);
        let run = Run { job: JobId { has_run: true, ..job }, start, end, retires: start + granted.min(wanted) };
        ads::set_clocks(&mut room.ad, &run, since);
        let queue = self.jobs.batches[job.batch].queue;
        self.jobs.queues[queue].running += 1;
        self.jobs.queues[queue].running_cores += room.cores;
        self.schedule(end, Event::Finish { slot, claim: room.number });
        self.slots[slot].occupy(Claim { room, queue, since, is_closing: false, run, served: None });
    }

    pub(super) fn finish(&mut self, slot: usize, number: u32) {
        // The job that this event was for may have been evicted.
        let is_due = self.slots[slot].claims.get(&number).is_some_and(|claim| claim.run.end == self.now);
        let Some(claim) = is_due.then(|| self.stop(slot, number)).flatten() else { return };
        self.tally.jobs.finished += 1;
        self.jobs.retire(claim.run.job);
        let goes_on = !claim.is_closing && self.now < self.rules.end && self.rules.may_reuse(self.now - claim.since);
        match goes_on.then(|| self.take_job_for(claim.queue, slot, Some(&claim.room))).flatten() {
            Some(job) => self.start(slot, claim.room, job, claim.since),
            None => self.slots[slot].release(&claim.room, &self.rules, self.now),
        }
    }
}
