//! A schedd on loopback that writes down what it hears. How it behaves depends on the submitter's name.

use std::sync::{Arc, Mutex};

use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::daemon::peers::schedd::wire::*;
use cedar::{self, Commands, Connection, Level, Listen, Node, Server};

pub const MATCH_INFO: i32 = 440;

/// Each submitter has clusters 1 to 3, of two jobs each.
const CLUSTERS: i64 = 3;

#[derive(Clone)]
pub struct Scripted {
    pub address: String,
    heard: watch::Sender<Vec<String>>,
    connections: Arc<Mutex<JoinSet<cedar::Result<()>>>>,
}

impl Scripted {
    pub fn start(runtime: &Runtime) -> Self {
        let commands =
            Commands::new().add(NEGOTIATE, "NEGOTIATE", &[Level::Read]).add(MATCH_INFO, "MATCH_INFO", &[Level::Read]);
        let node = Node::new(crate::open_security::permissive());
        let mut server = runtime.block_on(Server::start(&node, Listen::default(), commands)).unwrap();
        let address = server.address().to_string();
        let schedd = Self { address, heard: watch::Sender::default(), connections: Arc::default() };
        let own = schedd.clone();
        runtime.spawn(async move {
            while let Some(request) = server.accept().await {
                own.connections.lock().unwrap().spawn(own.clone().serve(request.command, request.connection));
            }
        });
        schedd
    }

    /// Waits until it has heard `count` things, and takes all that it has.
    pub fn heard(&self, runtime: &Runtime, count: usize) -> Vec<String> {
        let mut heard = self.heard.subscribe();
        let enough =
            async { drop(tokio::time::timeout(super::PATIENCE, heard.wait_for(|all| all.len() >= count)).await) };
        runtime.block_on(enough);
        self.heard.send_replace(Vec::new())
    }

    pub fn close_connections(&self, runtime: &Runtime) {
        let mut connections = std::mem::take(&mut *self.connections.lock().unwrap());
        runtime.block_on(connections.shutdown());
    }

    fn note(&self, text: String) {
        self.heard.send_modify(|heard| heard.push(text));
    }

    async fn serve(self, command: i32, mut connection: Connection) -> cedar::Result<()> {
        connection.set_timeout(super::PATIENCE);
        let mut message = connection.receive().await?;
        if command == MATCH_INFO {
            self.note(format!("informed of {}", message.string()?));
            return Ok(());
        }
        self.note("connect".into());
        loop {
            let owner = message.ad()?.string("Owner").unwrap();
            self.note(format!("open {owner}"));
            self.converse(&owner, &mut connection).await?;
            message = connection.receive().await?;
            let command = message.int()?;
            if command != i64::from(NEGOTIATE) {
                self.note(format!("stray {command}"));
            }
        }
    }

    async fn converse(&self, owner: &str, connection: &mut Connection) -> cedar::Result<()> {
        let mut next = if owner == "idle" { CLUSTERS + 1 } else { 1 };
        loop {
            let mut message = connection.receive().await?;
            let code = message.int()? as i32;
            match code {
                SEND_RESOURCE_REQUEST_LIST | SEND_JOB_INFO => {
                    let limit = if code == SEND_JOB_INFO { 1 } else { message.int()? };
                    self.note(if code == SEND_JOB_INFO { "one".into() } else { format!("list {limit}") });
                    let sent = offer(owner, next, limit, connection).await?;
                    if sent == 0 {
                        return Ok(());
                    }
                    next += if code == SEND_JOB_INFO { 0 } else { sent };
                }
                PERMISSION_AND_AD => {
                    let (ids, ad) = (message.string()?, message.ad()?);
                    self.note(format!("match [{ids}] with {} attributes", ad.len()));
                }
                REJECTED_WITH_REASON => {
                    let reason = message.string()?;
                    let details = if message.has_more() { message.ad()?.string("Reason") } else { None };
                    self.note(format!("reject {reason} {details:?}"));
                    next = next.max(reason.split('|').nth(1).unwrap().parse::<i64>().unwrap() + 1);
                }
                REJECTED => {
                    self.note("pass".into());
                    next += 1;
                }
                _ => {
                    self.note(if code == END_NEGOTIATE { "end".into() } else { format!("stray {code}") });
                    return Ok(());
                }
            }
        }
    }
}

async fn offer(owner: &str, first: i64, limit: i64, connection: &mut Connection) -> cedar::Result<i64> {
    match owner {
        "stalls" => std::future::pending().await,
        "vanishes" => return Err(cedar::Error::Closed),
        "babbles" => connection.queue(connection.message().int(7).string("nonsense"))?,
        _ => {}
    }
    let clusters = first..(first + limit).min(CLUSTERS + 1);
    for cluster in clusters.clone() {
        let lines = [
            format!("ClusterId = {cluster}"),
            format!("AutoClusterId = {cluster}"),
            format!("WantMatchDiagnostics = {}", if owner == "old" { 2 } else { 3 }),
            format!("Requirements = {}", if (owner, cluster) == ("sloppy", 2) { "1 +" } else { "true" }),
            "ProcId = 0".into(),
            "_condor_RESOURCE_COUNT = 2".into(),
        ];
        connection.queue(connection.message().int(JOB_INFO).ad_lines(lines))?;
    }
    let sent = clusters.count() as i64;
    if sent < limit {
        connection.queue(connection.message().int(NO_MORE_JOBS))?;
    }
    connection.flush().await.map(|()| sent)
}
