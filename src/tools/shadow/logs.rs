//! Stock's cycles, from its logs. MatchLog has the matches; only NegotiatorLog says where a cycle starts and ends.

use std::collections::VecDeque;
use std::path::Path;

use engine::pool::JobId;

use super::Error;
use super::logged_shares::{LoggedShares, SharesLine};
use super::tail::Tail;

/// What NegotiatorLog says when stock ends a turn for a reason that is not the policy's.
const CUT_SHORT: [&str; 5] = [
    " skipped because of time limits",
    " skipped because MAX_TIME_PER_CYCLE ",
    "    Reached deadline for ",
    "  Error: Ignoring submitter for this cycle",
    " has no claim id",
];

/// A `Matched` line.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct StockMatch {
    pub job: JobId,
    pub submitter: String,
    pub schedd_address: String,
    pub preempts: bool,
    pub slot: String,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct StockCycle {
    pub matches: Vec<StockMatch>,
    /// How many slots it fetched.
    pub slots: Option<usize>,
    pub was_cut_short: bool,
    pub shares: LoggedShares,
    /// Its start or one of its matches is missing from what was read.
    pub has_gaps: bool,
}

pub(super) struct Logs {
    main: Tail,
    matches: Tail,
    cycles: Cycles,
}

/// Joins the lines of the two logs.
#[derive(Default)]
struct Cycles {
    /// From MatchLog, and not yet met in NegotiatorLog.
    pending: VecDeque<StockMatch>,
    current: Option<StockCycle>,
    finished: VecDeque<StockCycle>,
}

impl Logs {
    pub fn open(main: &Path, matches: &Path) -> Result<Self, Error> {
        let open = |path: &Path| Tail::open(path).map_err(|cause| Error::Log { path: path.to_owned(), cause });
        Ok(Self { matches: open(matches)?, main: open(main)?, cycles: Cycles::default() })
    }

    pub fn paths(&self) -> [&Path; 2] {
        [self.main.path(), self.matches.path()]
    }

    /// Reads what is new.
    pub fn poll(&mut self) -> Result<(), Error> {
        let read = |tail: &mut Tail, take: &mut dyn FnMut(&str)| {
            tail.read(take).map_err(|cause| Error::Log { path: tail.path().to_owned(), cause })
        };
        // Stock writes a match to MatchLog first, so in this order no line of NegotiatorLog comes too early.
        let mut lines = Vec::new();
        read(&mut self.main, &mut |line| lines.extend(Line::parse(line)))?;
        let mut matches = Vec::new();
        read(&mut self.matches, &mut |line| matches.extend(parse_match(line)))?;
        self.cycles.take(lines, matches);
        Ok(())
    }

    pub fn take_finished(&mut self) -> Option<StockCycle> {
        self.cycles.finished.pop_front()
    }

    /// Whether no cycle has started since the last one that was taken.
    pub fn is_quiet(&self) -> bool {
        self.cycles.current.is_none() && self.cycles.finished.is_empty()
    }
}

/// What matters of NegotiatorLog. The header's form is the site's choice, so a line is known by its text alone.
enum Line {
    Started,
    Slots(usize),
    Matched(String),
    CutShort,
    Shares(SharesLine),
    Finished,
    Aborted,
}

impl Line {
    fn parse(line: &str) -> Option<Self> {
        if let Some((_, slot)) = line.split_once("      Successfully matched with ") {
            return Some(Self::Matched(slot.trim_end_matches(" (offline)").to_owned()));
        }
        if let Some((_, counts)) = line.split_once("Public ads include ") {
            return counts.split(' ').nth(2)?.parse().ok().map(Self::Slots);
        }
        Some(match line {
            _ if line.ends_with("---------- Started Negotiation Cycle ----------") => Self::Started,
            _ if line.ends_with("---------- Finished Negotiation Cycle ----------") => Self::Finished,
            _ if line.ends_with("Aborting negotiation cycle") || line.ends_with(") STARTING UP") => Self::Aborted,
            _ if CUT_SHORT.iter().any(|text| line.contains(text)) => Self::CutShort,
            _ => Self::Shares(SharesLine::parse(line)?),
        })
    }
}

fn parse_match(line: &str) -> Option<StockMatch> {
    let (who, rest) = line.split_once("      Matched ")?.1.split_once(" preempting ")?;
    let [job, submitter, schedd_address] = who.splitn(3, ' ').collect::<Vec<_>>().try_into().ok()?;
    let (cluster, proc) = job.split_once('.')?;
    Some(StockMatch {
        job: JobId { cluster: cluster.parse().ok()?, proc: proc.parse().ok()? },
        submitter: submitter.to_owned(),
        schedd_address: schedd_address.to_owned(),
        preempts: !rest.starts_with("none <"),
        slot: rest.split_once("> ")?.1.trim_end_matches(" (offline)").to_owned(),
    })
}

impl Cycles {
    fn take(&mut self, lines: Vec<Line>, matches: Vec<StockMatch>) {
        let new = matches.len();
        self.pending.extend(matches);
        for line in lines {
            self.take_line(line);
        }
        // What no cycle has taken by now is another negotiator's, which shares the log.
        if self.current.is_none() {
            self.pending.drain(..self.pending.len().saturating_sub(new));
        }
    }

    fn take_line(&mut self, line: Line) {
        let cycle = self.current.get_or_insert_with(|| StockCycle { has_gaps: true, ..StockCycle::default() });
        match line {
            Line::Started => *cycle = StockCycle::default(),
            // Two cycles have run together, as the end of one and the start of the next are lost.
            Line::Slots(count) => cycle.has_gaps |= cycle.slots.replace(count).is_some(),
            Line::Matched(slot) => match self.pending.iter().position(|each| each.slot == slot) {
                Some(position) => cycle.matches.extend(self.pending.drain(..=position).next_back()),
                None => cycle.has_gaps = true,
            },
            Line::CutShort => cycle.was_cut_short = true,
            Line::Shares(line) => cycle.shares.take(line, cycle.matches.len()),
            Line::Finished => self.finished.extend(self.current.take()),
            Line::Aborted => self.current = None,
        }
    }
}

#[cfg(test)]
#[path = "../../../tests/unit/tools/shadow/logs.rs"]
mod tests;
