//! Explanations as data. `--json` prints these.

use serde::Serialize;

use super::JobId;
pub use crate::matching::{Flaw, LimitUse};
pub use crate::pool::{Hold, Reservation, Wait};

/// What a question is answered with. Its `Display` is the text for people.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Answer {
    /// The answer in one sentence.
    pub sentence: String,
    /// When the last cycle began, in Unix seconds.
    pub cycle: i64,
    /// The evidence.
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// What was found, by what was asked about.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "about", rename_all = "snake_case")]
pub enum Verdict {
    /// A job that waits for a slot.
    IdleJob(Box<IdleJob>),
    /// A job that was given one.
    MatchedJob(Box<MatchedJob>),
    /// A job on which the negotiator has nothing to say.
    OtherJob { job: JobId, state: JobState },
    /// A slot.
    Slot(Box<SlotVerdict>),
    /// A submitter.
    User(UserVerdict),
    /// An accounting group.
    Group(GroupVerdict),
    /// The pool.
    Pool(PoolVerdict),
}

/// Why a job is none of the negotiator's business.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum JobState {
    /// It runs, and no match for it is remembered.
    Running { slot: Option<String> },
    /// It is on hold.
    Held { reason: Option<String> },
    /// It is completed or removed.
    Finished,
    /// It is in the scheduler, local or grid universe.
    NeedsNoSlot,
}

/// Why a job got no slot in the last cycle.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct IdleJob {
    pub job: JobId,
    pub submitter: String,
    pub cause: Cause,
    /// Stock's wording of the rejection; `None` if no request for such a job was rejected.
    pub rejection: Option<String>,
    /// How every slot stood toward the job.
    pub slots: Vec<Tally>,
    /// The clauses, if requirements ruled out slots that matter.
    pub requirements: Option<Funnel>,
    /// The submitter's share, if that is part of the cause.
    pub share: Option<Share>,
    /// What `NEGOTIATOR_RESERVE_AFTER` does for the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation: Option<Wait>,
    pub remedies: Vec<Remedy>,
}

/// The one thing that most directly keeps a job idle.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Cause {
    /// The pool is empty.
    NoSlots,
    /// No slot would do even if nothing ran on it.
    NeverFits,
    /// The slots that fit are in use. `PREEMPTION_REQUIREMENTS` alone protects `protected` of them.
    Busy { fitting: usize, protected: usize },
    /// A slot would do, but an opt-in policy keeps it back.
    Held(Hold),
    /// No machine is woken for it, since this slot will have room.
    AwaitsRoom { slot: String, is_offline: bool },
    /// The slots that the job would take are draining.
    Draining { fitting: usize },
    /// The slots that fit cannot be used from its schedd.
    Unreachable { fitting: usize },
    /// A slot that might do has a broken consumption policy.
    BadConsumption { slot: String, flaw: Flaw },
    /// A slot fits, but had no claim id to give.
    NoClaimId { slot: String },
    /// A concurrency limit has no room.
    ConcurrencyLimit(LimitUse),
    /// The submitter's fair share cannot pay for a slot; the cheapest that fits costs `cost`.
    Share { cost: Option<f64> },
    /// The submitter's ceiling leaves no room.
    Ceiling { ceiling: i64, usage: f64 },
    /// The group's quota leaves no room.
    GroupQuota(Quota),
    /// One of the `NEGOTIATOR_MAX_TIME_PER_...` limits was reached.
    OutOfTime,
    /// The conversation with the schedd failed.
    ScheddFailed,
    /// `NEGOTIATOR_JOB_CONSTRAINT` hides the job.
    JobConstraint { constraint: String },
    /// The job is newer than the last cycle.
    TooNew,
    /// No submitter ad announced idle jobs of its owner.
    NotAdvertised,
    /// The submitter had its turn, but the schedd did not offer the job. `matched` others were matched.
    NotOffered { matched: i64 },
    /// The cycle ended, or its record did, before the submitter's turn.
    NotReached,
    /// A slot passes now that failed in the cycle, as happens with `random()`.
    Chance,
}

/// How a slot stands toward a job. Nearer to a match comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It passes every test.
    Candidate,
    /// It fits, but the submitter cannot afford it.
    TooDear,
    /// It fits, but a limit has no room.
    ConcurrencyLimit,
    /// It fits, but is reserved for another job.
    Reserved,
    /// It fits, but must wait for other machines to wake.
    WakeLimit,
    /// It fits, but its machine has failed to wake.
    PassedOver,
    /// It fits, but had no claim id.
    NoClaimId,
    /// It fits, but an earlier match of the cycle took it.
    Taken,
    /// It is partitionable, and would fit if it had more left.
    Full,
    /// It fits, but `PREEMPTION_REQUIREMENTS` protects its job.
    Protected,
    /// It fits, but prefers its job.
    PrefersItsJob,
    /// It fits, but runs another job of the submitter.
    OwnJob,
    /// It fits, but its job has retirement time left.
    Retiring,
    /// It fits as far as is known, but is claimed.
    InUse,
    /// It fits, but is about to shut down or is kept by a schedd.
    Withheld,
    /// The job would take it, but it is draining.
    Draining,
    /// It fits, but cannot be used from this schedd.
    Unreachable,
    /// Its consumption policy is broken.
    BadConsumption,
    /// It would not fit even if nothing ran on it.
    Mismatch,
    /// It is a dynamic slot that is no use by itself.
    Dynamic,
}

