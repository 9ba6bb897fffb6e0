//! Playing the pool forward until one job starts, if no further job is submitted.
//!
//! This is far coarser than a cycle, so that weeks of a large pool take milliseconds. Other jobs are matched by their
//! size alone. Whenever jobs end, their room goes to the waiting submitter that holds the least for its priority.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::model::{AccountIndex, MachineIndex, Model, Queued, QueuedIndex, RunningJob};
use crate::explain::Unforeseen;
use crate::explain::holdings::TOLERANCE;
use crate::fairshare::MIN_PRIORITY;
use crate::pool::{GroupId, IdVec};

/// After so many tests of a job against a slot, the rest of the wait is extrapolated.
const MOST_STEPS: usize = 10_000_000;
/// What starting and ending a job costs, in such tests.
const STEPS_OF_A_START: usize = 30;
/// How often priorities are aged in one `PRIORITY_HALFLIFE`.
const AGEINGS_PER_HALF_LIFE: f64 = 24.0;

/// How long each job is taken to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RunsFor {
    LikelyTime,
    ItsLimit,
}

/// Those of one second happen in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// Of the job with this place in [`Forecast::jobs`].
    End(usize),
    /// Something that kept jobs off free room is over.
    Opening,
    /// The job in question is due a reservation.
    Reserve,
}

struct Forecast {
    model: Model,
    runs_for: RunsFor,
    now: i64,
    jobs: Vec<RunningJob>,
    events: BinaryHeap<Reverse<(i64, Event)>>,
    /// The accounts that have idle jobs, by [`Self::rank`].
    order: BTreeSet<(u64, AccountIndex)>,
    /// By what a member's usage is multiplied, so that groups share by their quotas.
    group_scales: IdVec<GroupId, f64>,
    aged_at: i64,
    /// Machines that had room for the job while a limit or the clock stopped it.
    with_room: Vec<MachineIndex>,
    steps: usize,
    ends: usize,
    guessed_ends: usize,
}

/// When the model's job starts, in Unix seconds.
pub(super) fn start_time(model: &Model, runs_for: RunsFor) -> Result<i64, Unforeseen> {
    let mut forecast = Forecast::new(model.clone(), runs_for);
    let time = forecast.play(model.own_jobs())?;
    let may_be_guessed = if runs_for == RunsFor::ItsLimit { 0 } else { forecast.ends / 2 };
    if forecast.guessed_ends > may_be_guessed { Err(Unforeseen::RunTimes) } else { Ok(time) }
}

impl Forecast {
    fn new(mut model: Model, runs_for: RunsFor) -> Self {
        let running = std::mem::take(&mut model.running);
        let windows = model.machines.iter().flat_map(|machine| &machine.windows);
        let openings: BTreeSet<i64> = windows.map(|window| window.end).chain([model.now, model.earliest]).collect();
        let mut forecast = Self {
            runs_for,
            now: model.now,
            jobs: Vec::new(),
            events: openings.into_iter().map(|time| Reverse((time, Event::Opening))).collect(),
            order: BTreeSet::new(),
            group_scales: IdVec::new(),
            aged_at: model.now,
            with_room: Vec::new(),
            steps: 0,
            ends: 0,
            guessed_ends: 0,
            model,
        };
        for job in running {
            forecast.run(job);
        }
        forecast.events.extend(forecast.model.reserves_at.map(|time| Reverse((time, Event::Reserve))));
        forecast.steps = 0;
        forecast.age_priorities();
        forecast
    }

    /// `own_jobs` is how many jobs of its submitter are in the model, itself included.
    fn play(&mut self, own_jobs: i64) -> Result<i64, Unforeseen> {
        while let Some(&Reverse((time, _))) = self.events.peek() {
            self.now = self.now.max(time);
            if (self.now - self.aged_at) as f64 >= self.model.half_life / AGEINGS_PER_HALF_LIFE {
                self.age_priorities();
            }
            for machine in self.take_events() {
                self.fill(machine);
                if self.has_started() {
                    return Ok(self.now);
                }
                if self.has_room(self.model.job, machine) {
                    self.with_room.push(machine);
                }
            }
            while self.is_allowed(self.model.job)
                && let Some(machine) = self.with_room.pop()
            {
                self.fill(machine);
            }
            if self.has_started() {
                return Ok(self.now);
            }
            if self.steps > MOST_STEPS {
                return self.extrapolated(own_jobs);
            }
        }
        Err(Unforeseen::NoRoomInSight)
    }

