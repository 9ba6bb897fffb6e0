//! What a startd advertises of its claims as time passes.

use std::collections::BTreeSet;

use classad::{Ad, At, Expr, Value};
use engine::cycle::startd::{Settings, listed_of_children};

use super::{Activation, ModelSlot};

/// What a partitionable slot lists of each dynamic slot, besides its resources.
const OF_CHILDREN: &str =
    "AccountingGroup Activity CurrentRank DSlotId EnteredCurrentState Name RemoteOwner RemoteUser State";

/// Sets what a startd counts up or down. Formulas of the time spare the slot a new ad in each cycle.
pub(super) fn set_clocks(ad: &mut Ad, activation: &Activation, claimed_since: i64) {
    ad.set("JobStart", activation.start);
    set_formula(ad, "TotalJobRunTime", &format!("time() - ({})", activation.start));
    set_formula(ad, "TotalClaimRunTime", &format!("time() - ({claimed_since})"));
    set_formula(ad, "RetirementTimeRemaining", &retirement_left(activation));
}

fn retirement_left(activation: &Activation) -> String {
    let Activation { start, retires, .. } = activation;
    if retires > start { format!("max({{0, {retires} - time()}})") } else { "0".into() }
}

pub(super) fn set_formula(ad: &mut Ad, name: &str, text: &str) {
    if let Ok(formula) = Expr::parse(text) {
        ad.set(name, formula);
    }
}

/// A partitionable slot with the lists that describe its dynamic slots.
pub(super) fn partitionable(slot: &ModelSlot, settings: &Settings, now: i64) -> Ad {
    let mut ad = slot.ad().clone();
    let mut listed: BTreeSet<&str> = OF_CHILDREN.split(' ').collect();
    listed.extend(listed_of_children(slot.ad()));
    listed.extend(slot.free.iter().map(|resource| resource.name.as_str()));
    listed.extend(settings.child_attributes.iter().map(String::as_str));
    for name in listed {
        let values = slot.claims.values().map(|claim| claim.slot.ad.evaluate(name, None, &At(now)));
        ad.set(format!("Child{name}").as_str(), Value::List(values.collect()));
    }
    for free in slot.free.iter() {
        let name = format!("TotalSlot{}", free.name);
        if !ad.contains(&name) {
            let held: f64 = slot.claims.values().filter_map(|claim| claim.slot.resources.amount(&free.name)).sum();
            ad.set(name.as_str(), (free.amount + held) as i64);
        }
    }
    let activations = || slot.claims.values().map(|claim| &claim.activation);
    let left: Vec<String> = activations().map(retirement_left).collect();
    set_formula(&mut ad, "ChildRetirementTimeRemaining", &format!("{{{}}}", left.join(",")));
    ad.set("NumDynamicSlots", slot.claims.len() as i64);
    ad.set("ExpectedMachineGracefulDrainingCompletion", activations().map(|each| each.retires).fold(now, i64::max));
    ad
}
