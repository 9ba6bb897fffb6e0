//! Stock's own figures for a cycle, against ours.
//!
//! In a busy pool no look shows just what stock saw. But stock tells what it started from: its log has the pool's weight
//! and each group's usage and demand, and its accounting ads have the priorities. Our arithmetic is run on those.

mod accounts;
mod groups;
mod inputs;
mod limits;
mod users;

use foldhash::HashMap;
use serde::Serialize;

pub(super) use self::accounts::StockAccounts;
use super::compare::Evidence;
use engine::cycle::Record;

/// A doubtful figure is a disagreement once it has been so in this many cycles in a row.
const LASTING: usize = 3;
/// The log has six digits, and the figures that are worked out from it can be off by this fraction of the pool.
const LOG_PRECISION: f64 = 1e-5;
const NO_ADS: &str = "stock's accounting ads for this cycle could not be read";

/// What a figure measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FigureKind {
    /// The slot weight that is shared.
    PoolWeight,
    /// A group's quota, and whether it takes surplus or regroups.
    GroupQuota,
    /// What a group's submitters run and ask for.
    GroupDemand,
    /// What a group may hold in one pass.
    GroupLimit,
    /// The order of the groups in an allocation round.
    GroupOrder,
    /// A submitter's share in a first spin.
    UserShare,
    /// A submitter's real priority.
    UserPriority,
}

/// What came of holding a figure against ours.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FigureClass {
    /// They are the same.
    Verified,
    /// Too little is known to tell.
    Unverified,
    /// They differ.
    Disagreement,
}

/// One of stock's figures beside ours.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Figure {
    /// What came of it.
    pub class: FigureClass,
    /// What it measures.
    pub kind: FigureKind,
    /// The group or submitter; empty for the pool.
    pub name: String,
    /// Stock's number, if it has one.
    pub stock: Option<f64>,
    /// Ours, if it can be worked out.
    pub ours: Option<f64>,
    /// Why it is not verified, or how it differs.
    pub reason: String,
    /// It differs, but an event between two looks, such as a `condor_userprio -setprio`, could explain that once.
    #[serde(skip)]
    is_doubtful: bool,
}

impl Figure {
    fn new(kind: FigureKind, name: &str, stock: Option<f64>, ours: Option<f64>) -> Self {
        let class = FigureClass::Verified;
        Self { class, kind, name: name.to_owned(), stock, ours, reason: String::new(), is_doubtful: false }
    }

    fn unverified(self, reason: impl Into<String>) -> Self {
        Self { class: FigureClass::Unverified, reason: reason.into(), ..self }
    }

    fn doubtful(self, reason: impl Into<String>) -> Self {
        Self { is_doubtful: true, ..self.unverified(reason) }
    }

    fn disagreement(self, reason: impl Into<String>) -> Self {
        Self { class: FigureClass::Disagreement, reason: reason.into(), ..self }
    }
}

/// All of a cycle's figures. `record` is our cycle on the look from before it.
pub(super) fn check(evidence: &Evidence<'_>, record: &Record) -> Vec<Figure> {
    let mut figures = Vec::from_iter(inputs::pool_weight(evidence, record));
    figures.extend(groups::check(evidence, record));
    figures.extend(users::shares(evidence, record.accounts.settings()));
    figures.extend(users::priorities(evidence, record.accounts.settings()));
    figures
}

/// For how many cycles in a row each figure has been doubtful.
#[derive(Default)]
pub(super) struct Doubts(HashMap<(FigureKind, String), usize>);

impl Doubts {
    /// Takes in the next cycle's figures, makes disagreements of the doubts that last, and puts the worst first.
    pub fn settle(&mut self, figures: &mut [Figure]) {
        let earlier = std::mem::take(&mut self.0);
        for figure in figures.iter_mut().filter(|figure| figure.is_doubtful) {
            let key = (figure.kind, figure.name.clone());
            let cycles = earlier.get(&key).map_or(1, |cycles| cycles + 1);
            self.0.insert(key, cycles);
            if cycles >= LASTING {
                figure.class = FigureClass::Disagreement;
                figure.reason += &format!(", in {cycles} cycles in a row");
            }
        }
        figures.sort_by_key(|figure| std::cmp::Reverse(figure.class));
    }
}
