//! Sharing one cap among submitters: the spins of the pie.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use tracing::{debug, info, warn};

use super::groups::GroupId;
use super::ledger::{AccountId, Ledger};
use super::market::{Entitlement, Market, Seat, Turn, TurnEnd};
use super::number::General;
use super::settings::Settings;
use crate::pool::{Allowance, Submitter, stock_sort};

/// The size of what is shared.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct PoolSize {
    /// The weight of all slots that count, claimed or not.
    pub weight: f64,
    /// The least weight of any slot.
    pub least_weight: f64,
    /// What group quotas divide: `weight`, or with weights off the slots, a partitionable one counting as its CPUs.
    pub group_total: f64,
}

/// What a cycle's sharing came to, for the negotiator's ad.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Statistics {
    /// Rounds, floor rounds included.
    pub pies: u64,
    /// Their spins.
    pub spins: u64,
    /// The idle jobs of the first ad of each active submitter.
    pub idle_jobs: i64,
    /// The submitters that had a turn.
    pub active_submitters: BTreeSet<String>,
    /// The addresses of their schedds.
    pub active_schedds: BTreeSet<String>,
    /// The submitters whose conversation failed.
    pub failed: BTreeSet<String>,
    /// The submitters whom their share held back.
    pub share_limited: BTreeSet<String>,
}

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

/// A line in a round's list.
#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    pub seat: Seat,
    pub account: AccountId,
    /// With global job priorities, an ad has one entry for each priority among its jobs.
    job_priority: Option<i32>,
    /// Stock's last tie-breaker, meant as a shuffle.
    arrival: i64,
    /// How much of its share the submitter holds already.
    fullness: f64,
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

/// All that a cycle's rounds work on.
pub(super) struct Sharing<'a, M> {
    pub pool: &'a PoolSize,
    pub submitters: &'a [Submitter],
    pub ledger: &'a mut Ledger,
    pub market: &'a mut M,
    pub settings: Arc<Settings>,
    pub statistics: Statistics,
}

impl<'a, M: Market> Sharing<'a, M> {
    pub fn new(pool: &'a PoolSize, submitters: &'a [Submitter], ledger: &'a mut Ledger, market: &'a mut M) -> Self {
        let settings = Arc::clone(&ledger.settings);
        Self { pool, submitters, ledger, market, settings, statistics: Statistics::default() }
    }

    /// The entries of all submitter ads, in the collector's order.
    pub fn entries(&mut self) -> Vec<Entry> {
        let mut entries = Vec::with_capacity(self.submitters.len());
        for (index, submitter) in self.submitters.iter().enumerate() {
            let entry = Entry {
                seat: Seat { submitter: index, job_priorities: None },
                account: self.ledger.id(&submitter.name),
                job_priority: None,
                arrival: submitter.ad.integer("LastHeardFrom").unwrap_or(0) % 1009,
                fullness: 0.0,
            };
            match self.settings.global_job_priorities.then(|| submitter.ad.string("JobPrioArray")).flatten() {
                Some(list) => entries.extend(
                    list.split([',', ' ', '\t'])
                        .filter(|word| !word.is_empty())
                        .map(|word| Entry { job_priority: Some(word.parse().unwrap_or(0)), ..entry }),
                ),
                None => entries.push(entry),
            }
        }
        entries
    }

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
                info!("Phase 3:  Sorting submitter ads by priority ...");
                self.sort(entries);
                self.merge_job_priorities(entries);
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

    fn sort(&self, entries: &mut [Entry]) {
        let key = |entry: &Entry| {
            let job_priority = Reverse(entry.job_priority.unwrap_or(i32::MIN));
            (self.ledger.accounts[entry.account].priority, job_priority, entry.fullness, entry.arrival)
        };
        stock_sort(entries, |a, b| key(a) < key(b));
    }

    /// Folds a run of one submitter's and schedd's job priorities into its first entry.
    fn merge_job_priorities(&self, entries: &mut Vec<Entry>) {
        let origin = |entry: &Entry| (entry.account, &self.submitters[entry.seat.submitter].schedd_address);
        let mut run: Option<usize> = None;
        for mut entry in std::mem::take(entries) {
            if let Some(priority) = entry.job_priority {
                let head = run.map(|index| &mut entries[index]).filter(|head| origin(head) == origin(&entry));
                if let Some((least, most)) = head.and_then(|head| head.seat.job_priorities.as_mut()) {
                    (*least, *most) = (priority.min(*least), priority.max(*most));
                    continue;
                }
                entry.seat.job_priorities = Some((priority, priority));
                run = Some(entries.len());
            }
            entries.push(entry);
        }
    }

