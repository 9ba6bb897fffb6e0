//! The names that an expression leaves for the other ad to define.

use classad::{Ad, Attribute, Name, Scope};

/// What `attribute` refers to that `ad` does not define. `TARGET.x` always counts.
pub fn external_references<'a>(attribute: &'a Attribute, ad: &'a Ad) -> impl Iterator<Item = &'a Name> {
    attribute
        .references()
        .iter()
        .filter(|reference| reference.scope == Scope::Target || ad.get(&reference.name).is_none())
        .map(|reference| &reference.name)
}
