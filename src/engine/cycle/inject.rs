//! The attributes that the negotiator adds to slots and requests, for policy expressions to read.

use classad::{Ad, Attribute, Expr};
use foldhash::HashMap;

use super::Settings;
use crate::fairshare::{Ledger, Turn};
use crate::matching::{GROUP_USAGE, SUBMITTER_USAGE, Standing, USER_USAGE, Usage, usage_call};

/// A startd has at most a few hundred slots; an ad that claims more must not stall the cycle.
const MOST_SLOTS_ON_A_MACHINE: i64 = 4096;

impl Usage for Ledger {
    fn of_user(&self, user: &str) -> f64 {
        self.usage(user)
    }

    fn of_group(&self, user: &str) -> Option<f64> {
        self.group(user).map(|group| group.usage)
    }
}

/// Adds to slots what the accountant knows of their occupants.
pub(super) struct SlotInjector<'a> {
    ledger: &'a Ledger,
    settings: &'a Settings,
    by_occupant: HashMap<String, Standing>,
}

impl<'a> SlotInjector<'a> {
    pub fn new(ledger: &'a Ledger, settings: &'a Settings) -> Self {
        Self { ledger, settings, by_occupant: HashMap::default() }
    }

    /// Adds what the slot and the settings decide, and returns what the accounts do.
    pub fn inject(&mut self, ad: &mut Ad, occupant: Option<&str>) -> Standing {
        ad.extend(self.settings.match_expressions.iter().cloned());
        if !self.settings.policy.consider_preemption {
            return Standing::default();
        }
        if let Some(rank) = ad.number("PreemptingRank") {
            ad.set("CurrentRank", rank);
        }
        let own = occupant.map(|occupant| self.of_occupant(occupant)).unwrap_or_default();
        let Some(prefix) = &self.settings.cross_slot_prefix else { return own };
        let numbers = 1..=ad.integer("TotalSlots").unwrap_or(0).min(MOST_SLOTS_ON_A_MACHINE);
        let neighbours = numbers.flat_map(|number| self.of_neighbour(ad, &format!("{prefix}{number}_")));
        own.iter().cloned().chain(neighbours).collect()
    }

    fn of_occupant(&mut self, occupant: &str) -> Standing {
        let attributes = self.by_occupant.entry(occupant.to_owned()).or_insert_with(|| {
            let floor = Attribute::new("RemoteUserFloor", self.ledger.floor(occupant));
            standing(self.ledger, "", occupant).into_iter().chain([floor]).collect()
        });
        attributes.clone()
    }

    fn of_neighbour(&self, ad: &Ad, prefix: &str) -> Vec<Attribute> {
        let names = ["PreemptingAccountingGroup", "PreemptingUser", "AccountingGroup", "RemoteUser"];
        let occupant = names.iter().find_map(|name| ad.string(format!("{prefix}{name}")));
        occupant.map(|occupant| standing(self.ledger, prefix, &occupant)).unwrap_or_default()
    }
}

fn standing(ledger: &Ledger, prefix: &str, user: &str) -> Vec<Attribute> {
    let attribute = |name: &str, expr: Expr| Attribute::new(format!("{prefix}{name}").as_str(), expr);
    let mut attributes = vec![
        attribute("RemoteUserPrio", f64::from(ledger.priority(user) as f32).into()),
        attribute("RemoteUserResourcesInUse", usage_call(USER_USAGE, user)),
    ];
    if let Some(group) = ledger.group(user) {
        attributes.extend([
            attribute("RemoteGroup", group.name.into()),
            attribute("RemoteGroupQuota", group.quota.into()),
            attribute("RemoteGroupResourcesInUse", usage_call(GROUP_USAGE, user)),
        ]);
    }
    attributes
}

/// What every request of a turn is given. Usage goes in as calls, which stay right as matches are made.
pub(super) fn for_requests(turn: &Turn<'_>, submitter: &str) -> Vec<Attribute> {
    let mut attributes = vec![
        Attribute::new("SubmitterUserPrio", turn.priority()),
        Attribute::new("SubmittorPrio", turn.priority()),
        Attribute::new("SubmitterUserResourcesInUse", usage_call(SUBMITTER_USAGE, submitter)),
        Attribute::new("SubmitterNegotiatingGroup", turn.negotiating_group()),
        Attribute::new("SubmitterAutoregroup", turn.autoregroup()),
    ];
    if let Some(group) = turn.group() {
        attributes.extend([
            Attribute::new("SubmitterGroup", group.name),
            Attribute::new("SubmitterGroupQuota", group.quota),
            Attribute::new("SubmitterGroupResourcesInUse", usage_call(GROUP_USAGE, submitter)),
        ]);
    }
    attributes
}

/// What tells the schedd which request a match is for, and under which group it was made.
pub(super) struct Stamp {
    attributes: Vec<Attribute>,
    has_group: bool,
}

impl Stamp {
    pub fn new(job: &Ad, cluster: i64, proc: i64) -> Self {
        let copy = |to: &str, from: &str| Some(Attribute::new(to, job.get(from)?.expr()));
        let group = copy("RemoteGroup", "SubmitterGroup");
        let ids = [("_condor_RESOURCE_CLUSTER", cluster), ("_condor_RESOURCE_PROC", proc)];
        let groups = group.iter().cloned().chain(copy("RemoteNegotiatingGroup", "SubmitterNegotiatingGroup"));
        Self {
            attributes: groups.chain(ids.map(|(name, id)| Attribute::new(name, id))).collect(),
            has_group: group.is_some(),
        }
    }

    pub fn apply(&self, slot: &mut Ad) {
        if !self.has_group {
            slot.remove("RemoteGroup");
        }
        // Stock means to copy this from the job too, but looks in the slot, and so only ever removes it.
        slot.remove("RemoteAutoregroup");
        slot.extend(self.attributes.iter().cloned());
    }
}
