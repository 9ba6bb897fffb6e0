//! Asking about the past: a daemon, or a file.

use std::error::Error;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::negotiator::Asked;
use super::runtime;
use crate::daemon::history::{self, Query, Reader};

/// Where a subcommand finds the history.
#[derive(clap::Args)]
pub struct Source {
    /// Read this history file, and contact no daemon
    #[arg(long, value_name = "FILE")]
    pub history: Option<PathBuf>,
    /// The negotiator to ask, by name or address, if the pool has several
    #[arg(long, value_name = "NAME", conflicts_with = "history")]
    pub negotiator: Option<String>,
}

impl Source {
    /// `T` is what the query is answered with.
    pub fn ask<T: DeserializeOwned>(&self, query: &Query) -> Result<T, Box<dyn Error>> {
        ask(self.history.as_deref(), self.negotiator.as_deref(), query)
    }
}

/// Reads the `file`, or without one asks the daemon.
pub fn ask<T: DeserializeOwned>(
    file: Option<&Path>,
    negotiator: Option<&str>,
    query: &Query,
) -> Result<T, Box<dyn Error>> {
    let json = match file {
        Some(file) => query.answer(&Reader::open(file)?).map_err(|error| error.in_file(file))?.into_bytes(),
        None => runtime()?.block_on(async {
            let asked = Asked::find(negotiator).await?;
            let reply = history::call(&asked.client, &asked.address, query).await;
            Ok::<_, Box<dyn Error>>(reply.map_err(|error| asked.failure("reading the history", &error))??)
        })?,
    };
    Ok(serde_json::from_slice(&json).map_err(|error| format!("the negotiator's answer is not understood: {error}"))?)
}
