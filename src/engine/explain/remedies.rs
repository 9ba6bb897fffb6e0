//! What would get an idle job a slot. Changes to the job and to matching knobs are tried before they are suggested.

use classad::{Ad, BinaryOp, Expr, Name, Residual, Value};

use super::census::{self, Attempt, Census};
use super::operands::Pair;
use super::{Cause, Change, Effect, Quota, Remedy, Side, Standing};
use crate::cycle::{Replay, Settings};
use crate::fairshare::ROOT;
use crate::matching::room;
use crate::pool::Submitter;

/// How many slots a job is fitted to.
const MOST_FITTINGS: usize = 4000;
/// Attributes that say whose job it is, which its owner cannot choose.
const IDENTITY: [&str; 6] = ["owner", "user", "acctgroup", "accountinggroup", "submitter", "x509"];

/// An attempt that found no slot, to be made again with changes.
pub(super) struct Trials<'a> {
    pub attempt: Attempt<'a>,
    pub census: &'a Census,
    pub step: usize,
    pub submitter: &'a Submitter,
}

/// A job changed to suit one slot.
struct Fitted {
    job: Ad,
    changes: Vec<Change>,
    /// How much it gives up: a fraction for each request that is lowered, and more for anything else.
    sacrifice: f64,
}

impl Trials<'_> {
    pub fn remedies(&self, cause: &Cause) -> Vec<Remedy> {
        let submitter = self.submitter.name.clone();
        let untried = |change| Remedy { changes: vec![change], effect: Effect::Untried };
        let cost = self.census.cheapest.unwrap_or(1.0).max(1.0);
        match cause {
            Cause::NeverFits => {
                let mut remedies: Vec<Remedy> =
                    self.change_job().into_iter().chain(self.change_job_for_later()).collect();
                remedies.dedup_by(|later, now| later.changes == now.changes);
                remedies
            }
            Cause::Busy { .. } | Cause::Draining { .. } => {
                self.change_job().into_iter().chain(self.preempt()).collect()
            }
            Cause::ConcurrencyLimit(limit) => {
                let maximum = (limit.in_use + limit.asked).ceil();
                let raise =
                    |settings: &mut Settings| _ = settings.policy.limits.named.insert(limit.name.clone(), maximum);
                let name = format!("{}_LIMIT", limit.name.to_ascii_uppercase());
                vec![self.with_knob(&name, maximum, &[], raise).unwrap_or_else(|| untried(knob(&name, maximum)))]
            }
            Cause::Share { .. } => vec![untried(Change::PriorityFactor { submitter })],
            Cause::Ceiling { usage, .. } => {
                vec![untried(Change::Ceiling { submitter, ceiling: (usage + cost).ceil() as i64 })]
            }
            Cause::GroupQuota(quota) => more_quota(quota, cost),
            _ => Vec::new(),
        }
    }

    fn name(&self, place: usize) -> String {
        self.attempt.replay.record.slots[place].slot.name().to_owned()
    }

    /// The least change to the job that gets it a free slot.
    fn change_job(&self) -> Option<Remedy> {
        let replay = self.attempt.replay;
        let free =
            (0..replay.record.slots.len()).filter_map(|place| Some((place, census::free(replay, place)?.clone())));
        let passes = |attempt: Attempt<'_>, place| attempt.is_candidate(place) && has_claim(replay, place);
        let (place, changes) = self.least_change(free, passes)?;
        Some(Remedy { changes, effect: Effect::Matches { slot: self.name(place) } })
    }

    /// The least change that lets the job fit a slot at all.
    fn change_job_for_later(&self) -> Option<Remedy> {
        let replay = self.attempt.replay;
        let whole = (0..replay.record.slots.len()).filter(|place| self.census.standings[*place] == Standing::Mismatch);
        let emptied = whole.map(|place| (place, census::emptied(replay, place)));
        let (place, changes) = self.least_change(emptied, |attempt, place| attempt.fits_when_empty(place))?;
        Some(Remedy { changes, effect: Effect::Fits { slot: self.name(place) } })
    }

    fn least_change(
        &self,
        slots: impl Iterator<Item = (usize, Ad)>,
        passes: impl Fn(Attempt<'_>, usize) -> bool,
    ) -> Option<(usize, Vec<Change>)> {
        let mut best: Option<(usize, Fitted)> = None;
        for (place, slot) in slots.take(MOST_FITTINGS) {
            let fitted = self.fit(&slot);
            if !fitted.changes.is_empty() && best.as_ref().is_none_or(|(_, best)| fitted.sacrifice < best.sacrifice) {
                let bid = self.attempt.replay.bid(self.submitter, &[], None, &fitted.job);
                if passes(Attempt { bid: &bid, ..self.attempt }, place) {
                    best = Some((place, fitted));
                }
            }
        }
        best.map(|(place, fitted)| (place, fitted.changes))
    }

    fn fit(&self, slot: &Ad) -> Fitted {
        let cx = self.attempt.replay.context();
        let mut fitted = Fitted { job: self.attempt.bid.ad().clone(), changes: Vec::new(), sacrifice: 0.0 };
        for resource in room::resources(slot) {
            let request = format!("Request{resource}");
            if let Some(asked) = fitted.job.evaluate(&request, Some(slot), &cx).as_number()
                && let Some(offered) = slot.number(&resource).filter(|offered| *offered > 0.0 && *offered < asked)
            {
                fitted.set(&request, room::whole_if_possible(offered), 1.0 - offered / asked);
            }
        }
        // A demand is shown with its value, which must not come from a private attribute.
        let mut public = slot.clone();
        slot.iter().filter(|each| each.is_private()).for_each(|each| _ = public.remove(each.name()));
        let requirements = slot.get("Requirements").map(|each| classad::specialize(each.expr(), &public, &cx));
        for (demand, name, value) in requirements.iter().flat_map(demands) {
            let present = fitted.job.evaluate(name, Some(slot), &cx);
            let is_identity = IDENTITY.iter().any(|start| name.as_str().to_ascii_lowercase().starts_with(start));
            if !is_identity && demand.apply(&present, &value).as_bool() != Some(true) {
                fitted.set(name.as_str(), value, 1.0);
            }
        }
        let seen = census::as_seen(slot, &fitted.job, &cx).into_owned();
        fitted.drop_failing(&Pair { job: &seen, slot, cx: &cx });
        fitted
    }

    /// The knobs that would let the job displace others.
    fn preempt(&self) -> Vec<Remedy> {
        let (record, census) = (self.attempt.replay.record, self.census);
        let (policy, has) = (&record.settings.policy, |standing| census.first(standing).is_some());
        let mut remedies = Vec::new();
        if policy.consider_preemption && !policy.pslot_preemption && has(Standing::Full) {
            let allow = |settings: &mut Settings| settings.policy.pslot_preemption = true;
            remedies.extend(self.with_knob("ALLOW_PSLOT_PREEMPTION", true, &[], allow));
        }
        if policy.consider_preemption && has(Standing::Retiring) {
            let retiring = (0..record.slots.len()).filter(|place| census.standings[*place] == Standing::Retiring);
            let knob = "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION";
            remedies.extend(self.with_knob(knob, true, &retiring.collect::<Vec<_>>(), |_| {}));
        }
        if has(Standing::Protected) {
            let allow = |settings: &mut Settings| settings.policy.preemption_requirements = Some(true.into());
            remedies.extend(self.with_knob("PREEMPTION_REQUIREMENTS", true, &[], allow));
        }
        remedies
    }

    /// The attempt again under other settings; `None` unless a slot then passes.
    fn with_knob(
        &self,
        name: &str,
        value: impl ToString,
        untrimmed: &[usize],
        change: impl FnOnce(&mut Settings),
    ) -> Option<Remedy> {
        let record = self.attempt.replay.record;
        let mut settings = Settings::clone(&record.settings);
        change(&mut settings);
        let mut replay = Replay::supposing(record, &settings, untrimmed);
        replay.advance(self.step);
        let attempt = Attempt { replay: &replay, ..self.attempt };
        let mut hopeful = (0..record.slots.len()).filter(|place| self.census.standings[*place] < Standing::Draining);
        let place = hopeful.find(|place| attempt.is_candidate(*place) && has_claim(&replay, *place))?;
        Some(Remedy { changes: vec![knob(name, value)], effect: Effect::Matches { slot: self.name(place) } })
    }
}

