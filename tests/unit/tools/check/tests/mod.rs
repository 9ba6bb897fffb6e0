//! Each rule speaks where it should, and is silent once its remedy is applied.

mod configuration;
mod hosts;
mod pools;
mod puzzles;
mod reservations;
mod subpools;

use classad::{Ad, Attribute};

use super::gather::Gathered;
use super::*;
use engine::fairshare::Field;
use engine::pool::{Slot, Submitter};

const NOW: i64 = 1_000_000;

/// A site. Each ad is attributes between semicolons, which are added to those of a plain ad.
#[derive(Clone, Copy, Default)]
struct Case<'a> {
    config: &'a str,
    slots: &'a [&'a str],
    submitters: &'a [&'a str],
    jobs: &'a [&'a str],
    accounts: &'a [(&'a str, Field, f64)],
}

fn ads(texts: &[&str], plain: impl Fn(usize) -> String) -> Vec<Ad> {
    let ad = |(text, number): (&&str, usize)| {
        let text = format!("{};{text}", plain(number));
        let lines = text.split(';').map(str::trim).filter(|line| !line.is_empty());
        lines.map(|line| Attribute::parse(line.as_bytes()).unwrap()).collect()
    };
    texts.iter().zip(1..).map(ad).collect()
}

impl Case<'_> {
    fn findings(self) -> Vec<Finding> {
        self.findings_at(NOW)
    }

    fn findings_at(self, now: i64) -> Vec<Finding> {
        let survey = Survey::from_text(&format!("{}\n", self.config));
        let Some(settings) = &survey.settings else {
            return report(&survey, &Daemons::read(&survey), Gathered::default()).findings;
        };
        let slots = ads(self.slots, |n| {
            format!("Name = \"s{n}\"; State = \"Unclaimed\"; Cpus = 1; Memory = 1000; Rank = 0.0; SlotWeight = Cpus")
        });
        let submitters = ads(self.submitters, |n| format!("Name = \"u{n}@x\"; ScheddIpAddr = \"<1:1>\"; IdleJobs = 9"));
        let submitters = submitters.into_iter().map(|ad| Submitter::new(ad).unwrap()).collect();
        let jobs = ads(self.jobs, |n| format!("ClusterId = {n}; JobStatus = 1; RequestCpus = 1; Rank = 0.0"));
        let mut accountant = Accountant::new(settings.cycle.fairshare.clone());
        accountant.update_priorities(NOW);
        self.accounts.iter().for_each(|(name, field, value)| accountant.set(name, *field, *value));
        let slots = slots.into_iter().map(|ad| Slot::new(ad).unwrap().into()).collect();
        let image = PoolImage { time: now, slots, submitters, jobs, ..PoolImage::default() };
        let gathered = Gathered { image, accountant: Some(accountant), is_this_host: true, ..Gathered::default() };
        report(&survey, &Daemons::read(&survey), gathered).findings
    }

    #[track_caller]
    fn finds(self, rules: &[&str]) {
        let findings = self.findings();
        assert_eq!(findings.iter().map(|finding| finding.rule).collect::<Vec<_>>(), rules, "{findings:#?}");
    }

    /// This is the one finding, its text has `words`, and the lines of `remedy` end it.
    #[track_caller]
    fn finds_until(self, rule: &str, words: &str, remedy: &str) {
        self.says(rule, words);
        Case { config: &format!("{}\n{remedy}", self.config), ..self }.finds(&[]);
    }

    #[track_caller]
    fn says(self, rule: &str, words: &str) {
        self.finds(&[rule]);
        let Finding { problem, consequence, remedy, .. } = self.findings().remove(0);
        let text = format!("{problem} {consequence} {remedy}");
        assert!(text.contains(words), "{text}");
    }
}

fn configured(config: &str) -> Case<'_> {
    Case { config, ..Case::default() }
}

#[test]
fn the_manual_has_every_rule() {
    let manual = include_str!("../../../../../docs/check.md");
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tools/check");
    let rules = std::fs::read_dir(folder.join("rules")).unwrap().map(|entry| entry.unwrap().path());
    let code: String =
        rules.chain([folder.join("gather.rs")]).map(|path| std::fs::read_to_string(path).unwrap()).collect();
    let names: Vec<&str> = code.split("rule: \"").skip(1).filter_map(|rest| Some(rest.split_once('"')?.0)).collect();
    assert!(names.contains(&"misspelt"));
    assert_eq!(names.into_iter().filter(|name| !manual.contains(&format!("`{name}`"))).collect::<Vec<_>>(), [""; 0]);
}
