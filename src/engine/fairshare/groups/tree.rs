//! The configured groups, and which of them a name belongs to.

use foldhash::HashMap;

use crate::pool::{GroupId, IdVec};

/// The name of the root group, which holds everybody who is in no other.
pub const ROOT: &str = "<none>";

/// How alike two names must be, from 0 to 1, for one to be suggested for the other.
const LEAST_SIMILARITY: f64 = 0.85;

/// A configured quota.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Quota {
    /// `GROUP_QUOTA_<group>`: so much weight.
    Static(f64),
    /// `GROUP_QUOTA_DYNAMIC_<group>`: a fraction of what static quotas leave of the parent's.
    Dynamic(f64),
}

impl Quota {
    /// The number as configured.
    pub fn configured(self) -> f64 {
        let (Self::Static(number) | Self::Dynamic(number)) = self;
        number
    }
}

/// One group's knobs.
#[derive(Debug, Clone, PartialEq)]
pub struct GroupSettings {
    /// The dotted path, spelt as in `GROUP_NAMES`.
    pub name: String,
    /// Its quota.
    pub quota: Quota,
    /// `GROUP_ACCEPT_SURPLUS_<group>`.
    pub accept_surplus: bool,
    /// `GROUP_AUTOREGROUP_<group>`. The root has it if any group has.
    pub autoregroup: bool,
    /// `GROUP_PRIO_FACTOR_<group>`, unless that is 0.
    pub priority_factor: Option<f64>,
}

/// Why a name in `GROUP_NAMES` makes no group.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum IgnoredGroup {
    /// It is [`ROOT`].
    #[error("{ROOT} is reserved for the root group, and is ignored")]
    Reserved,
    /// It repeats another, perhaps in another case.
    #[error("{0} is listed twice, and the repeat is ignored")]
    Repeated(String),
    /// Its parent is not listed.
    #[error("{name} is ignored, because its parent {parent} is not a group; its submitters go to the nearest ancestor")]
    Orphan {
        /// The group.
        name: String,
        /// The missing parent.
        parent: String,
    },
}

#[derive(Debug, Clone)]
struct Node {
    settings: GroupSettings,
    parent: Option<GroupId>,
    children: Vec<GroupId>,
}

/// The groups, root first, in breadth-first order with siblings by name.
#[derive(Debug, Clone)]
pub struct GroupTree {
    nodes: IdVec<GroupId, Node>,
    by_lower_name: HashMap<String, GroupId>,
    surplus_in_use: bool,
}

impl Default for GroupTree {
    fn default() -> Self {
        Self::new(Vec::new(), false, false).0
    }
}

impl GroupTree {
    /// Arranges groups. The flags are `GROUP_ACCEPT_SURPLUS` and `GROUP_AUTOREGROUP`, which have an effect even if
    /// every group overrides them.
    pub fn new(mut groups: Vec<GroupSettings>, accept_surplus: bool, autoregroup: bool) -> (Self, Vec<IgnoredGroup>) {
        let quota = Quota::Dynamic(0.0);
        let settings =
            GroupSettings { name: ROOT.to_owned(), quota, accept_surplus: true, autoregroup, priority_factor: None };
        let mut tree = Self {
            nodes: vec![Node { settings, parent: None, children: Vec::new() }].into(),
            by_lower_name: HashMap::default(),
            surplus_in_use: accept_surplus,
        };
        groups.sort_by_cached_key(|group| {
            let path: Vec<String> = group.name.split('.').map(str::to_ascii_lowercase).collect();
            (path.len(), path)
        });
        let ignored = groups.into_iter().filter_map(|group| tree.add(group).err()).collect();
        (tree, ignored)
    }

    fn add(&mut self, settings: GroupSettings) -> Result<(), IgnoredGroup> {
        if settings.name == ROOT {
            return Err(IgnoredGroup::Reserved);
        }
        if self.find(&settings.name).is_some() {
            return Err(IgnoredGroup::Repeated(settings.name));
        }
        let parent = match settings.name.rsplit_once('.') {
            None => GroupId::ROOT,
            Some((parent, _)) => self
                .find(parent)
                .ok_or_else(|| IgnoredGroup::Orphan { name: settings.name.clone(), parent: parent.to_owned() })?,
        };
        let id = self.nodes.next_key();
        self.surplus_in_use |= settings.accept_surplus;
        self.nodes[GroupId::ROOT].settings.autoregroup |= settings.autoregroup;
        self.nodes[parent].children.push(id);
        self.by_lower_name.insert(settings.name.to_ascii_lowercase(), id);
        self.nodes.push(Node { settings, parent: Some(parent), children: Vec::new() });
        Ok(())
    }