impl Fitted {
    fn set(&mut self, attribute: &str, value: Value, sacrifice: f64) {
        self.changes.push(Change::JobAttribute { attribute: attribute.to_owned(), value: value.to_string() });
        self.job.set(attribute, value);
        self.sacrifice += sacrifice;
    }

    fn drop_failing(&mut self, pair: &Pair<'_>) {
        let Some(requirements) = pair.job.get("Requirements") else { return };
        let holds = |clause: &&Expr| pair.evaluate(clause, Side::Job).as_bool() == Some(true);
        let (kept, dropped): (Vec<&Expr>, _) = requirements.expr().conjuncts().into_iter().partition(holds);
        if dropped.is_empty() {
            return;
        }
        let rest = kept.into_iter().cloned().reduce(|left, right| Expr::binary(BinaryOp::And, left, right));
        let rest = rest.unwrap_or_else(|| true.into());
        self.sacrifice += 2.0 * dropped.len() as f64;
        let clauses = dropped.iter().map(ToString::to_string).collect();
        self.changes.push(Change::DropClauses { clauses, requirements: rest.to_string() });
        self.job.set("Requirements", rest);
    }
}

/// The clauses of a slot's residual that one value of a job's attribute would satisfy.
fn demands(requirements: &Residual) -> Vec<(BinaryOp, &Name, Value)> {
    use BinaryOp::{And, Equal, GreaterOrEqual, Is, LessOrEqual};
    let (mut found, mut pending) = (Vec::new(), vec![requirements]);
    while let Some(clause) = pending.pop() {
        match clause {
            Residual::Other(name) => found.push((Equal, name, true.into())),
            Residual::Binary(And, left, right) => pending.extend([&**right, &**left]),
            Residual::Binary(op @ (Equal | Is | LessOrEqual | GreaterOrEqual), left, right) => {
                // Asking for none of something is no remedy.
                if let (Residual::Other(name), Residual::Constant(value)) = (&**left, &**right)
                    && !(*op == LessOrEqual && value.as_number().is_none_or(|most| most <= 0.0))
                {
                    found.push((*op, name, value.clone()));
                }
            }
            _ => {}
        }
    }
    found
}

fn has_claim(replay: &Replay<'_>, place: usize) -> bool {
    replay.offer(place).and_then(|offer| replay.matcher.listed(offer)).is_some_and(|offer| offer.can_be_claimed())
}

fn more_quota(quota: &Quota, cost: f64) -> Vec<Remedy> {
    let surplus = |group: &str| knob(&format!("GROUP_ACCEPT_SURPLUS_{group}"), true);
    let above = quota.full_ancestor.as_deref().map(surplus);
    let own = match quota {
        Quota { group, .. } if group == ROOT => Vec::new(),
        _ if quota.is_held_by_ancestor() => vec![None],
        Quota { group, usage, accepts_surplus, .. } => {
            let raised = knob(&format!("GROUP_QUOTA_{group}"), (usage + cost).ceil());
            [raised].into_iter().chain((!accepts_surplus).then(|| surplus(group))).map(Some).collect()
        }
    };
    let remedy = |own: Option<Change>| Remedy {
        changes: own.into_iter().chain(above.clone()).collect(),
        effect: Effect::Untried,
    };
    own.into_iter().map(remedy).collect()
}

fn knob(name: &str, value: impl ToString) -> Change {
    Change::Knob { knob: name.to_owned(), value: value.to_string() }
}
