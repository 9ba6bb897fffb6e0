//! What a reservation would do for a request that has just been rejected.

use std::cmp::Ordering;

use super::hosts::{Demand, Host, Hosts};
use crate::matching::{Budget, room};
use crate::policies::{Attempted, ReservationSettings};
use crate::pool::Allowance;

pub(super) struct Prospect<'a> {
    pub attempted: Attempted<'a>,
    pub settings: &'a ReservationSettings,
    pub submitter: &'a str,
    /// In slot weight; negative if the submitter is above its share.
    pub below_share: f64,
    pub demand: Demand,
}

/// How a host stands toward the request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    /// It would not do even when empty, or is excluded.
    Never,
    /// Room is not what the request lacks.
    BeyondShare,
    /// It would be matched if it were empty.
    WhenEmpty,
}

impl Prospect<'_> {
    /// What the submitter could add once its own jobs on the host have ended.
    fn allowance(&self, host: &Host<'_>) -> f64 {
        let free = self.attempted.budget.free;
        self.below_share.min(free.limit) - free.used + host.held_by(self.submitter)
    }

    /// By the amounts alone: this is asked of every host for every rejection.
    pub fn is_worth_waiting_for(&self, host: &Host<'_>) -> bool {
        host.is_large_enough(&self.demand) && host.can_starve(&self.demand) && self.allowance(host) > 0.0
    }

    pub fn fit(&self, host: &Host<'_>) -> Fit {
        let Attempted { bid, matcher, cx, .. } = self.attempted;
        let Some(ad) = matcher.ad(host.place) else { return Fit::Never };
        let (passes, empty) =
            (|ad, budget| matcher.would_pass(host.place, ad, bid, budget, cx), room::emptied(ad.clone(), cx));
        if !passes(empty.clone(), &Budget::UNLIMITED)
            || self.settings.exclude.as_ref().is_some_and(|exclude| host.is_excluded(exclude, bid.ad(), cx))
        {
            return Fit::Never;
        }
        let allowance = Allowance { used: 0.0, limit: self.allowance(host) };
        let then = Budget { rank_only: false, free: allowance, total: allowance };
        let has_room = || matcher.listed(host.place).is_some() && passes(ad.clone(), &Budget::UNLIMITED);
        if passes(empty, &then) && !has_room() { Fit::WhenEmpty } else { Fit::BeyondShare }
    }

    /// The hosts that may be reserved and are large enough, the likeliest to have room first and `shunned` last.
    pub fn shortlist(&self, hosts: &Hosts<'_>, shunned: Option<&str>) -> Vec<usize> {
        let cores = hosts.cores_to_spare(self.settings.fraction);
        let is_open =
            |host: &Host<'_>| host.hold.is_none() && host.cores <= cores && host.is_large_enough(&self.demand);
        let key = |host: &Host<'_>| (Some(host.slot.name()) == shunned, host.outlook(&self.demand), host.cores);
        let mut open: Vec<_> =
            hosts.all.iter().enumerate().filter(|(_, host)| is_open(host)).map(|(at, host)| (key(host), at)).collect();
        open.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
        open.into_iter().map(|(_, position)| position).collect()
    }
}
