//! A slot ad, with what every cycle reads of it worked out once.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, OnceLock};

use classad::{Ad, Attribute, Context, Name, Scope, Value};

use super::{BadAd, external_references};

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

/// The IP families over which a daemon can be reached.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct IpFamilies {
    v4: bool,
    v6: bool,
}

impl IpFamilies {
    /// The families of an address's primary host and of its `addrs` list.
    pub fn of(address: &str) -> Self {
        let listed = address.split_once("addrs=").and_then(|(_, rest)| rest.split(['>', '&', ';']).next());
        let hosts = address.get(1..).into_iter().chain(listed.into_iter().flat_map(|list| list.split('+')));
        hosts.fold(Self::default(), |found, host| Self {
            v4: found.v4 || host.starts_with(|first: char| first.is_ascii_digit()),
            v6: found.v6 || host.starts_with('['),
        })
    }

    /// Whether two daemons can talk to each other.
    pub fn overlaps(self, other: Self) -> bool {
        (self.v4 && other.v4) || (self.v6 && other.v6)
    }
}

/// A slot as the collector last described it.
#[derive(Debug)]
pub struct Slot {
    ad: Ad,
    name: Box<str>,
    startd_address: Option<Box<str>>,
    key_hash: u64,
    charged_to: Option<Box<str>>,
    state: State,
    suspended: bool,
    partitionable: bool,
    offline: bool,
    wants_reevaluation: bool,
    holds_limits: bool,
    fixed_weight: Option<f64>,
    ghost_multiplier: i64,
    reference_signature: u64,
    footprint: OnceLock<usize>,
}

impl Slot {
    /// Takes a public slot ad.
    pub fn new(mut ad: Ad) -> Result<Self, BadAd> {
        let name = ad.string("Name").ok_or(BadAd::Missing("Name"))?;
        ad.remove("_condor_PrivRemoteAdminCapability");
        let flag = |name: &str| ad.boolean(name).unwrap_or(false);
        let state = match ad.string("State").as_deref() {
            Some("Matched") => State::Matched,
            Some("Claimed") => State::Claimed,
            Some("Preempting") => State::Preempting,
            _ => State::Other,
        };
        let startd_address = ad.string("StartdIpAddr");
        Ok(Self {
            key_hash: Self::hash_key(&key(&name, startd_address.as_deref())),
            name: name.into(),
            startd_address: startd_address.map(Into::into),
            charged_to: ad.string("AccountingGroup").or_else(|| ad.string("RemoteUser")).map(Into::into),
            state,
            suspended: ad.string("Activity").is_some_and(|activity| activity == "Suspended"),
            partitionable: flag("PartitionableSlot"),
            offline: flag("Offline"),
            wants_reevaluation: flag("WantAdRevaluate"),
            holds_limits: ad.get("ConcurrencyLimits").is_some() || ad.get("PreemptingConcurrencyLimits").is_some(),
            fixed_weight: fixed_weight(&ad),
            ghost_multiplier: ad.integer("GhostMultiplier").unwrap_or(1),
            reference_signature: references(&ad).fold(0, |sum, name| sum.wrapping_add(SIGNER.hash_one(name))),
            footprint: OnceLock::new(),
            ad,
        })
    }

    /// The ad as fetched.
    pub fn ad(&self) -> &Ad {
        &self.ad
    }

    /// `Name`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `Machine`, else the host in `Name`.
    pub fn machine(&self) -> String {
        self.ad.string("Machine").unwrap_or_else(|| self.name.rsplit('@').next().unwrap_or_default().to_owned())
    }

    /// `StartdIpAddr`.
    pub fn startd_address(&self) -> Option<&str> {
        self.startd_address.as_deref()
    }

    /// What the accountant calls the slot: `Name@StartdIpAddr`.
    pub fn key(&self) -> String {
        key(&self.name, self.startd_address())
    }

    /// The hash of [`Self::key`], so that accounting need not read the long key of each slot in each cycle.
    pub fn key_hash(&self) -> u64 {
        self.key_hash
    }

    /// Hashes a key as [`Self::key_hash`] does, within this process.
    pub fn hash_key(key: &str) -> u64 {
        SIGNER.hash_one(key)
    }

    /// Who pays for the slot while it is claimed: `AccountingGroup`, else `RemoteUser`.
    pub fn charged_to(&self) -> Option<&str> {
        self.charged_to.as_deref()
    }

    /// Whom a new job would displace: a waiting preemptor, else the one who is charged.
    pub fn occupant(&self) -> Option<String> {
        let waiting = self.ad.string("PreemptingAccountingGroup").or_else(|| self.ad.string("PreemptingUser"));
        waiting.or_else(|| self.charged_to().map(str::to_owned))
    }

    /// `State`.
    pub fn state(&self) -> State {
        self.state
    }

    /// Whether the state is `Claimed` or `Preempting`.
    pub fn is_claimed(&self) -> bool {
        matches!(self.state, State::Claimed | State::Preempting)
    }

    /// Whether `Activity` is `Suspended`.
    pub fn is_suspended(&self) -> bool {
        self.suspended
    }

    /// `PartitionableSlot`.
    pub fn is_partitionable(&self) -> bool {
        self.partitionable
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
        let names: &[&str] =
            if self.holds_limits { &["ConcurrencyLimits", "PreemptingConcurrencyLimits"] } else { &[] };
        names.iter().filter_map(|name| self.ad.string(*name))
    }

    /// `SlotWeight`, if it is a number that the ad alone decides.
    pub fn fixed_weight(&self) -> Option<f64> {
        self.fixed_weight
    }

    /// `GhostMultiplier`: how many slots this ad stands for in the pool's size.
    pub fn ghost_multiplier(&self) -> i64 {
        self.ghost_multiplier
    }

    /// Roughly the bytes that only this ad keeps alive.
    pub fn footprint(&self) -> usize {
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

/// `slot1@host` for the dynamic slot `slot1_7@host`.
pub fn parent_name(name: &str) -> Option<String> {
    let (local, host) = name.split_once('@')?;
    let (parent, number) = local.rsplit_once('_')?;
    (number.parse::<u32>().is_ok() && parent.ends_with(|last: char| last.is_ascii_digit()))
        .then(|| format!("{parent}@{host}"))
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

fn fixed_weight(ad: &Ad) -> Option<f64> {
    let probe = Probe::default();
    let weight = ad.evaluate("SlotWeight", None, &probe).as_number();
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
