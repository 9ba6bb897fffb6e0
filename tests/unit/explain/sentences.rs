//! First sentences that could be read as saying more than is so.

use super::advice::WHOLE;
use super::*;

/// What follows "because" for one more job.
fn because(pool: &Pool, job: &str) -> String {
    let pool = pool.clone().jobs("new@pool", 1, job);
    let sentence = pool.cycle().ask(&format!("{}.0", pool.requests.len())).sentence;
    let (_, reason) = sentence.split_once(" is idle because ").unwrap();
    reason.trim_start_matches("no slot can ever run it: ").to_owned()
}

#[test]
fn a_limit_with_some_room_left_is_not_called_reached() {
    let pool = Pool::new("LIC_LIMIT = 4").slots("a b", "").jobs("ann@pool", 1, r#"ConcurrencyLimits = "lic:3""#);
    assert_eq!(
        because(&pool, r#"ConcurrencyLimits = "lic:2""#),
        "it needs 2 of the concurrency limit lic, and 3 of the 4 are in use."
    );
}

#[test]
fn full_slots_are_told_apart_by_what_they_lack() {
    let no_cores = format!("{WHOLE}; Cpus = 0");
    let job = "RequestCpus = 2; RequestMemory = 2000";
    let pool = Pool::new("").slots("a", &no_cores).slots("b", &format!("{WHOLE}; Cpus = 1"));
    assert_eq!(
        because(&pool, job),
        "both slots that fit it are in use: it needs 2 CPUs, and they have at most 1 free."
    );
    assert_eq!(
        because(&pool.slots("c", &format!("{WHOLE}; Memory = 500")), job),
        "all 3 slots that fit it are in use: it needs 2 CPUs, and 2 of them have at most 1 free; \
         it needs 2000 MB of memory, and c has 500 free."
    );
}

#[test]
fn an_attribute_that_some_slot_has_is_not_said_to_be_on_none() {
    let pool = Pool::new("").slots("a", "HasCvmfs = true").slots("b", r#"HasMatlab = true; Site = "north""#);
    assert_eq!(
        because(&pool, "Requirements = HasCvmfs && HasMatlab"),
        "only a meets HasCvmfs, and there it requires HasMatlab, and no such slot defines HasMatlab."
    );
    assert_eq!(because(&pool, "Requirements = Site == north"), "it requires Site == north, and no slot defines north.");
    assert_eq!(
        because(&pool, r#"Requirements = Site == "east""#),
        r#"it requires Site == "east", which no slot meets."#
    );
}

#[test]
fn what_a_request_reads_is_missing_from_the_job() {
    assert_eq!(
        because(&Pool::new("").slots("a", ""), "RequestMemory = MemoryUsage * 2"),
        "its requirement TARGET.Memory >= RequestMemory reads MemoryUsage, which the job does not define."
    );
}

#[test]
fn an_error_on_one_slot_goes_before_clauses_that_rule_out_more() {
    let pool = Pool::new("")
        .slots("a b c", "Memory = 10")
        .slots("d e", "Start = TARGET.RequestGPUs > 0")
        .slots("f g", "Start = false")
        .slots("h", "Start = TARGET.Hours <= 72");
    assert_eq!(
        because(&pool, r#"Hours = "48""#),
        "the slot's Start compares the number 72 with the string TARGET.Hours = \"48\", which rules out 1 of the 8 \
         slots; it asks for 100 MB of memory, which rules out 3 more; the slots' Start reads RequestGPUs, which the job \
         does not define, and that rules out 2 more; other clauses rule out the rest."
    );
}

#[test]
fn a_version_of_cuda_is_given_as_in_the_submit_file() {
    let pool = Pool::new("").slots("a", "MaxSupportedVersion = 12020");
    assert_eq!(
        because(&pool, "Requirements = MaxSupportedVersion >= 12060"),
        "it asks for CUDA 12.6, and the newest driver supports 12.2."
    );
}

#[test]
fn a_job_that_waits_for_one_slot_is_shown_what_stops_the_others() {
    let pool = Pool::new("").slots("night", "ClockMin = 720; Start = ClockMin > 1200");
    let pool = pool.slots("large", "Start = TARGET.RequestMemory >= 64000").jobs("ann@pool", 1, "");
    let text = pool.cycle().ask("1.0").to_string();
    assert!(text.contains("night does not take it yet"), "{text}");
    assert!(text.contains("nearest miss: 100 against 64000 (large)"), "{text}");
}
