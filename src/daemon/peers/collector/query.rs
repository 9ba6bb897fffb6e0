//! The query ads: everything, in one query or in two halves; a listing; chosen slots; the collector's statistics.
//!
//! A collector parses a query in its main process, which serves nobody meanwhile. It then writes the constraint on the
//! last type of ad that the query names to CollectorLog, in full.

use std::fmt::Write;

use super::header::STAMP_ATTRIBUTES;
use super::statistics::STATISTICS_ATTRIBUTES;
use engine::cycle::ClaimedSlots;
use engine::pool::{Slot, State, attributes};

pub(super) const QUERY_COLLECTOR_ADS: i32 = 20;
const QUERY_MULTIPLE_ADS: i32 = 53;
pub(super) const QUERY_MULTIPLE_PVT_ADS: i32 = 54;

/// In a projection this must stay undefined without a slot: a collector first tries the projection on no ad at all,
/// and if that gives a string, uses it for every ad.
const IS_CLAIMED: &str = r#"State == "Claimed" && PartitionableSlot =!= true"#;

/// No job can outrank the running one if `Rank` is a plain number that does not exceed `CurrentRank`.
/// `unparse` only sees the ad that it is called in, hence the detour.
const IS_NEVER_OUTRANKED: &str = "TARGET.PreemptingRank =?= undefined && TARGET.Rank <= TARGET.CurrentRank \
    && regexp(\"^-?[0-9][0-9.E+-]*$\", evalInEachContext(unparse(Rank), {TARGET})[0])";

/// Private ads have no `State`. This guesses from the name which are not of dynamic slots, nearly all of them claimed.
const SEEMS_UNCLAIMED: &str =
    r#"NumDynamicSlots =!= undefined || (stringListSize(splitSlotName(Name)[0], "_") < 2) =!= false"#;

const PRIVATE_AD_TYPE: &str = "MachinePrivate";

/// What joins a private ad to its public one. It gets no `MyType`, which is all that tells the two apart in one answer.
const PRIVATE_AD_KEY: &str = "Name MyAddress";

/// Holds for at least the ads that [`plain_name`] refuses.
const HAS_ODD_NAME: &str = r#"!isString(Name) || !regexp("^[-A-Za-z0-9_.@:]+$", Name)"#;

/// Which ads a cycle wants, and how much of each.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Selection {
    pub slots: Option<String>,
    pub submitters: Option<String>,
    pub claimed: ClaimedSlots,
    /// With preemption off, whether [`attributes::of_claimed_dynamic_slot`] will do for claimed dynamic slots.
    pub brief_dynamic_slots: bool,
    /// Whether private ads and private attributes are asked for, which takes more than READ.
    pub with_claims: bool,
}

/// With preemption off, a full fetch is split into two queries of about equal cost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Half {
    /// The submitters, the claimed slots, and the stamps of the other slots.
    Claimed,
    /// Those other slots, and the private ads.
    Unclaimed,
}

/// Which private ads come with chosen slots.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PrivateAds {
    /// Those that pass the same test. One that is older than its public ad may not.
    Chosen,
    All,
}

/// Slots that are asked for.
pub(super) struct Choice<'a> {
    /// All whose `LastHeardFrom` is at least this.
    pub heard_from: Option<i64>,
    /// And those whose `Name` has one of these texts.
    pub names: Vec<&'a [u8]>,
}

/// A command and its query ad.
pub(super) struct Query {
    pub command: i32,
    pub lines: Vec<String>,
}

/// What a query asks of one type of ad.
struct Table {
    ad_type: &'static str,
    constraint: Option<String>,
    /// An expression that gives the names of the attributes; all, if there is none or it gives "".
    projection: Option<String>,
}

impl Selection {
    /// Whether slots fetched for this selection will do for `next`.
    pub fn serves(&self, next: &Self) -> bool {
        self.slots == next.slots
            && self.brief_dynamic_slots == next.brief_dynamic_slots
            && match (&self.claimed, &next.claimed) {
                (ClaimedSlots::Whole, ClaimedSlots::Unpreemptable(_)) => true,
                (ClaimedSlots::Unpreemptable(held), ClaimedSlots::Unpreemptable(wanted)) => wanted.is_subset(held),
                (held, wanted) => held == wanted,
            }
    }

