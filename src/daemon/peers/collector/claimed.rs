//! What is asked for of claimed slots, as a collector's constraints and projections.

use classad::Name;

use super::header::STAMP_ATTRIBUTES;
use super::query::{Selection, spaced};
use engine::cycle::ClaimedSlots;
use engine::pool::{Slot, State, attributes};

/// In a projection this must stay undefined without a slot: a collector first tries the projection on no ad at all,
/// and if that gives a string, uses it for every ad.
pub(super) const IS_CLAIMED: &str = r#"State == "Claimed" && PartitionableSlot =!= true"#;

const IS_ROLLED_UP: &str = "DynamicSlot =?= true && PslotRollupInformation =?= true";

/// Where a test on slots is evaluated.
#[derive(Clone, Copy)]
pub(super) enum TestIn {
    /// The slot's own ad.
    Constraint,
    /// The query's ad.
    Projection,
}

/// The claimed slots that nothing can preempt, and of which only some attributes are fetched.
pub(super) struct CutDown {
    /// With [`IS_CLAIMED`], it tells them from all other slots.
    pub test: String,
    pub attributes: String,
}

impl Selection {
    /// Whether the slot is of a kind that [`Self::cut_down`] describes.
    pub fn cuts_down(&self, slot: &Slot) -> bool {
        let is_brief = self.brief_rolled_up_slots && slot.state() == State::Claimed && slot.is_rolled_up();
        matches!(self.claimed, ClaimedSlots::Unpreemptable(_)) && (is_brief || slot.is_never_outranked())
    }

    /// None unless preemption is considered and some claimed slots can be cut down. No slot is of two kinds.
    pub fn cut_down(&self, place: TestIn) -> Vec<CutDown> {
        let ClaimedSlots::Unpreemptable(names) = &self.claimed else { return Vec::new() };
        let Some(names) = projection_of(names) else { return Vec::new() };
        let with = |least: String| format!("{STAMP_ATTRIBUTES} {least} {names}");
        let mut usual =
            CutDown { test: is_never_outranked(place), attributes: with(spaced(attributes::of_claimed_slot())) };
        if !self.brief_rolled_up_slots {
            return vec![usual];
        }
        usual.test = format!("!({IS_ROLLED_UP}) && {}", usual.test);
        let attributes = with(spaced(attributes::of_claimed_dynamic_slot()));
        vec![usual, CutDown { test: IS_ROLLED_UP.into(), attributes }]
    }

    /// The projection with preemption off; slots that can be matched get the attributes `otherwise`.
    pub fn for_accounting(&self, otherwise: &str) -> String {
        let mut claimed = spaced(attributes::of_claimed_slot());
        for name in self.also_of_claimed.iter().filter_map(|name| projection_of([name])) {
            claimed = format!("{claimed} {name}");
        }
        let dynamic =
            if self.brief_dynamic_slots { spaced(attributes::of_claimed_dynamic_slot()) } else { claimed.clone() };
        let dynamic = format!(r#""{STAMP_ATTRIBUTES} {dynamic}""#);
        let other = format!(r#""{STAMP_ATTRIBUTES} {claimed}""#);
        format!(r#"ifThenElse({IS_CLAIMED}, ifThenElse(DynamicSlot =?= true, {dynamic}, {other}), "{otherwise}")"#)
    }

    /// The projection that gives each slot, of whatever kind, the attributes that are needed of it.
    pub fn projection(&self) -> Option<String> {
        if self.claimed == ClaimedSlots::Accounting {
            return Some(self.for_accounting(""));
        }
        let of_claimed = self.cut_down(TestIn::Projection).into_iter().fold(None, |otherwise, kind| {
            let CutDown { test, attributes } = kind;
            let otherwise = otherwise.as_deref().unwrap_or(r#""""#);
            Some(format!(r#"ifThenElse(({test}) =?= true, "{attributes}", {otherwise})"#))
        })?;
        Some(format!(r#"ifThenElse({IS_CLAIMED}, {of_claimed}, "")"#))
    }
}

/// As [`Slot::is_never_outranked`]. Comparing with the usual `Rank` first spares the collector a pattern for each ad.
fn is_never_outranked(place: TestIn) -> String {
    let rank = match place {
        TestIn::Constraint => "unparse(Rank)",
        // `unparse` only sees the ad that it is called in.
        TestIn::Projection => "evalInEachContext(unparse(Rank), {TARGET})[0]",
    };
    format!(
        r#"State =?= "Claimed" && RemoteUser != "" && AccountingGroup =!= "" && PreemptingRank =?= undefined && Rank <= CurrentRank && ({rank} == "0.0" || regexp("^-?[0-9][0-9.E+-]*$", {rank}))"#
    )
}

/// The names, separated by blanks. `None` if one cannot be written in a projection, so that whole ads are needed.
pub(super) fn projection_of<'a>(names: impl IntoIterator<Item = &'a Name>) -> Option<String> {
    let is_plain = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let plain: Option<Vec<&str>> = names.into_iter().map(|name| Some(name.as_str()).filter(is_plain)).collect();
    Some(plain?.join(" "))
}
