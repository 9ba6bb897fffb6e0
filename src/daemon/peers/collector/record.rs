//! Turns the lines of one ad into what the mirror keeps of it.

use std::sync::Arc;

use classad::{Ad, Attribute, Interner};

use super::header::{Stamp, text_of};
use engine::pool::{Claims, PoolSlot, Slot, Submitter};

/// What is known under one `Name`.
#[derive(Default)]
pub(super) struct Record {
    /// `None` if the ads must be fetched again whatever the listing says.
    pub stamp: Option<Stamp>,
    /// In the collector's order. There are several only if startds on different hosts use one name.
    pub ads: Vec<Result<PoolSlot, Complaint>>,
    /// How many of them the snapshot in the making has had.
    pub handed_out: usize,
}

/// The warning about an ad that cannot be used.
pub(super) type Complaint = Box<str>;

impl Record {
    /// The slot held here that says just what `slot` says.
    pub fn equal_slot(&self, slot: &Slot) -> Option<Arc<Slot>> {
        self.ads.iter().flatten().map(|held| &held.slot).find(|held| same_lines(held.ad(), slot.ad())).cloned()
    }

    /// Whether this complaint has been made already.
    pub fn has_complaint(&self, complaint: &str) -> bool {
        self.ads.iter().any(|ad| ad.as_ref().is_err_and(|made| **made == *complaint))
    }
}

/// Both ads come from one interner, so equal lines are the same line.
fn same_lines(old: &Ad, new: &Ad) -> bool {
    let is_in_old = |line: &Attribute| old.get(line.name()).is_some_and(|other| Attribute::same(line, other));
    old.len() == new.len() && new.iter().all(is_in_old)
}

pub(super) fn read_slot(lines: &[&[u8]], interner: &mut Interner) -> Result<Slot, Complaint> {
    let mut attributes = Vec::with_capacity(lines.len());
    for line in lines {
        attributes.push(interner.attribute(line).map_err(|_| complaint("slot", lines, &unparsable(line)))?);
    }
    Slot::new(attributes.into_iter().collect()).map_err(|cause| complaint("slot", lines, &cause))
}

pub(super) fn read_submitter(lines: &[&[u8]]) -> Result<Submitter, Complaint> {
    Submitter::new(read_secret_ad("submitter", lines)?).map_err(|cause| complaint("submitter", lines, &cause))
}

/// The startd's address and the claims in a private ad.
pub(super) fn read_claims(lines: &[&[u8]]) -> Result<(Option<String>, Claims), Complaint> {
    let ad = read_secret_ad("private", lines)?;
    Ok((ad.string("MyAddress"), Claims::from_private_ad(&ad)))
}

/// Without the interner, where secrets would linger and gain nothing.
fn read_secret_ad(kind: &str, lines: &[&[u8]]) -> Result<Ad, Complaint> {
    lines.iter().map(|line| Attribute::parse(line).map_err(|_| complaint(kind, lines, &unparsable(line)))).collect()
}

/// Names only the attribute, since its text may be a secret.
fn unparsable(line: &[u8]) -> String {
    match line.iter().position(|byte| *byte == b'=') {
        Some(end) => format!("its attribute {} does not parse", printable(&line[..end])),
        None => "it has a line without \"=\"".to_owned(),
    }
}

pub(super) fn complaint(kind: &str, lines: &[&[u8]], cause: &dyn std::fmt::Display) -> Complaint {
    let find = |name| lines.iter().rev().find_map(|line| text_of(line, name));
    let name = find("Name").or_else(|| find("Machine")).or_else(|| find("MyAddress")).unwrap_or(b"without a name");
    format!("WARNING: ignoring the {kind} ad {}: {cause}", printable(name)).into()
}

fn printable(text: &[u8]) -> String {
    String::from_utf8_lossy(text.trim_ascii()).chars().filter(|c| !c.is_control()).take(200).collect()
}
