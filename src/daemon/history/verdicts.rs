//! Turning each cycle's verdicts into rows that last until they change.

use std::sync::Arc;

use foldhash::HashMap;

use super::ads::Ads;
use super::entry::{Entry, RowKey, Verdict};
use engine::cycle::{DecisionId, Record};
use engine::explain::{self, Category, RequestVerdict};
use engine::pool::{Autocluster, RequestId};

/// For how many pairs of a request and a slot the reasons are worked out at one time.
const MOST_PAIRS: usize = 20_000;

/// Which jobs a verdict is on.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Jobs {
    submitter: String,
    schedd: String,
    /// `None` for those that were not offered.
    autocluster: Option<Autocluster>,
}

struct OpenVerdict {
    key: RowKey,
    verdict: Verdict,
    /// The concurrency limits that stood in the way.
    limits: Vec<String>,
    /// The decision from which its reason is yet to be worked out. It is of the last cycle that was looked at.
    unexplained: Option<DecisionId>,
    never_fits: bool,
}

/// The verdicts that hold.
#[derive(Default)]
pub(super) struct OpenVerdicts {
    open: HashMap<Jobs, OpenVerdict>,
    rows: i64,
}

impl Jobs {
    fn of(record: &Record, verdict: &RequestVerdict) -> Self {
        let submitter = &record.pool.submitters[verdict.submitter];
        Self {
            submitter: submitter.name.clone(),
            schedd: submitter.schedd_name.clone().unwrap_or_default(),
            autocluster: request(record, verdict).map(|id| record.requests[id].autocluster()),
        }
    }
}

fn request(record: &Record, verdict: &RequestVerdict) -> Option<RequestId> {
    Some(record.decisions[verdict.decision?].request)
}

impl OpenVerdicts {
    /// Ends those that are not among the cycle's `verdicts`, and begins the new ones.
    pub fn update(
        &mut self,
        record: &Record,
        time: i64,
        verdicts: &[RequestVerdict],
        ads: &mut Ads,
        entries: &mut Vec<Entry>,
    ) {
        let mut earlier = std::mem::take(&mut self.open);
        for each in verdicts {
            let jobs = Jobs::of(record, each);
            let packed = request(record, each).and_then(|id| record.requests[id].ad.as_ref());
            let ad = packed.map(|packed| ads.write(packed, time, entries));
            let rejection = each.decision.and_then(|id| record.decisions[id].outcome.rejection());
            let limits = rejection.map(|it| it.concurrency_limits.clone()).unwrap_or_default();
            // Even a limit's name may be made from a secret attribute.
            let may_quote = ad.is_some_and(|ad| !ad.had_secrets);
            let mut verdict = Verdict {
                submitter: jobs.submitter.clone(),
                group: record.settings.group_name_of(&jobs.submitter).to_owned(),
                schedd: jobs.schedd.clone(),
                first: each.first,
                offered: each.offered,
                jobs: each.jobs,
                cause: each.category.label(),
                reason: explain::reason_as_recorded(each.category, &limits).filter(|_| may_quote).map(Arc::from),
                ad: ad.map(|ad| ad.id),
            };
            let mut unexplained = each.decision.filter(|_| may_quote);
            let before = earlier.remove(&jobs);
            let has_same_cause = |it: &&OpenVerdict| {
                it.verdict.cause == verdict.cause && it.verdict.ad == verdict.ad && it.limits == limits
            };
            if let Some(same) = before.as_ref().filter(has_same_cause) {
                verdict.reason = same.verdict.reason.clone();
                unexplained = unexplained.filter(|_| same.unexplained.is_some());
            }
            let key = match before {
                Some(before) if before.verdict == verdict => before.key,
                before => {
                    entries.extend(before.map(|before| Entry::VerdictEnded(before.key, time)));
                    self.rows += 1;
                    let key = RowKey { time, number: self.rows };
                    entries.push(Entry::VerdictBegan(key, verdict.clone()));
                    key
                }
            };
            let never_fits = each.category == Category::NeverFits;
            // Two submitter ads may have the same names, and a row that is replaced must not stay open.
            let twin = self.open.insert(jobs, OpenVerdict { key, verdict, limits, unexplained, never_fits });
            entries.extend(twin.map(|twin| Entry::VerdictEnded(twin.key, time)));
        }
        entries.extend(earlier.into_values().map(|over| Entry::VerdictEnded(over.key, time)));
    }

    /// Works out the full reasons of some that lack one, first of those that never fit. `record` is that of the last update.
    pub fn explain(&mut self, record: &Record, entries: &mut Vec<Entry>) {
        let mut lacking: Vec<&mut OpenVerdict> = self.open.values_mut().filter(|it| it.unexplained.is_some()).collect();
        lacking.sort_by_key(|each| (!each.never_fits, each.key.number));
        lacking.truncate(MOST_PAIRS / record.pool.slots.len().max(1));
        lacking.sort_by_key(|each| each.unexplained);
        let decisions: Vec<DecisionId> = lacking.iter_mut().filter_map(|each| each.unexplained.take()).collect();
        for (open, found) in lacking.into_iter().zip(explain::reasons(record, &decisions)) {
            if let Some((_, reason)) = found.filter(|(category, _)| category.label() == open.verdict.cause) {
                let reason = open.verdict.reason.insert(reason.into());
                entries.push(Entry::VerdictReason(open.key, Arc::clone(reason)));
            }
        }
    }

    /// Ends all, at the start of a gap.
    pub fn end_all(&mut self, time: i64, entries: &mut Vec<Entry>) {
        entries.extend(self.open.drain().map(|(_, over)| Entry::VerdictEnded(over.key, time)));
    }
}
