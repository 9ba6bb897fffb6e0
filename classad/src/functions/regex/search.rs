//! Searching, and the steps that it counts for.
//!
//! PCRE2 does not report its work, but it stops at a limit on its steps from each starting place. So a search runs under
//! a low limit, then under higher ones until one is enough, and counts for what those limits allowed. That depends on
//! the pattern and the subject alone.

use std::ops::Range;
use std::rc::Rc;

use pcre2::bytes::CaptureLocations;

use super::{EmptyMatch, Options, Outline, Pattern, Tier};
use crate::Value;

/// `PCRE2_ERROR_MATCHLIMIT`
const MATCH_LIMIT_REACHED: i32 = -47;

const STEPS_PER_SEARCH: usize = 8;
/// PCRE2 skips most starting places, and few of the others come near the limit. This many count as one that does.
const STARTS_PER_LIMIT: usize = 16;
/// So that the one start that needs the limit counts for half of it.
const EXTRA_STARTS: usize = 8;
/// What PCRE2 reads within one of its steps counts as a further step for this many bytes.
const BYTES_PER_STEP: usize = 64;

/// A search from no more starting places than this begins with a limit that suits ordinary patterns.
const FEW_STARTS: usize = 256;
const ORDINARY_MATCH_LIMIT: usize = 64;

/// The steps that the searches of one call have counted for, and how many they may.
pub(crate) struct SearchSteps {
    taken: usize,
    most: usize,
}

impl SearchSteps {
    pub fn up_to(most: usize) -> Self {
        Self { taken: 0, most }
    }

    /// More than were allowed, if a search was given up for want of steps.
    pub fn taken(&self) -> usize {
        self.taken
    }

    fn take(&mut self, steps: usize) -> Result<(), Value> {
        self.taken = self.taken.saturating_add(steps);
        if self.taken > self.most { Err(Value::Error) } else { Ok(()) }
    }
}

/// The searches of one call for one pattern.
pub(crate) struct Search {
    pattern: Rc<Pattern>,
    tier: Tier,
    /// PCRE2's working memory is in here too: 20 KiB or more, which is why it is not kept with the pattern.
    groups: CaptureLocations,
}

/// A string to be searched, perhaps several times.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    bytes: &'a [u8],
    /// The places at which a match might start.
    starts: usize,
}

pub(super) fn first_tier(outline: &Outline, bytes: usize) -> Tier {
    let least = if bytes <= FEW_STARTS { ORDINARY_MATCH_LIMIT } else { 0 };
    Tier::allowing(least.max(outline.alternatives + 2))
}

impl Search {
    /// For subjects of so many `bytes` in all. `None` if the pattern is not valid, or there are no steps to compile it.
    pub fn new(
        pattern: &[u8],
        letters: &[u8],
        empty_match: EmptyMatch,
        bytes: usize,
        steps: &mut SearchSteps,
    ) -> Option<Self> {
        // Compiling counts even if it was done before.
        steps.take(pattern.len()).ok()?;
        let pattern = Pattern::cached(pattern, Options::new(letters, empty_match))?;
        let tier = first_tier(&pattern.outline, bytes);
        let groups = pattern.compiled(tier)?.capture_locations();
        Some(Self { pattern, tier, groups })
    }

    pub fn subject<'a>(&self, bytes: &'a [u8]) -> Subject<'a> {
        let later_starts = if self.pattern.outline.starts_lines {
            memchr::memchr2_iter(b'\n', b'\r', bytes).count()
        } else {
            bytes.len()
        };
        Subject { bytes, starts: later_starts + 1 }
    }

    pub fn is_match(&mut self, subject: &[u8], steps: &mut SearchSteps) -> Result<bool, Value> {
        Ok(self.find(self.subject(subject), 0, steps)?.is_some())
    }

    /// The first match from `position` on. A search that PCRE2 gives up, or that runs out of steps, is `error`.
    pub fn find(
        &mut self,
        subject: Subject<'_>,
        position: usize,
        steps: &mut SearchSteps,
    ) -> Result<Option<Range<usize>>, Value> {
        loop {
            let at_most = self.cost(subject, position..subject.bytes.len());
            steps.take(at_most)?;
            let regex = self.pattern.compiled(self.tier).ok_or(Value::Error)?;
            match regex.captures_read_at(&mut self.groups, subject.bytes, position) {
                Ok(Some(found)) => {
                    // The starting places after the match were not tried.
                    steps.taken -= at_most - self.cost(subject, position..found.start());
                    return Ok(Some(found.start()..found.end()));
                }
                Ok(None) => return Ok(None),
                Err(error) if error.code() == MATCH_LIMIT_REACHED => {
                    self.tier = self.tier.next().ok_or(Value::Error)?;
                    steps.take(self.pattern.text.len())?;
                }
                Err(_) => return Err(Value::Error),
            }
        }
    }

    /// The groups of the last match.
    pub fn groups(&self) -> &CaptureLocations {
        &self.groups
    }

    /// What it counts for to try each starting place in `tried` under the present limit.
    fn cost(&self, subject: Subject<'_>, tried: Range<usize>) -> usize {
        let starts = subject.starts.min(tried.len() + 1);
        let bytes_left = subject.bytes.len() - tried.start;
        let bytes_in_one_step =
            self.pattern.outline.most_bytes_in_one_step.map_or(bytes_left, |most| most.min(bytes_left));
        let from_one_start = self.tier.match_limit().saturating_mul(1 + bytes_in_one_step / BYTES_PER_STEP);
        STEPS_PER_SEARCH + from_one_start.saturating_mul(starts + EXTRA_STARTS) / STARTS_PER_LIMIT
    }
}
