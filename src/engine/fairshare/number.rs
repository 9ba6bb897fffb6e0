//! Numbers as stock stores and prints them.

use std::fmt;

/// What is left of `value` after a trip through the accountant's file, which has six decimals.
///
/// Stock computes with what it parses back, so every step of its accounting is rounded like this.
pub fn stored(value: f64) -> f64 {
    if value == (value as i64) as f64 {
        return value;
    }
    let millionths = value * 1e6;
    let whole = millionths.round();
    // The product is inexact, which matters only near a tie or beyond 13 digits.
    if whole.abs() < 1e13 && (millionths - whole).abs() < 0.49 {
        return whole / 1e6;
    }
    format!("{value:.6}").parse().unwrap_or(value)
}

/// Prints like C's `%g`, which stock's log lines use.
#[derive(Debug, Clone, Copy)]
pub struct General(pub f64);

impl fmt::Display for General {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&fish_printf::sprintf!("%g", self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_equals_printing_and_parsing() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let near_tie = (f64::from(random.u32(..)) + 0.5) / 1e6;
            for value in [near_tie, -near_tie, random.f64() * 10f64.powi(random.i32(-8..22))] {
                assert_eq!(stored(value), format!("{value:.6}").parse::<f64>().unwrap(), "{value:?}");
            }
        }
    }

    #[test]
    fn general_prints_like_c() {
        let printed = [0.0, 20.0, 5.294117, 100_000.0, 999_999.5, 0.0001, 0.00001, -3.4e38].map(General);
        let expected = ["0", "20", "5.29412", "100000", "1e+06", "0.0001", "1e-05", "-3.4e+38"];
        assert_eq!(printed.map(|number| number.to_string()), expected);
    }
}
