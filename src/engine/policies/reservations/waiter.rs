//! A *waiter*: a request that lacks room, as it is known from one cycle to the next.

use classad::Ad;
use sha2::{Digest, Sha256};

use crate::pool::stored_ad::StoredAd;
use crate::pool::{Request, Submitter};

#[derive(Debug, Clone, Default)]
pub(super) struct Waiter {
    pub submitter: String,
    pub schedd: String,
    /// The request's first job, as `cluster.proc`.
    pub job: String,
    /// When it began to lack room.
    pub since: i64,
    pub reserved: Option<Reserved>,
    /// The slot that did not have room in time.
    pub timed_out_slot: Option<String>,
    /// The first of the cycles in a row that have not found it lacking only room.
    pub unconfirmed_since: Option<i64>,
    /// Whether this cycle has been offered it.
    pub was_offered: bool,
    /// Whether this cycle has found it lacking only room.
    pub is_confirmed: bool,
}

/// The slot that a waiter has reserved.
#[derive(Debug, Clone)]
pub(super) struct Reserved {
    /// Its name, which unlike its id outlasts a restart of the startd.
    pub slot: String,
    pub at: i64,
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
            reserved: note.stored_string("Slot").zip(time("ReservedAt")).map(|(slot, at)| Reserved { slot, at }),
            timed_out_slot: note.stored_string("TimedOutSlot"),
            unconfirmed_since: time("DoubtedSince"),
            ..Self::default()
        })
    }

    pub fn to_note(&self) -> Ad {
        let mut note = Ad::new();
        note.set("Submitter", self.submitter.as_str());
        note.set("Schedd", self.schedd.as_str());
        note.set("Job", self.job.as_str());
        note.set("WaitingSince", self.since);
        if let Some(Reserved { slot, at }) = &self.reserved {
            note.set("Slot", slot.as_str());
            note.set("ReservedAt", *at);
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
