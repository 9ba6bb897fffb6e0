//! IDTOKENS and PASSWORD: each side shows, by a MAC over the other's random bytes, that it knows the same secret.

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use subtle::ConstantTimeEq;

use super::{AsClient, Attempt, Method, Proved};
use crate::error::printable;
use crate::security::credentials::Secret;
use crate::security::keys::{derive, random};
use crate::security::token::{Claims, Token};
use crate::security::{Settings, Tokens};
use crate::{Connection, Error, Incoming, Message, Result, Version};

/// A constant of the protocol, in hex.
const SEED: &str = "\
    3e4a502047d5f4e5dc7c69bb5210cbb6167add8084f7dd9ef3ad2cca71d283dd114a4fbb7b1ee90adfa862c44304de5473a3172f\
    735c2cbb6e775b5d40d39face873182523f9252b623be0d4b167a3a8040cacfee9ee3da02c0abbf4d9d8b11f89004c943923ce5d\
    9508bb3f04bc66a3fa20a13a416c5e6f4e0d3187d45fc78335c5e485db2c5a3717970cc26e7b6b9d1965b47a67df77a31f22f08a\
    6c0ba57097a21a9ca7c60424f72739ab5cb915a4185bd109828e35e42108ab851c08a3dffde0e3b06f3d3938cdad6df6ef9a6f6d\
    c2cb74f0228512eb7a3d6823010684b015c12ac3014c4f9f938e384dad1e3bd745ff8c141fd70b465ba8af5d1b98b4b1";

const SUCCESS: i64 = 0;
const FAILURE: i64 = -1;
const RANDOM_LENGTH: usize = 256;

fn seed() -> Vec<u8> {
    hex::decode(SEED).expect("the seed is hex")
}

fn mac(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let mac = Hmac::<Sha1>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().fold(mac, |mac, part| mac.chain_update(part)).finalize().into_bytes().to_vec()
}

/// The key of the MACs, and the client's name that goes with it.
#[derive(Default)]
pub struct Credential {
    pub key: Secret,
    pub client: String,
    token: Option<(String, Claims)>,
}

impl Credential {
    pub fn from_token(token: Token) -> Self {
        let key = derive(&token.signature, &[&seed(), token.text.as_bytes()].concat(), "master ka");
        Self { key: key.to_vec().into(), client: token.subject().into(), token: Some((token.text, token.claims)) }
    }

    pub fn from_password(tokens: &Tokens, client: String) -> std::result::Result<Self, String> {
        Ok(Self { key: mac(&seed(), &[&tokens.password()?]).into(), client, token: None })
    }

    pub fn server_proof(&self, server: &str, client_random: &[u8], server_random: &[u8]) -> Vec<u8> {
        mac(&self.key, &[self.client.as_bytes(), b" ", server.as_bytes(), b"\0", client_random, server_random])
    }

    pub fn client_proof(&self, server_random: &[u8]) -> Vec<u8> {
        mac(&self.key, &[self.client.as_bytes(), b"\0", server_random])
    }

    fn mismatch(&self) -> String {
        match self.token {
            Some(_) => format!("wrong token for '{}': the server's key did not sign it", printable(&self.client)),
            None => "wrong password: the two sides' pool passwords differ".into(),
        }
    }
}

/// The name of whoever holds the pool's key.
fn pool_name(connection: &Connection, settings: &Settings) -> String {
    match connection.peer_version() {
        Some(version) if version < Version(23, 9, 0) => format!("condor_pool@{}", settings.uid_domain),
        _ => "condor@password".into(),
    }
}

/// All three messages are a status, names, perhaps a token, and blobs. They are sent even after a failure.
fn message(connection: &Connection, status: i64, names: &[&str], token: Option<&str>, blobs: &[&[u8]]) -> Message {
    let mut message = connection.message();
    message.int(status);
    for name in names {
        message.int(name.len() as i64).string(name);
    }
    if let Some(token) = token {
        message.string(token);
    }
    for blob in blobs {
        message.blob(blob);
    }
    message
}

fn read_name(message: &mut Incoming) -> Result<String> {
    message.int()?;
    message.string()
}

fn read_random(message: &mut Incoming) -> Result<Vec<u8>> {
    let bytes = Some(message.blob()?).filter(|bytes| bytes.len() == RANDOM_LENGTH);
    bytes.ok_or_else(|| Error::protocol("a challenge has the wrong length"))
}

