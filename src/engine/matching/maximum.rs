//! Keeping a match within a [`Maximum`](crate::pool::Maximum), and the schedd from adding to it.

use std::sync::LazyLock;

use classad::{Ad, Context, Expr};

use super::judge::{Budget, Failure, Judge};
use super::{Bid, Offer, charged_weight, room};

/// True in the ad that the startd sends for a partitionable slot's leftovers. Only a match's has the request's id.
const IS_LEFTOVERS: &str = "MY.PartitionableSlot =?= true && MY._condor_RESOURCE_CLUSTER =?= undefined";

static ON_LEFTOVERS: LazyLock<Expr> = LazyLock::new(|| Expr::parse(IS_LEFTOVERS).expect("fixed text"));

/// What a submitter pays for a slot, and for how much of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Price {
    pub cost: f64,
    /// The schedd must not fill what the job leaves of the slot.
    pub is_for_one_job: bool,
}

impl Bid<'_> {
    /// Whether `NEGOTIATOR_EXACT_SHARES` set the terms of its turn.
    pub fn is_under_exact_shares(&self) -> bool {
        self.bidder.maximum.is_some()
    }
}

impl Judge<'_> {
    /// The price of an offer that stands as `ad`, and would cost `cost` if no maximum applied.
    pub(super) fn price(&self, offer: &Offer, ad: &Ad, cost: f64) -> Result<Price, Failure> {
        let Some(maximum) = self.bid.bidder.maximum.filter(|maximum| maximum.whole_up_to.is_finite()) else {
            return Ok(Price { cost, is_for_one_job: false });
        };
        // Where there are no shares there is no maximum either, and the price is the least that it can be.
        let (maximum, is_lifted) = (maximum.less(self.budget.total.used), self.budget.total == Budget::UNLIMITED.total);
        let slot = &offer.slot;
        let price = if slot.is_partitionable() && !offer.has_consumption_policy() {
            // Paying for the whole covers the leftovers only if the weight is divided with the slot.
            let part = self.weight_asked(ad).min(cost);
            let is_whole = part < cost && cost <= maximum.whole_up_to && !is_lifted;
            Price { cost: if is_whole { cost } else { part }, is_for_one_job: !is_whole }
        } else {
            Price { cost, is_for_one_job: slot.is_partitionable() }
        };
        let holder = slot.charged_to().filter(|_| slot.is_claimed() && !slot.is_partitionable());
        let fits = is_lifted || price.cost <= maximum.room_for(self.bid.bidder.submitter, holder);
        if fits { Ok(price) } else { Err(Failure::SubmitterLimit) }
    }

    /// The weight of the dynamic slot that the job would get.
    fn weight_asked(&self, slot: &Ad) -> f64 {
        let mut part = slot.clone();
        for resource in room::resources(slot) {
            part.set(resource.as_str(), room::whole_if_possible(room::asked(&self.bid.ad, &resource, slot, self.cx)));
        }
        charged_weight(part.evaluate("SlotWeight", None, self.cx).as_number(), self.policy.use_slot_weights)
    }
}

/// Marks a match's ad so that the schedd starts no job on the leftovers.
///
/// A schedd copies these two attributes from a match to its leftovers, and then gives those only to the jobs of that
/// identity. No user's name has a blank. For the match itself and its dynamic slot, both keep their values.
pub(super) fn withhold_leftovers(ad: &mut Ad, cx: &dyn Context) {
    let nobody =
        [("RestrictToAuthenticatedIdentity", Expr::from(true)), ("AuthenticatedIdentity", "no leftovers".into())];
    for (name, on_leftovers) in nobody {
        let otherwise = ad.evaluate(name, None, cx).into();
        ad.set(name, Expr::call("ifThenElse", [ON_LEFTOVERS.clone(), on_leftovers, otherwise]));
    }
}
