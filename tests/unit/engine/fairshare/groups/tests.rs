//! Group quotas. The expected counts were observed on HTCondor 25.14 and 23.9.

use super::Quota::{Dynamic, Static};
use crate::fairshare::*;
use crate::test_accounts::*;

fn three(quotas: [Quota; 3], accept_surplus: bool) -> Vec<GroupSettings> {
    let groups = ["g1", "g2", "g3"].into_iter().zip(quotas);
    groups.map(|(name, quota)| GroupSettings { accept_surplus, ..group(name, quota) }).collect()
}

fn run(settings: Settings, jobs: &[(&str, i64)]) -> Vec<usize> {
    let submitters: Vec<_> = jobs.iter().map(|&(name, idle)| submitter(name, idle)).collect();
    SimpleMatchmaker::new(&[1.0; 20]).run(&mut Accountant::new(settings), &submitters, &[]).matches
}

fn matches(settings: Settings) -> Vec<usize> {
    run(settings, &[("g1.a@x", 30), ("g2.b@x", 30), ("g3.c@x", 2)])
}

#[test]
fn static_quotas() {
    let quotas = [4.0, 8.0, 6.0].map(Static);
    assert_eq!(matches(with_groups(three(quotas, false))), [4, 8, 2]);
    assert_eq!(matches(with_groups(three(quotas, true))), [6, 12, 2]);
    let mut groups = three(quotas, false);
    groups[0].autoregroup = true;
    assert_eq!(matches(with_groups(groups)), [10, 8, 2]);
}

#[test]
fn dynamic_quotas() {
    assert_eq!(matches(with_groups(three([Dynamic(0.33); 3], false))), [6, 6, 2]);
    assert_eq!(matches(with_groups(three([Dynamic(0.33); 3], true))), [9, 9, 2]);
    assert_eq!(matches(with_groups(three([0.25, 0.6, 0.15].map(Dynamic), true))), [5, 12, 2]);
}

#[test]
fn oversubscribed_quotas() {
    let settings = || with_groups(three([20.0, 20.0, 0.0].map(Static), false));
    assert_eq!(matches(settings()), [20, 0, 0]);
    assert_eq!(matches(Settings { oversubscribe: false, ..settings() }), [10, 10, 0]);
    assert_eq!(matches(Settings { round_robin_rate: 3.0, ..settings() }), [11, 9, 0]);
}

#[test]
fn fractions_are_pooled_only_with_weights_off() {
    let settings = || with_groups(three([Dynamic(1.0 / 3.0); 3], true));
    let jobs = [("g1.a@x", 30), ("g2.b@x", 30), ("g3.c@x", 30)];
    assert_eq!(run(settings(), &jobs), [6, 6, 6]);
    assert_eq!(run(Settings { use_slot_weights: false, ..settings() }, &jobs), [7, 6, 6]);
}

#[test]
fn a_left_over_slot_goes_round_from_cycle_to_cycle() {
    let groups = [group("g1", Dynamic(0.5)), group("g2", Dynamic(0.5))];
    let settings = with_groups(groups.map(|group| GroupSettings { accept_surplus: true, ..group }));
    let mut accountant = Accountant::new(Settings { use_slot_weights: false, ..settings });
    let submitters = [submitter("g1.a@x", 30), submitter("g2.b@x", 30)];
    for (cycle, expected) in (0..).zip([[3, 2], [2, 3], [3, 2]]) {
        let matchmaker = SimpleMatchmaker { now: NOW + cycle, ..SimpleMatchmaker::new(&[1.0; 5]) };
        assert_eq!(matchmaker.run(&mut accountant, &submitters, &[]).matches, expected);
    }
}

#[test]
fn a_parent_bounds_its_children() {
    let child = |name| GroupSettings { accept_surplus: true, ..group(name, Static(4.0)) };
    let settings = || with_groups([group("p", Static(10.0)), child("p.x"), child("p.y")]);
    let jobs = [("p.x.a@x", 30), ("p.y.b@x", 30)];
    assert_eq!(run(settings(), &jobs), [9, 1]);
    assert_eq!(run(Settings { strict_quota: false, ..settings() }, &jobs), [9, 9]);
    assert_eq!(run(Settings { oversubscribe: false, ..settings() }, &jobs), [5, 5]);
}

#[test]
fn a_group_gets_nothing_when_no_group_lacks_anything() {
    // Demand counts no running jobs here, so the allocation is 2 and is met; yet the quota is not reached.
    let settings = with_groups([GroupSettings { accept_surplus: true, ..group("g", Static(10.0)) }]);
    let matchmaker = SimpleMatchmaker::new(&[1.0; 20]);
    let matchmaker = matchmaker.run(&mut Accountant::new(settings), &[submitter("g.a@x", 2)], &claimed(3, "g.a@x"));
    assert_eq!((matchmaker.turns.len(), matchmaker.matches[0]), (1, 0));
}

#[test]
fn names_find_the_deepest_group_in_any_case() {
    let names = ["b", "A.x", "a", "B", "c.y", "<none>"];
    let (tree, ignored) = GroupTree::new(names.map(|name| group(name, Static(1.0))).into(), false, false);
    assert_eq!(Vec::from_iter(tree.iter().map(|group| &group.name)), ["<none>", "a", "b", "A.x"]);
    let orphan = IgnoredGroup::Orphan { name: "c.y".to_owned(), parent: "c".to_owned() };
    assert_eq!(ignored, [IgnoredGroup::Reserved, IgnoredGroup::Repeated("B".to_owned()), orphan]);
    for (name, group) in [("a.X.deep.u@d.org", "A.x"), ("a.x@d", "a"), ("a@d", ROOT), ("c.y.u@d", ROOT), ("A", "a")] {
        assert_eq!(tree.get(tree.group_of(name)).name, group, "{name}");
    }
}

#[test]
fn policy_sees_the_previous_cycles_quota_even_after_a_reconfiguration() {
    let mut accountant = Accountant::new(with_groups([group("g", Static(4.0))]));
    assert_eq!(accountant.begin_cycle(NOW, [], &[], &[]).group("g.a@x"), None);
    SimpleMatchmaker::new(&[1.0; 20]).run(&mut accountant, &[], &[]);
    accountant.reconfigure(with_groups([group("f", Static(1.0)), group("g", Static(9.0))]), NOW);
    let held = claimed(2, "g.b@x");
    let accounts = accountant.begin_cycle(NOW, held.iter().map(|slot| (slot, 1.5)), &[], &[]);
    assert_eq!(accounts.group("g.a@x"), Some(GroupFigures { name: "g", quota: 4.0, usage: 3.0 }));
}
