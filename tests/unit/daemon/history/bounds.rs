//! Months of made-up entries, against the knobs that bound the file.

use engine::claims::{Claim, ClaimSize, Ended, Ending, GlobalJob, StartedJob};
use engine::explain::usage::Quantity;
use engine::pool::JobId;

use super::entry::{Entry, RowKey, Verdict};
use super::*;

/// Every submitter runs jobs and has some waiting, all the time.
struct Load {
    days: i64,
    submitters: i64,
    /// Of each submitter, with a verdict for each.
    jobs_a_day: i64,
    /// The seconds from one tidying to the next.
    period: i64,
}

fn size(pool: &Pool) -> u64 {
    std::fs::read_dir(pool.folder.path()).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

impl Load {
    /// Gives the greatest size that the files had.
    fn record(&self, pool: &Pool) -> u64 {
        let mut store = Recording::open(pool).store;
        let mut rng = fastrand::Rng::with_seed(1);
        let names: Vec<String> =
            (0..self.submitters).map(|number| format!("group{}.user{number}@example.org", number % 30)).collect();
        let mut all: Vec<Arc<Series>> = vec![Series::new("default", SeriesKind::Pool, "").into()];
        for name in &names {
            let series = Series::new("default", SeriesKind::User, name);
            all.extend([Series { cause: "busy".into(), ..series.clone() }.into(), series.into()]);
        }
        let mut entries = Vec::new();
        let mut greatest = 0;
        for hour in (START..START + self.days * DAY).step_by(HOUR as usize) {
            for series in &all {
                let mut amount = || {
                    let cores = f64::from(rng.u32(1..100)) * HOUR as f64;
                    Quantity { cores, gpus: 0.0, weight: cores }
                };
                let figures = Figures {
                    usage: amount(),
                    entitlement: amount(),
                    demand: amount(),
                    waiting: 1e5,
                    ..Figures::default()
                };
                entries.push(Entry::Figures { minute: hour, series: Arc::clone(series), figures });
            }
            for (number, name) in
                (0..).zip(&names).filter(|(number, _)| (hour / HOUR + number) % (24 / self.jobs_a_day) == 0)
            {
                entries.extend(job(name, RowKey { time: hour, number }));
            }
            let now = hour + HOUR;
            entries.push(Entry::Coverage { start: START, end: now });
            if (now - START) % self.period == 0 {
                store.write(&mut entries, now).unwrap();
                store.tidy(now, now, self.period).unwrap();
                greatest = greatest.max(size(pool));
            }
        }
        greatest
    }
}

/// It waits for a minute and runs for half an hour.
fn job(submitter: &str, key: RowKey) -> [Entry; 6] {
    let id = JobId { cluster: key.time / HOUR, proc: key.number };
    let verdict = Verdict {
        submitter: submitter.into(),
        group: "<none>".into(),
        schedd: "ap.example.org".into(),
        first: Some(id),
        offered: 1,
        jobs: 1,
        cause: "busy".into(),
        reason: Some("all 12 slots that fit it are in use".into()),
        ad: None,
    };
    let start = key.time + MINUTE;
    let claim = Arc::new(Claim {
        slot: serde_json::from_str("1").unwrap(),
        slot_name: format!("slot1_{}@node.example.org", key.number).into(),
        subpool: "default".into(),
        submitter: submitter.into(),
        size: ClaimSize { cores: 1.0, memory: 2048.0, gpus: 0.0, weight: 1.0 },
        start,
    });
    let job = Some(GlobalJob { schedd: "ap.example.org".into(), id, submitted: Some(key.time) });
    let job = Arc::new(StartedJob { claim: Arc::clone(&claim), job, start });
    let end = start + 1800;
    [
        Entry::VerdictBegan(key, verdict),
        Entry::VerdictEnded(key, start),
        Entry::ClaimBegan(Arc::clone(&claim)),
        Entry::JobBegan(Arc::clone(&job)),
        Entry::JobEnded(Ended { what: job, end, ending: Ending::Left }),
        Entry::ClaimEnded(Ended { what: claim, end, ending: Ending::Left }),
    ]
}

/// Of details and of hours.
fn days_kept(pool: &Pool) -> [i64; 2] {
    let reader = pool.reader();
    [Kept::Details, Kept::Figures].map(|kept| reader.period(0, i64::MAX, kept).unwrap().recorded_seconds() / DAY)
}

#[test]
fn what_is_older_than_the_knobs_say_is_removed() {
    let pool = Pool::new("NEGOTIATOR_HISTORY_DAYS = 30; NEGOTIATOR_HISTORY_DETAIL_DAYS = 3");
    Load { days: 40, submitters: 1, jobs_a_day: 2, period: DAY }.record(&pool);
    assert_eq!(days_kept(&pool), [3, 30]);
    let counts = ["verdicts", "claims", "jobs", "waits WHERE step = 60", "waits WHERE step = 3600"];
    assert_eq!(
        counts.map(|rows| pool.rows(&format!("SELECT count(*) FROM {rows}")).concat()),
        ["6", "6", "6", "24", "720"]
    );
    let old = pool.why("user user0", 20 * DAY).sentence;
    assert!(
        old.ends_with("had 27.78 idle jobs on average in that hour because the slots that fit are in use."),
        "{old}"
    );
    assert!(
        pool.try_why("1.0", 20 * DAY, Vec::new()).unwrap_err().starts_with("the history has single jobs only since")
    );
}

#[test]
fn a_clock_that_jumps_ahead_does_not_empty_the_file() {
    let pool = Pool::new("");
    Load { days: 5, submitters: 1, jobs_a_day: 1, period: DAY }.record(&pool);
    Recording::open(&pool).store.tidy(START + 3000 * DAY, START + 3000 * DAY, 600).unwrap();
    assert_eq!(days_kept(&pool), [4, 4]);
}

#[test]
fn four_hundred_days_stay_within_a_bound_that_is_too_small_for_them_and_within_a_lower_one() {
    let mut pool = Pool::new("NEGOTIATOR_HISTORY_MAX_SIZE = 2 Mb");
    let greatest = Load { days: 400, submitters: 2, jobs_a_day: 6, period: 8 * DAY }.record(&pool);
    assert!((3 << 19..=2 << 20).contains(&greatest), "{greatest}");
    let [details, hours] = days_kept(&pool);
    assert!(details >= 4 && (200..400).contains(&hours), "{details} {hours}");

    pool.settings = settings(&pool.folder, "NEGOTIATOR_HISTORY_MAX_SIZE = 1 Mb");
    Recording::open(&pool).cycles(&mut pool, [400 * DAY]);
    assert!(size(&pool) <= 1 << 20 && days_kept(&pool)[1] > 50, "{} {:?}", size(&pool), days_kept(&pool));
}

/// With `HISTORY_FILE` the file is kept there, for timing a report.
#[test]
#[ignore = "it takes minutes, and a gigabyte of disk"]
fn four_hundred_days_of_a_thousand_submitters_stay_within_the_default_bound() {
    let pool = Pool::new("");
    let greatest = Load { days: 400, submitters: 1000, jobs_a_day: 6, period: 6 * HOUR }.record(&pool);
    println!("at most {greatest} bytes; {:?} days of details and of hours", days_kept(&pool));
    if let Some(path) = std::env::var_os("HISTORY_FILE") {
        std::fs::copy(pool.path(), path).unwrap();
    }
    assert!(greatest <= 1_000_000_000);
}
