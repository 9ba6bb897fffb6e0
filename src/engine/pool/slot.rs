//! A slot ad, with what every cycle reads of it worked out once.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{LazyLock, OnceLock};

use classad::{Ad, Attribute, Context, Name, Scope, Value};

use super::attributes::{KnownAttribute, WhenAdvertised, slot_ad};
use super::{BadAd, ClaimDigest, SlotId, external_references, stated_weight};

static LIMIT_LISTS: [&KnownAttribute; 2] = [&slot_ad::CONCURRENCY_LIMITS, &slot_ad::PREEMPTING_CONCURRENCY_LIMITS];

/// How a slot shares its machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SlotKind {
    /// It has a fixed part, and runs one job at a time.
    Static,
    /// It runs no job itself, but splits off a dynamic slot for each.
    Partitionable,
    /// It was split off a partitionable slot, and goes back when its claim ends.
    Dynamic,
}

/// A slot's `State`, as far as negotiation tells states apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// Promised to a schedd that has not claimed it yet.
    Matched,
    /// Held by a schedd.
    Claimed,
    /// Being taken from its job.
    Preempting,
    /// `Unclaimed`, `Owner`, `Drained` and the rest.
    Other,
}

impl State {
    fn is_claimed(self) -> bool {
        matches!(self, Self::Claimed | Self::Preempting)
    }
}

/// One state of a slot's ad. It differs from that of every other [`Slot`] in this process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct AdRevision(u64);

