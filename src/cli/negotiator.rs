//! Finding the running daemon, for the subcommands that ask it.

use std::error::Error;

use crate::config::{self, Config, LoadOptions};
use crate::daemon::peers::locate::{self, Daemon, Kind};
use cedar::{self, Address, Client};

/// One of our daemons.
pub struct Asked {
    pub client: Client,
    pub address: Address,
}

impl Asked {
    /// By its name or its address; or the only one that the collector lists.
    pub async fn find(name: Option<&str>) -> Result<Self, Box<dyn Error>> {
        let config = Config::load(&LoadOptions::default())?;
        let client = Client::new(config::security::read_for_tool(&config)?);
        let address = match name.filter(|name| name.starts_with('<')) {
            Some(address) => address.parse()?,
            None => find(&config, &client, name).await?,
        };
        Ok(Self { client, address })
    }

    /// The sentence for a conversation that has failed. `what` is the subject of "needs".
    pub fn failure(&self, what: &str, error: &cedar::Error) -> String {
        match error {
            cedar::Error::Denied(_) => format!("{what} needs READ authorization at the negotiator: {error}"),
            _ => format!("cannot ask the negotiator at {}: {error}", self.address),
        }
    }
}

async fn find(config: &Config, client: &Client, name: Option<&str>) -> Result<Address, Box<dyn Error>> {
    let pool = config::peers::read_collector(config)?;
    let found = locate::daemons(client, &pool.collectors, Kind::Negotiator, pool.timeout).await;
    let mut found = found.map_err(|error| format!("cannot ask the collector for the negotiator: {error}"))?;
    let is_ours = |daemon: &Daemon| daemon.ad.contains("NegotiatorVersion");
    found.retain(|daemon| name.is_none_or(|name| daemon.name.eq_ignore_ascii_case(name)));
    if found.iter().any(is_ours) {
        found.retain(is_ours);
    }
    let problem = match &found[..] {
        [only] if is_ours(only) => return Ok(only.address.clone()),
        [] => match name {
            Some(name) => format!("the collector lists no negotiator called {name:?}"),
            None => "the collector lists no negotiator: is it running?".into(),
        },
        [first, ..] if !is_ours(first) => {
            format!("{} is HTCondor's own condor_negotiator, which cannot answer this", first.name)
        }
        several => {
            let names: Vec<&str> = several.iter().map(|daemon| daemon.name.as_str()).collect();
            format!("the pool has several negotiators, so give --negotiator with one of {}", names.join(", "))
        }
    };
    Err(problem.into())
}
