//! A recorded cycle's slot list and usage, rebuilt as they stood before any of its attempts.

use classad::{Ad, Attribute};
use foldhash::HashMap;

use super::record::{Outcome, Record};
use super::{Settings, inject, prepare};
use crate::fairshare::Ledger;
use crate::matching::{Bid, Bidder, Budget, Carried, Environment, Matcher, Usage};
use crate::pool::{IpFamilies, Maximum, Submitter};

/// A cycle, stopped before one of its steps. It repeats the recorded choices, and searches for nothing.
pub struct Replay<'a> {
    /// The cycle.
    pub record: &'a Record,
    /// The slot list at this step.
    pub matcher: Matcher<'a>,
    settings: &'a Settings,
    /// Each slot's place in the matcher, unless it was trimmed.
    offers: Vec<Option<u32>>,
    /// The step at which each slot was last chosen.
    chosen: HashMap<usize, usize>,
    usage: Holdings<'a>,
    position: usize,
    /// How many of the record's marks are on the slots.
    marked: usize,
}

/// Usage as a cycle's matches have raised it.
pub struct Holdings<'a> {
    ledger: &'a Ledger,
    added: HashMap<&'a str, f64>,
}

impl<'a> Replay<'a> {
    /// The cycle before its first step.
    pub fn new(record: &'a Record) -> Self {
        Self::supposing(record, &record.settings, &[])
    }

    /// The same under other settings, and with the trimmed slots at the places `untrimmed` on the list.
    pub fn supposing(record: &'a Record, settings: &'a Settings, untrimmed: &[usize]) -> Self {
        let places = || record.listed.iter().map(|place| *place as usize).chain(untrimmed.iter().copied());
        let mut offers = vec![None; record.slots.len()];
        places().zip(0..).for_each(|(place, offer)| offers[place] = Some(offer));
        let listed: Vec<_> = places().map(|place| &record.slots[place]).collect();
        let prepared = prepare::offers(&listed, &record.ledger, settings, record.start, &Carried::default());
        let cx = Environment::new(record.start, &settings.user_maps, None);
        let matcher = Matcher::new(&settings.policy, prepared, record.counts.clone(), &cx);
        let usage = Holdings { ledger: &record.ledger, added: HashMap::default() };
        let mut replay =
            Self { record, matcher, settings, offers, chosen: HashMap::default(), usage, position: 0, marked: 0 };
        replay.apply_marks();
        replay
    }

    /// Goes forward until `step` is next.
    pub fn advance(&mut self, step: usize) {
        while self.position < step.min(self.record.steps.len()) {
            self.repeat(self.position);
            self.position += 1;
            self.apply_marks();
        }
    }

    fn apply_marks(&mut self) {
        while let Some(marked) = self.record.marks.get(self.marked).filter(|marked| marked.step <= self.position) {
            self.offer(marked.slot).into_iter().for_each(|offer| _ = self.matcher.mark(offer, marked.mark.clone()));
            self.marked += 1;
        }
    }

    fn repeat(&mut self, position: usize) {
        let (record, step) = (self.record, &self.record.steps[position]);
        let slot = step.outcome.slot();
        if slot.is_none() && !self.matcher.has_families() {
            return;
        }
        self.chosen.extend(slot.map(|slot| (slot, position)));
        let Some(bid) = self.recorded_bid(step.request) else { return };
        let winner = slot.and_then(|slot| self.offer(slot));
        let cx = Environment::new(record.start, &self.settings.user_maps, Some(&self.usage));
        if let Some(choice) = self.matcher.rehearse(&bid, &step.budget, winner, &cx) {
            match (&step.outcome, self.matcher.draft(&choice, &bid, &cx)) {
                (Outcome::Matched { .. }, Some(mut made)) => {
                    let request = &record.requests[step.request];
                    inject::Stamp::new(bid.ad(), request.cluster, request.proc).apply(&mut made.ad);
                    self.matcher.commit(choice, made.ad, &cx);
                }
                _ => self.matcher.withdraw(choice),
            }
        }
        if let Outcome::Matched { cost, .. } = step.outcome {
            self.usage.add(&record.submitters[record.submitter_of(step.request)].name, cost);
        }
    }

