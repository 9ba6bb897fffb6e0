//! Signs that stock saw another pool than we did: what differs between the looks before and after its cycle, and is
//! not the work of its own matches.

use classad::{Ad, At, Expr, Value};
use foldhash::{HashMap, HashSet};

use super::classify::Sides;
use super::compare::Evidence;
use super::pairing::{ComparedMatch, IdleJobs, JobKey, SubmittersAutocluster};
use crate::tools::image::PoolImage;
use engine::cycle::Record;
use engine::matching::Environment;
use engine::pool::{Slot, parent_name};

pub(super) struct Movement<'a> {
    record: &'a Record,
    before: HashMap<&'a str, &'a Slot>,
    after: HashMap<&'a str, &'a Slot>,
    /// The slots that stock matched, and whether it displaced a job there.
    matched: HashMap<&'a str, bool>,
    /// The partitionable slots whose dynamic slots changed, other than by stock's matches.
    resplit: HashSet<String>,
    /// The autoclusters that still have an idle job.
    waiting: HashSet<SubmittersAutocluster>,
    of_pool: Option<String>,
}

impl<'a> Movement<'a> {
    pub fn new(evidence: &Evidence<'a>, sides: &'a Sides, jobs: &IdleJobs<'_>) -> Self {
        let by_name =
            |look: &'a PoolImage| look.slots.iter().map(|slot| (slot.name(), &**slot)).collect::<HashMap<_, _>>();
        let before = by_name(evidence.before);
        let after = by_name(evidence.after);
        let record = &sides.record;
        let mut movement = Self {
            record,
            resplit: resplit(&before, &after, record.start),
            matched: sides.stock.iter().rev().map(|made| (made.slot.as_str(), made.preempts)).collect(),
            waiting: evidence.after.jobs.iter().filter_map(|job| jobs.autocluster(job).cloned()).collect(),
            of_pool: None,
            before,
            after,
        };
        movement.of_pool = movement
            .of_slots(evidence)
            .or_else(|| of_queues(evidence, sides, jobs))
            .or_else(|| of_accountant(evidence, record));
        movement
    }

    pub fn slot_before(&self, name: &str) -> Option<&Slot> {
        self.before.get(name).copied()
    }

    /// Any change at all that can shift the shares.
    pub fn of_pool(&self) -> Option<String> {
        self.of_pool.clone()
    }

    /// A change to this slot that matters to this job.
    pub fn of_slot(&self, name: &str, job: &Ad) -> Option<String> {
        let Some(before) = self.before.get(name) else {
            return Some(format!("{name} was not in the pool when we looked"));
        };
        let Some(after) = self.after.get(name) else { return Some(format!("{name} has left the pool")) };
        let differs = Status::of(before) != Status::of(after) || self.fitness(before, job) != self.fitness(after, job);
        let has_changed = match self.matched.get(name) {
            None => differs,
            // The match itself changes the slot, so only what a match cannot do counts.
            Some(&preempts) => {
                let was_between_states =
                    !matches!(before.ad().string("State").as_deref(), None | Some("Unclaimed" | "Claimed"));
                was_between_states && differs
                    || !before.is_partitionable() && before.is_claimed() != preempts
                    || self.resplit.contains(name) && !preempts
                    || !self.fits(before, job) && self.fits(after, job)
            }
        };
        has_changed.then(|| format!("{name} changed after we looked"))
    }

    /// A schedd also starts jobs by itself, on what is left of a partitionable slot and on claims that it holds.
    pub fn of_autocluster(&self, made: &ComparedMatch) -> Option<String> {
        let is_gone = made.autocluster.as_ref().is_some_and(|autocluster| !self.waiting.contains(autocluster));
        is_gone.then(|| "these jobs have all started or left the queue".into())
    }

    fn fits(&self, slot: &Slot, job: &Ad) -> bool {
        let cx = Environment::new(self.record.start, &self.record.settings.expressions, None);
        let holds = |my: &Ad, target: &Ad| my.evaluate("Requirements", Some(target), &cx).as_bool() == Some(true);
        holds(slot.ad(), job) && holds(job, slot.ad())
    }

    fn fitness(&self, slot: &Slot, job: &Ad) -> Fitness {
        let settings = &self.record.settings;
        let ad = slot.ad();
        let cx = Environment::new(self.record.start, &settings.expressions, None);
        let rank = |rank: &Option<Expr>| rank.as_ref().map(|rank| classad::evaluate(rank, ad, Some(job), &cx));
        Fitness {
            fits: self.fits(slot, job),
            pre_job_rank: rank(&settings.matching.pre_job_rank),
            job_rank: job.evaluate("Rank", Some(ad), &cx),
            post_job_rank: rank(&settings.matching.post_job_rank),
            slot_rank: ad.evaluate("Rank", Some(job), &cx),
        }
    }

    fn of_slots(&self, evidence: &Evidence<'_>) -> Option<String> {
        if let Some(count) = evidence.stock.slots.filter(|count| *count != evidence.before.slots.len()) {
            return Some(format!("stock fetched {count} slots, and we fetched {}", evidence.before.slots.len()));
        }
        let has_changed = |name: &&str| {
            let before = self.before.get(name);
            let after = self.after.get(name);
            let was_matched = |name: &str| self.matched.contains_key(name);
            match (was_matched(name), before) {
                (true, _) => self.of_slot(name, &Ad::new()).is_some(),
                (false, None) if parent_name(name).is_some_and(|parent| was_matched(&parent)) => false,
                _ => before.map(|slot| Status::of(slot)) != after.map(|slot| Status::of(slot)),
            }
        };
        let mut names = evidence.before.slots.iter().chain(&evidence.after.slots).map(|slot| slot.name());
        names.find(has_changed).map(|name| format!("{name} changed after we looked"))
    }
}

