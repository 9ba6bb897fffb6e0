//! Ceilings, floors and factors that last for a time.

use tracing::info;

use super::{Accountant, CustomerRecord, Field, is_valid_name};
use crate::fairshare::number::General;

/// What a lease sets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lease {
    /// The ceiling.
    Ceiling,
    /// The floor.
    Floor,
    /// The priority factor.
    Factor,
}

/// Why a lease is refused. The texts are stock's, and reach the user of `condor_userprio`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LeaseError {
    /// The duration is 0 or less.
    #[error("lease duration must be positive")]
    Duration,
    /// The value is out of range.
    #[error("{}", match .0 {
        Lease::Ceiling => "ceiling must be -1 (unlimited) or non-negative",
        Lease::Floor => "floor must be non-negative",
        Lease::Factor => "priority factor must be >= 1",
    })]
    Value(Lease),
    /// The name cannot be stored.
    #[error("a submitter's name cannot be empty or hold white space")]
    Name,
    /// The submitter has one of this kind, until that time.
    #[error("{kind} lease for {1} is already in effect (expires at {2})", kind = .0.word())]
    Running(Lease, String, i64),
    /// The submitter has none to cancel.
    #[error("no {kind} lease in effect for {1}", kind = .0.word())]
    Absent(Lease, String),
}

impl Lease {
    /// The field that it sets.
    pub fn field(self) -> Field {
        match self {
            Self::Ceiling => Field::Ceiling,
            Self::Floor => Field::Floor,
            Self::Factor => Field::PriorityFactor,
        }
    }

    /// Its name in messages.
    pub fn word(self) -> &'static str {
        match self {
            Self::Ceiling => "ceiling",
            Self::Floor => "floor",
            Self::Factor => "priority-factor",
        }
    }

    /// The field that keeps the value from before the lease.
    fn field_before(self) -> Field {
        match self {
            Self::Ceiling => Field::CeilingPreLeaseValue,
            Self::Floor => Field::FloorPreLeaseValue,
            Self::Factor => Field::PriorityFactorPreLeaseValue,
        }
    }

    /// The field that says when the lease ends.
    fn field_of_expiry(self) -> Field {
        match self {
            Self::Ceiling => Field::CeilingLeaseExpiration,
            Self::Floor => Field::FloorLeaseExpiration,
            Self::Factor => Field::PriorityFactorLeaseExpiration,
        }
    }

    /// The least value; for a ceiling and a floor it means none.
    fn least(self) -> f64 {
        match self {
            Self::Ceiling => -1.0,
            Self::Floor => 0.0,
            Self::Factor => 1.0,
        }
    }

    fn expiry(self, record: &CustomerRecord) -> Option<i64> {
        Some(record.number(self.field_of_expiry()) as i64).filter(|&time| time > 0)
    }

    /// Puts the old value back, and returns it.
    fn end(self, record: &mut CustomerRecord, default_factor: f64) -> f64 {
        let fallback = if self == Self::Factor { default_factor } else { self.least() };
        let restored = record.get(self.field_before()).unwrap_or(fallback).max(self.least());
        record.set(self.field(), restored);
        record.set(self.field_of_expiry(), 0.0);
        restored
    }
}

impl Accountant {
    /// Sets a value for `seconds` from `now`.
    pub fn start_lease(
        &mut self,
        lease: Lease,
        name: &str,
        value: f64,
        seconds: i64,
        now: i64,
    ) -> Result<(), LeaseError> {
        if seconds <= 0 {
            return Err(LeaseError::Duration);
        }
        if !(lease.least()..f64::INFINITY).contains(&value) {
            return Err(LeaseError::Value(lease));
        }
        if !is_valid_name(name) {
            return Err(LeaseError::Name);
        }
        self.expire_leases(now);
        let record = self.open_record(name);
        if let Some(time) = lease.expiry(record) {
            return Err(LeaseError::Running(lease, name.to_owned(), time));
        }
        let before = record.get(lease.field()).unwrap_or(lease.least()).max(lease.least());
        record.set(lease.field_before(), before);
        record.set(lease.field_of_expiry(), now.saturating_add(seconds) as f64);
        record.set(lease.field(), value);
        self.urgent = true;
        Ok(())
    }

    /// Ends a lease early.
    pub fn cancel_lease(&mut self, lease: Lease, name: &str) -> Result<(), LeaseError> {
        let record = self.records.get_mut(name).filter(|record| lease.expiry(record).is_some());
        lease.end(record.ok_or_else(|| LeaseError::Absent(lease, name.to_owned()))?, self.settings.default_factor);
        self.urgent = true;
        Ok(())
    }

    pub(super) fn expire_leases(&mut self, now: i64) {
        for (name, record) in &mut self.records {
            for (lease, title, what) in [
                (Lease::Ceiling, "Ceiling", "ceiling"),
                (Lease::Floor, "Floor", "floor"),
                (Lease::Factor, "Priority-factor", "priority factor"),
            ] {
                if lease.expiry(record).is_some_and(|time| time <= now) {
                    let restored = General(lease.end(record, self.settings.default_factor));
                    info!("{title} lease expired for {name}; restoring {what} to {restored}");
                    self.urgent = true;
                }
            }
        }
    }
}
