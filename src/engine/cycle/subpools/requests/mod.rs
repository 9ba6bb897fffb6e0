//! The requests of a cycle with several subpools. They are fetched once and answered once, however many subpools try them.
//!
//! In between, the lists stand in for the schedds. A turn is offered only the requests that may fit its subpool, with the
//! jobs that other subpools have left.

mod list;

use std::cell::LazyCell;
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::time::Duration;

use classad::{At, Attribute};

use crate::cycle::record::Offered;
use crate::cycle::state::CycleState;
use crate::cycle::{Clock, Delivery, Queue, ScheddFailed, Schedds, inject};
use crate::fairshare::QueueId;
use crate::matching::{Environment, UNKNOWABLE};
use crate::pool::{IdVec, JobId, Match, Rejection, Request, SubmitterId, SubpoolId};
use list::{HeldRequest, RequestList};

/// Which requests the turns are offered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Offer {
    /// Those that fit several subpools, and prefer this one.
    FirstChoices(SubpoolId),
    /// All that may fit this one.
    All(SubpoolId),
}

impl Offer {
    pub fn subpool(self) -> SubpoolId {
        let (Self::FirstChoices(subpool) | Self::All(subpool)) = self;
        subpool
    }
}

/// Where a request is: the place of its list among the submitter's, and its own in that.
#[derive(Debug, Clone, Copy)]
struct Place {
    list: usize,
    request: usize,
}

pub struct RequestLists<'a> {
    /// Under `USE_GLOBAL_JOB_PRIOS` a submitter has one for each priority, highest first.
    lists: IdVec<SubmitterId, Vec<RequestList<'a>>>,
    /// Whose schedd's failure a turn has told of.
    is_failure_told: IdVec<SubmitterId, bool>,
    offer: Offer,
    submitter: SubmitterId,
    /// The further requests of the turn under way, and the one that it has.
    offered: VecDeque<Place>,
    current: Option<Place>,
}

impl<'a> RequestLists<'a> {
    /// Asks all schedds for their requests.
    pub fn gather(state: &mut CycleState<'a>, schedds: &mut dyn Schedds, clock: &dyn Clock) -> Self {
        let pool = state.pool;
        let mut lists: IdVec<SubmitterId, Vec<RequestList<'a>>> = IdVec::new();
        for submitter in &pool.submitters {
            let by_priority = state.settings.fairshare.global_job_priorities;
            let ranges = job_priorities(by_priority.then(|| submitter.job_priorities(&At(state.now))).flatten());
            let takes_turns = submitter.idle_jobs > 0 && submitter.schedd_name.is_some();
            lists.push(ranges.into_iter().filter(|_| takes_turns).map(|it| RequestList::new(submitter, it)).collect());
        }
        read(lists.iter_mut().flatten().collect(), state, schedds, clock);
        Self {
            is_failure_told: lists.iter().map(|_| false).collect(),
            lists,
            offer: Offer::All(SubpoolId::FIRST),
            submitter: SubmitterId::from(0),
            offered: VecDeque::new(),
            current: None,
        }
    }

    /// Sets what the next turns are offered, and tells whether that is anything.
    pub fn set_offer(&mut self, offer: Offer) -> bool {
        self.offer = offer;
        let whole_queue = |submitter| QueueId { submitter, job_priorities: None };
        self.lists.keys().any(|submitter| self.has_news(whole_queue(submitter), true))
    }

