//! In which subpools a request may get a slot, from one look at the whole index. So it need not be tried in the others.

use super::estimates::Estimates;
use super::index::{Query, RowSet};
use super::judge::Judge;
use super::rank::Score;
use super::{Environment, Matcher, PreparedRequest, Readiness};
use crate::pool::{SubpoolId, TurnLimits};

/// What the subpools have for a request, whatever its submitter's share.
#[derive(Debug, Default)]
pub struct Prospects {
    /// Those in which the index cannot rule out a match, in the order of their ids.
    pub subpools: Vec<SubpoolId>,
    /// Those of them that have its best slots. Empty if all are equally good.
    pub first_choices: Vec<SubpoolId>,
    /// Some claimed slot would do, but `PREEMPTION_REQUIREMENTS` refuses.
    pub is_refused_by_policy: bool,
}

/// How much a job wants a slot. The negotiator's ranks have no part in it, since each subpool may have its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Preference {
    readiness: Readiness,
    is_free: bool,
    job_rank: Score,
}

impl Matcher<'_> {
    /// In `request`, what differs between subpools must be unknown. It outdates the searches under way.
    pub fn prospects(&mut self, request: &PreparedRequest<'_>, cx: &Environment<'_>) -> Prospects {
        let served = self.subpool.take();
        let limits = &TurnLimits::UNLIMITED;
        let mut prospects = Prospects::default();
        let mut best: Vec<(SubpoolId, Option<Preference>)> = Vec::new();
        for id in self.sections.ids_for(None) {
            if self.may_evict(request, cx) {
                let parents = self.slots_to_evict_from(id, request, limits, cx);
                best.extend(parents.iter().map(|parent| (self.slots[parent].subpool, None)));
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
        best.sort_unstable_by_key(|(subpool, preference)| (*subpool, std::cmp::Reverse(*preference)));
        best.dedup_by_key(|(subpool, _)| *subpool);
        let highest = best.iter().map(|(_, preference)| *preference).max();
        prospects.subpools = best.iter().map(|(subpool, _)| *subpool).collect();
        best.retain(|(_, preference)| Some(*preference) == highest);
        if best.len() < prospects.subpools.len() {
            prospects.first_choices = best.into_iter().map(|(subpool, _)| subpool).collect();
        }
        prospects
    }
}

fn highest_preference(rows: &RowSet, query: &mut Query<'_>, judge: &Judge<'_>) -> Option<Preference> {
    let ranks = query.job_ranks(judge);
    let slots = query.slots();
    let of_row = |row| Preference {
        readiness: slots.row(row).readiness,
        is_free: slots.row(row).occupant.is_none(),
        job_rank: match ranks.get(row).filter(|_| !judge.settings.ignore_job_ranks) {
            Some(rank) => Score::new(rank),
            None => judge.job_score(&slots.slot_of(row).ad),
        },
    };
    rows.iter().map(of_row).max()
}
