//! The function calls of one formula over many rows, within bounds on time and memory.
//!
//! Passing a bound refuses nothing: the rows are left to the judge.

use std::cell::Cell;

use classad::{Context, Function, Name, Residual, Value};

use super::formula;

/// The most that all the results may weigh, by `Value::weight`, which has nothing to do with slot weight.
const WEIGHT: usize = 4 << 20;
const WEIGHT_PER_ROW: usize = 64;
/// A value weighs about an eighth of its bytes.
const BYTES_PER_WEIGHT: usize = 8;

pub(super) struct Calls<'a> {
    cx: &'a dyn Context,
    rows: usize,
    /// The calls in the formula, which share the steps of one evaluation.
    count: usize,
    steps: Cell<usize>,
    weight: Cell<usize>,
    has_stopped: Cell<bool>,
}

impl<'a> Calls<'a> {
    pub fn new(formula: &Residual, rows: usize, cx: &'a dyn Context) -> Self {
        let count = formula::count_calls(formula);
        Self { cx, rows, count, steps: Cell::new(0), weight: Cell::new(0), has_stopped: Cell::new(!cx.allows(0)) }
    }

    /// What `function` gives for `user`, or `None` if the context gives no usage.
    pub fn usage(&self, function: &Name, user: &Value) -> Option<Value> {
        self.cx.call(function, std::slice::from_ref(user))
    }

    /// The result, or `None` if it is left to the judge.
    pub fn make(&self, function: Function, arguments: &[&Value]) -> Option<Value> {
        if self.has_stopped.get() {
            return None;
        }
        let to_read: usize = arguments.iter().map(|argument| argument.weight()).sum();
        let share = self.cx.max_steps(BYTES_PER_WEIGHT * to_read) / self.count;
        let (result, to_run) = function.run_within(arguments, self.cx, share);
        self.steps.update(|sum| sum.saturating_add(to_read + to_run.min(share)));
        self.weight.update(|sum| sum + result.weight());
        let is_too_slow = to_read.saturating_add(to_run) > share;
        self.has_stopped.set(is_too_slow || self.weight.get() > WEIGHT + WEIGHT_PER_ROW * self.rows);
        (!is_too_slow).then_some(result)
    }
}

impl Drop for Calls<'_> {
    /// Charges this formula's steps for each row to the request. `allows` counts them, and its answer is not needed.
    fn drop(&mut self) {
        self.cx.allows(self.steps.get() / self.rows.max(1));
    }
}
