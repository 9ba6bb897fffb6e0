//! The attributes that the negotiator adds: to slots and requests for the site's expressions, and to matches for the
//! schedd.

use classad::{Ad, Attribute, Context, Expr};
use foldhash::HashMap;

use super::Settings;
use crate::fairshare::Accounts;
use crate::matching::{AccountAttributes, GROUP_USAGE, LiveUsage, SUBMITTER_USAGE, USER_USAGE, usage_call};
use crate::pool::attributes::{KnownAttribute, job_ad, slot_ad, text_of};
use crate::pool::{GroupId, JobId, SubpoolId};

/// A startd has at most a few hundred slots; an ad that claims more must not stall the cycle.
const MOST_SLOTS_ON_A_MACHINE: i64 = 4096;

impl LiveUsage for Accounts {
    fn of_user(&self, user: &str) -> f64 {
        self.usage(user)
    }

    fn of_group(&self, user: &str) -> Option<f64> {
        self.group(user).map(|group| group.usage)
    }
}

/// The accounts and settings of a slot's subpool.
pub(super) struct InjectFrom<'a> {
    pub subpool: SubpoolId,
    pub accounts: &'a Accounts,
    pub settings: &'a Settings,
    pub cx: &'a dyn Context,
}

/// Adds to slots what the accountant knows of their occupants.
#[derive(Default)]
pub(super) struct SlotInjector {
    by_occupant: HashMap<(SubpoolId, String), AccountAttributes>,
}

impl SlotInjector {
    /// Adds the attributes that follow from the slot and the settings. Those that come from the accounts, such as
    /// `RemoteUserPrio`, are returned instead, since the index must know that they change from cycle to cycle.
    pub fn inject(&mut self, ad: &mut Ad, occupant: Option<&str>, from: &InjectFrom<'_>) -> AccountAttributes {
        ad.extend(from.settings.match_expressions.iter().cloned());
        if !from.settings.matching.consider_preemption {
            return AccountAttributes::default();
        }
        if let Some(rank) = slot_ad::PREEMPTING_RANK.number(ad, from.cx) {
            slot_ad::CURRENT_RANK.set(ad, rank);
        }
        let own = occupant.map(|occupant| self.of_occupant(occupant, from)).unwrap_or_default();
        let Some(prefix) = &from.settings.cross_slot_prefix else { return own };
        let numbers = 1..=slot_ad::TOTAL_SLOTS.integer(ad, from.cx).unwrap_or(0).min(MOST_SLOTS_ON_A_MACHINE);
        let neighbours = numbers.flat_map(|number| Self::of_neighbour(ad, &format!("{prefix}{number}_"), from));
        own.iter().cloned().chain(neighbours).collect()
    }

    fn of_occupant(&mut self, occupant: &str, from: &InjectFrom<'_>) -> AccountAttributes {
        let attributes = self.by_occupant.entry((from.subpool, occupant.to_owned())).or_insert_with(|| {
            let floor = Attribute::new("RemoteUserFloor", from.accounts.floor(occupant));
            user_attributes(from.accounts, "", occupant).into_iter().chain([floor]).collect()
        });
        attributes.clone()
    }

    fn of_neighbour(ad: &Ad, prefix: &str, from: &InjectFrom<'_>) -> Vec<Attribute> {
        let names = ["PreemptingAccountingGroup", "PreemptingUser", "AccountingGroup", "RemoteUser"];
        let occupant = names.iter().find_map(|name| text_of(&ad.evaluate(format!("{prefix}{name}"), None, from.cx)));
        occupant.map(|occupant| user_attributes(from.accounts, prefix, &occupant)).unwrap_or_default()
    }
}

fn user_attributes(accounts: &Accounts, prefix: &str, user: &str) -> Vec<Attribute> {
    let attribute = |name: &str, expr: Expr| Attribute::new(format!("{prefix}{name}").as_str(), expr);
    let mut attributes = vec![
        attribute("RemoteUserPrio", f64::from(accounts.priority(user) as f32).into()),
        attribute("RemoteUserResourcesInUse", usage_call(USER_USAGE, user)),
    ];
    if let Some(group) = accounts.group(user) {
        attributes.extend([
            attribute("RemoteGroup", group.name.into()),
            attribute("RemoteGroupQuota", group.quota.into()),
            attribute("RemoteGroupResourcesInUse", usage_call(GROUP_USAGE, user)),
        ]);
    }
    attributes
}

/// The names of what [`for_requests`] gives.
pub(super) const FOR_REQUESTS: [&str; 8] = [
    "SubmitterUserPrio",
    "SubmittorPrio",
    "SubmitterUserResourcesInUse",
    "SubmitterNegotiatingGroup",
    "SubmitterAutoregroup",
    "SubmitterGroup",
    "SubmitterGroupQuota",
    "SubmitterGroupResourcesInUse",
];

/// What every request of a submitter is given, in a turn under the cap of `capped_group`.
///
/// Usage goes in as calls, which stay right as matches are made.
pub(super) fn for_requests(submitter: &str, accounts: &Accounts, capped_group: Option<GroupId>) -> Vec<Attribute> {
    let groups = &accounts.settings().groups;
    let priority = accounts.priority(submitter);
    let negotiating_group = groups.get(capped_group.unwrap_or(GroupId::ROOT));
    let mut attributes = vec![
        Attribute::new("SubmitterUserPrio", priority),
        Attribute::new("SubmittorPrio", priority),
        Attribute::new("SubmitterUserResourcesInUse", usage_call(SUBMITTER_USAGE, submitter)),
        Attribute::new(job_ad::SUBMITTER_NEGOTIATING_GROUP.name(), negotiating_group.name.as_str()),
        Attribute::new("SubmitterAutoregroup", capped_group.is_none() && groups.autoregroup()),
    ];
    if let Some(group) = accounts.group(submitter) {
        attributes.extend([
            Attribute::new(job_ad::SUBMITTER_GROUP.name(), group.name),
            Attribute::new("SubmitterGroupQuota", group.quota),
            Attribute::new("SubmitterGroupResourcesInUse", usage_call(GROUP_USAGE, submitter)),
        ]);
    }
    attributes
}

/// What tells the schedd which request a match is for, and under which group it was made.
pub(super) struct MatchAttributes {
    attributes: Vec<Attribute>,
    has_group: bool,
}

impl MatchAttributes {
    pub fn new(request: &Ad, job: JobId) -> Self {
        let copy = |to: &str, from: &KnownAttribute| Some(Attribute::new(to, from.expr(request)?));
        let group = copy("RemoteGroup", &job_ad::SUBMITTER_GROUP);
        let has_group = group.is_some();
        let mut attributes = Vec::from_iter(group);
        attributes.extend(copy("RemoteNegotiatingGroup", &job_ad::SUBMITTER_NEGOTIATING_GROUP));
        attributes.push(Attribute::new("_condor_RESOURCE_CLUSTER", job.cluster));
        attributes.push(Attribute::new("_condor_RESOURCE_PROC", job.proc));
        Self { attributes, has_group }
    }

    pub fn add_to(&self, slot: &mut Ad) {
        if !self.has_group {
            slot.remove("RemoteGroup");
        }
        // Stock means to copy this from the job too, but looks in the slot, and so only ever removes it.
        slot.remove("RemoteAutoregroup");
        slot.extend(self.attributes.iter().cloned());
    }
}
