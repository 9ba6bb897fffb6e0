//! Usage against share.

use super::*;

fn of(pool: &Pool) -> Overview {
    overview(&pool.cycle_at(NOW).0)
}

fn submitters(overview: &Overview) -> Vec<(&str, f64, f64, i64)> {
    let rounded = |share: f64| (share * 1e6).round() / 1e6;
    overview.submitters.iter().map(|each| (&*each.name, each.usage, rounded(each.share), each.idle_jobs)).collect()
}

#[test]
fn shares_are_those_of_the_first_spin() {
    let pool = Pool::new("UID_DOMAIN = x; ACCOUNTANT_LOCAL_DOMAIN = x; REMOTE_PRIO_FACTOR = 3000");
    let pool = pool.slots("a b c d e f g h", "").jobs("far@y", 9, "").jobs("near@x", 9, "");
    let (record, _) = pool.cycle_at(NOW);
    let overview = overview(&record);
    assert_eq!(submitters(&overview), [("near@x", 6.0, 6.0, 3), ("far@y", 2.0, 2.0, 7)]);
    assert_eq!(record.turns.raw[0].entitlement.limit, 6.0);
    assert_eq!((overview.weight, overview.usage, overview.groups.len()), (8.0, 8.0, 0));
}

#[test]
fn who_holds_slots_and_has_no_ad_is_listed_without_a_share() {
    let pool = Pool::new("").slots("a", r#"State = "Claimed"; Activity = "Busy"; RemoteUser = "gone@x""#);
    let overview = of(&pool.slots("b", "").jobs("ann@x", 1, ""));
    assert_eq!(submitters(&overview), [("ann@x", 1.0, 2.0, 0), ("gone@x", 1.0, 0.0, 0)]);
}

#[test]
fn a_group_includes_its_subgroups_and_its_submitters_divide_its_own_part() {
    let pool = Pool::new(
        "GROUP_NAMES = a a.b z; GROUP_QUOTA_a = 5; GROUP_QUOTA_a.b = 4; GROUP_QUOTA_z = 2; GROUP_ACCEPT_SURPLUS = false;
        NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = false",
    );
    let pool =
        pool.slots("a b c d e f g h", "").jobs("a.ann@x", 3, "").jobs("a.b.bob@x", 3, "").jobs("a.b.cy@x", 3, "");
    let overview = of(&pool);
    let row = |each: &GroupUsage| (each.name.clone(), each.depth, each.subtree.usage, each.subtree.quota);
    let expected = [("a", 0, 5.0, 5.0), ("a.b", 1, 4.0, 4.0), ("z", 0, 0.0, 2.0), ("<none>", 0, 0.0, 1.0)];
    let expected = expected.map(|(name, depth, usage, quota)| (name.to_owned(), depth, usage, quota));
    assert_eq!(overview.groups.iter().map(row).collect::<Vec<_>>(), expected);
    assert_eq!(overview.groups[0].own, Amounts { usage: 1.0, quota: 1.0, share: 1.0, demand: 3.0 });
    assert_eq!(
        submitters(&overview),
        [("a.b.bob@x", 2.0, 2.0, 1), ("a.b.cy@x", 2.0, 2.0, 1), ("a.ann@x", 1.0, 1.0, 2)]
    );
}

#[test]
fn surplus_is_the_borrowers_share_and_no_longer_the_lenders() {
    let pool = |more: &str| {
        let pool = Pool::new(&format!("GROUP_NAMES = a b; GROUP_QUOTA_a = 2; GROUP_QUOTA_b = 6; {more}"));
        of(&pool.slots("a b c d e f g h", "").jobs("a.ann@x", 5, "").jobs("b.bob@x", 1, ""))
    };
    assert_eq!(submitters(&pool("GROUP_ACCEPT_SURPLUS = true")), [("a.ann@x", 5.0, 5.0, 0), ("b.bob@x", 1.0, 3.0, 0)]);
    assert_eq!(submitters(&pool("GROUP_ACCEPT_SURPLUS = false")), [("b.bob@x", 1.0, 6.0, 0), ("a.ann@x", 2.0, 2.0, 3)]);
}

#[test]
fn shares_add_up_to_each_group_and_to_the_pool() {
    for seed in 0..60 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let names = ["a", "a.x", "a.y", "a.y.z", "b", "c"];
        let mut config = format!("GROUP_NAMES = {}", names.join(" "));
        for knob in ["ALLOW_QUOTA_OVERSUBSCRIPTION", "USE_SLOT_WEIGHTS", "EXACT_SHARES"] {
            config += &format!("; NEGOTIATOR_{knob} = {}", random.bool());
        }
        for name in names {
            config += &match random.bool() {
                true => format!("; GROUP_QUOTA_{name} = {}", random.u8(..9)),
                false => format!("; GROUP_QUOTA_DYNAMIC_{name} = 0.{}", random.u8(..10)),
            };
            let knob = ["ACCEPT_SURPLUS", "AUTOREGROUP"][usize::from(random.u8(..4) == 0)];
            config += &format!("; GROUP_{knob}_{name} = {}", random.bool());
        }
        let mut pool = Pool::new(&config).slots("a b c d e f g", "");
        for user in 0..random.u8(..8) {
            let group = names.get(random.usize(..=names.len())).unwrap_or(&"other");
            pool = pool.jobs(&format!("{group}.u{user}@x"), random.u8(1..9).into(), "");
        }
        let overview = of(&pool);
        let is_near = |a: f64, b: f64| (a - b).abs() < 1e-9;
        let top = overview.groups.iter().filter(|group| group.depth == 0);
        assert!(is_near(top.map(|group| group.subtree.share).sum(), overview.weight), "seed {seed}");
        assert!(is_near(overview.submitters.iter().map(|each| each.share).sum(), overview.share), "seed {seed}");
        for group in &overview.groups {
            let prefix = format!("{}.u", group.name.replace("<none>", "other"));
            let members: Vec<_> = overview.submitters.iter().filter(|each| each.name.starts_with(&prefix)).collect();
            let sum = members.iter().map(|each| each.share).sum();
            assert!(members.is_empty() || is_near(sum, group.own.share), "seed {seed}");
        }
    }
}

