//! One fetch: fits the ads that arrive together with those that are held.

use std::mem;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tracing::{debug, warn};

use super::header::{Header, Kind, Stamp};
use super::holdings::{Holdings, Key};
use super::query::{Choice, Part, Selection, plain_name};
use super::record::{self, Complaint, Record};
use engine::pool::{PoolSlot, Snapshot, Submitter};

/// Up to one slot in so many is asked for by name alone, which is exact and still quick for a collector to parse.
const NAMED_ONE_IN: usize = 100;

/// A collector sends one slot in about the time that it needs to parse and search so many names.
const NAMES_PER_SLOT: usize = 16;

/// Each record moves from `old` to `new`, or is dropped as its successor arrives.
pub(super) struct Pass<'a> {
    holdings: &'a mut Holdings,
    selection: &'a Selection,
    old: HashMap<Key, Record>,
    new: HashMap<Key, Record>,
    /// The names in the collector's order, once for each ad.
    order: Vec<Key>,
    /// The names in `order` that have no current record, each with its `LastHeardFrom` if that is sure to select it.
    wanted: HashMap<Key, Option<i64>>,
    submitters: Vec<Submitter>,
    complaints: HashSet<Complaint>,
    /// The greatest `LastHeardFrom` so far.
    latest_second: Option<i64>,
}

impl<'a> Pass<'a> {
    pub fn new(holdings: &'a mut Holdings, selection: &'a Selection) -> Self {
        let old = mem::take(&mut holdings.records);
        if old.is_empty() {
            holdings.order.clear();
            // A pass that broke off has dropped its records, but not their lines.
            holdings.interner.sweep();
        }
        Self {
            new: HashMap::with_capacity_and_hasher(old.len(), Default::default()),
            order: Vec::with_capacity(old.len()),
            old,
            holdings,
            selection,
            wanted: HashMap::default(),
            submitters: Vec::new(),
            complaints: HashSet::default(),
            latest_second: None,
        }
    }

    /// Takes every slot as it is held.
    pub fn keep_slots(&mut self) {
        self.new = mem::take(&mut self.old);
        self.order = mem::take(&mut self.holdings.order);
    }

    pub fn wanted_count(&self) -> usize {
        self.wanted.len()
    }

