//! The figures of a period, step by step, for the status page to draw.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Error, Figures, Gap, HOUR, Kept, MINUTE, Period, Reader, Series, SeriesKind, floor, parse_time};
use engine::explain::PastCause;
use engine::explain::usage::{IdleCause, Quantity};

/// The shortest of these that gives at most `MOST_STEPS` is used.
const STEPS: [i64; 8] = [MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 20 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR];
const MOST_STEPS: i64 = 170;
/// The page has so many colours. Smaller layers are drawn as one.
const MOST_LAYERS: usize = 9;

/// What is to be plotted.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Choices {
    /// In Unix seconds.
    pub since: i64,
    /// The pool, unless this is given.
    pub of: Option<Subject>,
    pub unit: Unit,
}

/// A part of the pool, by its name.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Subject {
    Subpool(String),
    Group(String),
    User(String),
}

/// One of a [`Quantity`]'s.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    Cores,
    Gpus,
    Weight,
}

/// `/history.json`. Times are Unix seconds.
#[derive(Debug, Serialize)]
pub(super) struct Plots {
    start: i64,
    end: i64,
    /// Where the first step begins, which may be before `start`.
    first_step: i64,
    step: i64,
    /// The seconds of each step that are not in a gap.
    recorded: Vec<i64>,
    gaps: Vec<Gap>,
    charts: Vec<Chart>,
    /// What else could be plotted, such as `group physics`.
    subjects: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Chart {
    title: String,
    /// Stacked from the bottom up.
    layers: Vec<Layer>,
    lines: Vec<Layer>,
}

#[derive(Debug, Serialize)]
struct Layer {
    name: String,
    /// A class of the page's style. Without one it gets the next of a palette.
    colour: Option<&'static str>,
    /// The mean of each step.
    values: Vec<f64>,
}

/// Sums for each step.
#[derive(Clone, Default)]
struct Steps(Vec<f64>);

/// All that the charts of one subject show.
#[derive(Default)]
struct Sums {
    usage: Steps,
    entitlement: Steps,
    demand: Steps,
    idle: BTreeMap<String, Steps>,
    waiting: BTreeMap<String, Steps>,
    users: BTreeMap<String, Steps>,
    /// Those right below the root, so that none includes another.
    groups: BTreeMap<String, Steps>,
}

/// The time axis.
struct Axis {
    first: i64,
    step: i64,
    recorded: Vec<i64>,
}

impl Plots {
    pub(super) fn read(reader: &Reader, choices: &Choices) -> Result<Self, Error> {
        let period = reader.period(choices.since, i64::MAX, Kept::Figures)?;
        let axis = Axis::over(&period, reader);
        let mut sums = Sums::default();
        let mut subpools = BTreeSet::new();
        let mut groups = BTreeSet::new();
        let mut users = BTreeSet::new();
        reader.visit_figures(&period, axis.step, |series, span, figures| {
            match series.kind {
                SeriesKind::Pool | SeriesKind::Idle => note(&mut subpools, &series.subpool),
                SeriesKind::Group => note(&mut groups, &series.name),
                SeriesKind::User => note(&mut users, &series.name),
            }
            let add = |steps: &mut Steps, amount| axis.add(steps, &span, amount, reader);
            match &choices.of {
                Some(Subject::Group(name)) if series.kind != SeriesKind::Group || series.name != *name => {}
                Some(Subject::User(name)) if series.kind != SeriesKind::User || series.name != *name => {}
                Some(Subject::Subpool(name)) if series.subpool != *name => {}
                Some(Subject::Group(_) | Subject::User(_)) => sums.add_own(series, figures, choices.unit, add),
                Some(Subject::Subpool(_)) | None => sums.add_of_pool(series, figures, choices.unit, add),
            }
        })?;
        if subpools.len() == 1 {
            subpools.clear();
        }
        let lists = [("subpool", subpools), ("group", groups), ("user", users)];
        let subjects = lists.iter().flat_map(|(kind, names)| names.iter().map(move |name| format!("{kind} {name}")));
        let charts = match choices.of {
            Some(Subject::Group(_)) => sums.of_account("quota", choices.unit, &axis),
            Some(Subject::User(_)) => sums.of_account("share", choices.unit, &axis),
            Some(Subject::Subpool(_)) | None => sums.of_pool(choices.unit, &axis),
        };
        Ok(Self {
            start: period.start,
            end: period.end.max(period.start + 1),
            first_step: axis.first,
            step: axis.step,
            recorded: axis.recorded,
            gaps: period.gaps,
            charts,
            subjects: subjects.collect(),
        })
    }
}

impl Choices {
    /// From the query of `/history.json`.
    pub fn parse(query: &str) -> Result<Self, String> {
        let mut choices = Self { since: parse_time("1d")?, of: None, unit: Unit::Cores };
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            let (word, name) = value.split_once(' ').unwrap_or((&value, ""));
            match (&*key, word) {
                ("since", _) => choices.since = parse_time(&value)?,
                ("of", "") => choices.of = None,
                ("of", "subpool") => choices.of = Some(Subject::Subpool(name.into())),
                ("of", "group") => choices.of = Some(Subject::Group(name.into())),
                ("of", "user") => choices.of = Some(Subject::User(name.into())),
                ("unit", "cores") => choices.unit = Unit::Cores,
                ("unit", "gpus") => choices.unit = Unit::Gpus,
                ("unit", "weight") => choices.unit = Unit::Weight,
                _ => return Err("ask as in /history.json?since=7d&of=group+physics&unit=gpus".into()),
            }
        }
        Ok(choices)
    }
}