fn of_queues(evidence: &Evidence<'_>, sides: &Sides, jobs: &IdleJobs<'_>) -> Option<String> {
    let Evidence { before, after, .. } = evidence;
    if let Some(name) = before.unreachable_schedds.keys().chain(after.unreachable_schedds.keys()).next() {
        return Some(format!("we could not read the queue of {name}"));
    }
    let owner = |ad: &Ad, name: &str| (ad.string(name), ad.string("ScheddName"));
    let served = sides.stock.iter().filter_map(|made| sides.record.pool.submitters.get(made.submitter_id?));
    let served: HashSet<_> =
        served.map(|each| (Some(each.advertised_name.clone()), each.schedd_name.clone())).collect();
    let still_idle: HashSet<_> = after.jobs.iter().map(JobKey::of).collect();
    let has_left = |job: &&Ad| !still_idle.contains(&JobKey::of(job)) && !served.contains(&owner(job, "Submitter"));
    let job =
        after.jobs.iter().find(|job| jobs.autocluster(job).is_none()).or_else(|| before.jobs.iter().find(has_left));
    if let Some(JobKey { schedd, id }) = job.map(JobKey::of) {
        return Some(format!("job {id} of {schedd} came or went after we looked"));
    }
    // A schedd's ads follow its queue with a delay, and the shares are worked out from the ads.
    let demand = |look: &PoolImage| -> HashMap<_, _> {
        let others = look.submitters.iter().map(|each| &each.ad).filter(|ad| !served.contains(&owner(ad, "Name")));
        others.map(|ad| (owner(ad, "Name"), (ad.integer("IdleJobs"), ad.integer("RunningJobs")))).collect()
    };
    let lags = |ad: &Ad| ad.integer("IdleJobs") == Some(0) && served.contains(&owner(ad, "Name"));
    (demand(before) != demand(after) || before.submitters.iter().any(|each| lags(&each.ad)))
        .then(|| "a submitter's ad changed after we looked".into())
}

fn of_accountant(evidence: &Evidence<'_>, record: &Record) -> Option<String> {
    let settings = record.accounts.settings();
    if evidence.has_later_priorities {
        Some("stock began another cycle before we had its priorities".into())
    } else if settings.groups.in_force() && !settings.use_slot_weights {
        Some("only stock knows which group's turn it is for a left-over slot".into())
    } else {
        None
    }
}

/// The partitionable slots that lost a dynamic slot, or gained one before `start`.
fn resplit(before: &HashMap<&str, &Slot>, after: &HashMap<&str, &Slot>, start: i64) -> HashSet<String> {
    // The name of a dynamic slot that has ended goes to the next one.
    let since = |slot: &Slot| slot.ad().integer("EnteredCurrentState");
    let lost = before.iter().filter(|(name, old)| after.get(*name).is_none_or(|new| since(new) != since(old)));
    let is_early = |slot: &Slot| since(slot).is_some_and(|time| time < start);
    let gained = after.iter().filter(|(name, new)| !before.contains_key(*name) && is_early(new));
    // A parent's ad may reach the collector later than its child's.
    let children = |slot: &Slot| match slot.ad().evaluate("ChildEnteredCurrentState", None, &At(start)) {
        Value::List(times) => times.iter().filter_map(Value::as_number).collect(),
        _ => Vec::new(),
    };
    let has_shrunk = |old: &Slot, new: &Slot| {
        let old: Vec<f64> = children(old);
        let new: Vec<f64> = children(new);
        new.iter().filter(|time| old.contains(time)).count() < old.len()
    };
    let shrunk = before.iter().filter(|(name, old)| after.get(*name).is_some_and(|new| has_shrunk(old, new)));
    let parents = lost.chain(gained).filter_map(|(name, _)| parent_name(name));
    parents.chain(shrunk.map(|(name, _)| (*name).to_owned())).collect()
}

/// How well a slot suits a job. Attributes that drift, such as `Disk`, count only through this.
#[derive(PartialEq)]
struct Fitness {
    fits: bool,
    pre_job_rank: Option<Value>,
    job_rank: Value,
    post_job_rank: Option<Value>,
    slot_rank: Value,
}

/// What a slot has, and for whom.
#[derive(PartialEq)]
struct Status {
    state: Option<String>,
    /// Tells one claim from the same user's next.
    claimed_at: Option<i64>,
    occupant: Option<String>,
    cores: Option<f64>,
    memory: Option<f64>,
    is_offline: bool,
}

impl Status {
    fn of(slot: &Slot) -> Self {
        let ad = slot.ad();
        Self {
            state: ad.string("State"),
            claimed_at: ad.integer("EnteredCurrentState").filter(|_| slot.is_claimed()),
            occupant: slot.occupant(),
            cores: ad.number("Cpus"),
            memory: ad.number("Memory"),
            is_offline: slot.is_offline(),
        }
    }
}
