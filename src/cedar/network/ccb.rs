//! Reaching a daemon behind a firewall: its broker (CCB) asks it to call us back.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use classad::Ad;
use tokio::sync::oneshot;

use crate::command::CCB_REQUEST;
use crate::error::{printable, within};
use crate::security::{HandshakeAd, random};
use crate::{Address, Connection, Error, Incoming, Node, Options, Result, Server};
use sys::lock;

/// The calls that we wait for, by connect id.
#[derive(Default)]
pub struct Callbacks(Mutex<HashMap<String, oneshot::Sender<Connection>>>);

impl Callbacks {
    /// Hands a connection that began with CCB_REVERSE_CONNECT to whoever asked for it.
    pub fn deliver(&self, mut message: Incoming, mut connection: Connection) -> Result<()> {
        let id = HandshakeAd::read(&mut message)?.text("ClaimId").unwrap_or_default();
        let waiting = lock(&self.0).remove(&id);
        let waiting = waiting.ok_or_else(|| Error::security("we wait for no such reverse connection"))?;
        connection.restart_handshake();
        waiting.send(connection).map_err(|_| Error::security("the reverse connection came too late"))
    }
}

/// One entry of [`Callbacks`], for as long as somebody waits.
struct Expected<'a> {
    callbacks: &'a Callbacks,
    id: String,
}

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        lock(&self.callbacks.0).remove(&self.id);
    }
}

/// Tries each of the brokers in the address's `CCBID`.
pub async fn connect(node: &Node, address: &Address, timeout: Duration) -> Result<Connection> {
    // A tool has no command socket, so it listens just for this call.
    let (return_address, _server) = match node.address() {
        Some(address) => (address, None),
        None => Server::for_callbacks(node).map(|server| (server.address(), Some(server)))?,
    };
    let mut contacts: Vec<_> = address.parameter("CCBID").unwrap_or_default().split_whitespace().collect();
    fastrand::shuffle(&mut contacts);
    // A silent broker must leave time for the others.
    let share = timeout / u32::try_from(contacts.len().max(1)).unwrap_or(u32::MAX);
    let mut failures = Vec::new();
    for contact in contacts {
        match within(share, ask(node, contact, &return_address, share)).await {
            Ok(mut connection) => {
                connection.set_timeout(timeout);
                // Behind a shared port it is that daemon which registers with the broker, and has called.
                return super::dial::pass_shared_port(node, address, connection, timeout).await;
            }
            Err(error) => failures.push(format!("{contact}: {error}")),
        }
    }
    Err(Error::Unreachable(format!("no CCB broker got us a connection ({})", failures.join("; "))))
}

async fn ask(node: &Node, contact: &str, return_address: &Address, timeout: Duration) -> Result<Connection> {
    let (broker, target) = contact.rsplit_once('#').ok_or_else(|| Error::protocol("the contact has no id"))?;
    let broker = Address::from_config(broker, 9618).map_err(|error| Error::Unreachable(error.to_string()))?;
    if broker.parameter("CCBID").is_some() {
        return Err(Error::Unreachable("the broker is itself behind a broker".into()));
    }
    let expected = Expected { callbacks: node.callbacks(), id: hex::encode(random::<20>()?) };
    let (sender, call) = oneshot::channel();
    lock(&expected.callbacks.0).insert(expected.id.clone(), sender);

    let mut request = Ad::new();
    request.set("CCBID", target);
    request.set("ClaimId", expected.id.as_str());
    request.set("MyAddress", return_address.to_string());
    request.set("Name", node.description());
    let mut connection = node.client().start_directly(&broker, CCB_REQUEST, Options::timeout(timeout)).await?;
    connection.send(connection.message().ad(&request)).await?;
    tokio::select! {
        biased;
        call = call => call.map_err(|_| Error::Closed),
        Err(refusal) = verdict(&mut connection) => Err(refusal),
    }
}

/// The broker may say yes before or after the call, or hang up without a word.
async fn verdict(broker: &mut Connection) -> Result<()> {
    let answer = match broker.receive().await {
        Err(Error::Closed) => return Ok(()),
        message => HandshakeAd::read(&mut message?)?,
    };
    match answer.boolean("Result") {
        Some(true) => Ok(()),
        _ => Err(Error::Unreachable(printable(&answer.text("ErrorString").unwrap_or_default()))),
    }
}
