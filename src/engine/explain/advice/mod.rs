//! What would get an idle job a slot. Changes to the job and to matching knobs are tried before they are suggested.

use classad::{Ad, BinaryOp, Expr, Name, Residual, Value};

use super::operands::Pair;
use super::standings::{self, ReplayedAttempt, Standings};
use super::{Cause, Change, Effect, Quota, Remedy, Side, Standing};
use crate::cycle::{DecisionId, Replay, Settings};
use crate::fairshare::ROOT;
use crate::pool::attributes::{job_ad, slot_ad};
use crate::pool::{Resources, SlotId, Submitter};

/// For how many slots a change of the job is worked out.
const MOST_SLOTS: usize = 4000;
/// Attributes that say whose job it is, which its owner cannot choose.
const IDENTITY: [&str; 6] = ["owner", "user", "acctgroup", "accountinggroup", "submitter", "x509"];

/// An attempt that found no slot, to be made again with changes.
pub(super) struct Remedies<'a> {
    pub attempt: ReplayedAttempt<'a>,
    pub standings: &'a Standings,
    /// The decision before which the attempt is made.
    pub decision_id: DecisionId,
    pub submitter: &'a Submitter,
}

/// A job changed to suit one slot.
struct ChangedJob {
    job: Ad,
    changes: Vec<Change>,
    /// How much it gives up: a fraction for each request that is lowered, and more for anything else.
    loss: f64,
}

impl Remedies<'_> {
    pub fn for_cause(&self, cause: &Cause) -> Vec<Remedy> {
        let submitter = self.submitter.name.clone();
        let untried = |change| Remedy { changes: vec![change], effect: Effect::Untried };
        let cost = self.standings.least_cost.unwrap_or(1.0).max(1.0);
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
                let raise = |settings: &mut Settings| {
                    settings.matching.limit_maxima.named.insert(limit.name.clone(), maximum);
                };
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

    fn name(&self, slot: SlotId) -> String {
        self.attempt.replay.record.pool.slot(slot).name().to_owned()
    }

    /// The least change to the job that gets it a free slot.
    fn change_job(&self) -> Option<Remedy> {
        let replay = self.attempt.replay;
        let free = replay.record.pool.slot_ids().filter_map(|id| Some((id, standings::free(replay, id)?.clone())));
        let (slot, changes) = self.least_change(free, |attempt, slot| attempt.would_match(slot))?;
        Some(Remedy { changes, effect: Effect::Matches { slot: self.name(slot) } })
    }

    /// The least change that lets the job fit a slot at all.
    fn change_job_for_later(&self) -> Option<Remedy> {
        let emptied =
            self.standings.slots(Standing::Mismatch).map(|id| (id, standings::emptied(self.attempt.replay, id)));
        let (slot, changes) = self.least_change(emptied, |attempt, slot| attempt.fits_when_empty(slot))?;
        Some(Remedy { changes, effect: Effect::Fits { slot: self.name(slot) } })
    }

    fn least_change(
        &self,
        slots: impl Iterator<Item = (SlotId, Ad)>,
        passes: impl Fn(ReplayedAttempt<'_>, SlotId) -> bool,
    ) -> Option<(SlotId, Vec<Change>)> {
        let mut best: Option<(SlotId, ChangedJob)> = None;
        for (id, slot) in slots.take(MOST_SLOTS) {
            let changed = self.job_to_suit(&slot);
            if !changed.changes.is_empty() && best.as_ref().is_none_or(|(_, best)| changed.loss < best.loss) {
                let request = self.attempt.replay.prepare(self.submitter, &[], &changed.job);
                if passes(ReplayedAttempt { request: &request, ..self.attempt }, id) {
                    best = Some((id, changed));
                }
            }
        }
        best.map(|(id, changed)| (id, changed.changes))
    }

    fn job_to_suit(&self, slot: &Ad) -> ChangedJob {
        let cx = self.attempt.replay.context();
        let mut changed = ChangedJob { job: self.attempt.request.ad().clone(), changes: Vec::new(), loss: 0.0 };
        for resource in Resources::of_slot(slot, &cx).iter().filter(|resource| resource.amount > 0.0) {
            let request = format!("Request{}", resource.name);
            if let Some(asked) = changed.job.evaluate(&request, Some(slot), &cx).as_number()
                && asked > resource.amount
            {
                changed.set(&request, resource.value(), 1.0 - resource.amount / asked);
            }
        }
        // A clause is shown with its value, which must not come from a private attribute.
        let mut public = slot.clone();
        for private in slot.iter().filter(|each| each.is_private()) {
            public.remove(private.name());
        }
        let requirements = slot_ad::REQUIREMENTS.expr(slot).map(|expr| classad::specialize(expr, &public, &cx));
        for SimpleClause { op, name, value } in requirements.iter().flat_map(simple_clauses) {
            let present = changed.job.evaluate(name, Some(slot), &cx);
            let is_identity = IDENTITY.iter().any(|start| name.as_str().to_ascii_lowercase().starts_with(start));
            if !is_identity && op.apply(&present, &value).as_bool() != Some(true) {
                changed.set(name.as_str(), value, 1.0);
            }
        }
        let seen = standings::as_seen(slot, &changed.job, &cx).into_owned();
        changed.drop_failing(&Pair { job: &seen, slot, cx: &cx });
        changed
    }

    /// The knobs that would let the job displace others.
    fn preempt(&self) -> Vec<Remedy> {
        let settings = &self.attempt.replay.record.settings.matching;
        let has = |standing| self.standings.first(standing).is_some();
        let mut remedies = Vec::new();
        if settings.consider_preemption && !settings.pslot_preemption && has(Standing::Full) {
            let allow = |settings: &mut Settings| settings.matching.pslot_preemption = true;
            remedies.extend(self.with_knob("ALLOW_PSLOT_PREEMPTION", true, &[], allow));
        }
        if settings.consider_preemption && has(Standing::Retiring) {
            let retiring: Vec<SlotId> = self.standings.slots(Standing::Retiring).collect();
            remedies.extend(self.with_knob("NEGOTIATOR_CONSIDER_EARLY_PREEMPTION", true, &retiring, |_| {}));
        }
        if has(Standing::Protected) {
            let allow = |settings: &mut Settings| settings.matching.preemption_requirements = Some(true.into());
            remedies.extend(self.with_knob("PREEMPTION_REQUIREMENTS", true, &[], allow));
        }
        remedies
    }

    /// The attempt again under other settings; `None` unless a slot then passes.
    fn with_knob(
        &self,
        name: &str,
        value: impl ToString,
        untrimmed: &[SlotId],
        change: impl FnOnce(&mut Settings),
    ) -> Option<Remedy> {
        let record = self.attempt.replay.record;
        let mut settings = Settings::clone(&record.settings);
        change(&mut settings);
        let mut replay = Replay::supposing(record, &settings, untrimmed);
        replay.advance_to(self.decision_id);
        let attempt = ReplayedAttempt { replay: &replay, ..self.attempt };
        let slot = self.standings.slots_where(Standing::suits).find(|slot| attempt.would_match(*slot))?;
        Some(Remedy { changes: vec![knob(name, value)], effect: Effect::Matches { slot: self.name(slot) } })
    }
}

impl ChangedJob {
    fn set(&mut self, attribute: &str, value: Value, loss: f64) {
        self.changes.push(Change::JobAttribute { attribute: attribute.to_owned(), value: value.to_string() });
        self.job.set(attribute, value);
        self.loss += loss;
    }

    fn drop_failing(&mut self, pair: &Pair<'_>) {
        let Some(requirements) = job_ad::REQUIREMENTS.get(pair.job) else { return };
        let holds = |clause: &&Expr| pair.evaluate(clause, Side::Job).as_bool() == Some(true);
        let (kept, dropped): (Vec<&Expr>, _) = requirements.expr().conjuncts().into_iter().partition(holds);
        if dropped.is_empty() {
            return;
        }
        let rest = kept.into_iter().cloned().reduce(|left, right| Expr::binary(BinaryOp::And, left, right));
        let rest = rest.unwrap_or_else(|| true.into());
        self.loss += 2.0 * dropped.len() as f64;
        let clauses = dropped.iter().map(ToString::to_string).collect();
        self.changes.push(Change::DropClauses { clauses, requirements: rest.to_string() });
        job_ad::REQUIREMENTS.set(&mut self.job, rest);
    }
}

/// A slot's clause of the form `TARGET.name op value`.
struct SimpleClause<'a> {
    op: BinaryOp,
    name: &'a Name,
    value: Value,
}

