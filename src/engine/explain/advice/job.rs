//! Changing a job to suit one slot, in the ways that a submit file allows.

use classad::{Ad, BinaryOp, Context, Expr, Name, Residual, Value};

use super::clauses::{self, Rewritten, all_of, loss};
use super::devices;
use crate::cycle::Replay;
use crate::explain::operands::has_prefix;
use crate::explain::standings;
use crate::explain::{Change, Edit};
use crate::matching::as_consumed;
use crate::pool::attributes::{job_ad, slot_ad};
use crate::pool::{Resource, Resources, SlotId};

/// How the names begin of attributes that say whose job it is, or that HTCondor sets itself.
const NOT_THE_OWNERS: &str = "Owner User OsUser Acct Accounting Submit x509 AuthToken Authenticated NiceUser Request \
    Require GPUs Remote Num Last Cumulative Committed Cluster ProcId GlobalJobId QDate Entered JobUniverse JobStatus \
    JobPrio JobRunCount JobStart JobCurrent ImageSize DiskUsage MemoryUsage ResidentSetSize ExecutableSize Cmd Iwd \
    Condor Concurrency Transfer ShouldTransfer FileSystemDomain Scheduler DAG WantDocker WantContainer DockerImage \
    ContainerImage InteractiveJob MinHosts MaxHosts Deferral _";

/// What every job takes some of.
const BASIC_RESOURCES: [&str; 4] = ["Cpus", "Memory", "Disk", "Swap"];

/// A job changed to suit one slot.
#[derive(Clone)]
pub(super) struct ChangedJob {
    pub job: Ad,
    pub changes: Vec<Change>,
    pub edits: Vec<Edit>,
    /// How much it gives up, in the measure of [`loss`].
    pub loss: f64,
}

impl ChangedJob {
    /// `own` are the clauses that its owner can change. `None` if no change that is safe could help. Whether this one
    /// does is yet to be tried.
    pub fn to_suit(job: &Ad, own: &[Expr], id: SlotId, slot: &Ad, replay: &Replay<'_>) -> Option<Self> {
        let cx = &replay.context();
        let resources = Resources::of_slot(slot, cx);
        let is_unneeded = |resource: &Resource| {
            resource.amount > 0.0
                && !BASIC_RESOURCES.iter().any(|basic| resource.name == Name::new(basic))
                && Resource::asked(&resource.name, job, slot, cx).amount == 0.0
        };
        let has_unneeded_devices = resources.iter().any(is_unneeded);
        let is_partitionable = replay.record.pool.slot(id).is_partitionable();
        // On a static slot the job would hold them.
        if has_unneeded_devices && !is_partitionable {
            return None;
        }

        let mut changed = Self { job: job.clone(), changes: Vec::new(), edits: Vec::new(), loss: 0.0 };
        let totals = Resources::when_empty(slot, cx);
        for resource in resources.iter() {
            changed.lower_request(resource, totals.amount(&resource.name), slot, cx)?;
            changed = devices::to_suit(changed, resource, slot, cx)?;
        }
        changed.satisfy_slot(slot, !has_unneeded_devices, cx);
        changed.rewrite_requirements(own, id, slot, replay)?;
        // Among equals, leave the cores of a machine with GPUs to the jobs that need those.
        changed.loss += if has_unneeded_devices { loss::CORRECTION } else { 0.0 };
        Some(changed).filter(|changed| !changed.changes.is_empty())
    }

    /// Changes the ad. A later change of an attribute replaces an earlier.
    pub fn set(&mut self, name: &str, expr: Expr) {
        self.changes.retain(|change| !matches!(change, Change::JobAttribute { attribute, .. } if attribute == name));
        self.changes.push(Change::JobAttribute { attribute: name.to_owned(), value: expr.to_string() });
        self.job.set(name, expr);
    }

    /// Notes how the owner would make a change.
    pub fn note(&mut self, edit: Edit, loss: f64) {
        if let Edit::Set { command, .. } = &edit {
            self.edits.retain(|earlier| !matches!(earlier, Edit::Set { command: same, .. } if same == command));
        }
        self.edits.push(edit);
        self.loss += loss;
    }

