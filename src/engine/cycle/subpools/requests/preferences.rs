//! In which subpools alike requests are tried, and when. They are withheld from one while another that they prefer has
//! yet to try them.

use std::collections::BTreeSet;

use crate::matching::{Preference, Prospects};
use crate::pool::SubpoolId;

/// Whether requests are offered to a subpool now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Offering {
    No,
    Withheld,
    First,
    Again,
}

#[derive(Debug)]
pub(super) struct Preferences {
    pub prospects: Prospects,
    /// For each of the prospects.
    is_tried: Vec<bool>,
    /// The subpools that have yet to try them, the most preferred last.
    untried: BTreeSet<(Preference, SubpoolId)>,
    /// They are not offered to a subpool that they prefer less than this.
    least: Option<Preference>,
}

impl Preferences {
    pub fn new(prospects: Prospects) -> Self {
        let untried = prospects.subpools.iter().filter_map(|each| Some((each.preference?, each.subpool))).collect();
        Self { is_tried: vec![false; prospects.subpools.len()], prospects, untried, least: None }
    }

    fn place(&self, subpool: SubpoolId) -> Option<usize> {
        self.prospects.subpools.binary_search_by_key(&subpool, |each| each.subpool).ok()
    }

    fn best_untried(&self) -> Option<Preference> {
        self.untried.last().map(|(preference, _)| *preference)
    }

    pub fn offering(&self, subpool: SubpoolId, may_withhold: bool) -> Offering {
        let Some(place) = self.place(subpool) else { return Offering::No };
        match self.prospects.subpools[place].preference {
            own @ Some(_) if own < self.least => Offering::No,
            own @ Some(_) if may_withhold && own < self.best_untried() => Offering::Withheld,
            _ if self.is_tried[place] => Offering::Again,
            _ => Offering::First,
        }
    }

    pub fn note_tried(&mut self, subpool: SubpoolId) {
        if let Some(place) = self.place(subpool) {
            self.is_tried[place] = true;
            if let Some(preference) = self.prospects.subpools[place].preference {
                self.untried.remove(&(preference, subpool));
            }
        }
    }

    /// The subpool would now give them the `chosen` slot. If another that has yet to try them could do without such an
    /// eviction or wake-up, they are withheld from this one again, and the answer is true.
    pub fn pass_over(&mut self, subpool: SubpoolId, chosen: Preference) -> bool {
        let best_other = self.untried.iter().rfind(|(_, other)| *other != subpool);
        let has_better = best_other.is_some_and(|(other, _)| other.starts_more_easily_than(chosen));
        let Some(place) = self.place(subpool).filter(|_| has_better) else { return false };
        self.note_tried(subpool);
        self.is_tried[place] = false;
        self.prospects.subpools[place].preference = Some(chosen);
        self.untried.insert((chosen, subpool));
        true
    }

    /// The subpool has matched all the jobs that their schedd offered, and has room left. So the jobs that the schedd
    /// offers next wait for the next cycle, rather than go to a subpool that they like less.
    pub fn keep_to(&mut self, subpool: SubpoolId) {
        self.least = self.least.max(self.place(subpool).and_then(|place| self.prospects.subpools[place].preference));
    }

    /// Each subpool that they have a preference for, with the number of higher ones among those yet to try them.
    pub fn preferences_ahead(&self) -> impl Iterator<Item = (SubpoolId, usize)> {
        let mut distinct: Vec<Preference> = self.untried.iter().map(|(preference, _)| *preference).collect();
        distinct.dedup();
        self.prospects.subpools.iter().filter_map(move |each| {
            let own = each.preference?;
            Some((each.subpool, distinct.len() - distinct.partition_point(|other| *other <= own)))
        })
    }
}
