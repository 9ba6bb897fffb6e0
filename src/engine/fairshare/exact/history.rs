//! Each group's average usage, which decides whose turn it is to round up.
//!
//! It decays as a real priority does, but has no least value, so it can tell 0.1 of a slot from 0.4.

use crate::fairshare::accountant::{Accountant, Notes};
use crate::fairshare::accounts::Accounts;
use crate::fairshare::average::Average;

/// The kind of the accountant's notes.
const KIND: &str = "GroupUsage";

/// Gives new accounts the averages.
pub fn recall(accountant: &Accountant, accounts: &mut Accounts) {
    let notes = accountant.notes(KIND);
    let settings = &accounts.settings;
    for (status, group) in accounts.groups.iter_mut().zip(settings.groups.iter()) {
        let note = notes.get(&group.name).and_then(Average::read);
        status.average_usage = note.map_or(0.0, |note| note.at(accounts.updated_at, settings.half_life));
    }
}

/// Notes the usage with which a cycle ends.
pub fn remember(accountant: &mut Accountant, accounts: &Accounts) {
    let old = accountant.notes(KIND);
    let tree = &accounts.settings.groups;
    let groups = accounts.groups.iter_enumerated().filter(|_| tree.in_force());
    let notes = groups.map(|(id, status)| {
        let group = tree.get(id);
        let new = Average { average: status.average_usage, usage: accounts.weight(id), since: accounts.updated_at };
        let still_true = old.get(&group.name).and_then(Average::read).filter(|old| old.usage == new.usage);
        (group.name.clone(), still_true.unwrap_or(new).ad())
    });
    accountant.replace_notes(KIND, notes.collect::<Notes>());
}
