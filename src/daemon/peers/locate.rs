//! Finding daemons through the collector.

use std::time::Duration;

use classad::Ad;

use super::ask::Asked;
use cedar::{self, Address, Client};

/// The kinds of ad that can be looked up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// `condor_schedd`.
    Schedd,
    /// This program, or `condor_negotiator`.
    Negotiator,
    /// A slot of a `condor_startd`.
    Slot,
    /// A submitter of a `condor_schedd`.
    Submitter,
}

/// A daemon that has advertised itself.
#[derive(Debug, Clone)]
pub struct Daemon {
    /// `Name`.
    pub name: String,
    /// `MyAddress`.
    pub address: Address,
    /// Its whole ad.
    pub ad: Ad,
}

/// All daemons of a kind by name, from the first of `collectors` that answers.
pub async fn daemons(
    client: &Client,
    collectors: &[Address],
    kind: Kind,
    timeout: Duration,
) -> cedar::Result<Vec<Daemon>> {
    let mut found: Vec<Daemon> =
        ads(client, collectors, kind, timeout).await?.into_iter().filter_map(Daemon::of).collect();
    found.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(found)
}

/// All public ads of a kind that parse, from the first of `collectors` that answers.
pub async fn ads(client: &Client, collectors: &[Address], kind: Kind, timeout: Duration) -> cedar::Result<Vec<Ad>> {
    let mut failure = cedar::Error::Unreachable("COLLECTOR_HOST names no collector".into());
    let (command, ad_type) = kind.query();
    for address in collectors {
        let collector = Asked { client: client.clone(), address: address.clone(), timeout };
        match collector.ads(command, Some(ad_type)).await {
            Ok(found) => return Ok(found),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

impl Kind {
    /// The command that queries such ads, and their `MyType`.
    fn query(self) -> (i32, &'static str) {
        match self {
            Self::Schedd => (6, "Scheduler"),
            Self::Negotiator => (50, "Negotiator"),
            Self::Slot => (5, "Machine"),
            Self::Submitter => (12, "Submitter"),
        }
    }
}

impl Daemon {
    fn of(ad: Ad) -> Option<Self> {
        Some(Self { name: ad.string("Name")?, address: ad.string("MyAddress")?.parse().ok()?, ad })
    }
}
