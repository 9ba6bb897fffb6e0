//! The query ads: everything, in one query or in two halves; a listing; and slots by name.

use std::fmt::Write;

use super::header::STAMP_ATTRIBUTES;
use engine::cycle::ClaimedSlots;

/// In a projection this must stay undefined without a slot: a collector first tries the projection on no ad at all,
/// and if that gives a string, uses it for every ad.
const IS_CLAIMED: &str = r#"State == "Claimed" && PartitionableSlot =!= true"#;

/// No job can outrank the running one if `Rank` is a plain number that does not exceed `CurrentRank`.
/// `unparse` only sees the ad that it is called in, hence the detour.
const IS_NEVER_OUTRANKED: &str = "TARGET.PreemptingRank =?= undefined && TARGET.Rank <= TARGET.CurrentRank \
    && regexp(\"^-?[0-9][0-9.E+-]*$\", evalInEachContext(unparse(Rank), {TARGET})[0])";

/// What stock fetches of a claimed slot when preemption is off. The collector adds all that these refer to.
pub const CLAIMED_ATTRIBUTES: &str =
    "MyType State Activity StartdIpAddr AccountingGroup Owner RemoteUser Requirements SlotWeight ConcurrencyLimits";

/// The same less `Requirements`, whose references are half the collector's work in a full fetch. They would only add
/// significant attributes, and a dynamic slot's partitionable parent has the same policy.
const DYNAMIC_ATTRIBUTES: &str =
    "MyType State Activity StartdIpAddr AccountingGroup Owner RemoteUser Cpus SlotWeight ConcurrencyLimits";

/// Private ads have no `State`. This guesses from the name which are not of dynamic slots, nearly all of them claimed.
const SEEMS_UNCLAIMED: &str =
    r#"NumDynamicSlots =!= undefined || (stringListSize(splitSlotName(Name)[0], "_") < 2) =!= false"#;

/// Without `MyType`, which is all that tells a private ad from a public one in the same answer.
const PRIVATE_ATTRIBUTES: &str = "Name MyAddress ClaimId Capability ClaimIdList ChildClaimIds";

/// Holds for at least the ads that [`plain_name`] refuses.
const HAS_ODD_NAME: &str = r#"!isString(Name) || !regexp("^[-A-Za-z0-9_.@:]+$", Name)"#;

/// Which ads a cycle wants, and how much of each.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Selection {
    pub slots: Option<String>,
    pub submitters: Option<String>,
    pub claimed: ClaimedSlots,
    /// With preemption off, whether [`DYNAMIC_ATTRIBUTES`] will do for claimed dynamic slots.
    pub brief_dynamic_slots: bool,
}

/// The lines of a query ad.
pub(super) struct Query(Vec<String>);

impl Selection {
    /// Whether slots fetched for this selection will do for `next`.
    pub fn serves(&self, next: &Self) -> bool {
        (&self.slots, self.brief_dynamic_slots) == (&next.slots, next.brief_dynamic_slots)
            && match (&self.claimed, &next.claimed) {
                (ClaimedSlots::Whole, ClaimedSlots::Unpreemptable(_)) => true,
                (ClaimedSlots::Unpreemptable(held), ClaimedSlots::Unpreemptable(wanted)) => wanted.is_subset(held),
                (held, wanted) => held == wanted,
            }
    }

    /// Submitters, slots, and then private ads, all from one moment.
    pub fn everything(&self) -> Query {
        Query::of("Submitter,Machine,MachinePrivate")
            .with("SubmitterRequirements", self.submitters.as_deref())
            .with("MachineRequirements", self.slots.as_deref())
            .with("MachineProjection", self.projection().as_deref())
            .with("MachinePrivateProjection", Some(&format!("\"{PRIVATE_ATTRIBUTES}\"")))
    }

    /// The same in two queries of about equal cost, if there is such a split. The first gives submitters, claimed slots
    /// and a listing of the others; the second gives those others, and the private ads of all but those
    /// for which [`seems_dynamic`] holds.
    pub fn halves(&self) -> Option<[Query; 2]> {
        if self.claimed != ClaimedSlots::Accounting {
            return None;
        }
        let others = self.slots_that_are(&format!("({IS_CLAIMED}) =!= true"));
        Some([
            self.submitters_and_slots(&self.for_accounting(STAMP_ATTRIBUTES)),
            Query::of_slots_and_claims(&others).with("MachinePrivateRequirements", Some(SEEMS_UNCLAIMED)),
        ])
    }

