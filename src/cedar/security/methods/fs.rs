//! FS and FS_REMOTE: the client makes a folder that the server names, and the server looks at its owner.

use std::fs::DirBuilder;
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, geteuid};

use super::{AsClient, AsServer, Attempt, Method, Proved, account_name, verdict};
use crate::error::printable;
use crate::security::random;
use crate::{Address, Connection, Result};

const SUCCESS: i64 = 0;
const FAILURE: i64 = -1;
const SOCK: &str = "?sock=";

/// The client's folder, removed however the exchange ends.
struct Folder(PathBuf);

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir(&self.0);
    }
}

pub async fn client(connection: &mut Connection, client: &AsClient<'_>, method: Method) -> Result<Attempt> {
    let path = connection.receive().await?.string()?;
    let suffix = match client.settings.file_system.channel_binding {
        true => binding_suffix(&path, method, connection.peer_address(), client.server),
        false => Ok(String::new()),
    };
    let folder = suffix.clone().and_then(|suffix| make_folder(format!("{path}{suffix}").into()));
    let mut reply = connection.message();
    reply.int(if folder.is_ok() { SUCCESS } else { FAILURE });
    if let Some(suffix) = suffix.ok().filter(|suffix| !suffix.is_empty()) {
        reply.string(suffix);
    }
    connection.send(&reply).await?;
    let is_accepted = connection.receive_int().await? == SUCCESS;
    Ok(folder.and_then(|_| verdict(is_accepted)))
}

/// The folder's name must say which server it is for, or one server could pass on another's challenge and become us.
fn binding_suffix(
    path: &str,
    method: Method,
    peer: SocketAddr,
    dialled: &Address,
) -> std::result::Result<String, String> {
    if path.ends_with('_') {
        return Ok(dialled.parameter("sock").map_or_else(|| peer.to_string(), |id| format!("{peer}{SOCK}{id}")));
    }
    if path.rsplit('/').next().is_some_and(|name| name.starts_with(&prefix(method, peer))) {
        return Ok(String::new());
    }
    Err("the server's challenge does not name its address, as from an older release than this host's \
         (SEC_FS_ENFORCE_CHANNEL_BINDING = false accepts that)"
        .into())
}

fn prefix(method: Method, server: SocketAddr) -> String {
    format!("{method}_{}_{}_", server.ip(), server.port())
}

fn make_folder(path: PathBuf) -> std::result::Result<Folder, String> {
    let shown = printable(&path.to_string_lossy());
    if !path.is_absolute() || !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"FS_")) {
        return Err(format!("the server asked for '{shown}', which is not a challenge"));
    }
    DirBuilder::new().mode(0o700).create(&path).map_err(|error| format!("cannot make {shown}: {error}"))?;
    Ok(Folder(path))
}

pub async fn server(connection: &mut Connection, server: &AsServer<'_>, method: Method) -> Result<Attempt> {
    let settings = &server.settings.file_system;
    let directory = if method == Method::Fs { &settings.local_directory } else { &settings.remote_directory };
    let local = connection.local_address();
    let path = directory.join(format!("{}XXX{}_", prefix(method, local), hex::encode(random::<8>()?)));
    connection.send(connection.message().string(path.as_os_str().as_encoded_bytes())).await?;

    let mut reply = connection.receive().await?;
    let status = reply.int()?;
    let suffix = if reply.has_more() { reply.string()? } else { String::new() };
    let owner = if status != SUCCESS {
        Err("the client could not make the folder".into())
    } else if !suffix.is_empty() && !is_our_endpoint(&suffix, local, server.address) {
        Err(format!("the client meant to reach {}, which is not us", printable(&suffix)))
    } else {
        if method == Method::FsRemote {
            refresh_listing(&path);
        }
        let mut folder = path.into_os_string();
        folder.push(suffix);
        owner(folder.as_ref())
    };
    let user =
        owner.and_then(|uid| account_name(if uid.is_root() && settings.root_is_condor { geteuid() } else { uid }));
    connection.send_int(if user.is_ok() { SUCCESS } else { FAILURE }).await?;
    Ok(user.map(|user| Proved::account(user, server.settings)))
}

fn is_our_endpoint(suffix: &str, local: SocketAddr, advertised: &Address) -> bool {
    let (place, id) = suffix.split_once(SOCK).map_or((suffix, None), |(place, id)| (place, Some(id)));
    let private = advertised.parameter("PrivAddr").and_then(|text| text.parse::<Address>().ok());
    let mut ours = private.iter().chain([advertised]).flat_map(Address::socket_addresses).chain([local]);
    place.parse().is_ok_and(|place: SocketAddr| ours.any(|address| address == place))
        && (id.is_none() || id == advertised.parameter("sock"))
}

/// NFS remembers that a name did not exist, until we change the folder ourselves.
fn refresh_listing(challenge: &Path) {
    let scratch = challenge.with_added_extension("sync");
    if std::fs::File::create_new(&scratch).is_ok() {
        let _ = std::fs::remove_file(scratch);
    }
}

fn owner(folder: &Path) -> std::result::Result<Uid, String> {
    let metadata = folder.symlink_metadata().map_err(|_| "the client's folder is not on this host's file system")?;
    if !metadata.is_dir() || metadata.mode() & 0o7777 != 0o700 || !(1..=2).contains(&metadata.nlink()) {
        return Err(format!("{} is not a new folder of mode 0700", folder.display()));
    }
    Ok(Uid::from_raw(metadata.uid()))
}
