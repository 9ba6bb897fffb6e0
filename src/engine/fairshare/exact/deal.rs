//! From parts to turns: floors, then what fits in each part, then rounding, then preemption by priority.

use tracing::info;

use super::TOLERANCE;
use super::claimants::{ClaimantId, Claimants, Pie};
use super::supply::Supply;
use super::terms::{Purpose, Terms};
use crate::fairshare::market::{Entitlement, Market, TurnEnd};
use crate::fairshare::number::General;
use crate::fairshare::sharing::{Entry, Sharing};
use crate::fairshare::turn::Rule;
use crate::pool::Maximum;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Appetite {
    /// It may have jobs for free slots.
    Hungry,
    /// The same, but its part has proved too small for its next job, which only rounding can mend.
    Short,
    /// It can have no more free slots, but may preempt.
    Barred,
    /// It has no job that any share would help.
    Sated,
}

#[derive(Debug, Clone, Copy)]
struct Player {
    entry: Entry,
    claimant: ClaimantId,
    appetite: Appetite,
}

impl Player {
    fn takes_free_slots(&self) -> bool {
        matches!(self.appetite, Appetite::Hungry | Appetite::Short)
    }
}

/// The serving of one tree of claimants.
pub struct Deal<'a, 'b, M> {
    sharing: &'a mut Sharing<'b, M>,
    supply: &'a mut Supply,
    claimants: Claimants,
    /// In the order of their turns.
    players: Vec<Player>,
    spins: u64,
}

impl<'a, 'b, M: Market> Deal<'a, 'b, M> {
    pub fn new(
        sharing: &'a mut Sharing<'b, M>,
        supply: &'a mut Supply,
        mut claimants: Claimants,
        entries: &[Entry],
    ) -> Self {
        let player = |entry: &Entry| Player {
            entry: *entry,
            claimant: claimants.admit(entry.account, sharing.ledger),
            appetite: if supply.is_out[entry.seat.submitter] { Appetite::Sated } else { Appetite::Hungry },
        };
        let players = entries.iter().map(player).collect();
        Self { sharing, supply, claimants, players, spins: 0 }
    }

    /// Returns the claimants as the deal leaves them.
    pub fn run(mut self) -> Claimants {
        self.sharing.statistics.pies += 1;
        self.publish_shares();
        self.fill_floors();
        self.fill_parts();
        self.round();
        if self.sharing.settings.consider_preemption && self.has_slots() {
            self.preempt();
        }
        let held_back = self.players.iter().filter(|player| player.appetite != Appetite::Sated);
        held_back.for_each(|player| self.sharing.note_limited(&player.entry));
        self.claimants
    }

    /// For `condor_userprio`: each submitter's part of the whole pool, given who has idle jobs.
    fn publish_shares(&mut self) {
        self.divide_whole_pool();
        for player in &self.players {
            let Entitlement { share, whole, .. } = self.entitlement(player, 0.0);
            self.sharing.ledger.accounts[player.entry.account].share = Some((share, share * whole));
        }
    }

    fn fill_floors(&mut self) {
        let lack = |deal: &Self, player: &Player| {
            deal.sharing.ledger.accounts[player.entry.account].floor as f64 - deal.claimants.all[player.claimant].held
        };
        let is_below = |deal: &Self, player: &Player| player.takes_free_slots() && lack(deal, player) > TOLERANCE;
        for place in self.begin_spin("floors", is_below) {
            if is_below(self, &self.players[place]) {
                self.play(place, Purpose::Floor, lack(self, &self.players[place]));
            }
        }
    }

