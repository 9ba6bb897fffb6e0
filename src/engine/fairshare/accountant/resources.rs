//! Who holds which slot.
//!
//! Usage is rebuilt from the slot ads each cycle. These records serve `condor_userprio -getreslist`, the limits of
//! `Matched` slots, and the recount at start-up.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::fairshare::number::stored;
use crate::pool::{Slot, SlotId};

/// A slot that is held or promised.
#[derive(Debug, Clone)]
pub struct ResourceRecord {
    pub user: Arc<str>,
    pub weight: f64,
    pub since: i64,
    /// `MatchedConcurrencyLimits`.
    pub concurrency_limits: Option<Box<str>>,
    /// Whether the current walk over the slots has met it.
    seen: bool,
}

impl ResourceRecord {
    pub fn new(user: Arc<str>, weight: f64, since: i64, concurrency_limits: Option<&str>) -> Self {
        Self {
            user,
            weight: stored(weight),
            since,
            concurrency_limits: concurrency_limits.map(Into::into),
            seen: false,
        }
    }
}

/// Whether the accountant's file has an older version of something that has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InFile {
    Outdated,
    Absent,
}

/// The resource records, and which of them the file does not have yet.
#[derive(Debug, Clone, Default)]
pub struct ResourceRecords {
    /// Each with its key in the file. Should two slots ever share an id, one record is lost, but no usage.
    by_slot: HashMap<SlotId, (Arc<str>, ResourceRecord)>,
    /// The keys of changed and removed records.
    unsaved: BTreeMap<Arc<str>, InFile>,
}

impl ResourceRecords {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &ResourceRecord)> {
        self.by_slot.values().map(|(key, resource)| (&**key, resource))
    }

    pub fn get(&self, key: &str) -> Option<&ResourceRecord> {
        self.by_slot.get(&SlotId::of_key(key)).map(|(_, resource)| resource)
    }

    pub fn insert(&mut self, key: &str, resource: ResourceRecord) {
        let key: Arc<str> = key.into();
        let replaced = self.by_slot.insert(SlotId::of_key(&key), (Arc::clone(&key), resource)).is_some();
        self.unsaved.entry(key).or_insert(if replaced { InFile::Outdated } else { InFile::Absent });
    }

    /// Notes during a walk that `user` holds a slot.
    pub fn see_claimed(&mut self, slot: &Slot, user: &Arc<str>, weight: f64, now: i64) {
        let known = self.by_slot.get_mut(&slot.id()).map(|(_, known)| known);
        let resource = match known.filter(|known| known.user == *user) {
            Some(known) if known.weight == stored(weight) => {
                known.seen = true;
                // Sharing the account's copy of the name saves memory.
                known.user.clone_from(user);
                return;
            }
            Some(known) => {
                ResourceRecord::new(Arc::clone(user), weight, known.since, known.concurrency_limits.as_deref())
            }
            None => ResourceRecord::new(Arc::clone(user), weight, now, None),
        };
        self.insert(&slot.key(), ResourceRecord { seen: true, ..resource });
    }

    /// Notes during a walk that a slot is `Matched` or has a pending match, and returns the limits of that match.
    pub fn see_matched(&mut self, slot: &Slot) -> Option<&str> {
        let (_, resource) = self.by_slot.get_mut(&slot.id())?;
        resource.seen = true;
        resource.concurrency_limits.as_deref()
    }

    /// Ends a walk: drops the records that it did not meet.
    pub fn drop_unseen(&mut self) {
        self.by_slot.retain(|_, (key, resource)| {
            let seen = std::mem::take(&mut resource.seen);
            if !seen {
                let in_file = *self.unsaved.entry(Arc::clone(key)).or_insert(InFile::Outdated);
                // A record that came and went between two saves leaves nothing to write.
                if in_file == InFile::Absent {
                    self.unsaved.remove(key);
                }
            }
            seen
        });
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// The keys that changed. From now on they count as saved.
    pub fn take_unsaved(&mut self) -> BTreeMap<Arc<str>, InFile> {
        std::mem::take(&mut self.unsaved)
    }
}
