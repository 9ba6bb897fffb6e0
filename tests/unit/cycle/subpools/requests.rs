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