    /// The place of the slot that a search would choose at this step.
    pub fn best(&mut self, bid: &Bid<'_>, budget: &Budget) -> Option<usize> {
        let cx = Environment::new(self.record.start, &self.settings.user_maps, Some(&self.usage)).for_attempt();
        let offer = self.matcher.choose(&mut None, bid, budget, &cx).ok()?.offer();
        self.offers.iter().position(|each| *each == Some(offer as u32))
    }

    /// What expressions see at this step.
    pub fn context(&self) -> Environment<'_> {
        Environment::new(self.record.start, &self.settings.user_maps, Some(&self.usage)).for_attempt()
    }

    /// The matcher's place for the slot at `slot`, unless it was trimmed.
    pub fn offer(&self, slot: usize) -> Option<usize> {
        self.offers[slot].map(|offer| offer as usize)
    }

    /// The earlier step that last chose the slot.
    pub fn chosen_at(&self, slot: usize) -> Option<usize> {
        self.chosen.get(&slot).copied()
    }

    /// The slot's ad before any match, with the negotiator's changes to it.
    pub fn fetched_ad(&self, slot: usize) -> Ad {
        prepare::ad(&self.record.slots[slot].slot, self.settings, &self.context())
    }

    /// The recorded request at this place, as it would be put at this step, if its ad was kept.
    pub fn recorded_bid(&self, request: usize) -> Option<Bid<'a>> {
        Some(self.bid_for(request, &self.record.requests[request].ad.as_ref()?.unpack()))
    }

    /// The same with `job` for its ad.
    pub fn bid_for(&self, request: usize, job: &Ad) -> Bid<'a> {
        let (record, asked) = (self.record, &self.record.requests[request]);
        let submitter = &record.submitters[record.submitter_of(request)];
        let visit = &record.visits[asked.visit];
        self.bid(submitter, &visit.injected, visit.entitlement.maximum, job)
    }

    /// Any job, as it would be put at this step.
    pub fn bid<'s>(
        &self,
        submitter: &'s Submitter,
        injected: &[Attribute],
        maximum: Option<Maximum>,
        job: &Ad,
    ) -> Bid<'s> {
        let (schedd, families) = (submitter.schedd_name.as_deref(), IpFamilies::of(&submitter.schedd_address));
        let bidder = Bidder { submitter: &submitter.name, schedd: schedd.unwrap_or_default(), families, maximum };
        let mut ad = job.clone();
        ad.extend(injected.iter().cloned());
        self.matcher.bid(bidder, ad, &self.context())
    }
}

impl<'a> Holdings<'a> {
    /// Usage at the end of the cycle.
    pub fn after(record: &'a Record) -> Self {
        let mut holdings = Self { ledger: &record.ledger, added: HashMap::default() };
        for visit in &record.visits {
            holdings.add(&record.submitters[visit.entitlement.seat.submitter].name, visit.used);
        }
        holdings
    }

    fn add(&mut self, user: &'a str, cost: f64) {
        for name in [user].into_iter().chain(self.group_of(user)) {
            *self.added.entry(name).or_default() += cost;
        }
    }

    /// The name of the user's group, if there are groups.
    pub fn group_of(&self, user: &str) -> Option<&'a str> {
        let tree = &self.ledger.settings().groups;
        tree.in_force().then(|| tree.get(tree.group_of(user)).name.as_str())
    }
}

impl Usage for Holdings<'_> {
    fn of_user(&self, user: &str) -> f64 {
        self.ledger.usage(user) + self.added.get(user).unwrap_or(&0.0)
    }

    fn of_group(&self, user: &str) -> Option<f64> {
        self.group_of(user).map(|group| self.of_user(group))
    }
}
