//! Changes of policy: the knobs, and what `condor_userprio` sets.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::entry::Entry;
use super::{HOUR, floor};
use crate::config::Config;
use crate::tools::snapshot::is_policy;
use engine::cycle::Record;

/// Those that the site sets and that may decide matches, in capitals.
pub(super) fn knobs(config: &Config) -> BTreeMap<String, String> {
    let set = config.names().into_iter().filter(|name| config.is_set(name) && is_policy(name));
    set.filter_map(|name| Some((name.to_ascii_uppercase(), config.string(&name).ok()??))).collect()
}

/// What is set for one submitter.
#[derive(Clone, Copy, PartialEq)]
struct Terms {
    factor: f64,
    floor: i64,
    ceiling: Option<i64>,
}

/// Follows the accounts.
#[derive(Default)]
pub(super) struct Priorities {
    /// With the last hour in which the submitter's priority was written.
    known: HashMap<String, (Terms, i64)>,
}

impl Priorities {
    /// Of the submitters that have jobs, writes the priorities once an hour, and what has been changed for them.
    pub fn update(&mut self, record: &Record, time: i64, entries: &mut Vec<Entry>) {
        let accounts = &record.accounts;
        let hour = floor(time, HOUR);
        for name in record.pool.submitters.iter().map(|submitter| &submitter.name) {
            let terms =
                Terms { factor: accounts.factor(name), floor: accounts.floor(name), ceiling: accounts.ceiling(name) };
            if self.known.get(name) == Some(&(terms, hour)) {
                continue;
            }
            if let Some((before, _)) = self.known.insert(name.clone(), (terms, hour)) {
                for ((what, old), (_, new)) in before.texts().into_iter().zip(terms.texts()) {
                    if old != new {
                        entries.push(Entry::Change { time, name: format!("{what} of {name}"), old, new });
                    }
                }
            }
            let real_priority = accounts.priority(name) / terms.factor;
            entries.push(Entry::Priority { time, submitter: name.clone(), real_priority, factor: terms.factor });
        }
        if self.known.len() > 2 * accounts.names().len() + record.pool.submitters.len() {
            self.known.retain(|_, (_, written)| *written == hour);
        }
    }
}

impl Terms {
    fn texts(self) -> [(&'static str, Option<String>); 3] {
        [
            ("priority factor", Some(self.factor.to_string())),
            ("floor", (self.floor > 0).then(|| self.floor.to_string())),
            ("ceiling", self.ceiling.map(|ceiling| ceiling.to_string())),
        ]
    }
}
