//! Expressions that are long but sound, and those that would take hours, among requests that are ordinary.

use std::ops::Range;

use super::*;

const TOO_COSTLY: &str = "no match found: the job's expressions take too long to evaluate";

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
    let mut pool = pool_of(2000);
    let costly = doubling(40);
    for number in 0..15 {
        let harm =
            ["Requirements = A0 > 0", "Rank = A0", "Requirements = eval(strcat(\"A\", TARGET.Cpus)) > 0"][number % 3];
        pool = pool.jobs("eve@x", 1, &format!("AutoClusterId = {number}; {harm}; {costly}"));
    }
    let mut pool = pool.jobs("eve@x", 2, "AutoClusterId = 99").jobs("zoe@x", 3, "");
    let told = pool.cycle();
    assert_eq!(told.slots().len(), 5);
    assert_eq!(told.rejections, [TOO_COSTLY; 15]);
}

#[test]
fn a_long_evaluation_within_the_limit_matches() {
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
    let reads = |names: Range<usize>| names.map(|n| format!("TARGET.Key{n}")).collect::<Vec<_>>().join(",");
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

fn host(number: usize) -> String {
    format!("node{number:05}.cluster.example.org")
}

fn hosts(numbers: Range<usize>, separator: &str) -> String {
    numbers.map(host).collect::<Vec<_>>().join(separator)
}

/// Slots whose `Machine` is the host of their number.
fn pool_of_hosts(configuration: &str, numbers: Range<usize>, changes: &str) -> Pool {
    let add =
        |pool: Pool, number| pool.slot(&format!("slot{number}"), &format!("Machine = \"{}\"; {changes}", host(number)));
    numbers.fold(Pool::new(configuration), add)
}

/// The ways to write that `name` is none of the hosts before number 10,000: all of them, or as many as HTCondor takes.
fn ways_to_avoid_hosts(name: &str) -> Vec<String> {
    let list = hosts(0..10_000, ",");
    let quoted = hosts(0..10_000, "\",\"");
    let alternatives = hosts(9000..10_000, "|");
    let comparisons = |first| (first..first + 100).map(|number| format!("{name} != \"{}\"", host(number)));
    let groups = (0..10_000).step_by(100).map(|first| format!("({})", Vec::from_iter(comparisons(first)).join(" && ")));
    vec![
        format!("!stringListMember({name}, \"{list}\")"),
        format!("!stringListIMember({name}, \"{}\")", list.to_uppercase()),
        format!("!stringListsIntersect({name}, \"{list}\")"),
        format!("!member({name}, {{\"{quoted}\"}})"),
        format!("!member({name}, split(\"{list}\"))"),
        format!("!regexp(\"^({alternatives})$\", {name})"),
        format!("!regexp(\"{alternatives}\", {name}, \"i\")"),
        format!("!regexp(\".*({alternatives}).*\", {name})"),
        format!("!regexpMember(\"{alternatives}\", {{{name}}})"),
        format!("!stringList_regexpMember(\"{alternatives}\", {name})"),
        format!("!regexp(strcat(\"(^|,)\", {name}, \"(,|$)\"), \"{list}\")"),
        format!("!regexpMember({name}, {{\"{quoted}\"}})"),
        format!("!stringList_regexpMember(strcat(\".*\", {name}), \"{list}\")"),
        Vec::from_iter(groups).join(" && "),
    ]
}

#[test]
fn a_list_of_hosts_holds_in_a_large_pool() {
    let avoids = format!("Requirements = !stringListMember(TARGET.Machine, \"{}\")", hosts(0..10_000, ","));
    let told = pool_of_hosts("", 0..10_001, "").jobs("ann@x", 2, &avoids).cycle();
    assert_eq!(told.slots(), ["slot10000"]);
    assert_eq!(told.rejections, ["no match found"]);
}

#[test]
fn many_requests_with_lists_of_their_own_all_match() {
    let mut pool = pool_of_hosts("", 9800..10_030, "");
    for number in 0..30 {
        let avoids = format!("!member(TARGET.Machine, split(\"{}\"))", hosts(number..10_000, ","));
        pool = pool.jobs("ann@x", 1, &format!("AutoClusterId = {number}; Requirements = {avoids}"));
    }
    let expected = Vec::from_iter((10_000..10_030).map(|number| format!("slot{number}")));
    assert_eq!(pool.cycle().slots(), expected);
}

#[test]
fn long_lists_and_patterns_hold_wherever_they_are_written() {
    // More slots than it takes to give a request up come before the one that is wanted.
    let numbers = || 9960..10_001;
    let of_job = ways_to_avoid_hosts("TARGET.Machine");
    // The index cannot see through `eval`, so the judge gets every slot.
    let judged = ways_to_avoid_hosts("eval(TARGET.Key)");
    for (way, avoids) in of_job.iter().chain(&judged[..judged.len() - 1]).enumerate() {
        for attribute in ["Requirements", "Rank"] {
            let pool = pool_of_hosts("", numbers(), "Key = \"Machine\"");
            let told = pool.jobs("ann@x", 1, &format!("{attribute} = {avoids}")).cycle();
            assert_eq!(told.slots(), ["slot10000"], "{attribute}, way {way}");
        }
    }
    for (way, avoids) in ways_to_avoid_hosts("MY.Machine").iter().enumerate() {
        for knob in ["NEGOTIATOR_PRE_JOB_RANK", "NEGOTIATOR_POST_JOB_RANK"] {
            let told = pool_of_hosts(&format!("{knob} = {avoids}"), numbers(), "").jobs("ann@x", 1, "").cycle();
            assert_eq!(told.slots(), ["slot10000"], "{knob}, way {way}");
        }
    }
}

#[test]
fn long_lists_and_patterns_hold_in_a_slots_start() {
    for (way, avoids) in ways_to_avoid_hosts("TARGET.SubmitHost").iter().enumerate() {
        let job = |number| format!("AutoClusterId = {number}; SubmitHost = \"{}\"", host(number));
        let pool = pool_of_hosts("", 0..2, &format!("Start = {avoids}; Requirements = Start"));
        let told = pool.jobs("ann@x", 1, &job(9999)).jobs("ann@x", 1, &job(10_000)).cycle();
        assert_eq!(Vec::from_iter(told.matches.iter().map(|(_, job, _)| job.autocluster)), [Some(10_000)], "way {way}");
        assert_eq!(told.rejections, ["no match found"], "way {way}");
    }
}

#[test]
fn runaway_requests_leave_their_submitter_a_long_list() {
    let mut pool = pool_of_hosts("", 9900..10_001, "");
    for number in 0..3 {
        pool = pool.jobs("eve@x", 1, &format!("AutoClusterId = {number}; Requirements = A0 > 0; {}", doubling(10)));
    }
    let avoids = format!("!stringListMember(TARGET.Machine, \"{}\")", hosts(0..10_000, ","));
    let mut pool = pool.jobs("eve@x", 1, &format!("AutoClusterId = 9; Requirements = {avoids}"));
    // The second cycle has the first one's index.
    for _ in 0..2 {
        let told = pool.cycle();
        assert_eq!(told.slots(), ["slot10000"]);
        assert_eq!(told.rejections, [TOO_COSTLY; 3]);
    }
}

#[test]
fn a_job_attribute_that_runs_away_in_every_start_is_the_jobs_fault() {
    let pool = pool_of_hosts("", 0..100, "Requirements = TARGET.A0 > 0");
    let told = pool.jobs("eve@x", 1, &doubling(40)).jobs("eve@x", 1, "AutoClusterId = 2; A0 = 1").cycle();
    assert_eq!(told.slots(), ["slot0"]);
    assert_eq!(told.rejections, [TOO_COSTLY]);
}

#[test]
fn a_whole_machine_of_runaway_slots_costs_requests_no_other_slot() {
    let start = format!("Requirements = A0 > 0; {}", doubling(8).replace("TARGET.Name", "string(TARGET.ProcId)"));
    let pool = pool_of_hosts("", 0..64, &start).slot("plain", "");
    assert_eq!(pool.jobs("ann@x", 1, "").cycle().slots(), ["plain"]);
}