    fn has_started(&self) -> bool {
        self.model.queued[self.model.job].count == 0
    }

    /// Supposes that its submitter's jobs go on starting at the rate so far.
    fn extrapolated(&self, own_jobs: i64) -> Result<i64, Unforeseen> {
        let started = own_jobs - self.model.own_jobs();
        let elapsed = self.now - self.model.now;
        if started == 0 || elapsed == 0 {
            return Err(Unforeseen::NoRoomInSight);
        }
        Ok(self.model.now.saturating_add((elapsed as f64 * own_jobs as f64 / started as f64) as i64))
    }

    /// Lets all happen that is due, and gives the machines on which jobs may now start.
    fn take_events(&mut self) -> Vec<MachineIndex> {
        let mut changed = Vec::new();
        while let Some(&Reverse((time, event))) = self.events.peek()
            && time <= self.now
        {
            self.events.pop();
            match event {
                Event::End(job) => changed.push(self.end(self.jobs[job])),
                Event::Opening => changed.extend(self.model.machines.keys()),
                Event::Reserve => self.reserve(),
            }
        }
        self.steps += changed.len();
        changed.sort_unstable();
        changed.dedup();
        changed
    }

    /// Keeps the machine that first has room for the job in question.
    fn reserve(&mut self) {
        let Model { machines, queued, job, .. } = &mut self.model;
        let mut free: IdVec<MachineIndex, _> = machines.iter().map(|machine| machine.free).collect();
        let mut to_come: Vec<(i64, Event)> = self.events.iter().map(|Reverse(each)| *each).collect();
        to_come.sort_unstable();
        self.steps += to_come.len();
        for (_, event) in to_come {
            let Event::End(ended) = event else { continue };
            let RunningJob { machine: index, size, .. } = self.jobs[ended];
            free[index] = free[index].plus(size);
            let machine = &mut machines[index];
            let is_open = !machine.is_closed && machine.reserved_for.is_none_or(|it| !queued[it].holds_reservation);
            if is_open && machine.suits_job_from.is_some() && free[index].covers(queued[*job].size) {
                machine.reserved_for = Some(*job);
                queued[*job].holds_reservation = true;
                return;
            }
        }
    }

    fn end(&mut self, job: RunningJob) -> MachineIndex {
        self.ends += 1;
        self.guessed_ends += usize::from(match self.runs_for {
            RunsFor::LikelyTime => job.run.is_guess,
            RunsFor::ItsLimit => job.run.limit.is_none(),
        });
        let machine = &mut self.model.machines[job.machine];
        machine.free = machine.free.plus(job.size);
        machine.jobs -= 1;
        machine.suits_job_from = machine.suits_job_from.map(|_| self.now);
        if let Some((limit, amount)) = job.limit {
            self.model.room_in_limits[limit] += amount;
        }
        self.charge(job.account, -job.size.weight);
        job.machine
    }

    /// Starts jobs on the machine until none fits.
    fn fill(&mut self, machine: MachineIndex) {
        while self.model.machines[machine].takes_jobs() && !self.has_started() {
            let mut in_order = self.order.iter().flat_map(|(_, account)| &self.model.accounts[*account].queue);
            let mut steps = 0;
            let next = in_order.find(|queued| {
                steps += 1;
                self.has_room(**queued, machine) && self.is_allowed(**queued)
            });
            let next = next.copied();
            self.steps += steps;
            match next {
                Some(queued) => self.start(queued, machine),
                None => return,
            }
        }
    }

    fn has_room(&self, index: QueuedIndex, on: MachineIndex) -> bool {
        let queued = &self.model.queued[index];
        let machine = &self.model.machines[on];
        let is_the_job = index == self.model.job;
        let fits = if is_the_job {
            machine.suits_job_from.is_some_and(|time| time <= self.now)
                && (machine.jobs == 0 || machine.free.covers(queued.size))
        } else {
            machine.free.covers(queued.size)
                && (!queued.is_choosy || self.model.machines_in_use.contains(&(queued.account, on)))
        };
        let is_kept_for = |holder: QueuedIndex| holder != index && self.model.queued[holder].holds_reservation;
        let ends_by = self.now.saturating_add(queued.longest_run);
        let mut windows = machine.windows.iter().filter(|window| !queued.has_seat_in(window));
        fits && machine.takes_jobs()
            && !machine.reserved_for.is_some_and(is_kept_for)
            && windows.all(|window| {
                self.now >= window.end || ends_by <= window.start || machine.free.covers(queued.size.plus(window.kept))
            })
    }