    /// Whether claim ids are kept for this slot. With preemption off they are of no use once it is claimed.
    pub fn needs_claims(&self, slot: &Slot) -> bool {
        let is_claimed = slot.state() == State::Claimed && !slot.is_partitionable();
        self.with_claims && !(is_claimed && self.claimed == ClaimedSlots::Accounting)
    }

    /// Holds for at least the slots whose private ads [`SEEMS_UNCLAIMED`] keeps out of an answer.
    pub fn may_leave_out_claims(&self, name: &str) -> bool {
        self.claimed == ClaimedSlots::Accounting && name.split('@').next().is_some_and(|local| local.contains('_'))
    }

    /// Submitters, slots, and then private ads, all from one moment.
    pub fn everything(&self) -> Query {
        self.query([self.submitter_table(), self.slot_table(None, self.projection()), private_table(None)])
    }

    pub fn half(&self, half: Half) -> Query {
        match half {
            Half::Claimed => {
                self.query([self.submitter_table(), self.slot_table(None, Some(self.for_accounting(STAMP_ATTRIBUTES)))])
            }
            Half::Unclaimed => self.query([
                self.slot_table(Some(format!("({IS_CLAIMED}) =!= true")), None),
                private_table(Some(SEEMS_UNCLAIMED.into())),
            ]),
        }
    }

