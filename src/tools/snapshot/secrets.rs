//! What is left out of saved ads.
//!
//! A job's owner can put anything in it, so text from a job is saved only for a reason: matching reads it, its name is
//! known to be harmless, or `--keep` names it. A daemon's own text is saved unless its name suggests a secret.

use std::collections::BTreeSet;

use classad::{Ad, Attribute, Name};
use foldhash::{HashMap, HashSet};
use tracing::warn;

use super::copies::{CopiedNames, Origins};
use super::reads::{PolicyExpressions, ReadNames, Reads};
use super::records::SelectedFields;
use crate::tools::model::schedd::autocluster::{ALWAYS_SIGNIFICANT, Signature, project};
use engine::pool::Slot;

// In these lists `*` stands for any text, and case is ignored.

/// Never saved.
const CAPABILITIES: &str = "*ClaimId* *AdminCapability";

/// Their text is saved only with `--keep`, even if matching reads it.
const SECRET: &str = "Env PreEnv PostEnv *Environment *Args *Arguments \
    *password* *passwd* *passphrase* *secret* *apikey* *api_key* *accesskey* *access_key* *privatekey* *private_key* \
    EC2UserData* GceMetadata";

/// Even a daemon's own text is saved only if matching reads it: these name credentials, or may hold them.
const SENSITIVE: &str = "*token* *credential* *Key *Keys x509* OAuth* *Url *Urls";

/// Saved of jobs and slots alike: who, where and which release.
const HARMLESS: &str = "AccountingGroup AcctGroup AcctGroupUser CondorPlatform CondorVersion FileSystemDomain \
    GlobalJobId LastRejMatchNegotiator LastRejMatchReason LastRemoteHost MyType OsUser Owner RemoteHost \
    ShouldTransferFiles SubmitVersion TargetType UidDomain User WhenToTransferOutput";

/// Saved of slots, where the startd writes them. In a job, such an attribute is its owner's invention.
const HARMLESS_IN_SLOTS: &str = "Activity Arch ClientMachine JobId Machine Name OpSys OpSysAndVer OpSysName \
    PreemptingAccountingGroup PreemptingOwner PreemptingUser RemoteGroup RemoteNegotiatingGroup RemoteOwner \
    RemoteScheddName RemoteUser SlotType State";

/// What a name says of its value.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Capability,
    Secret,
    Sensitive,
    Harmless,
    HarmlessInSlots,
    Unknown,
}

/// Where an attribute's value comes from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Job,
    /// It is in a slot, but may be a copy of a job's.
    CopyInSlot,
    Daemon,
}

/// The attributes that were left out of at least one ad.
#[derive(Debug, Default)]
pub struct Omitted {
    /// All but those whose names mark them as secret and that matching does not read.
    pub names: BTreeSet<Name>,
    /// Those that matching reads.
    pub read_by_matching: BTreeSet<Name>,
}

/// Takes out of a pool's ads what is not to be saved.
pub struct Filter<'a> {
    reads: Reads,
    selected_fields: SelectedFields,
    copied_names: CopiedNames,
    origins: Origins<'a>,
    /// Given with `--keep`.
    wanted: &'a [Name],
    names_in_pool: HashSet<&'a Name>,
    /// By these the schedds form autoclusters.
    significant: Vec<Name>,
    read_of_submitters: Vec<Name>,
    kinds: HashMap<Name, Kind>,
    /// The number of each distinct value that has a stand-in.
    stand_ins: HashMap<Signature, usize>,
    wanted_and_found: HashSet<Name>,
    omitted: Omitted,
}

