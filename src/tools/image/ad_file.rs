//! Reads a file of ads in any form, one ad at a time. A bad ad costs only itself.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use classad::forms::{FormError, ReadError, Reader};
use classad::{Ad, Name, Scope};
use engine::pool::{Slot, Submitter};
use engine::words::count;
use foldhash::HashSet;

use super::ScheddAddresses;
use super::accounts::split_numbered;
use super::dry_run::DryRun;
use super::folder::Error;
use super::saved_text::{OddLines, SavedText};

/// What a file is meant to hold.
struct Kind {
    my_type: &'static str,
    /// Prints such ads.
    command: &'static str,
    /// A real ad whose `Requirements` refer to one of these has it, unless only some attributes were saved.
    needed: &'static [&'static str],
}

const SLOTS: Kind =
    Kind { my_type: "Machine", command: "condor_status -long", needed: &["Start", "WithinResourceLimits"] };
const JOBS: Kind = Kind {
    my_type: "Job",
    command: "condor_q -global -allusers -long",
    needed: &["RequestCpus", "RequestMemory", "RequestDisk"],
};
const SUBMITTERS: Kind = Kind { my_type: "Submitter", command: "condor_status -submitters -long", needed: &[] };
const PRIORITIES: Kind = Kind { my_type: "Accounting", command: "condor_userprio -allusers -long", needed: &[] };

/// A file of ads, and what has been wrong with them.
pub struct AdFile {
    pub path: PathBuf,
    pub rejected: Vec<Rejected>,
    /// What is odd about it, but has cost no ad.
    pub remarks: Vec<String>,
    /// Why nothing in it can be used, if it is not empty.
    why_useless: Option<String>,
    warns_if_empty: bool,
}

/// Why an ad is left out.
#[derive(Debug, thiserror::Error)]
pub enum Rejected {
    /// Its text does not parse.
    #[error(transparent)]
    Unreadable(FormError),
    /// It lacks something. The text names the ad.
    #[error("{0}")]
    Unusable(String),
}

