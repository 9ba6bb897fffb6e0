//! The sums of some reports.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Class, FigureClass, FigureKind, Report};

/// The sums of some reports.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(tag = "type", rename = "summary")]
pub struct Summary {
    /// Cycles compared.
    pub cycles: usize,
    /// Cycles not compared.
    pub skipped: usize,
    /// Stock's matches in the compared ones.
    pub stock_matches: usize,
    /// Ours.
    pub our_matches: usize,
    /// Those that both made.
    pub agreed: usize,
    /// Differences of [`Class::Tie`].
    pub ties: usize,
    /// Differences of [`Class::Cache`].
    pub cache: usize,
    /// Differences of [`Class::Moved`].
    pub moved: usize,
    /// Differences of [`Class::CutShort`].
    pub cut_short: usize,
    /// Differences of [`Class::Disagreement`], and figures of [`FigureClass::Disagreement`].
    pub disagreements: usize,
    /// Figures of [`FigureClass::Verified`].
    pub verified: usize,
    /// Figures of [`FigureClass::Unverified`].
    pub unverified: usize,
    /// The figures, for each kind that the cycles had.
    pub figures: BTreeMap<FigureKind, FigureCounts>,
    /// The time that our negotiating took.
    pub our_seconds: f64,
}

/// The figures of one kind, by class.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct FigureCounts {
    /// The same as ours.
    pub verified: usize,
    /// Not known to be.
    pub unverified: usize,
    /// Not the same.
    pub disagreements: usize,
    /// Why the latest of the unverified ones is so.
    #[serde(skip)]
    pub last_reason: String,
}

impl Summary {
    /// Counts a report in.
    pub fn add(&mut self, report: &Report) {
        let Report::Cycle(cycle) = report else {
            self.skipped += 1;
            return;
        };
        self.cycles += 1;
        self.stock_matches += cycle.stock_matches;
        self.our_matches += cycle.matches.len();
        self.agreed += cycle.agreed;
        self.our_seconds += cycle.our_seconds;
        for difference in &cycle.differences {
            *match difference.class {
                Class::Tie => &mut self.ties,
                Class::Cache => &mut self.cache,
                Class::Moved => &mut self.moved,
                Class::CutShort => &mut self.cut_short,
                Class::Disagreement => &mut self.disagreements,
            } += 1;
        }
        for figure in &cycle.figures {
            let counts = self.figures.entry(figure.kind).or_default();
            match figure.class {
                FigureClass::Verified => {
                    self.verified += 1;
                    counts.verified += 1;
                }
                FigureClass::Unverified => {
                    self.unverified += 1;
                    counts.unverified += 1;
                    counts.last_reason.clone_from(&figure.reason);
                }
                FigureClass::Disagreement => {
                    self.disagreements += 1;
                    counts.disagreements += 1;
                }
            }
        }
    }

    /// Whether there was something to verify, and none of it could be.
    pub fn has_verified_nothing(&self) -> bool {
        self.cycles == 0 && self.skipped > 0 || self.verified == 0 && self.unverified > 0
    }
}
