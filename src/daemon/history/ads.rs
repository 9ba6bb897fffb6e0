//! Requests' ads as they are stored: without what tells one job from the next, without secrets, and each only once.

use classad::{Ad, Attribute, Name};
use foldhash::HashMap;
use sha2::{Digest, Sha256};

use super::HOUR;
use super::entry::Entry;
use crate::tools::snapshot::may_be_secret;
use engine::pool::{PackedAd, Request};

/// It follows from the text.
pub(super) type AdId = i64;

/// An ad that is in use is written again after so many seconds, which keeps it from being pruned.
pub(super) const REWRITTEN_AFTER: i64 = HOUR;
/// How many ads are remembered as written.
const MOST_KNOWN: usize = 50_000;

#[derive(Debug, Clone)]
pub(super) struct StoredAd {
    pub id: AdId,
    /// In the long form, sorted.
    pub text: String,
    /// The attributes in which all jobs with this ad agree, also by lacking them. They are joined by commas.
    pub significant: String,
}

/// What is known of an ad that has been written.
#[derive(Debug, Clone, Copy)]
pub(super) struct WrittenAd {
    pub id: AdId,
    /// Something was left out, so no sentence may quote it either.
    pub had_secrets: bool,
    time: i64,
}

/// The ads that were written lately, by their digests.
#[derive(Default)]
pub(super) struct Ads {
    written: HashMap<u64, WrittenAd>,
    significant: String,
}

impl Ads {
    /// Takes the significant attributes under which the next requests were made.
    pub fn use_significant(&mut self, significant: &str) {
        if self.significant != significant {
            self.written.clear();
            self.significant = significant.to_owned();
        }
    }

    /// Adds an entry for the ad, unless it has had one lately.
    pub fn write(&mut self, packed: &PackedAd, time: i64, entries: &mut Vec<Entry>) -> WrittenAd {
        let digest = packed.digest(Request::is_of_one_job);
        if let Some(known) = self.written.get(&digest).filter(|known| time - known.time < REWRITTEN_AFTER) {
            return *known;
        }
        if self.written.len() >= MOST_KNOWN {
            self.written.clear();
        }
        let whole = packed.unpack();
        let secrets: Vec<&Name> = whole.iter().filter(|each| may_be_secret(each)).map(Attribute::name).collect();
        let ad = StoredAd::of(&whole, &secrets, &self.significant);
        let written = WrittenAd { id: ad.id, had_secrets: !secrets.is_empty(), time };
        entries.push(Entry::Ad { time, ad });
        self.written.insert(digest, written);
        written
    }
}

impl StoredAd {
    fn of(request: &Ad, secrets: &[&Name], significant: &str) -> Self {
        let is_secret = |name: &str| secrets.iter().any(|secret| secret.as_str().eq_ignore_ascii_case(name));
        let is_kept = |name: &str| !Request::is_of_one_job(name.as_bytes()) && !is_secret(name);
        let line = |attribute: &Attribute| String::from_utf8_lossy(attribute.line()).replace(['\n', '\r'], " ") + "\n";
        let mut lines: Vec<String> = request.iter().filter(|each| is_kept(each.name().as_str())).map(line).collect();
        lines.sort_unstable();
        let text = lines.concat();
        let significant = significant.split(',').filter(|name| is_kept(name)).collect::<Vec<_>>().join(",");
        let hash = Sha256::new().chain_update(&text).chain_update(&significant).finalize();
        // Six bytes are what SQLite stores in six, and what JSON holds exactly.
        let id = hash[..6].iter().fold(0, |id, byte| id << 8 | i64::from(*byte)) >> 1;
        Self { id, text, significant }
    }

    /// The ad again.
    pub fn parse(&self) -> Ad {
        self.text.lines().filter_map(|line| Attribute::parse(line.as_bytes()).ok()).collect()
    }
}
