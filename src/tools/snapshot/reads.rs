//! Which attributes matching can read, of each job and each slot.
//!
//! The search starts from what the engine and the model read by name, and from the negotiator's expressions. It follows references
//! within an ad, and from jobs to slots and back, until it finds no new name.

use std::collections::BTreeSet;

use classad::{Ad, At, Attribute, BinaryOp, Expr, Name, Node, Reference, Scope};
use foldhash::HashSet;

use super::copies::{CopiedNames, without_child};
use crate::config::{Config, ConfigError, subpools, timed};
use crate::tools::model;
use engine::pool::{Resources, attributes};

/// The knobs that are evaluated in a slot, with a job as `TARGET`.
const KNOBS_OF_A_MATCH: &str = "NEGOTIATOR_PRE_JOB_RANK NEGOTIATOR_POST_JOB_RANK PREEMPTION_REQUIREMENTS \
    PREEMPTION_RANK NEGOTIATOR_RESERVE_EXCLUDE";

/// The knobs that are evaluated in a slot, with no job.
const KNOBS_OF_A_SLOT: &str = "NEGOTIATOR_SLOT_CONSTRAINT NEGOTIATOR_SLOT_POOLSIZE_CONSTRAINT \
    GROUP_DYNAMIC_MACH_CONSTRAINT SLOT_WEIGHT STARTD_AD_REEVAL_EXPR NEGOTIATOR_WAKE_DOMAIN \
    NEGOTIATOR_TRIM_SHUTDOWN_THRESHOLD NEGOTIATOR_SUBPOOL";

/// The lists of what a simulated startd copies from a job to its slot.
const KNOBS_THAT_COPY: [&str; 3] = ["STARTD_JOB_ATTRS", "STARTD_JOB_EXPRS", "SYSTEM_STARTD_JOB_ATTRS"];

/// The negotiator's expressions, by the ad that they are evaluated in.
pub struct PolicyExpressions {
    in_slot_with_job: Vec<Attribute>,
    in_slot_alone: Vec<Attribute>,
    in_job_with_slot: Vec<Attribute>,
    in_job_alone: Vec<Attribute>,
    copied_to_slots: Vec<Name>,
    /// What `NEGOTIATOR_SUBMITTER_CONSTRAINT` mentions.
    pub of_submitters: Vec<Name>,
}

impl PolicyExpressions {
    /// An expression that does not parse reads nothing.
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let parsed = |knob: &str| {
            let expression: Expr = config.expression(knob).ok()??;
            Some(Attribute::new(knob, expression))
        };
        let match_expressions = config.list("NEGOTIATOR_MATCH_EXPRS")?;
        let overrides = subpools::overrides(config);
        let with_overrides = |knobs: &'static str| {
            let own = overrides.iter().filter(move |own| knobs.split_whitespace().any(|knob| own.is(knob)));
            knobs.split_whitespace().chain(own.map(|own| own.written.as_str()))
        };
        let of_a_match = with_overrides(KNOBS_OF_A_MATCH).chain(match_expressions.iter().map(String::as_str));
        let mut roundings = config.names();
        roundings.retain(|knob| knob.to_ascii_uppercase().starts_with("MODIFY_REQUEST_EXPR_"));
        let mut copied_to_slots = Vec::new();
        for knob in KNOBS_THAT_COPY {
            copied_to_slots.extend(config.list(knob)?.iter().map(|name| Name::new(name)));
        }
        let submitter_constraint = parsed("NEGOTIATOR_SUBMITTER_CONSTRAINT");
        let of_submitters = submitter_constraint.iter().flat_map(Attribute::references);
        let reservations = config.list(timed::LIST)?;
        let of_reservations = |ending| reservations.iter().filter_map(move |name| parsed(&timed::knob(name, ending)));
        Ok(Self {
            of_submitters: of_submitters.map(|reference| reference.name.clone()).collect(),
            in_slot_with_job: of_a_match.filter_map(parsed).collect(),
            in_slot_alone: with_overrides(KNOBS_OF_A_SLOT).filter_map(parsed).chain(of_reservations("SLOTS")).collect(),
            in_job_with_slot: roundings.iter().filter_map(|knob| parsed(knob)).collect(),
            in_job_alone: ["NEGOTIATOR_JOB_CONSTRAINT", "NEGOTIATOR_JOB_RUN_TIME"]
                .into_iter()
                .filter_map(parsed)
                .chain(of_reservations("JOBS"))
                .collect(),
            copied_to_slots,
        })
    }

    /// Those that read a slot or a job.
    pub fn all(&self) -> impl Iterator<Item = &Attribute> + Clone {
        [&self.in_slot_with_job, &self.in_slot_alone, &self.in_job_with_slot, &self.in_job_alone].into_iter().flatten()
    }

    /// Every name that those mention.
    pub fn mentioned(&self) -> impl Iterator<Item = &Name> {
        self.all().flat_map(Attribute::references).map(|reference| &reference.name)
    }
}

