//! MUNGE: the `munged` of the client's host vouches for its account. It says nothing about the server.

use super::{Attempt, Proved, account_name, blocking, blocking_for, verdict};
use crate::security::{Settings, random};
use crate::{Connection, Result};
use sys::munge;

const SUCCESS: i64 = 0;
const FAILURE: i64 = -1;

pub async fn client(connection: &mut Connection) -> Result<Attempt> {
    let payload = random::<24>()?;
    match blocking(move || munge::encode(&payload)).await {
        Ok(credential) => connection.send(connection.message().int(SUCCESS).string(credential)).await?,
        Err(cause) => {
            connection.send(connection.message().int(FAILURE).string(&cause)).await?;
            return Ok(Err(cause));
        }
    }
    Ok(verdict(connection.receive_int().await? == SUCCESS))
}

pub async fn server(connection: &mut Connection, settings: &Settings) -> Result<Attempt> {
    let mut message = connection.receive().await?;
    if message.int()? != SUCCESS {
        return Ok(Err("the client could not get a credential from its munged".into()));
    }
    let credential = message.string()?;
    let host = connection.peer_address().ip();
    let user = blocking_for(host, move || account_name(munge::decode(&credential)?)).await;
    connection.send_int(if user.is_ok() { SUCCESS } else { FAILURE }).await?;
    Ok(user.map(|user| Proved::account(user, settings)))
}
