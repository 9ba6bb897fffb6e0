//! The `SEC_*`, `ALLOW_*`, `DENY_*` and `AUTH_SSL_*` knobs.

pub(super) mod levels;
#[cfg(test)]
#[path = "../../../tests/unit/config/security/tests.rs"]
mod tests;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::{User, getuid};
use pcre2::bytes::Regex;

use super::{Config, ConfigError, Role};
use cedar::security::{Certificates, FileSystem, Kerberos, MapFile, MapFileError, Settings, Ssl, Tokens};

/// Reads all that talking to other daemons needs, the network's settings included.
pub fn read(config: &Config) -> Result<cedar::Settings, ConfigError> {
    Ok(cedar::Settings { network: super::network::read(config)?, security: security(config)? })
}

/// The same for a subcommand, which reaches the pool as `condor_status` would from this account.
pub fn read_for_tool(config: &Config) -> Result<cedar::Settings, ConfigError> {
    read(&config.of_tools()?)
}

fn security(config: &Config) -> Result<Settings, ConfigError> {
    let tokens = tokens(config)?;
    let mut settings = Settings {
        policies: Default::default(),
        access: Default::default(),
        map_file: map_file(config, tokens.excluded_names.as_ref())?,
        uid_domain: config.string("UID_DOMAIN")?.unwrap_or_default(),
        fips: config.boolean("FIPS")?,
        use_family_session: config.boolean("SEC_USE_FAMILY_SESSION")?,
        use_capabilities: config.boolean("SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION")?,
        remote_administration: config.boolean("SEC_ENABLE_REMOTE_ADMINISTRATION")?,
        handshake_deadline: Duration::from_secs(config.integer("SEC_TCP_SESSION_DEADLINE", 1..)? as u64),
        claimed_user: config.string("SEC_CLAIMTOBE_USER")?,
        claim_includes_domain: config.boolean("SEC_CLAIMTOBE_INCLUDE_DOMAIN")?,
        file_system: file_system(config)?,
        tokens,
        ssl: ssl(config)?,
        kerberos: kerberos(config)?,
    };
    levels::read(config, &mut settings)?;
    Ok(settings)
}

fn path(config: &Config, knob: &str) -> Result<Option<PathBuf>, ConfigError> {
    Ok(config.string(knob)?.map(PathBuf::from))
}

fn paths(config: &Config, knob: &str) -> Result<Vec<PathBuf>, ConfigError> {
    Ok(config.list(knob)?.into_iter().map(PathBuf::from).collect())
}

fn map_file(config: &Config, excluded_names: Option<&Regex>) -> Result<MapFile, ConfigError> {
    const KNOB: &str = "CERTIFICATE_MAPFILE";
    let Some(path) = path(config, KNOB)? else { return Ok(MapFile::default()) };
    let literal_patterns = config.boolean("CERTIFICATE_MAPFILE_ASSUME_HASH_KEYS")?;
    if sys::as_root(|| matches!(path.try_exists(), Ok(false))) {
        config.warn(KNOB, "there is no such file; no names are mapped");
        return Ok(MapFile::default());
    }
    match MapFile::load(&path, literal_patterns, excluded_names) {
        Err(MapFileError::Unreadable(_, cause)) if is_only_the_daemons(config, KNOB, &cause) => Ok(MapFile::default()),
        loaded => loaded.map_err(|error| config.invalid(KNOB, error)),
    }
}

/// Whether a subcommand goes on without a map that it may not read, as HTCondor's tools do.
fn is_only_the_daemons(config: &Config, knob: &str, cause: &io::Error) -> bool {
    let is_closed = cause.kind() == io::ErrorKind::PermissionDenied;
    if is_closed && config.role() == Role::Subcommand {
        config.warn(knob, "this account may not read it; the daemon starts only if its own account may");
    }
    is_closed && config.role() != Role::Daemon
}

/// `name` in this account's `~/.condor`. Root has the system's files instead.
fn users_file(name: &str) -> Option<PathBuf> {
    let account = Some(getuid()).filter(|account| !account.is_root())?;
    Some(User::from_uid(account).ok()??.dir.join(".condor").join(name))
}

fn file_system(config: &Config) -> Result<FileSystem, ConfigError> {
    Ok(FileSystem {
        local_directory: config.text("FS_LOCAL_DIR")?.into(),
        remote_directory: config.text("FS_REMOTE_DIR")?.into(),
        channel_binding: config.boolean("SEC_FS_ENFORCE_CHANNEL_BINDING")?,
        root_is_condor: config.boolean("FS_ROOT_TO_CONDOR")?,
    })
}

