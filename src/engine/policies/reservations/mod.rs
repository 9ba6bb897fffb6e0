//! Keeping a partitionable slot for a request that smaller jobs would overtake for ever.

mod book;
mod hosts;
mod plea;
mod waiter;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use self::book::Book;
use self::plea::Plea;
use self::waiter::Waiter;
use super::{Attempted, Marks, ReservationSettings, Scene};
use crate::fairshare::{Entitlement, Notes, Seat, TurnEnd};
use crate::matching::Mark;
use crate::pool::{Hold, Rejection, Request, Slot, Submitter, Wait};

/// Further requests wait without being remembered.
const MOST_WAITERS: usize = 10_000;
/// The longest that a wait outlasts its cause, in seconds. Shares flicker and schedds miss a cycle.
const LONGEST_DOUBT: i64 = 600;

pub(super) struct Reservations<'a> {
    book: Book<'a>,
    submitters: &'a [Submitter],
    without_jobs: Vec<&'a Submitter>,
    waiters: BTreeMap<String, Waiter>,
    /// The keys by schedd and job, for a request whose attributes have changed.
    keys: HashMap<(String, String), String>,
    turn: Option<Seat>,
    /// How far each submitter was below its share when it first came up. Later spins only pass on what others could not
    /// use, and those others would have the room first.
    below_share: HashMap<usize, f64>,
    /// The key and first job of the request under way.
    serving: Option<(String, String)>,
    /// The submitters that had a whole turn, and those that got a match, after which a schedd may hold jobs back.
    heard_out: HashSet<usize>,
    matched: HashSet<usize>,
}

impl<'a> Reservations<'a> {
    pub fn open(
        settings: &'a ReservationSettings,
        notes: Notes,
        scene: Scene<'a>,
        now: i64,
        marks: &mut Marks,
    ) -> Self {
        let mut book = Book::new(settings, scene, now);
        let read = |(key, note)| Some((key, Waiter::from_note(&note, now)?));
        let mut waiters: BTreeMap<String, Waiter> = notes.into_iter().filter_map(read).collect();
        waiters.values_mut().for_each(|waiter| book.resume(waiter, marks));
        let keys = waiters.iter().map(|(key, each)| ((each.schedd.clone(), each.job.clone()), key.clone())).collect();
        let (below_share, heard_out, matched) = Default::default();
        Self {
            book,
            submitters: scene.submitters,
            without_jobs: scene.advertised.iter().filter(|each| each.idle_jobs <= 0).collect(),
            waiters,
            keys,
            turn: None,
            below_share,
            serving: None,
            heard_out,
            matched,
        }
    }

    pub fn begin_turn(&mut self, entitlement: Entitlement) {
        let Entitlement { seat, share, whole, usage, limit, fair_room, .. } = entitlement;
        self.turn = Some(seat);
        let below_share = if limit > 0.0 { limit } else { (share * whole - usage).min(0.0) };
        self.below_share.entry(seat.submitter).or_insert(fair_room.unwrap_or(below_share));
    }