/// An attribute that is read.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Read {
    name: Name,
    /// Its strings may be passed to `eval()`, so their words may be names too.
    as_code: bool,
}

impl Read {
    fn plain(name: &str) -> Self {
        Self { name: Name::new(name), as_code: false }
    }
}

/// What is read of one ad, whether it has the attribute or not.
#[derive(Default)]
pub struct ReadNames(HashSet<Read>);

impl ReadNames {
    pub fn contains(&self, name: &Name) -> bool {
        self.0.contains(&Read { name: name.clone(), as_code: false }) || self.may_reach_eval(name)
    }

    /// Whether `eval()` may be among its readers, which can then use it in ways that no expression shows.
    pub fn may_reach_eval(&self, name: &Name) -> bool {
        self.0.contains(&Read { name: name.clone(), as_code: true })
    }
}

/// What is read of every ad of one kind: of every job, or of every slot.
struct Side {
    by_name: HashSet<Read>,
    with_target: Vec<Attribute>,
    alone: Vec<Attribute>,
}

/// What matching reads in a pool.
pub struct Reads {
    jobs: Side,
    slots: Side,
    /// The attributes and knobs that compute the name of what they read, so that the search may miss it.
    pub computing_names: BTreeSet<Name>,
}

impl Reads {
    pub fn new(policy: PolicyExpressions, slots: &[&Ad], jobs: &[Ad], copied_names: &CopiedNames) -> Self {
        let mut reads = Self {
            jobs: Side {
                by_name: attributes::of_queued_job()
                    .chain(model::READ_OF_JOBS.split_whitespace())
                    .map(Read::plain)
                    .collect(),
                with_target: policy.in_job_with_slot,
                alone: policy.in_job_alone,
            },
            slots: Side {
                by_name: attributes::of_slot()
                    .chain(model::READ_OF_SLOTS.split_whitespace())
                    .map(Read::plain)
                    .collect(),
                with_target: policy.in_slot_with_job,
                alone: policy.in_slot_alone,
            },
            computing_names: BTreeSet::new(),
        };
        let no_slot = Ad::new();
        let slots = if slots.is_empty() { &[&no_slot] } else { slots };
        let resources: BTreeSet<Name> = slots.iter().flat_map(|slot| Resources::names(slot, &At(0))).collect();
        for resource in &resources {
            reads.add_resource(resource.as_str());
        }
        let mut known = 0;
        while known < reads.jobs.by_name.len() + reads.slots.by_name.len() {
            known = reads.jobs.by_name.len() + reads.slots.by_name.len();
            for slot in slots {
                let search = reads.slots.search(slot, Some(copied_names));
                // A simulated job brings these to its slot when it starts.
                let brought = policy.copied_to_slots.iter().filter(|name| search.own.contains(name));
                reads.jobs.by_name.extend(brought.map(|name| Read::plain(name.as_str())));
                // A simulated partitionable slot makes `ChildTeam` anew from its dynamic slots' `Team`.
                let lists = search.own.0.iter().filter(|read| slot.get(&read.name).is_some_and(Attribute::is_list));
                let listed = lists.filter_map(|read| without_child(read.name.as_str()));
                reads.slots.by_name.extend(listed.map(Read::plain));
                reads.jobs.by_name.extend(search.of_target);
                reads.computing_names.extend(search.computing_names);
            }
            for job in jobs {
                let search = reads.jobs.search(job, None);
                reads.slots.by_name.extend(search.of_target);
                reads.computing_names.extend(search.computing_names);
            }
        }
        reads
    }

    fn add_resource(&mut self, resource: &str) {
        for prefix in ["Request", "_condor_Request", "Require", "Assigned"] {
            self.jobs.by_name.insert(Read::plain(&format!("{prefix}{resource}")));
        }
        for prefix in ["", "Consumption", "TotalSlot", "Available", "Assigned", "Child"] {
            self.slots.by_name.insert(Read::plain(&format!("{prefix}{resource}")));
        }
    }

    pub fn of_job(&self, job: &Ad) -> ReadNames {
        self.jobs.search(job, None).own
    }

