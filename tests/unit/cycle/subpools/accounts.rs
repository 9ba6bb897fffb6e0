//! Shared and separate accounts, and the bounds on users and groups.

use engine::fairshare::Field;

use super::*;

const GPUS_APART: &str = "SUBPOOL_gpu_ACCOUNTING = separate\n";

/// Ann has held all 50 cores for a week, and now she and Bob want the 8 GPUs.
fn after_a_week_on_the_cores(knobs: &str) -> Pool {
    let mut pool = Pool::new(&format!("{BY_SITE}{knobs}")).site("cpu", 50, &held_by("ann@x")).site("gpu", 8, "");
    pool.at(0);
    pool.at(7 * 86_400);
    pool.jobs("ann@x", 20, &only_at("gpu")).jobs("bob@x", 20, &only_at("gpu"))
}

#[test]
fn use_of_one_subpool_counts_in_another_unless_that_is_separate() {
    assert_eq!(placed(&after_a_week_on_the_cores(GPUS_APART).at(7 * 86_400)), "ann@gpu=4 bob@gpu=4");
    assert_eq!(placed(&after_a_week_on_the_cores("").at(7 * 86_400)), "ann@gpu=1 bob@gpu=7");
}

#[test]
fn a_separate_priority_ages_by_its_own_half_life_and_outlasts_a_restart() {
    let knobs = format!("{BY_SITE}{GPUS_APART}SUBPOOL_gpu_PRIORITY_HALFLIFE = 100");
    let mut pool = Pool::new(&knobs).site("gpu", 10, &held_by("ann@x")).site("cpu", 1, "");
    pool.at(0);
    pool.restart();
    pool.slots.clear();
    // After one half-life her priority is 5.25, against his 0.5.
    let mut pool = pool.site("gpu", 23, "").site("cpu", 1, "");
    pool = pool.jobs("ann@x", 50, &only_at("gpu")).jobs("bob@x", 50, &only_at("gpu"));
    assert_eq!(placed(&pool.at(100)), "ann@gpu=2 bob@gpu=21");
    let accountant = pool.accountant.lock().unwrap();
    assert_eq!(accountant.record("ann@x").unwrap().real_priority(), 0.5);
    assert_eq!(usage(&accountant, "bob@x"), 0.0);
}

#[test]
fn separate_accounts_are_forgotten_once_they_have_decayed_or_their_user_is_deleted() {
    let pool = Pool::new(&format!("{BY_SITE}{GPUS_APART}"));
    let mut pool = pool.site("gpu", 4, &held_by("ann@x")).site("gpu", 4, &held_by("bob@x"));
    let notes = |pool: &Pool| pool.accountant.lock().unwrap().notes("Subpool").into_keys().collect::<Vec<_>>();
    pool.at(0);
    pool.slots.clear();
    pool.at(86_400);
    assert_eq!(notes(&pool), ["gpu ann@x", "gpu bob@x"]);
    pool.accountant.lock().unwrap().delete("bob@x");
    assert_eq!(notes(&pool), ["gpu ann@x"]);
    pool.at(5 * 86_400);
    assert_eq!(notes(&pool), [""; 0]);
}

#[test]
fn a_factor_holds_everywhere_and_a_ceiling_across_the_shared_subpools() {
    let pool = Pool::new(&format!("{BY_SITE}{GPUS_APART}")).site("gpu", 8, "");
    let mut pool = pool.site("a", 1, "").jobs("ann@x", 20, &only_at("gpu")).jobs("bob@x", 20, &only_at("gpu"));
    pool.accountant.lock().unwrap().set("ann@x", Field::PriorityFactor, 3000.0);
    assert_eq!(placed(&pool.cycle()), "ann@gpu=2 bob@gpu=6");

    let pool = Pool::new(&format!("{BY_SITE}{GPUS_APART}")).site("gpu", 8, "").site("a", 2, &held_by("ann@x"));
    let mut pool = pool.site("a", 2, "").site("b", 9, "").site("c", 8, "").jobs("ann@x", 50, "");
    pool.accountant.lock().unwrap().set("ann@x", Field::Ceiling, 5.0);
    assert_eq!(placed(&pool.cycle()), "ann@b=3 ann@gpu=8");
}

