//! What is learnt of run times from one cycle to the next: the limits of running jobs, and who has overstayed.

use std::sync::Arc;

use classad::{Context, Name};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::offers::{Offer, Offers, OneJobMatch};
use super::run_times::{GRACE, HIGH_PERCENTILE, KnownJob, Overstay, RunTimeSettings, RunTimes};
use super::samples::{self, AllSamples, FinishedJob, JobSize};
use crate::claims::{ClaimChanges, ClaimWatch, Ending, GlobalJob};
use crate::fairshare::Accountant;
use crate::policies::AttemptView;
use crate::pool::stored_ad::{from_note, to_note};
use crate::pool::{CyclePool, Outcome};

/// The kinds of its notes in the accountant's file.
const JOB_NOTES: &str = "JobLimit";
const OVERSTAY_NOTES: &str = "Overstay";
/// A job whose slot has left the pool is remembered for this many seconds, since a collector may have restarted.
const KEPT_UNSEEN: i64 = 1200;
/// After an overstay, run times are multiplied by at least the first and at most the second.
const LEAST_STRETCH: f64 = 2.0;
const MOST_STRETCH: f64 = 10.0;
/// What is added to a run time halves in this many seconds, and is dropped when it is below a twentieth.
const STRETCH_HALF_LIFE: f64 = 86_400.0;
const NEGLIGIBLE_STRETCH: f64 = 1.05;

#[derive(Debug, Clone, Copy)]
struct TrackedJob {
    known: KnownJob,
    last_seen: i64,
}

/// A submitter's worst overstay of late.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Distrust {
    stretch: f64,
    since: i64,
}

/// The source of each cycle's [`RunTimes`].
#[derive(Debug, Default)]
pub(crate) struct RunTimeTracker {
    samples: Arc<AllSamples>,
    /// By the names of submitter and schedd.
    offers: HashMap<(String, String), Offers>,
    /// By the slot's name, which outlasts our restart.
    jobs: HashMap<String, TrackedJob>,
    /// By submitter.
    distrust: HashMap<String, Distrust>,
    has_read_notes: bool,
    current: Arc<RunTimes>,
    /// It learns nothing, and gives every cycle `current`.
    is_fixed: bool,
}

impl Distrust {
    fn stretch_at(self, now: i64) -> f64 {
        let half_lives = now.saturating_sub(self.since).max(0) as f64 / STRETCH_HALF_LIFE;
        1.0 + (self.stretch.min(MOST_STRETCH) - 1.0) * 0.5f64.powf(half_lives)
    }
}

impl RunTimeTracker {
    /// For further cycles on a recorded pool, which are to know what that cycle did.
    pub fn fixed(known: &Arc<RunTimes>) -> Self {
        Self { current: Arc::clone(known), is_fixed: true, ..Self::default() }
    }

    /// Takes in jobs that have ended, oldest first.
    pub fn learn(&mut self, jobs: impl IntoIterator<Item = FinishedJob>) {
        for job in jobs {
            Arc::make_mut(&mut self.samples).add(&job);
        }
    }

    /// Takes in the jobs that this cycle has found ended. One that was evicted would have run for longer.
    pub fn learn_from(&mut self, changes: &ClaimChanges) {
        for ended in changes.ended_jobs.iter().filter(|ended| ended.ending == Ending::Left) {
            let claim = &ended.what.claim;
            let job = FinishedJob {
                submitter: claim.submitter.to_string(),
                size: JobSize::new(claim.size.cores, claim.size.gpus),
                seconds: ended.end.saturating_sub(ended.what.start),
                limit: self.jobs.get(&*claim.slot_name).and_then(|tracked| tracked.known.limit),
            };
            self.learn([job]);
        }
    }

