//! From a recorded cycle to the model for one job's forecast.

use classad::{Ad, At};
use foldhash::{HashMap, HashSet};

use super::model::{
    Account, AccountIndex, LimitIndex, Machine, MachineIndex, Model, Queued, QueuedIndex, RunningJob, Weight, Window,
};
use super::runs::Runs;
use super::subpools::SuitingSubpools;
use super::{timed, whole_slots};
use crate::claims::ClaimSize;
use crate::cycle::{DecisionId, Record};
use crate::explain::job::Attempts;
use crate::explain::standings::{ReplayedAttempt, Standings, is_draining};
use crate::explain::summary::bounded;
use crate::explain::{JobId, Standing, idle_jobs};
use crate::fairshare::Stop;
use crate::matching::LimitCounts;
use crate::plan::{JobSize, Timeline, TimelineJob, Timelines};
use crate::pool::attributes::{job_ad, slot_ad};
use crate::pool::{IdVec, Resources, RestrictionKind, SlotId, SlotMap, SlotRestriction, Submitter, SubmitterId, Wait};

/// Whether a rejected request was refused room that is free is looked for on so many slots.
const MOST_FREE_SLOTS: usize = 200;

/// The job in question.
pub(super) struct Subject<'a> {
    pub id: JobId,
    pub attempt: ReplayedAttempt<'a>,
    /// Of the slots that are not dynamic.
    pub standings: &'a Standings,
    pub submitter: &'a Submitter,
    pub attempts: &'a Attempts,
    pub jobs_ahead: Option<i64>,
    pub earliest: i64,
}

struct Builder<'a> {
    record: &'a Record,
    subject: &'a Subject<'a>,
    subpools: SuitingSubpools<'a>,
    runs: Runs<'a>,
    model: Model,
    machines: HashMap<SlotId, MachineIndex>,
    accounts: HashMap<String, AccountIndex>,
    /// The names of the concurrency limits that are counted.
    limits: IdVec<LimitIndex, String>,
}

/// Idle jobs of one autocluster, with the last decision on them.
struct Unserved {
    decision: DecisionId,
    jobs: i64,
}

pub(super) fn model(subject: &Subject<'_>) -> Model {
    let record = subject.attempt.replay.record;
    let now = record.start;
    let all = Timelines::new(&record.pool, &record.run_times);
    let timelines: SlotMap<Timeline> = whole_slots(record).map(|id| (id, all.of(id, &At(now)))).collect();
    let running = timelines.values().flat_map(|timeline| &timeline.jobs);
    let ages = running.map(|job| (job.submitter.as_str(), job_size(size_of(&job.resources)), age(job, now)));
    let limits = counted_limits(subject);
    let maxima = &record.settings.matching.limit_maxima;
    let subpools = SuitingSubpools::of(record, subject.standings);
    let mut builder = Builder {
        record,
        subject,
        runs: Runs::new(&record.run_times, ages),
        model: Model {
            now,
            half_life: subpools.accounts().settings().half_life.max(1.0),
            machines: IdVec::new(),
            running: Vec::new(),
            machines_in_use: HashSet::default(),
            accounts: IdVec::new(),
            groups: subpools.groups(),
            queued: IdVec::new(),
            room_in_limits: limits.iter().map(|name| maxima.of(name)).collect(),
            job: QueuedIndex::from(0),
            earliest: subject.earliest,
            reserves_at: reserves_at(subject),
        },
        machines: HashMap::default(),
        accounts: HashMap::default(),
        limits,
        subpools,
    };
    let mut windows = timed::windows(record);
    for (id, standing) in &subject.standings.of_slots {
        let windows = windows.remove(record.pool.slot(*id).name()).unwrap_or_default();
        builder.add_machine(*id, &timelines[id], *standing, windows);
    }
    let unused = builder.unused_room();
    builder.add_matches();
    builder.add_queues(&unused);
    builder.model
}

