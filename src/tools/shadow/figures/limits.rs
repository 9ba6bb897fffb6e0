//! Follows stock's allocation rounds line by line, with our arithmetic.
//!
//! A limit can depend on what other groups hold by then. The log has no cost of a match, so that is known only before a
//! group's first match and after its last. In between it lies somewhere between the two.

use foldhash::HashMap;

use super::{Figure, FigureClass, FigureKind, LOG_PRECISION};
use crate::tools::shadow::compare::Evidence;
use crate::tools::shadow::logged_shares::{GroupPass, GroupRow, LoggedStep, Step};
use engine::cycle::Record;
use engine::fairshare::{GroupLimits, GroupSkip, Settings};
use engine::matching::Environment;
use engine::pool::{GroupId, IdVec};

const UNKNOWN_USAGE: &str = "stock does not tell what the groups held at that point";

/// What a group's own submitters held in the course of stock's cycle.
struct Usage {
    start: f64,
    /// Infinite if stock's ads could not be read.
    end: f64,
    /// The positions of its matches among the cycle's.
    matches: Vec<usize>,
}

impl Usage {
    /// The least that it held after so many of the cycle's `matches`.
    fn least(&self, matches: usize) -> f64 {
        let has_all = self.matches.last().is_some_and(|last| *last < matches);
        if has_all && self.end.is_finite() { self.end } else { self.start }
    }

    /// The most.
    fn most(&self, matches: usize) -> f64 {
        if self.matches.first().is_some_and(|first| *first < matches) { self.end } else { self.start }
    }
}

struct Follower<'a> {
    settings: &'a Settings,
    cx: &'a dyn classad::Context,
    ours: GroupLimits<'a>,
    usage: IdVec<GroupId, Usage>,
    tolerance: f64,
    /// Stock's inputs are all known to the last digit. With slot weights off they are not, since only stock knows whose
    /// turn it is for a left-over slot.
    is_exact: bool,
    round: i64,
    /// The groups that have negotiated in this pass.
    order: Vec<GroupId>,
    /// Why the rest of the cycle cannot be followed.
    lost: Option<&'static str>,
    figures: Vec<Figure>,
}

/// Each group's limit in each pass, and their order in each round.
pub(super) fn check(
    evidence: &Evidence<'_>,
    record: &Record,
    ours: GroupLimits<'_>,
    rows: &IdVec<GroupId, &GroupRow>,
    total: f64,
) -> Vec<Figure> {
    let settings = record.accounts.settings();
    let is_printed_whole = |number: f64| number.fract() == 0.0 && number < 1e6;
    let mut inputs = rows.iter().flat_map(|row| [row.usage, row.demand]).chain([total]);
    let mut follower = Follower {
        settings,
        cx: &Environment::new(record.start, &record.settings.expressions, None),
        ours,
        usage: usage(evidence, settings, rows),
        tolerance: LOG_PRECISION * total.max(1.0),
        is_exact: settings.use_slot_weights && inputs.all(is_printed_whole),
        round: 0,
        order: Vec::new(),
        lost: settings.exact_shares.then_some("NEGOTIATOR_EXACT_SHARES has another arithmetic"),
        figures: Vec::new(),
    };
    let ids: HashMap<&str, GroupId> = rows.iter_enumerated().map(|(id, row)| (row.name.as_str(), id)).collect();
    let steps = &evidence.stock.shares.steps;
    for (position, LoggedStep { step, matches }) in steps.iter().enumerate() {
        match (step, follower.lost) {
            (Step::Group { pass: GroupPass::NoSubmitters, .. }, _) => {}
            (Step::Group { name, pass }, Some(reason)) => follower.figures.push(limit(name, *pass).unverified(reason)),
            (_, Some(_)) => {}
            (Step::Group { name, pass }, None) => {
                if let Some(&group) = ids.get(name.as_str()) {
                    follower.check_limit(group, *pass, *matches);
                }
            }
            (Step::RoundBegins, None) => follower.begin_round(),
            (Step::PassBegins, None) => follower.begin_pass(),
            (Step::RoundEnds, None) => follower.end_round(*matches, position + 1 < steps.len()),
        }
    }
    follower.figures
}

fn usage(evidence: &Evidence<'_>, settings: &Settings, rows: &IdVec<GroupId, &GroupRow>) -> IdVec<GroupId, Usage> {
    let new = |row: &&GroupRow| {
        let account = evidence.stock_accounts.and_then(|accounts| accounts.by_name.get(&row.name));
        Usage { start: row.usage, end: account.map_or(f64::INFINITY, |account| account.usage), matches: Vec::new() }
    };
    let mut usage: IdVec<GroupId, Usage> = rows.iter().map(new).collect();
    for (position, made) in evidence.stock.matches.iter().enumerate() {
        usage[settings.groups.group_of(&made.submitter)].matches.push(position);
    }
    usage
}

