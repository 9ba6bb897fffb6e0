//! A *waiter*: a request that lacks room, as it is known from one cycle to the next.

use classad::{Ad, Name};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::pool::stored_ad::{StoredAd, from_note, to_note};
use crate::pool::{Request, Resource, Resources, Submitter};

#[derive(Debug, Clone, Default)]
pub(super) struct Waiter {
    pub submitter: String,
    pub schedd: String,
    /// The request's first job, as `cluster.proc`.
    pub job: String,
    /// When it began to lack room.
    pub since: i64,
    /// When one of its jobs last got a slot.
    pub last_match: Option<i64>,
    /// One for each of its first jobs, oldest first.
    pub reserved: Vec<Reserved>,
    /// Its place in the line for a further reservation, if the last cycle left it there.
    pub queued: Option<Queued>,
    /// When its first job was submitted, as far as this cycle has seen.
    pub arrival: i64,
    /// The slot that did not have room in time.
    pub timed_out_slot: Option<String>,
    /// The first of the cycles in a row that have not found it lacking only room.
    pub unconfirmed_since: Option<i64>,
    /// Whether this cycle has been offered it.
    pub was_offered: bool,
    /// Whether this cycle has found it lacking only room.
    pub is_confirmed: bool,
    /// Whether this cycle has matched the last of its jobs that it was offered.
    pub is_served: bool,
    /// Whether this cycle has tried the slots of a subpool for a first reservation, and none suited.
    pub found_no_slot: bool,
}

/// The slot that a waiter has reserved.
#[derive(Debug, Clone)]
pub(super) struct Reserved {
    /// Its name, which unlike its id outlasts a restart of the startd.
    pub slot: String,
    pub at: i64,
    /// What must be free for the job. `None` is all of the slot.
    pub needed: Option<Resources>,
    /// With backfill, when the slot is expected to have that.
    pub room_at: Option<i64>,
    /// The first such time that was known, from which the time-out counts.
    pub first_room_at: Option<i64>,
    /// This cycle has found that it will have room later than was expected.
    pub is_late: bool,
}

/// A waiter that only `NEGOTIATOR_RESERVE_FRACTION` keeps from a reservation.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Queued {
    pub subpool: String,
    pub rank: Rank,
    /// Of the slot that it would reserve.
    pub cores: f64,
}

/// A place in that line, with the arrival of the waiter's first job. Less goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Rank {
    /// Older jobs have kept its submitter from a reservation for too long.
    Overdue(i64),
    InTurn(i64),
}

impl Reserved {
    /// The attributes of a waiter's second reservation end in `2`, and so on.
    fn suffix(position: usize) -> String {
        if position == 0 { String::new() } else { (position + 1).to_string() }
    }

    fn from_note(note: &Ad, position: usize, now: i64) -> Option<Self> {
        let suffix = Self::suffix(position);
        let resource = |pair: &str| {
            let (name, amount) = pair.split_once('=')?;
            Some(Resource::new(Name::new(name), amount.parse().ok()?))
        };
        Some(Self {
            slot: note.stored_string(&format!("Slot{suffix}"))?,
            at: note.stored_integer(&format!("ReservedAt{suffix}"))?.min(now),
            needed: note
                .stored_string(&format!("Needs{suffix}"))
                .and_then(|list| list.split(',').map(resource).collect()),
            room_at: note.stored_integer(&format!("RoomAt{suffix}")),
            first_room_at: note.stored_integer(&format!("FirstRoomAt{suffix}")),
            is_late: false,
        })
    }

    fn write_to(&self, note: &mut Ad, position: usize) {
        let suffix = Self::suffix(position);
        note.set(format!("Slot{suffix}").as_str(), self.slot.as_str());
        if let Some(needed) = &self.needed {
            let pairs: Vec<String> = needed.iter().map(|each| format!("{}={}", each.name, each.amount)).collect();
            note.set(format!("Needs{suffix}").as_str(), pairs.join(","));
        }
        for (name, time) in
            [("ReservedAt", Some(self.at)), ("RoomAt", self.room_at), ("FirstRoomAt", self.first_room_at)]
        {
            if let Some(time) = time {
                note.set(format!("{name}{suffix}").as_str(), time);
            }
        }
    }
}

/// The same for the alike jobs of one submitter. Unlike an autocluster id, it outlasts a restart of the schedd.
pub(super) fn key(submitter: &Submitter, request: &Request) -> String {
    let mut common: Vec<_> = request.ad.iter().filter(|each| Request::is_common(each.name())).collect();
    common.sort_unstable_by(|a, b| a.name().cmp(b.name()));
    let whose = [submitter.name.as_bytes(), submitter.schedd_name.as_deref().unwrap_or_default().as_bytes()];
    let mut digest = Sha256::new();
    for part in whose.into_iter().chain(common.into_iter().map(|each| each.line())) {
        digest.update(part);
        digest.update([0]);
    }
    hex::encode(&digest.finalize()[..12])
}

impl Waiter {
    pub fn is_of(&self, submitter: &Submitter) -> bool {
        self.submitter == submitter.name && Some(&self.schedd) == submitter.schedd_name.as_ref()
    }

    /// `None` for a note that somebody has cut short. No time is taken to be later than `now`.
    pub fn from_note(note: &Ad, now: i64) -> Option<Self> {
        let time = |name: &str| note.stored_integer(name).map(|time| time.min(now));
        Some(Self {
            submitter: note.stored_string("Submitter")?,
            schedd: note.stored_string("Schedd")?,
            job: note.stored_string("Job")?,
            since: time("WaitingSince")?,
            last_match: time("LastMatch"),
            reserved: (0..).map_while(|position| Reserved::from_note(note, position, now)).collect(),
            queued: from_note(note),
            timed_out_slot: note.stored_string("TimedOutSlot"),
            unconfirmed_since: time("DoubtedSince"),
            ..Self::default()
        })
    }

    pub fn to_note(&self) -> Ad {
        let mut note = self.queued.as_ref().map(to_note).unwrap_or_default();
        note.set("Submitter", self.submitter.as_str());
        note.set("Schedd", self.schedd.as_str());
        note.set("Job", self.job.as_str());
        note.set("WaitingSince", self.since);
        if let Some(time) = self.last_match {
            note.set("LastMatch", time);
        }
        for (position, reserved) in self.reserved.iter().enumerate() {
            reserved.write_to(&mut note, position);
        }
        if let Some(slot) = &self.timed_out_slot {
            note.set("TimedOutSlot", slot.as_str());
        }
        if let Some(since) = self.unconfirmed_since {
            note.set("DoubtedSince", since);
        }
        note
    }
}
