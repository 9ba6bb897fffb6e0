//! Our client against our server, and what the tests of the parts share.

mod ciphers;
mod commands;
mod crowds;
mod methods;
mod routes;
mod sessions;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use super::security::Requirement;
use super::*;

const READING: i32 = 1;
const WRITING: i32 = 2;
const ADMINISTERING: i32 = 3;
const AS_SOMEBODY: i32 = 4;
const RESCHEDULING: i32 = 5;
const SETTING: i32 = 6;
const PATIENCE: Duration = Duration::from_secs(120);

/// A string from the known answers, by its JSON pointer.
pub fn vector(pointer: &str) -> String {
    vectors().pointer(pointer).unwrap().as_str().unwrap().into()
}

pub fn vector_bytes(pointer: &str) -> Vec<u8> {
    hex::decode(vector(pointer)).unwrap()
}

pub fn vectors() -> serde_json::Value {
    serde_json::from_str(include_str!("../../../../tests/cases/security-vectors.json")).unwrap()
}

pub fn write_secret(path: &Path, content: impl AsRef<[u8]>) {
    std::fs::write(path, content).unwrap();
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o600)).unwrap();
}

fn table() -> Commands {
    Commands::new()
        .add(READING, "READING", &[Level::Read])
        .add(WRITING, "WRITING", &[Level::Write])
        .add(ADMINISTERING, "ADMINISTERING", &[Level::Administrator])
        .add_authenticated(AS_SOMEBODY, "AS_SOMEBODY", &[Level::Write])
        .add(RESCHEDULING, "RESCHEDULING", &[Level::Daemon, Level::AdvertiseSchedd])
        .add(SETTING, "SETTING", &[Level::Daemon, Level::Allow])
}

/// Settings that require authentication, by these methods, and allow everybody.
fn requiring(methods: &[security::Method]) -> Settings {
    let mut settings = crate::open_security::permissive();
    for policy in &mut settings.security.policies {
        policy.authentication = Requirement::Required;
        policy.methods = methods.into();
    }
    settings
}

fn allowing_only(mut settings: Settings, level: Level, entry: &str) -> Settings {
    settings.security.access = security::Access::default();
    settings.security.access.allow(level, vec![entry.parse().unwrap()]);
    settings
}

/// What the server made of a caller.
#[derive(Debug, PartialEq)]
struct Seen {
    identity: String,
    is_encrypted: bool,
    is_administrator: bool,
}

/// Starts a server that answers each command's one-number payload with what it knows of the caller.
async fn serve_at(settings: Settings, listen: Listen) -> (Node, Address) {
    let node = Node::new(settings);
    let mut server = Server::start(&node, listen, table()).await.unwrap();
    let address = server.address();
    tokio::spawn(async move {
        while let Some(mut request) = server.accept().await {
            if request.connection.receive_int().await.is_ok_and(|payload| payload == 42) {
                let mut answer = request.connection.message();
                answer.string(request.identity()).int(request.allows(Level::Administrator).await);
                request.connection.send(&answer).await.unwrap();
            }
        }
    });
    (node, address)
}

async fn serve(settings: Settings) -> (Node, Address) {
    serve_at(settings, Listen::default()).await
}

async fn call_with(client: &Client, server: &Address, command: i32, capability: Option<&str>) -> Result<Seen> {
    let mut connection = client.start_command(server, command, Options { capability, timeout: PATIENCE }).await?;
    connection.send_int(42).await?;
    let mut answer = connection.receive().await?;
    Ok(Seen {
        identity: answer.string()?,
        is_encrypted: connection.protection().features.encryption,
        is_administrator: answer.int()? == 1,
    })
}

async fn call(client: &Client, server: &Address, command: i32) -> Result<Seen> {
    call_with(client, server, command, None).await
}

/// The identity that a new client gets, or its error's text.
async fn introduce(client: Settings, server: Settings) -> std::result::Result<String, String> {
    let (_node, address) = serve(server).await;
    call(&Client::new(client), &address, WRITING).await.map(|seen| seen.identity).map_err(|error| error.to_string())
}

/// A connection on which nothing has been said.
async fn dial(server: &Address) -> Connection {
    Connection::new(tokio::net::TcpStream::connect(server.socket_addresses()[0]).await.unwrap(), PATIENCE).unwrap()
}

fn own_identity() -> String {
    format!("{}@localdomain", nix::unistd::User::from_uid(nix::unistd::geteuid()).unwrap().unwrap().name)
}
