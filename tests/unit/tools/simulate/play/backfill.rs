//! Backfill over hours and days.

use super::tests::{jobs, partitionable, played};
use super::*;

const ON: &str = "NEGOTIATOR_RESERVE_AFTER = 60\nNEGOTIATOR_BACKFILL = true";

fn limited(owner: &str, count: i64, seconds: i64, more: &str) -> String {
    jobs(owner, count, seconds, &format!("; AllowedExecuteDuration = {seconds}{more}"))
}

fn user<'a>(played: &'a Played, name: &str) -> &'a Share {
    played.users.iter().find(|each| each.name.starts_with(name)).unwrap()
}

#[test]
fn short_jobs_fill_the_wait_and_the_wide_job_starts_on_time() {
    let queue = [
        limited("ann", 1, 6000, ""),
        limited("bob", 1, 600, "; RequestCpus = 4; QDate = time() + 1"),
        limited("cy", 1000, 500, "; QDate = time() + 300"),
        limited("dee", 1000, 9000, "; QDate = time() + 300"),
    ];
    let played = played(ON, &[partitionable("slot1@a", 4, "")], &queue, 6100);
    assert_eq!(played.waits[1].longest, 5999, "a reused claim would outlast the reservation");
    assert_eq!(user(&played, "dee").started, 0);
    assert!(played.backfilled > 25 && played.backfilled == user(&played, "cy").started, "{}", played.backfilled);
}

#[test]
fn run_times_are_learnt_from_the_jobs_that_have_ended() {
    let queue = [
        limited("ann", 1, 9000, ""),
        jobs("cy", 10, 300, ""),
        limited("bob", 1, 600, "; RequestCpus = 4; QDate = time() + 2000"),
        jobs("cy", 5, 300, "; QDate = time() + 3000"),
        jobs("dee", 5, 300, "; QDate = time() + 3000"),
    ];
    let played = played(ON, &[partitionable("slot1@a", 4, "")], &queue, 8000);
    assert_eq!([played.backfilled, user(&played, "dee").started], [5, 0]);
}

#[test]
fn a_limit_that_nothing_enforces_can_be_overstayed() {
    let queue = [jobs("ann", 2, 1000, "; Declared = 300")];
    let played = played("NEGOTIATOR_JOB_RUN_TIME = Declared", &[partitionable("slot1@a", 1, "")], &queue, 3000);
    assert_eq!(played.overstays, 2);
}

#[test]
fn a_flood_of_wide_jobs_gets_its_share_and_no_more() {
    let slots = ["a", "b", "c", "d", "e", "f"].map(|host| partitionable(&format!("slot1@{host}"), 4, ""));
    let queue = [
        jobs("ann", 10_000, 0, "; AllowedExecuteDuration = 20000; SimulatedRunTime = 5000 + random(15000)"),
        limited("bob", 10_000, 14_000, "; RequestCpus = 4; QDate = time() + 600"),
    ];
    let played = played(&format!("{ON}\nNEGOTIATOR_INTERVAL = 600"), &slots, &queue, 4 * 86_400);
    let share = user(&played, "bob").share;
    assert!((0.42..0.58).contains(&share), "{share}");
}
