//! From parts to turns: floors, then what fits in each part, then rounding, then preemption by priority.

use tracing::info;

use super::remaining::Remaining;
use super::tree::{NodeId, Pie, Role, ShareTree};
use super::turn::{ExactTurn, Purpose};
use super::{MOST_WEIGHT, TOLERANCE};
use crate::fairshare::accounts::PublishedShare;
use crate::fairshare::matchmaker::{Entitlement, Stop};
use crate::fairshare::number::General;
use crate::fairshare::sharing::{Entry, Sharing, TakenTurn};
use crate::pool::{IdVec, Maximum, TurnLimits, id_type};

id_type! {
    /// A participant, in the order of their turns.
    ParticipantId
}

/// What a further turn could do for a submitter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Need {
    /// It may have jobs for free slots.
    FreeSlots,
    /// The same, but its part has proved too small for its next job, which only rounding can mend.
    Rounding,
    /// It can have no more free slots, but may preempt.
    Preemption,
    /// It has no job that any share would help.
    Nothing,
}

/// An [`Entry`], with its node in the tree.
#[derive(Debug, Clone, Copy)]
struct Participant {
    entry: Entry,
    node: NodeId,
    need: Need,
}

impl Participant {
    fn takes_free_slots(&self) -> bool {
        matches!(self.need, Need::FreeSlots | Need::Rounding)
    }

    fn takes_anything(&self) -> bool {
        self.need != Need::Nothing
    }
}

/// The serving of one tree.
pub struct Spins<'a, 'b> {
    sharing: &'a mut Sharing<'b>,
    remaining: &'a mut Remaining,
    tree: ShareTree,
    participants: IdVec<ParticipantId, Participant>,
    count: u64,
}

impl<'a, 'b> Spins<'a, 'b> {
    pub fn new(
        sharing: &'a mut Sharing<'b>,
        remaining: &'a mut Remaining,
        mut tree: ShareTree,
        entries: &[Entry],
    ) -> Self {
        let participant = |entry: &Entry| Participant {
            entry: *entry,
            node: tree.node_for(entry.account, sharing.accounts),
            need: if remaining.is_finished[entry.queue.submitter] { Need::Nothing } else { Need::FreeSlots },
        };
        let participants = entries.iter().map(participant).collect();
        Self { sharing, remaining, tree, participants, count: 0 }
    }

    /// Returns the tree as the spins leave it.
    pub fn run(mut self) -> ShareTree {
        self.sharing.statistics.pies += 1;
        self.publish_shares();
        self.fill_floors();
        self.fill_parts();
        if !self.sharing.matchmaker.is_provisional() {
            self.round_up();
            if self.sharing.settings.consider_preemption && self.has_slots() {
                self.preempt();
            }
        }
        for held_back in self.participants.iter().filter(|participant| participant.takes_anything()) {
            self.sharing.note_limited(&held_back.entry);
        }
        self.tree
    }

    /// For `condor_userprio`: each submitter's part of the whole pool, given who has idle jobs.
    fn publish_shares(&mut self) {
        self.divide_whole_pool();
        for participant in &self.participants {
            let fraction = self.fraction(participant.node);
            let weight = fraction * self.tree.parent(participant.node).due;
            self.sharing.accounts[participant.entry.account].share = Some(PublishedShare { fraction, weight });
        }
    }

    fn fill_floors(&mut self) {
        self.spin("floors", Purpose::Floor, |spins, participant| {
            let floor = spins.sharing.accounts[participant.entry.account].floor as f64;
            let lack = floor - spins.tree.nodes[participant.node].held;
            (participant.takes_free_slots() && lack > TOLERANCE).then_some(lack)
        });
    }

    /// In the first spin everybody has a turn, which shows who has any job that fits.
    fn fill_parts(&mut self) {
        let mut is_first = true;
        loop {
            let takers = self.takers_of_free_slots();
            self.divide_free_weight();
            let then_by_rank = is_first && self.sharing.settings.consider_preemption;
            self.spin("shares", Purpose::Share { then_by_rank }, |spins, participant| {
                let limit = spins.tree.limit(participant.node);
                let has_room = participant.need == Need::FreeSlots && limit >= 1.0 - TOLERANCE;
                (has_room || is_first && participant.takes_anything()).then_some(limit)
            });
            if self.takers_of_free_slots() == takers || !self.has_slots() {
                break;
            }
            is_first = false;
        }
    }

