//! The answer to one call for requests.
//!
//! Every submitter's first batch waits from the start of a spin until its turn, so batches keep the lines as they
//! came: parsed, they would take twice the memory.

use classad::Attribute;
use foldhash::HashSet;

use super::recent::RecentLines;
use super::wire::{JOB_INFO, NO_MORE_JOBS};
use cedar::{self, Incoming};
use engine::pool::Request;

const COUNT_LINE: &[u8] = b"_condor_RESOURCE_COUNT = ";
const AUTOCLUSTER_LINE: &[u8] = b"AutoClusterId = ";

#[derive(Default)]
pub(super) struct Batch {
    /// Each request's lines, each ending in a NUL.
    requests: Vec<Box<[u8]>>,
    /// How many jobs they stand for, at least.
    pub jobs: i64,
    /// The schedd has said NO_MORE_JOBS.
    pub is_last: bool,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn starts_with(&self, other: &Self) -> bool {
        self.requests.starts_with(&other.requests)
    }

    pub fn repeats_an_autocluster(&self) -> bool {
        let mut seen = HashSet::default();
        let lines = self.requests.iter().flat_map(|text| text.split(|byte| *byte == 0));
        lines.filter(|line| line.starts_with(AUTOCLUSTER_LINE)).any(|line| !seen.insert(line))
    }

    /// Takes in one of the schedd's messages.
    pub fn read(&mut self, message: &mut Incoming) -> cedar::Result<()> {
        let code = message.int()?;
        self.is_last = code == i64::from(NO_MORE_JOBS);
        if self.is_last {
            return Ok(());
        }
        if code != i64::from(JOB_INFO) {
            return Err(cedar::Error::Protocol(format!("got illegal command {code} from schedd")));
        }
        let ad = message.raw_ad()?;
        let mut text = Vec::with_capacity(ad.lines().map(|line| line.len() + 1).sum());
        for line in ad.lines() {
            text.extend_from_slice(line);
            text.push(0);
        }
        let count = ad.lines().find_map(|line| str::from_utf8(line.strip_prefix(COUNT_LINE)?).ok()?.parse().ok());
        self.jobs = self.jobs.saturating_add(count.unwrap_or(1).max(1));
        self.requests.push(text.into());
        Ok(())
    }

    /// The request at `place`, or why it cannot be used.
    pub fn request(&self, place: usize, recent: &mut RecentLines) -> Option<Result<Request, String>> {
        let text = self.requests.get(place)?;
        let mut attributes = Vec::<Attribute>::with_capacity(32);
        let mut unparsable = None;
        let mut start = 0;
        for end in memchr::memchr_iter(0, text) {
            let line = &text[std::mem::replace(&mut start, end + 1)..end];
            match recent.attribute(line) {
                Ok(attribute) => attributes.push(attribute),
                Err(_) => unparsable = Some(line),
            }
        }
        Some(match (Request::new(attributes.into_iter().collect()), unparsable) {
            (Ok(request), None) => Ok(request),
            (Ok(Request { cluster, proc, .. }), Some(line)) => {
                Err(format!("request {cluster}.{proc}: its attribute {} does not parse", attribute_name(line)))
            }
            (Err(cause), _) => Err(format!("a request: {cause}")),
        })
    }
}

/// The rest of the line is the user's text, and stays out of the log.
fn attribute_name(line: &[u8]) -> String {
    let name = line.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_');
    name.map(|byte| char::from(*byte)).collect()
}
