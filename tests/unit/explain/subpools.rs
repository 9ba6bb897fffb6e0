//! Answers in a pool with subpools.

use super::*;

const GROUPS: &str =
    "NEGOTIATOR_SUBPOOL = Site; GROUP_NAMES = a b; GROUP_QUOTA_DYNAMIC_a = 0.5; GROUP_QUOTA_DYNAMIC_b = 0.5";
const EAST: &str = r#"Site = "east""#;
const WEST: &str = r#"Site = "west""#;
const ONLY_EAST: &str = r#"Requirements = Site == "east""#;

fn held_by(site: &str, user: &str) -> String {
    format!(r#"{site}; State = "Claimed"; RemoteUser = "{user}""#)
}

fn summary(after: &After<'_>) -> Vec<(Category, i64)> {
    let Verdict::Pool(pool) = after.ask("").verdict else { panic!("not about the pool") };
    pool.progress.idle.iter().map(|each| (each.cause, each.jobs)).collect()
}

#[test]
fn a_quota_in_one_subpool_stops_a_job_although_the_group_is_below_its_quota_of_the_pool() {
    for held in ["e1", "e1 e2"] {
        let free = if held == "e1" { "e2 e3 e4" } else { "e3 e4" };
        let pool = Pool::new(GROUPS).slots(held, &held_by(EAST, "a.ann@x")).slots(free, EAST);
        let pool = pool.slots("w1 w2 w3 w4", WEST).jobs("a.ann@x", 5, ONLY_EAST);
        let after = pool.cycle();
        assert_eq!(after.kinds("1.4"), ["group_quota"]);
        assert_eq!(
            after.ask("1.4").sentence,
            "Job 1.4 is idle because in the subpool east, its group a has reached its quota: it holds 2, and may hold 2."
        );
        assert_eq!(summary(&after)[0].0, Category::GroupQuota, "{held}");
    }
}

#[test]
fn a_quota_in_a_subpool_that_the_job_does_not_fit_is_no_cause() {
    let pool = Pool::new(GROUPS).slots("w1 w2", &held_by(WEST, "a.ann@x")).slots("w3 w4", WEST);
    let pool = pool.slots("e1 e2", &held_by(EAST, "b.bob@x")).jobs("a.ann@x", 3, ONLY_EAST);
    let after = pool.cycle();
    assert_eq!(after.kinds("1.0"), ["busy"]);
    assert_eq!(after.idle("1.0").subpool.as_deref(), Some("east"));
    assert_eq!(summary(&after), [(Category::Busy, 3)]);
}

#[test]
fn a_job_that_fits_no_subpool_is_told_so() {
    let pool = Pool::new(GROUPS).slots("e1 e2", EAST).slots("w1 w2", WEST).jobs("a.ann@x", 2, "RequestMemory = 9999");
    let after = pool.cycle();
    assert_eq!(after.kinds("1.0"), ["never_fits"]);
    assert_eq!(after.idle("1.0").slots[0].count, 4);
    assert_eq!(summary(&after), [(Category::NeverFits, 2)]);
}

#[test]
fn a_maximum_and_a_ceiling_are_told_in_the_figures_that_were_set() {
    let pool = Pool::new("NEGOTIATOR_SUBPOOL = Site; SUBPOOL_east_USER_MAXIMUM = 0.5");
    let mut pool =
        pool.slots("e1 e2 e3 e4", EAST).slots("w1 w2 w3", &held_by(WEST, "ann@x")).jobs("ann@x", 5, ONLY_EAST);
    let expected = "Job 1.4 is idle because in the subpool east, no user may hold more than 2, and ann@x holds 2.";
    assert_eq!(pool.cycle().ask("1.4").sentence, expected);
    pool.ceilings.push(("ann@x".into(), 4));
    let expected = "Job 1.4 is idle because ann@x has reached its ceiling: it holds 4, and may hold 4.";
    assert_eq!(pool.cycle().ask("1.4").sentence, expected);
}

#[test]
fn a_match_is_compared_with_the_slots_of_its_subpool() {
    let pool = Pool::new("NEGOTIATOR_SUBPOOL = Site; SUBPOOL_east_NEGOTIATOR_PRE_JOB_RANK = SlotID");
    let pool = pool.slots("e1 e2 e3", EAST).slots("w1 w2", WEST).jobs("ann@x", 5, "");
    let after = pool.cycle();
    let Verdict::MatchedJob(first) = after.ask("1.0").verdict else { panic!("it was not matched") };
    assert_eq!((&*first.slot, first.subpool.as_deref(), first.candidates), ("e3", Some("east"), 3));
    assert_eq!(first.decided_by.unwrap().expression.as_deref(), Some("SlotID"));
    let Verdict::MatchedJob(last) = after.ask("1.4").verdict else { panic!("it was not matched") };
    assert_eq!((&*last.slot, last.made_for), ("w2", None));
}

#[test]
fn the_shares_of_the_subpools_add_up_to_those_of_the_pool() {
    let pool = Pool::new(&format!(
        "{GROUPS}; SUBPOOL_east_GROUP_QUOTA_DYNAMIC_a = 0.25; SUBPOOL_east_GROUP_QUOTA_DYNAMIC_b = 0.75"
    ));
    let pool = pool.slots("e1 e2 e3 e4", EAST).slots("w1 w2", WEST).jobs("a.ann@x", 9, "").jobs("b.bob@x", 9, "");
    let after = pool.cycle();
    let record = after.memory.last().unwrap();
    let of_groups = |subpool: &SubpoolShares| subpool.groups.iter().map(|it| (it.usage, it.quota)).collect::<Vec<_>>();
    let figures: Vec<_> = shares(record).iter().map(of_groups).collect();
    assert_eq!(figures, [[(1.0, 1.0), (3.0, 3.0), (0.0, 0.0)], [(1.0, 1.0), (1.0, 1.0), (0.0, 0.0)]]);
    let whole = overview(record);
    assert_eq!(whole.groups.iter().map(|each| each.subtree.share).collect::<Vec<_>>(), [2.0, 4.0, 0.0]);
    assert_eq!(whole.submitters.iter().map(|each| each.share).collect::<Vec<_>>(), [4.0, 2.0]);
    let Verdict::Group(group) = after.ask("group b").verdict else { panic!("not about a group") };
    assert_eq!((group.quota.quota, group.subpools.len()), (4.0, 2));
}

#[test]
fn a_group_that_only_a_subpool_has_can_be_asked_about() {
    let pool = Pool::new("NEGOTIATOR_SUBPOOL = Site; SUBPOOL_east_GROUP_NAMES = a; SUBPOOL_east_GROUP_QUOTA_a = 1");
    let pool = pool.slots("e1 e2", EAST).slots("w1", WEST).jobs("a.ann@x", 3, ONLY_EAST);
    let after = pool.cycle();
    let Verdict::Group(group) = after.ask("group a").verdict else { panic!("not about a group") };
    assert_eq!((group.quota.quota, group.progress.idle[0].cause), (1.0, Category::GroupQuota));
    assert_eq!(after.memory.last().unwrap().settings.group_name_of("a.ann@x"), "a");
}