impl Builder<'_> {
    fn account(&mut self, name: &str) -> AccountIndex {
        if let Some(known) = self.accounts.get(name) {
            return *known;
        }
        let accounts = self.subpools.accounts();
        let index = self.model.accounts.push_and_get_key(Account {
            group: accounts.settings().groups.group_of(name),
            priority: accounts.priority(name),
            factor: accounts.factor(name),
            ceiling: self.subpools.ceiling(name),
            usage: 0.0,
            queue: Vec::new(),
        });
        self.accounts.insert(name.to_owned(), index);
        index
    }

    /// The first counted limit in a job's list, with the amount that it takes.
    fn limit_in(&self, list: &str) -> Option<(LimitIndex, f64)> {
        let counted = |(name, amount): (String, f64)| Some((self.limits.position(|each| *each == name)?, amount));
        amounts_in(list).filter_map(counted).min_by_key(|(limit, _)| *limit)
    }

    fn add_machine(&mut self, id: SlotId, timeline: &Timeline, standing: Standing, windows: Vec<Window>) {
        let record = self.record;
        let now = record.start;
        let listed = &record.pool.slots[&id];
        let slot = &*listed.slot;
        let is_owned = slot_ad::STATE.string(slot.ad(), &At(now)).is_some_and(|state| state == "Owner");
        let suits_job_from = match standing {
            Standing::NotYet if self.subject.earliest > now => Some(now),
            Standing::Restricted(RestrictionKind::Timed) => windows.iter().map(|window| window.end).min(),
            Standing::Restricted(RestrictionKind::Reserved) | Standing::Taken | Standing::Pending => Some(now),
            Standing::Candidate | Standing::SubmitterLimit | Standing::ConcurrencyLimit => Some(now),
            _ if standing.is_busy() => Some(i64::MAX),
            _ => None,
        };
        let is_elsewhere = !self.subpools.contains(listed.subpool);
        let is_closed = is_elsewhere
            || slot.is_offline()
            || is_draining(self.subject.attempt.replay, id)
            || is_owned && suits_job_from.is_none()
            || standing == Standing::Withheld
            || listed.is_pending && !slot.is_partitionable() && !slot.is_in_use();
        let mut free = size_of(&timeline.free);
        if timeline.free.amount(slot_ad::MEMORY.name()).is_none() {
            free.memory = f64::MAX;
        }
        let machine = self.model.machines.next_key();
        let mut whole = ClaimSize { weight: if slot.is_in_use() { 0.0 } else { listed.weight }, ..free };
        for job in &timeline.jobs {
            let held = job.slot.map(|id| &record.pool.slots[&id]);
            let size = size_of(&job.resources);
            let size = ClaimSize { weight: held.map_or(size.cores, |held| held.weight), ..size };
            whole = whole.plus(size);
            let limit = held.and_then(|held| held.slot.concurrency_limits().find_map(|list| self.limit_in(&list)));
            // In a subpool that the job cannot use, another job matters only for the limit that it holds.
            if is_elsewhere && limit.is_none() {
                continue;
            }
            let size = if is_elsewhere { ClaimSize { weight: 0.0, ..size } } else { size };
            let run = self.runs.of(&job.submitter, job_size(size), job.limit, age(job, now));
            let account = self.account(&job.submitter);
            self.model.running.push(RunningJob { machine, account, size, limit, start: job.start, run });
            self.model.machines_in_use.insert((account, machine));
        }
        self.machines.insert(id, machine);
        self.model.machines.push(Machine {
            free,
            is_static: !slot.is_partitionable(),
            is_closed,
            weight: if is_elsewhere { Weight::PerCore(0.0) } else { Weight::of(whole) },
            jobs: 0,
            suits_job_from,
            reserved_for: None,
            windows,
        });
    }

    /// What is free on some of the slots that the cycle has neither matched nor kept back.
    fn unused_room(&self) -> Vec<ClaimSize> {
        let record = self.record;
        let matched: HashSet<SlotId> = record.decisions.iter().filter_map(|each| each.outcome.slot()).collect();
        let unused = whole_slots(record).filter(|id| !matched.contains(id) && !record.pool.slots[id].is_pending);
        let machines = unused.map(|id| &self.model.machines[self.machines[&id]]);
        machines.filter(|machine| machine.takes_jobs()).map(|machine| machine.free).take(MOST_FREE_SLOTS).collect()
    }

    /// The slots' ads do not show the cycle's own matches yet.
    fn add_matches(&mut self) {
        let record = self.record;
        for decision in &record.decisions {
            let Some(matched) = decision.outcome.matched().filter(|matched| matched.was_free) else { continue };
            let Some(&machine) = self.machines.get(&matched.slot) else { continue };
            let ad = record.requests[decision.request].ad.as_ref().map(|ad| ad.unpack()).unwrap_or_default();
            let Queued { account, size, limit, run, .. } =
                self.like(record.name_of(record.submitter_of(decision.request)), &ad);
            for _ in 0..matched.jobs.max(1) {
                let size = self.model.machines[machine].take(size);
                self.model.running.push(RunningJob { machine, account, size, limit, start: record.start, run });
            }
        }
    }

    /// One job with this ad.
    fn like(&mut self, submitter: &str, job: &Ad) -> Queued {
        let cx = &At(self.record.start);
        let run_times = &self.record.run_times;
        let asked = JobSize::asked(job, cx);
        let memory = job_ad::REQUEST_MEMORY.number(job, cx).filter(|memory| *memory > 0.0).unwrap_or(0.0);
        let run = self.runs.of(submitter, asked, run_times.limit(job, cx), 0);
        Queued {
            account: self.account(submitter),
            count: 1,
            size: ClaimSize { cores: asked.cores.into(), memory, gpus: asked.gpus.into(), weight: 0.0 },
            run,
            longest_run: run_times.of_job(submitter, job, cx).map_or(run.likely, |run_time| run_time.seconds),
            limit: job_ad::CONCURRENCY_LIMITS.string(job, cx).and_then(|list| self.limit_in(&list)),
            is_choosy: false,
            holds_reservation: false,
            seat: timed::seat_for(self.record, job),
        }
    }

    fn enqueue(&mut self, queued: Queued) -> QueuedIndex {
        let index = self.model.queued.push_and_get_key(queued);
        self.model.accounts[queued.account].queue.push(index);
        index
    }

    fn add_queues(&mut self, unused: &[ClaimSize]) {
        let record = self.record;
        let mut unserved: IdVec<SubmitterId, Vec<Unserved>> =
            record.pool.submitters.iter().map(|_| Vec::new()).collect();
        for decision in record.last_decisions() {
            let id = record.decisions[decision].request;
            let request = &record.requests[id];
            let jobs = bounded(request.count - i64::from(request.served)) + bounded(request.skipped_jobs);
            if jobs > 0 {
                unserved[record.submitter_of(id)].push(Unserved { decision, jobs });
            }
        }
        let served = record.served_by_submitter();
        let idle_jobs = idle_jobs::of_submitters(record);
        let mut own_idle = 0;
        for (id, submitter) in record.pool.submitters.iter_enumerated() {
            let seen: i64 = unserved[id].iter().map(|each| each.jobs).sum();
            let idle = (idle_jobs[id] - served[id]).max(seen);
            if Some(id) == self.subject.attempts.submitter {
                own_idle = idle;
            } else if submitter.name != self.subject.submitter.name {
                self.add_queue(id, &unserved[id], idle - seen, unused);
            }
        }
        let own = self.subject.attempts.submitter.map_or(&[][..], |id| &unserved[id]);
        self.add_own_queue(own, own_idle, unused);
    }

    /// The `unseen` jobs were in no request, and are taken to be like the last that was.
    fn add_queue(&mut self, submitter: SubmitterId, unserved: &[Unserved], unseen: i64, unused: &[ClaimSize]) {
        let mut last = None;
        for each in unserved {
            last = Some(self.add_request(each.decision, each.jobs, unused));
        }
        let has_more = self.record.last_turn(submitter).is_none_or(|turn| turn.stop != Stop::OutOfRequests);
        match last {
            Some(last) => self.model.queued[last].count += unseen,
            None if unseen > 0 && has_more => {
                let queued = self.like(self.record.name_of(submitter), &Ad::new());
                self.enqueue(Queued { count: unseen, ..queued });
            }
            None => {}
        }
    }

    fn add_request(&mut self, decision: DecisionId, count: i64, unused: &[ClaimSize]) -> QueuedIndex {
        let record = self.record;
        let decision = &record.decisions[decision];
        let request = &record.requests[decision.request];
        let name = record.name_of(record.submitter_of(decision.request));
        let queued = self.like(name, &request.ad.as_ref().map(|ad| ad.unpack()).unwrap_or_default());
        let found_no_slot = decision.outcome.rejection().is_some_and(|rejection| {
            !rejection.submitter_limit && rejection.restriction.is_none() && rejection.concurrency_limits.is_empty()
        });
        let is_choosy =
            found_no_slot && !decision.limits.rank_only && unused.iter().any(|room| room.covers(queued.size));
        let index = self.enqueue(Queued { count, is_choosy, ..queued });
        self.add_reservations(index, name, request.job);
        index
    }

    /// Adds the jobs ahead of the one in question, and then that. `idle` counts the later ones too.
    fn add_own_queue(&mut self, unserved: &[Unserved], idle: i64, unused: &[ClaimSize]) {
        let record = self.record;
        let subject = self.subject;
        let request_of = |each: &Unserved| &record.requests[record.decisions[each.decision].request];
        let is_alike = |each: &Unserved| subject.attempts.stands_for_job[record.decisions[each.decision].request];
        let as_offered = || {
            let Some(place) = unserved.iter().position(is_alike) else { return idle - 1 };
            let request = request_of(&unserved[place]);
            let first = request.job.proc.saturating_add(request.served.into());
            let within = match request.job.cluster == subject.id.cluster {
                true => bounded(subject.id.proc.saturating_sub(first)),
                false => unserved[place].jobs - 1,
            };
            unserved[..place].iter().map(|each| each.jobs).sum::<i64>() + within
        };
        let mut left = bounded(subject.jobs_ahead.unwrap_or_else(as_offered));
        let mut alike = 0;
        for each in unserved {
            let ahead = left.min(each.jobs - i64::from(is_alike(each)));
            left -= ahead;
            if is_alike(each) {
                alike += ahead;
            } else if ahead > 0 {
                self.add_request(each.decision, ahead, unused);
            }
        }
        let mut queued = self.like(&subject.submitter.name, subject.attempt.request.ad());
        if subject.standings.first(Standing::Restricted(RestrictionKind::Timed)).is_some() {
            // The policy has found it too long, and has less time left with each cycle.
            queued.longest_run = i64::MAX;
        }
        self.model.job = self.enqueue(Queued { count: alike + left + 1, ..queued });
        for each in unserved.iter().filter(|each| is_alike(each)) {
            self.add_reservations(self.model.job, &subject.submitter.name, request_of(each).job);
        }
    }

    /// Keeps the slots that are reserved for the request that begins with `job`.
    fn add_reservations(&mut self, holder: QueuedIndex, submitter: &str, job: JobId) {
        let record = self.record;
        for restriction in &record.restrictions {
            if let SlotRestriction::Reserved(reservation) = restriction
                && reservation.submitter == submitter
                && reservation.job == job.to_string()
                && let Some(slot) = whole_slots(record).find(|id| record.pool.slot(*id).name() == reservation.slot)
            {
                self.model.machines[self.machines[&slot]].reserved_for = Some(holder);
                self.model.queued[holder].holds_reservation = true;
            }
        }
    }
}

