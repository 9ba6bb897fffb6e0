//! The query ads: everything, in one query or in parts; a listing; chosen slots; the collector's statistics.
//!
//! A collector parses a query in its main process, which serves nobody meanwhile. It then writes the constraint on the
//! last type of ad that the query names to CollectorLog, in full.

use std::collections::BTreeSet;

use classad::Name;

use super::claimed::{CutDown, IS_CLAIMED, TestIn};
use super::header::STAMP_ATTRIBUTES;
use super::statistics::STATISTICS_ATTRIBUTES;
use engine::cycle::ClaimedSlots;
use engine::pool::{Slot, State, attributes};

pub(super) const QUERY_COLLECTOR_ADS: i32 = 20;
const QUERY_MULTIPLE_ADS: i32 = 53;
pub(super) const QUERY_MULTIPLE_PVT_ADS: i32 = 54;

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
    /// With preemption off, what the other claimed slots need besides [`attributes::of_claimed_slot`].
    pub also_of_claimed: BTreeSet<Name>,
    /// With preemption on, whether it will do for those that `ALLOW_PSLOT_PREEMPTION` takes only through their parents.
    pub brief_rolled_up_slots: bool,
    /// Whether private ads and private attributes are asked for, which takes more than READ.
    pub with_claims: bool,
}

/// What one of the queries brings into which a full fetch is split.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    /// The submitters, and all slots in their order: some as they are needed, and the others' stamps.
    Order,
    /// Some of those others, and perhaps private ads.
    Slots,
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
            && self.also_of_claimed == next.also_of_claimed
            && self.brief_rolled_up_slots == next.brief_rolled_up_slots
            && match (&self.claimed, &next.claimed) {
                (ClaimedSlots::Whole, ClaimedSlots::Unpreemptable(_)) => true,
                (ClaimedSlots::Unpreemptable(held), ClaimedSlots::Unpreemptable(wanted)) => wanted.is_subset(held),
                (held, wanted) => held == wanted,
            }
    }

    /// Whether claim ids are kept for this slot. They are of no use once it is claimed and cannot be preempted.
    pub fn needs_claims(&self, slot: &Slot) -> bool {
        let is_claimed = slot.state() == State::Claimed && !slot.is_partitionable();
        self.with_claims && !(is_claimed && self.claimed == ClaimedSlots::Accounting) && !self.cuts_down(slot)
    }

    /// Holds for at least the slots whose private ads [`SEEMS_UNCLAIMED`] keeps out of an answer.
    pub fn may_leave_out_claims(&self, name: &str) -> bool {
        self.claimed == ClaimedSlots::Accounting && name.split('@').next().is_some_and(|local| local.contains('_'))
    }

    /// Submitters, slots, and then private ads, all from one moment.
    pub fn everything(&self) -> Query {
        self.query([self.submitter_table(), self.slot_table(None, self.projection()), private_table(None)])
    }

    /// The same as several queries, which a collector answers side by side. None if nothing is gained by that.
    pub fn parts(&self) -> Vec<(Part, Query)> {
        if self.claimed == ClaimedSlots::Accounting {
            let claimed = self.slot_table(None, Some(self.for_accounting(STAMP_ATTRIBUTES)));
            let others = self.slot_table(Some(format!("({IS_CLAIMED}) =!= true")), None);
            return vec![
                (Part::Order, self.query([self.submitter_table(), claimed])),
                (Part::Slots, self.query([others, private_table(Some(SEEMS_UNCLAIMED.into()))])),
            ];
        }
        // A projection that is evaluated for each ad would cost the collector half as much again as these fixed ones.
        let mut parts = Vec::new();
        let mut tests = Vec::new();
        for CutDown { test, attributes } in self.cut_down(TestIn::Constraint) {
            let table = self.slot_table(Some(format!("{IS_CLAIMED} && {test}")), Some(format!(r#""{attributes}""#)));
            parts.push((Part::Slots, self.query([table])));
            tests.push(format!("({test}) =?= true"));
        }
        if !parts.is_empty() {
            let whole = self.slot_table(Some(format!("({IS_CLAIMED} && ({})) =!= true", tests.join(" || "))), None);
            parts.push((Part::Slots, self.query([whole, private_table(None)])));
            parts.push((Part::Order, self.listing(false)));
        }
        parts
    }

    /// These `attributes` of the claimed slots, or else all.
    pub fn more_of_claimed(&self, attributes: Option<&str>) -> Query {
        let projection = attributes.map(|attributes| format!(r#""Name StartdIpAddr {attributes}""#));
        self.query([self.slot_table(Some(IS_CLAIMED.into()), projection)])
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
}

fn private_table(constraint: Option<String>) -> Table {
    let claim_ids = spaced(attributes::of_private_ad());
    Table { ad_type: PRIVATE_AD_TYPE, constraint, projection: Some(format!(r#""{PRIVATE_AD_KEY} {claim_ids}""#)) }
}

pub(super) fn spaced(names: impl Iterator<Item = &'static str>) -> String {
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
