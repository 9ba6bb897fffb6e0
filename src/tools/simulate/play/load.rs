//! From a pool's ads to the model at the start.

use std::collections::BinaryHeap;
use std::sync::Mutex;

use classad::{Ad, At};
use foldhash::HashMap;
use tracing::warn;

use super::jobs::{JobId, Jobs};
use super::power::Power;
use super::rules::{Rules, seconds};
use super::slot::{self, Directory, ModelSlot, Room};
use super::tally::Tally;
use super::{Script, World, ads};
use crate::config;
use crate::tools::simulate::job::{self, Job};
use crate::tools::simulate::{Error, Pool, slots, submitters};
use engine::cycle::Negotiator;
use engine::pool::Slot;

/// A slot that is busy at the start.
struct Busy {
    slot: usize,
    room: Room,
    charged: String,
}

pub(super) fn world(pool: Pool, script: Script) -> Result<World, Error> {
    let Pool { config, slots, submitters, jobs, accountant, now, .. } = pool;
    let (settings, context) = (config::cycle::read(&config)?, At(now));
    let rules = Rules::read(&config, &settings, script, now)?;
    let (slots, directory, busy) = arrange(slots::parse(slots)?, &rules);
    let (running, idle): (Vec<Job>, Vec<Job>) =
        job::read(jobs, &config, &context)?.into_iter().partition(|job| job.is_running);
    let running = jobs_on(&busy, running, &idle);
    idle.iter().for_each(warn_of_bad_times);
    let all: Vec<Job> = running.into_iter().chain(idle).collect();
    let (submitters, queues) = submitters::read(submitters, all.clone(), &config, &context)?;
    let mut jobs = Jobs::new(submitters, &queues);
    all.into_iter().for_each(|job| _ = jobs.add(job, now));
    let mut world = World {
        now,
        tally: Tally::new(&rules, jobs.queues.len()),
        power: Power::new(&slots, &rules),
        rules,
        settings,
        negotiator: Negotiator::default(),
        accountant: Mutex::new(accountant),
        slots,
        directory,
        jobs,
        events: BinaryHeap::new(),
        changed_at: now,
    };
    (busy.len()..world.jobs.batches.len()).for_each(|batch| world.arrive(batch));
    busy.into_iter().enumerate().for_each(|(batch, busy)| world.resume(busy, batch));
    Ok(world)
}

/// Puts each dynamic slot under its parent. One whose parent is missing is taken for a static slot.
fn arrange(read: Vec<Slot>, rules: &Rules) -> (Vec<ModelSlot>, Directory, Vec<Busy>) {
    let mut parents = Directory::default();
    read.iter().filter(|slot| slot.is_partitionable()).for_each(|slot| parents.add(slot, 0));
    let parent_in = |directory: &Directory, slot: &Slot| {
        let is_dynamic = !slot.is_partitionable() && slot.ad().boolean("DynamicSlot") == Some(true);
        directory.find(&ads::parent_name(slot.name()).filter(|_| is_dynamic)?, slot.startd_address())
    };
    let (dynamic, whole): (Vec<&Slot>, Vec<&Slot>) = read.iter().partition(|slot| parent_in(&parents, slot).is_some());
    let (mut slots, mut directory, mut busy) = (Vec::new(), Directory::default(), Vec::new());
    for (position, slot) in whole.into_iter().enumerate() {
        let model = ModelSlot::new(slot, rules);
        let room = Room { number: 0, ad: slot.ad().clone(), amounts: Vec::new(), cores: model.cores };
        busy.extend(payer(slot).map(|charged| Busy { slot: position, room, charged }));
        directory.add(slot, position);
        slots.push(model);
    }
    let mut children = vec![0_u32; slots.len()];
    for slot in dynamic {
        let Some(position) = parent_in(&directory, slot) else { continue };
        children[position] += 1;
        let room = slots[position].adopt(slot, rules.start);
        match payer(slot) {
            Some(charged) => busy.push(Busy { slot: position, room, charged }),
            None => slots[position].release(&room, rules, rules.start),
        }
    }
    let lacks_some = |(slot, found): &(&ModelSlot, u32)| slot.ad.integer("NumDynamicSlots") > Some((*found).into());
    let lacking: Vec<_> = slots.iter().zip(children).filter(lacks_some).collect();
    if let Some((first, _)) = lacking.first() {
        let (count, name) = (lacking.len(), &first.name);
        warn!(
            "{count} partitionable slots, such as {name:?}, have dynamic slots without ads; those cores are left out"
        );
    }
    (slots, directory, busy)
}

