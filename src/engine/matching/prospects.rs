//! In which subpools a request may get a slot, from one look at the whole index. So it need not be tried in the others.

use std::cmp::Reverse;

use super::estimates::Estimates;
use super::index::{Query, RowSet};
use super::judge::Judge;
use super::rank::Score;
use super::{Choice, Environment, ListedSlot, Matcher, PreparedRequest, Readiness};
use crate::pool::{SubpoolId, TurnLimits};

/// What the subpools have for a request, whatever its submitter's share.
#[derive(Debug, Default)]
pub struct Prospects {
    /// Those in which the index cannot rule out a match, in the order of their ids.
    pub subpools: Vec<Prospect>,
    /// Some claimed slot would do, but `PREEMPTION_REQUIREMENTS` refuses.
    pub is_refused_by_policy: bool,
}

/// A subpool that may have a slot for a request.
#[derive(Debug, Clone, Copy)]
pub struct Prospect {
    pub subpool: SubpoolId,
    /// That of its best slot. `None` if the request has no choice, or if a restriction or a concurrency limit keeps it
    /// from all of this one's slots.
    pub preference: Option<Preference>,
    /// False if it is only tried to be sure, or for a policy's sake.
    pub is_likely: bool,
}

impl Prospects {
    /// Adds the other subpools, of so many in all.
    pub fn add_others(&mut self, subpools: usize) {
        let mut known = std::mem::take(&mut self.subpools).into_iter().peekable();
        let prospect = |subpool| {
            known.next_if(|it| it.subpool == subpool).unwrap_or(Prospect {
                subpool,
                preference: None,
                is_likely: false,
            })
        };
        self.subpools = (0..subpools).map(SubpoolId::from).map(prospect).collect();
    }
}

/// How much a job wants a slot. The negotiator's ranks have no part in it, since each subpool may have its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Preference {
    readiness: Readiness,
    is_free: bool,
    job_rank: Score,
}

impl Preference {
    /// For dynamic slots that would have to make way.
    const EVICTION: Self = Self { readiness: Readiness::Ready, is_free: false, job_rank: Score::WORST };

    /// Whether this slot would spare the job a wait or somebody an eviction, and the `other` would not.
    pub fn starts_more_easily_than(self, other: Self) -> bool {
        (self.readiness, self.is_free) > (other.readiness, other.is_free)
    }
}

impl Matcher<'_> {
    /// That of a chosen slot, as if its rank were the lowest.
    pub fn preference_for(&self, choice: &Choice) -> Preference {
        let listed = &self.slots[&choice.slot];
        let is_free = listed.occupant.is_none() && choice.candidate.eviction.is_none();
        Preference { readiness: readiness_of(listed), is_free, job_rank: Score::WORST }
    }

    /// In `request`, what differs between subpools must be unknown. It outdates the searches under way.
    pub fn prospects(&mut self, request: &PreparedRequest<'_>, cx: &Environment<'_>) -> Prospects {
        let served = self.subpool.take();
        let limits = &TurnLimits::UNLIMITED;
        let mut prospects = Prospects::default();
        let mut best: Vec<(SubpoolId, Option<Preference>)> = Vec::new();
        for id in self.sections.ids_for(None) {
            if self.may_evict(request, cx) {
                let parents = self.slots_to_evict_from(id, request, limits, cx);
                best.extend(parents.iter().map(|parent| (self.slots[parent].subpool, Some(Preference::EVICTION))));
            }
            let is_only_section = self.sections.all.len() == 1;
            let section = &mut self.sections.all[id];
            section.refresh_index(&self.slots, cx);
            let judge = Judge { settings: section.settings, counts: &self.counts, request, limits, cx };
            section.ask(&self.slots, cx, |query| {
                let passing = query.all_passing(query.listed(), &judge);
                if passing.is_empty() {
                    return;
                }
                let estimates = Estimates::new(&passing, query, &judge);
                prospects.is_refused_by_policy |= !estimates.refused_by_policy.is_empty();
                let mut rows = estimates.open.clone();
                for refused_for_now in [&estimates.restricted, &estimates.at_limit] {
                    rows.add_all(refused_for_now);
                }
                let subpools: Vec<(SubpoolId, RowSet)> = query.slots().by_subpool(rows).collect();
                let has_choice = subpools.len() > 1 || !is_only_section || !best.is_empty();
                for (subpool, rows) in subpools {
                    let open = has_choice.then(|| rows.and(&estimates.open));
                    best.push((subpool, open.and_then(|open| highest_preference(&open, query, &judge))));
                }
            });
        }
        self.subpool = served;
        // Each subpool's best comes first.
        best.sort_unstable_by_key(|(subpool, preference)| (*subpool, Reverse(*preference)));
        best.dedup_by_key(|(subpool, _)| *subpool);
        let prospect = |(subpool, preference)| Prospect { subpool, preference, is_likely: true };
        Prospects { subpools: best.into_iter().map(prospect).collect(), ..prospects }
    }
}

fn highest_preference(rows: &RowSet, query: &mut Query<'_>, judge: &Judge<'_>) -> Option<Preference> {
    let ranks = query.job_ranks(judge);
    let slots = query.slots();
    let of_row = |row| Preference {
        readiness: readiness_of(slots.slot_of(row)),
        is_free: slots.row(row).occupant.is_none(),
        job_rank: match ranks.get(row).filter(|_| !judge.settings.ignore_job_ranks) {
            Some(rank) => Score::new(rank),
            None => judge.job_score(&slots.slot_of(row).ad),
        },
    };
    rows.iter().map(of_row).max()
}

/// Without a policy for sleeping machines a site puts them last by `NEGOTIATOR_PRE_JOB_RANK`, which does not count here.
fn readiness_of(listed: &ListedSlot) -> Readiness {
    match listed.mark.readiness {
        Readiness::Ready if listed.slot.is_offline() => Readiness::Asleep,
        marked => marked,
    }
}