pub(super) async fn client(connection: &mut Connection, client: &AsClient<'_>, method: Method) -> Result<Attempt> {
    let tokens = &client.settings.tokens;
    let name = pool_name(connection, client.settings);
    let credential = match method {
        Method::Token => Token::choose(tokens, &client.issuer, &name).map(Credential::from_token),
        _ => Credential::from_password(tokens, name),
    };
    let ours = random::<RANDOM_LENGTH>()?;
    let opening = match &credential {
        Ok(Credential { client, token, .. }) => {
            message(connection, SUCCESS, &[client], token.as_ref().map(|(text, _)| text.as_str()), &[&ours])
        }
        Err(_) => message(connection, FAILURE, &[""], (method == Method::Token).then_some(""), &[&[]]),
    };
    connection.send(&opening).await?;

    let mut answer = connection.receive().await?;
    let cause = match (credential, answer.int()?) {
        (Ok(credential), SUCCESS) => {
            let _our_name = read_name(&mut answer)?;
            let server = read_name(&mut answer)?;
            let _our_random = answer.blob()?;
            let theirs = read_random(&mut answer)?;
            if credential.server_proof(&server, &ours, &theirs).ct_eq(&answer.blob()?).into() {
                let proof = credential.client_proof(&theirs);
                connection.send(&message(connection, SUCCESS, &[&credential.client], None, &[&theirs, &proof])).await?;
                return Ok(Ok(Proved::identity(server)));
            }
            credential.mismatch()
        }
        (Ok(_), _) => "the server refused our credential; its log says why".into(),
        (Err(cause), _) => cause,
    };
    connection.send(&message(connection, FAILURE, &[""], None, &[&[], &[]])).await?;
    Ok(Err(cause))
}

pub(super) async fn server(connection: &mut Connection, settings: &Settings, method: Method) -> Result<Attempt> {
    let name = pool_name(connection, settings);
    let (credential, theirs) = match read_opening(&mut connection.receive().await?, settings, method)? {
        Ok(opening) => opening,
        Err(cause) => {
            connection.send(&message(connection, FAILURE, &["", ""], None, &[&[], &[], &[]])).await?;
            // The cause matters more than whether the client stays to hear it; the next read tells that.
            let _ = connection.receive().await;
            return Ok(Err(cause));
        }
    };
    let ours = random::<RANDOM_LENGTH>()?;
    let proof = credential.server_proof(&name, &theirs, &ours);
    connection
        .send(&message(connection, SUCCESS, &[&credential.client, &name], None, &[&theirs, &ours, &proof]))
        .await?;

    let mut answer = connection.receive().await?;
    if answer.int()? != SUCCESS {
        return Ok(Err(credential.mismatch()));
    }
    let _its_name = read_name(&mut answer)?;
    let _our_random = answer.blob()?;
    if !bool::from(credential.client_proof(&ours).ct_eq(&answer.blob()?)) {
        // This message has no answer, so the client believes that it succeeded. Only hanging up tells it otherwise.
        return Err(Error::Security(format!("{method}: {}", credential.mismatch())));
    }
    Ok(Ok(Proved { token: credential.token.map(|(_, claims)| claims), ..Proved::identity(credential.client) }))
}

/// The credential that the client says it has, and its random bytes.
type Opening = std::result::Result<(Credential, Vec<u8>), String>;

fn read_opening(message: &mut Incoming, settings: &Settings, method: Method) -> Result<Opening> {
    if message.int()? != SUCCESS {
        return Ok(Err("the client has no credential for this pool".into()));
    }
    let name = read_name(message)?;
    let credential = match method {
        Method::Token => Token::presented(&settings.tokens, &message.string()?).map(Credential::from_token),
        _ if name == "condor@password" || name.starts_with("condor_pool@") => {
            Credential::from_password(&settings.tokens, name.clone())
        }
        _ => Err(format!("the pool password cannot prove '{}'", printable(&name))),
    };
    let random = read_random(message)?;
    Ok(credential.and_then(|credential| match credential.client == name {
        true => Ok((credential, random)),
        false => Err(format!("the token is not for '{}'", printable(&name))),
    }))
}
