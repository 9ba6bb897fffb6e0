//! What is remembered of one submitter or group.

use classad::{Ad, Attribute};

use super::ageing::Ageing;
use crate::fairshare::number::stored;
use crate::pool::stored_ad::StoredAd;

/// The best real priority, which is also a newcomer's.
pub const MIN_PRIORITY: f64 = 0.5;

macro_rules! fields {
    ($($(#[$doc:meta])* $field:ident: $kind:ident,)*) => {
        /// The numbers in a record, named as in the file and in Accounting ads.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Field {
            $($(#[$doc])* $field,)*
        }

        impl Field {
            const ALL: &[Self] = &[$(Self::$field,)*];

            /// The attribute's name.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$field => stringify!($field),)*
                }
            }

            fn kind(self) -> Kind {
                match self {
                    $(Self::$field => Kind::$kind,)*
                }
            }
        }
    };
}

#[derive(PartialEq)]
enum Kind {
    Integer,
    Real,
    /// A real that is published but not saved.
    Transient,
}

fields! {
    /// Multiplies the real priority; at least 1.
    PriorityFactor: Real,
    /// The real priority: usage, smoothed.
    Priority: Real,
    /// The most weight to hold; negative for no limit.
    Ceiling: Integer,
    /// The weight up to which the submitter is served first.
    Floor: Integer,
    /// Slots held.
    ResourcesUsed: Integer,
    /// Their weight.
    WeightedResourcesUsed: Real,
    /// The weight held by a group and its descendants.
    HierWeightedResourcesUsed: Real,
    /// Corrects the next update for slots not held for its whole interval.
    UnchargedTime: Integer,
    /// The same by weight.
    WeightedUnchargedTime: Real,
    /// Slot-seconds so far.
    AccumulatedUsage: Real,
    /// The same by weight.
    WeightedAccumulatedUsage: Real,
    /// When that count began.
    BeginUsageTime: Integer,
    /// When a slot was last held.
    LastUsageTime: Integer,
    /// The ceiling that a lease replaced.
    CeilingPreLeaseValue: Integer,
    /// When it comes back; 0 without a lease.
    CeilingLeaseExpiration: Integer,
    /// The floor that a lease replaced.
    FloorPreLeaseValue: Integer,
    /// When it comes back; 0 without a lease.
    FloorLeaseExpiration: Integer,
    /// The factor that a lease replaced.
    PriorityFactorPreLeaseValue: Real,
    /// When it comes back; 0 without a lease.
    PriorityFactorLeaseExpiration: Integer,
    /// The share in the last cycle's first spin.
    SubmitterShare: Transient,
    /// The weight that this share stood for.
    SubmitterLimit: Transient,
}

impl Field {
    /// The field as an attribute of the right type.
    pub fn attribute(self, name: &str, value: f64) -> Attribute {
        if self.kind() == Kind::Integer { Attribute::new(name, value as i64) } else { Attribute::new(name, value) }
    }

    /// The value as the file spells it.
    pub(in crate::fairshare) fn text(self, value: f64) -> String {
        match self.kind() {
            Kind::Integer => (value as i64).to_string(),
            _ if stored(value) == value => format!("{value:.6}"),
            // Only a hand-written file has more decimals, and stock keeps them.
            _ => format!("{value:?}"),
        }
    }
}

/// How much of a record is written to the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Whole,
    Changes,
}

/// A submitter's or group's record, which the accountant's file has under `Customer.<name>`. Any field may be absent.
#[derive(Debug, Clone, Default)]
pub struct CustomerRecord {
    values: [Option<f64>; Field::ALL.len()],
    /// What the priority has beyond its six decimals, until it is next rounded.
    priority_remainder: f64,
    /// Attributes of the file that mean nothing to us.
    others: Vec<Attribute>,
    /// One bit for each field that the file does not have yet.
    unsaved: u32,
    in_file: bool,
}

impl CustomerRecord {
    pub(in crate::fairshare) fn from_file(mut ad: Ad) -> Self {
        let mut record = Self { in_file: true, ..Self::default() };
        for &field in Field::ALL {
            record.values[field as usize] = ad.stored_number(field.name()).filter(|value| value.is_finite());
            ad.remove(field.name());
        }
        record.others = ad.iter().cloned().collect();
        record
    }

    /// A field, if present.
    pub fn get(&self, field: Field) -> Option<f64> {
        self.values[field as usize]
    }

    /// A field, or 0.
    pub fn number(&self, field: Field) -> f64 {
        self.get(field).unwrap_or(0.0)
    }

    /// The priority before the factor.
    pub fn real_priority(&self) -> f64 {
        self.number(Field::Priority).max(MIN_PRIORITY)
    }