    /// In the first spin everybody has a turn, which shows who has any job that fits.
    fn fill_parts(&mut self) {
        let limit = |deal: &Self, player: &Player| deal.claimants.limit(player.claimant);
        for is_first in std::iter::once(true).chain(std::iter::repeat(false)) {
            let takers = self.takers();
            self.divide_free_weight();
            let is_due = |deal: &Self, player: &Player| match player.appetite {
                Appetite::Sated => false,
                _ if is_first => true,
                appetite => appetite == Appetite::Hungry && limit(deal, player) >= 1.0 - TOLERANCE,
            };
            let then_by_rank = is_first && self.sharing.settings.consider_preemption;
            for place in self.begin_spin("shares", is_due) {
                if is_due(self, &self.players[place]) {
                    self.play(place, Purpose::Share { then_by_rank }, limit(self, &self.players[place]));
                }
            }
            if self.takers() == takers || !self.has_slots() {
                break;
            }
        }
    }

    /// Each turn makes a match or takes a player out, so this ends; and only when nobody can have a free slot.
    fn round(&mut self) {
        self.begin_spin("rounding", |deal, player| player.takes_free_slots() && deal.has_slots());
        let mut is_outdated = true;
        while self.has_slots() {
            if is_outdated {
                self.divide_free_weight();
            }
            let neediest = self.claimants.neediest(&self.wanting(Player::takes_free_slots), self.supply.grain);
            let is_next = |player: &Player| Some(player.claimant) == neediest && player.takes_free_slots();
            match self.players.iter().position(is_next) {
                Some(place) => {
                    self.play(place, Purpose::Rounding, self.claimants.limit(self.players[place].claimant));
                    is_outdated = !self.players[place].takes_free_slots();
                }
                None if is_outdated => break,
                None => is_outdated = true,
            }
        }
    }

    fn preempt(&mut self) {
        self.divide_whole_pool();
        let lack = |deal: &Self, player: &Player| deal.claimants.all[player.claimant].lack();
        let is_due =
            |deal: &Self, player: &Player| player.appetite != Appetite::Sated && lack(deal, player) > TOLERANCE;
        for place in self.begin_spin("preemption by priority", is_due) {
            if is_due(self, &self.players[place]) {
                self.play(place, Purpose::Preemption, lack(self, &self.players[place]));
            }
        }
    }

    fn has_slots(&self) -> bool {
        self.sharing.market.slots_left() > 0
    }

    fn takers(&self) -> usize {
        self.players.iter().filter(|player| player.takes_free_slots()).count()
    }

    /// By claimant, whether it is a submitter with such a player.
    fn wanting(&self, wants: fn(&Player) -> bool) -> Vec<bool> {
        let mut wanting = vec![false; self.claimants.all.len()];
        self.players.iter().for_each(|player| wanting[player.claimant] |= wants(player));
        wanting
    }

    fn divide_free_weight(&mut self) {
        let wanting = self.wanting(Player::takes_free_slots);
        let is_wanting = |members: &&ClaimantId| self.claimants.all[**members].children.iter().any(|id| wanting[*id]);
        let instalment = match self.claimants.members.iter().filter(is_wanting).count() {
            0 => f64::MAX,
            groups => groups as f64 * self.sharing.settings.round_robin_rate,
        };
        self.claimants.divide(Pie::Free(self.supply.pie().min(instalment)), &wanting, self.sharing.ledger);
    }

    fn divide_whole_pool(&mut self) {
        let (pool, wanting) = (self.sharing.pool, self.wanting(|player| player.appetite != Appetite::Sated));
        let whole = if self.sharing.settings.groups.in_force() { pool.group_total } else { pool.weight };
        self.claimants.divide(Pie::Whole(whole.min(1e15)), &wanting, self.sharing.ledger);
    }

    /// Announces a spin, unless nobody takes part, and returns the places of its players.
    fn begin_spin(&mut self, purpose: &str, takes_part: impl Fn(&Self, &Player) -> bool) -> Vec<usize> {
        let places: Vec<_> = (0..self.players.len()).filter(|place| takes_part(self, &self.players[*place])).collect();
        if !places.is_empty() {
            self.spins += 1;
            self.sharing.statistics.spins += 1;
            let seats: Vec<_> = places.iter().map(|place| self.players[*place].entry.seat).collect();
            self.sharing.market.begin_spin(&seats);
            info!("Phase 4.{}:  Negotiating with schedds ...", self.spins);
            info!("Exact shares: {purpose}");
        }
        places
    }

