//! What must hold after every cycle, whatever the peers did. It is judged by what they showed and heard.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::collector::Collector;
use super::fault::{Fault, PAUSE};
use super::locked;
use super::schedd::{Heard, OFFLINE};
use super::stage::{Seen, Stage};
use super::world::{Advert, CANARY, CANARY_SLOT, SCHEDDS, SECRET, cores_of_a_job};
use crate::daemon::accountant_file;
use crate::daemon::schedule::CycleKind;
use engine::fairshare::{Accountant, Field};
use sys::time;

/// For asking the next collector.
const HEAD_START: Duration = Duration::from_millis(500);
/// One fetch asks for the instance, statistics, a knob, a listing, changed slots twice, two halves, the slots that
/// changed sides, and all.
const MOST_QUERIES: u32 = 10;

/// What the policies and the pending matches keep in the accountant's file.
pub const NOTES: [&str; 6] = ["Deferred", "Failed", "GroupUsage", "Pending", "Waiter", "Wake"];

pub type Verdict = Result<(), String>;

macro_rules! require {
    ($condition:expr, $($complaint:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($complaint)*));
        }
    };
}
pub(super) use require;

/// A match of an earlier cycle, which may still be pending.
pub struct EarlierMatch {
    user: String,
    slot: String,
    cost: usize,
    /// `None` if it never reached its schedd, or need not count.
    claim: Option<String>,
    /// When its cycle ended, in Unix seconds.
    ended: i64,
    /// The same, or the earliest that the clock has shown since.
    since: i64,
    has_timed_out: bool,
}

impl EarlierMatch {
    /// After the clock has been set back, a new process cannot tell that a match in the file is old.
    pub fn note_restart(&mut self, stage: &Stage) {
        let seems_recent = time::unix_time() - self.ended <= timeout(stage);
        if seems_recent && (self.has_timed_out || self.since < self.ended) {
            self.has_timed_out = false;
            self.since = self.ended;
            self.claim = None;
        }
    }
}

fn timeout(stage: &Stage) -> i64 {
    stage.settings.cycle.policies.pending_match_timeout.unwrap()
}

/// A match, as the log has it.
struct Made<'a> {
    user: &'a str,
    schedd: &'a str,
    slot: &'a str,
}

/// `deleted` is a user whose record was deleted during the cycle. The cycle's matches are added to `earlier`.
pub fn check(stage: &Stage, seen: &Seen, deleted: Option<&str>, earlier: &mut Vec<EarlierMatch>) -> Verdict {
    no_secret_is_written(stage, seen)?;
    no_peer_outstays_its_time(stage, seen)?;
    priorities_are_finite(&stage.file().lock())?;
    let Some(finished) = &seen.finished else {
        require!(seen.collector_faults.iter().all(Option::is_some), "aborted, although a collector was healthy");
        return Ok(());
    };
    for made in earlier.iter_mut() {
        made.since = made.since.min(seen.start);
        made.has_timed_out |= seen.start - made.since > timeout(stage);
    }
    if !finished.is_news {
        let is_repeated = |heard: &Heard| finished.kind == CycleKind::Extra && heard.claim == OFFLINE;
        require!(seen.heard.iter().flatten().all(is_repeated), "a cycle with matches left no trace");
        return Ok(());
    }
    let fetched = seen.log.lines().find(|line| line.contains(" bytes of ads from ")).ok_or("no fetch is logged")?;
    let has_served = |collector: &&Collector| fetched.contains(&format!(":{}", collector.address.port()));
    let collector = locked(&stage.collectors.iter().find(has_served).unwrap().state);
    let made: Vec<_> = seen.log.lines().filter_map(Made::read).collect();
    require!(made.len() == finished.statistics.report.matches, "the log and the statistics count different matches");

    claims_go_out_once(seen, &collector.shown)?;
    healthy_schedds_get_their_matches(stage, seen, &made)?;
    let is_canary = |ad: &classad::Ad| ad.string("Name").unwrap() == CANARY && ad.integer("IdleJobs") == Some(1);
    let is_perch_free = collector.shown.contains_key(CANARY_SLOT)
        && earlier.iter().all(|made| made.user != CANARY || made.has_timed_out);
    if is_perch_free && collector.model.submitters.iter().any(is_canary) {
        let is_idle = locked(&stage.world.schedds[SCHEDDS].state).queues[CANARY][0].jobs > 0;
        require!(!is_idle, "the canary was not served");
    }
    usage_is_the_weight_charged(&stage.file().lock(), &collector.shown, &made, earlier, deleted)?;
    for made in made.iter().filter(|made| !collector.shown[made.slot].claims.is_empty()) {
        let is_it = |heard: &&Heard| heard.user == made.user && heard.slot == made.slot;
        let is_new = |heard: &&Heard| {
            earlier.iter().all(|other| other.has_timed_out || other.claim.as_ref() != Some(&heard.claim))
        };
        let claim = seen.heard.iter().flatten().filter(is_it).find(is_new).map(|heard| heard.claim.clone());
        let since = seen.start + seen.duration.as_secs() as i64;
        let cost = made.cost(&collector.shown);
        earlier.push(EarlierMatch {
            user: made.user.into(),
            slot: made.slot.into(),
            cost,
            claim,
            ended: since,
            since,
            has_timed_out: false,
        });
    }
    the_file_reloads(stage)
}

