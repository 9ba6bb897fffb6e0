//! Counting an evaluation's steps. The count depends on the expression and the ads alone, never on a clock or a cache.

use foldhash::HashSet;

use super::{Evaluator, Halt, Other, Side};
use crate::{Ad, Expr, FREE_STEPS};

/// HTCondor's limit on the work of one evaluation. We also charge for long strings and lists, and for searches.
pub(crate) const MAX_STEPS: usize = 10_000_000;

impl<'a> Evaluator<'a> {
    pub fn limit_steps(&mut self, steps: usize) {
        self.steps_left = steps;
        self.checkpoint = steps.saturating_sub(FREE_STEPS);
    }

    #[inline]
    pub(super) fn limit_steps_by_context(&mut self, expr: &'a Expr) {
        let steps = self.context.max_steps(0);
        if steps < MAX_STEPS {
            self.limit_steps(steps);
            self.unmeasured = Some(expr);
        }
    }

    #[inline]
    pub fn charge(&mut self, steps: usize) -> Result<(), Halt> {
        let left = self.steps_left.saturating_sub(steps);
        if left <= self.checkpoint {
            return self.pass_checkpoint(steps);
        }
        self.steps_left = left;
        Ok(())
    }

    #[cold]
    fn pass_checkpoint(&mut self, steps: usize) -> Result<(), Halt> {
        if steps >= self.steps_left {
            self.allow_for_text();
        }
        // A walk that has run out may still be on its way back.
        if self.steps_left == 0 {
            return Err(self.limit_reached());
        }
        let since_checkpoint = FREE_STEPS.max(steps);
        let of_side = &mut self.steps_by_side[self.holder as usize];
        *of_side = of_side.saturating_add(since_checkpoint);
        // Specializing has a small limit of its own, and its result must not depend on what else has been evaluated.
        let may_go_on = self.is_speculative() || self.context.allows(since_checkpoint);
        self.limit_steps(if may_go_on { self.steps_left.saturating_sub(steps) } else { 0 });
        if self.steps_left == 0 { Err(self.limit_reached()) } else { Ok(()) }
    }

    /// Raises the limit by what the context allows for the length of the text, once. Returns whether it did so now.
    #[cold]
    pub(super) fn allow_for_text(&mut self) -> bool {
        let Some(expr) = self.unmeasured.take().filter(|_| self.steps_left > 0) else { return false };
        let mut bytes = bytes_of_constants(expr) + bytes_of_ad(self.my);
        if let Other::Known(other) = self.other {
            bytes += bytes_of_ad(other);
        }
        let more = self.context.max_steps(bytes).min(MAX_STEPS).saturating_sub(self.context.max_steps(0));
        self.limit_steps(self.steps_left + more);
        more > 0
    }

    #[cold]
    pub(super) fn report_if_out_of_steps(&self) {
        if self.steps_left > 0 {
            return;
        }
        let is_others_fault = self.steps_by_side[Side::Other as usize] > self.steps_by_side[Side::My as usize];
        match self.other {
            Other::Known(other) if is_others_fault => self.context.note_out_of_steps(other),
            _ => self.context.note_out_of_steps(self.my),
        }
    }
}

fn bytes_of_ad(ad: &Ad) -> usize {
    ad.iter().map(|attribute| attribute.line().len()).sum()
}

/// A constant that flattening has put in many places counts once.
fn bytes_of_constants(expr: &Expr) -> usize {
    let mut seen = HashSet::default();
    let mut pending = vec![expr];
    let mut bytes = 0;
    while let Some(part) = pending.pop() {
        if seen.insert(std::ptr::from_ref(part.kind())) {
            bytes += part.as_literal().map_or(0, |value| 8 * value.weight());
            part.kind().for_each_child(|child| pending.push(child));
        }
    }
    bytes
}
