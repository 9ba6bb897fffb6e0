//! Which clauses of a job's expressions its owner has written, and how one could be written to suit a slot or a device.

use classad::{Ad, BinaryOp, Expr, Name, Value};

use crate::cycle::Record;
use crate::explain::Edit;
use crate::explain::operands::has_prefix;
use crate::pool::attributes::job_ad;
use crate::pool::sole_reference;
use crate::words::nearest;

/// What only the clauses read that `condor_submit` adds, besides a job's `Request...` attributes.
const READ_BY_CONDOR_SUBMIT: &str = "Arch OpSys CondorVersion DiskUsage FileSystemDomain HasFileTransfer \
    HasFileTransferPluginMethods HasJobTransferPlugins HasPerFileEncryption HasJava HasVM VM_Type VM_AvailNum VM_Memory \
    JobVMMemory HasDocker DockerNetworks HasContainer HasDockerURL HasSIF HasSandboxImage HasTDP \
    HasEncryptExecuteDirectory HasJobDeferral DeferralTime HasSelfCheckpointTransfers CUDAVersion";

/// How much a job gives up by each kind of change. Lowering a request costs the fraction that is given up.
pub(super) mod loss {
    pub const CORRECTION: f64 = 0.01;
    pub const OTHER_BOUND: f64 = 0.5;
    pub const NEW_ATTRIBUTE: f64 = 1.0;
    pub const OTHER_PLATFORM: f64 = 1.5;
    pub const DROPPED_CLAUSE: f64 = 2.0;
}

/// How many of a cycle's requests are searched for the site's clauses.
const MOST_REQUESTS: usize = 200;

/// The clauses of the job's `Requirements` that its owner can change.
///
/// If the owner has written none, the site's stand in their place. So those are left out that the configuration names,
/// or that come after the owner's in another job.
pub(super) fn owners_clauses(job: &Ad, record: &Record) -> Vec<Expr> {
    let mut own = job_ad::REQUIREMENTS.expr(job).map(written_by_owner).unwrap_or_default();
    let appended = &record.settings.appended_requirements;
    own.retain(|clause| !appended.iter().any(|each| each.conjuncts().contains(&clause)));
    for other in record.requests.iter().filter_map(|request| request.ad.as_ref()).take(MOST_REQUESTS) {
        if let Some(requirements) = job_ad::REQUIREMENTS.expr(&other.unpack()) {
            let others_own = written_by_owner(requirements);
            own.retain(|clause| others_own.contains(clause) || !requirements.conjuncts().contains(&clause));
        }
    }
    own
}

/// The clauses of `Requirements` that stand in the submit file's `requirements`.
///
/// `condor_submit` puts those first, in one pair of brackets. Then come the site's `APPEND_REQUIREMENTS` and its own.
/// A job transform may add to the whole on either side.
fn written_by_owner(requirements: &Expr) -> Vec<Expr> {
    let operands = outer_operands(requirements);
    let added = |operand: &Expr| operand.conjuncts().into_iter().filter(|each| is_like_condor_submits(each)).count();
    if let [whole] = operands.iter().filter(|each| added(each) > 0).collect::<Vec<_>>()[..]
        && added(whole) > 2
        && let Some(inner) = within_brackets(whole)
    {
        return written_by_owner(&inner);
    }
    let own = match within_brackets(operands[0]) {
        // Without a `requirements`, this one of its own comes first.
        Some(first) if first.conjuncts().len() == 1 && first.to_string().starts_with("TARGET.Arch == ") => Vec::new(),
        Some(_) => operands[0].conjuncts(),
        None => requirements.conjuncts(),
    };
    own.into_iter().cloned().collect()
}

/// The operands of the outermost `&&`s, with their brackets.
fn outer_operands(expr: &Expr) -> Vec<&Expr> {
    let mut operands = Vec::new();
    let mut rest = expr;
    while let Some((BinaryOp::And, left, right)) = rest.as_binary() {
        operands.push(right);
        rest = left;
    }
    operands.push(rest);
    operands.reverse();
    operands
}

fn within_brackets(operand: &Expr) -> Option<Expr> {
    let text = operand.to_string();
    Expr::parse(text.strip_prefix('(')?.strip_suffix(')')?).ok().filter(|_| operand.as_binary().is_none())
}

/// Whether `condor_submit` adds such a clause, or would if this one went.
pub(super) fn is_like_condor_submits(clause: &Expr) -> bool {
    clause.references().iter().any(|reference| {
        let name = reference.name.as_str();
        has_prefix(name, "Request") || READ_BY_CONDOR_SUBMIT.split_whitespace().any(|it| it.eq_ignore_ascii_case(name))
    })
}

/// `clauses`, joined by `&&`.
pub(super) fn all_of(clauses: Vec<Expr>) -> Expr {
    clauses.into_iter().reduce(|left, right| Expr::binary(BinaryOp::And, left, right)).unwrap_or_else(|| true.into())
}

/// What becomes of a clause that fails.
pub(super) struct Rewritten {
    /// `None` if it is dropped.
    pub with: Option<Expr>,
    pub loss: f64,
}

