//! A copy of one collector's slots, and the queries that keep it true. It touches no socket and no clock.
//!
//! One query gives the slots that the collector has lately heard from, with their claim ids, and the stamps of the rest.
//! It sends no ad that a full fetch would not. The few slots that turn out to be missing are then asked for by name.

use std::mem;

use tracing::debug;

use super::holdings::Holdings;
use super::pass::Pass;
use super::query::{Half, PrivateAds, Query, Selection};
use super::scope::{Census, Scope};

use engine::cycle::ClaimedSlots;
use engine::pool::Snapshot;

/// Something that answers queries as a collector does.
pub(super) trait Source {
    /// Hands the lines of each ad of the answer to `take`, as they arrive.
    async fn ask(&mut self, query: &Query, take: impl FnMut(&[&[u8]]) + Send) -> cedar::Result<()>;

    /// The same for both halves at once, whose ads `take` gets mixed.
    async fn ask_halves(&mut self, selection: &Selection, take: impl FnMut(Half, &[&[u8]]) + Send)
    -> cedar::Result<()>;
}

#[derive(Default)]
pub(super) struct Mirror {
    holdings: Holdings,
    /// What they were fetched for; `None` if they cannot be relied on.
    selection: Option<Selection>,
}

impl Mirror {
    pub fn census(&self) -> Census {
        self.holdings.census()
    }

    /// Fetches at least `scope`. For less than everything, `source` must be the very process that was asked last time.
    /// Slots that turn out to be unchanged keep their identity.
    pub async fn fetch(
        &mut self,
        source: &mut impl Source,
        selection: &Selection,
        scope: Scope,
    ) -> cedar::Result<Snapshot> {
        let is_usable = mem::take(&mut self.selection).is_some_and(|held| held.serves(selection));
        let snapshot = if is_usable && scope != Scope::Everything {
            self.fetch_changes(source, selection, scope).await?
        } else {
            fetch_everything(Pass::new(&mut self.holdings, selection), source, selection).await?
        };
        self.selection = Some(selection.clone());
        Ok(snapshot)
    }

    async fn fetch_changes(
        &mut self,
        source: &mut impl Source,
        selection: &Selection,
        scope: Scope,
    ) -> cedar::Result<Snapshot> {
        let private_ads = if scope == Scope::ChangesAndClaims || self.holdings.often_lack_recent_claims(selection) {
            PrivateAds::All
        } else {
            PrivateAds::Recent
        };
        let query = selection.changes(self.holdings.recent_from(), private_ads);
        let mut pass = Pass::new(&mut self.holdings, selection);
        source.ask(&query, |lines| pass.take_from_changes(private_ads, lines)).await?;
        pass.want_missing_claims(private_ads);
        if fetch_wanted(&mut pass, source, selection).await? {
            return Ok(pass.finish());
        }
        pass.start_over();
        fetch_everything(pass, source, selection).await
    }
}

async fn fetch_everything(
    mut pass: Pass<'_>,
    source: &mut impl Source,
    selection: &Selection,
) -> cedar::Result<Snapshot> {
    debug!("Fetching every slot");
    // A collector answers each query in a process of its own, so two take it little more than half the time.
    if selection.claimed == ClaimedSlots::Accounting {
        source.ask_halves(selection, |half, lines| pass.take_from_half(half, lines)).await?;
        pass.want_what_the_halves_lack();
        if fetch_wanted(&mut pass, source, selection).await? {
            return Ok(pass.finish());
        }
        pass.start_over();
    }
    source.ask(&selection.everything(), |lines| pass.take_from_everything(lines)).await?;
    Ok(pass.finish())
}

/// Tells whether the pass is now complete beyond doubt.
async fn fetch_wanted(pass: &mut Pass<'_>, source: &mut impl Source, selection: &Selection) -> cedar::Result<bool> {
    let count = pass.wanted().len();
    if count == 0 {
        return Ok(true);
    }
    // Naming slots costs the collector more than it saves once most of them are wanted.
    if count * 3 > pass.slot_count() * 2 {
        return Ok(false);
    }
    debug!("Fetching {count} slots by name");
    let query = selection.by_name(pass.wanted());
    source.ask(&query, |lines| pass.take_from_named(lines)).await?;
    Ok(!pass.lacks_an_odd_name())
}