impl<'a> Filter<'a> {
    pub fn new(slots: &[&'a Slot], jobs: &'a [Ad], policy: PolicyExpressions, wanted: &'a [Name]) -> Self {
        let copied_names = CopiedNames::new(slots);
        let slot_ads: Vec<&Ad> = slots.iter().map(|slot| slot.ad()).collect();
        let mut significant: BTreeSet<Name> = ALWAYS_SIGNIFICANT.map(Name::new).into();
        significant.extend(policy.mentioned().cloned());
        significant.extend(slots.iter().flat_map(|slot| slot.external_references()).cloned());
        let ads: Vec<&Ad> = slot_ads.iter().copied().chain(jobs).collect();
        Self {
            selected_fields: SelectedFields::new(ads.iter().flat_map(|ad| ad.iter()).chain(policy.all())),
            read_of_submitters: policy.of_submitters.clone(),
            reads: Reads::new(policy, &slot_ads, jobs, &copied_names),
            copied_names,
            origins: Origins::new(slots, jobs),
            wanted,
            names_in_pool: ads.into_iter().flat_map(Ad::iter).map(Attribute::name).collect(),
            significant: significant.into_iter().collect(),
            kinds: HashMap::default(),
            stand_ins: HashMap::default(),
            wanted_and_found: HashSet::default(),
            omitted: Omitted::default(),
        }
    }

    /// A significant attribute that is left out gets a stand-in, so that the jobs form the same autoclusters.
    pub fn job(&mut self, job: &Ad) -> Ad {
        let read = self.reads.of_job(job);
        let significant = project(job, &self.significant);
        let mut saved = Vec::new();
        for attribute in job.iter() {
            let name = attribute.name();
            if self.keeps(attribute, name, Origin::Job, read.contains(name)) {
                saved.push(self.without_unread_fields(attribute, &read));
            } else if significant.contains(name) && self.kind(name) != Kind::Capability {
                let value = Signature::of(&project(job, std::slice::from_ref(name)));
                let next = self.stand_ins.len() + 1;
                let number = *self.stand_ins.entry(value).or_insert(next);
                saved.push(Attribute::new(name, format!("omitted value {number}")));
            }
        }
        saved.into_iter().collect()
    }

    pub fn slot(&mut self, slot: &Slot) -> Ad {
        let read = self.reads.of_slot(slot.ad(), &self.copied_names);
        let mut saved = Vec::new();
        for attribute in slot.ad().iter() {
            let original = self.copied_names.original(attribute).map(Name::new);
            let is_own = original.is_none() && self.origins.is_machines_own(attribute, slot);
            let origin = if is_own { Origin::Daemon } else { Origin::CopyInSlot };
            let name = original.as_ref().unwrap_or(attribute.name());
            if self.keeps(attribute, name, origin, read.contains(attribute.name())) {
                saved.push(if is_own { attribute.clone() } else { self.without_unread_fields(attribute, &read) });
            }
        }
        saved.into_iter().collect()
    }

    pub fn submitter(&mut self, submitter: &Ad) -> Ad {
        let read = project(submitter, &self.read_of_submitters);
        let is_kept = |attribute: &&Attribute| {
            self.keeps(attribute, attribute.name(), Origin::Daemon, read.contains(attribute.name()))
        };
        submitter.iter().filter(is_kept).cloned().collect()
    }

    /// Warns of what a simulation will lack.
    pub fn finish(self) -> Omitted {
        for name in &self.omitted.read_by_matching {
            let name = name.as_str().escape_debug();
            warn!("matching reads {name}, but it may hold a secret and is not saved");
        }
        for name in &self.reads.computing_names {
            let name = name.as_str().escape_debug();
            warn!("{name} computes the name of what it reads; if that is a job's string, name it with --keep");
        }
        for name in self.wanted.iter().filter(|name| !self.wanted_and_found.contains(name)) {
            warn!("--keep {} saves nothing: no ad has it, or it is a claim id", name.as_str().escape_debug());
        }
        self.omitted
    }

    /// `name` is the attribute's own, or that of the attribute which it copies.
    fn keeps(&mut self, attribute: &Attribute, name: &Name, origin: Origin, is_read: bool) -> bool {
        let kind = if attribute.is_private() { Kind::Capability } else { self.kind(name) };
        if kind != Kind::Capability
            && let Some(wanted) = self.wanted.iter().find(|wanted| [name, attribute.name()].contains(wanted))
        {
            self.wanted_and_found.insert(wanted.clone());
            return true;
        }
        let is_kept = match (kind, origin) {
            (Kind::Capability, _) => false,
            (Kind::Secret, _) => is_read && !has_string(attribute),
            (Kind::Harmless, _) | (Kind::HarmlessInSlots, Origin::CopyInSlot | Origin::Daemon) => true,
            (Kind::Unknown, Origin::Daemon) => true,
            (Kind::Sensitive, Origin::Daemon) => is_read || !has_string(attribute),
            (Kind::Sensitive | Kind::Unknown | Kind::HarmlessInSlots, _) => is_read || !self.has_text(attribute),
        };
        if !is_kept && is_read {
            self.omitted.read_by_matching.insert(attribute.name().clone());
        }
        if !is_kept && (is_read || !matches!(kind, Kind::Capability | Kind::Secret)) {
            self.omitted.names.insert(attribute.name().clone());
        }
        is_kept
    }

    fn without_unread_fields(&mut self, attribute: &Attribute, read: &ReadNames) -> Attribute {
        let name = attribute.name();
        match self.selected_fields.prune(attribute) {
            Some(pruned) if self.has_text(attribute) && !self.wanted.contains(name) && !read.may_reach_eval(name) => {
                self.omitted.names.insert(name.clone());
                pruned
            }
            _ => attribute.clone(),
        }
    }

    /// `+Note = sesame`, with its quotes forgotten, is a reference to an attribute that nobody has.
    fn has_text(&self, attribute: &Attribute) -> bool {
        has_string(attribute) || attribute.references().iter().any(|each| !self.names_in_pool.contains(&each.name))
    }

    fn kind(&mut self, name: &Name) -> Kind {
        *self.kinds.entry(name.clone()).or_insert_with(|| Kind::of(name.as_str()))
    }
}

/// Whether an attribute that matching reads must be left out of a file that nobody has asked for.
pub fn may_be_secret(attribute: &Attribute) -> bool {
    let name = attribute.name().as_str();
    attribute.is_private()
        || has_string(attribute)
            && match Kind::of(name) {
                Kind::Capability | Kind::Secret => true,
                // These name a proxy's holder and its organisation.
                Kind::Sensitive => !is_listed(name, "x509*"),
                Kind::Harmless | Kind::HarmlessInSlots | Kind::Unknown => false,
            }
}

/// At any depth of lists, records and expressions. A name in single quotes can hold any text too.
fn has_string(attribute: &Attribute) -> bool {
    attribute.text() != b"\"\"" && attribute.text().iter().any(|byte| matches!(byte, b'"' | b'\''))
}

impl Kind {
    fn of(name: &str) -> Self {
        if is_listed(name, CAPABILITIES) {
            Self::Capability
        } else if is_listed(name, SECRET) {
            Self::Secret
        } else if is_listed(name, SENSITIVE) {
            Self::Sensitive
        } else if is_listed(name, HARMLESS) {
            Self::Harmless
        } else if is_listed(name, HARMLESS_IN_SLOTS) {
            Self::HarmlessInSlots
        } else {
            Self::Unknown
        }
    }
}

fn is_listed(name: &str, list: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let fits = |pattern: &str| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(_), Some(_)) => name.contains(pattern.trim_matches('*')),
        (Some(end), None) => name.ends_with(end),
        (None, Some(start)) => name.starts_with(start),
        (None, None) => name == pattern,
    };
    list.to_ascii_lowercase().split_whitespace().any(fits)
}

#[cfg(test)]
#[path = "../../../tests/unit/tools/snapshot/secrets.rs"]
mod tests;
