//! The three units in which usage is told.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};

use serde::{Deserialize, Serialize};

use crate::explain::holdings::TOLERANCE;
use crate::pool::Resources;
use crate::pool::attributes::slot_ad;

/// Some part of the pool.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Quantity {
    pub cores: f64,
    pub gpus: f64,
    /// Slot weight.
    pub weight: f64,
}

impl Quantity {
    /// The cores and GPUs among these, with no weight.
    pub(super) fn of(resources: &Resources) -> Self {
        let gpus = resources.amount(slot_ad::GPUS.name());
        Self { cores: resources.cores().unwrap_or(0.0), gpus: gpus.unwrap_or(0.0), weight: 0.0 }
    }

    /// Whether there is nothing of any unit, errors of rounding aside.
    pub fn is_nothing(self) -> bool {
        [self.cores, self.gpus, self.weight].iter().all(|amount| amount.abs() <= TOLERANCE)
    }

    /// Unit by unit.
    fn combine(self, other: Self, operation: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            cores: operation(self.cores, other.cores),
            gpus: operation(self.gpus, other.gpus),
            weight: operation(self.weight, other.weight),
        }
    }

    pub(super) fn min(self, other: Self) -> Self {
        self.combine(other, f64::min)
    }

    /// By how much it exceeds `other`, and 0 in a unit in which it does not.
    pub(super) fn beyond(self, other: Self) -> Self {
        self.combine(other, |own, other| (own - other).max(0.0))
    }

    /// The same part of this as `part` is of `whole`, unit by unit.
    pub(super) fn in_proportion(self, part: Self, whole: Self) -> Self {
        let fraction = part.combine(whole, |part, whole| if whole > 0.0 { part / whole } else { 0.0 });
        self.combine(fraction, f64::mul)
    }

    /// Takes out as much as there is of the `wanted` cores and GPUs. The cores take their part of the weight with them.
    pub(super) fn take(&mut self, wanted: Self) -> Self {
        let mut taken = self.min(wanted);
        taken.weight = if self.cores > 0.0 { self.weight * taken.cores / self.cores } else { 0.0 };
        *self -= taken;
        taken
    }

    pub(super) fn has_cores_or_gpus(self) -> bool {
        self.cores > TOLERANCE || self.gpus > TOLERANCE
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, f64::add)
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, f64::sub)
    }
}

impl Mul<f64> for Quantity {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self { cores: self.cores * factor, gpus: self.gpus * factor, weight: self.weight * factor }
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Quantity {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