    /// Gives an entry its turn if it is due one, and tells whether it stays for the next spin.
    fn visit(&mut self, entry: &Entry, spin: &mut Spin) -> bool {
        let submitter = &self.submitters[entry.seat.submitter];
        let name = &submitter.name;
        if submitter.schedd_name.is_none() {
            warn!("  Ignoring submitter {name} at {}: its ad has no ScheddName", submitter.schedd_address);
            return false;
        }
        let mut limits = self.limits(entry.account, spin);
        let account = &mut self.ledger.accounts[entry.account];
        if spin.first {
            account.share = Some((limits.share, limits.share * spin.whole));
        }
        if spin.kind == Kind::Floor {
            limits.any = limits.any.min(account.floor as f64);
        }
        limits.any = limits.any.min(spin.pie);
        let held = account.usage.weight.trunc();
        let headroom = account.ceiling.map_or(i32::MAX.into(), |ceiling| (ceiling as f64 - held).max(0.0));

        if submitter.idle_jobs <= 0 {
            debug!("  Negotiating with {name} skipped because no idle jobs");
            return false;
        }
        self.market.note_entitlement(Entitlement {
            seat: entry.seat,
            share: limits.share,
            whole: spin.whole,
            usage: account.usage.weight,
            limit: limits.any,
            headroom,
            least_weight: self.pool.least_weight,
            is_capped: spin.cap.group.is_some(),
        });
        let Some(time) = self.market.time_used(entry.seat) else { return false };
        info!("  Negotiating with {name} at {}", submitter.schedd_address);
        info!("{} seconds so far for this submitter", time.submitter);
        info!("{} seconds so far for this schedd", time.schedd);
        debug!("    submitterShare      = {:.6}", limits.share);
        debug!("    submitterLimit    = {:.6}", limits.any);
        let stays = if !spin.first && limits.any < self.pool.least_weight {
            info!("  Negotiation with {name} skipped as pieLeft < minSlotWeight");
            true
        } else if headroom == 0.0 || headroom < self.pool.least_weight {
            info!("  Negotiation with {name} skipped because submitterCeiling remaining is {headroom}");
            false
        } else {
            self.negotiate(entry, spin, &limits, headroom)
        };
        if stays {
            note(&mut self.statistics.share_limited, name);
        }
        stays
    }

    fn negotiate(&mut self, entry: &Entry, spin: &mut Spin, limits: &Limits, headroom: f64) -> bool {
        let submitter = &self.submitters[entry.seat.submitter];
        if note(&mut self.statistics.active_submitters, &submitter.name) {
            self.statistics.idle_jobs = self.statistics.idle_jobs.saturating_add(submitter.idle_jobs);
        }
        note(&mut self.statistics.active_schedds, &submitter.schedd_address);
        let mut turn = Turn {
            seat: entry.seat,
            ledger: self.ledger,
            account: entry.account,
            capped_group: spin.cap.group,
            started_at: self.market.now(),
            strict: spin.strict,
            any: Allowance { used: 0.0, limit: limits.any },
            free: Allowance { used: 0.0, limit: limits.free },
            headroom,
            pie: &mut spin.pie,
            met_limit: false,
        };
        let end = self.market.take_turn(&mut turn);
        if turn.met_limit {
            note(&mut self.statistics.share_limited, &submitter.name);
        }
        match end {
            TurnEnd::OutOfRequests => turn.met_limit || turn.any.used >= turn.any.limit,
            TurnEnd::Stopped | TurnEnd::Deadline => true,
            TurnEnd::Failed => {
                info!("  Error: Ignoring submitter for this cycle");
                note(&mut self.statistics.failed, &submitter.name);
                false
            }
        }
    }
}

/// Adds a name, and tells whether it is new.
fn note(names: &mut BTreeSet<String>, name: &str) -> bool {
    !names.contains(name) && names.insert(name.to_owned())
}
