//! A model collector on loopback, which may miss updates, restart and spoil its answers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use classad::Ad;
use fastrand::Rng;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::fault::{self, Fault, NEVER, PAUSE, Plan};
use super::world::{Advert, CANARY, CANARY_SLOT, SECRET};
use super::{listen, locked};
use crate::daemon::peers::collector::tests::model::{Model, ad};
use cedar::{self, Address, Request};
use sys::time;

const QUERY_INSTANCE: i32 = 60045;
const QUERY_ADS: i32 = 54;
const QUERY_COLLECTOR_ADS: i32 = 20;
const CONFIG_VAL: i32 = 60007;
/// Of the Negotiator ad and the Accounting ads.
const UPDATES: [i32; 3] = [49, 51, 77];

#[derive(Clone)]
pub struct Collector {
    pub address: Address,
    pub state: Arc<Mutex<State>>,
}

pub struct State {
    pub plan: Plan,
    /// The slots that it holds, by name.
    pub shown: BTreeMap<String, Advert>,
    pub model: Model,
    /// Is sent a reply channel at the start of each fetch, which then waits for the reply.
    pub gate: Option<mpsc::UnboundedSender<oneshot::Sender<()>>>,
    instance: u128,
    rng: Rng,
    connections: JoinSet<cedar::Result<()>>,
}

impl Collector {
    pub async fn start(rng: Rng) -> Self {
        let mut server =
            listen(&[&[QUERY_INSTANCE, QUERY_ADS, QUERY_COLLECTOR_ADS, CONFIG_VAL][..], &UPDATES].concat()).await;
        let (plan, shown, connections) = Default::default();
        let mut model = Model::default();
        model.acknowledges_updates = true;
        let state = Arc::new(Mutex::new(State { plan, shown, model, gate: None, instance: 0, rng, connections }));
        let collector = Self { address: server.address(), state };
        let own = collector.clone();
        tokio::spawn(async move {
            while let Some(request) = server.accept().await {
                let connections = &mut locked(&own.state).connections;
                while connections.try_join_next().is_some() {}
                connections.spawn(own.clone().serve(request));
            }
        });
        collector
    }

    /// Takes the pool's updates, of which it misses `loss`, from 0 to 1.
    pub fn update(&self, slots: &[Advert], submitters: &[Ad], loss: f64) {
        let State { shown, model, rng, .. } = &mut *locked(&self.state);
        model.clock = time::unix_time();
        let is_gone = |name: &String| slots.iter().all(|slot| slot.name != *name);
        for (_, gone) in shown.extract_if(.., |name, _| is_gone(name) && rng.f64() >= loss) {
            model.invalidate(&ad(&gone.public));
        }
        for slot in slots {
            if shown.get(&slot.name) != Some(slot) && rng.f64() >= loss {
                model.update(ad(&slot.public), ad(&format!("ClaimIdList = \"{}\"", slot.claims.join(" "))));
                shown.insert(slot.name.clone(), slot.clone());
            }
        }
        if rng.f64() >= loss {
            model.submitters = submitters.into();
        }
    }

    pub fn restart(&self) {
        let state = &mut *locked(&self.state);
        state.instance += 1;
        state.model.restart();
        state.model.submitters.clear();
        state.shown.clear();
        state.connections.abort_all();
    }

    /// Ends its fault.
    pub fn recover(&self) {
        let state = &mut *locked(&self.state);
        if state.plan.fault.take().is_some() {
            state.connections.abort_all();
        }
    }

    async fn serve(self, request: Request) -> cedar::Result<()> {
        let Request { command, mut connection, .. } = request;
        connection.set_timeout(NEVER);
        while UPDATES.contains(&command) {
            connection.receive().await?;
        }
        let (fault, mut rng, gate) = {
            let state = &mut *locked(&self.state);
            (state.plan.next(), state.rng.clone(), state.gate.clone())
        };
        let mut reply = connection.message();
        if command == QUERY_INSTANCE {
            let (opener, opened) = oneshot::channel();
            if gate.is_some_and(|gate| gate.send(opener).is_ok()) {
                let _ = opened.await;
            }
            reply.bytes(&locked(&self.state).instance.to_be_bytes());
        } else if command == CONFIG_VAL {
            connection.receive().await?;
            reply.string("true");
        } else {
            let query = connection.receive().await?.ad()?;
            for mut lines in locked(&self.state).model.answer(&query) {
                if fault == Some(Fault::Garbles)
                    && !lines.iter().any(|line| has(line, CANARY) || has(line, CANARY_SLOT))
                {
                    // A line that does not parse is the likeliest to be quoted in a warning.
                    lines.iter_mut().filter(|line| has(line, SECRET)).for_each(|line| line.truncate(line.len() - 1));
                }
                reply.int(1).ad_lines(lines);
            }
            reply.int(0);
        }
        if fault == Some(Fault::Crawls) {
            fault::sleep(PAUSE).await;
        }
        fault::send(&mut connection, reply, fault, &mut rng).await
    }
}

fn has(line: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(line).contains(text)
}