    fn submitter(&self) -> Option<&'a Submitter> {
        self.submitters.get(self.turn?.submitter)
    }

    /// Opens the request's own slot to it, until the next request.
    pub fn begin_request(&mut self, request: &Request, marks: &mut Marks) {
        self.end_request(marks);
        let Some(submitter) = self.submitter() else { return };
        let (key, job) = (waiter::key(submitter, request), format!("{}.{}", request.cluster, request.proc));
        if !self.waiters.contains_key(&key) {
            let old = self.keys.remove(&(submitter.schedd_name.clone().unwrap_or_default(), job.clone()));
            let is_theirs = |old: &String| self.waiters.get(old).is_some_and(|waiter| waiter.is_of(submitter));
            let waiter = old.filter(is_theirs).and_then(|old| self.waiters.remove(&old));
            self.waiters.extend(waiter.map(|waiter| (key.clone(), waiter)));
        }
        if let Some(waiter) = self.waiters.get_mut(&key) {
            if !std::mem::replace(&mut waiter.was_offered, true) {
                waiter.job.clone_from(&job);
            }
            marks.extend(self.book.host_of(waiter).map(|host| (self.book.hosts.all[host].place, Mark::default())));
        }
        self.serving = Some((key, job));
    }

    fn end_request(&mut self, marks: &mut Marks) {
        let host = self.serving.take().and_then(|(key, _)| self.book.host_of(self.waiters.get(&key)?));
        marks.extend(host.map(|host| &self.book.hosts.all[host]).map(|host| (host.place, host.mark())));
    }

    pub fn matched(&mut self, slot: &Slot, cost: f64, marks: &mut Marks) {
        self.matched.extend(self.turn.map(|seat| seat.submitter));
        if let (Some(submitter), Some(host)) = (self.submitter(), self.book.hosts.named(slot.name())) {
            host.charge(&submitter.name, cost);
        }
        if let Some(mut waiter) = self.serving.as_ref().and_then(|(key, _)| self.waiters.remove(key)) {
            self.book.release(&mut waiter, &format!("the job was matched with {}", slot.name()), marks);
        }
    }

    pub fn rejected(&mut self, attempted: Attempted<'_>, rejection: &Rejection, marks: &mut Marks) -> Option<Wait> {
        if !rejection.concurrency_limits.is_empty() || rejection.submitter_limit {
            return None;
        }
        let (submitter, (key, job)) = (self.submitter()?, self.serving.as_ref()?);
        let below_share = *self.below_share.get(&self.turn?.submitter)?;
        let demand = self.book.hosts.demand(attempted.bid.ad(), attempted.cx);
        let plea = Plea { attempted, settings: self.book.settings, submitter: &submitter.name, below_share, demand };
        let is_reserved = self.waiters.get(key).is_some_and(|waiter| waiter.reserved.is_some());
        let has_place = self.waiters.len() < MOST_WAITERS || self.waiters.contains_key(key);
        if !(is_reserved || (has_place && self.book.hosts.all.iter().any(|host| plea.is_worth_waiting_for(host)))) {
            return None;
        }
        let waiter = self.waiters.entry(key.clone()).or_insert_with(|| Waiter {
            submitter: submitter.name.clone(),
            schedd: submitter.schedd_name.clone().unwrap_or_default(),
            job: job.clone(),
            since: self.book.now,
            was_offered: true,
            ..Waiter::default()
        });
        let wait = self.book.provide(waiter, &plea, marks);
        waiter.is_confirmed |= wait.is_some();
        wait
    }

    pub fn end_turn(&mut self, end: TurnEnd, marks: &mut Marks) {
        self.end_request(marks);
        let seat = self.turn;
        let is_whole = end == TurnEnd::OutOfRequests && seat.is_some_and(|seat| seat.job_priorities.is_none());
        self.heard_out.extend(seat.filter(|_| is_whole).map(|seat| seat.submitter));
    }

    pub fn close(mut self) -> (Notes, Vec<Hold>) {
        let places: HashMap<_, _> =
            self.submitters.iter().enumerate().map(|(at, it)| ((&*it.name, it.schedd_name.as_deref()), at)).collect();
        let (now, longest_doubt) = (self.book.now, self.book.settings.after.min(LONGEST_DOUBT));
        self.waiters.retain(|_, waiter| {
            waiter.doubted_since = if waiter.is_confirmed { None } else { waiter.doubted_since.or(Some(now)) };
            let is_gone = match places.get(&(&*waiter.submitter, Some(&*waiter.schedd))) {
                Some(place) if self.submitters[*place].idle_jobs <= 0 => true,
                Some(place) => !waiter.was_offered && self.heard_out.contains(place) && !self.matched.contains(place),
                // A collector that has restarted may not have the ad yet.
                None => self.without_jobs.iter().any(|submitter| waiter.is_of(submitter)),
            };
            let cause = match waiter.doubted_since.is_some_and(|since| now.saturating_sub(since) >= longest_doubt) {
                _ if is_gone => "the job is no longer offered",
                true if waiter.was_offered => "room is no longer all that the job lacks",
                true => "the job has not been offered for too long",
                false => return true,
            };
            self.book.release(waiter, cause, &mut Marks::new());
            false
        });
        let holds = self.waiters.values().filter_map(|waiter| self.book.reservation(waiter)).map(Hold::Reserved);
        let holds = holds.collect();
        (self.waiters.into_iter().map(|(key, waiter)| (key, waiter.to_note())).collect(), holds)
    }
}
