//! Sharing one cap among submitters as stock does: the spins of the pie.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use tracing::{debug, info};

use super::accounts::{AccountId, Accounts, Charge, PublishedShare};
use super::exact::level::{Demand, divide};
use super::groups::idle_weight;
use super::matchmaker::{Entitlement, Stop};
use super::number::General;
use super::priority_scale::PriorityScale;
use super::sharing::{Entry, Sharing, TakenTurn};
use super::turn::{Next, TurnProgress, TurnRule};
use crate::pool::{GroupId, Limit, TurnLimits};

/// What stock takes for a cap or a ceiling where there is none. Infinity would not do: in an empty pool, whose least
/// weight is `f64::MAX`, stock skips every turn for lack of headroom.
const STOCK_UNLIMITED: f64 = i32::MAX as f64;

/// The most that a round may hand out.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cap {
    /// The group whose usage counts against it; none without groups and in the autoregroup stage.
    pub group: Option<GroupId>,
    pub weight: f64,
}

impl Cap {
    pub const NONE: Self = Self { group: None, weight: STOCK_UNLIMITED };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum RoundKind {
    /// One spin for those below their floor.
    Floor,
    Main,
}

/// Whether an entry takes part in the round's next spin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum AfterTurn {
    Stays,
    Leaves,
}

/// What is fixed at the start of a spin, and the pie.
struct Spin {
    kind: RoundKind,
    is_first: bool,
    /// A submitter that has used its limit stops. Otherwise it may go on preempting by rank.
    stops_at_limit: bool,
    cap: Cap,
    /// What the cap leaves for slots without an occupant.
    free_room: Option<f64>,
    /// The weight of which shares are fractions: the pool's, or the cap.
    whole: f64,
    scale: PriorityScale,
    /// What is left of the sum of all limits.
    pie: f64,
    /// In the first spin of a main round, each account's part of `whole` once what others do not ask for is passed on.
    parts: HashMap<AccountId, f64>,
}

/// A submitter's part of a spin's pie.
struct Slice {
    share: f64,
    limit: f64,
    limit_on_free: f64,
}

/// How stock ends a turn.
struct StockRule<'a> {
    spin: &'a mut Spin,
    entitlement: &'a Entitlement,
    /// Without weights and preemption all slots cost the same, so one that is refused means that all are.
    stops_when_refused: bool,
}

impl TurnRule for StockRule<'_> {
    fn next(&self, progress: &TurnProgress) -> Next {
        let spent = progress.limits.spent;
        let Entitlement { limit, headroom, .. } = *self.entitlement;
        if progress.met_limit && self.stops_when_refused {
            info!("    Hit submitter limit: done negotiating");
            Next::ShareUsedUp
        } else if spent >= limit && self.spin.stops_at_limit {
            info!("    Reached submitter resource limit: {spent:.6} ... stopping");
            Next::ShareUsedUp
        } else if spent >= headroom {
            info!("  This submitter has hit the ceiling (got {spent:.6} new slots this cycle), stopping negotiation");
            Next::CeilingReached
        } else if spent >= limit {
            Next::RankOnly
        } else {
            Next::AnyMatch
        }
    }

    fn note_match(&mut self, charge: &Charge<'_>, _: &Accounts) {
        self.spin.pie -= charge.cost;
    }
}