    /// `None` if the slot has none of what the job asks for, or only scraps of memory or disk.
    fn lower_request(&mut self, offered: &Resource, total: Option<f64>, slot: &Ad, cx: &dyn Context) -> Option<()> {
        let asked = Resource::asked(&offered.name, &self.job, slot, cx).amount;
        if asked <= offered.amount {
            return Some(());
        }
        let is_disk = offered.name == Name::new("Disk");
        let is_space = is_disk || offered.name == *slot_ad::MEMORY.name();
        if offered.amount <= 0.0 || is_space && total.is_some_and(|total| offered.amount < asked.min(total) / 2.0) {
            return None;
        }
        // Free disk space changes from one ad to the next.
        let amount = if is_disk { round_amount_below(offered.amount * 0.95) } else { offered.amount };
        self.lower(&Resource::new(offered.name.clone(), amount), asked);
        Some(())
    }

    /// Asks for `less`, in place of what was `asked`.
    pub fn lower(&mut self, less: &Resource, asked: f64) {
        let name = less.name.as_str().to_ascii_lowercase();
        let value = match name.as_str() {
            "memory" => format!("{}MB", less.amount),
            "disk" => with_unit(less.amount),
            _ => less.value().to_string(),
        };
        self.set(&format!("Request{}", less.name), less.value().into());
        self.note(Edit::Set { command: format!("request_{name}"), value }, 1.0 - less.amount / asked);
    }

    /// Gives the job what the slot's `Requirements` look for, as far as that is less of a resource, or an attribute of
    /// the site's own.
    fn satisfy_slot(&mut self, slot: &Ad, may_add_attributes: bool, cx: &dyn Context) {
        let is_accepted = |job: &Ad| {
            as_consumed(slot, job, cx)
                .is_ok_and(|job| slot_ad::REQUIREMENTS.against(slot, &job, cx).as_bool() == Some(true))
        };
        let Some(requirements) = slot_ad::REQUIREMENTS.expr(slot).filter(|_| !is_accepted(&self.job)) else { return };
        let mut wishes = wishes(&classad::specialize(requirements, &public(slot), cx));
        wishes.retain(|wish| {
            let present = self.job.evaluate(&wish.name, Some(slot), cx);
            let is_less =
                wish.value.as_number().zip(present.as_number()).is_some_and(|(new, old)| 0.0 < new && new < old);
            let is_sites = !NOT_THE_OWNERS.split_whitespace().any(|start| has_prefix(wish.name.as_str(), start));
            wish.op.apply(&present, &wish.value).as_bool() != Some(true)
                && if wish.resource().is_some() { is_less } else { is_sites && may_add_attributes }
        });
        // Of the branches of an `||`, the first is kept.
        for index in (0..wishes.len()).rev() {
            let mut job = self.job.clone();
            for (_, wish) in wishes.iter().enumerate().rev().filter(|(other, _)| *other != index) {
                job.set(&wish.name, wish.value.clone());
            }
            if is_accepted(&job) {
                wishes.remove(index);
            }
        }
        for wish in wishes.iter().rev() {
            match wish.resource() {
                Some(less) => self.lower(&less, Resource::asked(&less.name, &self.job, slot, cx).amount),
                None => {
                    self.set(wish.name.as_str(), wish.value.clone().into());
                    let edit = Edit::Set { command: format!("+{}", wish.name), value: wish.value.to_string() };
                    self.note(edit, loss::NEW_ATTRIBUTE);
                }
            }
        }
    }

