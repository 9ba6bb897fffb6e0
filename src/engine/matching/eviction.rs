//! Partitionable-slot preemption: evicting several dynamic slots to fit one job.

use std::collections::HashMap;

use classad::{Ad, Context, Name, Value};

use super::judge::{Judge, MatchKind};
use super::listed_slot::{ListedSlot, requirements_of};
use crate::pool::attributes::slot_ad;
use crate::pool::{ClaimId, Resource, Resources, listed_resources, stock_sort};

/// The dynamic slots that would go, and their parent with their resources back.
#[derive(Debug, Clone)]
pub(super) struct Eviction {
    pub kind: MatchKind,
    pub enlarged: Ad,
    pub claims: Vec<ClaimId>,
}

/// A dynamic slot, as its parent's `Child...` lists describe it.
#[derive(Debug, Clone)]
struct DynamicSlot {
    claim: ClaimId,
    current_rank: f64,
    resources: Resources,
    /// Its own ad, if it is on the slot list.
    ad: Option<Ad>,
    occupant: Option<String>,
}

/// The dynamic slots of one partitionable slot that can still be evicted in this cycle.
#[derive(Debug, Clone)]
pub(super) struct DynamicSlots {
    evictable: Vec<DynamicSlot>,
    /// The parent's own amounts, of the resources that they would give back.
    of_parent: Vec<(Name, Option<f64>)>,
}

impl DynamicSlots {
    /// `None` unless `parent` has dynamic slots, and a claim id for each.
    pub fn of(parent: &ListedSlot, by_name: &HashMap<&str, &ListedSlot>, cx: &dyn Context) -> Option<Self> {
        let ad = &parent.ad;
        let claims = parent.claims.as_ref().filter(|_| parent.slot.is_partitionable())?.children();
        if claims.is_empty() || slot_ad::NUM_DYNAMIC_SLOTS.integer(ad, cx) != i64::try_from(claims.len()).ok() {
            return None;
        }
        let ranks = slot_ad::CHILD_CURRENT_RANK.list(ad, cx);
        let retirements = slot_ad::CHILD_RETIREMENT_TIME_REMAINING.list(ad, cx);
        let states = slot_ad::CHILD_STATE.list(ad, cx);
        let names = slot_ad::CHILD_NAME.list(ad, cx);
        let amounts = child_amounts(ad, cx);

        let mut evictable = Vec::new();
        for (child, claim) in claims.iter().enumerate() {
            let is_retiring = retirements.get(child).and_then(Value::as_integer).is_some_and(|seconds| seconds > 0);
            if is_retiring || states.get(child).and_then(Value::as_str) == Some("Preempting") {
                continue;
            }
            let listed = names.get(child).and_then(Value::as_str).and_then(|name| by_name.get(name));
            let resource = |(name, list): &(Name, Vec<Value>)| Resource::written_as(name.clone(), list.get(child)?);
            evictable.push(DynamicSlot {
                claim: claim.clone(),
                current_rank: ranks.get(child).and_then(Value::as_number).filter(|rank| !rank.is_nan()).unwrap_or(0.0),
                resources: amounts.iter().filter_map(resource).collect(),
                ad: listed.map(|listed| listed.ad.clone()),
                occupant: listed.and_then(|listed| listed.occupant.clone()),
            });
        }
        let mut dynamic = Self { evictable, of_parent: amounts.into_iter().map(|(name, _)| (name, None)).collect() };
        dynamic.follow_parent(ad);
        Some(dynamic)
    }

    /// Notes what the parent has left.
    pub fn follow_parent(&mut self, parent: &Ad) {
        for (name, amount) in &mut self.of_parent {
            *amount = parent.get(&*name).and_then(|attribute| attribute.expr().as_literal()?.as_number());
        }
    }

    /// The resources that an eviction may add to.
    pub fn resource_names(&self) -> impl Iterator<Item = &Name> {
        self.of_parent.iter().map(|(name, _)| name)
    }

    /// False if `name` is a resource of which the parent would have less than `least` even after evicting them all.
    pub fn could_make_up(&self, name: &Name, least: f64) -> bool {
        let Some((_, Some(own))) = self.of_parent.iter().find(|(resource, _)| resource == name) else { return true };
        let amounts = self.evictable.iter().filter_map(|child| child.resources.amount(name));
        let most = amounts.fold(*own, |sum, amount| sum + amount.max(0.0).ceil());
        most >= least || most.is_nan()
    }

    /// The lowest rank among their jobs.
    pub fn lowest_rank(&self) -> f64 {
        self.evictable.iter().map(|child| child.current_rank).fold(f64::INFINITY, f64::min)
    }

    /// The ads in which `PREEMPTION_REQUIREMENTS` is evaluated.
    pub fn ads(&self) -> impl Iterator<Item = &Ad> {
        self.evictable.iter().filter_map(|child| child.ad.as_ref())
    }

    /// Adds dynamic slots' resources to `parent`'s, lowest rank first, until the job fits.
    pub fn make_room(&self, parent: &ListedSlot, judge: &Judge<'_>) -> Option<Eviction> {
        let job = &judge.request.ad;
        let rank = slot_ad::RANK.in_either(&parent.ad, job, judge.cx).as_number().unwrap_or(0.0);
        let mut order: Vec<&DynamicSlot> = self.evictable.iter().collect();
        stock_sort(&mut order, |a, b| a.current_rank < b.current_rank);

        let requirements = requirements_of(&parent.ad);
        let mut eviction =
            Eviction { kind: MatchKind::RankPreemption, enlarged: parent.ad.clone(), claims: Vec::new() };
        for child in order.into_iter().take_while(|child| child.current_rank <= rank) {
            if child.current_rank == rank {
                if !child.yields_to_priority(judge) {
                    continue;
                }
                eviction.kind = MatchKind::PriorityPreemption;
            }
            eviction.claims.push(child.claim.clone());
            child.resources.give_back_to(&mut eviction.enlarged, judge.cx);
            if judge.test_requirements(&requirements, &eviction.enlarged, job).is_ok() {
                slot_ad::REMOTE_USER.set(&mut eviction.enlarged, "various_dSlot_users");
                return Some(eviction);
            }
        }
        None
    }

    /// Keeps the dynamic slots with these claims from any later job.
    pub fn promise(&mut self, claims: &[ClaimId]) {
        self.evictable.retain(|child| !claims.contains(&child.claim));
    }
}

impl DynamicSlot {
    /// Here, unlike for other slots, an empty `PREEMPTION_REQUIREMENTS` means no.
    fn yields_to_priority(&self, judge: &Judge<'_>) -> bool {
        let Some(ad) = &self.ad else { return false };
        let Some(requirements) = &judge.settings.preemption_requirements else { return false };
        !judge.limits.rank_only
            && self.occupant.as_deref() != Some(judge.request.requester.submitter)
            && judge.is_true(requirements, ad)
    }
}

/// Each resource with its list of the dynamic slots' amounts, such as `ChildCpus`.
fn child_amounts(parent: &Ad, cx: &dyn Context) -> Vec<(Name, Vec<Value>)> {
    // Stock gives back no GPUs unless they are listed.
    let names = listed_resources(parent, cx).unwrap_or_else(|| ["Cpus", "Memory", "Disk"].map(Name::new).into());
    let with_list = |name: Name| match parent.evaluate(format!("Child{name}"), None, cx) {
        Value::List(amounts) => Some((name, amounts.to_vec())),
        _ => None,
    };
    names.into_iter().filter_map(with_list).collect()
}