fn note(names: &mut BTreeSet<String>, name: &str) {
    if !names.contains(name) {
        names.insert(name.to_owned());
    }
}

impl Unit {
    fn of(self, amount: Quantity) -> f64 {
        match self {
            Self::Cores => amount.cores,
            Self::Gpus => amount.gpus,
            Self::Weight => amount.weight,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Cores => "Cores",
            Self::Gpus => "GPUs",
            Self::Weight => "Slot weight",
        }
    }
}

impl Axis {
    fn over(period: &Period, reader: &Reader) -> Self {
        let least = (period.end - period.start) / MOST_STEPS;
        let step = STEPS.into_iter().find(|step| *step > least).unwrap_or(floor(least, HOUR) + HOUR);
        let first = floor(period.start, step);
        let starts = (first..period.end.max(first + 1)).step_by(step as usize);
        let recorded = |start: i64| reader.within(start.max(period.start)..(start + step).min(period.end));
        Self { first, step, recorded: starts.map(|start| recorded(start).recorded_seconds()).collect() }
    }

    /// A row that is longer than a step is spread over the time that was recorded of it.
    fn add(&self, steps: &mut Steps, span: &Range<i64>, amount: f64, reader: &Reader) {
        steps.0.resize(self.recorded.len(), 0.0);
        let index = |time: i64| ((time - self.first) / self.step) as usize;
        let covered = index(span.start)..index(span.end - 1) + 1;
        let Some(sums) = steps.0.get_mut(covered.clone()) else { return };
        if let [only] = sums {
            *only += amount;
            return;
        }
        let whole = reader.within(span.clone()).recorded_seconds().max(1);
        for (sum, recorded) in sums.iter_mut().zip(&self.recorded[covered]) {
            *sum += amount * *recorded as f64 / whole as f64;
        }
    }

    fn layer(&self, name: &str, colour: Option<&'static str>, steps: &Steps) -> Layer {
        let mean = |(step, seconds): (usize, &i64)| {
            let mean = steps.0.get(step).map_or(0.0, |sum| sum.max(0.0) / (*seconds).max(1) as f64);
            (mean * 1000.0).round() / 1000.0
        };
        Layer { name: name.to_owned(), colour, values: self.recorded.iter().enumerate().map(mean).collect() }
    }

