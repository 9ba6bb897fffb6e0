//! Reads the pool and the accounts, with only READ authorization and without changing anything.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use classad::{Ad, Expr};
use tokio::task::JoinSet;

use super::rules::job_attributes;
use super::site::{Pool, job_id};
use super::words::some_of;
use super::{Finding, Location, Severity};
use crate::config::daemon::Settings;
use crate::daemon::accountant_file::{self, FileError};
use crate::daemon::peers::locate::{self, Kind};
use crate::daemon::peers::queue::{self, Query};
use crate::tools::simulate;
use cedar::{self, Address, Client};
use engine::fairshare::Accountant;
use engine::pool::Submitter;

/// Somebody is waiting at a terminal.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);
/// Of each schedd. Whole jobs show which attributes there are, and slots' expressions can be tried on them.
const WHOLE_JOBS: u32 = 20;
const MOST_JOBS: u32 = 10_000;

/// What could be read, and what went wrong on the way.
#[derive(Default)]
pub struct Gathered {
    pub pool: Pool,
    pub accountant: Option<Accountant>,
    pub is_this_host: bool,
    /// When the pool was as it is here, in Unix seconds.
    pub now: i64,
    pub findings: Vec<Finding>,
    pub skipped: Vec<String>,
}

pub async fn from_host(settings: &Settings, now: i64) -> Gathered {
    let mut gathered = Gathered { is_this_host: true, now, ..Gathered::default() };
    gathered.read_accounts(settings);
    match gathered.ask_pool(settings, now).await {
        Ok(pool) => gathered.pool = pool,
        Err(error @ cedar::Error::Security(_)) => {
            gathered.skipped.push("The pool was not checked: no secure connection to its collector was made.".into());
            gathered.findings.push(Finding {
                severity: Severity::Warning,
                rule: "collector-security",
                at: Location::of(&settings.config, "COLLECTOR_HOST"),
                problem: format!("This account and the collector cannot agree on security: {error}."),
                consequence: "If the same holds for the negotiator's account, it sees no pool, unless one \
                              condor_master starts both it and the collector."
                    .into(),
                remedy: "Run this again as the account that starts the negotiator. If it stays, give both sides a \
                         common entry in SEC_DEFAULT_AUTHENTICATION_METHODS and in SEC_DEFAULT_CRYPTO_METHODS."
                    .into(),
            });
        }
        Err(error) => gathered.skipped.push(format!("The pool was not checked: {error}.")),
    }
    gathered
}

pub fn from_folder(folder: &Path, settings: &Settings) -> Gathered {
    let mut gathered = Gathered::default();
    match gathered.read_folder(folder, settings) {
        Ok(()) => {}
        Err(simulate::Error::Config(_)) => {
            gathered.skipped.push("The pool was not checked: mend the errors first.".into())
        }
        Err(error) => gathered.findings.push(Finding {
            severity: Severity::Error,
            rule: "bad-snapshot",
            at: Location { file: Some(folder.display().to_string()), ..Location::default() },
            problem: format!("The folder cannot be used: {error}."),
            consequence: "Its pool is not checked, and cannot be simulated.".into(),
            remedy: "Mend that file, or take the snapshot again.".into(),
        }),
    }
    gathered
}

impl Gathered {
    fn read_accounts(&mut self, settings: &Settings) {
        match accountant_file::load(&settings.accountant_file.path, settings.cycle.fairshare.clone()) {
            Ok(accountant) => self.accountant = Some(accountant),
            Err(FileError::Io { source, .. }) if source.kind() == ErrorKind::NotFound => {}
            Err(FileError::Damaged { path, damage }) => self.findings.push(Finding {
                severity: Severity::Error,
                rule: "damaged-accounts",
                at: Location { knob: None, file: Some(path.display().to_string()), line: Some(damage.line) },
                problem: format!("In the accountant's file, {damage}."),
                consequence: "The negotiator does not start.".into(),
                remedy: "Copy the file, then mend or delete that line; or restore a backup.".into(),
            }),
            Err(error) => self.skipped.push(format!("Factors, floors and ceilings were not checked: {error}.")),
        }
    }

