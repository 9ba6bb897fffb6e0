//! The lines of recent requests, so that those which repeat are parsed once.
//!
//! Many of a request's lines, such as its ids, never come again. An interner would hold them all until a sweep; here
//! each pushes out another, and memory stays small enough to be found in the processor's cache.

use std::hash::BuildHasher;

use classad::{Attribute, ParseError};

const PLACES: usize = 2048;

pub(super) struct RecentLines {
    places: Vec<Option<(u64, Attribute)>>,
    hasher: foldhash::fast::RandomState,
}

impl RecentLines {
    pub fn new() -> Self {
        Self { places: vec![None; PLACES], hasher: Default::default() }
    }

    pub fn attribute(&mut self, line: &[u8]) -> Result<Attribute, ParseError> {
        let hash = self.hasher.hash_one(line);
        match &mut self.places[hash as usize % PLACES] {
            Some((known, attribute)) if *known == hash && attribute.line() == line => Ok(attribute.clone()),
            place => Ok(place.insert((hash, Attribute::parse(line)?)).1.clone()),
        }
    }
}
