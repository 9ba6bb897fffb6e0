//! `NEGOTIATOR_EXACT_SHARES`: shares that add up.
//!
//! Groups and submitters are *claimants* in one tree. The free weight is divided down that tree with nothing rounded
//! (`claimants`, `level`), and divided again whenever a submitter can use no more. A `deal` turns those parts into
//! turns, each on its own `terms`, and within the `bounds` of ceilings and strict quotas.

mod bounds;
mod claimants;
mod deal;
mod groups;
pub(super) mod history;
mod level;
mod supply;
mod terms;

use classad::Context;
use tracing::info;

pub(super) use terms::Terms;

use super::ledger::Ledger;
use super::market::Market;
use super::number::General;
use super::sharing::{Entry, Sharing};
use crate::pool::Slot;
use claimants::Claimants;
use deal::Deal;
use supply::Supply;

/// Weights that differ by less are equal. The accounts keep six decimals.
const TOLERANCE: f64 = 1e-6;

/// Serves all submitters.
pub(super) fn serve<M: Market>(sharing: &mut Sharing<'_, M>, mut entries: Vec<Entry>, context: &dyn Context) {
    let (free, whole) = (General(sharing.pool.free_weight), General(sharing.pool.weight));
    info!("Exact shares: dividing {free} of free slot weight, in a pool of {whole}");
    let mut supply = Supply::new(sharing);
    entries.retain(|entry| sharing.has_schedd(entry));
    entries.iter_mut().for_each(|entry| entry.fullness = sharing.ledger.weight(entry.account));
    if sharing.settings.groups.in_force() {
        groups::serve(sharing, &mut supply, entries, context);
    } else {
        serve_flat(sharing, &mut supply, entries);
    }
}

/// Serves submitters by their priorities alone.
fn serve_flat<M: Market>(sharing: &mut Sharing<'_, M>, supply: &mut Supply, mut entries: Vec<Entry>) {
    sharing.arrange(&mut entries);
    Deal::new(sharing, supply, Claimants::flat(), &entries).run();
}

impl Ledger {
    /// Counts a slot for `name`, who has been matched with it but is not charged yet.
    pub(super) fn promise(&mut self, slot: &Slot, name: &str, weight: f64) {
        let holder = slot.charged_to().filter(|_| slot.is_claimed());
        if holder == Some(name) {
            return;
        }
        let account = self.id(name);
        let group = self.accounts[account].group;
        self.accounts[account].promised += weight;
        if holder.is_none_or(|holder| self.settings.groups.group_of(holder) != group) {
            self.accounts[group].promised += weight;
        }
    }
}
