//! The job attributes that split a pool's jobs into the most autoclusters.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;

use classad::{Attribute, Name};
use foldhash::{HashMap, HashSet};

use super::Splitter;
use crate::cycle::Record;
use crate::pool::PackedAd;

const MOST_SPLITTERS: usize = 3;

/// One attribute of one distinct request.
struct Occurrence {
    /// The hash of the whole request.
    signature: u64,
    /// The hash of the attribute, which is a term of `signature`.
    value: u64,
}

/// The number of distinct requests, and the attributes without which there would be the fewest.
pub(super) fn splitters(record: &Record) -> (usize, Vec<Splitter>) {
    let hasher = foldhash::quality::FixedState::default();
    let hash = |attribute: &Attribute| hasher.hash_one((attribute.name(), attribute.text()));
    // A signature is a sum, so that one attribute can be taken out of it.
    let mut kinds: HashMap<u64, &PackedAd> = HashMap::default();
    for (id, request) in record.requests.iter_enumerated() {
        let Some(packed) = &request.ad else { continue };
        let schedd = hasher.hash_one(&record.pool.submitters[record.submitter_of(id)].schedd_address);
        let ad = packed.unpack();
        let common = ad.iter().filter(|attribute| record.is_common(attribute.name(), &ad));
        kinds.insert(common.map(hash).fold(schedd, u64::wrapping_add), packed);
    }
    let mut by_name: BTreeMap<Name, Vec<Occurrence>> = BTreeMap::new();
    for (signature, packed) in &kinds {
        let ad = packed.unpack();
        for attribute in ad.iter().filter(|attribute| record.is_common(attribute.name(), &ad)) {
            by_name
                .entry(attribute.name().clone())
                .or_default()
                .push(Occurrence { signature: *signature, value: hash(attribute) });
        }
    }
    let mut splitters = Vec::new();
    for (name, holders) in by_name {
        let values: HashSet<u64> = holders.iter().map(|each| each.value).collect();
        // What the signatures would be without this attribute.
        let rests: HashSet<u64> = holders.iter().map(|each| each.signature.wrapping_sub(each.value)).collect();
        let autoclusters_without =
            kinds.len() - holders.len() + rests.iter().filter(|rest| !kinds.contains_key(rest)).count();
        // Lacking the attribute counts as one more value.
        let values = values.len() + usize::from(holders.len() < kinds.len());
        if values > 1 {
            splitters.push(Splitter { attribute: name.to_string(), values, autoclusters_without });
        }
    }
    splitters.sort_by_key(|each| (each.autoclusters_without, Reverse(each.values)));
    splitters.truncate(MOST_SPLITTERS);
    (kinds.len(), splitters)
}