    /// The priority factor, once it has been chosen.
    pub fn factor(&self) -> Option<f64> {
        self.get(Field::PriorityFactor).filter(|&factor| factor >= 1.0)
    }

    /// The real priority times the factor.
    pub fn effective_priority(&self) -> f64 {
        self.real_priority() * self.factor().unwrap_or(1.0)
    }

    /// The floor, or 0.
    pub fn floor(&self) -> i64 {
        (self.number(Field::Floor) as i64).max(0)
    }

    /// The ceiling, if there is one.
    pub fn ceiling(&self) -> Option<i64> {
        self.get(Field::Ceiling).map(|ceiling| ceiling as i64).filter(|&ceiling| ceiling >= 0)
    }

    /// Every attribute, as stored.
    pub fn to_ad(&self) -> Ad {
        let fields = Field::ALL.iter().filter_map(|&field| Some(field.attribute(field.name(), self.get(field)?)));
        self.others.iter().cloned().chain(fields).collect()
    }

    /// Sets a field as the file would hold it, and tells whether that is a change. Infinity and NaN change nothing.
    pub(super) fn set(&mut self, field: Field, value: f64) -> bool {
        let value = match field.kind() {
            Kind::Integer => value.trunc(),
            Kind::Real => stored(value),
            Kind::Transient => value,
        };
        if field == Field::Priority {
            self.priority_remainder = 0.0;
        }
        let changed = value.is_finite() && self.get(field) != Some(value);
        if changed {
            self.values[field as usize] = Some(value);
            if field.kind() != Kind::Transient {
                self.unsaved |= 1 << field as u32;
            }
        }
        changed
    }

    /// Ages the priority over `seconds` that end `now`, and bills them.
    pub(super) fn update(&mut self, now: i64, seconds: f64, ageing: Ageing) {
        let slots = self.number(Field::ResourcesUsed);
        let uncharged = self.number(Field::UnchargedTime);
        let weight = self.number(Field::WeightedResourcesUsed);
        let weighted_uncharged = self.number(Field::WeightedUnchargedTime);
        let subtree = self.number(Field::HierWeightedResourcesUsed);
        let recent = if subtree > 0.0 { subtree } else { weight + weighted_uncharged / seconds };

        // A field that is absent stays so while it would only repeat its default.
        self.age_priority(recent, ageing);

        let change = |record: &mut Self, field, old: f64, new: f64| {
            if old != new {
                record.set(field, new);
            }
        };
        let total = self.number(Field::AccumulatedUsage);
        let weighted = self.get(Field::WeightedAccumulatedUsage).unwrap_or(total);
        change(self, Field::AccumulatedUsage, total, total + (slots * seconds + uncharged));
        change(self, Field::WeightedAccumulatedUsage, weighted, weighted + (weight * seconds + weighted_uncharged));

        if self.number(Field::AccumulatedUsage) > 0.0 && self.number(Field::BeginUsageTime) == 0.0 {
            self.set(Field::BeginUsageTime, now as f64);
        }
        if slots + uncharged / seconds > 0.0 {
            self.set(Field::LastUsageTime, now as f64);
        }
        for field in [Field::UnchargedTime, Field::WeightedUnchargedTime, Field::SubmitterShare, Field::SubmitterLimit]
        {
            self.set(field, 0.0);
        }
    }

    /// Moves the priority towards `usage`.
    fn age_priority(&mut self, usage: f64, ageing: Ageing) {
        let aged = |priority: f64, kept: f64| (priority * kept + usage * (1.0 - kept)).max(MIN_PRIORITY);
        let old = self.real_priority() + self.priority_remainder;
        let mut priority = old;
        if let Some(kept) = ageing.kept_until_rounding {
            priority = stored(aged(priority, kept));
        }
        priority = aged(priority, ageing.kept_afterwards);
        if priority.is_finite() && priority != old {
            self.set(Field::Priority, priority);
            self.priority_remainder = priority - self.real_priority();
        }
    }

    pub(super) fn is_in_file(&self) -> bool {
        self.in_file
    }

    pub(super) fn has_unsaved(&self) -> bool {
        self.unsaved != 0 || !self.in_file
    }

    pub(super) fn others(&self) -> &[Attribute] {
        &self.others
    }

    /// The fields for the file, which from now on count as saved.
    pub(super) fn take_fields(&mut self, extent: Extent) -> impl Iterator<Item = (Field, f64)> {
        let unsaved = std::mem::take(&mut self.unsaved);
        self.in_file = true;
        let has_changed = move |field: Field| unsaved & (1 << field as u32) != 0;
        let wanted =
            move |field: Field| field.kind() != Kind::Transient && (extent == Extent::Whole || has_changed(field));
        Field::ALL.iter().filter_map(move |&field| Some((field, self.get(field).filter(|_| wanted(field))?)))
    }
}