impl AdFile {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), rejected: Vec::new(), remarks: Vec::new(), why_useless: None, warns_if_empty: true }
    }

    /// For a caller that fails if the file is empty, and so needs no warning of that.
    pub fn required(path: impl Into<PathBuf>) -> Self {
        Self { warns_if_empty: false, ..Self::new(path) }
    }

    pub fn open(&self) -> Result<File, Error> {
        File::open(&self.path).map_err(|cause| self.unreadable(cause))
    }

    fn unreadable(&self, cause: io::Error) -> Error {
        Error::Read { path: self.path.clone(), cause }
    }

    /// Fails if the file has text, but no ad that can be used.
    pub fn require_usable(&self) -> Result<(), Error> {
        match &self.why_useless {
            Some(cause) => Err(Error::NoUsableAd { path: self.path.clone(), cause: cause.clone() }),
            None => Ok(()),
        }
    }

    /// Logs what is wrong as warnings, and then does as [`Self::require_usable`].
    pub fn report(&self) -> Result<(), Error> {
        for rejected in &self.rejected {
            tracing::warn!("{}: {rejected}; the ad is ignored", self.path.display());
        }
        self.require_usable()?;
        for remark in &self.remarks {
            tracing::warn!("{}: {remark}", self.path.display());
        }
        Ok(())
    }

    /// As in a collector, a slot's name and address identify it. `keep` gives what is to be held of each slot.
    pub fn read_slots(&mut self, text: impl Read, mut keep: impl FnMut(Slot) -> Slot) -> Result<Vec<Arc<Slot>>, Error> {
        let mut seen = HashSet::default();
        let mut unmatchable = 0;
        let slots = self.read(text, &SLOTS, |ad, _| {
            let address = ad.string("StartdIpAddr").or_else(|| ad.string("MyAddress"));
            let slot = Slot::new(ad).map_err(|cause| cause.to_string())?;
            if !seen.insert((slot.name().to_owned(), address)) {
                return Err("an earlier ad has its Name".into());
            }
            unmatchable += usize::from(!slot.is_in_use() && !slot.ad().contains("Requirements"));
            Ok(Arc::new(keep(slot)))
        })?;
        if unmatchable > 0 {
            let slots = count(unmatchable, "free slot");
            self.remarks.push(format!("no job can match {slots} without Requirements; {}", SLOTS.advice()));
        }
        Ok(slots)
    }

    /// The slots of a machine that is not in the pool yet, and so may have no names.
    pub fn read_machine(&mut self, text: impl Read) -> Result<Vec<Arc<Slot>>, Error> {
        self.read(text, &SLOTS, |mut ad, position| {
            if !ad.contains("Name") {
                ad.set("Name", format!("slot{position}@{}", ad.string("Machine").as_deref().unwrap_or("machine")));
            }
            if !ad.contains("Requirements") {
                return Err(format!("it has no Requirements, so no job can match it; {}", SLOTS.advice()));
            }
            Slot::new(ad).map(Arc::new).map_err(|cause| cause.to_string())
        })
    }

    pub fn read_submitters(&mut self, text: impl Read) -> Result<Vec<Submitter>, Error> {
        let mut addresses = ScheddAddresses::default();
        self.read(text, &SUBMITTERS, |ad, _| addresses.complete(ad).map_err(|cause| cause.to_string()))
    }

    /// Accounting ads, as `condor_userprio -long` prints them.
    pub fn read_priorities(&mut self, text: impl Read) -> Result<Vec<Ad>, Error> {
        let lists = self.read(text, &PRIORITIES, |ad, _| {
            let ads = if ad.contains("NumSubmittors") { split_numbered(&ad) } else { vec![ad] };
            let is_missing = |name: &&str| ads.iter().any(|ad| !ad.contains(*name));
            match ["Name", "Priority", "PriorityFactor"].into_iter().find(is_missing) {
                Some(name) => Err(format!("it has no {name}")),
                None => Ok(ads),
            }
        })?;
        Ok(lists.into_iter().flatten().collect())
    }

    /// Takes the output of `condor_submit -dry-run` too. A job without a `ClusterId` gets its position in the file.
    pub fn read_jobs(&mut self, text: impl Read) -> Result<Vec<Ad>, Error> {
        let mut dry_run = DryRun::default();
        let mut seen = HashSet::default();
        let jobs = self.read(text, &JOBS, |ad, position| {
            let job = usable_job(dry_run.complete(ad), position)?;
            match job.string("GlobalJobId").map(|id| seen.insert((id, job.integer("ClusterId"), job.integer("ProcId"))))
            {
                Some(false) => Err("an earlier ad has its GlobalJobId".into()),
                _ => Ok(job),
            }
        })?;
        if dry_run.has_factory {
            self.remarks.push("a dry run with max_materialize or max_idle lists no jobs, so it counts as one".into());
        }
        Ok(jobs)
    }

    /// What `convert` makes of each ad. It is given the ad's position, from 1.
    fn read<T>(
        &mut self,
        text: impl Read,
        kind: &Kind,
        mut convert: impl FnMut(Ad, usize) -> Result<T, String>,
    ) -> Result<Vec<T>, Error> {
        let mut text = SavedText::new(text).map_err(|cause| self.unreadable(cause))?;
        let mut usable = Vec::new();
        let mut first_partial = None;
        for (ad, position) in Reader::new(&mut text).zip(1..) {
            let ad = match ad {
                Ok(ad) => ad,
                Err(ReadError::Form(error)) => {
                    self.rejected.push(Rejected::Unreadable(error));
                    continue;
                }
                Err(ReadError::Io(cause)) => return Err(self.unreadable(cause)),
            };
            let label = ad.string("Name").map(|name| format!(" ({})", name.escape_debug())).unwrap_or_default();
            // A job of a dry run may inherit what it lacks.
            if first_partial.is_none() && (ad.contains("ClusterId") || ad.contains("Name")) {
                first_partial = kind.lacking(&ad).map(|name| format!("ad {position}{label} has no {name}"));
            }
            let converted = match ad.string("MyType") {
                Some(other) if !other.eq_ignore_ascii_case(kind.my_type) => {
                    Err(format!("its MyType is not {} but {}", kind.my_type, other.escape_debug()))
                }
                _ => convert(ad, position),
            };
            match converted {
                Ok(item) => usable.push(item),
                Err(cause) => self.rejected.push(Rejected::Unusable(format!("ad {position}{label}: {cause}"))),
            }
        }
        if let Some(partial) = first_partial {
            self.remarks.push(format!("{partial}, which its Requirements read; {}", kind.advice()));
        }
        self.remark_on(&text.odd_lines);
        if usable.is_empty() {
            self.note_no_ad(kind, &text.odd_lines);
        }
        Ok(usable)
    }

    fn remark_on(&mut self, odd_lines: &OddLines) {
        for (lines, remark) in [
            (&odd_lines.stray, "this is no part of an ad, and is skipped"),
            (&odd_lines.failed_schedds, "condor_q could not reach a schedd, so its jobs are missing"),
            (&odd_lines.second_ids, "a second Name or ProcId replaces the ad's first; put an empty line between ads"),
        ] {
            match lines[..] {
                [] => {}
                [line] => self.remarks.push(format!("line {line}: {remark}")),
                [line, ..] => self.remarks.push(format!("line {line} and {} more: {remark}", lines.len() - 1)),
            }
        }
    }

    fn note_no_ad(&mut self, kind: &Kind, odd_lines: &OddLines) {
        let stray = || Some(format!("line {} is no attribute", odd_lines.stray.first()?));
        match self.rejected.first().map(Rejected::to_string).or_else(stray) {
            Some(cause) => self.why_useless = Some(format!("{cause}; {}", kind.advice())),
            None if !self.warns_if_empty => {}
            None => tracing::warn!("{} holds no ad: it is empty, or all of it is a comment", self.path.display()),
        }
    }
}

