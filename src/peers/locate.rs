//! Finding daemons through the collector.

use std::time::Duration;

use classad::{Ad, Interner};

use crate::cedar::{self, Address, Client, Options};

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
    for collector in collectors {
        match ask(client, collector, kind, timeout).await {
            Ok(found) => return Ok(found),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

async fn ask(client: &Client, collector: &Address, kind: Kind, timeout: Duration) -> cedar::Result<Vec<Ad>> {
    let (command, ad_type) = match kind {
        Kind::Schedd => (6, "Scheduler"),
        Kind::Negotiator => (50, "Negotiator"),
        Kind::Slot => (5, "Machine"),
        Kind::Submitter => (12, "Submitter"),
    };
    let mut query = Ad::new();
    query.set("MyType", "Query");
    query.set("TargetType", ad_type);
    query.set("Requirements", true);
    let mut connection = client.start_command(collector, command, Options::timeout(timeout)).await?;
    connection.send(connection.message().ad(&query)).await?;
    // Slots repeat nearly every line.
    let (mut ads, mut interner, mut found) = (connection.receive_ads(), Interner::default(), Vec::new());
    while let Some(raw) = ads.next().await? {
        found.extend(raw.lines().map(|line| interner.attribute(line)).collect::<Result<Ad, _>>());
    }
    Ok(found)
}

impl Daemon {
    fn of(ad: Ad) -> Option<Self> {
        Some(Self { name: ad.string("Name")?, address: ad.string("MyAddress")?.parse().ok()?, ad })
    }
}
