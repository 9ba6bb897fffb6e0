//! Stock's cycles, from its logs. MatchLog has the matches; only NegotiatorLog says where a cycle starts and ends.

use std::collections::VecDeque;
use std::path::Path;

use super::Error;
use super::pairing::JobId;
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
    unclaimed: VecDeque<StockMatch>,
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
            _ => return None,
        })
    }
}

fn parse_match(line: &str) -> Option<StockMatch> {
    let (who, rest) = line.split_once("      Matched ")?.1.split_once(" preempting ")?;
    let [job, submitter, schedd_address] = who.splitn(3, ' ').collect::<Vec<_>>().try_into().ok()?;
    let (cluster, proc) = job.split_once('.')?;
    Some(StockMatch {
        job: (cluster.parse().ok()?, proc.parse().ok()?),
        submitter: submitter.to_owned(),
        schedd_address: schedd_address.to_owned(),
        preempts: !rest.starts_with("none <"),
        slot: rest.split_once("> ")?.1.trim_end_matches(" (offline)").to_owned(),
    })
}

impl Cycles {
    fn take(&mut self, lines: Vec<Line>, matches: Vec<StockMatch>) {
        let new = matches.len();
        self.unclaimed.extend(matches);
        lines.into_iter().for_each(|line| self.take_line(line));
        // What no cycle has claimed by now is another negotiator's, which shares the log.
        if self.current.is_none() {
            self.unclaimed.drain(..self.unclaimed.len().saturating_sub(new));
        }
    }

    fn take_line(&mut self, line: Line) {
        let cycle = self.current.get_or_insert_with(|| StockCycle { has_gaps: true, ..StockCycle::default() });
        match line {
            Line::Started => *cycle = StockCycle::default(),
            // Two cycles have run together, as the end of one and the start of the next are lost.
            Line::Slots(count) => cycle.has_gaps |= cycle.slots.replace(count).is_some(),
            Line::Matched(slot) => match self.unclaimed.iter().position(|each| each.slot == slot) {
                Some(place) => cycle.matches.extend(self.unclaimed.drain(..=place).next_back()),
                None => cycle.has_gaps = true,
            },
            Line::CutShort => cycle.was_cut_short = true,
            Line::Finished => self.finished.extend(self.current.take()),
            Line::Aborted => self.current = None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STARTED: &str = "12/25/26 16:31:12 ---------- Started Negotiation Cycle ----------";
    const FINISHED: &str = "1798216272 (pid:7) ---------- Finished Negotiation Cycle ----------";

    fn matched(job: &str, victim: &str, slot: &str) -> String {
        format!(
            "12/25/26 16:31:12       Matched {job} ann@pool <192.0.2.1:1?a&b> preempting {victim} <192.0.2.2:1> {slot}"
        )
    }

    fn success(slot: &str) -> String {
        format!("12/25/26 16:31:12       Successfully matched with {slot}")
    }

    fn feed(cycles: &mut Cycles, main: &[&str], matches: &[&str]) {
        let lines = main.iter().filter_map(|line| Line::parse(line)).collect();
        cycles.take(lines, matches.iter().filter_map(|line| parse_match(line)).collect());
    }

    #[test]
    fn matches_go_to_their_own_cycle_whatever_else_is_in_the_match_log() {
        let mut cycles = Cycles::default();
        feed(&mut cycles, &[], &[&matched("9.0", "none", "s1")]);
        feed(&mut cycles, &[], &[]);
        let main = [STARTED, "T Public ads include 2 submitter, 7 startd", &success("s1"), FINISHED, STARTED];
        let victim = "bob@pool (AccountingGroup=a.bob@pool)";
        let matches =
            [matched("8.0", "none", "foreign"), matched("1.0", "none", "s1"), matched("2.5", victim, "s 2 (offline)")];
        feed(&mut cycles, &main, &matches.each_ref().map(String::as_str));
        feed(&mut cycles, &[&success("s 2 (offline)"), "T   Error: Ignoring submitter for this cycle", FINISHED], &[]);
        let made = |job, preempts, slot: &str| {
            let (submitter, schedd_address) = ("ann@pool".into(), "<192.0.2.1:1?a&b>".into());
            vec![StockMatch { job, submitter, schedd_address, preempts, slot: slot.into() }]
        };
        let first = StockCycle { matches: made((1, 0), false, "s1"), slots: Some(7), ..StockCycle::default() };
        let second = StockCycle { matches: made((2, 5), true, "s 2"), was_cut_short: true, ..StockCycle::default() };
        assert_eq!(cycles.finished, [first, second]);
    }

    #[test]
    fn missing_lines_are_noticed_and_an_aborted_cycle_is_none() {
        let mut cycles = Cycles::default();
        feed(&mut cycles, &[FINISHED, STARTED, &success("s1"), FINISHED, STARTED, "T Aborting negotiation cycle"], &[]);
        assert_eq!(cycles.finished.iter().map(|cycle| cycle.has_gaps).collect::<Vec<_>>(), [true, true]);
        assert_eq!(cycles.current, None);
    }
}
