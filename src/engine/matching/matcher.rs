//! The cycle's slot list: choosing from it, and what a match does to it.

use std::collections::HashMap;
use std::sync::Arc;

use classad::{Ad, Context};

use super::bid::{Bid, Bidder, Limits, evaluate_in_either};
use super::eviction::Family;
use super::index::{Index, Place};
use super::judge::{Budget, Candidate, Judge};
use super::maximum::withhold_leftovers;
use super::rank::{Key, Score};
use super::search::{Search, Shelf};
use super::{Environment, LimitCounts, Offer, Policy, charged_weight};
use crate::pool::{Match, Rejection};

/// The winning slot of an attempt.
#[derive(Debug)]
pub struct Choice {
    pub(super) id: u32,
    pub(super) candidate: Candidate,
}

/// A match as it was charged.
#[derive(Debug, Clone, PartialEq)]
pub struct Sale {
    /// In slot weight.
    pub cost: f64,
    /// Nobody was displaced.
    pub was_free: bool,
}

/// The slots still on offer, and the concurrency limits in use.
#[derive(Debug)]
pub struct Matcher<'p> {
    pub(super) policy: &'p Policy,
    pub(super) counts: LimitCounts,
    pub(super) offers: Vec<Offer>,
    /// Each offer's place in the list, until it leaves.
    pub(super) positions: Vec<Option<u32>>,
    /// The partitionable slots whose dynamic slots may be evicted, in list order.
    pub(super) families: Vec<(u32, Family)>,
    next_position: u32,
    left: usize,
    has_consumption_policies: bool,
    pub(super) index: Index,
    /// Offers that the index has yet to see as they now stand.
    pub(super) unindexed: Vec<u32>,
    warned_of_ranks: [bool; 2],
}

impl<'p> Matcher<'p> {
    /// `offers` are in the collector's order.
    pub fn new(policy: &'p Policy, offers: Vec<Offer>, counts: LimitCounts, cx: &dyn Context) -> Self {
        let ids = 0..offers.len() as u32;
        let mut families = Vec::new();
        if policy.pslot_preemption && policy.consider_preemption {
            let by_name: HashMap<_, _> = offers.iter().map(|offer| (offer.slot.name(), offer)).collect();
            let family = |(id, offer)| Some((id, Family::of(offer, &by_name, cx)?));
            families.extend(ids.clone().zip(&offers).filter_map(family));
        }
        Self {
            policy,
            counts,
            positions: ids.clone().map(Some).collect(),
            families,
            next_position: ids.end,
            left: offers.len(),
            has_consumption_policies: offers.iter().any(Offer::has_consumption_policy),
            index: Index::default(),
            unindexed: ids.collect(),
            warned_of_ranks: [false; 2],
            offers,
        }
    }

    /// How many slots are still on the list.
    pub fn slots_left(&self) -> usize {
        self.left
    }

