//! The accountant's state as journal text, and back.

use std::sync::Arc;

use classad::{Ad, Value};
use foldhash::HashMap;
use tracing::warn;

use super::record::Extent;
use super::{Accountant, CustomerRecord, Field, InFile, ResourceRecord, is_valid_name};
use crate::fairshare::journal::{Header, Journal, Writer};
use crate::fairshare::number::stored;
use crate::fairshare::settings::Settings;
use crate::pool::stored_ad::StoredAd;

const ACCOUNTANT: &str = "Accountant.";
const CUSTOMER: &str = "Customer.";
const RESOURCE: &str = "Resource.";
const LAST_UPDATE: &str = "LastUpdateTime";

/// How long mere ageing may go unsaved. A restart works it out again from the saved usage, so none is lost.
const SAVE_AGEING_AFTER: u64 = 300;

/// What the resource records say that one name holds.
#[derive(Clone, Copy, Default)]
struct Held {
    slots: f64,
    weight: f64,
}

impl Held {
    fn add(&mut self, weight: f64) {
        self.slots += 1.0;
        self.weight = stored(self.weight + weight);
    }
}

impl Accountant {
    /// An accountant with a file's history.
    pub fn restore(settings: Settings, journal: Journal) -> Self {
        let mut accountant = Self::new(settings);
        for (key, mut ad) in journal.into_ads() {
            if let Some(name) = key.strip_prefix(CUSTOMER) {
                accountant.records.insert(name.into(), CustomerRecord::from_file(ad));
                accountant.open_record(name);
            } else if let Some(slot) = key.strip_prefix(RESOURCE) {
                if let Some(resource) = resource_from(&ad) {
                    accountant.resources.insert(slot, resource);
                }
            } else {
                if key == ACCOUNTANT {
                    accountant.updated_at = ad.stored_integer(LAST_UPDATE).unwrap_or(0);
                    ad.remove(LAST_UPDATE);
                }
                accountant.foreign.insert(key, ad);
            }
        }
        if accountant.updated_at == 0 && accountant.records.values().any(|record| record.real_priority() > 0.5) {
            warn!("The accountant's file has no {LAST_UPDATE}, so its priorities count as decayed since 1970");
        }
        accountant.recount();
        accountant.restore_subpools();
        accountant
    }

    /// Makes usage agree with the resource records, as stock does before it bills the downtime.
    fn recount(&mut self) {
        let groups = &self.settings.groups;
        let mut held: HashMap<&str, Held> = HashMap::default();
        for (_, resource) in self.resources.iter() {
            let group = groups.get(groups.group_of(&resource.user)).name.as_str();
            if resource.user.contains('@') {
                held.entry(&resource.user).or_default().add(resource.weight);
            }
            held.entry(group).or_default().add(resource.weight);
        }
        for (name, record) in &mut self.records {
            let Held { slots, weight } = held.get(&**name).copied().unwrap_or_default();
            let claimed = record.number(Field::ResourcesUsed);
            if claimed != slots {
                warn!("FIXING - Customer {name} using {claimed} resources, but only found {slots}");
                record.set(Field::ResourcesUsed, slots);
            }
            if record.number(Field::WeightedResourcesUsed) != weight {
                record.set(Field::WeightedResourcesUsed, weight);
            }
        }
    }

    /// Whether the file should be brought up to date now.
    pub fn is_due_for_saving(&self) -> bool {
        self.urgent
            || self.resources.has_unsaved()
            || !self.unsaved_notes.is_empty()
            || self.updated_at.abs_diff(self.saved_update) >= SAVE_AGEING_AFTER
    }

