//! The unchanging part of an ad: attributes in their order, and an index of their names.

use std::cell::RefCell;
use std::sync::Arc;

use crate::name::{Key, Special};
use crate::{AsName, Attribute};

/// The index of a smaller ad is not worth looking for.
const FEWEST_TO_SHARE: usize = 8;
const REMEMBERED_LAYOUTS: usize = 256;
/// A larger ad's layout is not remembered, which bounds their memory.
const MOST_TO_SHARE: usize = 4096;

thread_local! {
    static RECENT: RefCell<Vec<Option<Layout>>> = RefCell::new(vec![None; REMEMBERED_LAYOUTS]);
}

/// An index for any ad that has names with these hashes, in this order. Most ads of one kind do, and share it.
#[derive(Clone)]
struct Layout {
    hashes: Vec<u32>,
    slots: Arc<[u32]>,
}

#[derive(Default)]
pub(crate) struct Table {
    attributes: Box<[Attribute]>,
    /// Open addressing, never full. A slot is 0, or holds a position plus one in its low `position_bits` and
    /// some of the name's hash above them, so that a probe seldom has to follow a pointer in vain.
    slots: Arc<[u32]>,
    position_bits: u32,
    pub has_special_name: bool,
}

impl Table {
    /// Indexes attributes. Of several with one name the last wins, in the place of the first.
    pub fn new(mut attributes: Vec<Attribute>) -> Self {
        let count = attributes.len();
        let position_bits = usize::BITS - count.leading_zeros();
        let has_special_name = attributes.iter().any(|attribute| attribute.name().special() != Special::No);
        let slots = if (FEWEST_TO_SHARE..=MOST_TO_SHARE).contains(&count) {
            shared_index(&mut attributes, position_bits)
        } else {
            new_index(&mut attributes, position_bits)
        };
        Self { attributes: attributes.into(), slots, position_bits, has_special_name }
    }

    #[inline]
    pub fn get(&self, key: Key<'_>) -> Option<&Attribute> {
        self.attributes.get(probe(&self.slots, self.position_bits, &self.attributes, key).ok()?)
    }

    #[inline]
    pub fn attributes(&self) -> &[Attribute] {
        &self.attributes
    }
}

fn shared_index(attributes: &mut Vec<Attribute>, position_bits: u32) -> Arc<[u32]> {
    let hashes: Vec<u32> = attributes.iter().map(|attribute| attribute.name().key().hash).collect();
    let digest = hashes.iter().fold(0u32, |digest, hash| digest.rotate_left(1) ^ hash);
    RECENT.with_borrow_mut(|recent| {
        let place = &mut recent[digest as usize % REMEMBERED_LAYOUTS];
        if let Some(layout) = place.as_ref().filter(|layout| layout.hashes == hashes) {
            return Arc::clone(&layout.slots);
        }
        let slots = new_index(attributes, position_bits);
        let has_no_repeats = attributes.len() == hashes.len();
        if has_no_repeats {
            *place = Some(Layout { hashes, slots: Arc::clone(&slots) });
        }
        slots
    })
}

/// It also drops the attributes that a later one replaces.
fn new_index(attributes: &mut Vec<Attribute>, position_bits: u32) -> Arc<[u32]> {
    let count = attributes.len();
    let mut slots = vec![0; count + count / 2 + 1];
    let mut kept = 0;
    for next in 0..count {
        let key = attributes[next].name().key();
        match probe(&slots, position_bits, attributes, key) {
            Ok(position) => attributes.swap(position, next),
            Err(slot) => {
                slots[slot] = key.hash << position_bits | (kept as u32 + 1);
                attributes.swap(kept, next);
                kept += 1;
            }
        }
    }
    attributes.truncate(kept);
    slots.into()
}

/// The position of the attribute with this name, or else the free slot for it.
#[inline(always)]
fn probe(slots: &[u32], position_bits: u32, attributes: &[Attribute], key: Key<'_>) -> Result<usize, usize> {
    let tag = key.hash << position_bits;
    let mut index = ((u64::from(key.hash) * slots.len() as u64) >> 32) as usize;
    while let Some(&slot) = slots.get(index).filter(|&&slot| slot != 0) {
        // With any other tag, the position comes out beyond the end.
        let position = ((slot ^ tag) as usize).wrapping_sub(1);
        if attributes.get(position).is_some_and(|attribute| attribute.name().matches(key)) {
            return Ok(position);
        }
        index = if index + 1 == slots.len() { 0 } else { index + 1 };
    }
    Err(index)
}
