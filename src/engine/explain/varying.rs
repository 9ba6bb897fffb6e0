//! Clauses that read the clock or the machine's state, and whether waiting can make them true.
//!
//! The answer is found by trying: the clauses are evaluated at later times, and with the machine at rest and at work.

use std::sync::LazyLock;

use classad::{Ad, Attribute, BinaryOp, Expr, Name, Node, Reference, Value};
use foldhash::HashMap;

use super::operands::Pair;
use super::{NotYet, Side};
use crate::matching::{Environment, UNKNOWABLE};
use crate::pool::attributes::{job_ad, slot_ad};
use crate::pool::{Conjunct, conjuncts};

/// Bounds the walk through attributes that refer to attributes.
const MOST_ATTRIBUTES: usize = 256;
/// At how many times one question may evaluate clauses. After that it tells no time, and proves nothing.
const MOST_TRIALS: usize = 300_000;
const MINUTES_IN_DAY: i64 = 24 * 60;
const MINUTES_IN_WEEK: i64 = 7 * MINUTES_IN_DAY;

/// What changes by itself in a slot's ad or a request, with its value when all is at rest and when all is at work.
const STATE: [[&str; 3]; 20] = [
    ["KeyboardIdle", "1000000000", "0"],
    ["ConsoleIdle", "1000000000", "0"],
    ["LoadAvg", "0.0", "1000.0"],
    ["CondorLoadAvg", "0.0", "1.0"],
    ["TotalLoadAvg", "0.0", "1000.0"],
    ["TotalCondorLoadAvg", "0.0", "1.0"],
    ["CpuBusy", "false", "true"],
    ["CpuIsBusy", "false", "true"],
    ["CpuBusyValue", "0", "1"],
    ["CpuBusyTime", "0", "1000000"],
    ["State", "\"Unclaimed\"", "\"Owner\""],
    ["Activity", "\"Idle\"", "\"Idle\""],
    ["MonitorSelfAge", "1000000000", "0"],
    ["TotalTimeUnclaimedIdle", "1000000000", "0"],
    ["NumDynamicSlots", "0", "1"],
    ["TotalVirtualMemory", "1000000000000", "0"],
    ["SubmitterUserPrio", "0.5", "1000000000.0"],
    ["SubmittorPrio", "0.5", "1000000000.0"],
    ["SubmitterUserResourcesInUse", "0.0", "1000000.0"],
    ["SubmitterGroupResourcesInUse", "0.0", "1000000.0"],
];

static AT_REST: LazyLock<Ad> = LazyLock::new(|| state(STATE.map(|[name, at_rest, _]| [name, at_rest])));
static AT_WORK: LazyLock<Ad> = LazyLock::new(|| state(STATE.map(|[name, _, at_work]| [name, at_work])));

fn state(values: [[&str; 2]; STATE.len()]) -> Ad {
    values.into_iter().map(|[name, value]| Attribute::new(name, Expr::parse(value).expect("fixed text"))).collect()
}

/// What clauses read, directly or through other attributes.
#[derive(Default)]
pub(super) struct Reads<'a> {
    clock: bool,
    /// `ClockMin` or `ClockDay`, which repeat each week.
    week: bool,
    /// A date or a remainder, so that nothing is known of when the result repeats.
    calendar: bool,
    random: bool,
    state: Vec<&'a Name>,
    /// The clauses, and the attributes that they lead to.
    expressions: Vec<(Side, &'a Expr)>,
    followed: Vec<(Side, &'a Name)>,
}

impl<'a> Reads<'a> {
    pub fn of(pair: &Pair<'a>, side: Side, clause: &'a Expr) -> Self {
        let mut reads = Self::default();
        reads.add(pair, side, clause);
        reads
    }

    /// Whether the result may change while both ads stay as their owners made them.
    pub fn varies(&self) -> bool {
        self.clock || self.random || !self.state.is_empty()
    }

    fn add(&mut self, pair: &Pair<'a>, side: Side, clause: &'a Expr) {
        let mut next = self.expressions.len();
        self.expressions.push((side, clause));
        while let Some(&(side, expr)) = self.expressions.get(next) {
            next += 1;
            for node in expr.walk().map(Expr::node) {
                match node {
                    Node::Call(function, arguments) => self.add_call(function, arguments),
                    Node::Binary(BinaryOp::Modulus, ..) => self.calendar = true,
                    Node::Reference(scope, name) => {
                        self.add_name(pair, pair.owner(&Reference { scope, name: name.clone() }, side), name);
                    }
                    _ => {}
                }
            }
        }
    }

    fn add_call(&mut self, function: &Name, arguments: &[Expr]) {
        match function.as_str().to_ascii_lowercase().as_str() {
            "time" | "currenttime" => self.clock = true,
            "random" => self.random = true,
            "formattime" | "strftime" | "splittime" | "abstime" | "daytime" => {
                self.calendar = true;
                self.clock |= arguments.is_empty();
            }
            _ => {}
        }
    }

    fn add_name(&mut self, pair: &Pair<'a>, owner: Side, name: &'a Name) {
        if name == slot_ad::CLOCK_MIN.name() || name == slot_ad::CLOCK_DAY.name() {
            self.clock = true;
            self.week = true;
        } else if name == slot_ad::MY_CURRENT_TIME.name() || name.as_str().eq_ignore_ascii_case("CurrentTime") {
            self.clock = true;
        } else if !self.followed.contains(&(owner, name)) && self.followed.len() < MOST_ATTRIBUTES {
            self.followed.push((owner, name));
            if AT_REST.contains(name) {
                self.state.push(name);
            }
            if let Some(attribute) = pair.ad(owner).get(name).filter(|each| !each.is_private()) {
                self.expressions.push((owner, attribute.expr()));
            }
        }
    }
}

/// The ad without the clauses that vary, and with its attributes that vary made unknown to the index. A pair that fails
/// in this form fails for ever.
pub(super) fn without_what_varies(ad: &Ad, cx: &Environment<'_>) -> Ad {
    let pair = Pair { job: ad, slot: &Ad::new(), cx };
    let varies = |expr| Reads::of(&pair, Side::Job, expr).varies();
    let mut lasting = ad.clone();
    for attribute in ad.iter().filter(|each| !each.is_constant() && varies(each.expr())) {
        lasting.set(attribute.name(), UNKNOWABLE.clone());
    }
    let clauses = conjuncts(ad).into_iter().map(|clause| clause.expr).filter(|expr| !varies(expr));
    let all = clauses.cloned().reduce(|left, right| Expr::binary(BinaryOp::And, left, right));
    job_ad::REQUIREMENTS.set(&mut lasting, all.unwrap_or_else(|| true.into()));
    lasting
}

/// When some clauses first hold together.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Forecast {
    At(i64),
    Never,
    Unknown,
}

