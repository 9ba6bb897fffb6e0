//! Matches that the pool does not show yet, and matches that never start.

use std::collections::BTreeSet;

use engine::pool::SlotRestriction;

use super::*;

const PARTITIONABLE: &str = r#"PartitionableSlot = true; MachineResources = "Cpus"; Cpus = 4; SlotWeight = Cpus;
    Requirements = TARGET.RequestCpus <= Cpus"#;

fn pool(configuration: &str, slots: &str) -> Pool {
    let pool = Pool::new(&format!("NEGOTIATOR_PENDING_MATCH_TIMEOUT = 15\n{configuration}"));
    slots.split_whitespace().fold(pool, |pool, name| pool.slot(name, ""))
}

impl Pool {
    /// The slots matched in a cycle at this time, after which the matched jobs are no longer offered.
    fn matched_at(&mut self, time: i64) -> String {
        let told = self.cycle_by(&Stopped(NOW + time));
        for (submitter, request, _) in &told.matches {
            let (_, queue) = self.queues.iter_mut().find(|(name, _)| name == submitter).unwrap();
            let queued = queue.iter_mut().find(|queued| queued.cluster == request.cluster).unwrap();
            queued.count -= 1;
            queued.proc += 1;
        }
        told.slots().join(" ")
    }

    /// The slots matched in a cycle whose claims are all refused: the jobs stay, and the slots get new ids.
    fn refused_at(&mut self, time: i64) -> String {
        let told = self.cycle_by(&Stopped(NOW + time));
        for slot in told.slots() {
            self.renew_claim_id(slot, time);
        }
        told.slots().join(" ")
    }

    fn renew_claim_id(&mut self, slot: &str, serial: i64) {
        let slot = self.slots.iter_mut().find(|each| each.slot.name() == slot).unwrap();
        let id = ClaimId::new(format!("{}#new{serial}#secret", slot.slot.name()));
        slot.claims = Some(Arc::new(Claims::new(vec![id], Vec::new())));
    }

