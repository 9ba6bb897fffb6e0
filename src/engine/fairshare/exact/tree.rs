//! Groups and submitters as one tree, and what each of them holds and is due.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::TOLERANCE;
use super::level::{self, Demand};
use crate::fairshare::accounts::{AccountId, Accounts};
use crate::pool::{GroupId, IdVec, id_type};

id_type! {
    /// A node of the [`ShareTree`].
    pub NodeId
}

const ROOT: NodeId = NodeId(0);

/// Whom a node stands for.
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
pub struct Node {
    pub role: Role,
    pub parent: Option<NodeId>,
    pub children: Vec<NodeId>,
    /// Its weight against its siblings': a quota, or the inverse of a priority.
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
    /// What a group holds in other subpools with shared accounts.
    held_elsewhere: f64,
    /// Its part in the last division.
    pub due: f64,
    /// Its greatest part in any division of free weight.
    pub best_due: f64,
    /// Its part in the last division of the whole pool.
    fair_due: f64,
}

impl Node {
    fn new(role: Role, weight: f64) -> Self {
        Self {
            role,
            parent: None,
            children: Vec::new(),
            weight,
            cap: f64::INFINITY,
            is_strict: false,
            held: 0.0,
            demand: 0.0,
            average_usage: 0.0,
            held_elsewhere: 0.0,
            due: 0.0,
            best_due: 0.0,
            fair_due: 0.0,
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

/// Of siblings, the greatest gets the next slot. Fields compare in this order.
#[derive(PartialEq, PartialOrd)]
struct Neediness {
    lacks_whole_slot: bool,
    /// Average usage as a fraction of the quota.
    fullness: Reverse<f64>,
    average_usage: Reverse<f64>,
    /// In units of [`TOLERANCE`], so that rounding errors tie.
    lack: f64,
    held_elsewhere: Reverse<f64>,
}

/// Parents come before their children.
#[derive(Debug, Default)]
pub struct ShareTree {
    pub nodes: IdVec<NodeId, Node>,
    /// The node that stands for each group's own submitters. Empty if groups are not regarded.
    pub members: IdVec<GroupId, NodeId>,
    submitters: HashMap<AccountId, NodeId>,
}

impl ShareTree {
    /// Submitters will be siblings, whatever their groups.
    pub fn without_groups() -> Self {
        let mut tree = Self::default();
        tree.add(None, Node::new(Role::Members(None), 1.0));
        tree
    }

    /// The groups, with the quotas that the accounts have for them.
    pub fn of_groups(accounts: &Accounts) -> Self {
        let mut tree = Self::default();
        let groups = &accounts.settings.groups;
        let mut subtrees: IdVec<GroupId, NodeId> = IdVec::new();
        for (group, status) in accounts.groups.iter_enumerated() {
            let mut subtree = Node::new(Role::Subtree(group), status.subtree_quota);
            if !groups.get(group).accept_surplus {
                subtree.cap = status.subtree_quota;
                subtree.is_strict = accounts.settings.strict_quota;
            }
            let parent = groups.parent(group).map(|parent| subtrees[parent]);
            subtrees.push(tree.add(parent, subtree));
        }
        for (group, status) in accounts.groups.iter_enumerated() {
            let members = tree.add(Some(subtrees[group]), Node::new(Role::Members(Some(group)), status.quota));
            tree.members.push(members);
            for id in Vec::from_iter(tree.lineage(members)) {
                let node = &mut tree.nodes[id];
                node.held += accounts[group.into()].held();
                node.demand += status.demand;
                node.average_usage += status.average_usage;
                node.held_elsewhere += accounts[group.into()].held_elsewhere;
            }
        }
        tree
    }

    /// An account's node, added if need be.
    pub fn node_for(&mut self, id: AccountId, accounts: &Accounts) -> NodeId {
        if let Some(known) = self.submitters.get(&id) {
            return *known;
        }
        let account = &accounts[id];
        let submitter = Node {
            cap: account.ceiling.map_or(f64::INFINITY, |ceiling| ceiling as f64),
            is_strict: account.ceiling.is_some(),
            held: account.held(),
            ..Node::new(Role::Submitter(id), account.priority.recip())
        };
        let parent = match self.members.get(account.group) {
            Some(members) => *members,
            None => {
                self.nodes[ROOT].held += submitter.held;
                ROOT
            }
        };
        let added = self.add(Some(parent), submitter);
        self.submitters.insert(id, added);
        added
    }

    fn add(&mut self, parent: Option<NodeId>, node: Node) -> NodeId {
        let id = self.nodes.push_and_get_key(Node { parent, ..node });
        if let Some(parent) = parent {
            self.nodes[parent].children.push(id);
        }
        id
    }

    /// A node and its ancestors, the root last.
    pub fn lineage(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(id), |id| self.nodes[*id].parent)
    }

    /// The node's parent, or the root itself.
    pub fn parent(&self, id: NodeId) -> &Node {
        &self.nodes[self.nodes[id].parent.unwrap_or(ROOT)]
    }

    /// Adds a match. The groups that hold the `victim` too gain nothing.
    pub fn add_match(&mut self, id: NodeId, cost: f64, victim: Option<GroupId>) {
        let members = victim.and_then(|group| self.members.get(group));
        let losers: Vec<_> = members.into_iter().flat_map(|members| self.lineage(*members)).collect();
        let gainers: Vec<_> = self.lineage(id).take_while(|each| !losers.contains(each)).collect();
        for gainer in gainers {
            self.nodes[gainer].held += cost;
        }
    }

    /// The most that a node can add without taking itself or an ancestor past its part.
    pub fn limit(&self, id: NodeId) -> f64 {
        self.lineage(id).map(|each| self.nodes[each].lack()).fold(f64::INFINITY, f64::min)
    }

    /// The same for parts of the whole pool. It is negative for one that holds more.
    pub fn below_share(&self, id: NodeId) -> f64 {
        let below_root = self.lineage(id).filter(|each| *each != ROOT).map(|each| &self.nodes[each]);
        below_root.map(|each| each.fair_due - each.held).fold(f64::INFINITY, f64::min)
    }

    /// Works out everybody's part. Only the submitters that are `wanting` can be due more than they hold.
    pub fn divide(&mut self, pie: Pie, wanting: &IdVec<NodeId, bool>, accounts: &Accounts) {
        let mut demands: IdVec<NodeId, Demand> =
            self.nodes.iter().map(|_| Demand { weight: 0.0, least: 0.0, most: 0.0 }).collect();
        for id in self.nodes.keys().rev() {
            demands[id] = self.demand(id, pie, wanting[id], &demands, accounts);
        }
        let total = match pie {
            Pie::Free(weight) => self.nodes[ROOT].held + weight,
            Pie::Whole(weight) => weight,
        };
        self.nodes[ROOT].due = total.min(demands[ROOT].most);
        for id in self.nodes.keys() {
            let node = &self.nodes[id];
            let theirs: Vec<Demand> = node.children.iter().map(|child| demands[*child]).collect();
            let total = node.due - demands[id].least + theirs.iter().map(|demand| demand.least).sum::<f64>();
            let parts = match node.role {
                Role::Members(_) if accounts.settings.ignore_user_priorities => {
                    theirs.iter().map(|demand| demand.most.min(demand.least + total.max(0.0))).collect()
                }
                _ => level::divide(total, &theirs),
            };
            for (child, part) in node.children.clone().into_iter().zip(parts) {
                self.nodes[child].due = part;
            }
        }
        for node in &mut self.nodes {
            match pie {
                Pie::Free(_) => node.best_due = node.best_due.max(node.due),
                Pie::Whole(_) => node.fair_due = node.due,
            }
        }
    }

    /// `demands` has those of the children already.
    fn demand(
        &self,
        id: NodeId,
        pie: Pie,
        is_wanting: bool,
        demands: &IdVec<NodeId, Demand>,
        accounts: &Accounts,
    ) -> Demand {
        let Node { role, ref children, weight, cap, held, .. } = self.nodes[id];
        let below = |part: fn(&Demand) -> f64| children.iter().map(|child| part(&demands[*child])).sum::<f64>();
        let most = match (role, pie) {
            (Role::Submitter(_), _) if is_wanting => cap,
            (Role::Submitter(_), _) => held,
            (_, Pie::Free(_)) => cap.min(held + below(|demand| demand.most - demand.least)),
            (_, Pie::Whole(_)) => cap.min(below(|demand| demand.most)),
        };
        let least = match (role, pie) {
            (_, Pie::Free(_)) => held,
            (Role::Submitter(account), Pie::Whole(_)) => (accounts[account].floor as f64).min(most).max(0.0),
            (_, Pie::Whole(_)) => below(|demand| demand.least),
        };
        Demand { weight, least, most: most.max(least) }
    }

    /// The submitter that should have the next slot, which weighs about `slot_weight`.
    ///
    /// From the root down, it is the one that lacks a whole slot; else the group that has had the least of its quota
    /// of late; else the one that lacks the most.
    pub fn neediest(&self, wanting: &IdVec<NodeId, bool>, slot_weight: f64) -> Option<NodeId> {
        let mut is_open = wanting.clone();
        for (id, node) in self.nodes.iter_enumerated().rev() {
            is_open[id] &= node.lack() > TOLERANCE;
            if let Some(parent) = node.parent {
                is_open[parent] |= is_open[id];
            }
        }
        let need = |id: NodeId| {
            let Node { weight, average_usage, held_elsewhere, .. } = self.nodes[id];
            let lack = (self.nodes[id].lack() / TOLERANCE).round();
            let fullness = if weight > 0.0 { average_usage / weight } else { f64::MAX };
            Neediness {
                lacks_whole_slot: lack + 1.0 >= slot_weight / TOLERANCE,
                fullness: Reverse(fullness),
                average_usage: Reverse(average_usage),
                lack,
                held_elsewhere: Reverse(held_elsewhere),
            }
        };
        let best_child = |id: &NodeId| {
            let open = self.nodes[*id].children.iter().copied().filter(|child| is_open[*child]);
            open.reduce(|best, other| if need(other) > need(best) { other } else { best })
        };
        std::iter::successors(is_open[ROOT].then_some(ROOT), best_child).last()
    }

    /// The group against whose quota a submitter negotiates.
    pub fn group_of(&self, id: NodeId) -> Option<GroupId> {
        match self.parent(id).role {
            Role::Members(group) => group,
            Role::Subtree(_) | Role::Submitter(_) => None,
        }
    }
}
