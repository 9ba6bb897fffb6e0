//! What the daemon itself would say as it starts.

use crate::config::daemon::Options;
use crate::config::{Config, ConfigError, Survey, knobs};
use crate::tools::check::Severity::{Error, Warning};
use crate::tools::check::{Finding, Location};

pub fn findings(survey: &Survey, daemon: &str) -> Vec<Finding> {
    let config = &survey.config;
    let errors = survey.errors.iter().map(|error| refused(config, error));
    let unsupported = knobs::unsupported(config);
    let unsupported = unsupported.iter().map(|warning| Finding {
        rule: "unsupported",
        consequence: "Only HTCondor's own daemons obey it.".into(),
        remedy: "If you can do without it here, set it only for the daemons that need it, as in SCHEDD.<knob>.".into(),
        ..tolerated(warning)
    });
    errors.chain(survey.warnings.iter().map(tolerated)).chain(unsupported).chain(arguments(config, daemon)).collect()
}

fn refused(config: &Config, error: &ConfigError) -> Finding {
    let (at, problem) = described(error);
    let (rule, remedy) = match error {
        ConfigError::Knob { value, .. } if value.contains('#') => {
            ("bad-value", "Move the comment to a line of its own: after a value, # is part of it.".into())
        }
        ConfigError::Knob { knob, .. } => match config.raw_default(knob).filter(|_| at.file.is_some()) {
            Some(default) => ("bad-value", format!("Correct it, or remove it to get the default, {default}.")),
            None => ("bad-value", "Correct it.".into()),
        },
        _ => ("syntax", "Correct the statement.".into()),
    };
    let consequence = "The negotiator does not start; one that is running keeps its old configuration.".into();
    Finding { severity: Error, rule, at, problem, consequence, remedy }
}

fn tolerated(warning: &ConfigError) -> Finding {
    let (at, problem) = described(warning);
    Finding {
        severity: Warning,
        rule: "start-up-warning",
        at,
        problem,
        consequence: "The negotiator logs this and goes on, so what is written here may not apply.".into(),
        remedy: "Correct it, or remove it.".into(),
    }
}

fn described(error: &ConfigError) -> (Location, String) {
    match error {
        ConfigError::Source(cause) => (Location::default(), cause.clone()),
        ConfigError::Statement { place, cause } => (Location::new(None, place), cause.clone()),
        ConfigError::Knob { knob, value, place, cause } => {
            (Location::new(Some(knob), place), format!("{knob} = {value}: {cause}"))
        }
    }
}

/// The options that condor_master starts the negotiator with.
fn arguments(config: &Config, daemon: &str) -> Option<Finding> {
    let knob = format!("{daemon}_ARGS");
    // Quotes group words by rules that are the master's own.
    let text = config.string(&knob).ok()?.filter(|text| !text.contains(['"', '\'']))?;
    let at = Location::of(config, &knob);
    match Options::parse(text.split_whitespace().map(Into::into)) {
        Ok(options) => options.one_cycle.then(|| Finding {
            severity: Warning,
            rule: "one-cycle",
            at,
            problem: format!("{knob} has -z. That runs one real cycle; it is not a dry run."),
            consequence: "The negotiator hands out one cycle's matches for real, and exits with status 1.".into(),
            remedy: "Remove -z. `negotiator simulate` tries a cycle without effect.".into(),
        }),
        Err(error) => Some(Finding {
            severity: Error,
            rule: "bad-value",
            at,
            problem: format!("{knob} = {text}: {error}"),
            consequence: "The negotiator does not start under condor_master.".into(),
            remedy: "Correct it: `negotiator --help` lists the options.".into(),
        }),
    }
}
