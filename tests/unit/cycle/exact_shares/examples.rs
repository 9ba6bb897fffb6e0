//! Small pools. The counts with the knob off are those of HTCondor 25.14.

use super::*;

const THREE_GROUPS: &str = "GROUP_NAMES = g1, g2, g3";
const NESTED: &str = "GROUP_NAMES = p, p.x, p.y; GROUP_QUOTA_p = 10; GROUP_QUOTA_p.x = 4; GROUP_QUOTA_p.y = 4;\
                      GROUP_ACCEPT_SURPLUS_p.x = true; GROUP_ACCEPT_SURPLUS_p.y = true";

/// The matches by queue, with the knob off and on.
fn off_and_on(configuration: &str, fill: impl Fn(Pool) -> Pool) -> [Vec<usize>; 2] {
    [false, true].map(|exact| fill(pool(configuration, exact)).counts())
}

/// Effective priorities 1000, 2000 and 4000, and 30 jobs each.
fn three_users(pool: Pool) -> Pool {
    let users = [("a@x", 2000.0), ("b@x", 4000.0), ("c@x", 8000.0)];
    users
        .into_iter()
        .fold(pool, |pool, (name, factor)| pool.add_jobs(name, 30, "").account(name, Field::PriorityFactor, factor))
}

fn twenty_slots(pool: Pool) -> Pool {
    pool.add_slots(20, 1, "")
}

fn three_groups(configuration: &str, jobs: [u32; 3]) -> [Vec<usize>; 2] {
    off_and_on(&format!("{THREE_GROUPS}; {configuration}"), |pool| {
        let users = ["g1.a@x", "g2.b@x", "g3.c@x"].into_iter().zip(jobs);
        users.fold(twenty_slots(pool), |pool, (name, jobs)| pool.add_jobs(name, jobs, ""))
    })
}

fn fractions([g1, g2, g3]: [&str; 3]) -> String {
    format!("GROUP_QUOTA_DYNAMIC_g1 = {g1}; GROUP_QUOTA_DYNAMIC_g2 = {g2}; GROUP_QUOTA_DYNAMIC_g3 = {g3}")
}

#[test]
fn the_slots_that_rounding_left_idle_are_handed_out() {
    for configuration in ["", "NEGOTIATOR_CONSIDER_PREEMPTION = false"] {
        assert_eq!(off_and_on(configuration, |pool| three_users(twenty_slots(pool))), [[11, 5, 2], [11, 6, 3]]);
    }
    let with_an_exhausted_slot = |pool| three_users(twenty_slots(pool).add_slots(1, 0, PARTITIONABLE));
    assert_eq!(off_and_on("", with_an_exhausted_slot), [[12, 6, 2], [11, 6, 3]]);
    let equals = |pool| ["a@x", "b@x", "c@x"].iter().fold(twenty_slots(pool), |pool, name| pool.add_jobs(name, 30, ""));
    assert_eq!(off_and_on("", equals), [[6, 6, 6], [7, 7, 6]]);
}

#[test]
fn what_a_ceiling_leaves_is_passed_on_in_proportion() {
    let capped = |pool| three_users(twenty_slots(pool)).account("a@x", Field::Ceiling, 3.0);
    assert_eq!(off_and_on("", capped), [[3, 13, 4], [3, 11, 6]]);
}

#[test]
fn ignoring_priorities_still_gives_all_to_the_first() {
    let counts = off_and_on("NEGOTIATOR_IGNORE_USER_PRIORITIES = true", |pool| three_users(twenty_slots(pool)));
    assert_eq!(counts, [[20, 0, 0], [20, 0, 0]]);
}

#[test]
fn a_floor_is_topped_up() {
    for (held, expected) in [(0, [[11, 1, 8], [8, 4, 8]]), (6, [[12, 0, 8], [12, 6, 2]])] {
        let with_floor = |pool| {
            three_users(twenty_slots(pool).add_slots(held, 1, &claimed_by("c@x"))).account("c@x", Field::Floor, 8.0)
        };
        assert_eq!(off_and_on("", with_floor), expected);
    }
}

