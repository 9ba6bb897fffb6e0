//! One of stock's cycles against ours on the look from before it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashSet};

use super::classify::{Sides, Verdict, classify};
use super::figures::{self, StockAccounts};
use super::logs::StockCycle;
use super::movement::Movement;
use super::pairing::{ComparedMatch, IdleJobs, Unpaired, unpaired};
use super::{Class, Comparison, Difference, Made};
use crate::config::{self, Config, ConfigError};
use crate::tools::image::accounts::Accounts;
use crate::tools::image::{PoolImage, Scenario};
use crate::tools::model::negotiator::SingleCycle;
use engine::cycle::Record;
use engine::pool::Slot;

/// All that is known of a cycle.
pub(super) struct Evidence<'a> {
    pub before: &'a PoolImage,
    pub after: &'a PoolImage,
    pub stock: &'a StockCycle,
    pub accounts: &'a Accounts,
    /// `accounts` were read after the next cycle had begun.
    pub has_later_priorities: bool,
    /// `None` if they could not be read before the next cycle began.
    pub stock_accounts: Option<&'a StockAccounts>,
    /// Those of the cycle before.
    pub earlier_accounts: Option<&'a StockAccounts>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum NotCompared {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("our cycle was too long to be recorded")]
    TooLong,
}

pub(super) fn compare(config: &Config, evidence: &Evidence<'_>) -> Result<Comparison, NotCompared> {
    let Evidence { before, stock, accounts, .. } = *evidence;
    let began = Instant::now();
    let record = negotiate(config, evidence, &before.slots)?;
    let our_seconds = began.elapsed().as_secs_f64();
    let jobs = IdleJobs::new(before, &record);
    let sides = Sides::new(record, stock, &jobs);
    let mut differences = differences(config, evidence, &sides, &jobs)?;
    differences.sort_by_key(|difference| Reverse(difference.class));
    let made = |made: &ComparedMatch| Made {
        submitter: made.submitter.clone(),
        job: made.job.to_string(),
        slot: made.slot.clone(),
    };
    Ok(Comparison {
        time: accounts.updated_at,
        look_age_seconds: accounts.updated_at.saturating_sub(before.time),
        our_seconds,
        stock_matches: stock.matches.len(),
        agreed: stock.matches.len() - differences.iter().filter(|difference| difference.stock.is_some()).count(),
        matches: sides.ours.iter().map(made).collect(),
        differences,
        figures: figures::check(evidence, &sides.record),
        ..Comparison::default()
    })
}

/// A tie goes to the slot that is listed first. So a second cycle, with stock's slots at the head of the list, breaks
/// ties as stock did. What differs only in the first cycle comes from ties, however far their effects have spread.
fn differences(
    config: &Config,
    evidence: &Evidence<'_>,
    first: &Sides,
    jobs: &IdleJobs<'_>,
) -> Result<Vec<Difference>, NotCompared> {
    let at_first = unpaired(&first.stock, &first.ours);
    if at_first.is_empty() {
        return Ok(Vec::new());
    }
    let second = Sides::new(negotiate(config, evidence, &in_stocks_order(evidence))?, evidence.stock, jobs);
    let left = unpaired(&second.stock, &second.ours);
    let caches = config.boolean("NEGOTIATOR_MATCHLIST_CACHING")?;
    let movement = Movement::new(evidence, &second, jobs);
    let verdicts = classify(&second, &left, &movement, evidence.stock, caches);
    let mut differences: Vec<_> =
        left.iter().zip(verdicts).map(|(each, verdict)| describe(&second, *each, verdict)).collect();

    let stocks_left: HashSet<usize> = left.iter().filter_map(|each| each.stock).collect();
    let ours_left: HashSet<_> = left.iter().filter_map(|each| Some(&second.ours[each.ours?].autocluster)).collect();
    let is_gone = |each: &Unpaired| match (each.stock, each.ours) {
        (Some(position), _) => !stocks_left.contains(&position),
        (None, ours) => ours.is_some_and(|position| !ours_left.contains(&&first.ours[position].autocluster)),
    };
    let reason = "we agree once equally ranked slots are taken in stock's order";
    differences.extend(
        at_first.into_iter().filter(is_gone).map(|each| describe(first, each, Verdict::new(Class::Tie, reason))),
    );
    Ok(differences)
}

fn negotiate(config: &Config, evidence: &Evidence<'_>, slots: &[Arc<Slot>]) -> Result<Record, NotCompared> {
    let image = PoolImage { time: evidence.accounts.updated_at, slots: slots.to_vec(), ..evidence.before.clone() };
    let accountant = evidence.accounts.accountant(config::fairshare::read(config)?);
    let single = SingleCycle::run(Scenario { config: config.clone(), accountant, image })?;
    let record = single.cycle.record;
    if record.is_complete { Ok(record) } else { Err(NotCompared::TooLong) }
}

fn in_stocks_order(evidence: &Evidence<'_>) -> Vec<Arc<Slot>> {
    let first_uses =
        evidence.stock.matches.iter().enumerate().rev().map(|(position, made)| (made.slot.as_str(), position));
    let positions: HashMap<&str, usize> = first_uses.collect();
    let mut slots = evidence.before.slots.clone();
    slots.sort_by_cached_key(|slot| {
        let first_use = positions.get(slot.name());
        (first_use.is_none(), first_use)
    });
    slots
}

fn describe(sides: &Sides, unpaired: Unpaired, verdict: Verdict) -> Difference {
    let Verdict { class, reason } = verdict;
    let (stock, ours) = sides.both(unpaired);
    let slot = |made: &ComparedMatch| made.slot.clone();
    let (submitter, job) =
        stock.or(ours).map(|made| (made.submitter.clone(), made.job.to_string())).unwrap_or_default();
    Difference { class, submitter, job, stock: stock.map(slot), ours: ours.map(slot), reason }
}
