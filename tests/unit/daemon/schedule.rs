use super::*;
use crate::config::Config;

const STOCK: &str = "NEGOTIATOR_PROMPT_CYCLES = false\n";
const IDLE_JOBS: Outlook =
    Outlook { has_idle_jobs: true, has_pending_matches: false, has_watched_claims: false, cost: Duration::ZERO };
const PENDING: Outlook = Outlook { has_pending_matches: true, ..NO_JOBS };
const NO_JOBS: Outlook = Outlook { has_idle_jobs: false, ..IDLE_JOBS };

/// A schedule whose first cycle has started. All times are seconds since then.
struct Timeline {
    schedule: Schedule,
    pauses: Pauses,
    origin: Instant,
}

struct Cycle {
    start: f64,
    kind: CycleKind,
}

impl Timeline {
    fn new(knobs: &str) -> Self {
        let origin = Instant::now();
        let pauses = Pauses::read(&Config::from_text(&format!("{knobs}\n")).unwrap()).unwrap();
        let mut schedule = Schedule::new(origin);
        assert_eq!(schedule.due(&pauses), Some(origin));
        assert_eq!(schedule.start(origin, &pauses), CycleKind::Regular);
        Self { schedule, pauses, origin }
    }

    fn at(&self, seconds: f64) -> Instant {
        self.origin + Duration::from_secs_f64(seconds)
    }

    fn finish(mut self, seconds: f64, outlook: Outlook) -> Self {
        self.schedule.finish(self.at(seconds), outlook, false, &self.pauses);
        self
    }

    fn abort(mut self, seconds: f64) -> Self {
        self.schedule.abort(self.at(seconds));
        self
    }

    fn request(mut self) -> Self {
        self.schedule.request();
        self
    }

    fn due(&self) -> f64 {
        (self.schedule.due(&self.pauses).unwrap() - self.origin).as_secs_f64()
    }

    /// The cycles that start before `end`. They take no time and change nothing; `outlook` is given each one's start.
    fn cycles_until(mut self, end: f64, outlook: impl Fn(f64) -> Outlook) -> Vec<Cycle> {
        let mut cycles = Vec::new();
        while self.due() < end {
            let start = self.due();
            cycles.push(Cycle { start, kind: self.schedule.start(self.at(start), &self.pauses) });
            self = self.finish(start, outlook(start));
        }
        cycles
    }
}

fn starts(cycles: &[Cycle]) -> Vec<f64> {
    cycles.iter().map(|cycle| cycle.start).collect()
}

fn costing(seconds: f64) -> Outlook {
    Outlook { cost: Duration::from_secs_f64(seconds), ..PENDING }
}

#[test]
fn claims_are_watched_within_the_pauses_and_the_cost() {
    let due = |knobs, cost| {
        let outlook = Outlook { has_watched_claims: true, cost: Duration::from_secs(cost), ..NO_JOBS };
        Timeline::new(knobs).finish(0.0, outlook).due()
    };
    assert_eq!([due("", 0), due("", 3), due("NEGOTIATOR_CYCLE_DELAY = 30", 0), due(STOCK, 0)], [5.0, 26.0, 30.0, 60.0]);
}

#[test]
fn nothing_is_due_during_a_cycle() {
    let running = Timeline::new("").request();
    assert_eq!(running.schedule.due(&running.pauses), None);
}

#[test]
fn without_idle_jobs_cycles_come_as_stocks_do() {
    for knobs in ["", STOCK] {
        assert_eq!(Timeline::new(knobs).finish(7.0, NO_JOBS).due(), 60.0);
        assert_eq!(Timeline::new(knobs).finish(90.0, NO_JOBS).due(), 110.0);
    }
}

#[test]
fn at_stocks_pace_a_request_waits_for_the_delay_and_the_least_interval() {
    let no_pauses = "NEGOTIATOR_CYCLE_DELAY = 0\nNEGOTIATOR_MIN_INTERVAL = 0";
    for stock in [STOCK, "NEGOTIATOR_PENDING_MATCH_TIMEOUT = 0\n"] {
        assert_eq!(Timeline::new(stock).finish(2.0, IDLE_JOBS).due(), 60.0);
        for (knobs, due) in [("", 22.0), ("NEGOTIATOR_CYCLE_DELAY = 1", 5.0), (no_pauses, 2.0)] {
            assert_eq!(Timeline::new(&format!("{stock}{knobs}")).finish(2.0, NO_JOBS).request().due(), due);
        }
    }
}

