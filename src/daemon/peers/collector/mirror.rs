//! A copy of one collector's slots, and the queries that keep it true. It touches no socket and no clock.
//!
//! An update takes two queries. The *listing* gives every slot's name and stamp in the collector's order, which shows
//! what came, went or changed. The second query gives the changed ads together with their claim ids.

use std::mem;

use tracing::debug;

use super::pass::{Holdings, Pass};
use super::query::{Query, Selection};
use engine::pool::Snapshot;

/// Something that answers queries as a collector does.
pub(super) trait Source {
    /// Hands the lines of each ad of the answer to `take`, as they arrive.
    async fn ask(&mut self, query: &Query, take: impl FnMut(&[&[u8]]) + Send) -> cedar::Result<()>;

    /// The same for two queries at once, whose ads `take` gets mixed, each with its query's position.
    async fn ask_both(&mut self, queries: &[Query; 2], take: impl FnMut(usize, &[&[u8]]) + Send) -> cedar::Result<()>;
}

#[derive(Default)]
pub(super) struct Mirror {
    holdings: Holdings,
    /// What they were fetched for; `None` if they cannot be relied on.
    selection: Option<Selection>,
}

impl Mirror {
    /// Fetches everything. Slots that turn out to be unchanged keep their identity.
    pub async fn reload(&mut self, source: &mut impl Source, selection: &Selection) -> cedar::Result<Snapshot> {
        self.selection = None;
        self.update(source, selection).await
    }

    /// Fetches what changed. `source` must be the very process that was asked last time.
    pub async fn update(&mut self, source: &mut impl Source, selection: &Selection) -> cedar::Result<Snapshot> {
        let is_usable = mem::take(&mut self.selection).is_some_and(|held| held.serves(selection));
        let mut pass = Pass::new(&mut self.holdings, selection);
        let is_done = (is_usable && fetch_changes(&mut pass, source, selection).await?)
            || fetch_halves(&mut pass, source, selection).await?;
        if !is_done {
            pass.start_over();
            source.ask(&selection.everything(), |lines| pass.take_ad(lines)).await?;
        }
        self.selection = Some(selection.clone());
        Ok(pass.finish())
    }
}

/// Like the two below, this tells whether the pass is complete beyond doubt.
async fn fetch_changes(pass: &mut Pass<'_>, source: &mut impl Source, selection: &Selection) -> cedar::Result<bool> {
    source.ask(&selection.listing(), |lines| pass.take_listed(lines)).await?;
    debug!("{} of {} slots have changed", pass.wanted().len(), pass.listed());
    fetch_wanted(pass, source, selection).await
}

/// A collector answers each query in a process of its own, so two take it little more than half the time.
async fn fetch_halves(pass: &mut Pass<'_>, source: &mut impl Source, selection: &Selection) -> cedar::Result<bool> {
    let Some(halves) = selection.halves() else { return Ok(false) };
    pass.start_over();
    source.ask_both(&halves, |half, lines| pass.take_half(half == 0, lines)).await?;
    pass.want_mismatches();
    fetch_wanted(pass, source, selection).await
}

async fn fetch_wanted(pass: &mut Pass<'_>, source: &mut impl Source, selection: &Selection) -> cedar::Result<bool> {
    // Naming slots costs the collector more than it saves once most of them are wanted.
    if pass.wanted().len() * 3 > pass.listed() * 2 {
        return Ok(false);
    }
    if pass.wanted().len() > 0 {
        let query = selection.by_name(pass.wanted());
        source.ask(&query, |lines| pass.take_ad(lines)).await?;
    }
    Ok(!pass.is_in_doubt())
}