    fn find(&self, name: &str) -> Option<GroupId> {
        self.by_lower_name.get(&name.to_ascii_lowercase()).copied()
    }

    /// The group with this name, which may be the root's.
    pub fn named(&self, name: &str) -> Option<GroupId> {
        if name == ROOT { Some(GroupId::ROOT) } else { self.find(name) }
    }

    /// The group that an unlisted name was probably meant for, other than that in which its jobs are `counted`.
    pub fn similar_to(&self, name: &str, counted: GroupId) -> Option<&str> {
        let wanted = name.to_ascii_lowercase();
        let similarity = |listed: &str| {
            let listed = listed.to_ascii_lowercase();
            // Only as many of the last parts count as `name` has, so `physics` is nearer to `phys` than to `phys.cms`.
            let start = listed.rmatch_indices('.').nth(wanted.matches('.').count()).map_or(0, |(dot, _)| dot + 1);
            strsim::jaro_winkler(&wanted, &listed[start..])
        };
        let others =
            self.ids().filter(|id| ![GroupId::ROOT, counted].contains(id)).map(|id| self.get(id).name.as_str());
        others.max_by(|a, b| similarity(a).total_cmp(&similarity(b))).filter(|it| similarity(it) >= LEAST_SIMILARITY)
    }

    /// Whether there is any group besides the root.
    pub fn in_force(&self) -> bool {
        self.nodes.len() > 1
    }

    /// The groups in order of their ids.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &GroupSettings> {
        self.nodes.iter().map(|node| &node.settings)
    }

    /// The ids, in order.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = GroupId> + Clone + use<> {
        (0..self.nodes.len()).map(GroupId::from)
    }

    /// The ids, each group before its descendants and they before its next sibling.
    pub fn depth_first(&self) -> Vec<GroupId> {
        let mut order = Vec::new();
        let mut waiting = vec![GroupId::ROOT];
        while let Some(group) = waiting.pop() {
            order.push(group);
            waiting.extend(self.children(group).iter().rev());
        }
        order
    }

    /// A group's knobs.
    pub fn get(&self, group: GroupId) -> &GroupSettings {
        &self.nodes[group].settings
    }

    /// Replaces a group's quota.
    pub(crate) fn set_quota(&mut self, group: GroupId, quota: Quota) {
        self.nodes[group].settings.quota = quota;
    }

    /// A group's parent; the root has none.
    pub fn parent(&self, group: GroupId) -> Option<GroupId> {
        self.nodes[group].parent
    }

    /// The groups above one, nearest first, and last the root.
    pub(crate) fn ancestors(&self, group: GroupId) -> impl Iterator<Item = GroupId> {
        std::iter::successors(self.parent(group), |&above| self.parent(above))
    }

    /// A group's children.
    pub fn children(&self, group: GroupId) -> &[GroupId] {
        &self.nodes[group].children
    }

    /// The deepest group on the path of `group.user@domain`. A group's name gives that group.
    pub fn group_of(&self, name: &str) -> GroupId {
        if !self.in_force() {
            return GroupId::ROOT;
        }
        let found = match name.rsplit_once('@') {
            Some((user, _)) => user.rmatch_indices('.').find_map(|(dot, _)| self.find(&user[..dot])),
            None => self.find(name),
        };
        found.unwrap_or(GroupId::ROOT)
    }

    /// A group and its ancestors, without the root unless it is the group.
    pub(in crate::fairshare) fn lineage_below_root(&self, group: GroupId) -> impl Iterator<Item = GroupId> {
        std::iter::successors(Some(group), |&group| self.parent(group).filter(|&parent| parent != GroupId::ROOT))
    }

    /// Whether any group has `GROUP_AUTOREGROUP`.
    pub(crate) fn autoregroup(&self) -> bool {
        self.get(GroupId::ROOT).autoregroup
    }

    pub(super) fn surplus_in_use(&self) -> bool {
        self.surplus_in_use
    }
}