fn reserves_at(subject: &Subject<'_>) -> Option<i64> {
    let decision = &subject.attempt.replay.record.decisions[subject.attempts.rejected?];
    match decision.outcome.rejection()?.wait.as_deref()? {
        Wait::Early { due } => Some(*due),
        Wait::Queued | Wait::Reserved(_) => None,
    }
}

/// The tightest limit of the job in question, and then those that others have reached.
fn counted_limits(subject: &Subject<'_>) -> IdVec<LimitIndex, String> {
    let record = subject.attempt.replay.record;
    let list = job_ad::CONCURRENCY_LIMITS.string(subject.attempt.request.ad(), &At(record.start)).unwrap_or_default();
    let jobs = |(name, amount): &(String, f64)| record.settings.matching.limit_maxima.of(name) / amount;
    let tightest = amounts_in(&list).min_by(|a, b| jobs(a).total_cmp(&jobs(b))).map(|(name, _)| name);
    let own = subject.standings.concurrency_limit.as_ref().map(|reached| reached.name.clone()).or(tightest);
    let rejections = record.decisions.iter().filter_map(|decision| decision.outcome.rejection());
    let reached = rejections.flat_map(|rejection| &rejection.concurrency_limits).cloned();
    let names: indexmap::IndexSet<String, foldhash::fast::RandomState> = own.into_iter().chain(reached).collect();
    names.into_iter().collect()
}

fn amounts_in(list: &str) -> impl Iterator<Item = (String, f64)> {
    let mut counts = LimitCounts::default();
    counts.add(list);
    counts.into_iter()
}

fn size_of(resources: &Resources) -> ClaimSize {
    let amount = |name| resources.amount(name).filter(|amount| amount.is_finite()).map(|amount| amount.max(0.0));
    ClaimSize {
        cores: amount(slot_ad::CPUS.name()).unwrap_or(1.0),
        memory: amount(slot_ad::MEMORY.name()).unwrap_or(0.0),
        gpus: amount(slot_ad::GPUS.name()).unwrap_or(0.0),
        weight: 0.0,
    }
}

fn job_size(size: ClaimSize) -> JobSize {
    JobSize::new(size.cores, size.gpus)
}

fn age(job: &TimelineJob, now: i64) -> i64 {
    now.saturating_sub(job.start).max(0)
}
