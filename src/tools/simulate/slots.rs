//! `slots.ads` as a collector would serve it, with stand-ins for the claim ids that files do not hold.

use std::sync::Arc;

use classad::{Ad, Context, Expr, Name, Value};
use foldhash::HashSet;

use super::{Ads, Error, files, project};
use crate::config::{Config, ConfigError};
use crate::daemon::peers::collector::CLAIMED_ATTRIBUTES;
use engine::cycle::{self, ClaimedSlots, Negotiator};
use engine::pool::{ClaimId, Claims, PoolSlot, Slot, State, passes};

/// For ads that name no address.
const NOWHERE: &str = "<127.0.0.1:0>";

/// Any more claim ids than this are as good as no limit.
const MOST_CLAIMS: i64 = 10_000;

pub(super) fn read(
    ads: Ads,
    config: &Config,
    settings: &cycle::Settings,
    context: &dyn Context,
) -> Result<Vec<PoolSlot>, Error> {
    let collector = Collector::new(config, settings)?;
    let fetched = parse(ads)?.into_iter().filter(|slot| collector.is_fetched(slot.ad(), context));
    Ok(fetched.map(|slot| collector.serve(slot, context)).collect())
}

/// The slots that are present, whatever the configuration.
pub(super) fn parse(ads: Ads) -> Result<Vec<Slot>, Error> {
    let mut seen = HashSet::default();
    let mut slots = files::read(ads, "Machine", |mut ad, _| {
        let address = ad.string("StartdIpAddr").or_else(|| ad.string("MyAddress")).unwrap_or_else(|| NOWHERE.into());
        for name in ["StartdIpAddr", "MyAddress"] {
            if ad.get(name).is_none() {
                ad.set(name, address.as_str());
            }
        }
        let slot = Slot::new(ad).map_err(|cause| cause.to_string())?;
        if seen.insert((slot.name().to_owned(), address)) { Ok(slot) } else { Err("an earlier ad has its Name".into()) }
    })?;
    slots.retain(|slot| slot.ad().boolean("Absent") != Some(true));
    Ok(slots)
}

/// What the negotiator's query makes of slot ads.
pub(super) struct Collector {
    constraint: Option<Expr>,
    /// What is fetched of claimed slots, if not all.
    kept: Option<Vec<Name>>,
}

impl Collector {
    pub fn new(config: &Config, settings: &cycle::Settings) -> Result<Self, ConfigError> {
        let accounting_only = Negotiator::default().claimed_slots(settings) == ClaimedSlots::Accounting;
        let kept = accounting_only.then(|| CLAIMED_ATTRIBUTES.split(' ').chain(["Name"]).map(Name::new).collect());
        Ok(Self { constraint: config.expression("NEGOTIATOR_SLOT_CONSTRAINT")?, kept })
    }

    pub fn is_fetched(&self, ad: &Ad, context: &dyn Context) -> bool {
        passes(ad, self.constraint.as_ref(), context)
    }

    pub fn serve(&self, slot: Slot, context: &dyn Context) -> PoolSlot {
        let claims = Some(Arc::new(claims(&slot, context)));
        let kept = self.kept.as_ref().filter(|_| slot.state() == State::Claimed && !slot.is_partitionable());
        let cut = kept.and_then(|kept| Slot::new(project(slot.ad(), kept)).ok());
        PoolSlot { slot: Arc::new(cut.unwrap_or(slot)), claims }
    }
}

/// A dynamic slot's stand-in is its name, so that a match can tell which ones it preempts.
fn claims(slot: &Slot, context: &dyn Context) -> Claims {
    let ad: &Ad = slot.ad();
    let children = match ad.evaluate("ChildName", None, context) {
        Value::List(names) => names.iter().map(|name| ClaimId::new(name.as_str().unwrap_or_default())).collect(),
        _ => Vec::new(),
    };
    let has_policy = slot.is_partitionable() && ad.get("ConsumptionCpus").is_some();
    let count = ad.integer("SnapshotClaimCount").or_else(|| if has_policy { ad.integer("NumClaims") } else { None });
    match count.or((!slot.is_partitionable()).then_some(1)) {
        Some(count @ ..=MOST_CLAIMS) => {
            Claims::new((0..count).map(|n| ClaimId::new(n.to_string())).collect(), children)
        }
        _ => Claims::unlimited(children),
    }
}
