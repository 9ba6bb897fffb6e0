//! A collector in memory. It evaluates the real query ads, and stamps and merges as `condor_collector` does.

use std::collections::{BTreeMap, BTreeSet};

use classad::{Ad, At, Attribute, Name};

use crate::daemon::peers::collector::mirror::Source;
use crate::daemon::peers::collector::query::{Part, Query};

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
    /// Updates come as `UPDATE_STARTD_AD_WITH_ACK`, so that their number never brings about a full fetch.
    pub acknowledges_updates: bool,
    /// It has no ad of its own.
    pub lacks_statistics: bool,
    /// How many slots each answer so far gave more of than their stamps.
    pub answers: Vec<usize>,
    /// How many slots the queries so far have named.
    pub named: usize,
    /// How many queries so far have asked about slots.
    pub slot_queries: usize,
    /// Happens after the next answer.
    pub meanwhile: Option<fn(&mut Model)>,
    /// The answer with this number breaks off halfway.
    pub breaks_at: Option<usize>,
    slots: BTreeMap<Key, Ad>,
    private: BTreeMap<Key, Ad>,
    updates: BTreeMap<Key, i64>,
    update_count: i64,
    acknowledged_count: i64,
    merge_count: i64,
    invalidation_count: i64,
}

fn key(ad: &Ad) -> Key {
    let [name, address] = ["Name", "MyAddress"].map(|name| ad.string(name).unwrap_or_default());
    (name.bytes().fold(7, |hash: u64, byte| hash.wrapping_mul(31) ^ u64::from(byte)) % 101, name, address)
}

impl Model {
    pub fn new(clock: i64, counts_nothing: bool) -> Self {
        Self { clock, counts_nothing, ..Self::default() }
    }

    pub fn update(&mut self, slot: Ad, mut private: Ad) {
        for name in ["Name", "MyAddress", "MyType"] {
            if let Some(attribute) = slot.get(name) {
                private.insert(attribute.clone());
            }
        }
        private.set("LastHeardFrom", self.clock);
        self.private.insert(key(&slot), private);
        self.update_public_ad(slot);
    }

    /// As from `condor_advertise`. An earlier private ad stays.
    pub fn update_public_ad(&mut self, mut slot: Ad) {
        self.update_count += i64::from(!self.acknowledges_updates);
        self.acknowledged_count += i64::from(self.acknowledges_updates);
        let key = key(&slot);
        if slot.get("LastHeardFrom").is_none() {
            slot.set("LastHeardFrom", self.clock);
        }
        if !self.counts_nothing {
            slot.set("UpdatesTotal", *self.updates.entry(key.clone()).and_modify(|total| *total += 1).or_insert(1));
        }
        self.slots.insert(key, slot);
    }

    pub fn expire_private_ad(&mut self, slot: &Ad) {
        self.private.remove(&key(slot));
    }

    pub fn merge(&mut self, changes: &Ad) {
        self.merge_count += 1;
        if let Some(slot) = self.slots.get_mut(&key(changes)) {
            changes.iter().for_each(|attribute| slot.insert(attribute.clone()));
        }
    }

    pub fn held(&self, slot: &Ad) -> Option<&Ad> {
        self.slots.get(&key(slot))
    }

    pub fn invalidate(&mut self, slot: &Ad) {
        self.invalidation_count += 1;
        self.slots.remove(&key(slot));
        self.private.remove(&key(slot));
    }

    pub fn restart(&mut self) {
        self.slots.clear();
        self.private.clear();
        self.updates.clear();
        self.update_count = 0;
        self.acknowledged_count = 0;
        self.merge_count = 0;
        self.invalidation_count = 0;
    }

    /// The lines of each ad.
    pub fn answer(&mut self, query: &Ad) -> Vec<Vec<Vec<u8>>> {
        let ad_types = query.string("TargetType").unwrap();
        if ad_types == "Collector" {
            return self.collector_ads();
        }
        self.slot_queries += usize::from(ad_types.contains("Machine"));
        if let Some(constraint) = query.get("MachineRequirements") {
            self.named += String::from_utf8_lossy(constraint.line()).matches("'=true").count();
        }
        let is_more_than_a_stamp = |lines: &&Vec<Vec<u8>>| lines.iter().any(|line| line.starts_with(b"MyType"));
        self.answers.push(self.select(query, "Machine").iter().filter(is_more_than_a_stamp).count());
        ad_types.split(',').flat_map(|kind| self.select(query, kind)).collect()
    }

    /// That of another collector, whose counts stand still, and its own.
    fn collector_ads(&self) -> Vec<Vec<Vec<u8>>> {
        let counts = |updates: i64, merges: i64| {
            let times = "DCStatsLastUpdateTime = 900; DCStatsLifetime = 100";
            ad(&format!("DCCommand_UPDATE_STARTD_AD = {updates}; DCCommand_MERGE_STARTD_AD = {merges}; {times}"))
        };
        let mut ads = vec![counts(0, 0)];
        if !self.lacks_statistics {
            let mut own = counts(self.update_count, self.merge_count);
            own.set("DCCommand_INVALIDATE_STARTD_ADS", self.invalidation_count);
            own.set("DCCommand_UPDATE_STARTD_AD_WITH_ACK", self.acknowledged_count);
            own.set("MonitorSelfUserCpuTime", 1);
            ads.push(own);
        }
        ads.iter().map(|ad| self.project(ad, "")).collect()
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
        let query: Ad = query.lines.iter().map(|line| Attribute::parse(line.as_bytes()).unwrap()).collect();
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

    async fn ask_parts(
        &mut self,
        parts: &[(Part, Query)],
        mut take: impl FnMut(Part, &[&[u8]]) + Send,
    ) -> cedar::Result<()> {
        let mut parts = Vec::from_iter(parts);
        let first = self.clock.rem_euclid(parts.len() as i64) as usize;
        parts.rotate_left(first);
        for (part, query) in parts {
            self.ask(query, |lines| take(*part, lines)).await?;
        }
        Ok(())
    }
}
