//! What is remembered of one period of a reservation, from cycle to cycle and across a restart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::outlook::WholeSlot;
use super::{Period, Seats};
use crate::fairshare::Notes;
use crate::pool::stored_ad::{from_note, to_note};

/// For so many seconds after a match its seats count as in use, whatever the collector shows.
const UNSEEN_AFTER_MATCH: i64 = 5;
/// After so many, the schedd has filled what it is going to of the slot.
const SETTLED_AFTER_MATCH: i64 = 30;
/// By how many seconds a machine's clock may be behind ours.
const CLOCK_SKEW: i64 = 60;

/// Of the period as a whole.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct PeriodMemory {
    /// Room has begun to be kept.
    pub is_keeping: bool,
    /// When a shortfall was last warned of.
    pub warned_at: Option<i64>,
    /// The seats that had gone back by the last cycle.
    pub released: f64,
    /// The seats that were in use or waited for at the end of the last cycle. `None` before the period's first.
    wanted: Option<f64>,
    /// Greater numbers that were wanted within `_RELEASE_AFTER`, each with the time at which that ended.
    wanted_earlier: Vec<(f64, i64)>,
    /// By the slot's name.
    #[serde(skip)]
    pub slots: BTreeMap<String, SlotMemory>,
}

/// Of one slot.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct SlotMemory {
    /// The unused seats that the last cycle kept here.
    pub kept: f64,
    /// By submitter.
    given: BTreeMap<String, Given>,
}

/// The seats that one submitter has been given on one slot.
///
/// A slot's ad does not tell whether its job satisfies `_JOBS`. So the submitter's jobs that have begun there since the
/// first match count, up to what the matches were for.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Given {
    seats: f64,
    first_match: i64,
    last_match: i64,
    /// The schedd may not have had jobs for all of them, so only those count that the pool shows.
    with_leftovers: bool,
    /// How many of them are in use in this cycle.
    #[serde(skip)]
    in_use: f64,
}

impl PeriodMemory {
    pub fn read(notes: &Notes, reservation: &str, period: Period) -> Self {
        let key = key(reservation, period);
        let mut memory: Self = notes.get(&key).and_then(from_note).unwrap_or_default();
        let of_slots = notes.range(key.clone()..).map_while(|(name, note)| Some((name.strip_prefix(&key)?, note)));
        for (slot, note) in of_slots.filter(|(slot, _)| !slot.is_empty()) {
            memory.slots.extend(from_note(note).map(|remembered| (slot.to_owned(), remembered)));
        }
        memory
    }

    /// Each slot has a note of its own, since a note is written whole when any of it changes.
    pub fn write(&self, notes: &mut Notes, reservation: &str, period: Period) {
        let key = key(reservation, period);
        for (slot, remembered) in self.slots.iter().filter(|(_, each)| each.kept > 0.0 || !each.given.is_empty()) {
            notes.insert(format!("{key}{slot}"), to_note(remembered));
        }
        notes.insert(key, to_note(self));
    }

    pub fn in_use(&self) -> f64 {
        self.slots.values().fold(0.0, |sum, slot| sum + slot.in_use())
    }

    /// The seats that have not gone back: the most that were wanted within the last `_RELEASE_AFTER`.
    pub fn unreleased(&self, seats: &Seats, period: Period, now: i64) -> f64 {
        let all = f64::from(seats.count);
        let (Some(after), Some(wanted)) = (seats.release_after, self.wanted) else { return all };
        let earlier = self.wanted_earlier.iter().copied().chain([(all, period.start)]);
        let recent = earlier.filter(|(_, until)| now < until.saturating_add(after));
        recent.fold(wanted, |most, (wanted, _)| most.max(wanted)).min(all)
    }

    /// So many seats are in use or waited for.
    pub fn note_wanted(&mut self, wanted: f64, release_after: i64, now: i64) {
        self.wanted_earlier.retain(|(more, until)| *more > wanted && now < until.saturating_add(release_after));
        if let Some(before) = self.wanted.replace(wanted).filter(|before| *before > wanted) {
            self.wanted_earlier.push((before, now));
        }
    }
}

impl SlotMemory {
    pub fn in_use(&self) -> f64 {
        self.given.values().fold(0.0, |sum, given| sum + given.in_use)
    }

    /// Finds how many of the seats that were given are still in use.
    pub fn follow(&mut self, slot: &WholeSlot, seats: &Seats, now: i64) {
        self.given.retain(|submitter, given| {
            let since = given.first_match.saturating_sub(CLOCK_SKEW);
            let jobs = slot.jobs.iter().filter(|job| job.submitter == *submitter && job.start >= since);
            let held: f64 = jobs.map(|job| slot.seats_taken(seats, &job.resources)).sum();
            let age = now.saturating_sub(given.last_match);
            let is_unseen = slot.is_pending || !given.with_leftovers && age < UNSEEN_AFTER_MATCH;
            given.in_use = if is_unseen { given.seats } else { given.seats.min(held) };
            if age >= SETTLED_AFTER_MATCH && slot.jobs.iter().all(|job| job.slot.is_some()) {
                given.seats = given.in_use;
            }
            given.seats > 0.0
        });
    }

    pub fn give(&mut self, submitter: &str, seats: f64, with_leftovers: bool, now: i64) {
        let new = Given { seats: 0.0, first_match: now, last_match: now, with_leftovers, in_use: 0.0 };
        let given = self.given.entry(submitter.to_owned()).or_insert(new);
        given.in_use += seats;
        given.seats = given.in_use;
        given.last_match = now;
        given.with_leftovers = with_leftovers;
        self.kept = (self.kept - seats).max(0.0);
    }
}

fn key(reservation: &str, period: Period) -> String {
    format!("{reservation}/{}/", period.start)
}