    /// One transaction of all that has changed since the last call of this or [`Self::take_snapshot`].
    pub fn take_changes(&mut self) -> String {
        let mut writer = Writer::transaction();
        writer.set(ACCOUNTANT, LAST_UPDATE, self.updated_at);
        for name in std::mem::take(&mut self.deleted).iter().filter(|name| is_valid_name(name)) {
            writer.destroy(&format!("{CUSTOMER}{name}"));
        }
        for (name, record) in self.records.iter_mut().filter(|(_, record)| record.has_unsaved()) {
            let extent = if record.is_in_file() { Extent::Changes } else { Extent::Whole };
            write_record(&mut writer, name, record, extent);
        }
        for (slot, in_file) in self.resources.take_unsaved() {
            if in_file == InFile::Outdated && is_valid_name(&slot) {
                writer.destroy(&format!("{RESOURCE}{slot}"));
            }
            if let Some(resource) = self.resources.get(&slot) {
                write_resource(&mut writer, &slot, resource);
            }
        }
        self.write_changed_notes(&mut writer);
        self.urgent = false;
        self.saved_update = self.updated_at;
        writer.commit()
    }

    /// A whole file. What matters most comes first, since a copy may be cut short.
    pub fn take_snapshot(&mut self, header: Header) -> String {
        let mut writer = Writer::file(header);
        writer.create(ACCOUNTANT);
        writer.set(ACCOUNTANT, LAST_UPDATE, self.updated_at);
        for (name, record) in &mut self.records {
            write_record(&mut writer, name, record, Extent::Whole);
        }
        for (key, ad) in &self.foreign {
            if key != ACCOUNTANT {
                writer.create(key);
            }
            for attribute in ad.iter() {
                writer.copy(key, attribute);
            }
        }
        for (slot, resource) in self.resources.iter() {
            write_resource(&mut writer, slot, resource);
        }
        self.resources.take_unsaved();
        self.deleted.clear();
        self.unsaved_notes.clear();
        self.urgent = false;
        self.saved_update = self.updated_at;
        writer.into_text()
    }
}

fn resource_from(ad: &Ad) -> Option<ResourceRecord> {
    let user: Arc<str> = ad.stored_string("RemoteUser")?.into();
    let weight = ad.stored_number("SlotWeight").filter(|weight| weight.is_finite()).unwrap_or(1.0);
    let concurrency_limits = ad.stored_string("MatchedConcurrencyLimits");
    Some(ResourceRecord::new(user, weight, ad.stored_integer("StartTime").unwrap_or(0), concurrency_limits.as_deref()))
}

/// A name that a slot ad made up, and that cannot be a key, is accounted for in memory only.
fn write_record(writer: &mut Writer, name: &str, record: &mut CustomerRecord, extent: Extent) {
    let key = format!("{CUSTOMER}{name}");
    let fields: Vec<_> = record.take_fields(extent).collect();
    if !is_valid_name(&key) {
        return;
    }
    if extent == Extent::Whole {
        writer.create(&key);
        for attribute in record.others() {
            writer.copy(&key, attribute);
        }
    }
    for (field, value) in fields {
        writer.set(&key, field.name(), field.text(value));
    }
}

fn write_resource(writer: &mut Writer, slot: &str, resource: &ResourceRecord) {
    // Such text would end the line, or read differently in stock's old and new string syntax.
    let is_plain = |text: &str| !text.contains(|c: char| c.is_ascii_control() || c == '"' || c == '\\');
    if !is_valid_name(slot) || !is_valid_name(&resource.user) || !is_plain(&resource.user) {
        return;
    }
    let key = format!("{RESOURCE}{slot}");
    writer.create(&key);
    writer.set(&key, "SlotWeight", format_args!("{:.6}", resource.weight));
    writer.set(&key, "RemoteUser", Value::from(&*resource.user));
    writer.set(&key, "StartTime", resource.since);
    if let Some(concurrency_limits) =
        resource.concurrency_limits.as_deref().filter(|concurrency_limits| is_plain(concurrency_limits))
    {
        writer.set(&key, "MatchedConcurrencyLimits", Value::from(concurrency_limits));
    }
}
