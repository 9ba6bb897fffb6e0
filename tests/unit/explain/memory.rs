//! What is remembered, and for how long.

use super::*;

fn one_match() -> Pool {
    Pool::new("").slots("a b", "").jobs("ann@pool", 1, "")
}

#[test]
fn a_match_outlasts_many_cycles_that_make_none_but_not_an_hour() {
    let (pool, idle) = (one_match(), Pool::new("").cycle_at(NOW).0);
    let mut after = pool.cycle();
    let mut pass = |seconds: std::ops::RangeInclusive<i64>| {
        for second in seconds {
            let mut record = idle.clone();
            record.start += second;
            after.memory.remember(record);
        }
        after.ask("1.0").verdict
    };
    assert!(matches!(pass(1..=3600), Verdict::MatchedJob(_)));
    assert!(matches!(pass(3601..=3601), Verdict::OtherJob { .. }));
}

#[test]
fn the_oldest_matches_make_way() {
    let (record, mut memory) = (one_match().cycle_at(NOW).0, Memory::default());
    (0..3000).for_each(|_| memory.remember(record.clone()));
    assert!((100..2000).contains(&memory.cycles().count()), "{}", memory.cycles().count());
}

#[test]
fn of_a_large_pool_only_the_free_slots_are_kept() {
    let names: Vec<String> = (0..2100).map(|number| format!("busy{number}")).collect();
    let pool = Pool::new("").slots(&names.join(" "), r#"State = "Claimed"; RemoteUser = "bob@pool""#);
    let pool = pool.slots("large", "Memory = 2000").slots("small", "").jobs("ann@pool", 2, "");
    let mut after = pool.cycle();
    after.memory.remember(Pool::default().cycle_at(NOW + 1).0);
    assert_eq!(after.memory.cycles().map(|record| record.pool.slots.len()).collect::<Vec<_>>(), [0, 2]);
    let Verdict::MatchedJob(second) = after.ask("1.1").verdict else { panic!("1.1 was matched") };
    assert_eq!((second.slot.as_str(), second.candidates, second.free_slots_only), ("large", 1, true));
}

#[test]
fn a_job_is_explained_by_its_own_ad_once_rejected_ads_are_no_longer_kept() {
    let pool = (0..5010).fold(Pool::new("").slots("a", ""), |pool, n| {
        pool.jobs("ann@pool", 2, &format!("RequestMemory = {}", 5000 + n))
    });
    let after = pool.cycle();
    assert_eq!(after.memory.last().unwrap().requests.iter().filter(|asked| asked.ad.is_some()).count(), 5000);
    assert_eq!(after.idle("5010.1").rejection.as_deref(), Some("no match found"));
    assert!(after.ask("5010.1").sentence.contains("it asks for 10009 MB"));
    let Verdict::Pool(summary) = after.ask("").verdict else { panic!("not about the pool") };
    let counts: Vec<_> = summary.progress.idle.iter().map(|idle| (idle.cause, idle.jobs)).collect();
    assert_eq!(counts, [(Category::NeverFits, 10_000), (Category::NoFreeSlotFits, 20)]);
}

#[test]
fn a_flood_is_noted_only_up_to_a_bound() {
    let mut pool = Pool::new("").slots("a", "").jobs("ann@pool", 1, "RequestMemory = 5000");
    let (user, request) = pool.requests[0].clone();
    let numbered = |cluster| (user.clone(), Request { cluster, autocluster: Some(cluster), ..request.clone() });
    pool.requests = (1..=50_010).map(numbered).collect();
    let (record, schedd) = pool.cycle_at(NOW);
    assert_eq!((schedd.rejections.len(), record.requests.len(), record.is_complete), (50_010, 50_000, false));
    assert!(size_of_val(&record.requests.raw[..]) + size_of_val(&record.decisions.raw[..]) <= 50_000 * 150);
}

fn bulky_jobs(jobs: usize, bytes: usize) -> Pool {
    let mut pool =
        Pool::new("").slots("a", "WantAdRevaluate = true; WantClaiming = false; SlotWeight = 0").slots("b", "");
    let bulk = classad::Attribute::new("Bulk", "x".repeat(bytes));
    for place in 0..jobs {
        pool = pool.jobs("ann@pool", 1, "");
        pool.requests[place].1.ad.insert(bulk.clone());
    }
    pool
}

#[test]
fn long_text_counts_against_the_budget() {
    let (record, mut memory) = (bulky_jobs(1, 1 << 20).cycle_at(NOW).0, Memory::default());
    (0..100).for_each(|_| memory.remember(record.clone()));
    assert_eq!(memory.cycles().count(), 16);

    memory.remember(bulky_jobs(1, 20 << 20).cycle_at(NOW).0);
    memory.remember(record);
    assert_eq!(memory.cycles().count(), 16, "a cycle that is too large pushes out no other");
}

#[test]
fn the_last_cycle_keeps_only_so_many_bytes_of_requests() {
    let (record, schedd) = bulky_jobs(200, 1 << 20).cycle_at(NOW);
    assert_eq!((schedd.matches.len() + schedd.rejections.len(), record.requests.len()), (200, 128));
}

#[test]
fn a_slot_keeps_its_id_wherever_the_collector_lists_it() {
    let matched = |names| {
        let (record, _) =
            Pool::new("").slots(names, "").jobs("ann@pool", 1, r#"Requirements = Name == "b""#).cycle_at(NOW);
        record.decisions.raw[0].outcome.slot().unwrap()
    };
    assert_eq!(matched("a b"), matched("b c d"));
}

#[test]
fn decisions_can_be_stored_and_hold_no_claim_id() {
    let (record, _) = one_match().jobs("ann@pool", 1, "RequestMemory = 5000").cycle_at(NOW);
    let stored = serde_json::to_value(&record.decisions.raw).unwrap();
    assert_eq!(stored[0]["outcome"]["matched"]["cost"], 1.0);
    assert!(stored[1]["outcome"]["rejected"].is_object());
    assert!(!stored.to_string().contains("secret"));
}
