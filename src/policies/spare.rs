//! `NEGOTIATOR_PREFER_ONLINE`'s count of the jobs that need no further machine woken.
//!
//! A partitionable slot without a consumption policy leaves the list after one match, however much room it has left.
//! The schedd or the next cycle fills that room, so jobs that fit in it wake nothing.

use classad::Ad;
use foldhash::HashMap;

use super::Attempted;
use crate::matching::{Budget, room};
use crate::pool::{Match, Request};

/// Jobs that are left for a later cycle, since there will be room for them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Deferral {
    /// The slot with that room, by its place on the list.
    pub place: usize,
    /// At least 1.
    pub jobs: i64,
}

/// An autocluster, or a job that has none.
type Alike = Result<i64, (i64, i64)>;

/// The jobs of one autocluster that have been given room, but stay idle and so are offered again in each spin.
#[derive(Default)]
struct Provided {
    jobs: i64,
    /// Those that have not come up again in this turn.
    unseen: i64,
    place: usize,
}

#[derive(Default)]
pub(super) struct Spare {
    /// The matched partitionable slots by place, less what has been counted against them.
    slots: Vec<(usize, Ad)>,
    provided: HashMap<usize, HashMap<Alike, Provided>>,
    submitter: usize,
}

impl Spare {
    pub fn begin_turn(&mut self, submitter: usize) {
        self.submitter = submitter;
        let own = self.provided.get_mut(&submitter).into_iter().flat_map(|own| own.values_mut());
        own.for_each(|provided| provided.unseen = provided.jobs);
    }

    pub fn defer(&mut self, attempted: Attempted<'_>, jobs: i64) -> Option<Deferral> {
        let Attempted { request, bid, matcher, cx, .. } = attempted;
        let provided = self.provided(request);
        if provided.unseen > 0 {
            let jobs = jobs.min(provided.unseen);
            provided.unseen -= jobs;
            return Some(Deferral { place: provided.place, jobs });
        }
        let deferral = self.slots.iter_mut().find_map(|(place, slot)| {
            let suits = matcher.would_pass(*place, slot.clone(), bid, &Budget::UNLIMITED, cx);
            let jobs = if suits { room::fill(slot, bid.ad(), jobs, cx) } else { 0 };
            (jobs > 0).then_some(Deferral { place: *place, jobs })
        })?;
        self.slots.retain(|(_, slot)| has_cores(slot));
        self.provide(request, deferral);
        Some(deferral)
    }

    pub fn matched(&mut self, attempted: Attempted<'_>, place: usize, made: &Match, jobs: i64) {
        if made.slot.is_offline() {
            self.provide(attempted.request, Deferral { place, jobs });
        }
        if made.slot.is_partitionable() && attempted.matcher.listed(place).is_none() {
            let mut slot = made.ad.clone();
            if room::fill(&mut slot, attempted.bid.ad(), jobs, attempted.cx) > 0 && has_cores(&slot) {
                self.slots.push((place, slot));
            }
        }
    }

    fn provide(&mut self, request: &Request, Deferral { place, jobs }: Deferral) {
        let provided = self.provided(request);
        (provided.jobs, provided.place) = (provided.jobs.saturating_add(jobs), place);
    }

    fn provided(&mut self, request: &Request) -> &mut Provided {
        let alike = request.autocluster.ok_or((request.cluster, request.proc));
        self.provided.entry(self.submitter).or_default().entry(alike).or_default()
    }
}

fn has_cores(slot: &Ad) -> bool {
    slot.number("Cpus").is_some_and(|cores| cores > 0.0)
}
