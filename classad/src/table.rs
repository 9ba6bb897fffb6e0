//! The unchanging part of an ad: attributes in their order, and an index of their names.

use crate::name::{Key, Special};
use crate::{AsName, Attribute};

#[derive(Default)]
pub(crate) struct Table {
    attributes: Box<[Attribute]>,
    /// Open addressing, never full. A slot is 0, or holds a position plus one in its low `position_bits` and
    /// some of the name's hash above them, so that a probe seldom has to follow a pointer in vain.
    slots: Box<[u32]>,
    position_bits: u32,
    pub has_special_name: bool,
}

impl Table {
    /// Indexes attributes. Of several with one name the last wins, in the place of the first.
    pub fn new(mut attributes: Vec<Attribute>) -> Self {
        let count = attributes.len();
        let mut table = Self {
            slots: vec![0; count + count / 2 + 1].into(),
            position_bits: usize::BITS - count.leading_zeros(),
            ..Self::default()
        };
        let mut kept = 0;
        for next in 0..count {
            let name = attributes[next].name();
            table.has_special_name |= name.special() != Special::No;
            match table.probe(&attributes, name.key()) {
                Ok(position) => attributes.swap(position, next),
                Err(slot) => {
                    table.slots[slot] = name.key().hash << table.position_bits | (kept as u32 + 1);
                    attributes.swap(kept, next);
                    kept += 1;
                }
            }
        }
        attributes.truncate(kept);
        table.attributes = attributes.into();
        table
    }

    /// The position of the attribute with this name, or else the free slot for it.
    #[inline(always)]
    fn probe(&self, attributes: &[Attribute], key: Key<'_>) -> Result<usize, usize> {
        let tag = key.hash << self.position_bits;
        let mut index = ((u64::from(key.hash) * self.slots.len() as u64) >> 32) as usize;
        while let Some(&slot) = self.slots.get(index).filter(|&&slot| slot != 0) {
            // With any other tag, the position comes out beyond the end.
            let position = ((slot ^ tag) as usize).wrapping_sub(1);
            if attributes.get(position).is_some_and(|attribute| attribute.name().matches(key)) {
                return Ok(position);
            }
            index = if index + 1 == self.slots.len() { 0 } else { index + 1 };
        }
        Err(index)
    }

    #[inline]
    pub fn get(&self, key: Key<'_>) -> Option<&Attribute> {
        self.attributes.get(self.probe(&self.attributes, key).ok()?)
    }

    #[inline]
    pub fn attributes(&self) -> &[Attribute] {
        &self.attributes
    }
}
