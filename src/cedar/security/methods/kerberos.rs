//! KERBEROS: a ticket for the server's host, got with our keytab, and the server's proof that it could read it.

use super::{AsClient, Attempt, Proved, blocking, blocking_for};
use crate::error::printable;
use crate::security::Kerberos;
use crate::{Connection, Result};
use sys::{as_root, krb5};

const ABORT: i64 = -1;
const DENY: i64 = 0;
const GRANT: i64 = 1;
const MUTUAL: i64 = 3;
const PROCEED: i64 = 4;

pub async fn client(connection: &mut Connection, client: &AsClient<'_>) -> Result<Attempt> {
    let settings = &client.settings.kerberos;
    let ip = connection.peer_address().ip();
    let alias = client.server.host_name().to_owned();
    let ours = settings.clone();
    let request = blocking(move || {
        let host = dns_lookup::lookup_addr(&ip).unwrap_or(alias);
        as_root(|| krb5::Request::new(ours.keytab.as_deref(), ours.principal.as_deref(), &ours.service, &host))
    });
    let prepared = request.await.and_then(|request| Ok((proved(settings, &request.server)?, request)));
    let (server, mut request) = match prepared {
        Ok(prepared) => prepared,
        Err(cause) => return connection.send_int(ABORT).await.map(|()| Err(cause)),
    };
    connection.queue(connection.message().int(PROCEED))?;
    connection.send(connection.message().int(PROCEED).blob(&request.bytes)).await?;
    if connection.receive_int().await? != MUTUAL {
        return Ok(Err("the server refused our ticket; its log says why".into()));
    }
    let mut reply = connection.receive().await?;
    reply.int()?;
    // The protocol has no way to go on after this check fails.
    request.check_reply(&reply.blob()?).map_err(|cause| crate::Error::Security(format!("KERBEROS: {cause}")))?;
    connection.send_int(GRANT).await?;
    Ok(if connection.receive_int().await? == GRANT {
        Ok(server)
    } else {
        Err("the server refused our principal".into())
    })
}

pub async fn server(connection: &mut Connection, settings: &Kerberos) -> Result<Attempt> {
    if connection.receive_int().await? != PROCEED {
        return Ok(Err("the client has no ticket".into()));
    }
    let mut message = connection.receive().await?;
    if message.int()? != PROCEED {
        return Ok(Err("the client could not use its ticket".into()));
    }
    let request = message.blob()?;
    let keytab = settings.keytab.clone();
    let host = connection.peer_address().ip();
    let accepted = blocking_for(host, move || as_root(|| krb5::accept(keytab.as_deref(), &request))).await;
    let (principal, reply) = match accepted.and_then(|ticket| check_service(settings, &ticket.server).map(|()| ticket))
    {
        Ok(ticket) => (ticket.client, ticket.reply),
        Err(cause) => return connection.send_int(DENY).await.map(|()| Err(printable(&cause))),
    };
    connection.queue(connection.message().int(MUTUAL))?;
    connection.send(connection.message().int(PROCEED).blob(&reply)).await?;
    let client = match connection.receive_int().await? {
        GRANT => proved(settings, &principal),
        _ => Err("the client did not believe our reply".into()),
    };
    connection.send_int(if client.is_ok() { GRANT } else { DENY }).await?;
    Ok(client)
}

/// Whoever has another service's key, such as a web server's, can make a ticket for it in any name. Any instance of
/// our own service will do, since a host can have many names.
fn check_service(settings: &Kerberos, server: &str) -> std::result::Result<(), String> {
    let mut ours = settings.principal.as_deref().map(first_part).into_iter().chain([settings.service.as_str()]);
    match ours.any(|service| service == first_part(server)) {
        true => Ok(()),
        false => Err(format!("the ticket is for {server}, but KERBEROS_SERVER_SERVICE is {}", settings.service)),
    }
}

fn first_part(principal: &str) -> &str {
    principal.split(['/', '@']).next().unwrap_or_default()
}

/// `name/instance@REALM` is `name` in the realm's domain, and a host's own principal is the daemons' user.
fn proved(settings: &Kerberos, principal: &str) -> Attempt {
    let (name, realm) = principal.rsplit_once('@').ok_or("the principal has no realm")?;
    let first = name.split_once('/').map_or(name, |(first, _)| first);
    let is_daemon = first == settings.service || settings.principal.as_deref() == Some(principal);
    let user = if is_daemon { &settings.user } else { first };
    let domain = match &settings.realms {
        Some(realms) => {
            realms.get(realm).ok_or_else(|| format!("KERBEROS_MAP_FILE lacks the realm {}", printable(realm)))?
        }
        None => realm,
    };
    Ok(Proved { name: Some(principal.into()), ..Proved::identity(format!("{user}@{domain}")) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_must_be_for_our_service_on_any_host() {
        let mut settings = Kerberos { service: "host".into(), ..Kerberos::default() };
        assert_eq!(check_service(&settings, "host/alias@A.ORG"), Ok(()));
        assert!(check_service(&settings, "condor/cm@A.ORG").is_err());
        settings.principal = Some("condor/cm@A.ORG".into());
        assert_eq!(check_service(&settings, "condor/cm@A.ORG"), Ok(()));
        assert!(check_service(&settings, "HTTP/cm@A.ORG").is_err());
    }

    #[test]
    fn principals_become_identities() {
        let mut settings = Kerberos { service: "host".into(), user: "condor".into(), ..Kerberos::default() };
        let identity = |settings: &Kerberos, principal| proved(settings, principal).map(|proved| proved.identity);
        assert_eq!(identity(&settings, "ann/admin@A.ORG").unwrap(), "ann@A.ORG");
        assert_eq!(identity(&settings, "host/cm@A.ORG").unwrap(), "condor@A.ORG");
        settings.realms = Some([("A.ORG".into(), "site".into())].into());
        assert_eq!(identity(&settings, "ann@A.ORG").unwrap(), "ann@site");
        assert!(identity(&settings, "ann@B.ORG").unwrap_err().contains("lacks the realm B.ORG"));
    }
}
