//! Requests that fit several subpools.

use super::*;

#[test]
fn a_job_goes_where_its_rank_is_highest_within_its_share_there() {
    for preferred in ["east", "west"] {
        let rank = format!("Rank = Site == \"{preferred}\"");
        let sites = || Pool::new(BY_SITE).site("east", 6, "").site("west", 6, "");
        assert_eq!(placed(&sites().jobs("ann@x", 3, &rank).cycle()), format!("ann@{preferred}=3"));
        let both = sites().jobs("ann@x", 20, &rank).jobs("bob@x", 20, "").cycle();
        assert_eq!(placed(&both), "ann@east=3 ann@west=3 bob@east=3 bob@west=3");
    }
}

#[test]
fn a_preference_does_not_pass_a_groups_quota() {
    let knobs = format!("{BY_SITE}GROUP_NAMES = a\nGROUP_QUOTA_DYNAMIC_a = 0.5");
    let pool = Pool::new(&knobs).site("east", 8, "").site("west", 4, "");
    assert_eq!(placed(&pool.jobs("a.ann@x", 3, "Rank = Site == \"west\"").cycle()), "a.ann@east=1 a.ann@west=2");
}

#[test]
fn a_job_takes_a_free_slot_elsewhere_before_it_preempts() {
    let knobs = format!("{BY_SITE}PREEMPTION_REQUIREMENTS = true");
    let pool = Pool::new(&knobs).site("east", 4, &held_by("bob@x")).site("east", 9, "Requirements = false");
    assert_eq!(placed(&pool.site("west", 2, "").jobs("ann@x", 2, "").cycle()), "ann@west=2");
}

#[test]
fn subpools_take_turns_at_a_limit() {
    let pool = Pool::new(&format!("{BY_SITE}DB_LIMIT = 2")).site("east", 9, "").site("west", 4, "");
    let limited = |site| format!("ConcurrencyLimits = \"db\"; {}", only_at(site));
    let mut pool = pool.jobs("ann@x", 9, &limited("east")).jobs("bob@x", 9, &limited("west"));
    let first = pool.cycle();
    assert_eq!(placed(&first), "ann@east=2");
    assert_eq!(first.rejections, ["concurrency limit db reached"; 2]);
    assert_eq!([placed(&pool.cycle()), placed(&pool.cycle())], ["bob@west=2", "ann@east=2"]);
}

#[test]
fn fifty_subpools_cost_a_schedd_two_conversations() {
    let pool = (0..50).fold(Pool::new(BY_SITE), |pool, site| pool.site(&format!("s{site}"), 2, ""));
    let never = "ClusterId = 2; AutoClusterId = 2; Requirements = false";
    let recorded = pool.jobs("ann@x", 500, "").jobs("ann@x", 1, never).cycle();
    assert_eq!(recorded.matches.len(), 100);
    assert_eq!(recorded.conversations, 2);
    assert_eq!(recorded.rejected, [1, 2]);
}

#[test]
fn a_schedd_that_offers_a_few_jobs_at_a_time_is_asked_again_for_the_next_subpool() {
    let mut pool = Pool::new(BY_SITE).site("east", 20, "").site("west", 20, "").jobs("ann@x", 500, "");
    pool.offer_limit = Some(20);
    assert_eq!(placed(&pool.cycle()), "ann@east=20 ann@west=20");
}

#[test]
fn a_schedd_that_is_down_costs_only_its_submitter() {
    let mut pool = Pool::new(BY_SITE).site("east", 2, "").site("west", 2, "").jobs("ann@x", 9, "").jobs("bob@x", 9, "");
    pool.down.push("ann@x".into());
    assert_eq!(placed(&pool.cycle()), "bob@east=2 bob@west=2");
    assert_eq!(Vec::from_iter(&pool.report.submitters_failed), ["ann@x"]);
}

#[test]
fn a_rejection_tells_of_a_claimed_slot_in_any_subpool() {
    let pool = Pool::new(BY_SITE).site("east", 1, &held_by("bob@x")).site("west", 5, "");
    assert_eq!(pool.jobs("ann@x", 1, &only_at("east")).cycle().rejections, ["PREEMPTION_REQUIREMENTS == False"]);
}

const ARITHMETICS: [&str; 4] = [
    "",
    "NEGOTIATOR_EXACT_SHARES = true",
    "GROUP_NAMES = a b\nGROUP_QUOTA_DYNAMIC_a = 0.5\nGROUP_QUOTA_DYNAMIC_b = 0.5\nGROUP_ACCEPT_SURPLUS = true",
    "NEGOTIATOR_RESERVE_AFTER = 1800",
];

