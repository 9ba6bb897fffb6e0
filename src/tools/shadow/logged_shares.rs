//! What NegotiatorLog says of how a cycle shared out the pool. Stock writes all of it at its default level.

use engine::fairshare::GroupSkip;

/// One cycle's lines about shares.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct LoggedShares {
    /// The weight that group quotas divide; `None` without groups.
    pub group_total: Option<f64>,
    /// The table of quotas.
    pub groups: Vec<GroupRow>,
    /// The allocation rounds.
    pub steps: Vec<LoggedStep>,
    /// For each first spin, the submitters that stock negotiated with.
    pub first_spins: Vec<FirstSpin>,
    is_in_first_spin: bool,
}

/// A group's own submitters at the start of the cycle.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct GroupRow {
    pub name: String,
    pub quota: f64,
    pub accept_surplus: bool,
    pub autoregroup: bool,
    pub usage: f64,
    pub demand: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct LoggedStep {
    pub step: Step,
    /// How many of the cycle's matches came before it.
    pub matches: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Step {
    RoundBegins,
    PassBegins,
    Group { name: String, pass: GroupPass },
    RoundEnds,
}

/// What stock did with a group in one pass.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum GroupPass {
    Skipped(GroupSkip),
    /// All its submitters were finished.
    NoSubmitters,
    /// It negotiated, and could hold this much.
    Limit(f64),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct FirstSpin {
    /// `None` without groups.
    pub group: Option<String>,
    pub submitters: Vec<String>,
}

pub(super) enum SharesLine {
    GroupTotal(f64),
    Row(GroupRow),
    Step(Step),
    Spin { is_first: bool },
    Turn(String),
}

impl SharesLine {
    pub fn parse(line: &str) -> Option<Self> {
        let word_after = |text: &str| line.split_once(text)?.1.split(' ').next();
        if let Some(total) = word_after("group quotas: assigning group quotas from ") {
            return total.parse().ok().map(Self::GroupTotal);
        }
        if let Some((name, _)) = line.split_once("  Negotiating with ").and_then(|(_, rest)| rest.split_once(" at ")) {
            return Some(Self::Turn(name.to_owned()));
        }
        if let Some(number) = word_after("Phase 4.") {
            return Some(Self::Spin { is_first: number == "1:" });
        }
        parse_step(line).map(Self::Step).or_else(|| parse_row(line).map(Self::Row))
    }
}

fn parse_step(line: &str) -> Option<Step> {
    if line.contains("group quotas: allocation round ") {
        return Some(Step::RoundBegins);
    }
    if line.contains("group quotas: entering RR iteration ") {
        return Some(Step::PassBegins);
    }
    if line.contains(" totals: allocated= ") {
        return Some(Step::RoundEnds);
    }
    let (name, rest) = line.split_once("Group ")?.1.split_once(" - ")?;
    let pass = match rest {
        "skipping, zero slots allocated" => GroupPass::Skipped(GroupSkip::NoAllocation),
        _ if rest.starts_with("skipping, at or over quota") => GroupPass::Skipped(GroupSkip::AtAllocation),
        _ if rest.starts_with("skipping, no submitters") => GroupPass::NoSubmitters,
        _ => GroupPass::Limit(rest.strip_prefix("BEGIN NEGOTIATION with a quota limit of ")?.parse().ok()?),
    };
    Some(Step::Group { name: name.to_owned(), pass })
}

/// The header's length is the site's choice, so the columns are counted from the end.
fn parse_row(line: &str) -> Option<GroupRow> {
    let words: Vec<&str> = line.split_ascii_whitespace().collect();
    let [.., name, quota, _configured, "Y" | "N", surplus, regroup, usage, demand, _submitters, _allocated] = words[..]
    else {
        return None;
    };
    Some(GroupRow {
        name: name.to_owned(),
        quota: quota.parse().ok()?,
        accept_surplus: surplus == "Y",
        autoregroup: regroup == "Y",
        usage: usage.parse().ok()?,
        demand: demand.parse().ok()?,
    })
}

impl LoggedShares {
    /// Takes in a line that came after so many `matches`.
    pub fn take(&mut self, line: SharesLine, matches: usize) {
        match line {
            SharesLine::GroupTotal(total) => self.group_total = Some(total),
            SharesLine::Row(row) if self.steps.is_empty() => self.groups.push(row),
            SharesLine::Row(_) => {}
            SharesLine::Step(step) => self.steps.push(LoggedStep { step, matches }),
            SharesLine::Spin { is_first } => {
                self.is_in_first_spin = is_first;
                if is_first {
                    self.first_spins.push(FirstSpin { group: self.current_group(), submitters: Vec::new() });
                }
            }
            SharesLine::Turn(name) => {
                if let Some(spin) = self.first_spins.last_mut().filter(|_| self.is_in_first_spin) {
                    spin.submitters.push(name);
                }
            }
        }
    }

    fn current_group(&self) -> Option<String> {
        match &self.steps.last()?.step {
            Step::Group { name, .. } => Some(name.clone()),
            _ => None,
        }
    }
}