fn tokens(config: &Config) -> Result<Tokens, ConfigError> {
    const EXCLUDE: &str = "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP";
    let excluded_names = config.string(EXCLUDE)?.map(|pattern| Regex::new(&pattern)).transpose();
    let token_directory = match path(config, "SEC_TOKEN_DIRECTORY")? {
        None if getuid().is_root() => path(config, "SEC_TOKEN_SYSTEM_DIRECTORY")?,
        None => users_file("tokens.d"),
        directory => directory,
    };
    Ok(Tokens {
        trust_domain: config.list("TRUST_DOMAIN")?.into_iter().next().unwrap_or_default(),
        token_directory,
        key_directory: path(config, "SEC_PASSWORD_DIRECTORY")?,
        pool_key_file: path(config, "SEC_TOKEN_POOL_SIGNING_KEY_FILE")?,
        pool_key_is_password: config.boolean("SEC_TOKEN_POOL_SIGNING_KEY_IS_PASSWORD")?,
        password_file: path(config, "SEC_PASSWORD_FILE")?,
        excluded_names: excluded_names.map_err(|error| config.invalid(EXCLUDE, error))?,
        max_age: Some(config.integer("SEC_TOKEN_MAX_AGE", ..)?).filter(|age| *age > 0),
        revocation: config.expression("SEC_TOKEN_REVOCATION_EXPR")?.or(config.expression("SEC_TOKEN_BLACKLIST_EXPR")?),
    })
}

fn ssl(config: &Config) -> Result<Ssl, ConfigError> {
    let own_known_hosts = users_file("known_hosts").filter(|file| config.role() == Role::Tool && file.exists());
    Ok(Ssl {
        client: certificates(config, "CLIENT")?,
        server: certificates(config, "SERVER")?,
        require_client_certificate: config.boolean("AUTH_SSL_REQUIRE_CLIENT_CERTIFICATE")?,
        require_client_mapping: config.boolean("AUTH_SSL_REQUIRE_CLIENT_MAPPING")?,
        skip_host_check: config.boolean("SSL_SKIP_HOST_CHECK")?,
        known_hosts: path(config, "SEC_KNOWN_HOSTS")?.or(own_known_hosts).or(path(config, "SEC_SYSTEM_KNOWN_HOSTS")?),
        trust_on_first_use: config.boolean("BOOTSTRAP_SSL_SERVER_TRUST")?,
    })
}

fn certificates(config: &Config, side: &str) -> Result<Certificates, ConfigError> {
    let knob = |name| format!("AUTH_SSL_{side}_{name}");
    Ok(Certificates {
        own: paths(config, &knob("CERTFILE"))?.into_iter().zip(paths(config, &knob("KEYFILE"))?).collect(),
        authority_files: paths(config, &knob("CAFILE"))?,
        authority_directory: path(config, &knob("CADIR"))?,
        system_authorities: config.boolean(&knob("USE_DEFAULT_CAS"))?,
    })
}

fn kerberos(config: &Config) -> Result<Kerberos, ConfigError> {
    Ok(Kerberos {
        keytab: config.string("KERBEROS_SERVER_KEYTAB")?,
        principal: config.string("KERBEROS_SERVER_PRINCIPAL")?,
        service: config.text("KERBEROS_SERVER_SERVICE")?,
        user: config.text("KERBEROS_SERVER_USER")?,
        realms: realms(config)?,
    })
}

/// Reads the lines `REALM = domain`.
fn realms(config: &Config) -> Result<Option<HashMap<String, String>>, ConfigError> {
    const KNOB: &str = "KERBEROS_MAP_FILE";
    let Some(path) = path(config, KNOB)? else { return Ok(None) };
    let bytes = match sys::as_root(|| std::fs::read(path)) {
        Err(cause) if is_only_the_daemons(config, KNOB, &cause) => return Ok(None),
        read => read.map_err(|error| config.invalid(KNOB, error))?,
    };
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let lines = text.lines().map(str::trim).zip(1..);
    let pairs = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(|(line, number)| {
        let pair = line.split_once(['=', ' ', '\t']);
        let pair = pair.map(|(realm, domain)| (realm.into(), domain.trim_start_matches(['=', ' ', '\t']).into()));
        pair.ok_or_else(|| config.invalid(KNOB, format!("line {number}: expected REALM = domain")))
    });
    pairs.collect::<Result<_, _>>().map(Some)
}
