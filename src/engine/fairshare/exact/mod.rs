//! `NEGOTIATOR_EXACT_SHARES`: shares that add up.
//!
//! Groups and submitters are the nodes of one `tree`. The free weight is divided down that tree with nothing rounded
//! (`level`), and divided again whenever a submitter can use no more. `spins` turns those parts into turns, each with
//! a purpose of its own (`turn`), and within the `bounds` of ceilings and strict quotas.

mod bounds;
mod groups;
pub(super) mod history;
pub(super) mod level;
mod remaining;
mod spins;
mod tree;
mod turn;

use tracing::info;

use super::accounts::Accounts;
use super::number::General;
use super::sharing::{Entry, Sharing};
use crate::pool::Slot;
use remaining::Remaining;
use spins::Spins;
use tree::ShareTree;

/// Weights that differ by less are equal. The accounts keep six decimals.
const TOLERANCE: f64 = 1e-6;
/// A pool that claims to weigh more is taken to weigh this, so that sums stay exact.
const MOST_WEIGHT: f64 = 1e15;

/// Serves all submitters.
pub(super) fn serve(sharing: &mut Sharing<'_>, mut entries: Vec<Entry>) {
    let free = General(sharing.pool.free_weight);
    info!("Exact shares: dividing {free} of free slot weight, in a pool of {}", General(sharing.pool.weight));
    let mut remaining = Remaining::new(sharing);
    entries.retain(|entry| sharing.has_schedd(entry));
    for entry in &mut entries {
        entry.fullness = sharing.accounts.weight(entry.account);
    }
    if sharing.settings.groups.in_force() {
        groups::serve(sharing, &mut remaining, entries);
    } else {
        serve_without_groups(sharing, &mut remaining, entries);
    }
}

/// Serves submitters by their priorities alone.
fn serve_without_groups(sharing: &mut Sharing<'_>, remaining: &mut Remaining, mut entries: Vec<Entry>) {
    sharing.arrange(&mut entries);
    Spins::new(sharing, remaining, ShareTree::without_groups(), &entries).run();
}

impl Accounts {
    /// Counts a slot for `name`, who has been matched with it but is not charged yet.
    pub(super) fn promise(&mut self, slot: &Slot, name: &str, weight: f64) {
        let holder = slot.charged_to().filter(|_| slot.is_claimed());
        if holder == Some(name) {
            return;
        }
        let account = self.id(name);
        let group = self[account].group;
        self[account].promised += weight;
        if holder.is_none_or(|holder| self.settings.groups.group_of(holder) != group) {
            self[group.into()].promised += weight;
        }
    }
}