#[test]
fn a_floor_is_granted_once_and_not_in_each_subpool() {
    // Her share of the twelve free slots is one, and she holds four elsewhere or none.
    for (holder, expected) in [("cy@x", "ann@b=6 bob@b=6"), ("ann@x", "ann@b=2 bob@b=10")] {
        let pool = Pool::new(&format!("{BY_SITE}NEGOTIATOR_EXACT_SHARES = true"));
        let mut pool =
            pool.site("a", 4, &held_by(holder)).site("b", 12, "").jobs("ann@x", 50, "").jobs("bob@x", 50, "");
        pool.accountant.lock().unwrap().set("ann@x", Field::PriorityFactor, 11_000.0);
        pool.accountant.lock().unwrap().set("ann@x", Field::Floor, 6.0);
        assert_eq!(placed(&pool.cycle()), expected);
    }
}

#[test]
fn nobody_passes_the_user_maximum_even_on_a_partitionable_slot() {
    for (maximum, expected) in [("0.34", "ann@gpu=3"), ("5", "ann@gpu=4"), ("0.01", "")] {
        for exact in [false, true] {
            let knobs = format!("{BY_SITE}SUBPOOL_gpu_USER_MAXIMUM = {maximum}\nNEGOTIATOR_EXACT_SHARES = {exact}");
            let pool = Pool::new(&knobs).site("gpu", 1, &held_by("ann@x")).site("gpu", 11, "").site("cpu", 5, "");
            assert_eq!(placed(&pool.jobs("ann@x", 20, &only_at("gpu")).cycle()), expected, "{maximum}");
        }
    }
    let knobs = format!("{BY_SITE}SUBPOOL_gpu_SLOT_WEIGHT = GPUs\nSUBPOOL_gpu_USER_MAXIMUM = 2");
    let machine =
        "PartitionableSlot = true; Cpus = 32; GPUs = 4; SlotWeight = Cpus; MachineResources = \"Cpus Memory GPUs\"";
    let mut pool = Pool::new(&knobs).site("gpu", 3, machine).jobs("ann@x", 20, "RequestGPUs = 1");
    let recorded = pool.cycle();
    assert_eq!(placed(&recorded), "ann@gpu=2");
    assert!(recorded.matches.iter().all(|(.., made)| made.ad.contains("RestrictToAuthenticatedIdentity")));
}

#[test]
fn each_site_is_split_between_the_groups() {
    for exact in [false, true] {
        let groups = "GROUP_NAMES = a b\nGROUP_QUOTA_DYNAMIC_a = 0.5\nGROUP_QUOTA_DYNAMIC_b = 0.5";
        let pool = Pool::new(&format!("{BY_SITE}{groups}\nNEGOTIATOR_EXACT_SHARES = {exact}"));
        let mut pool = pool.site("east", 4, "").site("west", 8, "").jobs("a.ann@x", 30, "").jobs("b.bob@x", 30, "");
        assert_eq!(placed(&pool.cycle()), "a.ann@east=2 a.ann@west=4 b.bob@east=2 b.bob@west=4");
        let accountant = pool.accountant.lock().unwrap();
        assert_eq!(accountant.groups().iter().map(|group| group.quota).collect::<Vec<_>>(), [0.0, 6.0, 6.0]);
        assert_eq!(usage(&accountant, "a"), 6.0);
    }
}

#[test]
fn a_static_quota_is_divided_by_weight_unless_it_is_overridden() {
    let placed_with = |knobs: &str| {
        let pool = Pool::new(&format!("{BY_SITE}GROUP_NAMES = a\nGROUP_QUOTA_a = 6\n{knobs}"));
        placed(&pool.site("east", 10, "").site("west", 20, "").jobs("a.ann@x", 30, "").cycle())
    };
    assert_eq!(placed_with(""), "a.ann@east=2 a.ann@west=4");
    assert_eq!(placed_with("SUBPOOL_west_GROUP_QUOTA_a = 1"), "a.ann@east=2 a.ann@west=1");
    assert_eq!(placed_with("SUBPOOL_west_GROUP_QUOTA_DYNAMIC_a = 0.1"), "a.ann@east=2 a.ann@west=2");
}

