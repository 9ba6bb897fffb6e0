//! Security settings that the negotiator cannot meet. Those that it refuses to start with are found in reading.

use std::os::unix::fs::MetadataExt;

use crate::tools::check::Severity::{Error, Warning};
use crate::tools::check::{Finding, Site};
use cedar::security::{Cipher, Level, Method, Requirement, certificate_fault, usable};

/// The levels of the commands that the negotiator sends and serves.
const LEVELS: [Level; 5] = [Level::Client, Level::Read, Level::Write, Level::Daemon, Level::Administrator];

pub fn findings(site: &Site) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for finding in LEVELS.into_iter().filter_map(|level| no_method(site, level)) {
        if findings.iter().all(|earlier| earlier.at != finding.at) {
            findings.push(finding);
        }
    }
    findings.extend(certificates(site));
    let levels = Level::ALL.into_iter().map(Level::name).chain(["DEFAULT"]);
    findings.extend(levels.filter_map(|level| old_cipher(site, &format!("SEC_{level}_CRYPTO_METHODS"))));
    findings
}

/// HTCondor's daemons use the first cipher of the list that the other side has.
fn old_cipher(site: &Site, knob: &str) -> Option<Finding> {
    if !site.config.is_set(knob) {
        return None;
    }
    let first = site.config.list(knob).ok()?.iter().find_map(|name| Cipher::parse(name))?;
    (first != Cipher::Aes).then(|| Finding {
        severity: Warning,
        rule: "old-cipher",
        at: site.at(knob),
        problem: format!("{knob} starts with {first}, not with AES."),
        consequence: format!(
            "The pool's connections use {first} and MD5, which are weak, and much slower. Every HTCondor since 9.0 has AES."
        ),
        remedy: format!("Add this line on each host, in any order, and restart HTCondor there: {knob} = AES, $({knob})"),
    })
}

/// OpenSSL takes more kinds of key and certificate than our TLS library does.
fn certificates(site: &Site) -> Vec<Finding> {
    let security = &site.settings.cedar.security;
    let uses_ssl = LEVELS.iter().any(|level| security.policy(*level).methods.contains(&Method::Ssl));
    let finding = |(knob, files)| {
        Some(Finding {
            severity: Warning,
            rule: "unusable-certificate",
            at: site.at(knob),
            problem: format!("The certificate and key of {knob} cannot be used: {}.", certificate_fault(files)?),
            consequence: "SSL authentication fails.".into(),
            remedy:
                "Use a certificate of X.509 version 3, for a key of RSA (2048 to 4096 bits), P-256, P-384 or Ed25519."
                    .into(),
        })
    };
    let sides =
        [("AUTH_SSL_CLIENT_CERTFILE", &security.ssl.client), ("AUTH_SSL_SERVER_CERTFILE", &security.ssl.server)];
    sides.into_iter().filter(|_| uses_ssl && site.is_this_host).filter_map(finding).collect()
}

fn no_method(site: &Site, level: Level) -> Option<Finding> {
    let security = &site.settings.cedar.security;
    let policy = security.policy(level);
    if policy.authentication != Requirement::Required {
        return None;
    }
    let has_password = security.tokens.password_file.as_ref().is_some_and(|file| file.is_file());
    let can_work = || usable(security, level).iter().any(|method| *method != Method::Password || has_password);
    let (cause, remedy) = if policy.methods.is_empty() {
        ("has none of its methods", "Add IDTOKENS, FS or SSL to the list, on every host of the pool.")
    } else if sees_the_daemons_credentials(site) && !can_work() {
        ("has credentials for none of its methods", "Install the signing key, token, password or certificate.")
    } else {
        return None;
    };
    let own = format!("SEC_{level}_AUTHENTICATION_METHODS");
    let knob = if site.config.is_set(&own) { &own } else { "SEC_DEFAULT_AUTHENTICATION_METHODS" };
    Some(Finding {
        severity: Error,
        rule: "no-method",
        at: site.at(knob),
        problem: format!("Authentication is required, but the negotiator {cause} in {knob}."),
        consequence: match level {
            Level::Client => "It reaches no collector, unless one condor_master starts them both.".into(),
            _ => format!("It refuses every {level} command that needs a new session."),
        },
        remedy: remedy.into(),
    })
}

/// Keys and tokens can be read only by the account that starts the daemon: root, or the owner of a personal pool.
fn sees_the_daemons_credentials(site: &Site) -> bool {
    let user = nix::unistd::getuid();
    let owns_the_root_file = || Some(std::fs::metadata(site.config.root_source()?).ok()?.uid() == user.as_raw());
    site.is_this_host && owns_the_root_file() == Some(true)
}
