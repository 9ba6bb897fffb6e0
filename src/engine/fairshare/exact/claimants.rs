//! Groups and submitters as one tree, and what each of them holds and is due.

use foldhash::HashMap;

use super::TOLERANCE;
use super::level::{self, Claim};
use crate::fairshare::groups::GroupId;
use crate::fairshare::ledger::{AccountId, Ledger};

/// A claimant's place in [`Claimants`].
pub type ClaimantId = usize;

/// Who a claimant is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A group with its descendants.
    Subtree(GroupId),
    /// A group's own submitters; or, as the root, all who share without regard to groups.
    Members(Option<GroupId>),
    /// One name, on however many schedds.
    Submitter(AccountId),
}

/// One who is due a part of its parent's part.
#[derive(Debug, Clone)]
pub struct Claimant {
    pub role: Role,
    pub parent: Option<ClaimantId>,
    pub children: Vec<ClaimantId>,
    /// Its claim against its siblings': a quota, or the inverse of a priority.
    pub weight: f64,
    /// Its ceiling, or its quota if it accepts no surplus; else infinite.
    pub cap: f64,
    /// Whether not even rounding or a slot's `Rank` may take it past its cap.
    pub is_strict: bool,
    /// What it holds or has been promised, this cycle's matches included.
    pub held: f64,
    /// What a group held and asked for at the start.
    pub demand: f64,
    /// What a group has held of late.
    pub average_usage: f64,
    /// Its part in the last division.
    pub due: f64,
    /// Its greatest part in any division of free weight.
    pub best_due: f64,
    /// Its part in the last division of the whole pool.
    fair_due: f64,
}

impl Claimant {
    fn new(role: Role, weight: f64) -> Self {
        let (parent, children, cap) = (None, Vec::new(), f64::INFINITY);
        let [held, demand, average_usage, due, best_due, fair_due] = [0.0; 6];
        Self {
            role,
            parent,
            children,
            weight,
            cap,
            is_strict: false,
            held,
            demand,
            average_usage,
            due,
            best_due,
            fair_due,
        }
    }

    /// How far it is below its part.
    pub fn lack(&self) -> f64 {
        (self.due - self.held).max(0.0)
    }
}

/// What a division hands out.
#[derive(Debug, Clone, Copy)]
pub enum Pie {
    /// So much free weight. Everybody keeps what they hold.
    Free(f64),
    /// The whole pool, as if nobody held anything.
    Whole(f64),
}

/// The tree. Parents come before their children.
#[derive(Debug)]
pub struct Claimants {
    pub all: Vec<Claimant>,
    /// By group, the claimant that stands for its own submitters. Empty if groups are not regarded.
    pub members: Vec<ClaimantId>,
    submitters: HashMap<AccountId, ClaimantId>,
}

impl Claimants {
    pub const ROOT: ClaimantId = 0;

    /// Submitters will be siblings, whatever their groups.
    pub fn flat() -> Self {
        Self { all: vec![Claimant::new(Role::Members(None), 1.0)], members: Vec::new(), submitters: HashMap::default() }
    }

    /// The groups, with the quotas that the ledger has for them. A subtree's place is its group's id.
    pub fn of_groups(ledger: &Ledger) -> Self {
        let mut claimants = Self { all: Vec::new(), members: Vec::new(), submitters: HashMap::default() };
        let tree = &ledger.settings.groups;
        for (group, status) in ledger.groups.iter().enumerate() {
            let mut subtree = Claimant::new(Role::Subtree(group), status.subtree_quota);
            if !tree.get(group).accept_surplus {
                (subtree.cap, subtree.is_strict) = (status.subtree_quota, ledger.settings.strict_quota);
            }
            claimants.add(tree.parent(group), subtree);
        }
        for (group, status) in ledger.groups.iter().enumerate() {
            let members = claimants.add(Some(group), Claimant::new(Role::Members(Some(group)), status.quota));
            claimants.members.push(members);
            claimants.for_lineage(members, |claimant| {
                claimant.held += ledger.weight(group) + ledger.accounts[group].promised;
                claimant.demand += status.demand;
                claimant.average_usage += status.average_usage;
            });
        }
        claimants
    }

    /// An account's claimant, added if need be.
    pub fn admit(&mut self, id: AccountId, ledger: &Ledger) -> ClaimantId {
        if let Some(known) = self.submitters.get(&id) {
            return *known;
        }
        let account = &ledger.accounts[id];
        let submitter = Claimant {
            cap: account.ceiling.map_or(f64::INFINITY, |ceiling| ceiling as f64),
            is_strict: account.ceiling.is_some(),
            held: account.usage.weight + account.promised,
            ..Claimant::new(Role::Submitter(id), account.priority.recip())
        };
        let parent = self.members.get(account.group).copied().unwrap_or_else(|| {
            self.all[Self::ROOT].held += submitter.held;
            Self::ROOT
        });
        let added = self.add(Some(parent), submitter);
        self.submitters.insert(id, added);
        added
    }

    fn add(&mut self, parent: Option<ClaimantId>, claimant: Claimant) -> ClaimantId {
        let id = self.all.len();
        self.all.push(Claimant { parent, ..claimant });
        parent.into_iter().for_each(|parent| self.all[parent].children.push(id));
        id
    }

    /// A claimant and its ancestors, the root last.
    pub fn lineage(&self, id: ClaimantId) -> impl Iterator<Item = ClaimantId> {
        std::iter::successors(Some(id), |id| self.all[*id].parent)
    }