/// What one question has found out by going through the minutes of a week. Most slots of a pool share their policy.
#[derive(Default)]
pub(super) struct Forecasts {
    known: HashMap<String, Forecast>,
    trials: usize,
}

impl Forecasts {
    /// Why a pair whose `Requirements` fail now may pass later; `None` if it never will. `failing` gives each ad's
    /// clauses that are not true, and all of them vary. The clock of `cx` is moved.
    pub fn not_yet(
        &mut self,
        now: &Pair<'_>,
        failing: &[(Side, Conjunct<'_>)],
        cx: &mut Environment<'_>,
    ) -> Option<NotYet> {
        let mut of_failing = Reads::default();
        for (side, clause) in failing {
            of_failing.add(now, *side, clause.expr);
        }
        let mut waits_for: Vec<String> = Vec::new();
        let mut forecast = Forecast::Never;
        if of_failing.random {
            waits_for.push("random()".into());
            forecast = Forecast::Unknown;
        } else if of_failing.clock {
            forecast = self.first_time(now, cx);
        }
        if !matches!(forecast, Forecast::At(_)) && !of_failing.state.is_empty() {
            waits_for.extend(of_failing.state.iter().map(ToString::to_string));
            for state in [&AT_REST, &AT_WORK] {
                if forecast == Forecast::Never {
                    let [job, slot] = [now.job, now.slot].map(|ad| in_state(ad, state, &of_failing.state));
                    forecast = self.first_time(&Pair { job: &job, slot: &slot, cx: now.cx }, cx);
                }
            }
        }
        let until = match forecast {
            Forecast::Never => return None,
            Forecast::At(time) => Some(time).filter(|time| *time > now.cx.now()),
            Forecast::Unknown => None,
        };
        let (side, clause) = failing.first()?;
        let reads_deferral = clause.expr.references().iter().any(|each| each.name == *job_ad::DEFERRAL_TIME.name());
        Some(NotYet {
            slot: slot_ad::NAME.string(now.slot, now.cx).unwrap_or_default(),
            side: *side,
            attribute: clause.attribute.to_string(),
            clause: clause.expr.to_string(),
            waits_for,
            until,
            deferral_time: job_ad::DEFERRAL_TIME.integer(now.job, now.cx).filter(|_| reads_deferral),
        })
    }

    /// When all the pair's clauses that vary first hold, those that hold now included.
    fn first_time(&mut self, now: &Pair<'_>, cx: &mut Environment<'_>) -> Forecast {
        let mut trial = Trial { now, clauses: Vec::new(), reads: Reads::default(), slot: now.slot.clone(), cx };
        for side in [Side::Job, Side::Slot] {
            for clause in conjuncts(now.ad(side)).iter().filter(|each| Reads::of(now, side, each.expr).varies()) {
                trial.clauses.push((side, clause.expr));
                trial.reads.add(now, side, clause.expr);
            }
        }
        let repeats = trial.reads.week || trial.reads.clock && trial.reads.calendar;
        if !repeats {
            let found = trial.turning_points().into_iter().find(|time| trial.holds_at(*time));
            return trial.forecast(found);
        }
        let key = trial.key();
        if let Some(known) = self.known.get(&key) {
            return *known;
        }
        let mut found: Option<i64> = None;
        'search: for start in trial.turning_points() {
            let full_minutes = (1..=MINUTES_IN_WEEK).map(|minute| (start / 60 + minute) * 60);
            let end = found.unwrap_or(i64::MAX);
            for time in [start].into_iter().chain(full_minutes).take_while(|time| *time < end) {
                self.trials += 1;
                if self.trials > MOST_TRIALS {
                    return Forecast::Unknown;
                }
                if trial.holds_at(time) {
                    found = Some(time);
                    continue 'search;
                }
            }
        }
        *self.known.entry(key).or_insert(trial.forecast(found))
    }
}

/// The ad with the values of `state` for those of `names` that it has.
fn in_state(ad: &Ad, state: &Ad, names: &[&Name]) -> Ad {
    let mut changed = ad.clone();
    changed.extend(names.iter().filter(|name| ad.contains(**name)).filter_map(|name| state.get(*name)).cloned());
    changed
}

/// A pair's clauses that vary, to be evaluated at other times.
struct Trial<'a, 'e> {
    now: &'a Pair<'a>,
    clauses: Vec<(Side, &'a Expr)>,
    reads: Reads<'a>,
    /// The slot at the time that was last tried.
    slot: Ad,
    cx: &'a mut Environment<'e>,
}

impl Trial<'_, '_> {
    /// What to add to a Unix time in minutes to get the minute of the machine's own week.
    fn minutes_ahead(&self) -> i64 {
        let Pair { slot, cx, .. } = *self.now;
        let minute = slot_ad::CLOCK_MIN.integer(slot, cx).unwrap_or(0).rem_euclid(MINUTES_IN_DAY);
        let day = slot_ad::CLOCK_DAY.integer(slot, cx).unwrap_or(0).rem_euclid(7);
        let advertised = slot_ad::MY_CURRENT_TIME.integer(slot, cx).unwrap_or(cx.now());
        (day * MINUTES_IN_DAY + minute - advertised / 60).rem_euclid(MINUTES_IN_WEEK)
    }