    fn entitlement(&self, player: &Player, limit: f64) -> Entitlement {
        let (own, whole) = (&self.claimants.all[player.claimant], self.claimants.parent(player.claimant).due);
        Entitlement {
            seat: player.entry.seat,
            share: if whole > 0.0 { (own.due / whole).min(1.0) } else { 0.0 },
            whole,
            usage: own.held,
            limit,
            headroom: self.claimants.room(player.claimant).min(i32::MAX.into()),
            least_weight: 0.0,
            is_capped: self.claimants.group_of(player.claimant).is_some(),
            fair_room: Some(self.claimants.fair_room(player.claimant)),
            maximum: None,
        }
    }

    /// A group never preempts for a fraction: that could only put it as far above its part as its victim was.
    fn maximum(&self, player: &Player, purpose: Purpose) -> Maximum {
        let room = |id: ClaimantId| match purpose {
            Purpose::Preemption if id != player.claimant => self.claimants.room(id).min(self.claimants.all[id].lack()),
            _ => self.claimants.room(id),
        };
        self.claimants.maximum(player.claimant, room, self.sharing.ledger)
    }

    /// Gives a player a turn, if it has the time and the room for one.
    fn play(&mut self, place: usize, purpose: Purpose, limit: f64) {
        let player = self.players[place];
        let (submitter, maximum) = (player.entry.seat.submitter, self.maximum(&player, purpose));
        let terms = Terms::new(purpose, limit, maximum);
        let may_preempt = matches!(purpose, Purpose::Preemption | Purpose::Share { then_by_rank: true });
        let room = if may_preempt { maximum.room_within_group } else { maximum.room };
        self.players[place].appetite = if self.supply.is_out[submitter] || !self.call(&player, &terms) {
            self.supply.is_out[submitter] = true;
            Appetite::Sated
        } else if room <= TOLERANCE {
            info!("  Exact shares: skipped, as its ceiling or a strict quota is reached");
            Appetite::Barred
        } else {
            self.negotiate(&player, terms)
        };
    }

    fn call(&mut self, player: &Player, terms: &Terms) -> bool {
        let entitlement = Entitlement { maximum: Some(terms.maximum), ..self.entitlement(player, terms.limit) };
        let has_time = self.sharing.call(entitlement);
        if has_time {
            let [due, held, limit] =
                [entitlement.share * entitlement.whole, entitlement.usage, terms.limit].map(General);
            info!("  Exact shares: due {due}, holds {held}, may add {limit}");
        }
        has_time
    }

    fn negotiate(&mut self, player: &Player, mut terms: Terms) -> Appetite {
        let (submitter, mut purse) = (player.entry.seat.submitter, terms.purse());
        let group = self.claimants.group_of(player.claimant);
        let end = self.sharing.give_turn(&player.entry, group, &mut purse, Rule::Exact(&mut terms));
        terms.gains.iter().for_each(|gain| self.claimants.gain(player.claimant, gain.cost, gain.victim));
        self.supply.take(submitter, &terms.gains);
        self.supply.is_out[submitter] |= end == TurnEnd::Failed;
        let ran_out = end == TurnEnd::OutOfRequests && !purse.met_limit && !terms.is_spent(false);
        match terms.purpose {
            _ if ran_out || self.supply.is_out[submitter] => Appetite::Sated,
            Purpose::Preemption => Appetite::Barred,
            Purpose::Rounding if terms.gains.is_empty() => Appetite::Barred,
            Purpose::Share { .. } if terms.gains.is_empty() && terms.limit >= 1.0 - TOLERANCE => Appetite::Short,
            _ => player.appetite,
        }
    }
}
