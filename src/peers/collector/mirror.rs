//! A copy of one collector's slots, and the rules that keep it true. It touches no socket and no clock.
//!
//! An update takes two queries. The *listing* gives every slot's name and [`Stamp`] in the collector's order, which
//! shows what came, went or changed. The second query gives the changed ads together with their claim ids.

use std::mem;
use std::sync::Arc;

use classad::Interner;
use foldhash::{HashMap, HashSet};
use tracing::{debug, warn};

use super::header::{Header, Stamp};
use super::query::{Query, Selection, plain_name};
use super::record::{self, Complaint, Record};
use crate::cedar;
use crate::cycle::ClaimedSlots;
use crate::pool::{Claims, PoolSlot, Snapshot, State, Submitter};

/// Something that answers queries as a collector does.
pub(super) trait Source {
    /// Hands the lines of each ad of the answer to `take`, as they arrive.
    async fn ask(&mut self, query: &Query, take: impl FnMut(&[&[u8]]) + Send) -> cedar::Result<()>;
}

/// The text of a `Name`.
type Key = Arc<[u8]>;

#[derive(Default)]
pub(super) struct Mirror {
    records: HashMap<Key, Record>,
    /// What the records were fetched for; `None` if they cannot be relied on.
    selection: Option<Selection>,
    interner: Interner,
    /// Records replaced or dropped since the interner was last swept.
    turnover: usize,
    /// About submitters and private ads, which are not kept.
    complaints: HashSet<Complaint>,
}

impl Mirror {
    /// Fetches everything. Slots that turn out to be unchanged keep their identity.
    pub async fn reload(&mut self, source: &mut impl Source, selection: &Selection) -> cedar::Result<Snapshot> {
        let mut pass = Pass::new(self, selection);
        source.ask(&selection.everything(), |lines| pass.take_ad(lines)).await?;
        Ok(pass.finish())
    }

    /// Fetches what changed. `source` must be the very process that was asked last time.
    pub async fn update(&mut self, source: &mut impl Source, selection: &Selection) -> cedar::Result<Snapshot> {
        if !self.selection.as_ref().is_some_and(|held| held.serves(selection)) {
            return self.reload(source, selection).await;
        }
        let mut pass = Pass::new(self, selection);
        source.ask(&selection.listing(), |lines| pass.take_listed(lines)).await?;
        if !pass.wanted.is_empty() && !pass.wants_most() {
            let query = selection.by_name(pass.wanted.iter().map(|key| &**key));
            source.ask(&query, |lines| pass.take_ad(lines)).await?;
        }
        debug!("{} of {} slots have changed", pass.wanted.len(), pass.order.len());
        if pass.is_in_doubt() {
            pass.start_over();
            source.ask(&selection.everything(), |lines| pass.take_ad(lines)).await?;
        }
        Ok(pass.finish())
    }
}

/// One fetch in progress. Each record moves from `old` to `new`, or is dropped as its successor arrives.
struct Pass<'a> {
    mirror: &'a mut Mirror,
    selection: &'a Selection,
    old: HashMap<Key, Record>,
    new: HashMap<Key, Record>,
    order: Vec<Key>,
    /// The listed names that have no current record. Empty in a full fetch, where the ads themselves give the order.
    wanted: HashSet<Key>,
    submitters: Vec<Submitter>,
    complaints: HashSet<Complaint>,
    latest_second: i64,
}

impl<'a> Pass<'a> {
    fn new(mirror: &'a mut Mirror, selection: &'a Selection) -> Self {
        mirror.selection = None;
        let old = mem::take(&mut mirror.records);
        Self {
            new: HashMap::with_capacity_and_hasher(old.len(), Default::default()),
            order: Vec::with_capacity(old.len()),
            old,
            mirror,
            selection,
            wanted: HashSet::default(),
            submitters: Vec::new(),
            complaints: HashSet::default(),
            latest_second: i64::MIN,
        }
    }

    fn take_listed(&mut self, lines: &[&[u8]]) {
        let header = Header::read(lines);
        if !header.my_type.is_empty() {
            return self.take_submitter(lines);
        }
        let stamp = header.stamp();
        self.note_time(stamp);
        // If the name has been listed already, stamps cannot tell its two ads apart.
        let held = self.old.remove_entry(header.name);
        let is_first = held.is_some();
        let held = held.or_else(|| self.new.remove_entry(header.name));
        let (key, record) = held.unwrap_or_else(|| (header.name.into(), Record::default()));
        self.order.push(key.clone());
        if is_first && stamp.is_some() && record.stamp == stamp {
            self.new.insert(key, record);
        } else {
            self.wanted.insert(key.clone());
            self.old.insert(key, Record { stamp: None, ..record });
        }
    }

    /// Naming slots costs the collector more than it saves once most of them have changed.
    fn wants_most(&self) -> bool {
        self.wanted.len() * 3 > self.order.len() * 2
    }