/// The slots, or the requests, that stand alike.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Tally {
    pub standing: Standing,
    pub count: usize,
    /// The first of them.
    pub example: String,
}

/// Pairs of a slot and a job, going through the clauses of both `Requirements`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Funnel {
    pub over: Population,
    /// How many went in.
    pub total: usize,
    pub clauses: Vec<Clause>,
    /// The clauses that are not listed, because there are too many.
    pub omitted: usize,
    /// The place in `clauses` of the one most to blame.
    pub culprit: Option<usize>,
}

/// What a funnel is fed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Population {
    /// All slots but dynamic ones, each as if nothing ran on it.
    EmptySlots,
    /// The slots that nobody held at that moment.
    FreeSlots,
    /// The cycle's requests, against one slot.
    Requests,
}

/// One of the two ads of a match.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Job,
    Slot,
}

/// One operand of the `&&`s in a `Requirements`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Clause {
    /// Whose it is.
    pub side: Side,
    /// The attribute in which it is written, such as `Start`.
    pub attribute: String,
    pub text: String,
    /// The pairs that have the clause, by result.
    pub passed: usize,
    pub failed: usize,
    pub undefined: usize,
    pub errors: usize,
    /// The pairs that passed this clause and all above it.
    pub left: usize,
    /// What it reads and nobody defines, where it was undefined.
    pub missing: Vec<Missing>,
    pub nearest: Option<NearMiss>,
    /// The commonest values of what it reads, where it was not true.
    pub values: Vec<Seen>,
}

/// An attribute that an ad lacks.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Missing {
    pub side: Side,
    pub attribute: String,
}

/// The closest that a comparison of two numbers came to holding.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NearMiss {
    /// The slot's attribute, if it stands alone on its side.
    pub attribute: Option<String>,
    /// The job's side.
    pub asked: f64,
    /// The slot's side.
    pub offered: f64,
    pub slot: String,
}

/// A value that an attribute has.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Seen {
    pub side: Side,
    pub attribute: String,
    pub value: String,
}

/// A submitter's part of the pie, in slot weight, in its last spin.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Share {
    /// Effective priority.
    pub priority: f64,
    /// Its fraction of `whole`.
    pub fraction: f64,
    /// The pool's weight, or its group's cap.
    pub whole: f64,
    /// What it held when its turn came.
    pub usage: f64,
    /// What it could add.
    pub limit: f64,
    /// What it did add.
    pub used: f64,
    /// The weight of the pool's lightest slot.
    pub least_weight: f64,
    /// False if the limit was too small for a turn.
    pub had_turn: bool,
    /// With `NEGOTIATOR_EXACT_SHARES`. `whole` is then what it and those who share with it held, and their part of the
    /// free weight.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
}

/// A group's quota, in slot weight.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Quota {
    pub group: String,
    /// As worked out from the configuration.
    pub quota: f64,
    /// The most that it could hold in this cycle, surplus included.
    pub cap: f64,
    /// What it held at the end.
    pub usage: f64,
    /// What it held and wanted at the start.
    pub demand: f64,
    pub accepts_surplus: bool,
    /// An ancestor whose own quota is used up, and that accepts no surplus.
    pub full_ancestor: Option<String>,
    /// With `NEGOTIATOR_EXACT_SHARES`. `cap` is then not rounded down.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
}

/// Something that would help.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Remedy {
    /// All of these together.
    pub changes: Vec<Change>,
    pub effect: Effect,
}

/// One thing to change.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change {
    /// Give the job's attribute this value.
    JobAttribute { attribute: String, value: String },
    /// Take clauses out of the job's `Requirements`, which leaves `requirements`.
    DropClauses { clauses: Vec<String>, requirements: String },
    /// Set a knob of the negotiator.
    Knob { knob: String, value: String },
    /// Raise a submitter's ceiling.
    Ceiling { submitter: String, ceiling: i64 },
    /// Lower a submitter's priority factor.
    PriorityFactor { submitter: String },
}

/// What a remedy is known to do.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Effect {
    /// The attempt was repeated with the changes, and this slot passed every test.
    Matches { slot: String },
    /// This slot would then fit, but it may be in use or beyond the submitter's share.
    Fits { slot: String },
    /// It removes this cause; shares were not worked out again.
    Untried,
}

