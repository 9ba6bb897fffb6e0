//! Reads the pool and the accounts, with only READ authorization and without changing anything.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use classad::{At, Name};
use engine::fairshare::Accountant;

use super::words::some_of;
use super::{Finding, Location, Severity};
use crate::config::daemon::Settings;
use crate::daemon::accountant_file::{self, FileError};
use crate::tools::image::folder::{self, Folder};
use crate::tools::image::live::{self, Reader};
use crate::tools::image::{AdFile, PoolImage, Rejected, Scenario};
use crate::tools::model::schedd::{Schedds, job};

/// What could be read, and what went wrong on the way.
#[derive(Default)]
pub struct Gathered {
    /// Empty if the pool could not be read.
    pub image: PoolImage,
    pub accountant: Option<Accountant>,
    pub is_this_host: bool,
    pub findings: Vec<Finding>,
    pub skipped: Vec<String>,
}

pub async fn from_host(settings: &Settings, job_attributes: BTreeSet<Name>, now: i64) -> Gathered {
    let mut gathered = Gathered { is_this_host: true, ..Gathered::default() };
    gathered.read_accounts(settings);
    let mut reader = Reader::sample(settings, job_attributes);
    match reader.read(&|_| ()).await {
        Ok(image) => gathered.take_live_image(image),
        Err(live::Error::Query(error @ cedar::Error::Security(_))) => {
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
        Err(live::Error::Query(error)) => gathered.skipped.push(format!("The pool was not checked: {error}.")),
        Err(error) => gathered.skipped.push(format!("The pool was not checked: {error}.")),
    }
    gathered.image.time = now;
    gathered
}

pub fn from_folder(folder: &Path) -> Gathered {
    let mut gathered = Gathered::default();
    match gathered.read_folder(folder) {
        Ok(()) => {}
        Err(folder::Error::Config(_)) => {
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
    pub fn read_accounts(&mut self, settings: &Settings) {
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

    fn take_live_image(&mut self, image: PoolImage) {
        if image.slots.is_empty() {
            self.skipped.push("The slots were not checked: the collector has none.".into());
        }
        let failures = image.unreachable_schedds.iter().map(|(name, cause)| format!("{name} ({cause})"));
        if let Some(schedds) = some_of(failures) {
            self.skipped.push(format!("The jobs of {schedds} were not checked."));
        }
        self.image = image;
    }

    /// The rules get the jobs and submitters that a simulation would have, since a folder need not list its submitters.
    fn read_folder(&mut self, folder: &Path) -> Result<(), folder::Error> {
        let Folder { scenario, gaps, slots_file, submitters_file, jobs_file } = Folder::load(folder, None, &[])?;
        for file in [&slots_file, &submitters_file, &jobs_file] {
            self.report_unreadable_ads(file);
            self.skipped.extend(file.remarks.iter().map(|remark| format!("{}: {remark}.", file.path.display())));
        }
        self.skipped.extend(gaps.iter().map(|gap| format!("The snapshot lacks {gap}.")));
        jobs_file.require_usable()?;
        submitters_file.require_usable()?;
        let Scenario { config, accountant, mut image } = scenario;
        let jobs = job::in_queue_order(image.jobs, &config, &At(image.time))?;
        image.jobs = jobs.iter().map(|job| job.ad.clone()).collect();
        image.submitters = Schedds::new(jobs, image.submitters, &config, image.time)?.submitters_at_start();
        if image.slots.is_empty() {
            self.skipped.push("The slots were not checked: slots.ads has none.".into());
        }
        self.image = image;
        self.accountant = Some(accountant);
        Ok(())
    }

    fn report_unreadable_ads(&mut self, file: &AdFile) {
        for rejected in &file.rejected {
            let Rejected::Unreadable(error) = rejected else { continue };
            self.findings.push(Finding {
                severity: Severity::Warning,
                rule: "bad-ad",
                at: Location { knob: None, file: Some(file.path.display().to_string()), line: Some(error.line) },
                problem: format!("An ad cannot be read: {}.", error.cause),
                consequence: "It is left out.".into(),
                remedy: "Mend it, or take the snapshot again.".into(),
            });
        }
    }
}