    /// A few slots may vanish between the two queries. More suggests that the collector did not understand the names.
    fn is_in_doubt(&self) -> bool {
        let missing = || self.wanted.iter().filter(|key| !self.new.contains_key(*key));
        missing().count() * 2 > self.wanted.len() || missing().any(|key| plain_name(key).is_none())
    }

    fn start_over(&mut self) {
        self.old.extend(self.new.drain());
        self.order.clear();
        self.wanted.clear();
        self.submitters.clear();
    }

    fn take_ad(&mut self, lines: &[&[u8]]) {
        let header = Header::read(lines);
        let is_full = self.wanted.is_empty();
        match header.my_type {
            b"\"Submitter\"" if is_full => self.take_submitter(lines),
            _ if !is_full && !self.wanted.contains(header.name) => {}
            b"" if is_private(lines) => self.take_claims(header.name, lines),
            _ => {
                let key = self.take_slot(&header, lines);
                self.order.extend(is_full.then_some(key));
            }
        }
    }

    fn take_slot(&mut self, header: &Header<'_>, lines: &[&[u8]]) -> Key {
        let (key, mut previous) =
            self.old.remove_entry(header.name).unwrap_or_else(|| (header.name.into(), Record::default()));
        let slot = match header.my_type {
            b"\"Machine\"" => record::read_slot(lines, &mut self.mirror.interner),
            _ => Err(record::complaint("slot", lines, &"its MyType is not \"Machine\"")),
        };
        let slot = slot.map(|slot| previous.equal_slot(&slot).unwrap_or_else(|| Arc::new(slot)));
        if let Err(complaint) = &slot
            && !previous.has_complaint(complaint)
        {
            warn!("{complaint}");
        }
        let stamp = header.stamp();
        self.note_time(stamp);
        let record = self.new.entry(key.clone()).or_default();
        record.stamp = stamp.filter(|_| record.ads.is_empty());
        record.ads.reserve_exact(1);
        record.ads.push(slot.map(|slot| PoolSlot { slot, claims: None }));
        self.mirror.turnover += previous.ads.len().min(1);
        if previous.ads.len() > record.ads.len() {
            previous.stamp = None;
            self.old.insert(key.clone(), previous);
        }
        key
    }

    fn take_claims(&mut self, name: &[u8], lines: &[&[u8]]) {
        let Some(record) = self.new.get_mut(name) else { return };
        let accounting_only = self.selection.claimed == ClaimedSlots::Accounting;
        let never_matched =
            |held: &PoolSlot| accounting_only && held.slot.state() == State::Claimed && !held.slot.is_partitionable();
        if record.ads.iter().flatten().all(never_matched) {
            return;
        }
        match record::read_claims(lines) {
            Ok((address, claims)) => join(record, address.as_deref(), claims),
            Err(complaint) => self.complain(complaint),
        }
    }

    fn take_submitter(&mut self, lines: &[&[u8]]) {
        match record::read_submitter(lines) {
            Ok(submitter) => self.submitters.push(submitter),
            Err(complaint) => self.complain(complaint),
        }
    }

    fn complain(&mut self, complaint: Complaint) {
        if !self.mirror.complaints.contains(&complaint) && !self.complaints.contains(&complaint) {
            warn!("{complaint}");
        }
        self.complaints.insert(complaint);
    }

    fn note_time(&mut self, stamp: Option<Stamp>) {
        self.latest_second = stamp.map_or(self.latest_second, |stamp| stamp.last_heard_from().max(self.latest_second));
    }

    fn finish(mut self) -> Snapshot {
        let mut slots = Vec::with_capacity(self.order.len());
        for key in &self.order {
            let Some(record) = self.new.get_mut(key) else { continue };
            slots.extend(record.ads.get(record.handed_out).and_then(|ad| ad.as_ref().ok()).cloned());
            record.handed_out += 1;
        }
        for record in self.new.values_mut() {
            record.handed_out = 0;
            record.stamp = record.stamp.filter(|stamp| stamp.is_settled(self.latest_second));
        }
        let mirror = self.mirror;
        mirror.turnover += self.old.len();
        drop(self.old);
        // A sweep visits every line, so it waits until there is a fair amount to free.
        if mirror.turnover * 8 > self.new.len() {
            mirror.interner.sweep();
            mirror.turnover = 0;
        }
        mirror.records = self.new;
        mirror.complaints = self.complaints;
        mirror.selection = Some(self.selection.clone());
        Snapshot { slots, submitters: self.submitters }
    }
}

/// Tells a private ad from a public one that has no `MyType`: only the latter is fetched with its stamp.
fn is_private(lines: &[&[u8]]) -> bool {
    !lines.iter().any(|line| super::header::text_of(line, "LastHeardFrom").is_some())
}

fn join(record: &mut Record, address: Option<&str>, claims: Claims) {
    let owner = record.ads.iter_mut().flatten().find(|held| address.is_some() && held.slot.startd_address() == address);
    if let Some(owner) = owner {
        owner.claims = Some(Arc::new(claims));
    }
}
