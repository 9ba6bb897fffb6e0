//! Names and addresses for the schedds of submitter ads that lack them, as hand-written ads do.

use std::collections::BTreeMap;

use classad::Ad;
use engine::pool::{BadAd, Submitter};

/// The schedd of the jobs and submitters that name none.
pub const DEFAULT_SCHEDD: &str = "schedd";

/// The address of each schedd so far, by its name.
#[derive(Default)]
pub struct ScheddAddresses(BTreeMap<String, String>);

impl ScheddAddresses {
    /// Supplies `ScheddName` and `ScheddIpAddr`. A made-up address is in reach of IPv4 and IPv6 slots alike.
    pub fn complete(&mut self, mut ad: Ad) -> Result<Submitter, BadAd> {
        let schedd = ad.string("ScheddName").unwrap_or_else(|| DEFAULT_SCHEDD.to_owned());
        let made_up = format!("<127.0.0.1:0?addrs=127.0.0.1-0+[--1]-0&sock=schedd{}>", self.0.len());
        let given = ad.string("ScheddIpAddr");
        let known = self.0.entry(schedd.clone()).or_insert_with(|| given.clone().unwrap_or(made_up));
        ad.set("ScheddIpAddr", given.unwrap_or_else(|| known.clone()));
        ad.set("ScheddName", schedd);
        Submitter::new(ad)
    }
}
