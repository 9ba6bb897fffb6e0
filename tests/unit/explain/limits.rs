//! Quotas, shares and limits: all that bind are named, and none that does not.

use super::*;

const PARTITIONABLE: &str = r#"PartitionableSlot = true; MachineResources = "Cpus"; Cpus = 16; TotalSlotCpus = 16"#;
const NESTED: &str = "GROUP_NAMES = lab lab.bio lab.geo art; GROUP_QUOTA_lab = 4; GROUP_QUOTA_lab.bio = 2; \
                      GROUP_QUOTA_lab.geo = 2; GROUP_QUOTA_art = 2";

fn held_by(user: &str) -> String {
    format!(r#"State = "Claimed"; RemoteUser = "{user}""#)
}

fn categories(answer: Answer) -> Vec<(Category, i64)> {
    let Verdict::Pool(pool) = answer.verdict else { panic!("{answer}") };
    pool.progress.idle.iter().map(|idle| (idle.cause, idle.jobs)).collect()
}

#[test]
fn a_full_pool_hides_no_quota_or_limit() {
    for preemption in [true, false] {
        let pool = Pool::new(&format!("{NESTED}; LIC_LIMIT = 0; NEGOTIATOR_CONSIDER_PREEMPTION = {preemption}"));
        let pool = pool.slots("a b", &held_by("art.ann@pool")).slots("c d e f", &held_by("lab.bio.bob@pool"));
        let pool = pool.jobs("art.ann@pool", 1, "").jobs("art.ann@pool", 1, r#"ConcurrencyLimits = "lic""#);
        let pool = pool.jobs("art.ann@pool", 1, "RequestCpus = 2");
        let after = pool.cycle();
        assert_eq!(after.kinds("1.0"), ["group_quota", "busy"]);
        assert_eq!(after.kinds("2.0"), ["concurrency_limit", "group_quota", "busy"]);
        assert_eq!(after.kinds("3.0"), ["never_fits", "group_quota"]);
    }
}

#[test]
fn the_charge_for_a_whole_slot_is_not_what_a_group_holds() {
    let pool = Pool::new(NESTED).slots("a b", PARTITIONABLE).jobs("art.ann@pool", 2, "");
    let after = pool.cycle();
    assert_eq!(after.kinds("1.1"), ["whole_slot_charge"]);
    let Verdict::Group(group) = after.ask("group art").verdict else { panic!("not about a group") };
    let Verdict::User(user) = after.ask("user ann").verdict else { panic!("not about a user") };
    assert_eq!([group.quota.usage, user.usage], [1.0, 1.0]);
    assert_eq!(overview(after.memory.last().unwrap()).usage, 1.0);
    assert_eq!(categories(after.ask("")), [(Category::NextCycle, 1)]);
}

#[test]
fn a_subgroup_is_not_stopped_by_its_siblings_charge_for_a_whole_slot() {
    let pool =
        Pool::new(NESTED).slots("a b", PARTITIONABLE).jobs("lab.bio.ann@pool", 1, "").jobs("lab.geo.bob@pool", 1, "");
    let after = pool.cycle();
    assert_eq!(after.schedd.matches.len(), 1);
    let other = 3 - after.schedd.matches[0].0.cluster;
    assert_eq!(after.kinds(&other.to_string()), ["whole_slot_charge"]);
}

#[test]
fn a_group_counts_its_subgroups_and_is_told_who_holds_its_quota() {
    let pool = Pool::new(NESTED).slots("a", &held_by("lab.bio.ann@pool")).slots("b c d e f", &held_by("art.bob@pool"));
    let pool = pool.jobs("lab.geo.cy@pool", 2, "");
    let after = pool.cycle();
    let answer = after.ask("group lab");
    let Verdict::Group(group) = &answer.verdict else { panic!("{answer}") };
    assert_eq!([group.quota.quota, group.quota.usage, group.quota.cap], [4.0, 1.0, 4.0]);
    assert_eq!(answer.sentence, "Group lab has 2 idle jobs because the slots that fit are in use.");
    for question in ["group lab", "1.0", "user cy"] {
        let text = after.ask(question).to_string();
        assert!(text.contains("while art holds 5 on a quota of 2"), "{text}");
    }
}

#[test]
fn a_lone_user_who_fills_the_pool_is_not_told_of_shares() {
    for knobs in ["", "NEGOTIATOR_CONSIDER_PREEMPTION = false", "GROUP_NAMES = lab; GROUP_QUOTA_DYNAMIC_lab = 1"] {
        let pool = Pool::new(knobs).slots("a b", &held_by("lab.ann@pool")).slots("c", "").jobs("lab.ann@pool", 4, "");
        let after = pool.cycle();
        assert_eq!(after.kinds("1.3"), ["busy"], "{knobs}");
        assert_eq!(categories(after.ask("")), [(Category::Busy, 3)], "{knobs}");
        assert_eq!(overview(after.memory.last().unwrap()).idle[0].cause, Category::Busy, "{knobs}");
    }
}

#[test]
fn the_jobs_that_a_depth_first_match_serves_are_not_idle() {
    let pool = Pool::new("NEGOTIATOR_DEPTH_FIRST = true").slots("a", PARTITIONABLE).jobs("ann@pool", 5, "");
    assert_eq!(pool.cycle().ask("").sentence, "The pool had 5 idle jobs in the last cycle, and each got a match.");
}

#[test]
fn a_misspelt_group_is_pointed_out() {
    for (name, note) in [
        ("lab.boi", "(did you mean lab.bio?), so the job counts as in lab."),
        ("geo", "(did you mean lab.geo?)"),
        ("labs", "(did you mean lab?)"),
        ("music", "music is not in GROUP_NAMES, so"),
    ] {
        let pool =
            Pool::new(NESTED).slots("a", "").jobs(&format!("{name}.ann@pool"), 2, &format!("AcctGroup = {name:?}"));
        let text = pool.cycle().ask("1.1").to_string();
        assert!(text.contains(note), "{text}");
    }
}

/// The submitter's ad counts one job, and that runs by now.
#[test]
fn a_group_that_has_all_that_its_schedd_reported_is_not_told_of_its_quota() {
    for quota in [1, 3] {
        let knobs = "GROUP_NAMES = lab; GROUP_ACCEPT_SURPLUS = true; NEGOTIATOR_CONSIDER_PREEMPTION = false";
        let pool = Pool::new(&format!("{knobs}; GROUP_QUOTA_lab = {quota}")).slots("a", &held_by("lab.ann@pool"));
        let pool = pool.slots("b c d", "").jobs("lab.ann@pool", 1, "");
        assert_eq!(pool.cycle().kinds("1.0"), ["not_advertised"], "{quota}");
    }
}

#[test]
fn jobs_that_are_not_offered_count_under_a_quota_that_stops_them_too() {
    let pool = Pool::new(NESTED).slots("a b", &held_by("art.ann@pool")).slots("c d e f", "");
    let pool = Pool { not_offered: 80, ..pool.jobs("art.ann@pool", 20, "") };
    assert_eq!(categories(pool.cycle().ask("")), [(Category::GroupQuota, 100)]);

    let pool = Pool::new("").slots("a b", "").jobs("ann@pool", 20, "RequestCpus = 2");
    let pool = Pool { not_offered: 80, ..pool };
    assert_eq!(categories(pool.cycle().ask("")), [(Category::BehindOthers, 80), (Category::NeverFits, 20)]);
}
