//! What configuration says about security. It names the files that hold secrets, and holds none itself.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use classad::Expr;
use pcre2::bytes::Regex;

use super::{Access, Level, MapFile, Policy};

/// Policies, credentials and who may do what.
#[derive(Clone, Debug)]
pub struct Settings {
    /// One for each of [`Level::ALL`].
    pub policies: [Policy; Level::ALL.len()],
    /// The `ALLOW_*` and `DENY_*` lists.
    pub access: Access,
    /// `CERTIFICATE_MAPFILE`.
    pub map_file: MapFile,
    /// `UID_DOMAIN`.
    pub uid_domain: String,
    /// `SEC_USE_FAMILY_SESSION`.
    pub use_family_session: bool,
    /// `SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION`.
    pub use_capabilities: bool,
    /// `SEC_ENABLE_REMOTE_ADMINISTRATION`.
    pub remote_administration: bool,
    /// `FIPS`: the keys of capabilities are made without MD5.
    pub fips: bool,
    /// `SEC_TCP_SESSION_DEADLINE`: how long a caller has for its whole handshake.
    pub handshake_deadline: Duration,
    /// `SEC_CLAIMTOBE_USER`.
    pub claimed_user: Option<String>,
    /// `SEC_CLAIMTOBE_INCLUDE_DOMAIN`.
    pub claim_includes_domain: bool,
    /// For FS and FS_REMOTE.
    pub file_system: FileSystem,
    /// For IDTOKENS and PASSWORD.
    pub tokens: Tokens,
    /// For SSL.
    pub ssl: Ssl,
    /// For KERBEROS.
    pub kerberos: Kerberos,
}

impl Settings {
    /// The policy for commands at a level; that of [`Level::Client`] is for the commands that we send.
    pub fn policy(&self, level: Level) -> &Policy {
        &self.policies[level as usize]
    }

    /// The same, to be changed.
    pub fn policy_mut(&mut self, level: Level) -> &mut Policy {
        &mut self.policies[level as usize]
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policies: Default::default(),
            access: Access::default(),
            map_file: MapFile::default(),
            uid_domain: "localdomain".into(),
            use_family_session: true,
            use_capabilities: true,
            remote_administration: true,
            fips: false,
            handshake_deadline: Duration::from_secs(120),
            claimed_user: None,
            claim_includes_domain: true,
            file_system: FileSystem {
                local_directory: "/tmp".into(),
                remote_directory: "/tmp".into(),
                channel_binding: true,
                root_is_condor: true,
            },
            tokens: Tokens::default(),
            ssl: Ssl::default(),
            kerberos: Kerberos::default(),
        }
    }
}

/// Where a client proves its account by making a folder.
#[derive(Clone, Debug)]
pub struct FileSystem {
    /// `FS_LOCAL_DIR`.
    pub local_directory: PathBuf,
    /// `FS_REMOTE_DIR`.
    pub remote_directory: PathBuf,
    /// `SEC_FS_ENFORCE_CHANNEL_BINDING`.
    pub channel_binding: bool,
    /// `FS_ROOT_TO_CONDOR`: root is known by the account that we work as.
    pub root_is_condor: bool,
}

/// Where tokens and signing keys are, and which tokens count.
#[derive(Clone, Debug, Default)]
pub struct Tokens {
    /// `TRUST_DOMAIN`.
    pub trust_domain: String,
    /// The folder of our own tokens.
    pub token_directory: Option<PathBuf>,
    /// `SEC_PASSWORD_DIRECTORY`.
    pub key_directory: Option<PathBuf>,
    /// `SEC_TOKEN_POOL_SIGNING_KEY_FILE`.
    pub pool_key_file: Option<PathBuf>,
    /// `SEC_TOKEN_POOL_SIGNING_KEY_IS_PASSWORD`.
    pub pool_key_is_password: bool,
    /// `SEC_PASSWORD_FILE`.
    pub password_file: Option<PathBuf>,
    /// `LOCAL_CONFIG_DIR_EXCLUDE_REGEXP`: the names in those folders that are passed over.
    pub excluded_names: Option<Regex>,
    /// `SEC_TOKEN_MAX_AGE`, in seconds.
    pub max_age: Option<i64>,
    /// `SEC_TOKEN_REVOCATION_EXPR`.
    pub revocation: Option<Expr>,
}

/// The `AUTH_SSL_*` knobs.
#[derive(Clone, Debug, Default)]
pub struct Ssl {
    /// `AUTH_SSL_CLIENT_*`.
    pub client: Certificates,
    /// `AUTH_SSL_SERVER_*`.
    pub server: Certificates,
    /// `AUTH_SSL_REQUIRE_CLIENT_CERTIFICATE`.
    pub require_client_certificate: bool,
    /// `AUTH_SSL_REQUIRE_CLIENT_MAPPING`.
    pub require_client_mapping: bool,
    /// `SSL_SKIP_HOST_CHECK`.
    pub skip_host_check: bool,
    /// `SEC_SYSTEM_KNOWN_HOSTS`.
    pub known_hosts: Option<PathBuf>,
    /// `BOOTSTRAP_SSL_SERVER_TRUST`: believe, and record, the first certificate seen for a host.
    pub trust_on_first_use: bool,
}

/// What one side of SSL shows, and whom it believes.
#[derive(Clone, Debug, Default)]
pub struct Certificates {
    /// `CERTFILE` and `KEYFILE`, in pairs. The first that can be read is used.
    pub own: Vec<(PathBuf, PathBuf)>,
    /// `CAFILE`. The last that can be read is used.
    pub authority_files: Vec<PathBuf>,
    /// `CADIR`.
    pub authority_directory: Option<PathBuf>,
    /// `USE_DEFAULT_CAS`.
    pub system_authorities: bool,
}

/// The `KERBEROS_*` knobs.
#[derive(Clone, Debug, Default)]
pub struct Kerberos {
    /// `KERBEROS_SERVER_KEYTAB`.
    pub keytab: Option<String>,
    /// `KERBEROS_SERVER_PRINCIPAL`.
    pub principal: Option<String>,
    /// `KERBEROS_SERVER_SERVICE`.
    pub service: String,
    /// `KERBEROS_SERVER_USER`: the user that the service's principals stand for.
    pub user: String,
    /// `KERBEROS_MAP_FILE`: each realm's domain. With a map, other realms are refused.
    pub realms: Option<HashMap<String, String>>,
}
