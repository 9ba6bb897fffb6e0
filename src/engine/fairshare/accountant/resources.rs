//! Who holds which slot.
//!
//! Usage is rebuilt from the slot ads each cycle. These records serve `condor_userprio -getreslist`, the limits of
//! `Matched` slots, and the recount at start-up.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::fairshare::number::stored;
use crate::pool::Slot;

/// A slot that is held or promised.
#[derive(Debug, Clone)]
pub struct Resource {
    pub user: Arc<str>,
    pub weight: f64,
    pub since: i64,
    /// `MatchedConcurrencyLimits`.
    pub limits: Option<Box<str>>,
    /// Whether the current walk over the slots has met it.
    seen: bool,
}

impl Resource {
    pub fn new(user: Arc<str>, weight: f64, since: i64, limits: Option<&str>) -> Self {
        Self { user, weight: stored(weight), since, limits: limits.map(Into::into), seen: false }
    }
}

/// The resource records, and which of them the file does not have yet.
#[derive(Debug, Default)]
pub struct Resources {
    /// By [`Slot::key_hash`]. Should two keys ever share all 64 bits, one record is lost, but no usage.
    by_hash: HashMap<u64, (Arc<str>, Resource)>,
    /// Changed and removed records, with whether the file has an older version.
    unsaved: BTreeMap<Arc<str>, bool>,
}

impl Resources {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Resource)> {
        self.by_hash.values().map(|(key, resource)| (&**key, resource))
    }

    pub fn get(&self, key: &str) -> Option<&Resource> {
        self.by_hash.get(&Slot::hash_key(key)).map(|(_, resource)| resource)
    }

    pub fn insert(&mut self, key: &str, resource: Resource) {
        let key: Arc<str> = key.into();
        let replaced = self.by_hash.insert(Slot::hash_key(&key), (Arc::clone(&key), resource)).is_some();
        self.unsaved.entry(key).or_insert(replaced);
    }

    /// Notes during a walk that `user` holds a slot.
    pub fn see_claimed(&mut self, slot: &Slot, user: &Arc<str>, weight: f64, now: i64) {
        let known = self.by_hash.get_mut(&slot.key_hash()).map(|(_, known)| known);
        let resource = match known.filter(|known| Arc::ptr_eq(&known.user, user) || known.user == *user) {
            Some(known) if known.weight == stored(weight) => {
                known.seen = true;
                if !Arc::ptr_eq(&known.user, user) {
                    known.user = Arc::clone(user);
                }
                return;
            }
            Some(known) => Resource::new(Arc::clone(user), weight, known.since, known.limits.as_deref()),
            None => Resource::new(Arc::clone(user), weight, now, None),
        };
        self.insert(&slot.key(), Resource { seen: true, ..resource });
    }

    /// Notes during a walk that a slot is `Matched`, and returns the limits of that match.
    pub fn see_matched(&mut self, slot: &Slot) -> Option<&str> {
        let (_, resource) = self.by_hash.get_mut(&slot.key_hash())?;
        resource.seen = true;
        resource.limits.as_deref()
    }

    /// Ends a walk: drops the records that it did not meet.
    pub fn drop_unseen(&mut self) {
        self.by_hash.retain(|_, (key, resource)| {
            let seen = std::mem::take(&mut resource.seen);
            if !seen && !*self.unsaved.entry(Arc::clone(key)).or_insert(true) {
                self.unsaved.remove(key);
            }
            seen
        });
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// The keys that changed, with whether the file has an older version. From now on they count as saved.
    pub fn take_unsaved(&mut self) -> BTreeMap<Arc<str>, bool> {
        std::mem::take(&mut self.unsaved)
    }
}
