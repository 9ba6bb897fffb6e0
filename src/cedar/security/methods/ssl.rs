//! SSL: a TLS handshake carried in messages, run only for the sake of its certificates.

use std::io::{Read, Write};
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection};

use super::certificates::{ClientVerifier, ServerVerifier, own_certificate, provider};
use super::x509::subject;
use super::{AsClient, Attempt, Proved};
use crate::security::{Settings, random};
use crate::{Connection, Error, Result};

const ERROR: i64 = -1;
const READY: i64 = 0;
const RECEIVING: i64 = 2;
const QUITTING: i64 = 3;
const DONE: i64 = 4;

const MAX_TURNS: usize = 32;
/// The server ends by sending a key of this length, which ECDH has made unnecessary.
const KEY_LENGTH: usize = 256;

/// Fails with the cause of a refusal, after which another method can be tried.
type Step<T = ()> = std::result::Result<T, String>;

pub async fn client(connection: &mut Connection, client: &AsClient<'_>) -> Result<Attempt> {
    let tls = client_tls(client);
    let theirs = connection.receive_int().await?;
    connection.send_int(if tls.is_ok() { READY } else { ERROR }).await?;
    match tls {
        Ok(tls) if theirs == READY => Exchange { connection, tls, theirs, fault: None }.run().await,
        Ok(_) => Ok(Err("the server cannot use its certificate".into())),
        Err(cause) => Ok(Err(cause)),
    }
}

pub async fn server(connection: &mut Connection, settings: &Settings) -> Result<Attempt> {
    let tls = server_tls(settings);
    connection.send_int(if tls.is_ok() { READY } else { ERROR }).await?;
    let theirs = connection.receive_int().await?;
    match tls {
        Ok(tls) if theirs == READY => Exchange { connection, tls, theirs, fault: None }.run().await,
        Ok(_) => Ok(Err("the client could not set up TLS".into())),
        Err(cause) => Ok(Err(cause)),
    }
}

fn client_tls(client: &AsClient) -> Step<rustls::Connection> {
    let AsClient { settings, server, .. } = client;
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let verifier = Arc::new(ServerVerifier::new(settings, server.host_name()));
    let builder = builder.map_err(|error| error.to_string())?.dangerous().with_custom_certificate_verifier(verifier);
    let mut config = match own_certificate(&settings.ssl.client) {
        Ok((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(unusable)?,
        Err(_) => builder.with_no_client_auth(),
    };
    config.resumption = rustls::client::Resumption::disabled();
    // The verifier has the name to check. TLS gets none, since an alias need not be a valid DNS name.
    let no_name = ServerName::from(std::net::Ipv4Addr::UNSPECIFIED);
    Ok(ClientConnection::new(Arc::new(config), no_name).map_err(|error| error.to_string())?.into())
}

fn server_tls(settings: &Settings) -> Step<rustls::Connection> {
    let (chain, key) = own_certificate(&settings.ssl.server)?;
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let verifier = Arc::new(ClientVerifier::new(settings));
    let builder = builder.map_err(|error| error.to_string())?.with_client_cert_verifier(verifier);
    let mut config = builder.with_single_cert(chain, key).map_err(unusable)?;
    config.send_tls13_tickets = 0;
    Ok(ServerConnection::new(Arc::new(config)).map_err(|error| error.to_string())?.into())
}

fn unusable(error: rustls::Error) -> String {
    format!("our own certificate and key cannot be used: {error}")
}

struct Exchange<'c> {
    connection: &'c mut Connection,
    tls: rustls::Connection,
    /// The peer's latest status.
    theirs: i64,
    /// Why we will quit at our next turn.
    fault: Option<String>,
}

impl Exchange<'_> {
    async fn run(mut self) -> Result<Attempt> {
        let is_server = matches!(self.tls, rustls::Connection::Server(_));
        if let Err(cause) = self.handshake(is_server).await? {
            return Ok(Err(cause));
        }
        if is_server {
            self.tls.writer().write_all(&random::<KEY_LENGTH>()?)?;
            self.send_output().await?;
            self.receive_input().await?;
        } else {
            self.receive_input().await?;
            if self.theirs != QUITTING {
                if self.tls.reader().read_exact(&mut [0; KEY_LENGTH]).is_err() {
                    self.fault.get_or_insert("the server did not finish the exchange".into());
                }
                self.send_output().await?;
            }
        }
        Ok(self.refusal().map_or_else(|| self.proved(), Err))
    }

    /// Takes turns, the client first, until the latest word from each side is that it is done.
    async fn handshake(&mut self, is_server: bool) -> Result<Step> {
        let mut ours = READY;
        for turn in 0..MAX_TURNS {
            if (turn % 2 == 1) == is_server {
                ours = self.send_output().await?;
            } else {
                self.receive_input().await?;
            }
            if let Some(cause) = self.refusal().filter(|_| ours == QUITTING || self.theirs == QUITTING) {
                return Ok(Err(cause));
            }
            if ours == DONE && self.theirs == DONE {
                return Ok(Ok(()));
            }
        }
        Err(Error::protocol("the TLS handshake does not end"))
    }

    fn refusal(&self) -> Option<String> {
        let quit = || "the peer gave up, most likely because it does not trust our certificate".into();
        self.fault.clone().or_else(|| (self.theirs == QUITTING).then(quit))
    }

    async fn send_output(&mut self) -> Result<i64> {
        let mut output = Vec::new();
        while self.tls.wants_write() {
            self.tls.write_tls(&mut output)?;
        }
        let status = match self.fault {
            Some(_) => QUITTING,
            None if self.tls.is_handshaking() => RECEIVING,
            None => DONE,
        };
        self.connection.send(self.connection.message().int(status).blob(&output)).await?;
        Ok(status)
    }

    async fn receive_input(&mut self) -> Result<()> {
        let mut message = self.connection.receive().await?;
        self.theirs = message.int()?;
        let input = message.blob()?;
        let mut input = input.as_slice();
        while !input.is_empty() && self.fault.is_none() && self.theirs != QUITTING {
            if self.tls.read_tls(&mut input)? == 0 {
                return Err(Error::protocol("the peer closed TLS too early"));
            }
            self.fault = self.tls.process_new_packets().err().map(|error| match error {
                rustls::Error::General(cause) => cause,
                other => format!("TLS failed: {other}"),
            });
        }
        Ok(())
    }

    fn proved(&self) -> Attempt {
        match self.tls.peer_certificates().and_then(<[_]>::first) {
            Some(certificate) => Ok(Proved { name: Some(subject(certificate)?), ..Proved::identity("ssl@unmapped") }),
            None => Ok(Proved::nothing()),
        }
    }
}