    /// Shows a slot, in place of any of that name, as held by `user` under the first claim id of the slot `matched`.
    fn shown_as_claimed(mut self, slot: &str, matched: &str, user: &str, changes: &str) -> Self {
        self.slots.retain(|each| each.slot.name() != slot);
        let claim =
            format!(r#"State = "Claimed"; RemoteUser = "{user}"; PublicClaimId = "{matched}#0#..."; {changes}"#);
        self = self.slot(slot, &claim);
        self.renew_claim_id(slot, 0);
        self
    }

    fn usage(&self, user: &str) -> f64 {
        usage(&self.accountant.lock().unwrap(), user)
    }
}

#[test]
fn a_claim_id_is_not_given_again_before_the_timeout() {
    let mut remembering = pool("", "a").jobs("ann@x", 9, "");
    assert_eq!([0, 1, 15, 16].map(|time| remembering.matched_at(time)), ["a", "", "", "a"]);
    assert_eq!(remembering.report.pending_matches, 1);
    let mut forgetting = pool("NEGOTIATOR_PENDING_MATCH_TIMEOUT = 0", "a").jobs("ann@x", 9, "");
    assert_eq!([0, 1].map(|time| forgetting.matched_at(time)), ["a", "a"]);
    assert_eq!(forgetting.report.pending_matches, 0);
}

#[test]
fn a_match_counts_once_from_its_cycle_to_its_claim() {
    for knobs in ["", "NEGOTIATOR_EXACT_SHARES = true", "NEGOTIATOR_CONSIDER_PREEMPTION = false"] {
        let limited = r#"ConcurrencyLimits = "licence""#;
        let mut pool = pool(&format!("LICENCE_LIMIT = 1\n{knobs}"), "a b").jobs("ann@x", 9, limited);
        let check = |pool: &mut Pool, time, matched: &str, pending| {
            assert_eq!(pool.matched_at(time), matched, "{knobs} at {time}");
            assert_eq!((pool.usage("ann@x"), pool.report.pending_matches), (1.0, pending), "{knobs} at {time}");
            assert_eq!(pool.accountant.lock().unwrap().concurrency_limits()["licence"], 1.0, "{knobs} at {time}");
        };
        check(&mut pool, 0, "a", 1);
        check(&mut pool, 1, "", 1);
        pool.slots.remove(0);
        pool = pool.slot("a", r#"State = "Matched""#);
        check(&mut pool, 2, "", 1);
        pool = pool.shown_as_claimed("a", "a", "ann@x", limited);
        check(&mut pool, 3, "", 0);
    }
}

#[test]
fn ceilings_and_quotas_count_pending_matches() {
    let mut by_ceiling = pool("", "a b c").jobs("ann@x", 9, "");
    by_ceiling.accountant.lock().unwrap().set("ann@x", fairshare::Field::Ceiling, 2.0);
    let by_quota = pool("GROUP_NAMES = lab\nGROUP_QUOTA_lab = 2", "a b c").jobs("lab.ann@x", 9, "");
    for pool in [&mut by_ceiling, &mut { by_quota }] {
        assert_eq!([0, 1, 2].map(|time| pool.matched_at(time)), ["a b", "", ""]);
    }
}

#[test]
fn a_restart_forgets_no_pending_match_and_stores_no_claim_id() {
    let mut pool = pool("LICENCE_LIMIT = 1", "a b").jobs("ann@x", 9, r#"ConcurrencyLimits = "licence""#);
    assert_eq!(pool.matched_at(0), "a");
    let stored = format!("{:?}", pool.accountant.lock().unwrap().notes("Pending"));
    assert!(stored.contains("ann@x") && !stored.contains("a#0") && !stored.contains("secret"), "{stored}");
    pool.restart();
    assert_eq!([1, 16].map(|time| pool.matched_at(time)), ["", "a"]);
}

#[test]
fn a_clock_that_is_set_back_withholds_no_slot_for_longer() {
    let mut pool = pool("", "a").jobs("ann@x", 9, "");
    assert_eq!([0, -5000, -4984].map(|time| pool.matched_at(time)), ["a", "", "a"]);
}

#[test]
fn nor_does_it_bring_back_a_match_that_has_timed_out() {
    let mut pool = pool("", "a").jobs("ann@x", 1, "");
    assert_eq!([0, 16].map(|time| pool.matched_at(time)), ["a", ""]);
    pool = pool.jobs("bob@x", 1, "");
    assert_eq!(pool.matched_at(-5000), "a");
}

#[test]
fn a_partitionable_slot_returns_with_its_new_claim_id() {
    let mut pool = pool("", "").slot("slot1@h", PARTITIONABLE).jobs("ann@x", 9, "");
    assert_eq!([0, 1].map(|time| pool.matched_at(time)), ["slot1@h", ""]);
    // The dynamic slot's ad comes first.
    pool = pool.shown_as_claimed("slot1_1@h", "slot1@h", "ann@x", "DynamicSlot = true");
    assert_eq!((pool.matched_at(2), pool.usage("ann@x"), pool.report.pending_matches), (String::new(), 1.0, 1));
    pool.renew_claim_id("slot1@h", 1);
    assert_eq!(pool.matched_at(3), "slot1@h");
}

#[test]
fn a_static_slots_new_claim_id_is_not_used_before_its_ad_can_show_the_claim() {
    let mut pool = pool("", "a").jobs("ann@x", 9, "");
    assert_eq!(pool.matched_at(0), "a");
    pool.renew_claim_id("a", 1);
    assert_eq!([1, 3, 4].map(|time| pool.matched_at(time)), ["", "", "a"]);
}

#[test]
fn a_claim_that_came_and_went_some_time_ago_withholds_nothing() {
    let matched_after_an_ad_of = |advertised: i64, restarts: bool| {
        let mut pool = pool("", "a").jobs("ann@x", 9, "");
        assert_eq!(pool.matched_at(0), "a");
        pool.slots.clear();
        pool = pool.slot("a", &format!("LastHeardFrom = {}", NOW + advertised));
        pool.renew_claim_id("a", 1);
        if restarts {
            pool.restart();
        }
        pool.matched_at(10)
    };
    for restarts in [false, true] {
        // The first and the last show that the collector's clock is wrong.
        assert_eq!([-5, 2, 7, 8, 30].map(|time| matched_after_an_ad_of(time, restarts)), ["", "a", "a", "", ""]);
    }
}

#[test]
fn a_match_is_written_once_and_removed_in_the_end() {
    let mut pool = pool("", "a b").jobs("ann@x", 2, "");
    let mut written_at = |time| {
        pool.matched_at(time);
        pool.accountant.lock().unwrap().take_changed_notes().is_some()
    };
    assert_eq!([0, 1, 16, 60, 61, 62].map(&mut written_at), [true, false, false, false, true, false]);
    assert!(pool.accountant.lock().unwrap().notes("Pending").is_empty());
}

#[test]
fn many_matches_share_a_note_and_each_takes_little_room() {
    let names: Vec<String> = (0..300).map(|host| format!("slot1@host{host}.example.org")).collect();
    let mut pool = pool("", &names.join(" ")).jobs("ann@x", 300, "");
    pool.matched_at(0);
    let written = pool.accountant.lock().unwrap().take_changed_notes().unwrap();
    assert!(written.lines().count() <= 10 && written.len() < 300 * 150, "{written}");
    pool.restart();
    assert_eq!((pool.matched_at(1), pool.report.pending_matches), (String::new(), 300));
}

/// The weight that is matched in a cycle at `time`, after one at 0 that had only the first of the `slots`.
fn matched_after_a_first_match(knobs: &str, slots: &[&str], time: i64) -> f64 {
    let mut pool = pool(knobs, "").slot("first", slots[0]).jobs("lab.ann@x", 99, "");
    if !knobs.contains("GROUP") {
        pool.accountant.lock().unwrap().set("lab.ann@x", fairshare::Field::Ceiling, 3.0);
    }
    // These take no job. They make the pool larger than the quota, and its least weight 1.
    pool = pool.slot("large", "Cpus = 9; Requirements = false").slot("small", "Requirements = false");
    assert_eq!(pool.matched_at(0), "first");
    pool = pool.shown_as_claimed("first", "first", "lab.ann@x", slots[0]);
    for (number, changes) in slots.iter().enumerate().skip(1) {
        pool = pool.slot(&format!("s{number}"), changes);
    }
    let before = pool.usage("lab.ann@x");
    pool.restart();
    pool.matched_at(time);
    pool.usage("lab.ann@x") - before
}

#[test]
fn a_cycle_that_comes_sooner_than_stocks_passes_no_quota_or_ceiling() {
    let wide = ["Cpus = 2"; 2];
    for knobs in ["", "GROUP_NAMES = lab\nGROUP_QUOTA_lab = 3"] {
        assert_eq!([1, 59, 60].map(|time| matched_after_a_first_match(knobs, &wide, time)), [0.0, 0.0, 2.0], "{knobs}");
        let at_stocks_pace = format!("{knobs}\nNEGOTIATOR_PROMPT_CYCLES = false");
        assert_eq!(matched_after_a_first_match(&at_stocks_pace, &wide, 20), 2.0, "{knobs}");
        // A slot that is larger than the room goes to one job, and so need not wait.
        assert_eq!(matched_after_a_first_match(knobs, &["", PARTITIONABLE], 1), 1.0, "{knobs}");
    }
}

#[test]
fn nor_do_two_submitters_each_get_what_a_quota_has_left() {
    let held_by_the_group = |knobs: &str| {
        let mut pool = pool(&format!("GROUP_NAMES = lab\nGROUP_QUOTA_lab = 3\n{knobs}"), "a").jobs("lab.ann@x", 9, "");
        pool = pool.slot("unfit", "Cpus = 9; Requirements = false");
        assert_eq!(pool.matched_at(0), "a");
        pool = pool.shown_as_claimed("a", "a", "lab.ann@x", "");
        pool.queues[0].1[0].count = 0;
        pool = pool.slot("b", "Cpus = 2").slot("c", "Cpus = 2").jobs("lab.bob@x", 9, "").jobs("lab.cy@x", 9, "");
        pool.matched_at(1);
        pool.usage("lab")
    };
    assert_eq!(["NEGOTIATOR_PROMPT_CYCLES = false", ""].map(held_by_the_group), [5.0, 3.0]);
}

#[test]
fn a_slots_rank_still_preempts_for_a_group_that_is_at_its_quota() {
    let mut pool = pool("GROUP_NAMES = lab\nGROUP_QUOTA_lab = 1", "a").jobs("lab.ann@x", 9, "");
    assert_eq!(pool.matched_at(0), "a");
    pool = pool.slot("own", r#"State = "Claimed"; RemoteUser = "bob@x"; Rank = 1"#);
    assert_eq!(pool.matched_at(1), "own");
}

#[test]
fn a_consumption_policy_goes_on_with_the_other_ids_and_what_is_left() {
    let mut pool = pool("", "").slot("p", &format!("{PARTITIONABLE}; ConsumptionCpus = TARGET.RequestCpus"));
    let mut ids = BTreeSet::new();
    for (time, expected) in [(0, 3), (1, 1), (2, 0)] {
        pool.queues.clear();
        pool = pool.jobs("ann@x", 3, &format!("ClusterId = {time}"));
        let told = pool.cycle_by(&Stopped(NOW + time));
        assert_eq!(told.matches.len(), expected);
        assert!(told.matches.iter().all(|(.., made)| ids.insert(made.claim.clone())));
    }
    assert_eq!(pool.usage("ann@x"), 4.0);
}

#[test]
fn a_preemption_counts_until_the_new_claim_runs() {
    for knobs in ["", "NEGOTIATOR_EXACT_SHARES = true"] {
        let held = r#"State = "Claimed"; RemoteUser = "bob@x"; Rank = 1"#;
        let mut pool = pool(&format!("L_LIMIT = 1\n{knobs}"), "").slot("a", held).slot("b", held).jobs(
            "ann@x",
            9,
            r#"ConcurrencyLimits = "l""#,
        );
        assert_eq!([0, 1].map(|time| pool.matched_at(time)), ["a", ""]);
        pool.slots.remove(0);
        pool = pool.slot("a", &format!(r#"{held}; PreemptingUser = "ann@x"; PreemptingConcurrencyLimits = "l""#));
        pool.renew_claim_id("a", 1);
        for time in [2, 9] {
            assert_eq!((pool.matched_at(time), pool.usage("ann@x")), (String::new(), 1.0), "{knobs}");
            assert_eq!(pool.accountant.lock().unwrap().concurrency_limits()["l"], 1.0, "{knobs}");
        }
    }
}

#[test]
fn offline_slots_are_matched_in_every_cycle() {
    let mut pool = pool("", "").slot("asleep", "Offline = true").jobs("ann@x", 1, "");
    assert!((0..9).all(|time| pool.cycle_by(&Stopped(NOW + time)).slots() == ["asleep"]));
    assert_eq!(pool.report.pending_matches, 0);
}

#[test]
fn no_machine_is_woken_for_jobs_that_fit_in_a_pending_slot() {
    let pool = pool("NEGOTIATOR_PREFER_ONLINE = true", "").slot("awake", PARTITIONABLE);
    let mut pool = pool.slot("asleep", &format!("{PARTITIONABLE}; Offline = true")).jobs("ann@x", 3, "");
    assert_eq!([0, 1].map(|time| pool.matched_at(time)), ["awake", ""]);
}

/// The times up to `end`, a second apart, at which the refused job is matched.
fn refusals(pool: &mut Pool, end: i64) -> Vec<i64> {
    (0..end).filter(|time| !pool.refused_at(*time).is_empty()).collect()
}

#[test]
fn a_job_that_a_slot_refuses_is_kept_from_it_for_growing_intervals() {
    let mut pool = pool("", "").slot("p", PARTITIONABLE).jobs("ann@x", 1, "");
    let warnings = crate::warnings::warnings(|| assert_eq!(refusals(&mut pool, 500), [0, 4, 8, 69, 190, 431]));
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    pool.restart();
    let told = pool.cycle_by(&Stopped(NOW + 500));
    assert_eq!(told.rejections, ["no match found: no claim lasted after matching job 1.0 of ann@x with p"]);

    pool = pool.jobs("ann@x", 1, "ClusterId = 2; AutoClusterId = 2");
    assert_eq!(pool.cycle_by(&Stopped(NOW + 501)).matches[0].1.cluster, 2, "another job gets the slot");
}

#[test]
fn a_job_that_fails_on_many_machines_is_kept_from_all_but_gets_to_try_each() {
    let names: Vec<String> = (1..=8).map(|host| format!("slot1@h{host}")).collect();
    let mut pool = pool("", &names.join(" ")).jobs("ann@x", 1, "");
    let mut tried = BTreeSet::new();
    let mut matches = 0;
    for time in 0..200 {
        let slot = pool.refused_at(time);
        if matches!(pool.report.restrictions[..], [SlotRestriction::JobFailsEverywhere { .. }]) {
            assert_eq!(slot, "", "at {time}");
        } else if !slot.is_empty() {
            matches += 1;
            tried.insert(slot);
        }
    }
    assert!(tried.len() >= 7 && matches < 40, "{matches} matches with {tried:?}");
    assert!(matches!(pool.report.restrictions[..], [SlotRestriction::JobFailsEverywhere { .. }]));
}

#[test]
fn a_slot_that_fails_everyone_is_kept_from_all_until_it_is_claimed() {
    let mut pool = pool("", "").slot("p", PARTITIONABLE);
    for (time, user) in [(0, "a@x"), (10, "b@x"), (20, "c@x")] {
        pool.queues.clear();
        pool = pool.jobs(user, 1, "");
        assert_eq!(pool.refused_at(time), "p");
        pool.refused_at(time + 1);
    }
    pool.queues.clear();
    pool = pool.jobs("d@x", 1, "");
    assert_eq!([30, 80, 81].map(|time| pool.matched_at(time)), ["", "", "p"]);
}

#[test]
fn one_users_refused_jobs_keep_a_slot_from_nobody_else() {
    let mut pool = pool("", "").slot("p", PARTITIONABLE);
    for cluster in 1..=6 {
        pool = pool.jobs("ann@x", 1, &format!("ClusterId = {cluster}; AutoClusterId = {cluster}"));
    }
    for time in 0..100 {
        pool.refused_at(time);
        assert!(pool.report.restrictions.iter().all(|each| matches!(each, SlotRestriction::JobFailsOnSlot { .. })));
    }
    assert!(pool.report.restrictions.len() >= 3);
    pool = pool.jobs("bob@x", 1, "");
    assert_eq!(pool.cycle_by(&Stopped(NOW + 100)).matches[0].0, "bob@x");
}

#[test]
fn jobs_too_short_to_be_shown_have_not_failed() {
    let mut pool = pool("", "").slot("p", PARTITIONABLE).jobs("ann@x", 99, "");
    for time in 0..100 {
        assert_eq!(pool.matched_at(time), if time % 4 == 0 { "p" } else { "" });
        pool.renew_claim_id("p", time);
    }
    assert!(pool.accountant.lock().unwrap().notes("Failed").is_empty());
}
