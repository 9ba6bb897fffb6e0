//! The jobs of a submit file, for `why --submit` and `simulate --add-jobs`. HTCondor's own `condor_submit` reads the file.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use classad::{Ad, Attribute, Name};
use engine::explain::{AccessPoint, NewJobs};
use foldhash::HashMap;

use super::image::{AdFile, folder};
use crate::config::{self, Config};

const PROGRAM: &str = "condor_submit";

/// A submit file has one of these, and no job ad has.
const SUBMIT_COMMANDS: [&str; 3] = ["queue", "executable", "include"];

/// What differs among the jobs of one file, and has no bearing on a match.
const PARTICULARS: &str = "ClusterId ProcId QDate EnteredCurrentStatus Args Arguments In Out Err Iwd UserLog \
    JobBatchName TransferInput TransferOutput TransferOutputRemaps";
/// These may hold secrets, and are not sent.
const ENVIRONMENT: [&str; 2] = ["Environment", "Env"];

/// Why a file gives no jobs.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] folder::Error),
    #[error("cannot run {}: {cause}. Where HTCondor is installed, `{PROGRAM} -dry-run OUT FILE` writes a file that will do instead", program.display())]
    NoProgram { program: PathBuf, cause: std::io::Error },
    #[error("{PROGRAM} refuses {}: {complaint}", path.display())]
    Refused { path: PathBuf, complaint: String },
    #[error("{}: {cause}", path.display())]
    BadJob { path: PathBuf, cause: String },
    #[error("{} queues no job", .0.display())]
    NoJob(PathBuf),
}

/// The jobs of a submit file, or of a file of ads such as `condor_submit -dry-run` writes. `host` says where that program is.
pub fn read(path: &Path, host: Option<&Config>) -> Result<Vec<Ad>, Error> {
    let mut file = AdFile::required(path);
    let text = std::fs::read(path).map_err(|cause| folder::Error::Read { path: path.to_owned(), cause })?;
    let text = if holds_ads(&text) { text } else { dry_run(path, host)? };
    let jobs = file.read_jobs(&text[..])?;
    match file.rejected.first() {
        Some(cause) => Err(Error::BadJob { path: path.to_owned(), cause: cause.to_string() }),
        None if jobs.is_empty() => Err(Error::NoJob(path.to_owned())),
        None => Ok(file.report().map(|()| jobs)?),
    }
}

fn holds_ads(file: &[u8]) -> bool {
    let text = encoding_rs::UTF_8.decode(file).0;
    let first_words =
        || text.split(['\n', '\r']).filter_map(|line| line.trim_start().split([' ', '\t', '=', ':']).next());
    let is_command = |word: &str| SUBMIT_COMMANDS.iter().any(|command| command.eq_ignore_ascii_case(word));
    first_words().any(|word| word == "ClusterId") || !first_words().any(is_command)
}

fn dry_run(path: &Path, host: Option<&Config>) -> Result<Vec<u8>, Error> {
    let bin = host.and_then(|config| config.string("BIN").ok().flatten());
    let installed = bin.map(|bin| Path::new(&bin).join(PROGRAM)).filter(|program| program.is_file());
    let program = installed.unwrap_or_else(|| PROGRAM.into());
    let output = Command::new(&program).args(["-dry-run", "-", "-file"]).arg(path).stdin(Stdio::null()).output();
    let output = output.map_err(|cause| Error::NoProgram { program, cause })?;
    let complaint = String::from_utf8_lossy(&output.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
    if !output.status.success() {
        let complaint = if complaint.is_empty() { output.status.to_string() } else { complaint };
        return Err(Error::Refused { path: path.to_owned(), complaint });
    }
    if !complaint.is_empty() {
        tracing::warn!("{PROGRAM}: {complaint}");
    }
    Ok(output.stdout)
}

/// What this host's configuration tells of the jobs that are submitted here.
pub fn access_point(host: &Config) -> AccessPoint {
    let appended_requirements = config::cycle::appended_requirements(host).iter().map(ToString::to_string).collect();
    AccessPoint { schedd: local_schedd(host), appended_requirements }
}

/// The name of this host's schedd, from the copy of its ad that it keeps for local tools.
fn local_schedd(host: &Config) -> Option<String> {
    let text = std::fs::read(host.string("SCHEDD_DAEMON_AD_FILE").ok()??).ok()?;
    classad::forms::read(&text).into_iter().next()?.ok()?.string("Name")
}

/// Counts the jobs that are alike, in the order of the first of each kind. An owner without a domain gets `domain`.
pub fn alike(jobs: Vec<Ad>, domain: &str) -> Vec<NewJobs> {
    let particulars: Vec<Name> = PARTICULARS.split_whitespace().map(Name::new).collect();
    let mut kinds: HashMap<Vec<Vec<u8>>, NewJobs> = HashMap::default();
    for (mut job, first) in jobs.into_iter().zip(0..) {
        for name in ENVIRONMENT {
            job.remove(name);
        }
        if let Some(owner) = job.string("Owner").filter(|_| !job.contains("User")) {
            job.set("User", format!("{owner}@{domain}").as_str());
        }
        let is_read = |name: &Name| job.iter().flat_map(Attribute::references).any(|each| each.name == *name);
        let matters = |each: &&Attribute| !particulars.contains(each.name()) || is_read(each.name());
        let mut key: Vec<Vec<u8>> = job.iter().filter(matters).map(|each| each.line().to_vec()).collect();
        key.sort_unstable();
        let text = || job.iter().map(|each| String::from_utf8_lossy(each.line()) + "\n").collect();
        kinds.entry(key).or_insert_with(|| NewJobs { ad: text(), first, count: 0 }).count += 1;
    }
    let mut kinds: Vec<NewJobs> = kinds.into_values().collect();
    kinds.sort_by_key(|kind| kind.first);
    kinds
}