    /// What this cycle knows. `settings` is `None` while nothing plans ahead, and running jobs are then not looked at.
    pub fn begin_cycle(
        &mut self,
        pool: &CyclePool,
        claims: &ClaimWatch,
        settings: Option<&RunTimeSettings>,
        accountant: &mut Accountant,
        cx: &dyn Context,
    ) -> Arc<RunTimes> {
        if self.is_fixed {
            return Arc::clone(&self.current);
        }
        let now = cx.now();
        if !std::mem::replace(&mut self.has_read_notes, true) {
            self.read_notes(accountant, now);
        }
        let mut run_times = RunTimes { samples: Arc::clone(&self.samples), ..RunTimes::default() };
        if let Some(settings) = settings {
            run_times.limit.clone_from(&settings.limit);
            self.follow_jobs(pool, claims, &settings.attributes(), &mut run_times, accountant, cx);
        }
        self.forget_what_is_old(settings.is_none(), accountant, now);
        run_times.stretches = self.distrust.iter().map(|(name, each)| (name.clone(), each.stretch_at(now))).collect();
        self.current = Arc::new(run_times);
        Arc::clone(&self.current)
    }

    /// Remembers a request's limit, and a match that is for one job.
    pub fn hear(&mut self, outcome: &Outcome, attempt: &AttemptView<'_>) {
        if !self.current.has_limits() {
            return;
        }
        let AttemptView { request, prepared, cx, .. } = *attempt;
        let submitter = &attempt.pool.submitters[attempt.submitter];
        let offer = Offer {
            first: request.job(),
            count: request.count,
            size: JobSize::asked(prepared.ad(), cx),
            limit: self.current.limit(prepared.ad(), cx),
            time: cx.now(),
        };
        let offers =
            self.offers.entry((submitter.name.clone(), submitter.schedd_name.clone().unwrap_or_default())).or_default();
        offers.add(offer);
        if let Some(listed) = outcome.matched().and_then(|matched| attempt.matcher.slot(matched.slot))
            && !listed.mark().kept.is_empty()
        {
            let in_time = listed.mark().kept.iter().filter(|kept| kept.is_left_in_time(prepared.run_time(), cx.now()));
            let admitted_for = in_time.map(|kept| kept.from.saturating_sub(cx.now())).min();
            offers.add_match(listed.slot().name(), OneJobMatch { offer, admitted_for });
        }
    }

    fn read_notes(&mut self, accountant: &Accountant, now: i64) {
        for (slot, note) in accountant.notes(JOB_NOTES) {
            self.jobs.extend(from_note(&note).map(|known| (slot, TrackedJob { known, last_seen: now })));
        }
        for (submitter, note) in accountant.notes(OVERSTAY_NOTES) {
            self.distrust.extend(from_note(&note).map(|distrust| (submitter, distrust)));
        }
    }