    /// Before a spin, asks again for the queues whose schedds held jobs back, if the subpool has slots for more.
    pub fn top_up(
        &mut self,
        queues: &[QueueId],
        state: &mut CycleState<'a>,
        schedds: &mut dyn Schedds,
        clock: &dyn Clock,
    ) {
        let mut is_in_spin: IdVec<SubmitterId, bool> = self.lists.iter().map(|_| false).collect();
        for queue in queues {
            is_in_spin[queue.submitter] = true;
        }
        let in_spin = self.lists.iter_mut().zip(is_in_spin).filter(|(_, is_in_spin)| *is_in_spin);
        let mut short: Vec<&mut RequestList<'a>> = in_spin.flat_map(|(lists, _)| lists).collect();
        let slots = LazyCell::new(|| i64::try_from(state.matcher.free_slots_left()).unwrap_or(i64::MAX));
        short.retain(|list| list.could_grow() && list.jobs_left() < *slots);
        if short.is_empty() {
            return;
        }
        for list in &mut short {
            list.send(&[], schedds);
        }
        read(short, state, schedds, clock);
    }

    fn places(&self, queue: QueueId, has_share: bool) -> impl Iterator<Item = Place> {
        let is_in_range = move |list: &RequestList<'_>| match (queue.job_priorities, &list.queue.job_priorities) {
            (Some(wanted), Some(own)) => (wanted.least..=wanted.most).contains(own.start()),
            _ => true,
        };
        let lists = self.lists[queue.submitter].iter().enumerate().filter(move |(_, list)| is_in_range(list));
        lists.flat_map(move |(number, list)| {
            let is_offered = move |place: &usize| {
                let held = &list.requests[*place];
                held.jobs_left() > 0 && list.autoclusters[held.autocluster].is_for(self.offer, has_share)
            };
            (0..list.requests.len()).filter(is_offered).map(move |request| Place { list: number, request })
        })
    }

    /// Whether the submitter's schedd has failed.
    pub fn has_failed(&self, submitter: SubmitterId) -> bool {
        self.lists[submitter].iter().any(|list| list.has_failed)
    }

    /// Whether a turn for this queue has a request to try, or a failure to tell of.
    pub fn has_news(&self, queue: QueueId, has_share: bool) -> bool {
        match self.has_failed(queue.submitter) {
            true => !self.is_failure_told[queue.submitter] && matches!(self.offer, Offer::All(_)),
            false => self.places(queue, has_share).next().is_some(),
        }
    }

    /// Chooses the requests for the turn that is about to begin.
    pub fn prepare_turn(&mut self, queue: QueueId, has_share: bool) {
        self.submitter = queue.submitter;
        self.offered = self.places(queue, has_share).collect();
    }

    /// Sends every schedd its matches, and the rejections that all of so many `subpools` agree in. Gives their number.
    pub fn answer(&mut self, subpools: usize, schedds: &mut dyn Schedds) -> usize {
        let mut count = 0;
        for list in self.lists.iter_mut().flatten() {
            let rejections = list.rejections(subpools);
            count += rejections.len();
            list.send(&rejections, schedds);
        }
        count
    }

    /// What each submitter's schedd offered last, and what became of that.
    pub fn offered(&self, subpools: usize) -> IdVec<SubmitterId, Offered> {
        let sum = |lists: &Vec<RequestList<'_>>| {
            let mut offered = Offered::default();
            for held in lists.iter().flat_map(|list| &list.requests) {
                let Request { cluster, proc, count, .. } = held.request;
                offered.jobs = offered.jobs.saturating_add(count);
                offered.matched += i64::from(held.matched);
                let first_idle = JobId { cluster, proc: proc.saturating_add(held.matched.into()) };
                offered.first_unmatched = offered.first_unmatched.or((held.jobs_left() > 0).then_some(first_idle));
            }
            let counts = |held: &&HeldRequest| held.jobs_left() > 0 || offered.first_unmatched.is_none();
            for list in lists {
                for held in list.requests.iter().filter(counts) {
                    match &list.autoclusters[held.autocluster].prospects {
                        Some(prospects) => offered.subpools.extend(&prospects.subpools),
                        None => offered.subpools.extend((0..subpools).map(SubpoolId::from)),
                    }
                }
            }
            offered
        };
        self.lists.iter().map(sum).collect()
    }

    fn note_answer(&mut self, answer: Result<&Match, &Rejection>) -> Result<(), ScheddFailed> {
        let place = self.current.ok_or(ScheddFailed)?;
        let list = &mut self.lists[self.submitter][place.list];
        let autocluster = list.requests[place.request].autocluster;
        list.autoclusters[autocluster].note_answer(self.offer.subpool(), answer.err());
        if let Ok(made) = answer {
            list.note_match(place.request, made);
        }
        Ok(())
    }
}

