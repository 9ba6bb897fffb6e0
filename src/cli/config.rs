//! `negotiator config`: a knob's value.

use std::io::Write;
use std::process::ExitCode;

use serde_json::json;

use super::{Outcome, complain};
use crate::config::daemon::Pauses;
use crate::config::{Config, LoadOptions, Place};

#[derive(clap::Args)]
#[command(
    after_help = "The configuration is found as HTCondor finds it: through CONDOR_CONFIG, else in /etc/condor.\n\
                        The status is 1 if the knob is not defined or is empty."
)]
pub struct Arguments {
    /// Read as the negotiator that is started with this -local-name
    #[arg(long, value_name = "NAME")]
    local_name: Option<String>,
    /// Also show where the knob is set, its text there, and its default
    #[arg(long, short)]
    verbose: bool,
    /// Print all of that as a JSON object
    #[arg(long)]
    json: bool,
    /// The knob's name, in any case
    knob: String,
}

pub fn run(arguments: Arguments, out: &mut dyn Write) -> Outcome {
    let Arguments { local_name, verbose, json, knob } = arguments;
    let config = Config::load(&LoadOptions { local_name, ..LoadOptions::default() })?;
    for warning in config.warnings() {
        complain(format_args!("warning: {warning}"));
    }
    let is_lifted = Pauses::is_lifted(&config, &knob);
    let value = if is_lifted { Some("0".to_owned()) } else { config.string(&knob)? };
    let origin = config.origin(&knob);
    let default = config.raw_default(&knob);
    if json {
        let origin = origin.as_ref().map(|origin| {
            let (source, line) = match &origin.place {
                Place::Line { file, line } => (file.to_string(), Some(line)),
                other => (other.to_string(), None),
            };
            json!({"name": origin.name, "raw": origin.raw, "source": source, "line": line})
        });
        writeln!(out, "{}", json!({"knob": knob, "value": value, "origin": origin, "default": default}))?;
    } else if let Some(origin) = origin.filter(|_| verbose) {
        writeln!(out, "{knob} = {}", value.as_deref().unwrap_or_default())?;
        writeln!(out, " # at: {}\n # raw: {} = {}", origin.place, origin.name, origin.raw)?;
        if let Some(default) = default {
            writeln!(out, " # default: {default}")?;
        }
        if is_lifted {
            writeln!(out, " # With NEGOTIATOR_PROMPT_CYCLES, this pause is kept only if it is set.")?;
        }
    } else if let Some(value) = &value {
        writeln!(out, "{value}")?;
    }
    value.map(|_| ExitCode::SUCCESS).ok_or_else(|| format!("{knob} is not defined").into())
}