impl<'a> Made<'a> {
    fn read(line: &'a str) -> Option<Self> {
        let mut words = line.split_once("      Matched ")?.1.trim_end_matches(" (offline)").split(' ');
        Some(Self { user: words.nth(1)?, schedd: words.next()?, slot: words.next_back()? })
    }

    fn cost(&self, shown: &BTreeMap<String, Advert>) -> usize {
        shown[self.slot].weight.unwrap_or(cores_of_a_job(self.user))
    }
}

fn no_secret_is_written(stage: &Stage, seen: &Seen) -> Verdict {
    let file = std::fs::read_to_string(&stage.settings.accountant_file.path).unwrap();
    let ads = seen.finished.iter().flat_map(|finished| &finished.accounting_ads).flat_map(classad::Ad::iter);
    let ads: String = ads.map(|attribute| String::from_utf8_lossy(attribute.line()).into_owned()).collect();
    for (place, text) in [("the log", &seen.log), ("the accountant's file", &file), ("an Accounting ad", &ads)] {
        require!(!text.contains(SECRET), "a secret is in {place}");
    }
    Ok(())
}

/// Healthy peers take no simulated time at all.
fn no_peer_outstays_its_time(stage: &Stage, seen: &Seen) -> Verdict {
    let (settings, duration) = (&stage.settings, seen.duration);
    let collectors = seen.collector_faults.iter().flatten().map(|fault| match fault {
        Fault::Crawls => PAUSE * MOST_QUERIES,
        _ => settings.collector.timeout + 2 * HEAD_START,
    });
    let prefetching = settings.schedd.prefetch_max_time.filter(|_| settings.schedd.prefetch);
    let while_answering = settings.cycle.time_limits.schedd + prefetching.unwrap_or_default();
    let schedds = seen.schedd_faults.iter().flatten().map(|fault| match fault {
        Fault::Crawls | Fault::Repeats => while_answering + settings.schedd.timeout,
        Fault::Raves => while_answering + 2 * settings.schedd.timeout,
        _ => settings.schedd.timeout,
    });
    let most: Duration = collectors.chain(schedds).sum();
    require!(duration <= most, "the cycle took {duration:?}, but the time-outs of its faulty peers allow {most:?}");
    Ok(())
}

fn priorities_are_finite(accountant: &Accountant) -> Verdict {
    for (name, record) in accountant.records() {
        let priority = record.effective_priority();
        require!(priority.is_finite() && priority >= 0.5, "{name} has priority {priority}");
    }
    Ok(())
}

fn claims_go_out_once(seen: &Seen, shown: &BTreeMap<String, Advert>) -> Verdict {
    let mut claims = BTreeSet::new();
    for heard in seen.heard.iter().flatten().filter(|heard| heard.claim != OFFLINE) {
        require!(claims.insert(&heard.claim), "a claim was handed out twice: {heard:?}");
        let is_its_own = shown.get(&heard.slot).is_some_and(|slot| slot.claims.contains(&heard.claim));
        require!(is_its_own, "the collector shows no such claim: {heard:?}");
    }
    Ok(())
}