    /// Submitters, and then each slot's name and stamp. With `with_private_ads`, then whose private ads there are.
    ///
    /// A projection that gave whole ads of recent slots would save the next query. But a collector takes longer to
    /// evaluate one for an ad than to send a small ad whole.
    pub fn listing(&self, with_private_ads: bool) -> Query {
        let mut tables = vec![self.submitter_table(), self.slot_table(None, Some(format!(r#""{STAMP_ATTRIBUTES}""#)))];
        if with_private_ads {
            tables.push(Table {
                ad_type: PRIVATE_AD_TYPE,
                constraint: (self.claimed == ClaimedSlots::Accounting).then(|| SEEMS_UNCLAIMED.into()),
                projection: Some(r#""Name MyAddress""#.into()),
            });
        }
        self.query(tables)
    }

    /// A collector answers this without forking.
    pub fn submitters(&self) -> Query {
        self.query([self.submitter_table()])
    }

    /// At least these slots, and then private ads.
    pub fn chosen(&self, choice: &Choice<'_>, private_ads: PrivateAds) -> Query {
        let test = choice.test();
        let private = private_table((private_ads == PrivateAds::Chosen).then(|| test.clone()));
        // This gives no ads. It is there for CollectorLog to show in place of the names.
        let last = Table { ad_type: "Submitter", constraint: Some("false".into()), projection: None };
        self.query([self.slot_table(Some(test), self.projection()), private, last])
    }

    fn query(&self, tables: impl IntoIterator<Item = Table>) -> Query {
        let mut lines = vec![r#"MyType = "Query""#.to_owned()];
        let mut ad_types = Vec::new();
        for Table { ad_type, constraint, projection } in tables {
            if ad_type == PRIVATE_AD_TYPE && !self.with_claims {
                continue;
            }
            ad_types.push(ad_type);
            if let Some(constraint) = constraint {
                lines.push(format!("{ad_type}Requirements = {constraint}"));
            }
            if let Some(projection) = projection {
                lines.push(format!("{ad_type}Projection = {projection}"));
            }
        }
        lines.push(format!(r#"TargetType = "{}""#, ad_types.join(",")));
        if self.with_claims {
            lines.push("SendPrivateAttributes = true".into());
        }
        Query { command: if self.with_claims { QUERY_MULTIPLE_PVT_ADS } else { QUERY_MULTIPLE_ADS }, lines }
    }

    fn submitter_table(&self) -> Table {
        Table { ad_type: "Submitter", constraint: self.submitters.clone(), projection: None }
    }

    fn slot_table(&self, constraint: Option<String>, projection: Option<String>) -> Table {
        Table { ad_type: "Machine", constraint: both(constraint, self.slots.clone()), projection }
    }

    /// The projection with preemption off; slots that can be matched get the attributes `otherwise`.
    fn for_accounting(&self, otherwise: &str) -> String {
        let claimed = spaced(attributes::of_claimed_slot());
        let dynamic =
            if self.brief_dynamic_slots { spaced(attributes::of_claimed_dynamic_slot()) } else { claimed.clone() };
        let dynamic = format!(r#""{STAMP_ATTRIBUTES} {dynamic}""#);
        let other = format!(r#""{STAMP_ATTRIBUTES} {claimed}""#);
        format!(r#"ifThenElse({IS_CLAIMED}, ifThenElse(DynamicSlot =?= true, {dynamic}, {other}), "{otherwise}")"#)
    }

    fn projection(&self) -> Option<String> {
        let names = match &self.claimed {
            ClaimedSlots::Whole => return None,
            ClaimedSlots::Accounting => return Some(self.for_accounting("")),
            ClaimedSlots::Unpreemptable(names) => names,
        };
        let mut attributes = format!("{STAMP_ATTRIBUTES} {}", spaced(attributes::of_claimed_slot()));
        for name in names {
            if !name.as_str().bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                return None;
            }
            let _ = write!(attributes, " {}", name.as_str());
        }
        Some(format!(r#"ifThenElse({IS_CLAIMED} && {IS_NEVER_OUTRANKED}, "{attributes}", "")"#))
    }
}

fn private_table(constraint: Option<String>) -> Table {
    let claim_ids = spaced(attributes::of_private_ad());
    Table { ad_type: PRIVATE_AD_TYPE, constraint, projection: Some(format!(r#""{PRIVATE_AD_KEY} {claim_ids}""#)) }
}

fn spaced(names: impl Iterator<Item = &'static str>) -> String {
    Vec::from_iter(names).join(" ")
}

fn both(first: Option<String>, second: Option<String>) -> Option<String> {
    match (first, second) {
        (Some(first), Some(second)) => Some(format!("({first}) && ({second})")),
        (first, second) => first.or(second),
    }
}

impl Choice<'_> {
    fn test(&self) -> String {
        let mut alternatives = Vec::new();
        if let Some(time) = self.heard_from {
            alternatives.push(format!("(LastHeardFrom >= {time}) =?= true"));
        }
        let plain_names: Vec<&str> = self.names.iter().copied().filter_map(plain_name).collect();
        if plain_names.len() < self.names.len() {
            alternatives.push(HAS_ODD_NAME.into());
        }
        if !plain_names.is_empty() {
            alternatives.push(name_test(plain_names));
        }
        alternatives.join(" || ")
    }
}

/// A look-up in a record costs the collector a binary search for each ad; `member` would walk the whole list.
fn name_test(mut names: Vec<&str>) -> String {
    // The collector keeps a record as a vector in this order. Any other takes it quadratic time to parse.
    names.sort_by_cached_key(|name| (name.len(), name.to_ascii_lowercase()));
    let mut test = String::from("[");
    for name in names {
        test.extend(["'", name, "'=true;"]);
    }
    test + "][Name]"
}

/// The name in the text of a `Name`, if it can be written into a query with no escaping.
pub(super) fn plain_name(text: &[u8]) -> Option<&str> {
    let name = text.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    let plain = !name.is_empty() && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@:".contains(byte));
    str::from_utf8(name).ok().filter(|_| plain)
}

impl Query {
    /// The collectors' ads, one of them with the counts of this moment. A collector answers this without forking.
    pub fn statistics() -> Self {
        let lines = vec![
            r#"MyType = "Query""#.into(),
            r#"TargetType = "Collector""#.into(),
            r#"STATISTICS_TO_PUBLISH = "DC:2""#.into(),
            format!(r#"Projection = "{STATISTICS_ATTRIBUTES}""#),
        ];
        Self { command: QUERY_COLLECTOR_ADS, lines }
    }
}
