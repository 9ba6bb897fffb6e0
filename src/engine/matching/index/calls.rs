//! The function calls of one formula over many rows, within bounds on time and memory.

use std::cell::Cell;

use classad::{Context, FREE_STEPS, Function, Value};

/// About one regular expression. More draws on the submitter's allowance.
const FREE_STEPS_PER_ROW: usize = 256;
/// The weight of all the results, which is about an eighth of their bytes.
const WEIGHT: usize = 4 << 20;
const WEIGHT_PER_ROW: usize = 64;

pub(super) struct Calls<'a> {
    cx: &'a dyn Context,
    free_steps: usize,
    /// Steps that the context has not been asked for.
    steps: Cell<usize>,
    /// Zero once no more calls are to be made.
    weight_left: Cell<usize>,
}

impl<'a> Calls<'a> {
    pub fn new(rows: usize, cx: &'a dyn Context) -> Self {
        let weight = if cx.allows(0) { WEIGHT + WEIGHT_PER_ROW * rows } else { 0 };
        Self { cx, free_steps: FREE_STEPS + FREE_STEPS_PER_ROW * rows, steps: 0.into(), weight_left: weight.into() }
    }

    /// The result, or `None` if it is left to the judge.
    pub fn make(&self, function: Function, arguments: &[&Value]) -> Option<Value> {
        let (result, steps) = (self.weight_left.get() > 0).then(|| function.run_counting(arguments, self.cx))?;
        self.weight_left.update(|left| left.saturating_sub(result.weight()));
        self.steps.update(|sum| sum + 1 + steps + arguments.iter().map(|argument| argument.weight()).sum::<usize>());
        if self.steps.get() > self.free_steps && !self.cx.allows(self.steps.take()) {
            self.weight_left.set(0);
        }
        Some(result)
    }
}