fn prefers(site: &str) -> String {
    format!("Rank = Site == \"{site}\"")
}

#[test]
fn nobody_is_evicted_while_another_subpool_has_free_slots_for_the_jobs() {
    for knobs in ARITHMETICS {
        let pool = Pool::new(&format!("{BY_SITE}PREEMPTION_REQUIREMENTS = true\n{knobs}"));
        let pool = pool.site("east", 30, &held_by("b.bob@x")).site("east", 20, "Requirements = false");
        let pool = pool.site("west", 10, "").jobs("a.ann@x", 10, "");
        let mut pool = pool.jobs("b.cy@x", 9, "Requirements = false").jobs("b.di@x", 9, "Requirements = false");
        assert_eq!(placed(&pool.cycle()), "a.ann@west=10", "{knobs}");
    }
}

#[test]
fn jobs_fill_the_subpools_in_the_order_of_their_rank() {
    for [first, second, third] in [["a", "b", "c"], ["c", "b", "a"], ["b", "c", "a"]] {
        let pool =
            Pool::new(BY_SITE).site(first, 2, "Speed = 3").site(second, 3, "Speed = 2").site(third, 9, "Speed = 1");
        let recorded = pool.jobs("ann@x", 6, "Rank = Speed").cycle();
        let count = |site| recorded.slots().iter().filter(|slot| slot.ends_with(site)).count();
        assert_eq!([first, second, third].map(count), [2, 3, 1]);
    }
}

#[test]
fn with_opposite_preferences_each_keeps_a_share_of_the_other_subpool() {
    for knobs in ARITHMETICS {
        let placed_with = |ann, bob| {
            let pool = Pool::new(&format!("{BY_SITE}{knobs}")).site("east", 6, "").site("west", 6, "");
            placed(&pool.jobs("a.ann@x", ann, &prefers("east")).jobs("b.bob@x", bob, &prefers("west")).cycle())
        };
        assert_eq!(placed_with(3, 3), "a.ann@east=3 b.bob@west=3", "{knobs}");
        for (ann, bob) in [(20, 6), (6, 20)] {
            assert_eq!(placed_with(ann, bob), "a.ann@east=3 a.ann@west=3 b.bob@east=3 b.bob@west=3", "{knobs}");
        }
    }
}

#[test]
fn a_preference_gains_nothing_at_a_limit() {
    let pool = Pool::new(&format!("{BY_SITE}DB_LIMIT = 2")).site("east", 9, "").site("west", 4, "");
    let pool = pool.jobs("ann@x", 9, &format!("ConcurrencyLimits = \"db\"; {}", prefers("east")));
    let mut pool = pool.jobs("bob@x", 9, &format!("ConcurrencyLimits = \"db\"; {}", only_at("west")));
    assert_eq!([placed(&pool.cycle()), placed(&pool.cycle())], ["ann@east=2", "bob@west=2"]);
}

#[test]
fn a_preference_does_not_put_a_job_before_its_submitters_earlier_ones() {
    for (earlier, later) in [(String::new(), prefers("east")), (prefers("west"), String::new())] {
        let pool = Pool::new(BY_SITE).site("east", 1, "").site("east", 5, "Requirements = false");
        let pool = pool.site("west", 1, "Requirements = TARGET.Owner == \"bob\"").jobs("bob@x", 1, "Owner = \"bob\"");
        let pool = pool.jobs("ann@x", 1, &format!("ClusterId = 2; AutoClusterId = 2; {earlier}"));
        let recorded = pool.jobs("ann@x", 1, &format!("ClusterId = 3; AutoClusterId = 3; {later}")).cycle();
        assert!(recorded.matches.iter().all(|(_, request, _)| request.cluster != 3));
    }
}

#[test]
fn jobs_that_a_schedd_offers_late_wait_for_the_subpool_that_they_prefer() {
    let mut pool = Pool::new(BY_SITE).site("east", 100, "").site("west", 100, "").jobs("ann@x", 60, &prefers("east"));
    pool.offer_limit = Some(20);
    assert_eq!(placed(&pool.cycle()), "ann@east=20");
}