    /// The largest first, each named by `words`.
    fn layers(&self, parts: BTreeMap<String, Steps>, words: impl Fn(&str) -> String) -> Vec<Layer> {
        let mut parts: Vec<(String, Steps)> = parts.into_iter().filter(|(_, steps)| steps.total() >= 0.5).collect();
        parts.sort_by(|(_, a), (_, b)| b.total().total_cmp(&a.total()));
        let smaller = parts.split_off(MOST_LAYERS.min(parts.len()));
        let mut layers: Vec<Layer> = parts.iter().map(|(name, steps)| self.layer(&words(name), None, steps)).collect();
        if !smaller.is_empty() {
            let sum = |step: usize| smaller.iter().map(|(_, steps)| steps.0[step]).sum();
            let sums = Steps((0..self.recorded.len()).map(sum).collect());
            layers.push(self.layer(&format!("{} more", smaller.len()), Some("other"), &sums));
        }
        layers
    }
}

impl Steps {
    fn total(&self) -> f64 {
        self.0.iter().sum()
    }
}

impl Sums {
    /// Takes in a row of the subject itself.
    fn add_own(&mut self, series: &Series, figures: &Figures, unit: Unit, add: impl Fn(&mut Steps, f64)) {
        if series.is_of_waits() {
            add(self.waiting.entry(series.cause.clone()).or_default(), figures.waiting);
        } else {
            add(&mut self.usage, unit.of(figures.usage));
            add(&mut self.entitlement, unit.of(figures.entitlement));
            add(&mut self.demand, unit.of(figures.demand));
        }
    }

    /// Takes in any row of the pool or the subpool that is the subject.
    fn add_of_pool(&mut self, series: &Series, figures: &Figures, unit: Unit, add: impl Fn(&mut Steps, f64)) {
        let (parts, name) = match series.kind {
            SeriesKind::Pool => return self.add_own(series, figures, unit, add),
            _ if series.is_of_waits() => return,
            SeriesKind::Idle => (&mut self.idle, &series.cause),
            SeriesKind::User => (&mut self.users, &series.name),
            SeriesKind::Group if series.name.contains('.') => return,
            SeriesKind::Group => (&mut self.groups, &series.name),
        };
        add(parts.entry(name.clone()).or_default(), unit.of(figures.usage));
    }

    fn of_pool(mut self, unit: Unit, axis: &Axis) -> Vec<Chart> {
        let no_demand = self.idle.remove(&IdleCause::NoDemand.label()).unwrap_or_default();
        let mut layers = vec![axis.layer("in use", Some("within"), &self.usage)];
        layers.extend(axis.layers(self.idle, |cause| IdleCause::of_label(cause).words().to_owned()));
        layers.push(axis.layer(IdleCause::NoDemand.words(), Some("no-demand"), &no_demand));
        let capacity = Chart::stacked(format!("{} in use, and idle by cause", unit.words()), layers);
        let (kind, holders) = if self.groups.is_empty() { ("user", self.users) } else { ("group", self.groups) };
        let holders =
            Chart::stacked(format!("{} in use, by {kind}", unit.words()), axis.layers(holders, str::to_owned));
        vec![capacity, holders, Chart::of_waiting(self.waiting, axis)]
    }

    fn of_account(self, entitlement: &str, unit: Unit, axis: &Axis) -> Vec<Chart> {
        let usage = Chart {
            title: format!("{} in use, against {entitlement} and demand", unit.words()),
            layers: vec![axis.layer("in use", Some("within"), &self.usage)],
            lines: vec![
                axis.layer("demand", Some("demand"), &self.demand),
                axis.layer(entitlement, Some("entitlement"), &self.entitlement),
            ],
        };
        vec![usage, Chart::of_waiting(self.waiting, axis)]
    }
}

impl Chart {
    fn stacked(title: String, layers: Vec<Layer>) -> Self {
        Self { title, layers, lines: Vec::new() }
    }

    fn of_waiting(waiting: BTreeMap<String, Steps>, axis: &Axis) -> Self {
        Self::stacked("Jobs waiting, by cause".into(), axis.layers(waiting, |cause| PastCause::of_jobs(cause).reason))
    }
}