    /// Hands out the free slots that fit in nobody's part, to the neediest first, until nobody can have one.
    ///
    /// Each turn makes a match or takes a participant out, so the loop ends.
    fn round_up(&mut self) {
        self.begin_spin("rounding", |spins, participant| participant.takes_free_slots() && spins.has_slots());
        let mut is_outdated = true;
        while self.has_slots() {
            if is_outdated {
                self.divide_free_weight();
            }
            let neediest = self.tree.neediest(&self.wanting(Participant::takes_free_slots), self.remaining.least_cost);
            match self.participants.position(|each| Some(each.node) == neediest && each.takes_free_slots()) {
                Some(next) => {
                    self.serve(next, ExactTurn::new(Purpose::Rounding, self.tree.limit(self.participants[next].node)));
                    is_outdated = !self.participants[next].takes_free_slots();
                }
                None if is_outdated => break,
                None => is_outdated = true,
            }
        }
    }

    fn preempt(&mut self) {
        self.divide_whole_pool();
        self.spin("preemption by priority", Purpose::Preemption, |spins, participant| {
            let lack = spins.tree.nodes[participant.node].lack();
            (participant.takes_anything() && lack > TOLERANCE).then_some(lack)
        });
    }

    /// Gives a turn to each participant for whom `limit` gives one, both now and when it comes up.
    fn spin(&mut self, title: &str, purpose: Purpose, limit: impl Fn(&Self, &Participant) -> Option<f64>) {
        for id in self.begin_spin(title, |spins, participant| limit(spins, participant).is_some()) {
            if let Some(limit) = limit(self, &self.participants[id]) {
                self.serve(id, ExactTurn::new(purpose, limit));
            }
        }
    }

    /// Announces a spin, unless nobody takes part, and returns those who do.
    fn begin_spin(&mut self, title: &str, takes_part: impl Fn(&Self, &Participant) -> bool) -> Vec<ParticipantId> {
        let ids: Vec<_> = self.participants.keys().filter(|id| takes_part(self, &self.participants[*id])).collect();
        if !ids.is_empty() {
            self.count += 1;
            self.sharing.statistics.spins += 1;
            let queues: Vec<_> = ids.iter().map(|id| self.participants[*id].entry.queue).collect();
            self.sharing.matchmaker.begin_spin(&queues);
            info!("Phase 4.{}:  Negotiating with schedds ...", self.count);
            info!("Exact shares: {title}");
        }
        ids
    }

    fn has_slots(&self) -> bool {
        self.sharing.matchmaker.slots_left() > 0
    }

    fn takers_of_free_slots(&self) -> usize {
        self.participants.iter().filter(|participant| participant.takes_free_slots()).count()
    }

    /// For each node, whether it is a submitter with such a participant.
    fn wanting(&self, wants: fn(&Participant) -> bool) -> IdVec<NodeId, bool> {
        let mut wanting: IdVec<NodeId, bool> = self.tree.nodes.iter().map(|_| false).collect();
        for participant in &self.participants {
            wanting[participant.node] |= wants(participant);
        }
        wanting
    }

    fn divide_free_weight(&mut self) {
        let wanting = self.wanting(Participant::takes_free_slots);
        let is_wanting = |members: &&NodeId| self.tree.nodes[**members].children.iter().any(|id| wanting[*id]);
        let groups = self.tree.members.iter().filter(is_wanting).count();
        let mut pie = self.remaining.pie();
        if groups > 0 {
            pie = pie.min(groups as f64 * self.sharing.settings.round_robin_rate);
        }
        self.tree.divide(Pie::Free(pie), &wanting, self.sharing.accounts);
    }

    fn divide_whole_pool(&mut self) {
        let pool = self.sharing.pool;
        let whole = if self.sharing.settings.groups.in_force() { pool.group_total } else { pool.weight };
        let wanting = self.wanting(Participant::takes_anything);
        self.tree.divide(Pie::Whole(whole.min(MOST_WEIGHT)), &wanting, self.sharing.accounts);
    }

    /// A node's part of its parent's part.
    fn fraction(&self, node: NodeId) -> f64 {
        let whole = self.tree.parent(node).due;
        if whole > 0.0 { (self.tree.nodes[node].due / whole).min(1.0) } else { 0.0 }
    }

