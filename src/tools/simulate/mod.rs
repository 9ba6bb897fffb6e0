//! Negotiation on an image of a pool, with the daemon's own cycle and no network.

mod compare;
mod edits;
mod outcome;
pub mod play;
#[cfg(test)]
#[path = "../../../tests/unit/tools/simulate/saved_files.rs"]
mod saved_files;
mod set;
#[cfg(test)]
#[path = "../../../tests/unit/tools/simulate/tests.rs"]
mod tests;
mod unused;
mod why;

use engine::fairshare::GroupTree;
use engine::pool::GroupId;

pub use self::compare::{Account, Both, Changes, Trial};
pub use self::edits::{Copies, Edited, Edits};
pub use self::outcome::{Matched, Simulation};
pub use self::set::{Setting, Span, check_overrides};
pub use self::why::why;

/// A user's group and those above it; the root only if there is no other, and none in a pool without groups.
fn groups_of<'a>(tree: &'a GroupTree, user: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let own = tree.in_force().then(|| tree.group_of(user));
    let above = |group: &GroupId| tree.parent(*group).filter(|parent| tree.parent(*parent).is_some());
    std::iter::successors(own, above).map(|group| tree.get(group).name.as_str())
}