#[test]
fn whole_quotas_are_served_as_in_stock() {
    let quotas = "GROUP_QUOTA_g1 = 4; GROUP_QUOTA_g2 = 8; GROUP_QUOTA_g3 = 6";
    for (more, expected) in
        [("", [4, 8, 2]), ("GROUP_ACCEPT_SURPLUS = true", [6, 12, 2]), ("GROUP_AUTOREGROUP_g1 = true", [10, 8, 2])]
    {
        assert_eq!(three_groups(&format!("{quotas}; {more}"), [30, 30, 2]), [expected, expected], "{more}");
    }
}

#[test]
fn fractions_of_a_slot_are_pooled() {
    assert_eq!(three_groups(&fractions(["0.33"; 3]), [30, 30, 2]), [[6, 6, 2], [7, 6, 2]]);
    let uneven = format!("{}; GROUP_ACCEPT_SURPLUS = true", fractions(["0.25", "0.6", "0.15"]));
    assert_eq!(three_groups(&uneven, [30, 30, 2]), [[5, 12, 2], [5, 13, 2]]);
    for (more, stock) in [
        ("", [6, 6, 6]),
        ("GROUP_ACCEPT_SURPLUS = true", [6, 6, 6]),
        ("GROUP_ACCEPT_SURPLUS = true; NEGOTIATOR_USE_SLOT_WEIGHTS = false", [7, 6, 6]),
    ] {
        let thirds = format!("{}; {more}", fractions(["1.0 / 3"; 3]));
        assert_eq!(three_groups(&thirds, [30; 3]), [stock, [7, 7, 6]], "{more}");
    }
}

#[test]
fn a_fraction_with_none_to_join_it_is_rounded_down_unless_it_is_all_there_is() {
    for (quota, expected) in [("2.5", [[2], [2]]), ("0.5", [[0], [1]]), ("0", [[0], [0]])] {
        let alone = |pool| twenty_slots(pool).add_jobs("g.a@x", 30, "");
        assert_eq!(off_and_on(&format!("GROUP_NAMES = g; GROUP_QUOTA_g = {quota}"), alone), expected, "{quota}");
    }
}

#[test]
fn equal_siblings_get_equal_shares() {
    let siblings = |pool| twenty_slots(pool).add_jobs("p.x.a@x", 30, "").add_jobs("p.y.b@x", 30, "");
    assert_eq!(off_and_on(NESTED, siblings), [[9, 1], [5, 5]]);
    assert_eq!(off_and_on(&format!("{NESTED}; NEGOTIATOR_STRICT_ENFORCE_QUOTA = false"), siblings), [[9, 9], [5, 5]]);
    assert_eq!(three_groups("GROUP_QUOTA_g1 = 20; GROUP_QUOTA_g2 = 20", [30, 30, 2]), [[20, 0, 0], [10, 10, 0]]);
}

#[test]
fn a_round_robin_rate_keeps_siblings_equal_when_most_free_slots_suit_neither() {
    let siblings = |pool: Pool| {
        let pool = pool.add_slots(6, 1, "").add_slots(30, 1, "Requirements = false");
        pool.add_jobs("p.x.a@x", 30, "").add_jobs("p.y.b@x", 30, "")
    };
    assert_eq!(siblings(pool(&format!("{NESTED}; GROUP_QUOTA_ROUND_ROBIN_RATE = 1"), true)).counts(), [3, 3]);
}

#[test]
fn a_partitionable_slot_is_charged_by_what_the_job_asks_for_if_the_whole_would_pass_a_maximum() {
    for (configuration, ceiling) in [("", 3.0), ("GROUP_NAMES = g; GROUP_QUOTA_g = 3", -1.0)] {
        let outcomes = [false, true].map(|exact| {
            // Stock gives no turn for a ceiling below the lightest slot, so one is exhausted.
            let pool = pool(configuration, exact).add_slots(5, 16, PARTITIONABLE).add_slots(1, 0, PARTITIONABLE);
            let pool = pool.add_jobs("g.a@x", 30, "");
            let mut pool = pool.account("g.a@x", Field::Ceiling, ceiling);
            let recorded = pool.deal_at(NOW);
            let charged = usage(&pool.accountant.lock().unwrap(), "g.a@x");
            (recorded.matches.len(), pool.held_after(&recorded, "g."), charged)
        });
        assert_eq!(outcomes, [(1, 16.0, 16.0), (3, 3.0, 3.0)], "{configuration}");
    }
    assert_eq!(off_and_on("", |pool| three_users(pool.add_slots(2, 16, PARTITIONABLE))), [[1, 1, 0], [1, 1, 0]]);
}