fn healthy_schedds_get_their_matches(stage: &Stage, seen: &Seen, made: &[Made<'_>]) -> Verdict {
    for ((schedd, fault), heard) in stage.world.schedds.iter().zip(&seen.schedd_faults).zip(&seen.heard) {
        let sent = made.iter().filter(|made| made.schedd == schedd.identity);
        let sent: Vec<_> = sent.map(|made| (made.user, made.slot)).collect();
        let arrived: Vec<_> = heard.iter().map(|heard| (heard.user.as_str(), heard.slot.as_str())).collect();
        require!(arrived.iter().all(|each| sent.contains(each)), "{arrived:?} arrived, but only {sent:?} is charged");
        if fault.is_none() {
            require!(arrived == sent, "{sent:?} was sent to a healthy schedd, but {arrived:?} arrived");
            require!(heard.iter().all(|heard| heard.was_wanted), "more matches than jobs: {heard:?}");
        }
    }
    let is_on_a_faulty_schedd = |user: &String| {
        let mut faulty = stage.world.schedds.iter().zip(&seen.schedd_faults).filter(|(_, fault)| fault.is_some());
        faulty.any(|(schedd, _)| seen.log.contains(&format!("Negotiating with {user} at {}", schedd.identity)))
    };
    for user in seen.finished.iter().flat_map(|finished| &finished.statistics.report.submitters_failed) {
        require!(user.starts_with("stranded") || is_on_a_faulty_schedd(user), "{user} failed on a healthy schedd");
    }
    Ok(())
}

fn usage_is_the_weight_charged(
    accountant: &Accountant,
    shown: &BTreeMap<String, Advert>,
    made: &[Made<'_>],
    earlier: &[EarlierMatch],
    deleted: Option<&str>,
) -> Verdict {
    let held = shown.values().filter_map(|slot| Some((slot.user.as_deref()?, slot.weight?)));
    let matched = made.iter().map(|made| (made.user, made.cost(shown)));
    let users = accountant.records().map(|(name, _)| name).filter(|name| name.contains('@'));
    let mut expected: BTreeMap<&str, f64> = users.map(|user| (user, 0.0)).collect();
    held.chain(matched).for_each(|(user, weight)| *expected.entry(user).or_default() += weight as f64);
    for (user, weight) in expected.into_iter().filter(|(user, _)| Some(*user) != deleted) {
        let usage = accountant.record(user).map(|record| record.number(Field::WeightedResourcesUsed));
        let (least, most) = pending_weight(user, earlier, shown);
        require!(
            usage.is_some_and(|usage| (weight + least..=weight + most).contains(&usage)),
            "{user} holds or was given weight {weight}, and {least} to {most} is pending, but has usage {usage:?}"
        );
    }
    Ok(())
}

/// A match counts while its slot lists its claim id, and not while its claim is shown. In between it may.
fn pending_weight(user: &str, earlier: &[EarlierMatch], shown: &BTreeMap<String, Advert>) -> (f64, f64) {
    let mut least = 0.0;
    let mut most = 0.0;
    for made in earlier.iter().filter(|made| made.user == user && !made.has_timed_out) {
        let claim = made.claim.as_ref();
        if claim.is_some() && shown.values().any(|slot| slot.held_under.as_ref() == claim) {
            continue;
        }
        most += made.cost as f64;
        if claim.zip(shown.get(&made.slot)).is_some_and(|(claim, slot)| slot.claims.contains(claim)) {
            least += made.cost as f64;
        }
    }
    (least, most)
}

fn the_file_reloads(stage: &Stage) -> Verdict {
    let accountant = stage.file().lock();
    let reloaded = accountant_file::load(&stage.settings.accountant_file.path, accountant.settings().clone());
    let reloaded = reloaded.map_err(|error| error.to_string())?;
    // Mere ageing may wait, and the shares are never saved. Loading counts usage again from the slots held.
    let mut skipped = vec![Field::SubmitterShare, Field::SubmitterLimit, Field::ResourcesUsed];
    skipped.push(Field::WeightedResourcesUsed);
    if reloaded.updated_at() != accountant.updated_at() {
        skipped.extend([Field::Priority, Field::AccumulatedUsage, Field::WeightedAccumulatedUsage]);
        skipped.extend([Field::BeginUsageTime, Field::LastUsageTime, Field::UnchargedTime]);
        skipped.push(Field::WeightedUnchargedTime);
    }
    let state = |accountant: &Accountant| -> BTreeSet<String> {
        let lines = accountant.records().flat_map(|(name, record)| {
            let mut ad = record.to_ad();
            skipped.iter().for_each(|field| drop(ad.remove(field.name())));
            let lines = ad.iter().map(|attribute| format!("{name}: {}", String::from_utf8_lossy(attribute.line())));
            lines.chain([format!("{name} holds {:?}", accountant.resources_of(name))]).collect::<Vec<_>>()
        });
        let notes = NOTES.into_iter().flat_map(|kind| accountant.notes(kind));
        let notes = notes.flat_map(|(name, ad)| {
            Vec::from_iter(ad.iter().map(|it| format!("{name}: {} = {}", it.name(), it.expr())))
        });
        lines.chain(notes).collect()
    };
    let (in_memory, on_disk) = (state(&accountant), state(&reloaded));
    let (lost, stale): (Vec<_>, Vec<_>) =
        (in_memory.difference(&on_disk).collect(), on_disk.difference(&in_memory).collect());
    require!(in_memory == on_disk, "the file lacks {lost:?}, and has {stale:?}");
    Ok(())
}