    fn for_lineage(&mut self, id: ClaimantId, change: impl Fn(&mut Claimant)) {
        let mut next = Some(id);
        while let Some(id) = next {
            change(&mut self.all[id]);
            next = self.all[id].parent;
        }
    }

    /// The claimant's parent, or the root itself.
    pub fn parent(&self, id: ClaimantId) -> &Claimant {
        &self.all[self.all[id].parent.unwrap_or(Self::ROOT)]
    }

    /// Adds a match. The groups that hold the `victim` too gain nothing.
    pub fn gain(&mut self, id: ClaimantId, cost: f64, victim: Option<GroupId>) {
        let members = victim.and_then(|group| self.members.get(group));
        let losers: Vec<_> = members.into_iter().flat_map(|members| self.lineage(*members)).collect();
        let gainers: Vec<_> = self.lineage(id).take_while(|each| !losers.contains(each)).collect();
        gainers.into_iter().for_each(|each| self.all[each].held += cost);
    }

    /// The most that a claimant can add without taking itself or an ancestor past its part.
    pub fn limit(&self, id: ClaimantId) -> f64 {
        self.lineage(id).map(|each| self.all[each].lack()).fold(f64::INFINITY, f64::min)
    }

    /// The same for parts of the whole pool. It is negative for one that holds more.
    pub fn fair_room(&self, id: ClaimantId) -> f64 {
        let below_root = self.lineage(id).filter(|each| *each != Self::ROOT).map(|each| &self.all[each]);
        below_root.map(|each| each.fair_due - each.held).fold(f64::INFINITY, f64::min)
    }

    /// Works out everybody's part. Only the submitters that are `wanting` can be due more than they hold.
    pub fn divide(&mut self, pie: Pie, wanting: &[bool], ledger: &Ledger) {
        let mut claims = vec![Claim { weight: 0.0, least: 0.0, most: 0.0 }; self.all.len()];
        for id in (0..self.all.len()).rev() {
            claims[id] = self.claim(id, pie, wanting[id], &claims, ledger);
        }
        let total = match pie {
            Pie::Free(weight) => self.all[Self::ROOT].held + weight,
            Pie::Whole(weight) => weight,
        };
        self.all[Self::ROOT].due = total.min(claims[Self::ROOT].most);
        for id in 0..self.all.len() {
            let theirs: Vec<Claim> = self.all[id].children.iter().map(|child| claims[*child]).collect();
            let total = self.all[id].due - claims[id].least + theirs.iter().map(|claim| claim.least).sum::<f64>();
            let parts = match self.all[id].role {
                Role::Members(_) if ledger.settings.ignore_user_priorities => {
                    theirs.iter().map(|claim| claim.most.min(claim.least + total.max(0.0))).collect()
                }
                _ => level::divide(total, &theirs),
            };
            for (place, part) in parts.into_iter().enumerate() {
                let child = self.all[id].children[place];
                self.all[child].due = part;
            }
        }
        for claimant in &mut self.all {
            match pie {
                Pie::Free(_) => claimant.best_due = claimant.best_due.max(claimant.due),
                Pie::Whole(_) => claimant.fair_due = claimant.due,
            }
        }
    }

    /// `claims` has those of the children already.
    fn claim(&self, id: ClaimantId, pie: Pie, is_wanting: bool, claims: &[Claim], ledger: &Ledger) -> Claim {
        let Claimant { role, ref children, weight, cap, held, .. } = self.all[id];
        let below = |part: fn(&Claim) -> f64| children.iter().map(|child| part(&claims[*child])).sum::<f64>();
        let (least, most) = match (role, pie) {
            (Role::Submitter(account), _) => {
                let most = if is_wanting { cap } else { held };
                let floor = (ledger.accounts[account].floor as f64).min(most).max(0.0);
                (if matches!(pie, Pie::Free(_)) { held } else { floor }, most)
            }
            (_, Pie::Free(_)) => (held, cap.min(held + below(|claim| claim.most - claim.least))),
            (_, Pie::Whole(_)) => (below(|claim| claim.least), cap.min(below(|claim| claim.most))),
        };
        Claim { weight, least, most: most.max(least) }
    }

    /// The submitter that has the best claim to the next slot, which weighs about `grain`.
    ///
    /// From the root down, it is the one that lacks a whole slot; else the group that has had the least of its quota
    /// of late; else the one that lacks the most.
    pub fn neediest(&self, wanting: &[bool], grain: f64) -> Option<ClaimantId> {
        let mut is_open = wanting.to_vec();
        for (id, claimant) in self.all.iter().enumerate().rev() {
            is_open[id] &= claimant.lack() > TOLERANCE;
            if let Some(parent) = claimant.parent {
                is_open[parent] |= is_open[id];
            }
        }
        let need = |id: ClaimantId| {
            let Claimant { weight, average_usage, .. } = self.all[id];
            let lack = (self.all[id].lack() / TOLERANCE).round();
            let fullness = if weight > 0.0 { average_usage / weight } else { f64::MAX };
            (lack + 1.0 >= grain / TOLERANCE, -fullness, -average_usage, lack)
        };
        let best_child = |id: &ClaimantId| {
            let open = self.all[*id].children.iter().copied().filter(|child| is_open[*child]);
            open.reduce(|best, other| if need(other) > need(best) { other } else { best })
        };
        std::iter::successors(is_open[Self::ROOT].then_some(Self::ROOT), best_child).last()
    }

    /// The group against whose quota a submitter negotiates.
    pub fn group_of(&self, id: ClaimantId) -> Option<GroupId> {
        match self.parent(id).role {
            Role::Members(group) => group,
            _ => None,
        }
    }
}