#[test]
fn jobs_for_a_subpool_with_free_slots_are_found_behind_those_for_a_full_one() {
    for knobs in ["", "NEGOTIATOR_RESERVE_AFTER = 1800"] {
        let pool = Pool::new(&format!("{BY_SITE}{knobs}")).site("cpu", 2, &held_by("ann@x")).site("gpu", 8, "");
        let pool = pool.jobs("ann@x", 40, &only_at("cpu")).jobs("bob@x", 9, &only_at("gpu"));
        let mut pool = pool.jobs("ann@x", 9, &format!("ClusterId = 2; AutoClusterId = 2; {}", only_at("gpu")));
        pool.offer_limit = Some(20);
        assert_eq!(placed(&pool.cycle()), "ann@gpu=4 bob@gpu=4", "{knobs}");
    }
}

#[test]
fn one_free_slot_does_not_let_the_other_jobs_evict_beside_it() {
    for knobs in ARITHMETICS {
        let pool = Pool::new(&format!("{BY_SITE}PREEMPTION_REQUIREMENTS = true\n{knobs}"));
        let pool = pool.site("east", 30, &held_by("b.bob@x")).site("east", 1, "").site("west", 12, "");
        let recorded = pool.jobs("a.ann@x", 6, &prefers("east")).cycle();
        assert_eq!(placed(&recorded), "a.ann@east=1 a.ann@west=5", "{knobs}");
    }
}

#[test]
fn jobs_evict_once_no_subpool_has_a_free_slot_for_them() {
    let pool = Pool::new(&format!("{BY_SITE}PREEMPTION_REQUIREMENTS = true"));
    let pool = pool.site("east", 30, &held_by("bob@x")).site("east", 1, "").site("west", 2, "");
    assert_eq!(placed(&pool.jobs("ann@x", 6, &prefers("east")).cycle()), "ann@east=4 ann@west=2");
}

#[test]
fn requirements_that_hold_only_when_folded_find_their_subpool() {
    let pool = Pool::new(BY_SITE).site("east", 9, "").site("west", 2, "");
    let job = r#"Requirements = Site == "west" && (TARGET.Site > 3 || true)"#;
    assert_eq!(placed(&pool.jobs("ann@x", 2, job).cycle()), "ann@west=2");
}

#[test]
fn jobs_without_a_group_get_their_preference_under_autoregroup() {
    let pool = Pool::new(&format!("{BY_SITE}GROUP_NAMES = b\nGROUP_QUOTA_DYNAMIC_b = 0.5\nGROUP_AUTOREGROUP = true"));
    let pool = pool.site("east", 30, "").site("west", 20, "").jobs("ann@x", 5, &prefers("east"));
    assert_eq!(placed(&pool.jobs("b.bob@x", 1, &prefers("west")).cycle()), "ann@east=5 b.bob@west=1");
}

#[test]
fn a_schedd_with_a_limit_on_its_offers_is_not_asked_again_for_each_subpool() {
    let pool = (0..5).fold(Pool::new(BY_SITE), |pool, site| pool.site(&format!("s{site}"), 24, ""));
    let mut pool = (0..24).fold(pool, |pool, user| pool.jobs(&format!("u{user}@x"), 500, ""));
    pool.offer_limit = Some(20);
    let recorded = pool.cycle();
    assert_eq!((recorded.matches.len(), recorded.conversations), (120, 2 * 24));
}

#[test]
fn groups_whose_jobs_fit_elsewhere_take_none_of_a_small_subpools_surplus() {
    let names = Vec::from_iter((0..10).map(|number| format!("g{number}")));
    let quotas: String = names.iter().map(|name| format!("GROUP_QUOTA_DYNAMIC_{name} = 0.1\n")).collect();
    let knobs = format!("{BY_SITE}GROUP_NAMES = {}\n{quotas}GROUP_ACCEPT_SURPLUS = true", names.join(" "));
    let pool = Pool::new(&knobs).site("cpu", 20, &held_by("g0.u@x")).site("gpu", 8, "");
    let pool = names[..9].iter().fold(pool, |pool, name| pool.jobs(&format!("{name}.u@x"), 9, &only_at("cpu")));
    assert_eq!(placed(&pool.jobs("g9.u@x", 20, &only_at("gpu")).cycle()), "g9.u@gpu=8");
}

#[test]
fn no_machine_is_woken_while_another_subpool_has_free_slots_for_the_jobs() {
    let pool = Pool::new(&format!("{BY_SITE}NEGOTIATOR_PRE_JOB_RANK = Offline =!= true"));
    let pool = pool.site("east", 9, "Offline = true").site("east", 2, "").site("west", 5, "");
    assert_eq!(placed(&pool.jobs("ann@x", 6, "").cycle()), "ann@east=2 ann@west=4");
}
