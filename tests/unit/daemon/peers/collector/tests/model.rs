//! A collector in memory. It evaluates the real query ads, and stamps and merges as `condor_collector` does.

use std::collections::{BTreeMap, BTreeSet};

use classad::{Ad, At, Attribute, Name};

use crate::daemon::peers::collector::mirror::Source;
use crate::daemon::peers::collector::query::Query;

/// An ad from lines that are separated by semicolons.
pub fn ad(text: &str) -> Ad {
    text.split(';')
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .map(|line| Attribute::parse(line.as_bytes()).unwrap())
        .collect()
}

/// A hash, so that the order is neither that of names nor that of arrival; then name and address.
type Key = (u64, String, String);

#[derive(Default)]
pub struct Model {
    pub clock: i64,
    /// `COLLECTOR_DAEMON_STATS = false`.
    pub counts_nothing: bool,
    pub submitters: Vec<Ad>,
    /// Sent as part of any whole ad that has `Broken`.
    pub broken_line: &'static str,
    /// The number of slots in each answer so far.
    pub answers: Vec<usize>,
    /// Happens after the next answer.
    pub meanwhile: Option<fn(&mut Model)>,
    /// The answer with this number breaks off halfway.
    pub breaks_at: Option<usize>,
    slots: BTreeMap<Key, Ad>,
    private: BTreeMap<Key, Ad>,
    updates: BTreeMap<Key, i64>,
}

fn key(ad: &Ad) -> Key {
    let [name, address] = ["Name", "MyAddress"].map(|name| ad.string(name).unwrap_or_default());
    (name.bytes().fold(7, |hash: u64, byte| hash.wrapping_mul(31) ^ u64::from(byte)) % 101, name, address)
}

impl Model {
    pub fn new(clock: i64, counts_nothing: bool) -> Self {
        Self { clock, counts_nothing, ..Self::default() }
    }

    pub fn update(&mut self, mut slot: Ad, mut private: Ad) {
        let key = key(&slot);
        if slot.get("LastHeardFrom").is_none() {
            slot.set("LastHeardFrom", self.clock);
        }
        if !self.counts_nothing {
            slot.set("UpdatesTotal", *self.updates.entry(key.clone()).and_modify(|total| *total += 1).or_insert(1));
        }
        for name in ["Name", "MyAddress", "MyType", "LastHeardFrom"] {
            slot.get(name).into_iter().for_each(|attribute| private.insert(attribute.clone()));
        }
        self.slots.insert(key.clone(), slot);
        self.private.insert(key, private);
    }

    pub fn merge(&mut self, changes: &Ad) {
        if let Some(slot) = self.slots.get_mut(&key(changes)) {
            changes.iter().for_each(|attribute| slot.insert(attribute.clone()));
        }
    }

    pub fn held(&self, slot: &Ad) -> Option<&Ad> {
        self.slots.get(&key(slot))
    }

    pub fn invalidate(&mut self, slot: &Ad) {
        self.slots.remove(&key(slot));
        self.private.remove(&key(slot));
    }

    pub fn restart(&mut self) {
        self.slots.clear();
        self.private.clear();
        self.updates.clear();
    }

    /// The lines of each ad.
    pub fn answer(&mut self, query: &Ad) -> Vec<Vec<Vec<u8>>> {
        self.answers.push(self.select(query, "Machine").len());
        query.string("TargetType").unwrap().split(',').flat_map(|kind| self.select(query, kind)).collect()
    }

    fn select(&self, query: &Ad, kind: &str) -> Vec<Vec<Vec<u8>>> {
        let ads: Vec<&Ad> = match kind {
            "Submitter" => self.submitters.iter().collect(),
            "Machine" => self.slots.values().collect(),
            _ => self.private.values().collect(),
        };
        let now = At(self.clock);
        let constraint = query.get(format!("{kind}Requirements").as_str());
        let passes =
            |ad: &Ad| constraint.is_none_or(|c| classad::evaluate(c.expr(), ad, None, &now).as_bool() == Some(true));
        ads.into_iter()
            .filter(|ad| passes(ad) && ad.boolean("Absent") != Some(true))
            .map(|ad| {
                let names = |target| query.evaluate(format!("{kind}Projection").as_str(), target, &now);
                self.project(ad, names(None).as_str().or(names(Some(ad)).as_str()).unwrap_or_default())
            })
            .collect()
    }

    fn project(&self, ad: &Ad, names: &str) -> Vec<Vec<u8>> {
        let mut pending: Vec<Name> = names.split_whitespace().map(Name::new).collect();
        let mut kept = BTreeSet::new();
        while let Some(name) = pending.pop() {
            if let Some(attribute) = ad.get(&name).filter(|_| kept.insert(name.clone())) {
                pending.extend(attribute.references().iter().map(|reference| reference.name.clone()));
            }
        }
        let sent = ad.iter().filter(|attribute| names.is_empty() || kept.contains(attribute.name()));
        sent.map(|each| if each.name().as_str() == "Broken" { self.broken_line.into() } else { each.line().to_vec() })
            .collect()
    }
}

impl Source for Model {
    async fn ask(&mut self, query: &Query, mut take: impl FnMut(&[&[u8]]) + Send) -> cedar::Result<()> {
        let query: Ad = query.lines().iter().map(|line| Attribute::parse(line.as_bytes()).unwrap()).collect();
        let breaks = self.breaks_at == Some(self.answers.len());
        let ads = self.answer(&query);
        for ad in &ads[..if breaks { ads.len() / 2 } else { ads.len() }] {
            take(&ad.iter().map(Vec::as_slice).collect::<Vec<_>>());
        }
        if let Some(event) = self.meanwhile.take() {
            event(self);
        }
        if breaks { Err(cedar::Error::Closed) } else { Ok(()) }
    }

    async fn ask_both(
        &mut self,
        queries: &[Query; 2],
        mut take: impl FnMut(usize, &[&[u8]]) + Send,
    ) -> cedar::Result<()> {
        let first = self.clock.rem_euclid(2) as usize;
        self.ask(&queries[first], |lines| take(first, lines)).await?;
        self.ask(&queries[1 - first], |lines| take(1 - first, lines)).await
    }
}