    /// `None` if a clause fails that the owner cannot change, or that reads what was not fetched of the slot.
    fn rewrite_requirements(&mut self, own: &[Expr], id: SlotId, slot: &Ad, replay: &Replay<'_>) -> Option<()> {
        let cx = &replay.context();
        let record = replay.record;
        let requirements = job_ad::REQUIREMENTS.expr(&self.job)?.clone();
        let job = standings::as_seen(slot, &self.job, cx).into_owned();
        let holds = |clause: &Expr| classad::evaluate(clause, &job, Some(slot), cx).as_bool() == Some(true);
        let is_hidden =
            |name: &Name| !job.contains(name) && !slot.contains(name) && record.may_hide(record.pool.slot(id), name);
        let is_nowhere = |name: &Name| {
            let mut sample = record.pool.slots.values().take(super::MOST_SLOTS);
            !job.contains(name) && !slot.contains(name) && !sample.any(|each| each.slot.ad().contains(name))
        };
        let mut kept = Vec::new();
        let mut dropped = Vec::new();
        for clause in requirements.conjuncts() {
            if holds(clause) {
                kept.push(clause.clone());
            } else if clause.references().iter().any(|reference| is_hidden(&reference.name)) {
                return None;
            } else if clause.to_string() == "TARGET.FileSystemDomain == MY.FileSystemDomain" {
                self.set("ShouldTransferFiles", "YES".into());
                self.note(
                    Edit::Set { command: "should_transfer_files".into(), value: "YES".into() },
                    loss::NEW_ATTRIBUTE,
                );
                kept.push(Expr::parse("TARGET.HasFileTransfer").ok()?);
            } else {
                own.iter().find(|own| *own == clause)?;
                let rewritten = Rewritten::to_suit(clause, &public(slot), &holds, &is_nowhere);
                self.note(rewritten.edit("requirements", clause), rewritten.loss);
                match rewritten.with {
                    Some(with) => kept.push(with),
                    None if clauses::is_like_condor_submits(clause) => return None,
                    None => dropped.push(clause.to_string()),
                }
            }
        }
        if !dropped.is_empty() {
            let rest = all_of(kept);
            self.changes.push(Change::DropClauses { clauses: dropped, requirements: rest.to_string() });
            job_ad::REQUIREMENTS.set(&mut self.job, rest);
        } else if !kept.iter().eq(requirements.conjuncts()) {
            self.set(job_ad::REQUIREMENTS.text(), all_of(kept));
        }
        Some(())
    }
}

/// A suggestion shows a value, which must not come from a private attribute.
fn public(slot: &Ad) -> Ad {
    let mut public = slot.clone();
    for private in slot.iter().filter(|each| each.is_private()) {
        public.remove(private.name());
    }
    public
}

/// A slot's clause of the form `TARGET.name op value`.
struct Wish {
    name: Name,
    op: BinaryOp,
    value: Value,
}

impl Wish {
    /// So much of a resource, if the clause is about a `Request...`.
    fn resource(&self) -> Option<Resource> {
        let name = self.name.as_str();
        let resource = name.get("Request".len()..).filter(|_| has_prefix(name, "Request"))?;
        Some(Resource::new(Name::new(resource), self.value.as_number()?))
    }
}

/// The parts of a slot's specialised `Requirements` that one value of a job's attribute would satisfy, in order.
fn wishes(requirements: &Residual) -> Vec<Wish> {
    use BinaryOp::{And, Equal, GreaterOrEqual, Is, LessOrEqual, Or};
    let mut found = Vec::new();
    let mut pending = vec![requirements];
    while let Some(clause) = pending.pop() {
        match clause {
            Residual::Other(name) => found.push(Wish { name: name.clone(), op: Equal, value: true.into() }),
            Residual::Binary(And | Or, left, right) => pending.extend([&**right, &**left]),
            Residual::Binary(op @ (Equal | Is | LessOrEqual | GreaterOrEqual), left, right) => {
                let (name, op, value) = match (&**left, *op, &**right) {
                    (Residual::Other(name), op, Residual::Constant(value)) => (name, op, value),
                    (Residual::Constant(value), LessOrEqual, Residual::Other(name)) => (name, GreaterOrEqual, value),
                    (Residual::Constant(value), GreaterOrEqual, Residual::Other(name)) => (name, LessOrEqual, value),
                    (Residual::Constant(value), op, Residual::Other(name)) => (name, op, value),
                    _ => continue,
                };
                if !value.is_undefined() {
                    found.push(Wish { name: name.clone(), op, value: value.clone() });
                }
            }
            _ => {}
        }
    }
    found
}

const KB_IN_MB: f64 = 1024.0;
const KB_IN_GB: f64 = 1024.0 * 1024.0;

/// Whole GB or MB, if there are ten of them.
fn round_amount_below(kilobytes: f64) -> f64 {
    let unit = [KB_IN_GB, KB_IN_MB].into_iter().find(|unit| kilobytes >= 10.0 * unit).unwrap_or(1.0);
    ((kilobytes / unit).floor() * unit).max(1.0)
}

fn with_unit(kilobytes: f64) -> String {
    let units = [(KB_IN_GB, "GB"), (KB_IN_MB, "MB")];
    let (size, unit) = units.into_iter().find(|(size, _)| kilobytes % size == 0.0).unwrap_or((1.0, "KB"));
    format!("{}{unit}", kilobytes / size)
}