#[test]
fn the_lists_are_bounded() {
    let names: Vec<String> = (0..510).map(|number| format!("g{number}")).collect();
    let quotas: String = names.iter().map(|name| format!("GROUP_QUOTA_{name} = 1;")).collect();
    let pool = Pool::new(&format!("GROUP_NAMES = {};{quotas}", names.join(" ")));
    let over_quota = r#"State = "Claimed"; Activity = "Busy"; RemoteUser = "g99.u@x""#;
    let pool = pool.slots("b c", over_quota);
    let pool = pool.slots("a", "").jobs(&format!("{}@x", "long".repeat(100)), 1, "");
    let overview = of(&names.iter().fold(pool, |pool, name| pool.jobs(&format!("{name}.u@x"), 1, "")));
    assert_eq!((overview.submitters.len(), overview.omitted_submitters), (500, 11));
    assert_eq!((overview.groups.len(), overview.omitted_groups), (500, 11));
    assert!(overview.submitters.iter().all(|each| each.name.len() < 20));
    assert!(overview.groups.iter().any(|each| each.name == "g99"), "the last by name, but over its quota");
}

#[test]
fn holds_are_counted_by_policy() {
    let pool = Pool::new("NEGOTIATOR_WAKE_TIMEOUT = 300").slots("slot1@asleep1 slot1@asleep2", "Offline = true");
    let pool = Pool { earlier: vec![300], ..pool.jobs("ann@x", 2, "") };
    assert_eq!(of(&pool).restrictions, [("passed_over".to_owned(), 2)].into());
}
