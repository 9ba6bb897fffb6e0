//! Partitionable-slot preemption: evicting several dynamic slots to fit one job.

use std::collections::HashMap;
use std::sync::Arc;

use classad::{Ad, Context, Name, Value};

use super::bid::evaluate_in_either;
use super::consumption::resource_names;
use super::judge::{Judge, Kind};
use super::offer::{Offer, requirements_of};
use crate::pool::{ClaimId, stock_sort};

/// The dynamic slots that would go, and their parent with their resources back.
#[derive(Debug, Clone)]
pub(super) struct Eviction {
    pub enlarged: Ad,
    pub claims: Vec<ClaimId>,
}

/// A dynamic slot, as its parent's `Child...` lists describe it.
#[derive(Debug, Clone)]
struct Child {
    claim: ClaimId,
    current_rank: f64,
    /// Parallel to [`Family::resources`].
    amounts: Vec<Value>,
    /// Its own ad and occupant, if it is on offer.
    own: Option<(Ad, Option<String>)>,
}

/// The dynamic slots of one partitionable slot that can still be evicted in this cycle.
#[derive(Debug, Clone)]
pub(super) struct Family {
    resources: Vec<Name>,
    children: Vec<Child>,
}

impl Family {
    /// `None` unless `parent` has dynamic slots, and a claim id for each.
    pub fn of(parent: &Offer, by_name: &HashMap<&str, &Offer>, cx: &dyn Context) -> Option<Self> {
        let claims = parent.claims.as_ref().filter(|_| parent.slot.is_partitionable())?.children();
        if claims.is_empty() || parent.ad.integer("NumDynamicSlots") != i64::try_from(claims.len()).ok() {
            return None;
        }
        // Stock gives back no GPUs unless they are listed, so this is not `room::resources`.
        let listed = parent.ad.string("MachineResources").unwrap_or_else(|| "Cpus Memory Disk".into());
        let resources: Vec<Name> = resource_names(&listed).map(Name::new).collect();
        let list = |name: &str| match parent.ad.evaluate(format!("Child{name}").as_str(), None, cx) {
            Value::List(items) => items,
            _ => Arc::from([]),
        };
        let [ranks, retirements, states, names] = ["CurrentRank", "RetirementTimeRemaining", "State", "Name"].map(list);
        let amounts: Vec<_> = resources.iter().map(|resource| list(resource.as_str())).collect();
        let children = claims
            .iter()
            .enumerate()
            .filter(|(i, _)| retirements.get(*i).and_then(Value::as_integer).is_none_or(|seconds| seconds <= 0))
            .filter(|(i, _)| states.get(*i).and_then(Value::as_str) != Some("Preempting"))
            .map(|(i, claim)| Child {
                claim: claim.clone(),
                current_rank: ranks.get(i).and_then(Value::as_number).filter(|rank| !rank.is_nan()).unwrap_or(0.0),
                amounts: amounts.iter().map(|list| list.get(i).cloned().unwrap_or(Value::Undefined)).collect(),
                own: names
                    .get(i)
                    .and_then(|name| by_name.get(name.as_str()?))
                    .map(|own| (own.ad.clone(), own.occupant.clone())),
            })
            .collect();
        Some(Self { resources, children })
    }

    /// Adds children's resources to `parent`'s, lowest rank first, until the job fits.
    pub fn make_room(&self, parent: &Offer, judge: &Judge<'_>) -> Option<(Kind, Eviction)> {
        let job = &judge.bid.ad;
        let rank = evaluate_in_either("Rank", &parent.ad, job, judge.cx).as_number().unwrap_or(0.0);
        let mut order: Vec<&Child> = self.children.iter().collect();
        stock_sort(&mut order, |a, b| a.current_rank < b.current_rank);

        let requirements = requirements_of(&parent.ad);
        let mut kind = Kind::RankPreemption;
        let mut eviction = Eviction { enlarged: parent.ad.clone(), claims: Vec::new() };
        for child in order.into_iter().take_while(|child| child.current_rank <= rank) {
            if child.current_rank == rank {
                if !child.yields_to_priority(judge) {
                    continue;
                }
                kind = Kind::PriorityPreemption;
            }
            eviction.claims.push(child.claim.clone());
            self.give_back(child, &mut eviction.enlarged, judge.cx);
            if judge.requirements_hold(&requirements, &eviction.enlarged, job) {
                eviction.enlarged.set("RemoteUser", "various_dSlot_users");
                return Some((kind, eviction));
            }
        }
        None
    }

    /// Keeps the children with these claims from any later job.
    pub fn promise(&mut self, claims: &[ClaimId]) {
        self.children.retain(|child| !claims.contains(&child.claim));
    }

    fn give_back(&self, child: &Child, parent: &mut Ad, cx: &dyn Context) {
        for (resource, amount) in self.resources.iter().zip(&child.amounts) {
            let Some(before) = parent.evaluate(resource, None, cx).as_number().map(f64::floor) else { continue };
            match amount {
                Value::Integer(amount) => parent.set(resource, (before + *amount as f64) as i64),
                Value::Real(amount) => parent.set(resource, before + amount),
                _ => {}
            }
        }
    }
}

impl Child {
    /// Here, unlike for other slots, an empty `PREEMPTION_REQUIREMENTS` means no.
    fn yields_to_priority(&self, judge: &Judge<'_>) -> bool {
        let (Some((ad, occupant)), Some(policy)) = (&self.own, &judge.policy.preemption_requirements) else {
            return false;
        };
        !judge.budget.rank_only && occupant.as_deref() != Some(judge.bid.bidder.submitter) && judge.is_true(policy, ad)
    }
}
