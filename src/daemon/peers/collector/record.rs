//! Turns the lines of one ad into what the mirror keeps of it.

use std::sync::Arc;

use classad::{Ad, Attribute, Interner};

use super::header::{Stamp, text_of};
use super::query::Selection;
use engine::pool::{Claims, PoolSlot, Slot, Submitter};

/// What is known under one `Name`.
#[derive(Default)]
pub(super) struct Record {
    /// `None` if the ads must be fetched again whatever stamp the collector shows.
    pub stamp: Option<Stamp>,
    /// In the collector's order. There are several only if startds on different hosts use one name.
    pub ads: Vec<Result<PoolSlot, Complaint>>,
    /// How many of them the snapshot in the making has had.
    pub handed_out: usize,
    /// The listing under way has shown the private ad.
    pub is_private_ad_listed: bool,
    /// The ads differ from those that the last fetch left.
    pub is_changed: bool,
}

/// What is read of a slot's private ad.
pub(super) struct PrivateAd {
    startd_address: Option<String>,
    claims: Claims,
}

/// The warning about an ad that cannot be used.
pub(super) type Complaint = Box<str>;

impl Record {
    /// The ads that can be used.
    pub fn slots(&self) -> impl Iterator<Item = &PoolSlot> {
        self.ads.iter().flatten()
    }

    /// Whether a slot that could be matched has no claim ids.
    pub fn lacks_claims(&self, selection: &Selection) -> bool {
        self.slots().any(|held| held.claims.is_none() && selection.needs_claims(&held.slot))
    }

    /// Whether it lacks them although all private ads were asked for, and perhaps only because of its name.
    pub fn had_claims_left_out(&self, selection: &Selection) -> bool {
        self.lacks_claims(selection) && self.slots().any(|held| selection.may_leave_out_claims(held.slot.name()))
    }

    /// Takes the line `MyAddress` of a listed private ad.
    pub fn note_private_ad(&mut self, lines: &[&[u8]]) {
        let text = lines.iter().find_map(|line| text_of(line, "MyAddress"));
        let address = text.and_then(|text| text.strip_prefix(b"\"")?.strip_suffix(b"\""));
        let is_own = self.slots().any(|held| held.slot.startd_address().map(str::as_bytes) == address);
        self.is_private_ad_listed |= is_own;
    }

    /// Gives the claims to the slot with the same address, if there is one.
    pub fn join(&mut self, private_ad: PrivateAd) {
        let Some(address) = private_ad.startd_address else { return };
        if let Some(owner) = self.ads.iter_mut().flatten().find(|held| held.slot.startd_address() == Some(&address)) {
            owner.claims = Some(Arc::new(private_ad.claims));
        }
    }

    /// The slot held here that says just what `slot` says.
    pub fn equal_slot(&self, slot: &Slot) -> Option<Arc<Slot>> {
        self.slots().map(|held| &held.slot).find(|held| same_lines(held.ad(), slot.ad())).cloned()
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

pub(super) fn read_private_ad(lines: &[&[u8]]) -> Result<PrivateAd, Complaint> {
    let ad = read_secret_ad("private", lines)?;
    Ok(PrivateAd { startd_address: ad.string("MyAddress"), claims: Claims::from_private_ad(&ad) })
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