    fn at(&mut self, time: i64) -> Pair<'_> {
        let minute = (time / 60 + self.minutes_ahead()).rem_euclid(MINUTES_IN_WEEK);
        let clocks = [
            (&slot_ad::CLOCK_MIN, minute % MINUTES_IN_DAY),
            (&slot_ad::CLOCK_DAY, minute / MINUTES_IN_DAY),
            (&slot_ad::MY_CURRENT_TIME, time),
        ];
        for (attribute, value) in clocks.into_iter().filter(|(each, _)| each.get(self.now.slot).is_some()) {
            attribute.set(&mut self.slot, value);
        }
        self.cx.move_to(time);
        Pair { job: self.now.job, slot: &self.slot, cx: self.cx }
    }

    fn holds_at(&mut self, time: i64) -> bool {
        let clauses = self.clauses.clone();
        let pair = self.at(time);
        clauses.iter().all(|(side, clause)| pair.holds(clause, *side))
    }

    /// The present, and the later times at which the sides of a comparison meet if they drift steadily. Sorted.
    fn turning_points(&mut self) -> Vec<i64> {
        use BinaryOp::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
        let start = self.now.cx.now();
        let mut comparisons = Vec::new();
        for (side, expr) in &self.reads.expressions {
            for node in expr.walk() {
                if let Some((Less | LessOrEqual | Greater | GreaterOrEqual | Equal, left, right)) = node.as_binary() {
                    comparisons.push((*side, left, right));
                }
            }
        }
        let mut gaps_at = |time: i64| -> Vec<Option<f64>> {
            let pair = self.at(time);
            let number = |expr, side| match pair.evaluate(expr, side) {
                Value::Boolean(_) => None,
                value => value.as_number(),
            };
            comparisons.iter().map(|(side, left, right)| Some(number(left, *side)? - number(right, *side)?)).collect()
        };
        // A week later, `ClockMin` and `ClockDay` are as they were.
        let span = MINUTES_IN_WEEK * 60;
        let mut times = vec![start];
        for (gap, later) in gaps_at(start).into_iter().zip(gaps_at(start + span)) {
            let Some((gap, later)) = gap.zip(later) else { continue };
            let seconds = (gap * span as f64 / (gap - later)).round();
            if (0.0..f64::from(u32::MAX)).contains(&seconds) {
                // A side that is divided into whole minutes or hours passes the other up to that much later.
                times.extend([0, 1, 60, 3600].map(|late| start + seconds as i64 + late));
            }
        }
        times.sort_unstable();
        times.dedup();
        times
    }

    fn forecast(&self, found: Option<i64>) -> Forecast {
        match found {
            Some(time) => Forecast::At(time),
            None if self.reads.clock && self.reads.calendar || self.cx.is_out_of_steps() => Forecast::Unknown,
            None => Forecast::Never,
        }
    }

    /// Equal for pairs that have the same forecast.
    fn key(&self) -> String {
        let texts = self.reads.expressions.iter().map(|(side, expr)| format!("\n{side:?} {expr}"));
        [self.minutes_ahead().to_string()].into_iter().chain(texts).collect()
    }
}

impl NotYet {
    /// Less is sooner, or surer.
    pub(super) fn remoteness(&self) -> (bool, i64) {
        (!self.waits_for.is_empty(), self.until.unwrap_or(i64::MAX))
    }
}
