//! Requests whose expressions would take hours, among requests that are ordinary.

use super::*;

/// `A0`, which doubles at each of `levels` and ends in a call that reads `TARGET.Name` and 80,000 bytes.
fn doubling(levels: usize) -> String {
    let links: String = (0..levels).map(|level| format!("A{level} = A{0} + A{0};", level + 1)).collect();
    format!("{links} A{levels} = strcmp(TARGET.Name, \"{}\")", "x".repeat(80_000))
}

fn pool_of(slots: usize) -> Pool {
    (0..slots).fold(Pool::new(""), |pool, slot| pool.slot(&format!("slot{slot}"), ""))
}

#[test]
fn costly_requests_are_given_up_and_cost_no_other() {
    let (mut pool, costly) = (pool_of(2000), doubling(40));
    for number in 0..15 {
        let harm =
            ["Requirements = A0 > 0", "Rank = A0", "Requirements = eval(strcat(\"A\", TARGET.Cpus)) > 0"][number % 3];
        pool = pool.jobs("eve@x", 1, &format!("AutoClusterId = {number}; {harm}; {costly}"));
    }
    let mut pool = pool.jobs("eve@x", 2, "AutoClusterId = 99").jobs("zoe@x", 3, "");
    let told = pool.cycle();
    assert_eq!(told.slots().len(), 5);
    assert_eq!(told.rejections, ["no match found: the job's expressions take too long to evaluate"; 15]);
}

#[test]
fn a_long_evaluation_within_the_allowance_matches() {
    let job = format!("Requirements = A0 < 0; {}", doubling(5));
    assert_eq!(pool_of(50).jobs("ann@x", 50, &job).cycle().slots().len(), 50);
}

#[test]
fn a_few_costly_slots_cost_requests_no_other_slot() {
    let start = format!("Requirements = A0 > 0; {}", doubling(40).replace("TARGET.Name", "string(TARGET.ProcId)"));
    let mut pool = (0..4).fold(Pool::new(""), |pool, slot| pool.slot(&format!("costly{slot}"), &start));
    for number in 0..20 {
        pool = pool.slot(&format!("plain{number}"), "").jobs("ann@x", 1, &format!("AutoClusterId = {number}"));
    }
    assert_eq!(pool.cycle().slots().len(), 20);
}

#[test]
fn slots_of_more_shapes_than_the_index_takes_are_still_judged() {
    let with_own_shape = |pool: Pool, n| pool.slot(&format!("slot{n}"), &format!("Requirements = TARGET.Key{n} > 0"));
    let pool = (0..4200).fold(Pool::new(""), with_own_shape);
    let job = |pool: Pool, n| pool.jobs("ann@x", 1, &format!("AutoClusterId = {n}; Key{n} = 1"));
    let told = [4150, 4200, 7].into_iter().fold(pool, job).cycle();
    assert_eq!((told.slots(), told.rejections.len()), (vec!["slot4150", "slot7"], 1));
}

#[test]
fn a_clause_of_more_parts_than_the_index_takes_is_still_judged() {
    let mut terms = Vec::from_iter((2..4098).map(|n| format!("TARGET.Name == \"slot{n}\"")));
    while terms.len() > 1 {
        terms = terms.chunks(2).map(|pair| format!("({})", pair.join(" || "))).collect();
    }
    let told = pool_of(4).jobs("ann@x", 3, &format!("Requirements = {}", terms[0])).cycle();
    assert_eq!((told.slots(), told.rejections.len()), (vec!["slot2", "slot3"], 1));
}

#[test]
fn attributes_beyond_the_columns_that_the_index_takes_are_still_judged() {
    let reads = |names: std::ops::Range<usize>| names.map(|n| format!("TARGET.Key{n}")).collect::<Vec<_>>().join(",");
    let mut pool = pool_of(3).slot("keyed", "Late = 1");
    for (number, first) in (0..1200).step_by(50).enumerate() {
        let wants = format!("Requirements = strcat({}) == \"\"", reads(first..first + 50));
        pool = pool.jobs("ann@x", 1, &format!("AutoClusterId = {number}; {wants}"));
    }
    let told = pool.jobs("ann@x", 2, "AutoClusterId = 99; Requirements = TARGET.Late == 1").cycle();
    assert_eq!((told.slots(), told.rejections.len()), (vec!["keyed"], 25));
}

#[test]
fn strings_too_long_for_the_index_are_still_compared() {
    let long = "x".repeat(2000);
    let with_key = |pool: Pool, end| pool.slot(end, &format!("Key = \"{long}{end}\""));
    let pool = ["a", "b", "c"].into_iter().fold(Pool::new(""), with_key);
    let told = pool.jobs("ann@x", 2, &format!("Requirements = TARGET.Key == \"{long}B\"")).cycle();
    assert_eq!((told.slots(), told.rejections.len()), (vec!["b"], 1));
}