fn limit(name: &str, pass: GroupPass) -> Figure {
    let stock = if let GroupPass::Limit(limit) = pass { Some(limit) } else { None };
    Figure::new(FigureKind::GroupLimit, name, stock, None)
}

fn in_words(skip: Option<GroupSkip>) -> &'static str {
    match skip {
        None => "negotiates",
        Some(GroupSkip::NoAllocation) => "is allocated nothing",
        Some(GroupSkip::AtAllocation) => "is skipped, as it holds its allocation",
    }
}

impl Follower<'_> {
    fn begin_round(&mut self) {
        self.round += 1;
        self.ours.allocate();
    }

    fn begin_pass(&mut self) {
        self.order.clear();
        if self.ours.next_pass().is_none() {
            self.diverge("stock passed over the groups more often; see GROUP_QUOTA_ROUND_ROBIN_RATE");
        }
    }

    fn check_limit(&mut self, group: GroupId, pass: GroupPass, matches: usize) {
        let figure = limit(&self.settings.groups.get(group).name, pass);
        let round = self.round;
        let stocks_skip = if let GroupPass::Skipped(skip) = pass { Some(skip) } else { None };
        let our_skip = self.ours.skip(group);
        if stocks_skip != our_skip {
            let [stock, ours] = [stocks_skip, our_skip].map(in_words);
            return self.differ(figure, format!("in round {round} it {stock} for stock, and {ours} for us"));
        }
        let GroupPass::Limit(stock) = pass else { return self.figures.push(figure) };
        self.order.push(group);
        // Where stock divides 0 by 0, we have 0.
        let stock = if stock.is_nan() { 0.0 } else { stock };
        let highest = self.ours.limit(group, &|each| self.usage[each].least(matches));
        let lowest = self.ours.limit(group, &|each| self.usage[each].most(matches));
        let figure = Figure { stock: Some(stock), ours: Some(highest), ..figure };
        let tolerance = self.tolerance.max(LOG_PRECISION * stock);
        if stock < lowest - tolerance || stock > highest + tolerance {
            self.differ(figure, format!("in allocation round {round}"));
        } else if highest - lowest > tolerance {
            self.figures.push(Figure { ours: None, ..figure }.unverified(UNKNOWN_USAGE));
        } else {
            self.figures.push(figure);
        }
    }

    /// Notes a figure that is not ours.
    fn differ(&mut self, figure: Figure, reason: String) {
        let is_far =
            figure.stock.zip(figure.ours).is_some_and(|(stock, ours)| (stock - ours).abs() > 1.0 + self.tolerance);
        self.figures.push(if self.is_exact || is_far && self.round == 1 {
            figure.disagreement(reason)
        } else {
            figure.unverified("stock's rounded figures or its turns for left-over slots may explain the difference")
        });
    }

    /// Stock's cycle takes another course than ours would.
    fn diverge(&mut self, reason: &str) {
        self.differ(Figure::new(FigureKind::GroupLimit, "", None, None), reason.to_owned());
        self.lost = Some("it follows from an earlier figure that differs");
    }

    fn end_round(&mut self, matches: usize, stock_goes_on: bool) {
        self.check_order();
        if self.ours.next_pass().is_some() {
            return self.diverge("we would pass over the groups more often; see GROUP_QUOTA_ROUND_ROBIN_RATE");
        }
        if self.figures.iter().any(|figure| figure.class == FigureClass::Disagreement) {
            self.lost = Some("it follows from an earlier figure that differs");
        } else if self.usage.iter().any(|usage| usage.least(matches) != usage.most(matches)) {
            self.lost = Some(UNKNOWN_USAGE);
        } else {
            let totals = self.ours.review(&|group| self.usage[group].least(matches));
            let we_go_on = !totals.is_used_up() && self.round < self.settings.allocation_rounds;
            if we_go_on != stock_goes_on {
                let who = if we_go_on { "only we would begin" } else { "only stock began" };
                self.diverge(&format!("{who} allocation round {}", self.round + 1));
            }
        }
    }

    fn check_order(&mut self) {
        if self.order.len() < 2 {
            return;
        }
        let key =
            |group| if self.ours.is_regrouping(group) { f64::INFINITY } else { self.ours.sort_key(group, self.cx) };
        let is_reversed = |pair: &&[GroupId]| key(pair[0]) > key(pair[1]) + LOG_PRECISION * key(pair[1]).abs();
        let name = |group| &self.settings.groups.get(group).name;
        let figure = Figure::new(FigureKind::GroupOrder, "", None, None);
        match self.order.windows(2).find(is_reversed) {
            None => self.figures.push(figure),
            Some(pair) => {
                let reason = format!("our GROUP_SORT_EXPR puts {} before {}", name(pair[1]), name(pair[0]));
                self.differ(figure, reason);
            }
        }
    }
}
