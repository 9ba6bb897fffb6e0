//! The two methods that prove nothing: ANONYMOUS and CLAIMTOBE.

use super::{Attempt, Proved, account_name, verdict};
use crate::security::Settings;
use crate::{Connection, Result};

const YES: i64 = 1;

pub async fn anonymous_client(connection: &mut Connection) -> Result<Attempt> {
    Ok(verdict(connection.receive_int().await? == YES))
}

pub async fn anonymous_server(connection: &mut Connection) -> Result<Attempt> {
    const USER: &str = "CONDOR_ANONYMOUS_USER";
    connection.send_int(YES).await?;
    Ok(Ok(Proved { name: Some(USER.into()), ..Proved::identity(USER) }))
}

pub async fn client(connection: &mut Connection, settings: &Settings) -> Result<Attempt> {
    let user = match settings.claimed_user.clone().map_or_else(|| account_name(nix::unistd::geteuid()), Ok) {
        Ok(user) if settings.claim_includes_domain => format!("{user}@{}", settings.uid_domain),
        Ok(user) => user,
        Err(cause) => return connection.send_int(0).await.map(|()| Err(cause)),
    };
    connection.send(connection.message().int(YES).string(user)).await?;
    Ok(verdict(connection.receive_int().await? == YES))
}

pub async fn server(connection: &mut Connection, settings: &Settings) -> Result<Attempt> {
    let mut message = connection.receive().await?;
    if message.int()? != YES {
        return Ok(Err("the client has no name".into()));
    }
    let mut name = message.string()?;
    if settings.claim_includes_domain && !name.contains('@') {
        name = format!("{name}@{}", settings.uid_domain);
    }
    connection.send_int(YES).await?;
    Ok(Ok(Proved { name: Some(name.clone()), ..Proved::identity(name) }))
}