    /// Submitters, and then each slot's name and stamp.
    pub fn listing(&self) -> Query {
        self.submitters_and_slots(&format!("\"{STAMP_ATTRIBUTES}\""))
    }

    /// At least the slots whose `Name` has one of these texts, and then their private ads.
    pub fn by_name<'a>(&self, names: impl Iterator<Item = &'a [u8]>) -> Query {
        let named = name_test(names);
        Query::of_slots_and_claims(&self.slots_that_are(&named))
            .with("MachineProjection", self.projection().as_deref())
            .with("MachinePrivateRequirements", Some(&named))
    }

    fn submitters_and_slots(&self, projection: &str) -> Query {
        Query::of("Submitter,Machine")
            .with("SubmitterRequirements", self.submitters.as_deref())
            .with("MachineRequirements", self.slots.as_deref())
            .with("MachineProjection", Some(projection))
    }

    fn slots_that_are(&self, test: &str) -> String {
        self.slots.as_ref().map_or_else(|| test.to_owned(), |constraint| format!("({test}) && ({constraint})"))
    }

    /// The projection with preemption off; slots that can be matched get the attributes `otherwise`.
    fn for_accounting(&self, otherwise: &str) -> String {
        let dynamic = if self.brief_dynamic_slots { DYNAMIC_ATTRIBUTES } else { CLAIMED_ATTRIBUTES };
        let [dynamic, other] = [dynamic, CLAIMED_ATTRIBUTES].map(|names| format!(r#""{STAMP_ATTRIBUTES} {names}""#));
        format!(r#"ifThenElse({IS_CLAIMED}, ifThenElse(DynamicSlot =?= true, {dynamic}, {other}), "{otherwise}")"#)
    }

    fn projection(&self) -> Option<String> {
        let names = match &self.claimed {
            ClaimedSlots::Whole => return None,
            ClaimedSlots::Accounting => return Some(self.for_accounting("")),
            ClaimedSlots::Unpreemptable(names) => names,
        };
        let mut attributes = format!("{STAMP_ATTRIBUTES} {CLAIMED_ATTRIBUTES}");
        for name in names {
            if !name.as_str().bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                return None;
            }
            let _ = write!(attributes, " {}", name.as_str());
        }
        Some(format!(r#"ifThenElse({IS_CLAIMED} && {IS_NEVER_OUTRANKED}, "{attributes}", "")"#))
    }
}

/// Holds for at least the slots whose private ads [`SEEMS_UNCLAIMED`] leaves out.
pub(super) fn seems_dynamic(name: &str) -> bool {
    name.split('@').next().is_some_and(|local| local.contains('_'))
}

/// A look-up in a record costs the collector one hash for each ad; `member` would walk the whole list.
fn name_test<'a>(names: impl Iterator<Item = &'a [u8]>) -> String {
    let mut test = String::from("[");
    let mut any_odd = false;
    for name in names {
        match plain_name(name) {
            Some(name) => test.extend(["'", name, "'=true;"]),
            None => any_odd = true,
        }
    }
    test.push_str("][Name]");
    if any_odd { format!("{HAS_ODD_NAME} || {test}") } else { test }
}

/// The name in the text of a `Name`, if it can be written into a query with no escaping.
pub(super) fn plain_name(text: &[u8]) -> Option<&str> {
    let name = text.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    let plain = !name.is_empty() && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@:".contains(byte));
    str::from_utf8(name).ok().filter(|_| plain)
}

impl Query {
    fn of(types: &str) -> Self {
        Self(vec![
            r#"MyType = "Query""#.into(),
            format!(r#"TargetType = "{types}""#),
            "SendPrivateAttributes = true".into(),
        ])
    }

    fn of_slots_and_claims(constraint: &str) -> Self {
        Self::of("Machine,MachinePrivate")
            .with("MachineRequirements", Some(constraint))
            .with("MachinePrivateProjection", Some(&format!("\"{PRIVATE_ATTRIBUTES}\"")))
    }

    fn with(mut self, name: &str, expression: Option<&str>) -> Self {
        self.0.extend(expression.map(|expression| format!("{name} = {expression}")));
        self
    }

    /// The same without private ads and attributes.
    pub fn public(&self) -> Self {
        let is_public = |line: &&String| !line.starts_with("MachinePrivate") && !line.starts_with("SendPrivate");
        let public = |line: &String| match line.starts_with("TargetType") {
            true => line.replace(",MachinePrivate", ""),
            false => line.clone(),
        };
        Self(self.0.iter().filter(is_public).map(public).collect())
    }

    pub fn lines(&self) -> &[String] {
        &self.0
    }
}
