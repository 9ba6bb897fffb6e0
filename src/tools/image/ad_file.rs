//! Reads a file of ads in any form. A bad ad costs only itself.

use std::path::PathBuf;
use std::sync::Arc;

use classad::Ad;
use classad::forms::{self, FormError};
use encoding_rs::Encoding;
use engine::pool::{Slot, Submitter};
use foldhash::HashSet;

use super::ScheddAddresses;
use super::folder::Error;

/// How the lines start that `condor_q` may print between ads.
const BANNERS: [&[u8]; 4] = [b"-- Schedd: ", b"-- Submitter: ", b"-- Failed to fetch ads", b"All queues are empty"];

/// A file of ads, and what has been wrong with them.
pub struct AdFile {
    pub path: PathBuf,
    pub rejected: Vec<Rejected>,
    usable: usize,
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
        Self { path: path.into(), rejected: Vec::new(), usable: 0 }
    }

    pub fn read(&self) -> Result<Vec<u8>, Error> {
        std::fs::read(&self.path).map_err(|cause| Error::Read { path: self.path.clone(), cause })
    }

    /// Fails if the file has ads, but none that can be used.
    pub fn require_usable(&self) -> Result<(), Error> {
        if self.usable == 0 && !self.rejected.is_empty() { Err(Error::NoUsableAd(self.path.clone())) } else { Ok(()) }
    }

    /// As in a collector, a slot's name and address identify it.
    pub fn parse_slots(&mut self, text: Vec<u8>) -> Vec<Arc<Slot>> {
        let mut seen = HashSet::default();
        self.parse(text, "Machine", |ad, _| {
            let address = ad.string("StartdIpAddr").or_else(|| ad.string("MyAddress"));
            let slot = Slot::new(ad).map_err(|cause| cause.to_string())?;
            let is_new = seen.insert((slot.name().to_owned(), address));
            if is_new { Ok(Arc::new(slot)) } else { Err("an earlier ad has its Name".into()) }
        })
    }

    pub fn parse_submitters(&mut self, text: Vec<u8>) -> Vec<Submitter> {
        let mut addresses = ScheddAddresses::default();
        self.parse(text, "Submitter", |ad, _| addresses.complete(ad).map_err(|cause| cause.to_string()))
    }

    /// A job without a `ClusterId` gets its position in the file.
    pub fn parse_jobs(&mut self, text: Vec<u8>) -> Vec<Ad> {
        self.parse(text, "Job", |mut ad, position| {
            let cluster = integer(&ad, "ClusterId")?.unwrap_or(position as i64);
            let proc = integer(&ad, "ProcId")?.unwrap_or(0);
            ad.set("ClusterId", cluster);
            ad.set("ProcId", proc);
            integer(&ad, "JobStatus")?;
            let has_group = ad.string("AccountingGroup").is_some_and(|group| !group.is_empty());
            if !has_group && ["Submitter", "User", "Owner"].iter().all(|name| ad.string(*name).is_none()) {
                return Err("it has no Owner, User or AccountingGroup".into());
            }
            integer(&ad, "_condor_RESOURCE_COUNT")?;
            Ok(ad)
        })
    }

    /// What `convert` makes of each ad. It is given the ad's position, from 1.
    fn parse<T>(
        &mut self,
        text: Vec<u8>,
        my_type: &str,
        mut convert: impl FnMut(Ad, usize) -> Result<T, String>,
    ) -> Vec<T> {
        let ads = forms::read(&without_banners(text));
        if ads.is_empty() {
            tracing::warn!("{} holds no ad: it is empty, or all of it is a comment", self.path.display());
        }
        let mut usable = Vec::new();
        for (ad, position) in ads.into_iter().zip(1..) {
            let ad = match ad {
                Ok(ad) => ad,
                Err(error) => {
                    self.rejected.push(Rejected::Unreadable(error));
                    continue;
                }
            };
            let label = ad.string("Name").map(|name| format!(" ({})", name.escape_debug())).unwrap_or_default();
            let converted = match ad.string("MyType") {
                Some(other) if !other.eq_ignore_ascii_case(my_type) => Err(format!("its MyType is not {my_type}")),
                _ => convert(ad, position),
            };
            match converted {
                Ok(item) => usable.push(item),
                Err(cause) => self.rejected.push(Rejected::Unusable(format!("ad {position}{label}: {cause}"))),
            }
        }
        self.usable += usable.len();
        usable
    }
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

/// Blanks the banners out, so that lines keep their numbers.
fn without_banners(file: Vec<u8>) -> Vec<u8> {
    // Without a byte-order mark the bytes stay as they are, since a ClassAd string need not be UTF-8.
    let decoded = Encoding::for_bom(&file).map(|(encoding, _)| encoding.decode(&file).0.into_owned());
    let mut file = decoded.map_or(file, String::into_bytes);
    for line in file.split_mut(|byte| matches!(byte, b'\n' | b'\r')) {
        if BANNERS.iter().any(|banner| line.starts_with(banner)) {
            line.fill(b' ');
        }
    }
    file
}
