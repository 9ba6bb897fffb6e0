//! Each group's average usage, which decides whose turn it is to round up.
//!
//! It decays as a real priority does, but has no least value, so it can tell 0.1 of a slot from 0.4.

use classad::{Ad, Attribute};

use crate::fairshare::accountant::{Accountant, Notes};
use crate::fairshare::accounts::Accounts;
use crate::pool::stored_ad::StoredAd;

/// The kind of the accountant's notes.
const KIND: &str = "GroupUsage";

/// An average, and the usage from then on. So a note changes only when usage does.
#[derive(Debug, Clone, Copy)]
struct Note {
    average: f64,
    usage: f64,
    since: i64,
}

impl Note {
    fn read(ad: &Ad) -> Option<Self> {
        let weight = |name: &str| ad.stored_number(name).filter(|weight| weight.is_finite());
        Some(Self { average: weight("Average")?, usage: weight("Usage")?, since: ad.stored_integer("Since")? })
    }

    fn ad(self) -> Ad {
        let weights = [("Average", self.average), ("Usage", self.usage)].map(|(name, it)| Attribute::new(name, it));
        weights.into_iter().chain([Attribute::new("Since", self.since)]).collect()
    }

    /// At least one second counts as passed, so that groups take turns even if cycles follow within a second.
    fn average_at(self, now: i64, half_life: f64) -> f64 {
        let seconds = now.saturating_sub(self.since).max(1) as f64;
        let forgotten = -(-seconds / half_life * std::f64::consts::LN_2).exp_m1();
        self.average + (self.usage - self.average) * forgotten
    }
}

/// Gives new accounts the averages.
pub fn recall(accountant: &Accountant, accounts: &mut Accounts) {
    let notes = accountant.notes(KIND);
    let settings = &accounts.settings;
    for (status, group) in accounts.groups.iter_mut().zip(settings.groups.iter()) {
        let note = notes.get(&group.name).and_then(Note::read);
        status.average_usage = note.map_or(0.0, |note| note.average_at(accounts.updated_at, settings.half_life));
    }
}

/// Notes the usage with which a cycle ends.
pub fn remember(accountant: &mut Accountant, accounts: &Accounts) {
    let old = accountant.notes(KIND);
    let tree = &accounts.settings.groups;
    let groups = accounts.groups.iter_enumerated().filter(|_| tree.in_force());
    let notes = groups.map(|(id, status)| {
        let group = tree.get(id);
        let new = Note { average: status.average_usage, usage: accounts.weight(id), since: accounts.updated_at };
        let still_true = old.get(&group.name).and_then(Note::read).filter(|old| old.usage == new.usage);
        (group.name.clone(), still_true.unwrap_or(new).ad())
    });
    accountant.replace_notes(KIND, notes.collect::<Notes>());
}