    /// Prepares a request, given with the negotiator's attributes in it.
    pub fn bid<'a>(&self, bidder: Bidder<'a>, request: Ad, cx: &dyn Context) -> Bid<'a> {
        Bid::new(bidder, request, !self.has_consumption_policies, cx)
    }

    /// The offer that was chosen.
    pub fn offer(&self, choice: &Choice) -> &Offer {
        &self.offers[choice.id as usize]
    }

    /// Finds the best slot for `bid`. `search` carries what was learnt from one attempt of a request to the next.
    pub fn choose(
        &mut self,
        search: &mut Option<Search>,
        bid: &Bid<'_>,
        budget: &Budget,
        cx: &Environment<'_>,
    ) -> Result<Choice, Rejection> {
        let found = (!cx.is_out_of_steps()).then(|| self.find_best(search, bid, budget, cx));
        found.filter(|_| !cx.is_out_of_steps()).unwrap_or_else(|| Err(Rejection::too_costly()))
    }

    fn find_best(
        &mut self,
        search: &mut Option<Search>,
        bid: &Bid<'_>,
        budget: &Budget,
        cx: &Environment<'_>,
    ) -> Result<Choice, Rejection> {
        let mut rejection = self.test_fixed_limits(bid)?;
        let evicting = self.may_evict(bid);
        search.take_if(|search| evicting || search.rank_only != budget.rank_only);
        if search.is_none() {
            self.refresh_index(cx);
        }
        let judge = Judge { policy: self.policy, counts: &self.counts, bid, budget, cx };
        let mut best: Option<(Key, u32, Candidate)> = None;
        let search = search.get_or_insert_with(|| {
            let lasting = cx.without_usage();
            let mut search = Search::filter(&mut self.index.query(&self.offers, &lasting), &judge);
            for (id, family) in self.families.iter_mut().filter(|_| evicting) {
                let Some(row) = self.index.row_of(*id) else { continue };
                let offer = &self.offers[*id as usize];
                match judge.verdict_with_eviction(offer, family, search.set_aside(row)) {
                    Ok(candidate) => {
                        let position = self.index.rows()[row].position;
                        let key = judge.key(offer, candidate.ad(offer), candidate.kind, position);
                        best = better(best.take(), Some((key, *id, candidate)));
                    }
                    Err(failure) => failure.record(&mut rejection),
                }
            }
            search.rank(&mut self.index.query(&self.offers, &lasting), &judge);
            self.index.has_read_clock |= lasting.has_read_what_changes();
            search
        });
        if let Some(id) = search.last_winner.take()
            && let Some(position) = self.positions[id as usize]
        {
            search.reconsider(id, position, &self.offers[id as usize], &judge);
        }
        let shelf = Shelf { rows: self.index.rows(), offers: &self.offers };
        let Some((key, id, candidate)) = better(best, search.next(shelf, &judge)) else {
            search.diagnose(&mut rejection, shelf, &judge);
            return Err(rejection);
        };
        search.last_winner = Some(id);
        self.warn_of_broken_ranks(&key);
        Ok(Choice { id, candidate })
    }

    /// The limits that keep `bid` from some slot, if it computes them from the slot. Sorted.
    pub fn limits_met(&self, bid: &Bid<'_>, budget: &Budget, cx: &dyn Context) -> Vec<String> {
        let mut rejection = Rejection::default();
        if bid.limits == Limits::PerSlot {
            let judge = Judge { policy: self.policy, counts: &self.counts, bid, budget, cx };
            let listed = self.offers.iter().zip(&self.positions).filter(|(_, position)| position.is_some());
            listed.filter_map(|(offer, _)| judge.verdict(offer).err()).for_each(|why| why.record(&mut rejection));
        }
        rejection.concurrency_limits
    }

    /// Whether the attempt that `search` last served, with `budget`, passed over a slot as too dear.
    /// No other search may have been made since.
    pub fn met_unaffordable(&self, search: &Search, bid: &Bid<'_>, budget: &Budget, cx: &dyn Context) -> bool {
        let judge = Judge { policy: self.policy, counts: &self.counts, bid, budget, cx };
        search.meets_unaffordable(Shelf { rows: self.index.rows(), offers: &self.offers }, &judge)
    }

    pub(super) fn test_fixed_limits(&self, bid: &Bid<'_>) -> Result<Rejection, Rejection> {
        match &bid.limits {
            Limits::Fixed(list) if let Some(name) = self.counts.first_reached(list, &self.policy.limits) => {
                Err(Rejection { concurrency_limits: vec![name], ..Rejection::default() })
            }
            _ => Ok(Rejection::default()),
        }
    }

    pub(super) fn may_evict(&self, bid: &Bid<'_>) -> bool {
        !self.families.is_empty() && bid.ad.boolean("WantPslotPreemption") == Some(true)
    }

    fn refresh_index(&mut self, cx: &dyn Context) {
        // Dead rows slow every search, so once there are many it pays to start again.
        if !self.unindexed.is_empty()
            && self.index.rows().len() + self.unindexed.len().min(self.offers.len()) > self.offers.len() * 3 / 2 + 256
        {
            self.index = Index::default();
            self.unindexed = (0..self.offers.len() as u32).collect();
        }
        self.unindexed.sort_unstable();
        self.unindexed.dedup();
        for id in self.unindexed.drain(..) {
            let offer = &self.offers[id as usize];
            if let Some(position) = self.positions[id as usize]
                && !(self.policy.pslot_preemption && offer.is_rolled_up())
            {
                self.index.add(Place { id, position }, offer, self.policy, cx);
            }
        }
    }

    fn warn_of_broken_ranks(&mut self, key: &Key) {
        let ranks = [
            ("NEGOTIATOR_PRE_JOB_RANK", &self.policy.pre_job_rank, key.pre_job),
            ("NEGOTIATOR_POST_JOB_RANK", &self.policy.post_job_rank, key.post_job),
        ];
        for ((knob, rank, score), warned) in ranks.into_iter().zip(&mut self.warned_of_ranks) {
            if rank.is_some() && score == Score::WORST && !std::mem::replace(warned, true) {
                tracing::info!("Failed to evaluate {knob} expression to a float.");
            }
        }
    }

    /// The match to send for `choice`, or `None` if the slot has no claim id left.
    pub fn draft(&self, choice: &Choice, bid: &Bid<'_>, cx: &dyn Context) -> Option<Match> {
        let offer = self.offer(choice);
        let claim = if offer.is_claimless() {
            None
        } else {
            Some(offer.slot.startd_address().and(offer.next_claim())?.clone())
        };
        let mut ad = choice.candidate.ad(offer).clone();
        if let Some(saved) = ad.get("SavedRequirements") {
            ad.set("Requirements", saved.expr().clone());
        }
        match evaluate_in_either("ConcurrencyLimits", &bid.ad, &ad, cx).as_str() {
            Some(limits) => ad.set("MatchedConcurrencyLimits", limits.to_ascii_lowercase()),
            None => _ = ad.remove("MatchedConcurrencyLimits"),
        }
        if choice.candidate.is_for_one_job {
            withhold_leftovers(&mut ad, cx);
        }
        let evicted = choice.candidate.eviction.as_ref().filter(|_| claim.is_some());
        let preempted = evicted.map(|eviction| eviction.claims.clone()).unwrap_or_default();
        Some(Match { slot: Arc::clone(&offer.slot), ad, claim, preempted })
    }

    /// Takes a chosen slot off the list unmatched.
    pub fn withdraw(&mut self, choice: Choice) {
        self.index.retire(choice.id, false);
        self.positions[choice.id as usize] = None;
        self.left -= 1;
    }

    /// Books the match that was sent with `ad`. Returns its cost, and the slot as it is afterwards.
    pub fn commit(&mut self, choice: Choice, mut ad: Ad, cx: &dyn Context) -> (Sale, Ad) {
        let (id, offer) = (choice.id, &mut self.offers[choice.id as usize]);
        let Candidate { cost, deduction, eviction, .. } = &choice.candidate;
        let mut sale = Sale { cost: *cost, was_free: offer.occupant.is_none() && eviction.is_none() };
        if let Some(limits) = ad.string("MatchedConcurrencyLimits") {
            self.counts.add(&limits);
        }
        if offer.has_consumption_policy() {
            deduction.iter().for_each(|left| ad.insert(left.clone()));
        } else if offer.slot.wants_reevaluation() {
            ad.set("CurMatches", ad.integer("CurMatches").unwrap_or(0).saturating_add(1));
            sale.cost = charged_weight(ad.evaluate("SlotWeight", None, cx).as_number(), self.policy.use_slot_weights);
            self.positions[id as usize] = Some(self.next_position);
            self.next_position += 1;
        } else {
            self.withdraw(choice);
            return (sale, ad);
        }
        // Evicted slots' resources go to this match alone.
        offer.reuse(if eviction.is_some() { offer.ad.clone() } else { ad.clone() });
        self.index.retire(id, true);
        self.unindexed.push(id);
        (sale, ad)
    }
}

fn better<T>(a: Option<(Key, u32, T)>, b: Option<(Key, u32, T)>) -> Option<(Key, u32, T)> {
    a.into_iter().chain(b).max_by_key(|(key, ..)| *key)
}
