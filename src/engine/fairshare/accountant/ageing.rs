//! When a priority is rounded, so that it comes out the same however frequent cycles are.
//!
//! Stock rounds to six decimals at each update, by default once a minute. A second's change can be less than the last
//! decimal, and would then be lost every time. So short updates are added up, and rounded once a minute too.

/// Stock's default `NEGOTIATOR_INTERVAL`, in seconds.
const ROUNDING_PERIOD: f64 = 60.0;
/// Stock's default `NEGOTIATOR_CYCLE_DELAY`. An update of this many seconds is at stock's pace, and rounded as there.
const STOCK_LEAST_GAP: f64 = 20.0;
/// So is one that keeps no more than this of a priority. Rounding then stays below 0.01% of it for ever.
const KEPT_BY_A_LARGE_STEP: f64 = 0.99;

/// How one update changes every priority: a part that ends in a rounding, and then one that does not.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ageing {
    /// What the first part keeps of a priority; `None` if no rounding is due.
    pub kept_until_rounding: Option<f64>,
    /// What the second part keeps.
    pub kept_afterwards: f64,
}

/// The seconds by which priorities have aged since they were last rounded.
#[derive(Debug, Clone, Default)]
pub(super) struct UnroundedTime(f64);

impl UnroundedTime {
    /// Lets `seconds` pass.
    pub fn advance(&mut self, seconds: f64, half_life: f64) -> Ageing {
        let kept = |seconds: f64| 0.5f64.powf(seconds / half_life);
        if seconds >= STOCK_LEAST_GAP || kept(seconds) <= KEPT_BY_A_LARGE_STEP {
            self.0 = 0.0;
            return Ageing { kept_until_rounding: Some(kept(seconds)), kept_afterwards: 1.0 };
        }
        let until_rounding = ROUNDING_PERIOD - self.0;
        if seconds < until_rounding {
            self.0 += seconds;
            return Ageing { kept_until_rounding: None, kept_afterwards: kept(seconds) };
        }
        self.0 = seconds - until_rounding;
        Ageing { kept_until_rounding: Some(kept(until_rounding)), kept_afterwards: kept(self.0) }
    }
}