#[test]
fn only_the_leftovers_are_withheld_and_a_slots_own_restriction_stays() {
    let names = ["RestrictToAuthenticatedIdentity", "AuthenticatedIdentity"];
    for (text, own) in [("undefined", None), ("true", Some(true))] {
        let slot = format!("{PARTITIONABLE}; {} = {text}; {} = \"ann@x\"", names[0], names[1]);
        let pool = pool("", true).add_slots(1, 16, &slot).add_jobs("a@x", 30, "");
        let made = pool.account("a@x", Field::Ceiling, 3.0).deal_at(NOW).matches.remove(0).2;
        let read = |mut ad: Ad| {
            ad.extend(names.map(|name| made.ad.get(name).unwrap().clone()));
            (ad.boolean(names[0]), ad.string(names[1]).unwrap())
        };
        assert_eq!(read(made.ad.clone()), (own, "ann@x".into()));
        assert_eq!(read(ad(["DynamicSlot = true"])), (own, "ann@x".into()));
        assert_eq!(read(made.slot.ad().clone()), (Some(true), "no leftovers".into()));
    }
}

#[test]
fn a_waiting_preemption_counts_against_a_ceiling() {
    let waiting = |pool| {
        let pool = twenty_slots(pool).add_slots(2, 1, &format!("{}; PreemptingUser = \"a@x\"", claimed_by("b@x")));
        pool.add_jobs("a@x", 30, "").account("a@x", Field::Ceiling, 3.0)
    };
    assert_eq!(off_and_on("", waiting), [[3], [1]]);
}

#[test]
fn a_full_group_preempts_only_within_itself() {
    let configuration = format!("{NESTED}; PREEMPTION_REQUIREMENTS = true");
    let full = pool(&configuration, true).add_slots(10, 1, &claimed_by("other@x"));
    let mut full =
        full.add_slots(10, 1, &claimed_by("p.x.a@x")).add_jobs("p.x.a@x", 30, "").add_jobs("p.y.b@x", 30, "");
    let recorded = full.deal_at(NOW);
    assert_eq!(["p.x.", "p.y.", "other"].map(|prefix| full.held_after(&recorded, prefix)), [5.0, 5.0, 10.0]);
}

#[test]
fn a_wide_job_is_not_overtaken_for_being_wider_than_its_submitters_share() {
    let mut pool = pool("", true).add_slots(1, 8, &format!("{PARTITIONABLE}; {CONSUMING}"));
    pool = pool.add_jobs("a@x", 1, "RequestCpus = 4").add_jobs("a@x", 30, "");
    let recorded = pool.add_jobs("b@x", 2, "").add_jobs("c@x", 2, "").deal_at(NOW);
    let of_a = recorded.matches.iter().filter(|(queue, ..)| queue == "a@x");
    assert_eq!(of_a.map(|(_, request, _)| cpus_asked(request)).collect::<Vec<_>>(), [4.0]);
}

#[test]
fn dynamic_slots_are_not_promised_in_a_turn_that_may_not_evict_them() {
    let parent = format!(
        "{PARTITIONABLE}; NumDynamicSlots = 1; ChildName = {{ \"slot1@host\" }}; ChildCpus = {{ 2 }}; \
         ChildCurrentRank = {{ 0.0 }}"
    );
    let child = format!("DynamicSlot = true; PslotRollupInformation = true; {}", claimed_by("b@x"));
    let pool = pool("ALLOW_PSLOT_PREEMPTION = true; PREEMPTION_REQUIREMENTS = true", true);
    let mut pool = pool.add_slots(1, 0, &parent).add_slots(1, 2, &child);
    pool.slots[0].claims =
        Some(Arc::new(Claims::new(vec![ClaimId::new(String::from("own"))], vec![ClaimId::new(String::from("child"))])));
    let recorded = pool.add_jobs("a@x", 1, "RequestCpus = 2; WantPslotPreemption = true").deal_at(NOW);
    assert_eq!(Vec::from_iter(recorded.matches.iter().map(|(.., made)| made.preempted.len())), [1]);
}
