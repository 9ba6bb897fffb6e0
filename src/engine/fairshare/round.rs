//! Sharing one cap among submitters as stock does: the spins of the pie.

use foldhash::HashSet;
use tracing::{debug, info};

use super::groups::GroupId;
use super::ledger::AccountId;
use super::market::{Entitlement, Market, TurnEnd};
use super::number::General;
use super::sharing::{Entry, Sharing};
use super::turn::{Purse, Rule};
use crate::pool::Allowance;

/// The most that a round may hand out.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cap {
    /// The group whose usage counts against it; none without groups and in the autoregroup stage.
    pub group: Option<GroupId>,
    pub weight: f64,
}

impl Cap {
    pub const NONE: Self = Self { group: None, weight: i32::MAX as f64 };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Floor,
    Main,
}

/// What is fixed at the start of a spin, and the pie.
struct Spin {
    kind: Kind,
    first: bool,
    strict: bool,
    cap: Cap,
    /// What the cap leaves for slots without an occupant.
    free_room: Option<f64>,
    whole: f64,
    worst_priority: f64,
    normalizer: f64,
    pie: f64,
}

struct Limits {
    share: f64,
    any: f64,
    free: f64,
}

impl<M: Market> Sharing<'_, M> {
    /// A round for those below their floor, then one for all. Entries that are finished leave the list.
    pub fn serve(&mut self, entries: &mut Vec<Entry>, cap: Cap) {
        let is_below_floor = |entry: &Entry| {
            let account = &self.ledger.accounts[entry.account];
            account.floor > 0 && account.usage.weight < account.floor as f64
        };
        let mut below_floor: Vec<Entry> = entries.iter().copied().filter(is_below_floor).collect();
        if !below_floor.is_empty() {
            self.round(Kind::Floor, &mut below_floor, cap);
        }
        self.round(Kind::Main, entries, cap);
    }

    fn round(&mut self, kind: Kind, entries: &mut Vec<Entry>, cap: Cap) {
        self.statistics.pies += 1;
        for number in 1u64.. {
            self.statistics.spins += 1;
            let Some(mut spin) = self.cut_pie(kind, number == 1, entries, cap) else { break };
            if spin.first {
                self.arrange(entries);
            }
            self.market.begin_spin(&entries.iter().map(|entry| entry.seat).collect::<Vec<_>>());
            info!("Phase 4.{number}:  Negotiating with schedds ...");
            let (pie, listed) = (spin.pie, entries.len());
            entries.retain(|entry| (spin.strict && self.is_full(cap)) || self.visit(entry, &mut spin));
            let progressed = spin.pie < pie || entries.len() < listed;
            if kind == Kind::Floor || !progressed || entries.is_empty() || self.market.slots_left() == 0 {
                break;
            }
        }
        info!(" negotiateWithGroup resources used submitterAds length {} ", entries.len());
    }

    fn is_full(&self, cap: Cap) -> bool {
        cap.group.is_some_and(|group| self.ledger.weight(group) >= cap.weight)
    }

    /// Works out a spin's shares; `None` ends the round.
    fn cut_pie(&self, kind: Kind, first: bool, entries: &mut Vec<Entry>, cap: Cap) -> Option<Spin> {
        let preempting = self.settings.consider_preemption;
        let strict = !(first && preempting);
        if let Some(group) = cap.group.filter(|_| strict && self.is_full(cap)) {
            let name = &self.ledger.accounts[group].name;
            info!("Group {name} is using its quota {} - halting negotiation", General(cap.weight));
            return None;
        }
        if !preempting {
            entries.retain(|entry| self.submitters[entry.seat.submitter].idle_jobs > 0);
        }
        let priority = |entry: &Entry| self.ledger.accounts[entry.account].priority;
        let worst_priority = entries.iter().map(priority).fold(f64::MIN_POSITIVE, f64::max);
        let mut counted = HashSet::default();
        let distinct = entries.iter().filter(|entry| counted.insert(entry.account));
        let mut spin = Spin {
            kind,
            first,
            strict,
            cap,
            free_room: cap.group.map(|group| (cap.weight as f32 - self.ledger.weight(group) as f32).max(0.0).into()),
            whole: self.pool.weight.min(cap.weight),
            worst_priority,
            normalizer: distinct.map(|entry| worst_priority / priority(entry)).sum(),
            pie: 0.0,
        };
        for entry in entries.iter_mut() {
            let (usage, limit) = (self.ledger.weight(entry.account), self.limits(entry.account, &spin).any);
            entry.fullness = if usage + limit > 0.0 { usage / (usage + limit) } else { f32::MAX.into() };
            spin.pie += limit;
        }
        if !preempting && spin.pie <= 0.0 {
            info!(
                "Halting negotiation: no slots available to match (preemption disabled,{} trimmed slots,pieLeft={:.3})",
                self.market.slots_left(),
                spin.pie
            );
            return None;
        }
        Some(spin)
    }

    fn limits(&self, account: AccountId, spin: &Spin) -> Limits {
        let account = &self.ledger.accounts[account];
        let share = spin.worst_priority / (account.priority * spin.normalizer);
        let limit = if self.settings.ignore_user_priorities {
            f64::MAX
        } else {
            (share * spin.whole - account.usage.weight).max(0.0)
        };
        let free = spin.free_room.map_or(limit, |room| limit.min(room));
        Limits { share, any: if self.settings.consider_preemption { limit } else { free }, free }
    }

    /// Gives an entry its turn if it is due one, and tells whether it stays for the next spin.
    fn visit(&mut self, entry: &Entry, spin: &mut Spin) -> bool {
        if !self.has_schedd(entry) {
            return false;
        }
        let submitter = &self.submitters[entry.seat.submitter];
        let (name, (entitlement, free_limit)) = (&submitter.name, self.entitle(entry, spin));
        if submitter.idle_jobs <= 0 {
            debug!("  Negotiating with {name} skipped because no idle jobs");
            return false;
        }
        if !self.call(entitlement) {
            return false;
        }
        let Entitlement { limit, headroom, least_weight, .. } = entitlement;
        let stays = if !spin.first && limit < least_weight {
            info!("  Negotiation with {name} skipped as pieLeft < minSlotWeight");
            true
        } else if headroom == 0.0 || headroom < least_weight {
            info!("  Negotiation with {name} skipped because submitterCeiling remaining is {headroom}");
            false
        } else {
            let purse = Purse::new(Allowance { used: 0.0, limit }, Allowance { used: 0.0, limit: free_limit });
            self.negotiate(entry, spin, purse, headroom)
        };
        if stays {
            self.note_limited(entry);
        }
        stays
    }

    /// What the entry may add now, and how much of that on slots without an occupant.
    fn entitle(&mut self, entry: &Entry, spin: &Spin) -> (Entitlement, f64) {
        let Limits { share, any, free } = self.limits(entry.account, spin);
        let account = &mut self.ledger.accounts[entry.account];
        if spin.first {
            account.share = Some((share, share * spin.whole));
        }
        let limit = if spin.kind == Kind::Floor { any.min(account.floor as f64) } else { any };
        let usage = account.usage.weight;
        let entitlement = Entitlement {
            seat: entry.seat,
            share,
            whole: spin.whole,
            usage,
            limit: limit.min(spin.pie),
            headroom: account.ceiling.map_or(i32::MAX.into(), |ceiling| (ceiling as f64 - usage.trunc()).max(0.0)),
            least_weight: self.pool.least_weight,
            is_capped: spin.cap.group.is_some(),
            fair_room: None,
            maximum: None,
        };
        (entitlement, free)
    }

    fn negotiate(&mut self, entry: &Entry, spin: &mut Spin, mut purse: Purse, headroom: f64) -> bool {
        let rule = Rule::Stock { strict: spin.strict, headroom, pie: &mut spin.pie };
        let end = self.give_turn(entry, spin.cap.group, &mut purse, rule);
        if purse.met_limit {
            self.note_limited(entry);
        }
        match end {
            TurnEnd::OutOfRequests => purse.met_limit || purse.any.used >= purse.any.limit,
            TurnEnd::Stopped | TurnEnd::Deadline => true,
            TurnEnd::Failed => false,
        }
    }
}