    pub fn of_slot(&self, slot: &Ad, copied_names: &CopiedNames) -> ReadNames {
        self.slots.search(slot, Some(copied_names)).own
    }
}

impl Side {
    fn search<'a>(&self, ad: &'a Ad, copied_names: Option<&'a CopiedNames>) -> Search<'a> {
        let mut search = Search {
            ad,
            copied_names,
            has_target: true,
            pending: self.by_name.iter().cloned().collect(),
            own: ReadNames::default(),
            of_target: Vec::new(),
            computing_names: Vec::new(),
        };
        search.run(&self.with_target);
        search.has_target = false;
        search.run(&self.alone);
        search
    }
}

/// Follows the references within one ad.
struct Search<'a> {
    ad: &'a Ad,
    /// Given for a slot.
    copied_names: Option<&'a CopiedNames>,
    has_target: bool,
    pending: Vec<Read>,
    own: ReadNames,
    /// What this ad reads of the one that it is matched with.
    of_target: Vec<Read>,
    computing_names: Vec<Name>,
}

impl Search<'_> {
    fn run(&mut self, knobs: &[Attribute]) {
        for knob in knobs {
            self.follow(knob, false);
        }
        while let Some(read) = self.pending.pop() {
            if !self.own.0.insert(read.clone()) {
                continue;
            }
            if let Some(attribute) = self.ad.get(&read.name) {
                self.follow(attribute, read.as_code);
            }
            if read.as_code {
                self.add_neighbours(&read.name);
            }
        }
    }

    fn follow(&mut self, attribute: &Attribute, as_code: bool) {
        let lookup = Lookup::of(attribute);
        if lookup == Lookup::ComputedName {
            self.computing_names.push(attribute.name().clone());
        }
        let as_code = as_code || lookup != Lookup::Reference;
        for Reference { scope, name } in attribute.references() {
            let read = Read { name: name.clone(), as_code };
            let is_of_target = *scope == Scope::Target || *scope == Scope::Bare && !self.ad.contains(name);
            if is_of_target && self.has_target {
                self.of_target.push(read.clone());
            }
            if *scope != Scope::Target || !self.has_target {
                self.pending.push(read);
            }
        }
        if as_code {
            for word in words(attribute) {
                let read = Read { name: word, as_code };
                if self.has_target {
                    self.of_target.push(read.clone());
                }
                self.pending.push(read);
            }
        }
    }

    /// `eval(strcat("slot", SlotID, "_Team"))` has the word `_Team`, and may read `slot2_Team`.
    fn add_neighbours(&mut self, word: &Name) {
        let Some(copied_names) = self.copied_names else { return };
        let Some(wanted) = word.as_str().strip_prefix('_') else { return };
        for attribute in self.ad.iter() {
            if copied_names
                .without_slot(attribute.name().as_str())
                .is_some_and(|name| name.eq_ignore_ascii_case(wanted))
            {
                self.pending.push(Read { name: attribute.name().clone(), as_code: false });
            }
        }
    }
}

/// How an expression names what it reads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lookup {
    /// `TARGET.Team`
    Reference,
    /// `eval("TARGET.Team")`, `TARGET["Team"]`
    String,
    /// `eval(strcat("TARGET.", Kind))`, `TARGET[Kind]`
    ComputedName,
}

impl Lookup {
    fn of(attribute: &Attribute) -> Self {
        // Most expressions need no walk.
        let text = attribute.text();
        if attribute.is_constant()
            || !text.contains(&b'[') && !text.windows(4).any(|word| word.eq_ignore_ascii_case(b"eval"))
        {
            return Self::Reference;
        }
        let is_whole_ad = |expr: &Expr| matches!(expr.node(), Node::Reference(Scope::Bare, name) if ["MY", "TARGET"].map(Name::new).contains(name));
        let of_part = |part: &Expr| {
            let name = match part.node() {
                Node::Call(function, [text]) if *function == Name::new("eval") => text,
                Node::Binary(BinaryOp::Subscript, ad, name) if is_whole_ad(ad) => name,
                _ => return Self::Reference,
            };
            if name.as_literal().is_some() { Self::String } else { Self::ComputedName }
        };
        attribute.expr().walk().map(of_part).max().unwrap_or(Self::Reference)
    }
}

/// Everything in an attribute's text that could be a name.
fn words(attribute: &Attribute) -> Vec<Name> {
    let text = String::from_utf8_lossy(attribute.text());
    text.split(|each| !is_in_name(each)).filter(|word| !word.is_empty()).map(Name::new).collect()
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