impl ModelSlot {
    /// Counts a dynamic slot's assets as the slot's own.
    fn adopt(&mut self, child: &Slot, now: i64) -> Room {
        let ad = child.ad().clone();
        ads::pool_devices(self, &ad);
        let amounts = self.assets.iter().map(|(asset, _)| slot::amount(&ad, asset, now).unwrap_or(0)).collect();
        let number = child.name().split('@').next().and_then(|local| local.rsplit_once('_')?.1.parse().ok());
        let cores = slot::cores(&ad, now);
        self.cores += cores;
        Room { number: number.unwrap_or(0), ad, amounts, cores }
    }
}

/// Who is charged for the slot, if a job is on it.
fn payer(slot: &Slot) -> Option<String> {
    let has_job = slot.is_claimed() && slot.ad().string("Activity").as_deref() != Some("Idle");
    slot.charged_to().filter(|_| has_job && !slot.is_partitionable()).map(str::to_owned)
}

/// The job on each busy slot: the one whose `RemoteHost` names it, or else a stand-in.
fn jobs_on(busy: &[Busy], running: Vec<Job>, idle: &[Job]) -> Vec<Job> {
    let mut by_host: HashMap<String, Job> =
        running.into_iter().filter_map(|job| Some((job.ad.string("RemoteHost")?, job))).collect();
    let schedds: HashMap<&str, &Option<String>> =
        idle.iter().map(|job| (job.submitter.as_str(), &job.schedd)).collect();
    let job_on = |Busy { room, charged, .. }: &Busy| match room.ad.string("Name").and_then(|name| by_host.remove(&name))
    {
        Some(job) => Job { count: 1, ..job },
        None => {
            let mut ad: Ad = room.ad.get("SimulatedRunTime").into_iter().cloned().collect();
            ad.set("RequestCpus", room.cores);
            let schedd = room.ad.string("RemoteScheddName").or_else(|| (*schedds.get(charged.as_str())?).clone());
            Job {
                ad,
                submitter: charged.clone(),
                schedd,
                cluster: 0,
                proc: 0,
                count: 1,
                is_running: true,
                is_hidden: false,
            }
        }
    };
    busy.iter().map(job_on).collect()
}

/// A formula may need a slot to give a number, so only constants are judged.
fn warn_of_bad_times(job: &Job) {
    for name in ["QDate", "SimulatedRunTime", "SimulatedArrivalInterval"] {
        if job.ad.get(name).is_some_and(|attribute| attribute.is_constant()) && job.ad.number(name).is_none() {
            warn!("job {}: its {name} is not a number of seconds, and is ignored", job.id());
        }
    }
}

impl World {
    /// Lets a job that runs at the start go on.
    fn resume(&mut self, Busy { slot, mut room, .. }: Busy, batch: usize) {
        let (job, now) = (JobId { batch, index: 0, has_run: true }, self.now);
        let time = |name| seconds(&room.ad, name, None, &At(now)).map(|time| time.min(now));
        let since = time("EnteredCurrentState");
        let start = time("JobStart").or(since).unwrap_or(now);
        // Without the remainder, all jobs that are older than the usual run time would end at once.
        let usual = self.rules.run_time;
        let end = self.run_time(job, &room.ad).map_or(now + usual - (now - start) % usual, |seconds| start + seconds);
        while self.slots[slot].claims.contains_key(&room.number) {
            room.number = room.number.wrapping_add(1);
        }
        self.tally.jobs.running_at_start += 1;
        self.run(slot, room, job, (start, end.max(now + 1)), since.unwrap_or(start));
    }
}