    /// Whether the clock, ceilings, quotas and concurrency limits let one of these jobs start.
    fn is_allowed(&self, index: QueuedIndex) -> bool {
        let queued = &self.model.queued[index];
        let account = &self.model.accounts[queued.account];
        let is_below = |usage: f64, most: f64| usage + TOLERANCE < most;
        queued.count > 0
            && (index != self.model.job || self.now >= self.model.earliest)
            && queued.limit.is_none_or(|(limit, amount)| self.model.room_in_limits[limit] + TOLERANCE >= amount)
            && is_below(account.usage, account.ceiling)
            && self.model.groups.get(account.group).is_none_or(|group| is_below(group.usage, group.most))
    }

    fn start(&mut self, index: QueuedIndex, on: MachineIndex) {
        let queued = &mut self.model.queued[index];
        queued.count -= 1;
        queued.holds_reservation = false;
        let queued = *queued;
        if queued.count == 0 {
            self.model.accounts[queued.account].queue.retain(|each| *each != index);
        }
        let Queued { account, limit, run, .. } = queued;
        let size = self.model.machines[on].take(queued.size);
        for window in self.model.machines[on].windows.iter_mut().filter(|window| queued.has_seat_in(window)) {
            window.kept = window.kept.plus(size.times(-1.0));
        }
        self.run(RunningJob { machine: on, account, size, limit, start: self.now, run });
    }

    /// Takes in a job whose room is no longer free.
    fn run(&mut self, job: RunningJob) {
        let seconds = job.run.limit.filter(|_| self.runs_for == RunsFor::ItsLimit).unwrap_or(job.run.likely);
        let end = job.start.saturating_add(seconds).max(self.now.saturating_add(1));
        self.events.push(Reverse((end, Event::End(self.jobs.len()))));
        self.jobs.push(job);
        self.model.machines[job.machine].jobs += 1;
        if let Some((limit, amount)) = job.limit {
            self.model.room_in_limits[limit] -= amount;
        }
        self.steps += STEPS_OF_A_START;
        self.charge(job.account, job.size.weight);
    }

    fn charge(&mut self, index: AccountIndex, weight: f64) {
        let was_waiting = self.order.remove(&(self.rank(index), index));
        let account = &mut self.model.accounts[index];
        account.usage += weight;
        if let Some(group) = self.model.groups.get_mut(account.group) {
            group.usage += weight;
        }
        if was_waiting && !account.queue.is_empty() {
            self.order.insert((self.rank(index), index));
        }
    }

    /// The least is served first. Numbers above zero are in the order of their bits.
    fn rank(&self, index: AccountIndex) -> u64 {
        let account = &self.model.accounts[index];
        let scale = self.group_scales.get(account.group).copied().unwrap_or(1.0);
        ((account.usage + 1.0) * account.priority * scale).to_bits()
    }

    /// Moves each priority toward what its account holds now, and puts the accounts in order again.
    fn age_priorities(&mut self) {
        let kept = 0.5f64.powf((self.now - self.aged_at) as f64 / self.model.half_life);
        self.aged_at = self.now;
        self.group_scales = self.model.groups.iter().map(|_| 0.0).collect();
        for account in self.model.accounts.iter_mut().filter(|account| !account.queue.is_empty()) {
            let aged = account.priority * kept + account.factor * account.usage * (1.0 - kept);
            account.priority = aged.max(account.factor * MIN_PRIORITY);
            if let Some(group) = self.model.groups.get(account.group) {
                self.group_scales[account.group] += 1.0 / (account.priority * group.quota.max(TOLERANCE));
            }
        }
        let waiting = self.model.accounts.keys().filter(|index| !self.model.accounts[*index].queue.is_empty());
        self.order = waiting.map(|index| (self.rank(index), index)).collect();
        self.steps += self.model.accounts.len();
    }
}
