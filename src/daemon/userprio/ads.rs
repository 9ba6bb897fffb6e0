//! The accountant's records as the ads that tools read.

use std::collections::BTreeSet;

use classad::{Ad, Attribute, Context, Expr};

use crate::daemon::projection;
use engine::fairshare::{Accountant, CustomerRecord, Field};
use engine::pool::{GroupId, IdVec};

/// What every entry reports, as 0 if unknown.
const USAGE: [Field; 6] = [
    Field::ResourcesUsed,
    Field::WeightedResourcesUsed,
    Field::AccumulatedUsage,
    Field::WeightedAccumulatedUsage,
    Field::BeginUsageTime,
    Field::LastUsageTime,
];

/// The ads for the collector after a cycle: one for each of its submitters, then the groups.
pub fn accounting_ads<'a>(
    accountant: &Accountant,
    negotiator_name: &str,
    submitters: impl IntoIterator<Item = &'a str>,
) -> Vec<Ad> {
    let submitters = BTreeSet::from_iter(submitters).into_iter().filter_map(|name| {
        let record = accountant.record(name).filter(|record| record.get(Field::ResourcesUsed).is_some())?;
        Some(describe(accountant, name, record, record.to_ad()))
    });
    let groups = accountant.settings().groups.depth_first().into_iter().map(|group| group_ad(accountant, group));
    let finish = |mut ad: Ad| {
        ad.set("MyType", "Accounting");
        ad.set("NegotiatorName", negotiator_name);
        ad.set("LastUpdate", accountant.updated_at());
        ad
    };
    submitters.chain(groups).map(finish).collect()
}

/// What QUERY_ACCOUNTING_ADS chooses from.
pub fn of_all_records(accountant: &Accountant) -> Vec<Ad> {
    let ads = accountant.records().map(|(name, record)| {
        let mut ad = describe(accountant, name, record, record.to_ad());
        ad.set("LastUpdate", accountant.updated_at());
        if is_group(name) {
            add_quotas(accountant, accountant.settings().groups.group_of(name), &mut ad);
        }
        for hidden in ["MyType", "TargetType", "CurrentTime", "UnchargedTime", "WeightedUnchargedTime"] {
            ad.remove(hidden);
        }
        ad
    });
    ads.collect()
}

/// Applies a query's `Requirements`, `LimitResults` and `Projection`.
pub fn select(ads: impl IntoIterator<Item = Ad>, query: &Ad, context: &dyn Context) -> Vec<Ad> {
    let is_wanted = |ad: &Ad| {
        let holds = |test: &Attribute| classad::evaluate(test.expr(), ad, None, context).as_bool() == Some(true);
        query.get("Requirements").is_none_or(holds)
    };
    let most = query.integer("LimitResults").map_or(usize::MAX, |most| most.try_into().unwrap_or(0));
    ads.into_iter().filter(is_wanted).take(most).map(projection::of(query)).collect()
}

/// The answer to GET_PRIORITY and GET_PRIORITY_ROLLUP: all entries in one ad, numbered from 1.
pub fn priority_table(accountant: &Accountant, roll_up: bool) -> Ad {
    let mut entries = group_entries(accountant, roll_up);
    entries.extend(accountant.records().filter(|(name, _)| !is_group(name)).map(|(name, record)| {
        let fields = [Field::PriorityFactor, Field::SubmitterShare, Field::SubmitterLimit];
        describe(accountant, name, record, numbers(record, USAGE.into_iter().chain(fields)))
    }));
    let numbered = (1..).zip(&entries).flat_map(|(number, entry)| {
        entry.iter().map(move |a| Attribute::new(format!("{}{number}", a.name().as_str()).as_str(), a.expr().clone()))
    });
    let limits = accountant
        .concurrency_limits()
        .iter()
        .map(|(name, used)| Attribute::new(format!("ConcurrencyLimit_{}", name.replace('.', "_")).as_str(), *used));
    let mut table: Ad = numbered.chain(limits).collect();
    table.set("LastUpdate", accountant.updated_at());
    table.set("NumSubmittors", entries.len() as i64);
    table
}

