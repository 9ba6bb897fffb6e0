//! Start estimates are made for waiting jobs, and scored by what cycles see.

use super::*;

/// Bob's first job has run for 1000 seconds, and his second has followed it. A job of Ann's waits.
fn waiting() -> (Pool, Recording) {
    let mut pool = Pool::new("");
    let mut recording = Recording::open(&pool);
    pool.run("a", "bob@pool", "1.0", 0, "");
    recording.cycles(&mut pool, [0, 300, 600, 900]);
    pool.run("a", "bob@pool", "1.1", 1000, "");
    pool.submit("ann@pool", 2, 1, "");
    recording.cycles(&mut pool, [1000, 1010]);
    (pool, recording)
}

fn rows(pool: &Pool) -> Vec<String> {
    pool.rows(&format!("SELECT cluster, likely - {START}, waited_until - {START}, started FROM estimates"))
}

#[test]
fn a_job_gets_one_estimate_which_is_scored_after_a_restart() {
    let (mut pool, recording) = waiting();
    assert_eq!(rows(&pool), ["2 2000 1010 0"]);
    drop(recording);
    let mut recording = Recording::open(&pool);
    pool.remove(2);
    pool.run("a", "ann@pool", "2.0", 1200, "");
    recording.cycles(&mut pool, [1250]);
    assert_eq!(rows(&pool), ["2 2000 1200 1"]);
}

#[test]
fn a_job_that_is_offered_after_its_bound_has_missed_it_and_one_that_has_left_has_not() {
    for (is_removed, has_held) in [(false, Some(false)), (true, None)] {
        let (mut pool, mut recording) = waiting();
        if is_removed {
            pool.remove(2);
        }
        recording.cycles(&mut pool, [20_000]);
        let scores = recording.store.scores().unwrap();
        assert_eq!(scores.iter().map(|scored| scored.has_held()).collect::<Vec<_>>(), [has_held]);
    }
}