    /// The wanted slots: by their `LastHeardFrom` as far as that brings few others along, and the rest by name.
    pub fn choice(&self) -> Choice<'_> {
        let heard_from = self.recent_from();
        let by_name = self.wanted.iter().filter(|(_, time)| !is_heard_from(**time, heard_from));
        Choice { heard_from, names: by_name.map(|(key, _)| &**key).collect() }
    }

    /// A `LastHeardFrom` that some wanted slots have reached, and hardly any others. No clock of ours enters into it.
    fn recent_from(&self) -> Option<i64> {
        if self.wanted.len() * NAMED_ONE_IN <= self.order.len() {
            return None;
        }
        let latest_wanted = *self.wanted.values().flatten().max()?;
        let mut times: Vec<i64> =
            self.new.values().filter_map(|record| Some(record.stamp?.last_heard_from())).collect();
        let last_left_out = times.len().checked_sub(1 + self.wanted.len() / NAMES_PER_SLOT)?;
        times.select_nth_unstable(last_left_out).1.checked_add(1).filter(|time| *time <= latest_wanted)
    }

    pub fn slot_count(&self) -> usize {
        self.order.len()
    }

    /// Takes an ad of [`Selection::everything`].
    pub fn take_from_everything(&mut self, lines: &[&[u8]]) {
        let header = Header::read(lines);
        match header.kind() {
            Kind::Submitter => self.take_submitter(lines),
            Kind::Private => self.take_claims(header.name, lines),
            Kind::Slot | Kind::StampOnly => {
                let key = self.take_slot(&header, lines);
                self.order.push(key);
            }
        }
    }

    /// Takes an ad of one of the [`Selection::parts`].
    pub fn take_from_part(&mut self, part: Part, lines: &[&[u8]]) {
        let header = Header::read(lines);
        match (part, header.kind()) {
            (Part::Order, Kind::Submitter) => self.take_submitter(lines),
            (Part::Order, Kind::StampOnly | Kind::Private) => self.order.push(header.name.into()),
            (Part::Order, Kind::Slot) => {
                let key = self.take_slot(&header, lines);
                self.order.push(key);
            }
            (Part::Slots, Kind::Private) => self.take_claims(header.name, lines),
            (Part::Slots, Kind::Slot | Kind::StampOnly | Kind::Submitter) => {
                self.take_slot(&header, lines);
            }
        }
    }

    /// The parts come from different moments, so a slot that changed in between may be in two or in none.
    /// One that only seemed to be claimed has come without its claim ids.
    pub fn want_what_the_parts_lack(&mut self) {
        let mut seen = HashSet::with_capacity_and_hasher(self.order.len(), Default::default());
        let mut lacking = Vec::new();
        for key in &self.order {
            let is_complete = |record: &Record| record.ads.len() == 1 && !record.had_claims_left_out(self.selection);
            if !(seen.insert(key) && self.new.get(key).is_some_and(is_complete)) {
                lacking.push(key.clone());
            }
        }
        for key in lacking {
            self.want(&key, None);
        }
    }

    /// Takes an ad of [`Selection::listing`].
    pub fn take_from_listing(&mut self, lines: &[&[u8]]) {
        let header = Header::read(lines);
        match header.kind() {
            Kind::Submitter | Kind::Slot => self.take_submitter(lines),
            Kind::StampOnly => {
                let key = self.take_stamp(&header);
                self.order.push(key);
            }
            Kind::Private => {
                if let Some(record) = self.new.get_mut(header.name) {
                    record.note_private_ad(lines);
                }
            }
        }
    }

    /// After a listing with private ads: the slots whose claim ids the collector may have dropped.
    pub fn want_unlisted_claims(&mut self) {
        let is_in_doubt =
            |record: &Record| !record.is_private_ad_listed && record.slots().any(|held| held.claims.is_some());
        let in_doubt: Vec<Key> =
            self.new.iter().filter(|(_, record)| is_in_doubt(record)).map(|(key, _)| key.clone()).collect();
        for key in in_doubt {
            self.want(&key, None);
        }
    }

    /// After slots were chosen by `heard_from`: only those that came without a private ad, since it may be older.
    pub fn want_only_missing_claims(&mut self, heard_from: i64) {
        for (key, time) in mem::take(&mut self.wanted) {
            let lacks_claims = self.new.get(&key).is_some_and(|record| record.lacks_claims(self.selection));
            if lacks_claims && is_heard_from(time, Some(heard_from)) {
                self.want(&key, None);
            }
        }
    }

    /// Takes an ad of [`Selection::chosen`], which may give more than is wanted.
    pub fn take_from_chosen(&mut self, lines: &[&[u8]]) {
        let header = Header::read(lines);
        if !self.wanted.contains_key(header.name) {
            return;
        }
        if header.kind() == Kind::Private {
            self.take_claims(header.name, lines);
        } else {
            self.take_slot(&header, lines);
        }
    }

    /// A plain name that did not come has left the collector. For any other, the query may be at fault.
    pub fn lacks_an_odd_name(&self) -> bool {
        self.wanted.keys().any(|key| !self.new.contains_key(key) && plain_name(key).is_none())
    }

    pub fn start_over(&mut self) {
        self.old.extend(self.new.drain());
        self.order.clear();
        self.wanted.clear();
        self.submitters.clear();
    }

    fn want(&mut self, name: &[u8], last_heard_from: Option<i64>) -> Key {
        let held = self.new.remove_entry(name).or_else(|| self.old.remove_entry(name));
        let (key, record) = held.unwrap_or_else(|| (name.into(), Record::default()));
        self.old.insert(key.clone(), Record { stamp: None, ..record });
        // The ads of a name that comes twice have different times.
        self.wanted.entry(key.clone()).and_modify(|time| *time = None).or_insert(last_heard_from);
        key
    }

    fn take_stamp(&mut self, header: &Header<'_>) -> Key {
        let stamp = header.stamp();
        self.note_time(stamp);
        // If the name has been listed already, its record has left `old` or has lost its stamp.
        if let Some((key, record)) = self.old.remove_entry(header.name) {
            if stamp.is_some() && record.stamp == stamp {
                self.new.insert(key.clone(), record);
                return key;
            }
            self.old.insert(key, record);
        }
        let is_first = !self.new.contains_key(header.name);
        self.want(header.name, stamp.filter(|_| is_first).map(Stamp::last_heard_from))
    }

    fn take_slot(&mut self, header: &Header<'_>, lines: &[&[u8]]) -> Key {
        let (key, mut previous) =
            self.old.remove_entry(header.name).unwrap_or_else(|| (header.name.into(), Record::default()));
        let slot = match header.my_type {
            b"\"Machine\"" => record::read_slot(lines, &mut self.holdings.interner),
            _ => Err(record::complaint("slot", lines, &"its MyType is not \"Machine\"")),
        };
        if let Err(complaint) = &slot
            && !previous.has_complaint(complaint)
        {
            warn!("{complaint}");
        }
        let unchanged = slot.as_ref().ok().and_then(|slot| previous.equal_slot(slot));
        let stamp = header.stamp();
        self.note_time(stamp);
        let record = self.new.entry(key.clone()).or_default();
        record.stamp = stamp.filter(|_| record.ads.is_empty());
        record.is_changed |= previous.is_changed || unchanged.is_none();
        record.ads.reserve_exact(1);
        record.ads.push(slot.map(|slot| PoolSlot { slot: unchanged.unwrap_or_else(|| Arc::new(slot)), claims: None }));
        self.holdings.turnover += previous.ads.len().min(1);
        if previous.ads.len() > record.ads.len() {
            previous.stamp = None;
            self.old.insert(key.clone(), previous);
        }
        key
    }

    fn take_claims(&mut self, name: &[u8], lines: &[&[u8]]) {
        let Some(record) = self.new.get_mut(name) else { return };
        if !record.slots().any(|held| self.selection.needs_claims(&held.slot)) {
            return;
        }
        match record::read_private_ad(lines) {
            Ok(private_ad) => record.join(private_ad),
            Err(complaint) => self.complain(complaint),
        }
    }

    /// Takes an ad of [`Selection::submitters`].
    pub fn take_submitter(&mut self, lines: &[&[u8]]) {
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
        self.latest_second = self.latest_second.max(stamp.map(Stamp::last_heard_from));
    }

    pub fn finish(mut self) -> Snapshot {
        let mut slots = Vec::with_capacity(self.order.len());
        for key in &self.order {
            let Some(record) = self.new.get_mut(key) else { continue };
            if let Some(Ok(held)) = record.ads.get(record.handed_out) {
                slots.push(held.clone());
            }
            record.handed_out += 1;
        }
        let mut changed = 0;
        for record in self.new.values_mut() {
            changed += usize::from(record.is_changed);
            record.is_changed = false;
            record.is_private_ad_listed = false;
            record.handed_out = 0;
            record.stamp.take_if(|stamp| self.latest_second.is_some_and(|latest| !stamp.is_settled(latest)));
        }
        debug!("{changed} of {} slots have changed", self.order.len());
        let holdings = self.holdings;
        holdings.turnover += self.old.len();
        drop(self.old);
        // A sweep visits every line, so it waits until there is a fair amount to free.
        if holdings.turnover * 8 > self.new.len() {
            holdings.interner.sweep();
            holdings.turnover = 0;
        }
        holdings.records = self.new;
        holdings.order = self.order;
        holdings.complaints = self.complaints;
        Snapshot { slots, submitters: self.submitters }
    }
}

/// Whether a slot with this `LastHeardFrom` is among those heard from since `from`.
fn is_heard_from(last_heard_from: Option<i64>, from: Option<i64>) -> bool {
    last_heard_from.zip(from).is_some_and(|(time, from)| time >= from)
}