impl AdRevision {
    fn next() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self(COUNT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A slot as the collector last described it.
#[derive(Debug)]
pub struct Slot {
    ad: Ad,
    id: SlotId,
    parent: Option<SlotId>,
    revision: AdRevision,
    name: Box<str>,
    startd_address: Option<Box<str>>,
    charged_to: Option<Box<str>>,
    claim: Option<ClaimDigest>,
    kind: SlotKind,
    state: State,
    suspended: bool,
    is_idle: bool,
    job_start: Option<i64>,
    cores: Option<f64>,
    gpus: f64,
    offline: bool,
    wants_reevaluation: bool,
    holds_limits: bool,
    is_never_outranked: bool,
    fixed_weight: Option<f64>,
    ghost_multiplier: i64,
    reference_signature: u64,
    footprint: OnceLock<usize>,
}

impl Slot {
    /// Takes a public slot ad.
    pub fn new(mut ad: Ad) -> Result<Self, BadAd> {
        ad.remove("_condor_PrivRemoteAdminCapability");
        let cx = &WhenAdvertised(&ad);
        let name = slot_ad::NAME.string(&ad, cx).ok_or(BadAd::Missing("Name"))?;
        let state = match slot_ad::STATE.value(&ad, cx).as_str() {
            Some("Matched") => State::Matched,
            Some("Claimed") => State::Claimed,
            Some("Preempting") => State::Preempting,
            _ => State::Other,
        };
        // `DynamicSlot` is not fetched of every claimed slot, so the name may have to tell.
        let is_named_as_dynamic = || state.is_claimed() && parent_name(&name).is_some();
        let kind = if slot_ad::PARTITIONABLE_SLOT.is_true(&ad, cx) {
            SlotKind::Partitionable
        } else if slot_ad::DYNAMIC_SLOT.boolean(&ad, cx).unwrap_or_else(is_named_as_dynamic) {
            SlotKind::Dynamic
        } else {
            SlotKind::Static
        };
        let startd_address = slot_ad::STARTD_IP_ADDR.string(&ad, cx);
        let charged_to = slot_ad::ACCOUNTING_GROUP.string(&ad, cx).or_else(|| slot_ad::REMOTE_USER.string(&ad, cx));
        let public_claim_id = state.is_claimed().then(|| slot_ad::PUBLIC_CLAIM_ID.value(&ad, cx));
        let parent = (kind == SlotKind::Dynamic).then(|| without_last_number(&name)).flatten();
        let activity = slot_ad::ACTIVITY.value(&ad, cx);
        let amount = |resource: &KnownAttribute| resource.number(&ad, cx).filter(|amount| (0.0..1e15).contains(amount));
        Ok(Self {
            claim: public_claim_id.as_ref().and_then(Value::as_str).map(|id| ClaimDigest::of(id.as_bytes())),
            id: SlotId::of_key(&key(&name, startd_address.as_deref())),
            parent: parent.map(|parent| SlotId::of_key(&key(&parent, startd_address.as_deref()))),
            revision: AdRevision::next(),
            name: name.into(),
            startd_address: startd_address.map(Into::into),
            charged_to: charged_to.map(Into::into),
            kind,
            state,
            suspended: activity.as_str() == Some("Suspended"),
            is_idle: activity.as_str() == Some("Idle"),
            job_start: slot_ad::JOB_START.integer(&ad, cx).filter(|time| *time > 0),
            cores: amount(&slot_ad::CPUS),
            gpus: amount(&slot_ad::GPUS).unwrap_or(0.0),
            offline: slot_ad::OFFLINE.is_true(&ad, cx),
            wants_reevaluation: slot_ad::WANT_AD_REVALUATE.is_true(&ad, cx),
            holds_limits: LIMIT_LISTS.iter().any(|list| list.get(&ad).is_some()),
            is_never_outranked: state == State::Claimed && kind != SlotKind::Partitionable && is_never_outranked(&ad),
            fixed_weight: fixed_weight(&ad),
            ghost_multiplier: slot_ad::GHOST_MULTIPLIER.integer(&ad, cx).unwrap_or(1),
            reference_signature: references(&ad).fold(0, |sum, name| sum.wrapping_add(SIGNER.hash_one(name))),
            footprint: OnceLock::new(),
            ad,
        })
    }

    /// The ad as fetched.
    pub fn ad(&self) -> &Ad {
        &self.ad
    }

    /// The id that follows from [`Self::key`].
    pub fn id(&self) -> SlotId {
        self.id
    }

    /// The partitionable slot that this dynamic one was split off. It may not be among the fetched slots.
    pub fn parent(&self) -> Option<SlotId> {
        self.parent
    }

    /// The name of its [`Self::parent`].
    pub fn parent_name(&self) -> Option<String> {
        self.parent.and_then(|_| without_last_number(&self.name))
    }

    /// `Cpus`, if that was fetched. For a partitionable slot it is what is left.
    pub fn cores(&self) -> Option<f64> {
        self.cores
    }

    /// `GPUs`. For a partitionable slot it is what is left.
    pub fn gpus(&self) -> f64 {
        self.gpus
    }

    /// Whether it is in use, and its claim is not idle. A job that is suspended or being evicted still counts.
    pub fn runs_a_job(&self) -> bool {
        self.is_in_use() && !self.is_idle
    }

    /// `JobStart`, by the startd's clock.
    pub(crate) fn job_start(&self) -> Option<i64> {
        self.job_start
    }

    /// Tells this ad from the slot's earlier and later ones.
    pub(crate) fn revision(&self) -> AdRevision {
        self.revision
    }

    /// `Name`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `Machine`; or the host in `Name`, since that is all that is fetched of some claimed slots.
    pub fn machine(&self) -> String {
        self.text(&slot_ad::MACHINE).unwrap_or_else(|| self.name.rsplit('@').next().unwrap_or_default().to_owned())
    }

    /// `StartdIpAddr`.
    pub fn startd_address(&self) -> Option<&str> {
        self.startd_address.as_deref()
    }

    /// What the accountant calls the slot: `Name@StartdIpAddr`.
    pub fn key(&self) -> String {
        key(&self.name, self.startd_address())
    }

    /// Who pays for the slot while it is claimed: `AccountingGroup`, else `RemoteUser`.
    pub fn charged_to(&self) -> Option<&str> {
        self.charged_to.as_deref()
    }

    /// Whom a new job would displace: a waiting preemptor, else the one who is charged.
    pub fn occupant(&self) -> Option<String> {
        self.waiting_preemptor().or_else(|| self.charged_to().map(str::to_owned))
    }

    /// Whose claim the startd has accepted, for when the running job has ended.
    pub(crate) fn waiting_preemptor(&self) -> Option<String> {
        self.text(&slot_ad::PREEMPTING_ACCOUNTING_GROUP).or_else(|| self.text(&slot_ad::PREEMPTING_USER))
    }

    /// When the collector got its ad, by the collector's clock.
    pub(crate) fn last_heard_from(&self) -> Option<i64> {
        slot_ad::LAST_HEARD_FROM.integer(self.ad(), &WhenAdvertised(self.ad()))
    }

    /// The claim under which it is held, from `PublicClaimId`.
    pub(crate) fn claim(&self) -> Option<ClaimDigest> {
        self.claim
    }

    /// Static, partitionable or dynamic.
    pub fn kind(&self) -> SlotKind {
        self.kind
    }

    /// Whether its kind is [`SlotKind::Partitionable`].
    pub fn is_partitionable(&self) -> bool {
        self.kind == SlotKind::Partitionable
    }

    /// `State`.
    pub fn state(&self) -> State {
        self.state
    }

    /// Whether the state is `Claimed` or `Preempting`.
    pub fn is_claimed(&self) -> bool {
        self.state.is_claimed()
    }

    /// Whether only preemption could get a job onto it. A claimed partitionable slot still hands out what it has left.
    pub fn is_in_use(&self) -> bool {
        self.is_claimed() && !self.is_partitionable()
    }

    /// Whether it is claimed, and no job can outrank its own: `Rank` is a plain number, and at most `CurrentRank`.
    pub fn is_never_outranked(&self) -> bool {
        self.is_never_outranked
    }

    /// Whether its partitionable parent's `Child...` lists describe this dynamic slot.
    pub fn is_rolled_up(&self) -> bool {
        let is_true = |flag: &KnownAttribute| flag.is_true(&self.ad, &WhenAdvertised(&self.ad));
        is_true(&slot_ad::DYNAMIC_SLOT) && is_true(&slot_ad::PSLOT_ROLLUP_INFORMATION)
    }

    /// Whether `Activity` is `Suspended`.
    pub(crate) fn is_suspended(&self) -> bool {
        self.suspended
    }

    /// `Offline`.
    pub fn is_offline(&self) -> bool {
        self.offline
    }

    /// `WantAdRevaluate`: the slot may be matched again and again.
    pub fn wants_reevaluation(&self) -> bool {
        self.wants_reevaluation
    }

    /// The concurrency limits of the running job and of a waiting preemptor.
    pub fn concurrency_limits(&self) -> impl Iterator<Item = String> {
        LIMIT_LISTS.iter().filter(|_| self.holds_limits).filter_map(|list| self.text(list))
    }

    fn text(&self, attribute: &KnownAttribute) -> Option<String> {
        attribute.string(&self.ad, &WhenAdvertised(&self.ad))
    }

    /// `SlotWeight`, if it is a number that the ad alone decides.
    pub(crate) fn fixed_weight(&self) -> Option<f64> {
        self.fixed_weight
    }

    /// `GhostMultiplier`: how many slots this ad stands for in the pool's size.
    pub(crate) fn ghost_multiplier(&self) -> i64 {
        self.ghost_multiplier
    }

    /// Roughly the bytes that only this ad keeps alive.
    pub(crate) fn footprint(&self) -> usize {
        // Lines of up to 200 bytes are mostly shared with other ads.
        let own = |line: &[u8]| 24 + if line.len() > 200 { line.len() } else { 0 };
        *self.footprint.get_or_init(|| 500 + self.ad.iter().map(|attribute| own(attribute.line())).sum::<usize>())
    }

    /// The names that the ad refers to but does not define, with repeats.
    pub fn external_references(&self) -> impl Iterator<Item = &Name> {
        references(&self.ad)
    }

    /// Equal for slots with equal [`Self::external_references`], so that a cycle walks one ad of each kind.
    pub fn reference_signature(&self) -> u64 {
        self.reference_signature
    }
}

/// `slot1@host` for `slot1_7@host`, if a startd would give this name to a dynamic slot. It is for when only the name is known.
pub fn parent_name(name: &str) -> Option<String> {
    let is_numbered = |(local, _): (&str, &str)| local.ends_with(|last: char| last.is_ascii_digit());
    without_last_number(name).filter(|parent| parent.split_once('@').is_some_and(is_numbered))
}

/// `big@host` for `big_7@host`, and `big` for `big_7`: ads that people write for `simulate` have any names.
fn without_last_number(name: &str) -> Option<String> {
    let (local, host) = name.split_at(name.find('@').unwrap_or(name.len()));
    let (parent, number) = local.rsplit_once('_')?;
    number.parse::<u32>().is_ok().then(|| format!("{parent}{host}"))
}

static SIGNER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);

fn key(name: &str, startd_address: Option<&str>) -> String {
    [name, "@", startd_address.unwrap_or("")].concat()
}

fn references(ad: &Ad) -> impl Iterator<Item = &Name> {
    ad.iter()
        .filter(|attribute| !attribute.is_constant() && (!attribute.is_list() || list_counts(attribute, ad)))
        .flat_map(|attribute| external_references(attribute, ad))
}

/// Stock looks into a list only on the way from another attribute.
fn list_counts(list: &Attribute, ad: &Ad) -> bool {
    let mut mentions = ad.iter().flat_map(Attribute::references);
    external_references(list, ad).next().is_some()
        && mentions.any(|mention| mention.scope != Scope::Target && mention.name == *list.name())
}

/// A claimed slot without an occupant counts as free, so it is not.
fn is_never_outranked(ad: &Ad) -> bool {
    let cx = &WhenAdvertised(ad);
    let is_number = |rank: &Attribute| rank.text().iter().all(|byte| b"0123456789.E+-".contains(byte));
    let ranks = || slot_ad::RANK.number(ad, cx).zip(slot_ad::CURRENT_RANK.number(ad, cx));
    slot_ad::RANK.get(ad).is_some_and(is_number)
        && ranks().is_some_and(|(rank, current)| rank <= current)
        && slot_ad::PREEMPTING_RANK.value(ad, cx) == Value::Undefined
        && slot_ad::REMOTE_USER.value(ad, cx).as_str().is_some_and(|user| !user.is_empty())
        && slot_ad::ACCOUNTING_GROUP.value(ad, cx).as_str() != Some("")
}

fn fixed_weight(ad: &Ad) -> Option<f64> {
    let probe = Probe::default();
    let weight = stated_weight(ad, &probe);
    weight.filter(|_| !probe.touched.load(Ordering::Relaxed))
}

/// Notices an evaluation that looks beyond the ad.
#[derive(Default)]
struct Probe {
    touched: AtomicBool,
}

impl Probe {
    fn touch<T: Default>(&self) -> T {
        self.touched.store(true, Ordering::Relaxed);
        T::default()
    }
}

impl Context for Probe {
    fn now(&self) -> i64 {
        self.touch()
    }

    fn random(&self) -> f64 {
        self.touch()
    }

    fn user_map(&self, _: &str, _: &str) -> Option<String> {
        self.touch()
    }

    fn call(&self, _: &Name, _: &[Value]) -> Option<Value> {
        self.touch()
    }
}