/// One range for each priority, highest first; or one list for all jobs.
fn job_priorities(priorities: Option<Vec<i32>>) -> Vec<Option<RangeInclusive<i32>>> {
    let Some(mut priorities) = priorities else { return vec![None] };
    priorities.sort_unstable_by(|a, b| b.cmp(a));
    priorities.dedup();
    priorities.into_iter().map(|priority| Some(priority..=priority)).collect()
}

/// Has the schedds fill these lists, and works out where their requests may fit.
fn read(
    mut lists: Vec<&mut RequestList<'_>>,
    state: &mut CycleState<'_>,
    schedds: &mut dyn Schedds,
    clock: &dyn Clock,
) {
    schedds.prefetch(&lists.iter().map(|list| list.queue.clone()).collect::<Vec<_>>());
    let limits = state.settings.time_limits;
    for list in &mut lists {
        let deadline: Duration = limits.cycle.min(clock.elapsed() + limits.turn);
        list.read(schedds, &|| clock.elapsed() < deadline);
        for held in &list.requests {
            state.widening.note_request(&held.request);
        }
    }
    if state.widening.is_due() {
        state.widening.widen(&mut state.matcher, schedds, state.pool, state.settings);
    }
    state.apply_policy_actions();
    if state.settings.policies.need_every_attempt() {
        return;
    }
    let unknown: Vec<Attribute> =
        inject::FOR_REQUESTS.iter().map(|name| Attribute::new(*name, UNKNOWABLE.clone())).collect();
    for list in lists {
        for held in &list.requests {
            let prospects = &mut list.autoclusters[held.autocluster].prospects;
            if prospects.is_none() {
                let cx = &Environment::new(state.now, &state.settings.expressions, None).for_attempt();
                let mut ad = held.request.ad.clone();
                ad.extend(unknown.iter().cloned());
                let prepared = state.matcher.prepare_unfolded(list.queue.submitter.into(), ad, cx);
                // Evaluations that were cut off prove nothing, so such a request is tried everywhere.
                *prospects = Some(state.matcher.prospects(&prepared, cx)).filter(|_| !cx.is_out_of_steps());
            }
        }
    }
}

impl Schedds for RequestLists<'_> {
    fn begin_cycle(&mut self, _: &str) {}

    fn prefetch(&mut self, _: &[Queue<'_>]) {}

    fn begin_turn(&mut self, _: &Queue<'_>) -> Result<(), ScheddFailed> {
        self.is_failure_told[self.submitter] = self.has_failed(self.submitter);
        if self.is_failure_told[self.submitter] { Err(ScheddFailed) } else { Ok(()) }
    }

    fn next_request(&mut self) -> Result<Option<Request>, ScheddFailed> {
        self.current = self.offered.pop_front();
        Ok(self.current.map(|place| {
            let held = &self.lists[self.submitter][place.list].requests[place.request];
            Request { count: held.jobs_left(), ..held.request.clone() }
        }))
    }

    fn earlier_matches(&self) -> u32 {
        self.current.map_or(0, |place| self.lists[self.submitter][place.list].requests[place.request].matched)
    }

    fn send_match(&mut self, _: &Request, made: &Match) -> Result<Delivery, ScheddFailed> {
        self.note_answer(Ok(made)).map(|()| Delivery::Sent)
    }

    fn send_rejection(&mut self, _: &Request, rejection: &Rejection) -> Result<(), ScheddFailed> {
        self.note_answer(Err(rejection))
    }

    fn end_turn(&mut self) {
        self.current = None;
    }
}
