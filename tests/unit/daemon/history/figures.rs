use super::*;

/// Core-seconds.
pub(super) fn usage(reader: &Reader, since: i64, until: i64, kind: SeriesKind) -> f64 {
    let period = reader.period(START + since, START + until, Kept::Figures).unwrap();
    let mut sum = 0.0;
    let add =
        |series: &Series, _, figures: &Figures| sum += if series.kind == kind { figures.usage.cores } else { 0.0 };
    reader.visit_figures(&period, HOUR, add).unwrap();
    (sum * 1000.0).round() / 1000.0
}

#[test]
fn what_was_held_is_put_right_when_a_cycle_shows_that_a_job_had_ended() {
    let mut pool = Pool::new("");
    let mut recording = Recording::open(&pool);
    pool.run("a", "ann@x", "1.0", 0, "");
    recording.cycles(&mut pool, [0]);
    recording.commit(55);
    assert_eq!(usage(&pool.reader(), 0, 100, SeriesKind::User), 110.0);
    pool.slot("a", &format!("LastHeardFrom = {}", START + 20));
    recording.cycles(&mut pool, [60]);
    assert_eq!([SeriesKind::User, SeriesKind::Idle].map(|kind| usage(&pool.reader(), 0, 100, kind)), [40.0, 80.0]);
}

#[test]
fn minutes_and_hours_give_the_same_sums_and_gaps_count_for_nothing() {
    let mut pool = Pool::new("");
    let mut recording = Recording::open(&pool);
    pool.run("a", "ann@x", "1.0", 0, "");
    // No cycle ends from 1:00 to 1:30.
    recording.cycles(&mut pool, (0..=3 * HOUR).step_by(300).filter(|time| !(HOUR + 1..HOUR + 1800).contains(time)));
    let spans =
        [(0, 3 * HOUR, 9000), (90, 2 * HOUR + 30, 5340), (HOUR + 10, HOUR + 20, 0), (HOUR + 900, HOUR + 2700, 900)];
    let check = |pool: &Pool| {
        for (since, until, seconds) in spans {
            assert_eq!(usage(&pool.reader(), since, until, SeriesKind::Pool), 2.0 * f64::from(seconds), "{since}");
        }
    };
    check(&pool);
    recording.store.tidy(START + 3 * HOUR, START + 3 * HOUR, HOUR).unwrap();
    assert_eq!(pool.rows("SELECT count(DISTINCT start) FROM figures WHERE step = 3600"), ["3"]);
    check(&pool);
    recording.store.tidy(START + 2 * DAY, START + 3 * HOUR, DAY).unwrap();
    assert_eq!(pool.rows("SELECT count(*) FROM figures WHERE step = 60"), ["0"]);
    check(&pool);
    let period = pool.reader().period(0, START + DAY, Kept::Figures).unwrap();
    assert_eq!(period.gaps, [Gap { start: START + HOUR, end: START + HOUR + 1800 }]);
}

#[test]
fn a_clock_that_is_set_back_counts_no_second_twice() {
    let mut pool = Pool::new("");
    let mut recording = Recording::open(&pool);
    pool.run("a", "ann@x", "1.0", 0, "");
    recording.cycles(&mut pool, [0, 100, 40, 80, 120]);
    drop(recording);
    Recording::open(&pool).cycles(&mut pool, [90, 150]);
    assert_eq!(usage(&pool.reader(), 0, 150, SeriesKind::User), 300.0);
}

#[test]
fn a_job_that_starts_is_counted_once_with_its_wait() {
    let pool = super::why::story();
    let sql = "SELECT kind, name, sum(started_jobs), sum(waited) FROM figures JOIN series ON series = id
               WHERE started_jobs > 0 GROUP BY 1, 2";
    assert_eq!(
        pool.rows(sql),
        ["group <none> 2 390", "group g 1 352", "pool  3 742", "user bob@x 2 390", "user g.ann@x 1 352"]
    );
}