impl Kind {
    fn advice(&self) -> String {
        format!("save whole ads, as from {}", self.command)
    }

    /// One of the needed attributes that the ad's `Requirements` read in vain.
    fn lacking<'a>(&self, ad: &'a Ad) -> Option<&'a Name> {
        let own = ad.get("Requirements")?.references().iter().filter(|reference| reference.scope != Scope::Target);
        let is_needed = |name: &Name| self.needed.iter().any(|needed| needed.eq_ignore_ascii_case(name.as_str()));
        own.map(|reference| &reference.name).find(|name| is_needed(name) && !ad.contains(*name))
    }
}

fn usable_job(mut ad: Ad, position: usize) -> Result<Ad, String> {
    for (name, default) in [("ClusterId", position as i64), ("ProcId", 0)] {
        if integer(&ad, name)?.is_none() {
            ad.set(name, default);
        }
    }
    let is_idle = integer(&ad, "JobStatus")?.is_none_or(|status| status == 1);
    let has_group = ad.string("AccountingGroup").is_some_and(|group| !group.is_empty());
    if !has_group && ["Submitter", "User", "Owner"].iter().all(|name| ad.string(*name).is_none()) {
        return Err("it has no Owner, User or AccountingGroup".into());
    }
    if is_idle && !ad.contains("Requirements") {
        return Err("it has no Requirements".into());
    }
    integer(&ad, "_condor_RESOURCE_COUNT")?;
    Ok(ad)
}

/// Within 32 bits, as in a schedd, so that sums cannot overflow.
fn integer(ad: &Ad, name: &str) -> Result<Option<i64>, String> {
    if !ad.contains(name) {
        return Ok(None);
    }
    match ad.integer(name) {
        Some(number) if i32::try_from(number).is_ok() => Ok(Some(number)),
        _ => Err(format!("its {name} is not an integer")),
    }
}
