//! `NEGOTIATOR_PREFER_ONLINE`'s count of the jobs that need no further machine woken.
//!
//! A partitionable slot without a consumption policy leaves the list after one match, however much room it has left.
//! The schedd or the next cycle fills that room, so jobs that fit in it wake nothing.

use classad::{Ad, Attribute};
use foldhash::{HashMap, HashSet};

use super::Attempted;
use crate::fairshare::Notes;
use crate::matching::{Budget, room};
use crate::pool::{Match, Request, Submitter};

/// How many seconds a submitter waits for room that others keep getting first, before machines are woken for it.
const PATIENCE: i64 = 300;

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

/// What is left of a matched partitionable slot.
struct Leftover {
    place: usize,
    ad: Ad,
    /// Who got the match, if the slot is awake.
    taken_by: Option<usize>,
}

pub(super) struct Spare<'a> {
    submitters: &'a [Submitter],
    now: i64,
    leftovers: Vec<Leftover>,
    /// Since when each submitter has been waiting for others' leftovers: before this cycle, and as this one finds.
    earlier: Notes,
    waiting: Notes,
    /// The submitters that got an awake slot.
    served: HashSet<&'a str>,
    provided: HashMap<usize, HashMap<Alike, Provided>>,
    submitter: usize,
}

impl<'a> Spare<'a> {
    pub fn open(earlier: Notes, submitters: &'a [Submitter], now: i64) -> Self {
        let (leftovers, waiting, served, provided) = Default::default();
        Self { submitters, now, leftovers, earlier, waiting, served, provided, submitter: 0 }
    }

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
        let name = &self.submitters.get(self.submitter)?.name;
        let since = self.earlier.get(name).and_then(|note| note.integer("Since")).unwrap_or(self.now).min(self.now);
        let deferral = self.leftovers.iter_mut().find_map(|Leftover { place, ad, taken_by }| {
            matcher.would_pass(*place, ad.clone(), bid, &Budget::UNLIMITED, cx).then_some(())?;
            if taken_by.is_some_and(|other| other != self.submitter) {
                self.waiting.insert(name.clone(), Ad::from_iter([Attribute::new("Since", since)]));
                (self.now.saturating_sub(since) < PATIENCE).then_some(())?;
            }
            let jobs = room::fill(ad, bid.ad(), jobs, cx);
            (jobs > 0).then_some(Deferral { place: *place, jobs })
        })?;
        self.leftovers.retain(|leftover| has_room(&leftover.ad));
        self.provide(request, deferral);
        Some(deferral)
    }

    pub fn matched(&mut self, attempted: Attempted<'_>, place: usize, made: &Match, jobs: i64) {
        let taken_by = (!made.slot.is_offline()).then_some(self.submitter);
        match taken_by.and_then(|submitter| self.submitters.get(submitter)) {
            Some(submitter) => _ = self.served.insert(&submitter.name),
            None => self.provide(attempted.request, Deferral { place, jobs }),
        }
        if made.slot.is_partitionable() && attempted.matcher.listed(place).is_none() {
            let mut ad = made.ad.clone();
            if room::fill(&mut ad, attempted.bid.ad(), jobs, attempted.cx) > 0 && has_room(&ad) {
                self.leftovers.push(Leftover { place, ad, taken_by });
            }
        }
    }

    pub fn close(mut self) -> Notes {
        self.waiting.retain(|name, _| !self.served.contains(name.as_str()));
        self.waiting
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

fn has_room(slot: &Ad) -> bool {
    ["Cpus", "Memory"].iter().all(|resource| slot.number(*resource).is_none_or(|left| left > 0.0))
}