    fn entitlement(&self, participant: &Participant, limit: f64, limits: TurnLimits) -> Entitlement {
        let node = participant.node;
        Entitlement {
            queue: participant.entry.queue,
            subpool: self.sharing.accounts.subpool,
            share: self.fraction(node),
            whole: self.tree.parent(node).due,
            usage: self.tree.nodes[node].held,
            limit,
            headroom: self.tree.room(node),
            least_weight: 0.0,
            below_share: self.tree.below_share(node),
            // The limit is only a part of what is free now, and would be greater if more were.
            most_for_free_slots: f64::INFINITY,
            capped_group: self.tree.group_of(node),
            limits,
        }
    }

    /// A group never preempts for a fraction: that could only put it as far above its part as its victim was.
    fn maximum(&self, submitter: NodeId, purpose: Purpose) -> Maximum {
        let room = |id: NodeId| match purpose {
            Purpose::Preemption if id != submitter => self.tree.room(id).min(self.tree.nodes[id].lack()),
            _ => self.tree.room(id),
        };
        self.tree.maximum(submitter, room, self.sharing.accounts)
    }

    /// Gives a participant a turn, if it has the time and the room for one.
    fn serve(&mut self, id: ParticipantId, turn: ExactTurn) {
        let participant = self.participants[id];
        let submitter = participant.entry.queue.submitter;
        let maximum = self.maximum(participant.node, turn.purpose);
        let may_preempt = matches!(turn.purpose, Purpose::Preemption | Purpose::Share { then_by_rank: true });
        let room = if may_preempt { maximum.room_within_group } else { maximum.room };
        let entitlement = self.entitlement(&participant, turn.limit, turn.limits(maximum));
        if self.remaining.is_finished[submitter] || !self.sharing.begin_turn(&entitlement) {
            self.remaining.is_finished[submitter] = true;
            self.participants[id].need = Need::Nothing;
            return;
        }
        let [due, held, limit] = [entitlement.share * entitlement.whole, entitlement.usage, turn.limit].map(General);
        info!("  Exact shares: due {due}, holds {held}, may add {limit}");
        self.participants[id].need = if room <= TOLERANCE {
            info!("  Exact shares: skipped, as its ceiling or a strict quota is reached");
            let stop = self.reached_bound(&participant, &entitlement);
            self.sharing.skip_turn(&entitlement, stop);
            Need::Preemption
        } else {
            self.negotiate(&participant, &entitlement, turn)
        };
    }

    /// The ceiling or the nearest strict quota that leaves no room; or else it is a group's part that leaves none.
    fn reached_bound(&self, participant: &Participant, entitlement: &Entitlement) -> Stop {
        let full = self.tree.lineage(participant.node).find(|id| self.tree.room(*id) <= TOLERANCE);
        match full.map(|id| &self.tree.nodes[id]) {
            Some(node) if let Role::Subtree(group) = node.role => {
                Stop::GroupQuota { group, cap: node.cap, usage: node.held }
            }
            Some(_) => self.sharing.accounts.ceiling_stop(participant.entry.account),
            None => Stop::Share { usage: entitlement.usage },
        }
    }

    /// Gives the turn, and tells what the participant needs afterwards.
    fn negotiate(&mut self, participant: &Participant, entitlement: &Entitlement, mut turn: ExactTurn) -> Need {
        let submitter = participant.entry.queue.submitter;
        let TakenTurn { stop, progress } = self.sharing.give_turn(&participant.entry, entitlement, &mut turn);
        for made in &turn.matches {
            self.tree.add_match(participant.node, made.cost, made.victim);
        }
        self.remaining.take(submitter, &turn.matches);
        self.remaining.is_finished[submitter] |= stop == Stop::ScheddFailed;
        let ran_out = stop == Stop::OutOfRequests && !progress.met_limit && !turn.is_used_up(&progress);
        if ran_out && !self.sharing.matchmaker.withholds(participant.entry.queue)
            || self.remaining.is_finished[submitter]
        {
            return Need::Nothing;
        }
        let got_nothing = turn.matches.is_empty();
        match turn.purpose {
            Purpose::Preemption => Need::Preemption,
            Purpose::Rounding if got_nothing => Need::Preemption,
            Purpose::Share { .. } if got_nothing && turn.limit >= 1.0 - TOLERANCE => Need::Rounding,
            Purpose::Floor | Purpose::Share { .. } | Purpose::Rounding => participant.need,
        }
    }
}