    async fn ask_pool(&mut self, settings: &Settings, now: i64) -> cedar::Result<Pool> {
        let client = Client::new(settings.cedar.clone());
        let timeout = settings.collector.timeout.min(LONGEST_SILENCE);
        let ask = |kind| locate::ads(&client, &settings.collector.collectors, kind, timeout);
        let slots = ask(Kind::Slot).await?;
        let submitters: Vec<_> = ask(Kind::Submitter).await?.into_iter().flat_map(Submitter::new).collect();
        if slots.is_empty() {
            self.skipped.push("The slots were not checked: the collector has none.".into());
        }
        let jobs = self.ask_schedds(&client, &submitters, job_attributes(&settings.config), timeout).await;
        Ok(Pool::new(slots, submitters, jobs, settings, now))
    }

    async fn ask_schedds(
        &mut self,
        client: &Client,
        submitters: &[Submitter],
        projection: Vec<String>,
        timeout: Duration,
    ) -> Vec<Ad> {
        let busy = submitters.iter().filter(|each| each.idle_jobs > 0 || each.running_jobs > 0);
        let schedds: BTreeMap<_, _> = busy.map(|each| (&each.schedd_address, &each.schedd_name)).collect();
        let mut queries = JoinSet::new();
        for (address, name) in schedds {
            let Ok(parsed) = address.parse::<Address>() else { continue };
            let (client, projection, name) =
                (client.clone(), projection.clone(), name.clone().unwrap_or(address.clone()));
            queries.spawn(async move { (name, ask_schedd(&client, &parsed, projection, timeout).await) });
        }
        let mut answers = queries.join_all().await;
        answers.sort_by(|a, b| a.0.cmp(&b.0));
        let (mut whole, mut brief, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for (name, answer) in answers {
            match answer {
                Ok((first, rest)) => {
                    whole.extend(first);
                    brief.extend(rest);
                }
                Err(error) => failures.push(format!("{name} ({error})")),
            }
        }
        self.skipped.extend(some_of(failures).map(|schedds| format!("The jobs of {schedds} were not checked.")));
        whole.into_iter().chain(brief).collect()
    }

    fn read_folder(&mut self, folder: &Path, settings: &Settings) -> Result<(), simulate::Error> {
        let files = simulate::Pool::read(folder, None, &[])?;
        for ads in [&files.slots, &files.submitters, &files.jobs] {
            self.findings.extend(ads.flaws().map(|flaw| Finding {
                severity: Severity::Warning,
                rule: "bad-ad",
                at: Location { knob: None, file: Some(ads.origin().display().to_string()), line: Some(flaw.line) },
                problem: format!("An ad cannot be read: {}.", flaw.cause),
                consequence: "It is left out.".into(),
                remedy: "Mend it, or take the snapshot again.".into(),
            }));
        }
        if let Some(manifest) = simulate::Manifest::read(folder)? {
            self.skipped.extend(manifest.gaps(&files.config)?.iter().map(|gap| format!("The snapshot lacks {gap}.")));
        }
        let (submitters, jobs) = files.demand()?;
        self.now = files.now;
        self.pool = Pool::new(files.slots.readable().collect(), submitters, jobs, settings, files.now);
        if self.pool.all_slots.is_empty() {
            self.skipped.push("The slots were not checked: slots.ads has none.".into());
        }
        self.accountant = Some(files.accountant);
        Ok(())
    }
}

/// A few whole jobs, and then the `projection` of the others.
async fn ask_schedd(
    client: &Client,
    schedd: &Address,
    projection: Vec<String>,
    timeout: Duration,
) -> Result<(Vec<Ad>, Vec<Ad>), queue::QueueError> {
    let constraint = Expr::parse("JobStatus == 1 || JobStatus == 2").ok();
    let first = Query { constraint, limit: Some(WHOLE_JOBS), ..Query::default() };
    let whole = queue::jobs(client, schedd, &first, timeout).await?;
    let mut brief =
        queue::jobs(client, schedd, &Query { projection, limit: Some(MOST_JOBS), ..first }, timeout).await?;
    let known: HashSet<String> = whole.iter().map(job_id).collect();
    brief.retain(|job| !known.contains(&job_id(job)));
    Ok((whole, brief))
}
