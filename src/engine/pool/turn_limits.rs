//! What a turn may spend, in slot weight. Fair share sets it, by either arithmetic, and matching obeys it.

use std::sync::Arc;

use serde::Serialize;

/// The limits on a submitter's next match.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TurnLimits {
    /// For the turn's matches with free slots.
    pub free: Limit,
    /// For all its matches, when the next one preempts by priority. Preemption by rank is not limited by the share.
    pub total: Limit,
    /// What the turn's matches with free slots have cost so far.
    pub spent_on_free: f64,
    /// What all its matches have cost so far.
    pub spent: f64,
    /// The share is used up, and only preemption by rank is left.
    pub rank_only: bool,
    /// Under exact shares a rejected request may come up again with wider limits. So a slot that is refused must not
    /// keep its dynamic slots promised, as it does in stock under `ALLOW_PSLOT_PREEMPTION`.
    pub is_retried: bool,
    /// What a ceiling or a strict quota leaves: under exact shares, and otherwise soon after another match under it.
    pub maximum: Option<Arc<Maximum>>,
}

/// A limit on what a turn's matches cost together.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// No match is allowed.
    Nothing,
    /// This much. As in stock, the turn's first match may be of any size, provided that this is above 0.
    AfterFirstMatch(f64),
    /// This much and no more.
    AtMost(f64),
    /// Any match is allowed.
    Unlimited,
}

/// What a ceiling and strict quotas left at the start of a turn.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Maximum {
    /// The most that the turn's matches may cost.
    pub room: f64,
    /// The group whose quota leaves only that much, unless it is the submitter's ceiling that does.
    pub group: Option<Arc<str>>,
    /// The room for a slot that is taken from another member of that group, whose usage does not rise by it.
    pub room_within_group: f64,
    /// A partitionable slot up to this weight is given whole, and its schedd may fill it. Of a heavier one the
    /// submitter gets only what its job asks for.
    pub whole_up_to: f64,
    /// As under exact shares. In stock's arithmetic no quota does.
    pub binds_preemption_by_rank: bool,
}

impl TurnLimits {
    /// What a submitter would have if there were no shares.
    pub const UNLIMITED: Self = Self::new(Limit::Unlimited, Limit::Unlimited);

    /// The limits of a turn that has spent nothing yet.
    pub const fn new(free: Limit, total: Limit) -> Self {
        Self { free, total, spent_on_free: 0.0, spent: 0.0, rank_only: false, is_retried: false, maximum: None }
    }

    /// Limits that refuse nothing. If these have a [`Maximum`], a partitionable slot still costs only the job's part.
    pub fn lifted(&self) -> Self {
        let no_maximum = Maximum { whole_up_to: 0.0, ..Maximum::of_submitter(f64::INFINITY) };
        Self { maximum: self.maximum.is_some().then(|| Arc::new(no_maximum)), ..Self::UNLIMITED }
    }

    /// Counts a match.
    pub fn spend(&mut self, cost: f64, was_free: bool) {
        self.spent += cost;
        if was_free {
            self.spent_on_free += cost;
        }
    }

    /// Whether a free slot of this cost is within the limit.
    pub fn allows_free(&self, cost: f64) -> bool {
        self.free.allows(self.spent_on_free, cost)
    }

    /// Whether a preemption by priority of this cost is within the limit.
    pub fn allows_preemption(&self, cost: f64) -> bool {
        self.total.allows(self.spent, cost)
    }
}

impl Limit {
    fn allows(self, spent: f64, cost: f64) -> bool {
        match self {
            Self::Nothing => false,
            Self::AfterFirstMatch(limit) => spent + cost <= limit || (spent <= 0.0 && limit > 0.0),
            Self::AtMost(limit) => spent + cost <= limit,
            Self::Unlimited => true,
        }
    }
}

impl Maximum {
    /// Where only the submitter's own ceiling counts, and leaves `room`.
    pub fn of_submitter(room: f64) -> Self {
        Self { room, group: None, room_within_group: room, whole_up_to: room, binds_preemption_by_rank: true }
    }

    /// Takes in that the quota of the next group up leaves `room`.
    pub(crate) fn narrow_to_group(&mut self, group: &Arc<str>, room: f64) {
        if room < self.room {
            self.group = Some(Arc::clone(group));
            self.room_within_group = self.room;
            self.room = room;
            self.whole_up_to = room;
        }
    }

    /// The room for a slot that is charged to `holder`, or to nobody.
    pub(crate) fn room_for(&self, holder: Option<&str>) -> f64 {
        match (&self.group, holder) {
            (Some(group), Some(holder)) if is_member(holder, group) => self.room_within_group,
            _ => self.room,
        }
    }
}

/// Whether a submitter's name begins with that of the group, as `physics.cms.ann@pool` does with `physics`.
fn is_member(name: &str, group: &str) -> bool {
    name.match_indices('.').any(|(dot, _)| name[..dot].eq_ignore_ascii_case(group))
}
