//! The table of the attributes that the engine reads by name.
//!
//! Most of a busy pool is claimed slots, of which little is fetched. So each slot attribute is listed under the case in
//! which a claimed slot must have it, and the fetch's projections are made from this table. Names that are built from a
//! resource's, such as `ConsumptionCpus`, are read only of slots that are fetched whole.

use std::sync::LazyLock;

use classad::{Ad, At, Attribute, Context, Expr, Name, Value};

/// An attribute from the table.
#[derive(Debug)]
pub struct KnownAttribute {
    text: &'static str,
    name: LazyLock<Name>,
}

macro_rules! attributes {
    ($($constant:ident = $text:literal,)*) => {
        $(pub static $constant: KnownAttribute =
            KnownAttribute { text: $text, name: LazyLock::new(|| Name::new($text)) };)*
    };
    ($(#[$comment:meta])* $list:ident: $($constant:ident = $text:literal,)*) => {
        attributes! { $($constant = $text,)* }
        $(#[$comment])*
        pub static $list: &[&KnownAttribute] = &[$(&$constant),*];
    };
}

/// Of a slot's public ad.
pub(crate) mod slot_ad {
    use super::*;

    attributes! {
        /// Fetched of every slot. With `Requirements`, this is what stock fetches of a claimed one without preemption.
        FOR_ACCOUNTING:
        NAME = "Name",
        // The engine reads neither this nor `Owner`, but a site's expressions may.
        MY_TYPE = "MyType",
        STATE = "State",
        ACTIVITY = "Activity",
        STARTD_IP_ADDR = "StartdIpAddr",
        ACCOUNTING_GROUP = "AccountingGroup",
        OWNER = "Owner",
        REMOTE_USER = "RemoteUser",
        SLOT_WEIGHT = "SlotWeight",
        CONCURRENCY_LIMITS = "ConcurrencyLimits",
        // Stock does without this one. It shows which pending match has been claimed.
        PUBLIC_CLAIM_ID = "PublicClaimId",
        // Stock gets this one only by way of `Requirements`. It is for the figures of usage.
        GPUS = "GPUs",
        // These tell a claim's size, and which job has run on it since when.
        MEMORY = "Memory",
        ENTERED_CURRENT_STATE = "EnteredCurrentState",
        GLOBAL_JOB_ID = "GlobalJobId",
        JOB_START = "JobStart",
    }

    attributes! {
        /// Fetched of a claimed slot too when preemption is considered, even if nothing can preempt that slot.
        FOR_PREEMPTION:
        CURRENT_RANK = "CurrentRank",
        DAEMON_SHUTDOWN = "DaemonShutdown",
        DAEMON_SHUTDOWN_FAST = "DaemonShutdownFast",
        DYNAMIC_SLOT = "DynamicSlot",
        GHOST_MULTIPLIER = "GhostMultiplier",
        MY_ADDRESS = "MyAddress",
        MY_CURRENT_TIME = "MyCurrentTime",
        NEGOTIATOR_REQUIREMENTS = "NegotiatorRequirements",
        PREEMPTING_ACCOUNTING_GROUP = "PreemptingAccountingGroup",
        PREEMPTING_CONCURRENCY_LIMITS = "PreemptingConcurrencyLimits",
        PREEMPTING_RANK = "PreemptingRank",
        PREEMPTING_USER = "PreemptingUser",
        PSLOT_ROLLUP_INFORMATION = "PslotRollupInformation",
        RANK = "Rank",
        RETIREMENT_TIME_REMAINING = "RetirementTimeRemaining",
        UPDATE_SEQUENCE_NUMBER = "UpdateSequenceNumber",
        WANT_AD_REVALUATE = "WantAdRevaluate",
    }

    attributes! {
        /// A claimed slot has one of these two at least. The collector adds all that `Requirements` refers to.
        EITHER:
        REQUIREMENTS = "Requirements",
        CPUS = "Cpus",
    }

    attributes! {
        /// Only a slot that could be matched is sure to have these, since it is fetched whole.
        FOR_MATCHING:
        BACKFILL_SLOT = "BackfillSlot",
        CHILD_CURRENT_RANK = "ChildCurrentRank",
        CHILD_NAME = "ChildName",
        CHILD_RETIREMENT_TIME_REMAINING = "ChildRetirementTimeRemaining",
        CHILD_STATE = "ChildState",
        CLOCK_DAY = "ClockDay",
        CLOCK_MIN = "ClockMin",
        CUR_MATCHES = "CurMatches",
        DEDICATED_SCHEDULER = "DedicatedScheduler",
        DRAINING = "Draining",
        JOB_ID = "JobId",
        LAST_HEARD_FROM = "LastHeardFrom",
        MACHINE = "Machine",
        MACHINE_LAST_MATCH_TIME = "MachineLastMatchTime",
        MACHINE_MATCH_COUNT = "MachineMatchCount",
        MACHINE_RESOURCES = "MachineResources",
        MATCHED_CONCURRENCY_LIMITS = "MatchedConcurrencyLimits",
        NUM_DYNAMIC_SLOTS = "NumDynamicSlots",
        OFFLINE = "Offline",
        OFFLINE_MATCHES = "OfflineMatches",
        OFFLINE_PRIMARY_SLOT_NAME = "OfflinePrimarySlotName",
        PARTITIONABLE_SLOT = "PartitionableSlot",
        REMOTE_SCHEDD_NAME = "RemoteScheddName",
        SAVED_REQUIREMENTS = "SavedRequirements",
        SLOT_ID = "SlotID",
        START = "Start",
        TOTAL_SLOT_CPUS = "TotalSlotCpus",
        TOTAL_SLOT_GPUS = "TotalSlotGPUs",
        TOTAL_SLOTS = "TotalSlots",
        WANT_CLAIMING = "WantClaiming",
        WANT_MATCHING = "WantMatching",
        WORKING_CM = "WorkingCM",
    }
}

/// Of a slot's private ad. All are fetched.
pub(crate) mod private_ad {
    use super::*;

    attributes! {
        /// The claim ids.
        CLAIM_IDS:
        CLAIM_ID = "ClaimId",
        CAPABILITY = "Capability",
        CLAIM_ID_LIST = "ClaimIdList",
        CHILD_CLAIM_IDS = "ChildClaimIds",
    }
}

/// Of a request, which has what its schedd sends, and of a whole job, which `why` reads.
pub(crate) mod job_ad {
    use super::*;

    attributes! {
        /// All that are read.
        ALL:
        ACCOUNTING_GROUP = "AccountingGroup",
        ACCT_GROUP = "AcctGroup",
        AUTO_CLUSTER_ID = "AutoClusterId",
        CLUSTER_ID = "ClusterId",
        CONCURRENCY_LIMITS = "ConcurrencyLimits",
        DEFERRAL_TIME = "DeferralTime",
        ENTERED_CURRENT_STATUS = "EnteredCurrentStatus",
        HOLD_REASON = "HoldReason",
        JOB_COOL_DOWN_EXPIRATION = "JobCoolDownExpiration",
        JOB_CURRENT_START_DATE = "JobCurrentStartDate",
        JOB_PRIO = "JobPrio",
        JOB_STATUS = "JobStatus",
        JOB_UNIVERSE = "JobUniverse",
        MIN_HOSTS = "MinHosts",
        OWNER = "Owner",
        PROC_ID = "ProcId",
        Q_DATE = "QDate",
        RANK = "Rank",
        REMOTE_HOST = "RemoteHost",
        REQUEST_CPUS = "RequestCpus",
        REQUEST_MEMORY = "RequestMemory",
        REQUIREMENTS = "Requirements",
        RESOURCE_COUNT = "_condor_RESOURCE_COUNT",
        SCHEDULER = "Scheduler",
        SUBMITTER = "Submitter",
        SUBMITTER_GROUP = "SubmitterGroup",
        SUBMITTER_NEGOTIATING_GROUP = "SubmitterNegotiatingGroup",
        USER = "User",
        WANT_PSLOT_PREEMPTION = "WantPslotPreemption",
    }

    // These are read only for a question about the past, so a snapshot need not have them.
    attributes! {
        LAST_HOLD_REASON = "LastHoldReason",
        LAST_REMOTE_HOST = "LastRemoteHost",
    }
}

/// Of a submitter ad, which is fetched whole.
pub(crate) mod submitter_ad {
    use super::*;

    attributes! {
        IDLE_JOBS = "IdleJobs",
        JOB_PRIO_ARRAY = "JobPrioArray",
        LAST_HEARD_FROM = "LastHeardFrom",
        NAME = "Name",
        RUNNING_JOBS = "RunningJobs",
        SCHEDD_IP_ADDR = "ScheddIpAddr",
        SCHEDD_NAME = "ScheddName",
        SKIP_MATCHMAKING = "SkipMatchmaking",
        WEIGHTED_IDLE_JOBS = "WeightedIdleJobs",
        WEIGHTED_RUNNING_JOBS = "WeightedRunningJobs",
    }
}

/// All that is read by name of a slot's public ad, less what only tells of matches made by this process.
pub fn of_slot() -> impl Iterator<Item = &'static str> {
    let all = [slot_ad::FOR_ACCOUNTING, slot_ad::FOR_PREEMPTION, slot_ad::EITHER, slot_ad::FOR_MATCHING];
    all.into_iter().flatten().map(|attribute| attribute.text).filter(|name| *name != slot_ad::PUBLIC_CLAIM_ID.text)
}

/// All that is read by name of a job that is idle or runs.
pub fn of_queued_job() -> impl Iterator<Item = &'static str> {
    job_ad::ALL.iter().map(|attribute| attribute.text).filter(|name| *name != job_ad::HOLD_REASON.text)
}

