//! The requests of a cycle with several subpools. They are fetched once and answered once, however many subpools try them.
//!
//! In between, the lists stand in for the schedds. A turn is offered only the requests that may fit its subpool, with the
//! jobs that other subpools have left.

mod list;
mod preferences;
mod reading;

use std::cell::LazyCell;
use std::collections::VecDeque;
use std::ops::RangeInclusive;

use classad::At;

use crate::cycle::record::Offered;
use crate::cycle::state::CycleState;
use crate::cycle::{Clock, Delivery, Queue, ScheddFailed, Schedds};
use crate::fairshare::QueueId;
use crate::matching::Preference;
use crate::pool::{GroupId, IdVec, JobId, Match, Rejection, Request, SubmitterId, SubpoolId};
use list::{HeldRequest, RequestList};
use preferences::Offering;
use reading::read;

/// Which requests the turns are offered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Offer {
    /// Those that may fit this.
    pub subpool: SubpoolId,
    /// Less those that prefer a subpool which has yet to try them.
    pub may_withhold: bool,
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
            offer: Offer { subpool: SubpoolId::FIRST, may_withhold: false },
            submitter: SubmitterId::from(0),
            offered: VecDeque::new(),
            current: None,
        }
    }

    /// Sets what the next turns are offered.
    pub fn set_offer(&mut self, offer: Offer) {
        self.offer = offer;
    }

    /// Every submitter's jobs.
    pub fn queues(&self) -> impl Iterator<Item = QueueId> + use<> {
        self.lists.keys().map(|submitter| QueueId { submitter, job_priorities: None })
    }

    /// Whether any of the queue's requests is withheld from the subpool.
    pub fn withholds(&self, queue: QueueId) -> bool {
        self.offer.may_withhold && self.offerings(queue, true).any(|(_, offering)| offering == Offering::Withheld)
    }

    /// Whether the subpool is offered a request of the queue that it has not tried.
    pub fn has_untried(&self, queue: QueueId) -> bool {
        self.places(queue, true).any(|(_, offering)| offering == Offering::First)
    }

    /// Whether any of the queue's requests may fit the subpool. One that fits none counts if `counts_unfit`.
    pub fn may_fit(&self, queue: QueueId, counts_unfit: bool) -> bool {
        let mut autoclusters = self.lists[queue.submitter].iter().flat_map(|list| &list.autoclusters);
        autoclusters.any(|each| {
            let mut prospects = each.prospects().peekable();
            prospects.peek().is_none() && counts_unfit || prospects.any(|it| it.subpool == self.offer.subpool)
        })
    }

    /// Notes that the subpool has been shared out. If that `was_provisional`, the stage of autoregroup is still to come.
    pub fn note_shared_out(&mut self, state: &CycleState<'_>, was_provisional: bool) {
        let has_free_slots = LazyCell::new(|| state.matcher.free_slots().next().is_some());
        let tree = &state.subpool_settings.fairshare.groups;
        let is_regrouped = |group: GroupId| group == GroupId::ROOT || tree.get(group).autoregroup;
        for list in self.lists.iter_mut().flatten() {
            let has_turn_to_come =
                was_provisional && tree.autoregroup() && is_regrouped(tree.group_of(&list.queue.submitter.name));
            list.note_shared_out(self.offer, has_turn_to_come, &|| *has_free_slots);
        }
    }

    /// For each of so many `subpools`, how far down the waiting requests put it among those yet to try them.
    pub fn preferences_ahead(&self, subpools: usize) -> IdVec<SubpoolId, usize> {
        let mut sums: IdVec<SubpoolId, usize> = vec![0; subpools].into();
        for list in self.lists.iter().flatten() {
            let waiting = list.requests.iter().filter(|held| held.jobs_left() > 0 || list.could_grow());
            for preferences in waiting.filter_map(|held| list.autoclusters[held.autocluster].preferences.as_ref()) {
                for (subpool, ahead) in preferences.preferences_ahead() {
                    sums[subpool] += ahead;
                }
            }
        }
        sums
    }

    /// Before a spin, asks again for the queues whose schedds held jobs back, if the subpool has slots for more.
    pub fn top_up(
        &mut self,
        queues: &[QueueId],
        state: &mut CycleState<'a>,
        schedds: &mut dyn Schedds,
        clock: &dyn Clock,
    ) {
        let mut could_grow: IdVec<SubmitterId, bool> = self.lists.iter().map(|_| false).collect();
        for queue in queues {
            could_grow[queue.submitter] = self.lists[queue.submitter].iter().any(RequestList::could_grow);
        }
        if !could_grow.contains(&true) {
            return;
        }
        let slots = state.matcher.room_for_matches();
        let waiting = queues.iter().filter(|queue| self.may_fit(**queue, false)).count() as i64;
        let growing = self.lists.iter_mut().zip(could_grow).filter(|(_, could_grow)| *could_grow);
        let mut short: Vec<&mut RequestList<'a>> = growing.flat_map(|(lists, _)| lists).collect();
        short.retain(|list| list.could_grow() && list.is_short(slots, waiting));
        if short.is_empty() {
            return;
        }
        for list in &mut short {
            list.send(&[], schedds);
        }
        read(short, state, schedds, clock);
    }

    /// The requests that a turn is offered. Those behind one that is withheld would take the share that it may need.
    fn places(&self, queue: QueueId, has_share: bool) -> impl Iterator<Item = (Place, Offering)> {
        self.offerings(queue, has_share).take_while(|(_, offering)| *offering != Offering::Withheld)
    }

    /// The queue's requests that have jobs left, and may fit the subpool.
    fn offerings(&self, queue: QueueId, has_share: bool) -> impl Iterator<Item = (Place, Offering)> {
        let is_in_range = move |list: &RequestList<'_>| match (queue.job_priorities, &list.queue.job_priorities) {
            (Some(wanted), Some(own)) => (wanted.least..=wanted.most).contains(own.start()),
            _ => true,
        };
        let lists = self.lists[queue.submitter].iter().enumerate().filter(move |(_, list)| is_in_range(list));
        lists.flat_map(move |(number, list)| {
            let waiting = list.requests.iter().enumerate().filter(|(_, held)| held.jobs_left() > 0);
            waiting.filter_map(move |(request, held)| {
                let offering = list.autoclusters[held.autocluster].offering(self.offer, has_share);
                (offering != Offering::No).then_some((Place { list: number, request }, offering))
            })
        })
    }

    /// Whether the submitter's schedd has failed.
    pub fn has_failed(&self, submitter: SubmitterId) -> bool {
        self.lists[submitter].iter().any(|list| list.has_failed)
    }

    /// Whether a turn for this queue has a request to try, or a failure to tell of.
    pub fn has_news(&self, queue: QueueId, has_share: bool) -> bool {
        match self.has_failed(queue.submitter) {
            true => !self.is_failure_told[queue.submitter],
            false => self.places(queue, has_share).next().is_some(),
        }
    }

    /// Chooses the requests for the turn that is about to begin.
    pub fn prepare_turn(&mut self, queue: QueueId, has_share: bool) {
        self.submitter = queue.submitter;
        self.offered = self.places(queue, has_share).map(|(place, _)| place).collect();
    }

    /// Sends every schedd its matches, and the rejections that all subpools agree in. Gives their number.
    pub fn answer(&mut self, schedds: &mut dyn Schedds) -> usize {
        let mut count = 0;
        for list in self.lists.iter_mut().flatten() {
            let rejections = list.rejections();
            count += rejections.len();
            list.send(&rejections, schedds);
        }
        count
    }

    /// What each submitter's schedd offered last, and what became of that.
    pub fn offered(&self) -> IdVec<SubmitterId, Offered> {
        let sum = |lists: &Vec<RequestList<'_>>| {
            let mut offered = Offered::default();
            for (list, held) in lists.iter().flat_map(|list| list.requests.iter().map(move |held| (list, held))) {
                let Request { cluster, proc, count, .. } = held.request;
                offered.jobs = offered.jobs.saturating_add(count);
                offered.matched += i64::from(held.matched);
                let first_idle = JobId { cluster, proc: proc.saturating_add(held.matched.into()) };
                let is_refused = held.jobs_left() > 0 && list.autoclusters[held.autocluster].is_refused_anywhere();
                offered.first_refused = offered.first_refused.or(is_refused.then_some(first_idle));
            }
            let counts = |held: &&HeldRequest| held.jobs_left() > 0 || offered.matched >= offered.jobs;
            for list in lists {
                for held in list.requests.iter().filter(counts) {
                    offered.subpools.extend(list.autoclusters[held.autocluster].subpools());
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
        list.autoclusters[autocluster].note_answer(self.offer.subpool, answer.err());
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

    fn passes_over(&mut self, chosen: Preference) -> bool {
        let Some(place) = self.current.filter(|_| self.offer.may_withhold) else { return false };
        let list = &mut self.lists[self.submitter][place.list];
        let preferences = &mut list.autoclusters[list.requests[place.request].autocluster].preferences;
        preferences.as_mut().is_some_and(|preferences| preferences.pass_over(self.offer.subpool, chosen))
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
