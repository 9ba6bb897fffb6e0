//! A caller's side of a handshake, played to the server in memory. Byte 0xfe separates its messages.
#![no_main]

use std::sync::LazyLock;

use cedar::security::{Cipher, Method};
use cedar::{Commands, Connection, Level, Listen, Node, Server, Settings};
use negotiator_fuzz::{packets, runtime};

const QUERY: i32 = 5;
const ADMINISTER: i32 = 6;

static SERVER: LazyLock<(tokio::runtime::Runtime, Server)> = LazyLock::new(|| {
    let (runtime, node) = (runtime(), Node::new(settings()));
    node.inherit_sessions(r#"FamilySessionKey:family#[Encryption="YES";CryptoMethods="AES";]0123456789"#, None);
    let commands = Commands::new().add(QUERY, "QUERY", &[Level::Read]);
    let commands = commands.add_authenticated(ADMINISTER, "ADMINISTER", &[Level::Config]);
    let server = runtime.block_on(Server::start(&node, Listen::default(), commands)).unwrap();
    (runtime, server)
});

/// Anybody may read. `ADMINISTER` needs a secret: the family session's id, or an answer to a fresh challenge.
fn settings() -> Settings {
    let mut settings = Settings::default();
    let security = &mut settings.security;
    security.access.allow(Level::Read, vec!["*".parse().unwrap()]);
    security.access.allow(Level::Config, vec!["*".parse().unwrap()]);
    let proofs = [Method::Token, Method::Password, Method::Ssl];
    security.policy_mut(Level::Config).methods = proofs.into();
    let read = security.policy_mut(Level::Read);
    read.methods = [&proofs[..], &[Method::Fs, Method::ClaimToBe, Method::Anonymous]].concat();
    [read.authentication, read.encryption, read.integrity] = [cedar::security::Requirement::Optional; 3];
    security.tokens.pool_key_file = Some("POOL".into());
    security.tokens.password_file = Some("POOL".into());
    security.tokens.revocation = classad::Expr::parse(r#"jti == "revoked""#).ok();
    security.ssl.server.own = vec![("host.crt".into(), "host.key".into())];
    security.file_system.local_directory = ".".into();
    settings
}

libfuzzer_sys::fuzz_target!(init: negotiator_fuzz::confine(), |input: &[u8]| {
    let (runtime, server) = &*SERVER;
    let connection = Connection::replaying(packets(input.split(|&byte| byte == 0xfe)));
    runtime.block_on(async {
        if let Ok(Some(mut request)) = server.open(connection).await {
            let may_administer = request.identity() == "condor@family" && request.connection.cipher() == Some(Cipher::Aes);
            assert!(request.command != ADMINISTER || may_administer, "{} got in with no secret", request.identity());
            let payload = request.connection.receive().await;
            let is_sealed = request.connection.cipher() == Some(Cipher::Aes);
            assert!(payload.is_err() || !is_sealed, "a forged packet was believed");
        }
    });
});