#[test]
fn a_small_static_quota_is_neither_lost_nor_multiplied_among_many_subpools() {
    for (cores, matches) in [(1, 5), (4, 2)] {
        let pool = Pool::new(&format!("{BY_SITE}GROUP_NAMES = a\nGROUP_QUOTA_a = 5"));
        let pool = (0..20).fold(pool, |pool, site| pool.site(&format!("s{site}"), 3, &format!("Cpus = {cores}")));
        assert_eq!(pool.jobs("a.ann@x", 100, "").cycle().matches.len(), matches);
    }
}

#[test]
fn a_group_whose_jobs_hold_more_gpus_than_cores_still_gets_its_quota() {
    let knobs = format!("{BY_SITE}GROUP_NAMES = a\nGROUP_QUOTA_DYNAMIC_a = 1\nSUBPOOL_gpu_SLOT_WEIGHT = GPUs");
    let pool = Pool::new(&knobs).site("gpu", 2, &format!("GPUs = 4; {}", held_by("a.ann@x")));
    assert_eq!(placed(&pool.site("gpu", 2, "GPUs = 4").jobs("a.ann@x", 1, "").cycle()), "a.ann@gpu=1");
}

#[test]
fn static_quotas_are_rounded_up_in_different_subpools() {
    let pool =
        Pool::new(&format!("{BY_SITE}GROUP_NAMES = a b c\nGROUP_QUOTA_a = 2\nGROUP_QUOTA_b = 2\nGROUP_QUOTA_c = 2"));
    let pool = pool.site("x", 2, "").site("y", 2, "").site("z", 2, "");
    assert_eq!(pool.jobs("a.u@x", 9, "").jobs("b.u@x", 9, "").jobs("c.u@x", 9, "").cycle().matches.len(), 6);

    let nested = "GROUP_NAMES = a a.x a.y\nGROUP_QUOTA_a = 10\nGROUP_QUOTA_a.x = 5\nGROUP_QUOTA_a.y = 5";
    let pool = Pool::new(&format!("{BY_SITE}{nested}")).site("x", 9, "").site("y", 9, "").site("z", 9, "");
    assert_eq!(pool.jobs("a.x.u@x", 9, "").jobs("a.y.u@x", 9, "").cycle().matches.len(), 10);
}

#[test]
fn a_quota_of_its_own_in_one_subpool_takes_nothing_from_the_part_in_another() {
    let pool = Pool::new(&format!("{BY_SITE}GROUP_NAMES = a\nGROUP_QUOTA_a = 4\nSUBPOOL_east_GROUP_QUOTA_a = 8"));
    let pool = pool.site("east", 8, &held_by("a.ann@x")).site("east", 2, "").site("west", 10, "");
    assert_eq!(placed(&pool.jobs("a.ann@x", 30, "").cycle()), "a.ann@west=2");
}

#[test]
fn equal_users_and_groups_take_turns_at_subpools_of_one_slot() {
    let groups = "GROUP_NAMES = a b\nGROUP_QUOTA_DYNAMIC_a = 0.5\nGROUP_QUOTA_DYNAMIC_b = 0.5\n";
    let exact = "NEGOTIATOR_EXACT_SHARES = true\n";
    for knobs in [String::new(), exact.into(), format!("{groups}{exact}")] {
        let pool = (0..10).fold(Pool::new(&format!("{BY_SITE}{knobs}")), |pool, n| pool.site(&format!("s{n}"), 1, ""));
        let recorded = pool.jobs("a.ann@x", 20, "").jobs("b.bob@x", 20, "").cycle();
        assert_eq!(recorded.matches.iter().filter(|(user, ..)| user == "a.ann@x").count(), 5, "{knobs}");
    }
}

#[test]
fn a_floor_is_kept_for_jobs_that_prefer_another_subpool() {
    let pool = Pool::new(&format!("{BY_SITE}NEGOTIATOR_EXACT_SHARES = true")).site("east", 4, "").site("west", 12, "");
    let mut pool = pool.jobs("ann@x", 50, r#"Rank = Site == "west""#).jobs("bob@x", 50, r#"Rank = Site == "east""#);
    pool.accountant.lock().unwrap().set("bob@x", Field::PriorityFactor, 1e6);
    pool.accountant.lock().unwrap().set("bob@x", Field::Floor, 10.0);
    assert_eq!(placed(&pool.cycle()), "ann@west=6 bob@east=4 bob@west=6");
}