    /// `attributes` are those that a limit is made of.
    fn follow_jobs(
        &mut self,
        pool: &CyclePool,
        claims: &ClaimWatch,
        attributes: &[Name],
        run_times: &mut RunTimes,
        accountant: &mut Accountant,
        cx: &dyn Context,
    ) {
        let now = cx.now();
        let mut ages: HashMap<(&str, JobSize), Vec<i64>> = HashMap::default();
        for (id, each) in pool.slots.iter().filter(|(_, each)| each.slot.is_in_use()) {
            let slot = &*each.slot;
            let Some(submitter) = slot.charged_to() else { continue };
            let Some(started) = claims.job_on(*id) else { continue };
            let Some(GlobalJob { schedd, id: job, .. }) = &started.job else { continue };
            let job = *job;
            let start = started.start;
            let size = JobSize::of_slot(slot);
            let before = self.jobs.get(slot.name()).map(|tracked| tracked.known);
            let mut known = before
                .filter(|known| known.job == job && known.start.abs_diff(start) < GRACE.unsigned_abs())
                .unwrap_or_else(|| {
                    // The slot has the attributes if they are among the site's `STARTD_JOB_ATTRS`.
                    let has_attributes = attributes.iter().any(|name| slot.ad().contains(name));
                    let advertised = run_times.limit(slot.ad(), cx).filter(|_| has_attributes);
                    let new = KnownJob {
                        job,
                        start,
                        limit: advertised,
                        expected: advertised,
                        is_last_on_claim: false,
                        has_overstayed: false,
                    };
                    match self.offers.get_mut(&(submitter.to_owned(), schedd.to_string())) {
                        Some(offers) => with_what_was_offered(new, offers, slot.name(), size),
                        None => new,
                    }
                });
            if let Some(expected) = known.expected.filter(|it| now.saturating_sub(start) > it.saturating_add(GRACE)) {
                let overstay = Overstay { job, submitter: submitter.into(), slot: slot.name().into(), start, expected };
                if !std::mem::replace(&mut known.has_overstayed, true) {
                    tracing::warn!("WARNING: {overstay} That submitter's run times now count as longer.");
                }
                self.distrust(&overstay, accountant, now);
                run_times.overstays.push(overstay);
            }
            if known.limit.is_none() && !known.is_last_on_claim {
                if before.is_some_and(|before| before != known) {
                    accountant.remove_note(JOB_NOTES, slot.name());
                }
            } else if before != Some(known) {
                accountant.set_note(JOB_NOTES, slot.name(), &to_note(&known));
            }
            let tracked = TrackedJob { known, last_seen: now };
            match self.jobs.get_mut(slot.name()) {
                Some(earlier) => *earlier = tracked,
                None => _ = self.jobs.insert(slot.name().to_owned(), tracked),
            }
            run_times.running.insert(*id, known);
            ages.entry((submitter, size)).or_default().push(now.saturating_sub(start));
        }
        for ((submitter, size), mut ages) in ages {
            ages.sort_unstable();
            let sizes = run_times.running_for.entry(submitter.to_owned()).or_default();
            sizes.extend(samples::percentile(&ages, HIGH_PERCENTILE).map(|age| (size, age)));
        }
    }

    fn distrust(&mut self, overstay: &Overstay, accountant: &mut Accountant, now: i64) {
        let Overstay { submitter, start, expected, .. } = overstay;
        // In whole steps, so that the note is not written again in each cycle.
        let stretch =
            (now.saturating_sub(*start) as f64 / (*expected).max(1) as f64).ceil().clamp(LEAST_STRETCH, MOST_STRETCH);
        if self.distrust.get(submitter).is_none_or(|earlier| earlier.stretch_at(now) <= stretch - 0.5) {
            let distrust = Distrust { stretch, since: now };
            accountant.set_note(OVERSTAY_NOTES, submitter, &to_note(&distrust));
            self.distrust.insert(submitter.to_owned(), distrust);
        }
    }

    fn forget_what_is_old(&mut self, forgets_all: bool, accountant: &mut Accountant, now: i64) {
        self.offers.retain(|_, offers| !forgets_all && offers.expire(now));
        for (slot, _) in self.jobs.extract_if(|_, job| forgets_all || now.saturating_sub(job.last_seen) > KEPT_UNSEEN) {
            accountant.remove_note(JOB_NOTES, &slot);
        }
        let is_over = |distrust: &Distrust| forgets_all || distrust.stretch_at(now) < NEGLIGIBLE_STRETCH;
        for (submitter, _) in self.distrust.extract_if(|_, distrust| is_over(distrust)) {
            accountant.remove_note(OVERSTAY_NOTES, &submitter);
        }
    }
}

/// Completes what a slot's ad says of a job that is seen for the first time.
fn with_what_was_offered(new: KnownJob, offers: &mut Offers, slot: &str, size: JobSize) -> KnownJob {
    if let Some(OneJobMatch { offer, admitted_for }) = offers.take_match(slot, new.job, size, new.start) {
        KnownJob { limit: offer.limit, expected: offer.limit.or(admitted_for), is_last_on_claim: true, ..new }
    } else if new.limit.is_some() {
        new
    } else if let Some(offer) = offers.of_job(new.job) {
        // A request's later jobs may be of other clusters, so only its first is certain.
        KnownJob { limit: offer.limit, expected: offer.limit.filter(|_| offer.first == new.job), ..new }
    } else {
        KnownJob { limit: offers.longest_limit(size), ..new }
    }
}
