//! The matches of recent cycles in the accountant's file.
//!
//! A note holds many matches and never changes, so a match is written once, however long it is pending. A new process
//! finds out from the pool what became of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::pending_match::{PendingMatch, QueuedJob, SentMatch};
use crate::fairshare::Accountant;
use crate::pool::JobId;
use crate::pool::stored_ad::{from_note, to_note};

/// What the keys begin with. `<cycle>.<number>` holds a [`MatchesNote`], and `<cycle>` the time of that cycle's end.
const NOTES: &str = "Pending";

/// This keeps the file's lines to some 15 kB.
const MATCHES_IN_A_NOTE: usize = 128;

/// Matches of one submitter on one schedd.
#[derive(Serialize, Deserialize)]
struct MatchesNote<M> {
    submitter: String,
    schedd: String,
    /// Each with the id and the autocluster of its request.
    matches: Vec<(JobId, Option<i64>, M)>,
}

/// The matches of the cycle under way. All clones share them.
#[derive(Debug, Clone, Default)]
pub struct NewMatches(Arc<Mutex<CycleUnderWay>>);

#[derive(Debug, Default)]
struct CycleUnderWay {
    /// Cycles without a match have no number.
    number: u64,
    matches: Vec<PendingMatch>,
    /// How many of them are in notes.
    stored: usize,
    notes: Vec<String>,
}

/// The ended cycles that have notes.
#[derive(Debug, Default)]
pub(super) struct StoredCycles(Vec<StoredCycle>);

#[derive(Debug)]
struct StoredCycle {
    end: i64,
    submitters: BTreeSet<String>,
    notes: Vec<String>,
}

impl NewMatches {
    /// Gives the accountant those that it does not have yet. If its file gets them before their schedd does, no crash
    /// can forget a match that has been sent.
    pub fn store(&self, accountant: &mut Accountant) {
        let CycleUnderWay { number, matches, stored, notes } = &mut *self.lock();
        let have_one_queue =
            |a: &PendingMatch, b: &PendingMatch| a.job.submitter == b.job.submitter && a.job.schedd == b.job.schedd;
        for run in matches[*stored..].chunk_by(have_one_queue).flat_map(|run| run.chunks(MATCHES_IN_A_NOTE)) {
            let note = MatchesNote {
                submitter: run[0].job.submitter.clone(),
                schedd: run[0].job.schedd.clone(),
                matches: run.iter().map(|made| (made.job.id, made.job.autocluster, &made.sent)).collect(),
            };
            let name = format!("{number}.{}", notes.len());
            accountant.set_note(NOTES, &name, &to_note(&note));
            notes.push(name);
        }
        *stored = matches.len();
    }

    pub(super) fn push(&self, job: QueuedJob, sent: SentMatch) {
        let matches = &mut self.lock().matches;
        let of_the_last = matches.last().map(|last| &last.job).filter(|last| ***last == job);
        let job = of_the_last.map_or_else(|| Arc::new(job), Arc::clone);
        matches.push(PendingMatch::new(job, sent));
    }

    fn lock(&self) -> MutexGuard<'_, CycleUnderWay> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl StoredCycles {
    /// Takes over the notes of the last process, and gives their matches. A cycle that it did not finish ends `now`.
    pub fn load(&mut self, new: &NewMatches, now: i64, accountant: &mut Accountant) -> Vec<PendingMatch> {
        let notes = accountant.notes(NOTES);
        let mut cycles: BTreeMap<u64, CycleUnderWay> = BTreeMap::new();
        for (name, note) in &notes {
            let number = name.split_once('.').and_then(|(number, _)| number.parse().ok());
            let Some((number, note)) = number.zip(from_note::<MatchesNote<SentMatch>>(note)) else {
                accountant.remove_note(NOTES, name);
                continue;
            };
            let cycle = cycles.entry(number).or_insert_with(|| CycleUnderWay { number, ..CycleUnderWay::default() });
            cycle.notes.push(name.clone());
            for (id, autocluster, sent) in note.matches {
                let job = QueuedJob { submitter: note.submitter.clone(), schedd: note.schedd.clone(), id, autocluster };
                cycle.matches.push(PendingMatch::new(Arc::new(job), sent));
            }
        }
        new.lock().number = cycles.keys().next_back().map_or(0, |last| last.wrapping_add(1));
        let mut matches = Vec::new();
        for cycle in cycles.into_values() {
            let end = notes.get(&cycle.number.to_string()).and_then(from_note).unwrap_or(now);
            matches.extend(self.add(cycle, end, accountant));
        }
        matches
    }

    /// Ends the cycle under way, and gives its matches.
    pub fn end_cycle(&mut self, new: &NewMatches, end: i64, accountant: &mut Accountant) -> Vec<PendingMatch> {
        new.store(accountant);
        let mut cycle = new.lock();
        if cycle.matches.is_empty() {
            return Vec::new();
        }
        let next = CycleUnderWay { number: cycle.number.wrapping_add(1), ..CycleUnderWay::default() };
        self.add(std::mem::replace(&mut cycle, next), end, accountant)
    }

    fn add(&mut self, cycle: CycleUnderWay, end: i64, accountant: &mut Accountant) -> Vec<PendingMatch> {
        let CycleUnderWay { number, mut matches, mut notes, .. } = cycle;
        accountant.set_note(NOTES, &number.to_string(), &to_note(&end));
        notes.push(number.to_string());
        let mut submitters = BTreeSet::new();
        for made in &mut matches {
            made.start_timeout(end);
            if !submitters.contains(&made.job.submitter) {
                submitters.insert(made.job.submitter.clone());
            }
        }
        self.0.push(StoredCycle { end, submitters, notes });
        matches
    }

    /// Removes the cycles that ended more than `most_seconds` ago, or all.
    pub fn forget(&mut self, most_seconds: Option<i64>, now: i64, accountant: &mut Accountant) {
        let is_old = |cycle: &mut StoredCycle| {
            // A clock that is set back must not keep it longer.
            cycle.end = cycle.end.min(now);
            most_seconds.is_none_or(|most| now.saturating_sub(cycle.end) > most)
        };
        for name in self.0.extract_if(.., is_old).flat_map(|cycle| cycle.notes) {
            accountant.remove_note(NOTES, &name);
        }
    }

    /// The submitters that got a match in a cycle that ended after `time`. One may be named often.
    pub fn matched_after(&self, time: i64) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |cycle| cycle.end > time).flat_map(|cycle| &cycle.submitters).map(String::as_str)
    }
}
