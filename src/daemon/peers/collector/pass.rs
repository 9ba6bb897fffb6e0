//! One fetch: fits the ads that arrive together with those that are held.

use std::mem;
use std::sync::Arc;

use classad::Interner;
use foldhash::{HashMap, HashSet};
use tracing::warn;

use super::header::{Header, Stamp};
use super::query::{Selection, plain_name, seems_dynamic};
use super::record::{self, Complaint, Record};
use engine::cycle::ClaimedSlots;
use engine::pool::{Claims, PoolSlot, Snapshot, State, Submitter};

/// The text of a `Name`.
type Key = Arc<[u8]>;

/// What one fetch leaves for the next.
#[derive(Default)]
pub(super) struct Holdings {
    records: HashMap<Key, Record>,
    interner: Interner,
    /// Records replaced or dropped since the interner was last swept.
    turnover: usize,
    /// About submitters and private ads, which are not kept.
    complaints: HashSet<Complaint>,
}

/// Each record moves from `old` to `new`, or is dropped as its successor arrives.
pub(super) struct Pass<'a> {
    holdings: &'a mut Holdings,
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
    pub fn new(holdings: &'a mut Holdings, selection: &'a Selection) -> Self {
        let old = mem::take(&mut holdings.records);
        if old.is_empty() {
            // A pass that broke off has dropped its records, but not their lines.
            holdings.interner.sweep();
        }
        Self {
            new: HashMap::with_capacity_and_hasher(old.len(), Default::default()),
            order: Vec::with_capacity(old.len()),
            old,
            holdings,
            selection,
            wanted: HashSet::default(),
            submitters: Vec::new(),
            complaints: HashSet::default(),
            latest_second: i64::MIN,
        }
    }

    /// The texts of the names that must be asked for.
    pub fn wanted(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.wanted.iter().map(|key| &**key)
    }

    pub fn listed(&self) -> usize {
        self.order.len()
    }

    pub fn take_listed(&mut self, lines: &[&[u8]]) {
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

    /// Takes an ad of either of [`Selection::halves`]. Only the first gives the order.
    pub fn take_half(&mut self, is_first: bool, lines: &[&[u8]]) {
        let header = Header::read(lines);
        match header.my_type {
            b"\"Submitter\"" if is_first => self.take_submitter(lines),
            b"" if is_first => self.order.push(header.name.into()),
            b"" if header.is_private() => self.take_claims(header.name, lines),
            _ => {
                let key = self.take_slot(&header, lines);
                self.order.extend(is_first.then_some(key));
            }
        }
    }

    /// The halves come from different moments, so a slot that changed sides in between is in both or in neither.
    /// One that only seemed to be claimed has come without its claim ids.
    pub fn want_mismatches(&mut self) {
        for key in &self.order {
            match self.new.get_mut(key) {
                Some(record) if record.ads.len() == 1 && record.handed_out == 0 && !lacks_claims(record) => {
                    record.handed_out = 1
                }
                _ => drop(self.wanted.insert(key.clone())),
            }
        }
        self.new.values_mut().for_each(|record| record.handed_out = 0);
        self.old.extend(self.wanted.iter().filter_map(|key| self.new.remove_entry(key)));
    }

    /// A few slots may vanish between the two queries. More suggests that the collector did not understand the names.
    pub fn is_in_doubt(&self) -> bool {
        let missing = || self.wanted.iter().filter(|key| !self.new.contains_key(*key));
        missing().count() * 2 > self.wanted.len() || missing().any(|key| plain_name(key).is_none())
    }

    pub fn start_over(&mut self) {
        self.old.extend(self.new.drain());
        self.order.clear();
        self.wanted.clear();
        self.submitters.clear();
    }

    pub fn take_ad(&mut self, lines: &[&[u8]]) {
        let header = Header::read(lines);
        let is_full = self.wanted.is_empty();
        match header.my_type {
            b"\"Submitter\"" if is_full => self.take_submitter(lines),
            _ if !is_full && !self.wanted.contains(header.name) => {}
            b"" if header.is_private() => self.take_claims(header.name, lines),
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
            b"\"Machine\"" => record::read_slot(lines, &mut self.holdings.interner),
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
        self.holdings.turnover += previous.ads.len().min(1);
        if previous.ads.len() > record.ads.len() {
            previous.stamp = None;
            self.old.insert(key.clone(), previous);
        }
        key
    }

    fn take_claims(&mut self, name: &[u8], lines: &[&[u8]]) {
        let Some(record) = self.new.get_mut(name) else { return };
        let accounting_only = self.selection.claimed == ClaimedSlots::Accounting;
        if accounting_only && record.ads.iter().flatten().all(is_taken) {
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
        if !self.holdings.complaints.contains(&complaint) && !self.complaints.contains(&complaint) {
            warn!("{complaint}");
        }
        self.complaints.insert(complaint);
    }

    fn note_time(&mut self, stamp: Option<Stamp>) {
        self.latest_second = stamp.map_or(self.latest_second, |stamp| stamp.last_heard_from().max(self.latest_second));
    }

    pub fn finish(mut self) -> Snapshot {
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
        let holdings = self.holdings;
        holdings.turnover += self.old.len();
        drop(self.old);
        // A sweep visits every line, so it waits until there is a fair amount to free.
        if holdings.turnover * 8 > self.new.len() {
            holdings.interner.sweep();
            holdings.turnover = 0;
        }
        holdings.records = self.new;
        holdings.complaints = self.complaints;
        Snapshot { slots, submitters: self.submitters }
    }
}

/// Only preemption could match it.
fn is_taken(held: &PoolSlot) -> bool {
    held.slot.state() == State::Claimed && !held.slot.is_partitionable()
}

fn lacks_claims(record: &Record) -> bool {
    record.ads.iter().flatten().any(|held| held.claims.is_none() && !is_taken(held) && seems_dynamic(held.slot.name()))
}

fn join(record: &mut Record, address: Option<&str>, claims: Claims) {
    let owner = record.ads.iter_mut().flatten().find(|held| address.is_some() && held.slot.startd_address() == address);
    if let Some(owner) = owner {
        owner.claims = Some(Arc::new(claims));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fetches_that_keep_breaking_off_leave_no_lines_behind() {
        let selection =
            Selection { slots: None, submitters: None, claimed: ClaimedSlots::Whole, brief_dynamic_slots: true };
        let mut holdings = Holdings::default();
        for number in 0..10 {
            let name = format!("Name = \"slot{number}\"");
            Pass::new(&mut holdings, &selection).take_ad(&[b"MyType = \"Machine\"", name.as_bytes()]);
            assert_eq!(holdings.interner.len(), 2);
        }
    }
}
