//! The rules for subpools.

use super::*;

const SITES: &[&str] = &["Site = \"east\"", "Site = \"east\"", "Site = \"west\"", "Site = \"west\""];
const GROUPS: &str = "GROUP_NAMES = a b\nGROUP_QUOTA_DYNAMIC_a = 0.5\nGROUP_QUOTA_DYNAMIC_b = 0.5";

fn with(lines: &str, look: impl FnOnce(Case<'_>)) {
    look(Case { config: &format!("NEGOTIATOR_SUBPOOL = Site\n{lines}"), slots: SITES, ..Case::default() });
}

#[test]
fn a_divided_pool_with_overrides_has_no_finding() {
    with("SUBPOOL_East_ACCOUNTING = separate\nSUBPOOL_east_PRIORITY_HALFLIFE = 3600", |case| case.finds(&[]));
}

#[test]
fn an_override_for_a_name_that_no_slot_has_is_found() {
    with("SUBPOOL_eest_ACCOUNTING = separate", |case| case.says("unknown-subpool", "Did you mean east?"));
}

#[test]
fn overrides_that_change_nothing_are_found() {
    let separate = "SUBPOOL_east_ACCOUNTING = separate";
    with("SUBPOOL_east_PRIORITY_HALFLIFE = 3600", |case| case.finds_until("overruled", "is shared", separate));
    with("SUBPOOL_east_SLOT_WIEGHT = Cpus", |case| case.says("misspelt", "Did you mean SUBPOOL_east_SLOT_WEIGHT?"));
    with(&format!("{GROUPS}\nSUBPOOL_east_GROUP_QUOTA_c = 1"), |case| case.says("unlisted-group", "the group c"));
    let undivided = Case { config: separate, slots: SITES, ..Case::default() };
    undivided.finds_until("overruled", "NEGOTIATOR_SUBPOOL is not set", "NEGOTIATOR_SUBPOOL = Site");
}

#[test]
fn an_overridden_quota_that_leaves_its_siblings_too_much_is_found() {
    with(&format!("{GROUPS}\nSUBPOOL_east_GROUP_QUOTA_DYNAMIC_a = 0.75"), |case| {
        case.finds_until("dynamic-quotas", "a gets 0.6, not 0.75", "SUBPOOL_east_GROUP_QUOTA_DYNAMIC_b = 0.25");
    });
}

#[test]
fn an_expression_that_divides_nothing_is_found() {
    let remedy = "NEGOTIATOR_SUBPOOL = Site";
    with("NEGOTIATOR_SUBPOOL = Site + 1", |case| case.finds_until("subpool-error", "s1", remedy));
    with("NEGOTIATOR_SUBPOOL = gpu", |case| case.finds_until("no-subpools", "in quotes", remedy));
}

#[test]
fn a_quota_of_less_than_a_slot_in_a_subpool_is_noted() {
    let quotas = format!("{GROUPS}\nGROUP_QUOTA_DYNAMIC_a = 0.25\nGROUP_QUOTA_DYNAMIC_b = 0.75");
    with(&quotas, |case| {
        let case = Case { submitters: &["Name = \"a.ann@x\""], ..case };
        case.finds_until("quota-below-one", "a in east", "NEGOTIATOR_EXACT_SHARES = true");
    });
}

#[test]
fn a_static_quota_that_is_too_small_for_all_subpools_is_noted() {
    with("GROUP_NAMES = a\nGROUP_QUOTA_a = 1", |case| {
        let case = Case { submitters: &["Name = \"a.ann@x\""], ..case };
        case.finds_until("quota-below-one", "a in east", "GROUP_QUOTA_a = 2");
    });
}

#[test]
fn a_weight_that_no_slot_of_its_subpool_has_is_found() {
    with("SUBPOOL_east_SLOT_WEIGHT = GPUs", |case| {
        case.finds_until("subpool-weight", "not a number above 0", "SUBPOOL_east_SLOT_WEIGHT = 2");
    });
}