/// What must be fetched of a claimed slot that is not partitionable, even if it cannot be matched.
pub fn of_claimed_slot() -> impl Iterator<Item = &'static str> {
    for_accounting().chain([slot_ad::REQUIREMENTS.text])
}

/// The least that will do for a claimed dynamic slot. What `Requirements` refers to is half the collector's work in a
/// full fetch, and only adds significant attributes, which the partitionable parent adds too.
pub fn of_claimed_dynamic_slot() -> impl Iterator<Item = &'static str> {
    for_accounting().chain([slot_ad::CPUS.text])
}

/// What is read of a private ad, besides the name and address that join it to its public one.
pub fn of_private_ad() -> impl Iterator<Item = &'static str> {
    private_ad::CLAIM_IDS.iter().map(|attribute| attribute.text)
}

fn for_accounting() -> impl Iterator<Item = &'static str> {
    slot_ad::FOR_ACCOUNTING.iter().map(|attribute| attribute.text)
}

impl KnownAttribute {
    pub(crate) fn text(&self) -> &'static str {
        self.text
    }

    pub(crate) fn name(&self) -> &Name {
        &self.name
    }

    pub(crate) fn get<'a>(&self, ad: &'a Ad) -> Option<&'a Attribute> {
        ad.get(self.name())
    }

    pub(crate) fn expr<'a>(&self, ad: &'a Ad) -> Option<&'a Expr> {
        self.get(ad).map(Attribute::expr)
    }

    pub(crate) fn set(&self, ad: &mut Ad, value: impl Into<Expr>) {
        ad.set(self.name(), value);
    }

    /// Its value in `ad`, with `target` as the other ad of a match.
    pub(crate) fn against(&self, ad: &Ad, target: &Ad, cx: &dyn Context) -> Value {
        ad.evaluate(self.name(), Some(target), cx)
    }

    /// As stock's match code evaluates a name: in `first` if that has it, and otherwise in `second`.
    pub(crate) fn in_either(&self, first: &Ad, second: &Ad, cx: &dyn Context) -> Value {
        if self.get(first).is_some() { self.against(first, second, cx) } else { self.against(second, first, cx) }
    }

    pub(crate) fn value(&self, ad: &Ad, cx: &dyn Context) -> Value {
        ad.evaluate(self.name(), None, cx)
    }

    pub(crate) fn string(&self, ad: &Ad, cx: &dyn Context) -> Option<String> {
        text_of(&self.value(ad, cx))
    }

    pub(crate) fn integer(&self, ad: &Ad, cx: &dyn Context) -> Option<i64> {
        self.value(ad, cx).as_integer()
    }

    pub(crate) fn number(&self, ad: &Ad, cx: &dyn Context) -> Option<f64> {
        self.value(ad, cx).as_number()
    }

    pub(crate) fn boolean(&self, ad: &Ad, cx: &dyn Context) -> Option<bool> {
        self.value(ad, cx).as_bool()
    }

    pub(crate) fn is_true(&self, ad: &Ad, cx: &dyn Context) -> bool {
        self.boolean(ad, cx) == Some(true)
    }

    /// The items of a list; none if it is anything else.
    pub(crate) fn list(&self, ad: &Ad, cx: &dyn Context) -> Vec<Value> {
        match self.value(ad, cx) {
            Value::List(items) => items.to_vec(),
            _ => Vec::new(),
        }
    }
}

/// The text, if the value is a string.
pub(crate) fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.to_string_lossy().into_owned()),
        _ => None,
    }
}

/// The context for what never depends on the time, such as a job's id or a number in the accountant's file.
pub(crate) const TIMELESS: At = At(0);

/// The context for what is read of a daemon's ad once, outside any cycle: the time is when the collector got the ad.
pub(crate) struct WhenAdvertised<'a>(pub &'a Ad);

impl Context for WhenAdvertised<'_> {
    fn now(&self) -> i64 {
        slot_ad::LAST_HEARD_FROM.integer(self.0, &TIMELESS).unwrap_or(0)
    }
}