/// The answer to GET_RESLIST.
pub fn resource_list(accountant: &Accountant, name: &str) -> Ad {
    let held = (1..).zip(accountant.resources_of(name)).filter(|_| !is_group(name));
    held.flat_map(|(number, (slot, since))| {
        [
            Attribute::new(format!("Name{number}").as_str(), slot),
            Attribute::new(format!("StartTime{number}").as_str(), since),
        ]
    })
    .collect()
}

fn group_entries(accountant: &Accountant, roll_up: bool) -> Vec<Ad> {
    let tree = &accountant.settings().groups;
    let mut entries: IdVec<GroupId, Ad> = tree.ids().map(|group| group_ad(accountant, group)).collect();
    for (entry, group) in entries.iter_mut().zip(tree.iter()) {
        let field = Field::HierWeightedResourcesUsed;
        entry.set(field.name(), accountant.record(&group.name).map_or(0.0, |record| record.number(field)));
        if roll_up {
            entry.set("Priority", 0.0);
        } else {
            entry.set("PriorityFactor", group.priority_factor.unwrap_or(0.0));
        }
    }
    // Children have greater ids than their parents, so each group is complete before it is added to its parent.
    for (group, parent) in tree.ids().rev().filter_map(|id| Some((id, tree.parent(id).filter(|_| roll_up)?))) {
        for field in USAGE {
            let [above, own] = [parent, group].map(|entry| entries[entry].number(field.name()).unwrap_or(0.0));
            let both = match field {
                Field::BeginUsageTime => above.min(own),
                Field::LastUsageTime => above.max(own),
                _ => above + own,
            };
            entries[parent].insert(field.attribute(field.name(), both));
        }
    }
    entries.into()
}

fn group_ad(accountant: &Accountant, group: GroupId) -> Ad {
    let tree = &accountant.settings().groups;
    let name = tree.get(group).name.as_str();
    let blank = CustomerRecord::default();
    let record = accountant.record(name).unwrap_or(&blank);
    let mut ad = numbers(record, USAGE.into_iter().chain([Field::PriorityFactor]));
    ad.set("Name", name);
    ad.set("IsAccountingGroup", true);
    ad.set("AccountingGroup", tree.get(tree.parent(group).unwrap_or(group)).name.as_str());
    ad.set("Priority", record.effective_priority());
    add_quotas(accountant, group, &mut ad);
    ad
}

fn add_quotas(accountant: &Accountant, group: GroupId, ad: &mut Ad) {
    let settings = accountant.settings().groups.get(group);
    let status = &accountant.groups()[group];
    let policy = match (settings.autoregroup, settings.accept_surplus) {
        (true, _) => "regroup",
        (false, true) => "byquota",
        (false, false) => "no",
    };
    ad.set("SurplusPolicy", policy);
    ad.set("ConfigQuota", settings.quota.configured());
    ad.set("EffectiveQuota", status.quota);
    ad.set("SubtreeQuota", status.subtree_quota);
    ad.set("GroupSortKey", status.sort_key);
    ad.set("Requested", status.demand);
}

/// Adds who a record is about, and its standing.
fn describe(accountant: &Accountant, name: &str, record: &CustomerRecord, mut ad: Ad) -> Ad {
    let tree = &accountant.settings().groups;
    ad.set("Name", name);
    ad.set("IsAccountingGroup", is_group(name));
    ad.set("AccountingGroup", tree.get(tree.group_of(name)).name.as_str());
    ad.set("Priority", record.effective_priority());
    ad.set("Ceiling", record.ceiling().unwrap_or(-1));
    ad.set("Floor", record.floor());
    let in_subpool = |(subpool, priority): (&str, f64)| {
        Expr::record(Ad::from_iter([Attribute::new("Subpool", subpool), Attribute::new("RealPriority", priority)]))
    };
    let separate: Vec<Expr> = accountant.priorities_in_subpools(name).map(in_subpool).collect();
    if !separate.is_empty() {
        ad.set("SubpoolPriorities", Expr::list(separate));
    }
    ad
}

fn numbers(record: &CustomerRecord, fields: impl Iterator<Item = Field>) -> Ad {
    fields.map(|field| field.attribute(field.name(), record.number(field))).collect()
}

fn is_group(name: &str) -> bool {
    !name.contains('@')
}
