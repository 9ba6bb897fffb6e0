//! A copy of one collector's slots, and the queries that keep it true. It touches no socket and no clock.
//!
//! A fetch of changes takes two queries. The *listing* gives every slot's name and stamp in the collector's order, which
//! shows what came, went or changed. The second query gives the changed ads together with their claim ids.

use std::mem;

use tracing::debug;

use super::claimed::projection_of;
use super::holdings::Holdings;
use super::pass::Pass;
use super::query::{Part, PrivateAds, Query, Selection};
use super::scope::{Scope, SlotCounts};

use engine::cycle::{ClaimedSlots, WidenedSlot};
use engine::pool::Snapshot;

/// Something that answers queries as a collector does.
pub(super) trait Source {
    /// Hands the lines of each ad of the answer to `take`, as they arrive.
    async fn ask(&mut self, query: &Query, take: impl FnMut(&[&[u8]]) + Send) -> cedar::Result<()>;

    /// The same for several queries at once, whose ads `take` gets mixed.
    async fn ask_parts(
        &mut self,
        parts: &[(Part, Query)],
        take: impl FnMut(Part, &[&[u8]]) + Send,
    ) -> cedar::Result<()>;
}

#[derive(Default)]
pub(super) struct Mirror {
    holdings: Holdings,
    /// What they were fetched for; `None` if they cannot be relied on.
    selection: Option<Selection>,
}

impl Mirror {
    pub fn counts(&self) -> SlotCounts {
        self.holdings.counts()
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

    /// Whether the slots that are held will do for `selection`.
    pub fn serves(&self, selection: &Selection) -> bool {
        self.selection.as_ref().is_some_and(|held| held.serves(selection))
    }

    /// The submitters of now, with the slots that are held. The mirror must serve `selection`.
    pub async fn fetch_submitters(
        &mut self,
        source: &mut impl Source,
        selection: &Selection,
    ) -> cedar::Result<Snapshot> {
        let held = self.selection.take();
        let mut pass = Pass::new(&mut self.holdings, selection);
        pass.keep_slots();
        source.ask(&selection.submitters(), |lines| pass.take_submitter(lines)).await?;
        self.selection = held;
        Ok(pass.finish())
    }

    /// Adds to the slots that are cut down what they lack of the `needed` attributes.
    ///
    /// A slot that has changed since the last fetch keeps its old stamp, so the next one replaces it.
    pub async fn widen(&mut self, source: &mut impl Source, needed: &ClaimedSlots) -> cedar::Result<Vec<WidenedSlot>> {
        let mut widened = Vec::new();
        let Some(held) = self.selection.take() else { return Ok(widened) };
        let attributes = match (&held.claimed, needed) {
            (ClaimedSlots::Unpreemptable(held), ClaimedSlots::Unpreemptable(needed)) => {
                projection_of(needed.difference(held))
            }
            _ => None,
        };
        debug!("Fetching more attributes of claimed slots: {}", attributes.as_deref().unwrap_or("all"));
        let query = held.more_of_claimed(attributes.as_deref());
        source.ask(&query, |lines| widened.extend(self.holdings.widen(lines, &held))).await?;
        // With whole ads the next fetch wants claim ids too, and these slots have none.
        self.selection = attributes.map(|_| Selection { claimed: needed.clone(), ..held });
        Ok(widened)
    }

    async fn fetch_changes(
        &mut self,
        source: &mut impl Source,
        selection: &Selection,
        scope: Scope,
    ) -> cedar::Result<Snapshot> {
        // If many slots lack a private ad, all that there are cost less than asking for those slots a second time.
        let private_ads = if self.holdings.often_lack_claims(selection) { PrivateAds::All } else { PrivateAds::Chosen };
        let mut pass = Pass::new(&mut self.holdings, selection);
        let lists_private_ads = scope == Scope::ChangesAndClaims;
        source.ask(&selection.listing(lists_private_ads), |lines| pass.take_from_listing(lines)).await?;
        if lists_private_ads {
            pass.want_unlisted_claims();
        }
        if fetch_wanted(&mut pass, source, selection, private_ads).await? {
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
    // A collector answers each query in a process of its own, so several take it less time than one.
    let parts = selection.parts();
    if !parts.is_empty() {
        source.ask_parts(&parts, |part, lines| pass.take_from_part(part, lines)).await?;
        pass.want_what_the_parts_lack();
        if fetch_wanted(&mut pass, source, selection, PrivateAds::Chosen).await? {
            return Ok(pass.finish());
        }
        pass.start_over();
    }
    source.ask(&selection.everything(), |lines| pass.take_from_everything(lines)).await?;
    Ok(pass.finish())
}

/// Tells whether the pass is now complete beyond doubt.
async fn fetch_wanted(
    pass: &mut Pass<'_>,
    source: &mut impl Source,
    selection: &Selection,
    private_ads: PrivateAds,
) -> cedar::Result<bool> {
    // A second round is by name alone, and so the last.
    while pass.wanted_count() > 0 {
        let choice = pass.choice();
        // Naming slots costs the collector more than it saves once most of them are named.
        if choice.names.len() * 3 > pass.slot_count() * 2 {
            return Ok(false);
        }
        debug!("Fetching {} slots, {} of them by name", pass.wanted_count(), choice.names.len());
        let heard_from = choice.heard_from;
        let private_ads = if heard_from.is_some() { private_ads } else { PrivateAds::Chosen };
        let query = selection.chosen(&choice, private_ads);
        source.ask(&query, |lines| pass.take_from_chosen(lines)).await?;
        if pass.lacks_an_odd_name() {
            return Ok(false);
        }
        match heard_from {
            Some(time) if private_ads == PrivateAds::Chosen => pass.want_only_missing_claims(time),
            _ => break,
        }
    }
    Ok(true)
}