impl Sharing<'_> {
    /// A round for those below their floor, then one for all. Entries that are finished leave the list.
    pub fn serve(&mut self, entries: &mut Vec<Entry>, cap: Cap) {
        let is_below_floor = |entry: &Entry| {
            let account = &self.accounts[entry.account];
            account.floor > 0 && account.usage.weight < account.floor as f64
        };
        let mut below_floor: Vec<Entry> = entries.iter().copied().filter(is_below_floor).collect();
        if !below_floor.is_empty() {
            self.round(RoundKind::Floor, &mut below_floor, cap);
        }
        self.round(RoundKind::Main, entries, cap);
    }

    fn round(&mut self, kind: RoundKind, entries: &mut Vec<Entry>, cap: Cap) {
        self.statistics.pies += 1;
        for number in 1u64.. {
            self.statistics.spins += 1;
            let Some(mut spin) = self.plan_spin(kind, number == 1, entries, cap) else { break };
            if spin.is_first {
                self.arrange(entries);
            }
            self.matchmaker.begin_spin(&entries.iter().map(|entry| entry.queue).collect::<Vec<_>>());
            info!("Phase 4.{number}:  Negotiating with schedds ...");
            let pie_before = spin.pie;
            let entries_before = entries.len();
            for entry in std::mem::take(entries) {
                let has_no_turn = spin.stops_at_limit && self.is_full(cap);
                if has_no_turn || self.serve_entry(&entry, &mut spin) == AfterTurn::Stays {
                    entries.push(entry);
                }
            }
            let has_progressed = spin.pie < pie_before || entries.len() < entries_before;
            if kind != RoundKind::Main || !has_progressed || entries.is_empty() || self.matchmaker.slots_left() == 0 {
                break;
            }
        }
        info!(" negotiateWithGroup resources used submitterAds length {} ", entries.len());
    }

    fn is_full(&self, cap: Cap) -> bool {
        cap.group.is_some_and(|group| self.accounts.weight(group) >= cap.weight)
    }

    /// Works out a spin's shares; `None` ends the round.
    fn plan_spin(&self, kind: RoundKind, is_first: bool, entries: &mut Vec<Entry>, cap: Cap) -> Option<Spin> {
        let may_preempt = self.settings.consider_preemption;
        let stops_at_limit = !(is_first && may_preempt);
        if let Some(group) = cap.group
            && stops_at_limit
            && self.is_full(cap)
        {
            let name = &self.settings.groups.get(group).name;
            info!("Group {name} is using its quota {} - halting negotiation", General(cap.weight));
            return None;
        }
        if !may_preempt {
            entries.retain(|entry| self.submitter(entry).idle_jobs > 0);
        }
        let mut counted = HashSet::default();
        let distinct = entries.iter().filter(|entry| counted.insert(entry.account));
        let priorities: Vec<f64> = distinct.map(|entry| self.accounts[entry.account].priority).collect();
        // Stock subtracts in 32 bits.
        let free_room = |group| f64::from((cap.weight as f32 - self.accounts.weight(group) as f32).max(0.0));
        let mut spin = Spin {
            kind,
            is_first,
            stops_at_limit,
            cap,
            free_room: cap.group.map(free_room),
            whole: self.pool.weight.min(cap.weight),
            scale: PriorityScale::new(&priorities),
            pie: 0.0,
            parts: HashMap::default(),
        };
        if is_first && kind != RoundKind::Floor {
            spin.parts = self.parts_by_demand(entries, &spin);
        }
        for entry in entries.iter_mut() {
            let usage = self.accounts.weight(entry.account);
            let limit = self.slice(entry.account, &spin).limit;
            entry.fullness = if usage + limit > 0.0 { usage / (usage + limit) } else { f32::MAX.into() };
            spin.pie += limit;
        }
        if !may_preempt && spin.pie <= 0.0 {
            info!(
                "Halting negotiation: no slots available to match (preemption disabled,{} trimmed slots,pieLeft={:.3})",
                self.matchmaker.slots_left(),
                spin.pie
            );
            return None;
        }
        Some(spin)
    }

    /// A newcomer's share is nearly all of the pool, however few its jobs. Later spins hand that out again, but only
    /// while there are free slots, and a reservation needs to know before there are.
    fn parts_by_demand(&self, entries: &[Entry], spin: &Spin) -> HashMap<AccountId, f64> {
        let mut demands: IndexMap<AccountId, Demand, foldhash::fast::RandomState> = IndexMap::default();
        let mut counted = HashSet::default();
        for entry in entries.iter().filter(|entry| counted.insert(entry.queue.submitter)) {
            let account = &self.accounts[entry.account];
            let held =
                Demand { weight: spin.scale.share(account.priority), least: 0.0, most: account.usage.weight.max(0.0) };
            let demand = demands.entry(entry.account).or_insert(held);
            demand.most += idle_weight(self.submitter(entry), &self.settings, self.cx);
            demand.most = account.ceiling.map_or(demand.most, |ceiling| demand.most.min(ceiling.max(0) as f64));
        }
        let parts = divide(spin.whole, &Vec::from_iter(demands.values().copied()));
        demands.into_keys().zip(parts).collect()
    }

    fn slice(&self, account: AccountId, spin: &Spin) -> Slice {
        let account = &self.accounts[account];
        let share = spin.scale.share(account.priority);
        let limit = if self.settings.ignore_user_priorities {
            f64::MAX
        } else {
            (share * spin.whole - account.usage.weight).max(0.0)
        };
        let limit_on_free = spin.free_room.map_or(limit, |room| limit.min(room));
        Slice { share, limit: if self.settings.consider_preemption { limit } else { limit_on_free }, limit_on_free }
    }

    /// Gives an entry its turn if it is due one.
    fn serve_entry(&mut self, entry: &Entry, spin: &mut Spin) -> AfterTurn {
        if !self.has_schedd(entry) {
            return AfterTurn::Leaves;
        }
        let submitter = self.submitter(entry);
        let name = &submitter.name;
        let entitlement = self.entitle(entry, spin);
        if submitter.idle_jobs <= 0 {
            debug!("  Negotiating with {name} skipped because no idle jobs");
            return AfterTurn::Leaves;
        }
        if !self.begin_turn(&entitlement) {
            return AfterTurn::Leaves;
        }
        let Entitlement { usage, limit, headroom, least_weight, .. } = entitlement;
        let after = if !spin.is_first && limit < least_weight {
            info!("  Negotiation with {name} skipped as pieLeft < minSlotWeight");
            self.skip_turn(&entitlement, Stop::Share { usage });
            AfterTurn::Stays
        } else if entitlement.is_at_ceiling() {
            info!("  Negotiation with {name} skipped because submitterCeiling remaining is {headroom}");
            self.skip_turn(&entitlement, self.accounts.ceiling_stop(entry.account));
            AfterTurn::Leaves
        } else {
            self.negotiate(entry, &entitlement, spin)
        };
        if after == AfterTurn::Stays {
            self.note_limited(entry);
        }
        after
    }

    /// What the entry may add now.
    fn entitle(&mut self, entry: &Entry, spin: &Spin) -> Entitlement {
        let Slice { share, mut limit, limit_on_free } = self.slice(entry.account, spin);
        let maximum = self.accounts.maximum_after_recent_matches(entry.account, spin.cap.group).map(Arc::new);
        let subpool = self.accounts.subpool;
        let account = &mut self.accounts[entry.account];
        if spin.is_first {
            account.share = Some(PublishedShare { fraction: share, weight: share * spin.whole });
        }
        if spin.kind == RoundKind::Floor {
            limit = limit.min(account.floor as f64);
        }
        limit = limit.min(spin.pie);
        let usage = account.usage.weight;
        let below_own_share = if limit > 0.0 { limit } else { (share * spin.whole - usage).min(0.0) };
        Entitlement {
            queue: entry.queue,
            subpool,
            share,
            whole: spin.whole,
            usage,
            limit,
            headroom: account.ceiling.map_or(STOCK_UNLIMITED, |ceiling| (ceiling as f64 - usage.trunc()).max(0.0)),
            least_weight: self.pool.least_weight,
            below_share: spin
                .parts
                .get(&entry.account)
                .map_or(below_own_share, |part| below_own_share.max(part - usage)),
            most_for_free_slots: spin.free_room.unwrap_or(f64::INFINITY),
            capped_group: spin.cap.group,
            limits: TurnLimits {
                maximum,
                ..TurnLimits::new(Limit::AfterFirstMatch(limit_on_free), Limit::AfterFirstMatch(limit))
            },
        }
    }

    /// Gives the turn.
    fn negotiate(&mut self, entry: &Entry, entitlement: &Entitlement, spin: &mut Spin) -> AfterTurn {
        let stops_when_refused = !self.settings.consider_preemption && !self.settings.use_slot_weights;
        let mut rule = StockRule { spin, entitlement, stops_when_refused };
        let TakenTurn { stop, progress } = self.give_turn(entry, entitlement, &mut rule);
        if progress.met_limit {
            self.note_limited(entry);
        }
        match stop {
            Stop::OutOfRequests if progress.met_limit || progress.limits.spent >= entitlement.limit => AfterTurn::Stays,
            Stop::OutOfRequests if self.matchmaker.withholds(entry.queue) => AfterTurn::Stays,
            Stop::OutOfRequests | Stop::ScheddFailed => AfterTurn::Leaves,
            Stop::Share { .. }
            | Stop::Ceiling { .. }
            | Stop::GroupQuota { .. }
            | Stop::OutOfTime
            | Stop::NotReached => AfterTurn::Stays,
        }
    }
}
