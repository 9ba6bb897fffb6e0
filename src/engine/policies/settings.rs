//! The knobs of the opt-in policies. The defaults turn them all off.

use classad::Expr;

/// All of them.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// For offline machines; `None` unless one of their knobs is set.
    pub wakes: Option<WakeSettings>,
    /// For wide jobs; `None` unless `NEGOTIATOR_RESERVE_AFTER` is set.
    pub reservations: Option<ReservationSettings>,
}

/// Which offline machines are matched. Times are in seconds.
#[derive(Debug, Clone)]
pub struct WakeSettings {
    /// `NEGOTIATOR_WAKE_TIMEOUT`.
    pub timeout: i64,
    /// `NEGOTIATOR_PREFER_ONLINE`.
    pub prefer_online: bool,
    /// `NEGOTIATOR_MAX_WAKES`.
    pub most: Option<usize>,
    /// `NEGOTIATOR_WAKE_DOMAIN`.
    pub domain: Option<Expr>,
}

/// When a slot is kept for a request. Times are in seconds.
#[derive(Debug, Clone)]
pub struct ReservationSettings {
    /// `NEGOTIATOR_RESERVE_AFTER`.
    pub after: i64,
    /// `NEGOTIATOR_RESERVE_TIMEOUT`.
    pub timeout: i64,
    /// `NEGOTIATOR_RESERVE_FRACTION`.
    pub fraction: f64,
    /// `NEGOTIATOR_RESERVE_EXCLUDE`.
    pub exclude: Option<Expr>,
}
