//! What can be asked, and why there may be no answer.

use std::str::FromStr;

use classad::Ad;
use serde::{Deserialize, Serialize};

use crate::pool::JobId;

/// A question for the negotiator.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// Why are jobs idle?
    Pool,
    /// Why is this job idle, or why did it get its slot? `schedd` is needed if several have a job with this id.
    Job { id: JobId, schedd: Option<String> },
    /// Why is this slot unused, or who got it?
    Slot(String),
    /// Why does this submitter get what it gets? The domain and the group may be left out.
    User(String),
    /// The same for an accounting group.
    Group(String),
    /// Who holds what, and is due what?
    Shares,
    /// If these jobs were submitted, would they start now, wait, or never run?
    Submission(super::Submission),
    /// How do the timed reservations stand?
    Reservations,
}

/// A job as its schedd has it now.
#[derive(Debug, Clone)]
pub struct Job {
    /// Its whole ad.
    pub ad: Ad,
    /// The schedd's name.
    pub schedd: String,
    /// The schedd's address.
    pub schedd_address: String,
    /// How many of its submitter's idle jobs the schedd would offer first, if that is known.
    pub jobs_ahead: Option<i64>,
}

/// Why a question has no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unanswered {
    /// The text is no question.
    #[error("{0:?} is not a job id such as 12.0")]
    NotAJobId(String),
    /// Nothing has been decided.
    #[error("the negotiator has not finished a cycle yet")]
    NoCycle,
    /// No schedd that was asked has the job.
    #[error("job {0} is not in the queue")]
    NoSuchJob(JobId),
    /// Nothing of this kind has the name.
    #[error("the negotiator knows no {kind} called {name:?}")]
    Unknown { kind: &'static str, name: String },
    /// A short name fits several.
    #[error("{name:?} could be any of {}: give the whole name", .choices.join(", "))]
    Ambiguous { name: String, choices: Vec<String> },
    /// The id is in use in several queues.
    #[error("several schedds have a job {id}, so name one of {}", .schedds.join(", "))]
    SeveralSchedds { id: JobId, schedds: Vec<String> },
    /// The history holds nothing on it, as this sentence says.
    #[error("{0}")]
    NotInHistory(String),
    /// A daemon could not be asked, or the work failed.
    #[error("{0}")]
    Failed(String),
}

impl FromStr for Question {
    type Err = Unanswered;

    /// Reads `12.0`, `12.0 SCHEDD`, `slot NAME`, `user NAME` or `group NAME`. An empty text asks about the pool.
    fn from_str(text: &str) -> Result<Self, Unanswered> {
        let (first, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
        let name = Some(rest.trim().to_owned()).filter(|name| !name.is_empty());
        Ok(match (first.trim_start_matches('-').to_ascii_lowercase().as_str(), name) {
            ("", None) => Self::Pool,
            ("slot", Some(name)) => Self::Slot(name),
            ("user", Some(name)) => Self::User(name),
            ("group", Some(name)) => Self::Group(name),
            (_, schedd) => Self::Job { id: first.parse()?, schedd },
        })
    }
}

impl FromStr for JobId {
    type Err = Unanswered;

    /// A cluster alone stands for its first job.
    fn from_str(text: &str) -> Result<Self, Unanswered> {
        let (cluster, proc) = text.split_once('.').unwrap_or((text, "0"));
        match (cluster.parse::<u32>(), proc.parse::<u32>()) {
            (Ok(cluster), Ok(proc)) => Ok(Self { cluster: cluster.into(), proc: proc.into() }),
            _ => Err(Unanswered::NotAJobId(text.to_owned())),
        }
    }
}

impl TryFrom<String> for JobId {
    type Error = Unanswered;

    fn try_from(text: String) -> Result<Self, Unanswered> {
        text.parse()
    }
}

/// The schedd that is meant by `wanted`, which may lack the host or the domain.
pub fn resolve_schedd<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Result<&'a str, Unanswered> {
    resolve("schedd", wanted, names, |name| name.strip_prefix(wanted).is_some_and(|rest| rest.starts_with(['@', '.'])))
}

/// The submitter that is meant by `wanted`, which may lack the domain and the group.
pub fn resolve_user<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Result<&'a str, Unanswered> {
    let is_short_for = |name: &str| {
        let local = name.rsplit_once('@').map_or(name, |(local, _)| local);
        [name, local]
            .iter()
            .any(|form| *form == wanted || form.strip_suffix(wanted).is_some_and(|group| group.ends_with('.')))
    };
    resolve("submitter", wanted, names, is_short_for)
}

/// The group that is meant by `wanted`, which may lack the groups above it.
pub fn resolve_group<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Result<&'a str, Unanswered> {
    resolve("group", wanted, names, |name| name.rsplit('.').next() == Some(wanted))
}

/// The one name that is `wanted`, or else the one for which `is_short_for` holds.
pub(super) fn resolve<'a>(
    kind: &'static str,
    wanted: &str,
    names: impl Iterator<Item = &'a str>,
    is_short_for: impl Fn(&str) -> bool,
) -> Result<&'a str, Unanswered> {
    let mut near = Vec::new();
    for name in names {
        if name == wanted {
            return Ok(name);
        }
        if name.eq_ignore_ascii_case(wanted) || is_short_for(name) {
            near.push(name);
        }
    }
    near.sort_unstable();
    near.dedup();
    match near[..] {
        [] => Err(Unanswered::Unknown { kind, name: wanted.to_owned() }),
        [name] => Ok(name),
        _ => {
            let choices = near.into_iter().take(8).map(str::to_owned).collect();
            Err(Unanswered::Ambiguous { name: wanted.to_owned(), choices })
        }
    }
}
