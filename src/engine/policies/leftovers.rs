//! `NEGOTIATOR_PREFER_ONLINE`'s count of the jobs that need no further machine woken.
//!
//! A partitionable slot without a consumption policy leaves the list after one match, however much room it has left.
//! The schedd or the next cycle fills those leftovers, so jobs that fit in them wake nothing.

use classad::{Ad, Attribute, Context};
use foldhash::{HashMap, HashSet};

use super::policy::{Actions, AttemptView, CycleEnd, CycleStart, Deferral, Policy};
use crate::fairshare::{Entitlement, Notes};
use crate::pool::stored_ad::StoredAd;
use crate::pool::{Autocluster, CyclePool, Outcome, Resources, SlotId, SubmitterId, TurnLimits};

/// How many seconds a submitter waits for room that others keep getting first, before machines are woken for it.
const LONGEST_WAIT: i64 = 300;

/// The jobs of one autocluster that have been given room, but stay idle and so are offered again in each spin.
struct JobsWithRoom {
    jobs: i64,
    /// Those that have not come up again in this turn.
    unseen: i64,
    /// The slot that got the last of them.
    slot: SlotId,
}

/// What is left of a matched partitionable slot.
struct Leftover {
    slot: SlotId,
    ad: Ad,
    resources: Resources,
    /// Who got the match, if the slot is awake.
    taken_by: Option<SubmitterId>,
}

#[derive(Default)]
pub(super) struct Leftovers {
    leftovers: Vec<Leftover>,
    /// Since when each submitter had been waiting for others' leftovers before this cycle.
    earlier: Notes,
    /// The same as this cycle finds it.
    waiting: Notes,
    /// The submitters that got an awake slot.
    served: HashSet<SubmitterId>,
    with_room: HashMap<SubmitterId, HashMap<Autocluster, JobsWithRoom>>,
}

impl Policy for Leftovers {
    fn begin_cycle(&mut self, notes: Notes, start: &CycleStart<'_>, _: &mut Actions) {
        self.earlier = notes;
        // These will be back on the list in a second or two, which is sooner than any machine wakes.
        for (slot, each) in start.pool.listed().filter(|(_, each)| each.is_pending && each.slot.is_partitionable()) {
            let ad = each.slot.ad().clone();
            self.leftovers.push(Leftover { slot, resources: Resources::of_slot(&ad, start.cx), ad, taken_by: None });
        }
    }

    fn begin_turn(&mut self, entitlement: &Entitlement) {
        if let Some(own) = self.with_room.get_mut(&entitlement.queue.submitter) {
            for with_room in own.values_mut() {
                with_room.unseen = with_room.jobs;
            }
        }
    }

    fn defer(&mut self, attempt: &AttemptView<'_>, jobs: i64) -> Option<Deferral> {
        let with_room = self.with_room.get_mut(&attempt.submitter).and_then(|own| own.get_mut(&autocluster(attempt)));
        if let Some(with_room) = with_room.filter(|with_room| with_room.unseen > 0) {
            let jobs = jobs.min(with_room.unseen);
            with_room.unseen -= jobs;
            return Some(Deferral { slot: with_room.slot, jobs });
        }
        let deferral = self.find_room(attempt, jobs)?;
        self.leftovers.retain(|leftover| !leftover.resources.is_used_up());
        self.note_room_for(attempt, deferral);
        Some(deferral)
    }

    fn hear(&mut self, outcome: &Outcome, attempt: &AttemptView<'_>, _: &mut Actions) {
        let Some(matched) = outcome.matched() else { return };
        let slot = matched.slot;
        let jobs = matched.jobs.into();
        let is_awake = !attempt.pool.slot(slot).is_offline();
        if is_awake {
            self.served.insert(attempt.submitter);
        } else {
            self.note_room_for(attempt, Deferral { slot, jobs });
        }
        if let Some(ad) = attempt.matcher.slot(slot).and_then(|listed| listed.sent_ad()) {
            let resources = Resources::of_slot(ad, attempt.cx);
            let mut leftover =
                Leftover { slot, ad: ad.clone(), resources, taken_by: is_awake.then_some(attempt.submitter) };
            if leftover.take_jobs(attempt.prepared.ad(), jobs, attempt.cx) > 0 && !leftover.resources.is_used_up() {
                self.leftovers.push(leftover);
            }
        }
    }

    fn end_cycle(&mut self, pool: &CyclePool) -> CycleEnd {
        for served in &self.served {
            self.waiting.remove(&pool.submitters[*served].name);
        }
        CycleEnd { notes: std::mem::take(&mut self.waiting), ..CycleEnd::default() }
    }
}

impl Leftovers {
    /// Puts as many as `jobs` in the first leftover that has room for any.
    fn find_room(&mut self, attempt: &AttemptView<'_>, jobs: i64) -> Option<Deferral> {
        let AttemptView { prepared, matcher, cx, .. } = *attempt;
        let name = &attempt.pool.submitters[attempt.submitter].name;
        let now = cx.now();
        let since = self.earlier.get(name).and_then(|note| note.stored_integer("Since")).unwrap_or(now).min(now);
        for leftover in &mut self.leftovers {
            if !matcher.would_pass(leftover.slot, leftover.ad.clone(), prepared, &TurnLimits::UNLIMITED, cx) {
                continue;
            }
            if leftover.taken_by.is_some_and(|other| other != attempt.submitter) {
                self.waiting.insert(name.clone(), Ad::from_iter([Attribute::new("Since", since)]));
                if now.saturating_sub(since) >= LONGEST_WAIT {
                    continue;
                }
            }
            let jobs = leftover.take_jobs(prepared.ad(), jobs, cx);
            if jobs > 0 {
                return Some(Deferral { slot: leftover.slot, jobs });
            }
        }
        None
    }

    fn note_room_for(&mut self, attempt: &AttemptView<'_>, deferral: Deferral) {
        let own = self.with_room.entry(attempt.submitter).or_default();
        let with_room =
            own.entry(autocluster(attempt)).or_insert(JobsWithRoom { jobs: 0, unseen: 0, slot: deferral.slot });
        with_room.jobs = with_room.jobs.saturating_add(deferral.jobs);
        with_room.slot = deferral.slot;
    }
}

impl Leftover {
    /// Takes out as many as `most` such jobs, and tells how many there was room for.
    fn take_jobs(&mut self, job: &Ad, most: i64, cx: &dyn Context) -> i64 {
        let each = Resources::asked(job, &self.ad, cx);
        let jobs = self.resources.room_for(&each, job, cx).min(most);
        if jobs > 0 {
            self.resources = std::mem::take(&mut self.resources).after(jobs, &each, job, cx);
            self.resources.write_to(&mut self.ad);
        }
        jobs
    }
}

fn autocluster(attempt: &AttemptView<'_>) -> Autocluster {
    Autocluster::of(attempt.request.autocluster, attempt.request.job())
}