/// How a job came by its slot.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct MatchedJob {
    pub job: JobId,
    pub submitter: String,
    pub slot: String,
    /// When that cycle began, in Unix seconds.
    pub matched_at: i64,
    /// The job that the match was made for, if the schedd used it for this one instead or as well.
    pub made_for: Option<JobId>,
    pub is_offline: bool,
    /// `NEGOTIATOR_WAKE_TIMEOUT`, if the slot is offline and that is in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wake_timeout: Option<i64>,
    /// The job has not started.
    pub is_idle: bool,
    /// Who was displaced.
    pub preempted: Option<String>,
    /// How many slots passed every test.
    pub candidates: usize,
    /// Claimed slots are no longer remembered, and so not counted.
    pub free_slots_only: bool,
    /// The winner, the runners-up, and the job's favourite if it is neither.
    pub ranking: Vec<Ranked>,
    /// What set the winner above the second; `None` without a second.
    pub decided_by: Option<Decision>,
    /// The slot that the job's own `Rank` preferred to the winner.
    pub overruled: Option<Overruled>,
}

/// A candidate's key. A rank is `None` where it is not set or not a number.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Ranked {
    /// From 1.
    pub place: usize,
    pub slot: String,
    pub pre_job_rank: Option<f64>,
    pub job_rank: Option<f64>,
    pub post_job_rank: Option<f64>,
    pub taken_by: Taking,
    pub preemption_rank: Option<f64>,
}

/// How a slot would be taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Taking {
    Free,
    RankPreemption,
    PriorityPreemption,
}

/// The first component in which two keys differ.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Decision {
    pub component: Component,
    pub expression: Option<String>,
}

/// The parts of a key, in the order in which they count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Component {
    /// Awake, before waking, before asleep, before having failed to wake; as far as opt-in policies ask.
    Readiness,
    PreJobRank,
    JobRank,
    PostJobRank,
    /// Free before preemption by rank, before preemption by priority.
    Taking,
    PreemptionRank,
    /// The collector's order.
    Order,
    /// The ranks come out otherwise now, as with `random()`.
    Chance,
}

/// A job's preference that did not count.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Overruled {
    pub favourite: String,
    /// The knob that overruled it, and its value.
    pub knob: String,
    pub expression: String,
}

/// What became of a slot.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SlotVerdict {
    pub slot: String,
    /// `State`, as the last cycle saw it.
    pub state: Option<String>,
    pub occupant: Option<String>,
    pub is_draining: bool,
    /// Why it was not on the list, if it was not.
    pub trimmed: Option<Standing>,
    /// Why an opt-in policy kept it back at the end of the last cycle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// How often the last cycle matched it.
    pub matches: usize,
    /// Its latest match that is remembered.
    pub last_match: Option<MatchedJob>,
    /// The pool's idle jobs.
    pub idle_jobs: i64,
    /// How it stood toward the last cycle's requests, up to some thousands.
    pub requests: Vec<Tally>,
    pub requirements: Option<Funnel>,
}

/// A kind of cause, for counting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    NeverFits,
    Busy,
    /// One of the two above, or the one below; it has not been worked out which.
    NoFreeSlotFits,
    /// Draining, unreachable, without claim ids or with a broken consumption policy.
    SlotUnusable,
    /// The free slots that fit are reserved for other jobs.
    Reserved,
    /// The machines that fit have failed to wake, or must wait for others to.
    NotWoken,
    /// There will be room without waking another machine.
    AwaitsRoom,
    ConcurrencyLimit,
    Share,
    Ceiling,
    GroupQuota,
    OutOfTime,
    ScheddFailed,
    NotOffered,
    NotReached,
}

/// The jobs that stayed idle for one kind of cause.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Idle {
    pub cause: Category,
    pub jobs: i64,
    /// The submitter with the most of them.
    pub submitter: String,
    /// One of its jobs, if any was offered.
    pub example: Option<JobId>,
}

/// What the last cycle did for some submitters.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Progress {
    /// As their ads said at the start.
    pub idle_jobs: i64,
    pub running_jobs: i64,
    pub matches: i64,
    /// The rest, largest cause first.
    pub idle: Vec<Idle>,
}

/// Why a submitter gets what it gets.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct UserVerdict {
    pub submitter: String,
    pub priority: f64,
    /// The weight that it held at the end.
    pub usage: f64,
    pub floor: i64,
    pub ceiling: Option<i64>,
    pub share: Option<Share>,
    pub quota: Option<Quota>,
    #[serde(flatten)]
    pub progress: Progress,
}

/// Why a group gets what it gets.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GroupVerdict {
    pub quota: Quota,
    /// Its descendants, depth first.
    pub subgroups: Vec<Quota>,
    /// Of its own and its descendants' submitters.
    #[serde(flatten)]
    pub progress: Progress,
}

/// The last cycle in sum.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PoolVerdict {
    pub slots: usize,
    #[serde(flatten)]
    pub progress: Progress,
    /// The distinct requests that were tried.
    pub autoclusters: usize,
    /// The attributes that add most to that number.
    pub splitters: Vec<Splitter>,
    /// What opt-in policies keep back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,
}

/// A job attribute that splits jobs into autoclusters.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Splitter {
    pub attribute: String,
    /// Its distinct values.
    pub values: usize,
    /// How many autoclusters there would be if all jobs agreed in it.
    pub autoclusters_without: usize,
}
