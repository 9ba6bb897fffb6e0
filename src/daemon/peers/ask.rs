//! Questions that any reader may put to a daemon itself, as `condor_config_val` and `condor_userprio` do.

use std::time::Duration;

use classad::{Ad, Interner};

use cedar::{self, Address, Client, Incoming, Options};

const QUERY_NEGOTIATOR_ADS: i32 = 50;
const QUERY_ACCOUNTING_ADS: i32 = 78;
const DC_CONFIG_VAL: i32 = 60007;

/// A daemon that is to be asked. `timeout` bounds each silence.
#[derive(Clone)]
pub struct Asked {
    /// Who asks.
    pub client: Client,
    /// Where the daemon listens.
    pub address: Address,
    /// `QUERY_TIMEOUT`.
    pub timeout: Duration,
}

impl Asked {
    /// The expanded value that the daemon has for a knob, unless that is empty.
    pub async fn knob(&self, name: &str) -> cedar::Result<Option<String>> {
        Ok(Some(self.config(name).await?.string()?).filter(|value| !value.is_empty()))
    }

    /// The names of all its knobs, as they were written.
    pub async fn knob_names(&self) -> cedar::Result<Vec<String>> {
        let mut answer = self.config("?names").await?;
        let mut names = Vec::new();
        while answer.has_more() {
            names.push(answer.string()?);
        }
        match names.first() {
            Some(first) if first.starts_with('!') => Err(cedar::Error::Protocol("it does not list its knobs".into())),
            _ => Ok(names),
        }
    }

    /// A negotiator's record of each submitter and group.
    pub async fn accounting_ads(&self) -> cedar::Result<Vec<Ad>> {
        self.ads(QUERY_ACCOUNTING_ADS, None).await
    }

    /// A negotiator's own ad, which unlike the collector's copy describes its latest cycle.
    pub async fn negotiator_ad(&self) -> cedar::Result<Option<Ad>> {
        Ok(self.ads(QUERY_NEGOTIATOR_ADS, None).await?.pop())
    }

    async fn config(&self, question: &str) -> cedar::Result<Incoming> {
        let options = Options::timeout(self.timeout);
        let mut connection = self.client.start_command(&self.address, DC_CONFIG_VAL, options).await?;
        connection.send(connection.message().string(question)).await?;
        connection.receive().await
    }

    /// The ads that parse, of all that a query gives. A collector must be told their type.
    pub(super) async fn ads(&self, command: i32, ad_type: Option<&str>) -> cedar::Result<Vec<Ad>> {
        let mut query = Ad::new();
        query.set("MyType", "Query");
        if let Some(ad_type) = ad_type {
            query.set("TargetType", ad_type);
        }
        query.set("Requirements", true);
        let mut connection = self.client.start_command(&self.address, command, Options::timeout(self.timeout)).await?;
        connection.send(connection.message().ad(&query)).await?;
        // Slots repeat nearly every line.
        let mut ads = connection.receive_ads();
        let mut interner = Interner::default();
        let mut found = Vec::new();
        while let Some(raw) = ads.next().await? {
            found.extend(raw.lines().map(|line| interner.attribute(line)).collect::<Result<Ad, _>>());
        }
        Ok(found)
    }
}