impl Rewritten {
    /// The least change after which the clause `holds` of `other`, a device or a slot's public ad. A name is taken for a slip only
    /// if it `is_nowhere`.
    pub fn to_suit(
        clause: &Expr,
        other: &Ad,
        holds: &dyn Fn(&Expr) -> bool,
        is_nowhere: &dyn Fn(&Name) -> bool,
    ) -> Self {
        if let Some(quoted) = quoted(clause, is_nowhere).filter(holds) {
            return Self { with: Some(quoted), loss: loss::CORRECTION };
        }
        let spelt = respelt(clause, other, is_nowhere);
        if let Some(spelt) = spelt.clone().filter(holds) {
            return Self { with: Some(spelt), loss: loss::CORRECTION };
        }
        let rebound = with_other_bound(spelt.as_ref().unwrap_or(clause), other);
        match rebound.into_iter().find(|(with, _)| holds(with)) {
            Some((with, loss)) => Self { with: Some(with), loss },
            None => Self { with: None, loss: loss::DROPPED_CLAUSE },
        }
    }

    pub fn edit(&self, command: &str, clause: &Expr) -> Edit {
        let command = command.to_owned();
        let clause = clause.to_string();
        match &self.with {
            Some(with) => Edit::ReplaceClause { command, clause, with: with.to_string() },
            None => Edit::DropClause { command, clause },
        }
    }
}

/// For `Site == north`, where nobody has a `north`, the clause `Site == "north"`.
fn quoted(clause: &Expr, is_nowhere: &dyn Fn(&Name) -> bool) -> Option<Expr> {
    let (op, left, right) = clause.as_binary()?;
    let word = sole_reference(right).filter(|word| is_nowhere(&word.name))?;
    Some(Expr::binary(op, left.clone(), word.name.as_str().into()))
}

/// The clause with one name that nobody has replaced by that of `other` which was probably meant.
fn respelt(clause: &Expr, other: &Ad, is_nowhere: &dyn Fn(&Name) -> bool) -> Option<Expr> {
    let unknown = clause.references().into_iter().map(|each| each.name).find(|name| is_nowhere(name))?;
    let names = other.iter().map(|each| each.name().as_str());
    // A slot's `GPUs_Capability` and `CUDACapability` are `Capability` to the device.
    let unprefixed = ["GPUs_", "CUDA"].into_iter().find(|prefix| has_prefix(unknown.as_str(), prefix));
    let unprefixed = unprefixed.map(|prefix| &unknown.as_str()[prefix.len()..]).filter(|rest| other.contains(*rest));
    let meant = unprefixed.or_else(|| nearest(unknown.as_str(), names))?;
    Expr::parse(clause.to_string().replace(unknown.as_str(), meant)).ok()
}

/// For a clause `name op constant`, the clauses with another constant, each with its loss.
fn with_other_bound(clause: &Expr, other: &Ad) -> Vec<(Expr, f64)> {
    use BinaryOp::{Equal, Greater, GreaterOrEqual, Is, Less, LessOrEqual};
    let Some((op, name, bound)) = clause.as_binary() else { return Vec::new() };
    let Some((reference, bound)) = sole_reference(name).zip(bound.as_literal()) else { return Vec::new() };
    // An expression could lead to something private.
    let offered = other.get(&reference.name).and_then(|it| it.expr().as_literal());
    let Some(offered) = offered.cloned() else { return Vec::new() };
    let with = |op, value: Value| Expr::binary(op, name.clone(), value.into());
    let mut found = Vec::from_iter(unquoted(bound).map(|number| (with(op, number), loss::CORRECTION)));
    let is_platform = has_prefix(reference.name.as_str(), "OpSys") || reference.name == Name::new("Arch");
    match (op, offered.as_number().filter(|offered| *offered > 0.0)) {
        (Greater | GreaterOrEqual, Some(number)) => found.push((with(GreaterOrEqual, offered), gap(bound, number))),
        (Less | LessOrEqual, Some(number)) => found.push((with(LessOrEqual, offered), gap(bound, number))),
        (Equal | Is, _) if is_platform => found.push((with(op, offered), loss::OTHER_PLATFORM)),
        (Equal | Is, _) if is_slip_for(bound, &offered) => found.push((with(op, offered), loss::OTHER_BOUND)),
        _ => {}
    }
    found
}

fn is_slip_for(written: &Value, offered: &Value) -> bool {
    let Some((written, offered)) = written.as_str().zip(offered.as_str()) else { return false };
    let is_short = offered.to_ascii_lowercase().contains(&written.to_ascii_lowercase());
    is_short || nearest(written, [offered]).is_some()
}

/// The number that a string such as `"7.0"` holds.
pub(super) fn unquoted(value: &Value) -> Option<Value> {
    Expr::parse(value.as_str()?)
        .ok()?
        .as_literal()
        .filter(|it| matches!(it, Value::Integer(_) | Value::Real(_)))
        .cloned()
}

/// The loss of moving a bound to what is `offered`.
pub(super) fn gap(bound: &Value, offered: f64) -> f64 {
    let bound = bound.as_number().unwrap_or(offered);
    loss::OTHER_BOUND + (bound - offered).abs() / bound.abs().max(offered.abs()).max(1.0)
}