/// The clauses of a slot's specialised `Requirements` that one value of a job's attribute would satisfy.
fn simple_clauses(requirements: &Residual) -> Vec<SimpleClause<'_>> {
    use BinaryOp::{And, Equal, GreaterOrEqual, Is, LessOrEqual};
    let mut found = Vec::new();
    let mut pending = vec![requirements];
    while let Some(clause) = pending.pop() {
        match clause {
            Residual::Other(name) => found.push(SimpleClause { op: Equal, name, value: true.into() }),
            Residual::Binary(And, left, right) => pending.extend([&**right, &**left]),
            Residual::Binary(op @ (Equal | Is | LessOrEqual | GreaterOrEqual), left, right) => {
                // Asking for none of something is no remedy.
                if let (Residual::Other(name), Residual::Constant(value)) = (&**left, &**right)
                    && !(*op == LessOrEqual && value.as_number().is_none_or(|most| most <= 0.0))
                {
                    found.push(SimpleClause { op: *op, name, value: value.clone() });
                }
            }
            _ => {}
        }
    }
    found
}

/// The changes to a group's knobs that would leave room for a slot of this `cost`.
fn more_quota(quota: &Quota, cost: f64) -> Vec<Remedy> {
    let group = &quota.group;
    if group == ROOT {
        return Vec::new();
    }
    let accept_surplus = |group: &str| knob(&format!("GROUP_ACCEPT_SURPLUS_{group}"), true);
    // A full ancestor must accept surplus too, whatever is changed for the group itself.
    let remedy = |mut changes: Vec<Change>| {
        changes.extend(quota.full_ancestor.as_deref().map(accept_surplus));
        Remedy { changes, effect: Effect::Untried }
    };
    if quota.is_held_by_ancestor() {
        return vec![remedy(Vec::new())];
    }
    let raise = knob(&format!("GROUP_QUOTA_{group}"), (quota.usage + cost).ceil());
    let mut remedies = vec![remedy(vec![raise])];
    if !quota.accepts_surplus {
        remedies.push(remedy(vec![accept_surplus(group)]));
    }
    remedies
}

fn knob(name: &str, value: impl ToString) -> Change {
    Change::Knob { knob: name.to_owned(), value: value.to_string() }
}
