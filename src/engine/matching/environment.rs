//! What expressions can see besides the two ads: the clock, the user maps and live usage.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use classad::{Ad, Context, Expr, Name, UserMap, Value};

use super::steps::{self, StepMeter};

/// Stock's function for a user's usage, which it rounds to 32 bits.
pub const USER_USAGE: &str = "ResourcesInUseByUser";
/// Stock's function for the usage of a user's group.
pub const GROUP_USAGE: &str = "ResourcesInUseByUsersGroup";
/// A user's usage at full precision. Requests get it as a call, so that reading it can be noticed.
pub const SUBMITTER_USAGE: &str = "ResourcesInUseBySubmitter";

/// The maps of `userMap()`, by name in lower case.
pub type UserMaps = HashMap<String, UserMap>;

/// What the site's configuration and release decide about expressions.
#[derive(Debug, Default, PartialEq)]
pub struct ExpressionSettings {
    /// The maps of `NEGOTIATOR_CLASSAD_USER_MAP_NAMES`.
    pub user_maps: UserMaps,
    /// A chain of operators may be longer than 400, as before HTCondor 25.13.
    pub allows_long_chains: bool,
}

/// Weighted usage, which moves with each match.
pub trait LiveUsage: Sync {
    /// What `user` holds.
    fn of_user(&self, user: &str) -> f64;
    /// What the group of `user` holds, if there are groups.
    fn of_group(&self, user: &str) -> Option<f64>;
}

/// The expression `function("user")`.
pub fn usage_call(function: &str, user: &str) -> Expr {
    Expr::call(function, [Expr::from(Value::from(user))])
}

/// One value for every call of `random()`, so that several evaluations of a pair agree with each other.
#[derive(Debug)]
pub(crate) struct Draw {
    value: f64,
    is_read: AtomicBool,
}

impl Draw {
    /// `value` is at least 0, and less than 1.
    pub fn new(value: f64) -> Self {
        Self { value, is_read: AtomicBool::new(false) }
    }

    /// Whether an evaluation has called `random()`.
    pub fn is_read(&self) -> bool {
        self.is_read.load(Ordering::Relaxed)
    }
}

/// The context of a cycle's evaluations.
pub struct Environment<'a> {
    now: i64,
    settings: &'a ExpressionSettings,
    usage: Option<&'a dyn LiveUsage>,
    read_usage: AtomicBool,
    read_clock: AtomicBool,
    read_random: AtomicBool,
    draw: Option<Arc<Draw>>,
    steps: StepMeter,
}

impl<'a> Environment<'a> {
    /// Without `usage`, calls for it have no answer, so results stay good for the whole cycle.
    pub fn new(now: i64, settings: &'a ExpressionSettings, usage: Option<&'a dyn LiveUsage>) -> Self {
        let read_usage = AtomicBool::new(false);
        let read_clock = AtomicBool::new(false);
        let read_random = AtomicBool::new(false);
        Self { now, settings, usage, read_usage, read_clock, read_random, draw: None, steps: StepMeter::Nothing }
    }

    /// The same, for one attempt of a request, which is given up if its evaluations keep running away.
    pub(crate) fn for_attempt(self) -> Self {
        Self { steps: StepMeter::for_attempt(), ..self }
    }

    /// The same, with `random()` fixed if there is a `draw`.
    pub(crate) fn with_draw(self, draw: Option<Arc<Draw>>) -> Self {
        Self { draw, ..self }
    }

    /// Sets the clock, to ask what expressions will give at another time.
    pub(crate) fn move_to(&mut self, now: i64) {
        self.now = now;
    }

    /// Whether the attempt is given up, so that all further evaluations give `error`.
    pub(crate) fn is_out_of_steps(&self) -> bool {
        !self.steps.allows(0)
    }

    /// For the index's work on one request: the same, less what a match can change.
    pub(crate) fn without_usage(&self) -> Self {
        Self { steps: StepMeter::for_index(), ..Self::new(self.now, self.settings, None) }
    }

    /// The same, with nothing noted as read yet.
    pub(crate) fn afresh(&self) -> Self {
        Self::new(self.now, self.settings, self.usage)
    }

    /// Whether an evaluation has read the clock, `random()` or usage, and so might differ in another cycle.
    pub(crate) fn has_read_what_changes(&self) -> bool {
        self.read_clock.load(Ordering::Relaxed) || self.has_read_what_is_not_repeated()
    }

    /// Whether an evaluation has read `random()` or usage, and so might differ even later in this cycle.
    pub(super) fn has_read_what_is_not_repeated(&self) -> bool {
        self.has_read_random() || self.has_read_usage()
    }

    pub(super) fn has_read_random(&self) -> bool {
        self.read_random.load(Ordering::Relaxed)
    }

    /// Whether an evaluation has read usage, and so is out of date after the next match.
    pub fn has_read_usage(&self) -> bool {
        self.read_usage.load(Ordering::Relaxed)
    }
}

impl Context for Environment<'_> {
    fn now(&self) -> i64 {
        self.read_clock.store(true, Ordering::Relaxed);
        self.now
    }

    fn random(&self) -> f64 {
        self.read_random.store(true, Ordering::Relaxed);
        let Some(draw) = &self.draw else { return fastrand::f64() };
        draw.is_read.store(true, Ordering::Relaxed);
        draw.value
    }

    fn user_map(&self, map: &str, input: &str) -> Option<String> {
        let (map, method) = map.split_once('.').unwrap_or((map, "*"));
        self.settings.user_maps.get(&map.to_ascii_lowercase())?.lookup_method(method, input)
    }

    fn allows(&self, steps: usize) -> bool {
        self.steps.allows(steps)
    }

    fn max_steps(&self, text_bytes: usize) -> usize {
        steps::max_steps(text_bytes)
    }

    fn counts_operators_as_depth(&self) -> bool {
        !self.settings.allows_long_chains
    }

    fn note_out_of_steps(&self, ad: &Ad) {
        self.steps.note_runaway(ad);
    }

    fn provides(&self, function: &Name) -> bool {
        [USER_USAGE, GROUP_USAGE, SUBMITTER_USAGE].iter().any(|name| name.eq_ignore_ascii_case(function.as_str()))
    }

    fn call(&self, function: &Name, args: &[Value]) -> Option<Value> {
        let usage = self.usage?;
        let is = |name: &str| function.as_str().eq_ignore_ascii_case(name);
        let user = if let [user] = args { user.as_str() } else { None };
        let amount = if is(USER_USAGE) {
            user.map(|user| f64::from(usage.of_user(user) as f32))
        } else if is(SUBMITTER_USAGE) {
            user.map(|user| usage.of_user(user))
        } else if is(GROUP_USAGE) {
            user.and_then(|user| usage.of_group(user))
        } else {
            return None;
        };
        self.read_usage.store(true, Ordering::Relaxed);
        Some(amount.map_or(Value::Error, Value::Real))
    }
}