#[test]
fn at_stocks_pace_a_request_during_a_cycle_brings_one_more() {
    let cycles = Timeline::new(STOCK).request().finish(2.0, NO_JOBS).cycles_until(100.0, |_| NO_JOBS);
    assert_eq!(starts(&cycles), [22.0, 82.0]);
}

#[test]
fn an_aborted_cycle_is_retried_at_the_interval_or_soon_on_request() {
    assert_eq!(Timeline::new("").abort(0.0).due(), 60.0);
    assert_eq!(Timeline::new("NEGOTIATOR_INTERVAL = 0").abort(0.0).due(), 1.0);
    assert_eq!(Timeline::new("").abort(3.0).request().due(), 4.0);
}

#[test]
fn idle_jobs_and_pending_matches_bring_extra_cycles() {
    assert_eq!(Timeline::new("").finish(0.0, IDLE_JOBS).due(), 1.0);
    assert_eq!(Timeline::new("").finish(0.0, PENDING).due(), 0.25);
    assert_eq!(Timeline::new("").finish(3.0, PENDING).due(), 6.0);
}

#[test]
fn a_request_is_served_at_once_and_again_in_case_the_schedds_ad_was_late() {
    let cycles = Timeline::new("").finish(0.0, NO_JOBS).request().cycles_until(100.0, |_| NO_JOBS);
    assert_eq!(starts(&cycles), [0.25, 1.25, 60.0]);
}

#[test]
fn a_pause_is_kept_only_if_the_site_has_set_it() {
    for (knobs, due) in [("NEGOTIATOR_CYCLE_DELAY = 20", 20.5), ("NEGOTIATOR_MIN_INTERVAL = 5", 5.0)] {
        assert_eq!(Timeline::new(knobs).finish(0.5, PENDING).request().due(), due);
    }
    assert_eq!(Timeline::new("NEGOTIATOR_INTERVAL = 3").finish(0.5, NO_JOBS).due(), 3.0);
    assert_eq!(Timeline::new("NEGOTIATOR_INTERVAL = 0").finish(0.5, NO_JOBS).due(), 0.75);
    assert_eq!(Timeline::new(&format!("{STOCK}NEGOTIATOR_INTERVAL = 3")).finish(0.5, NO_JOBS).due(), 20.5);
}

#[test]
fn one_cycle_in_each_interval_is_regular() {
    for (knobs, expected) in [("", [60.0, 120.0]), ("NEGOTIATOR_CYCLE_DELAY = 25", [50.0, 100.0])] {
        let mut cycles = Timeline::new(knobs).finish(0.0, IDLE_JOBS).cycles_until(130.0, |_| IDLE_JOBS);
        cycles.retain(|cycle| cycle.kind == CycleKind::Regular);
        assert_eq!(starts(&cycles), expected);
    }
}

#[test]
fn extra_cycles_take_at_most_a_tenth_of_a_peers_time() {
    const HOUR: f64 = 3600.0;
    for cost in [0.03, 0.3, 2.0, 4.5, 9.0] {
        let cycles = Timeline::new("").finish(0.0, costing(cost)).cycles_until(HOUR, |_| costing(cost));
        let extra = cycles.iter().filter(|cycle| cycle.kind == CycleKind::Extra).count();
        assert!(extra as f64 * cost <= HOUR / 10.0, "{extra} extra cycles of {cost} s");
        assert!(cycles.len() as f64 * cost >= HOUR / 13.0, "only {} cycles of {cost} s", cycles.len());
        assert!(cycles.windows(2).all(|pair| pair[1].start - pair[0].start < 60.001));
    }
}

#[test]
fn however_costly_cycles_are_a_request_waits_no_longer_than_with_stock() {
    assert_eq!(Timeline::new("").finish(9.0, costing(9.0)).request().due(), 29.0);
}

#[test]
fn one_costly_cycle_is_soon_made_up_for() {
    let first_pause = |cost| Timeline::new("").finish(0.0, costing(cost)).due();
    assert_eq!([0.5, 1.0].map(first_pause), [0.25, 2.0]);
    let after_a_stall = Timeline::new("").finish(0.0, costing(30.0)).cycles_until(62.5, |_| IDLE_JOBS);
    assert_eq!(starts(&after_a_stall), [60.0, 61.0, 62.0]);
}
