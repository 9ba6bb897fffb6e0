//! Our own certificate, and which of others' we believe.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, RootCertStore, SignatureScheme};

use super::Method;
use super::x509::{common_names, is_authority, is_in_date, subject};
use crate::error::printable;
use crate::security::{Certificates, MapFile, Settings, Ssl};
use sys::as_root;

type Certificate = CertificateDer<'static>;
type Verdict<T> = Result<T, rustls::Error>;

#[allow(deprecated, reason = "it lacks post-quantum key exchange, but no secret of ours rests on the TLS key")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    provider().signature_verification_algorithms
}

fn read_certificates(path: &Path) -> Option<Vec<Certificate>> {
    CertificateDer::pem_file_iter(path).ok()?.collect::<Result<_, _>>().ok()
}

/// The first chain and key that can be read.
pub fn own_certificate(files: &Certificates) -> Result<(Vec<Certificate>, PrivateKeyDer<'static>), String> {
    let read = |chain: &Path, key: &Path| Some((read_certificates(chain)?, PrivateKeyDer::from_pem_file(key).ok()?));
    let found = as_root(|| files.own.iter().find_map(|(chain, key)| read(chain, key)));
    found.ok_or_else(|| "no certificate and key of ours can be read".into())
}

/// Why the certificate and key that can be read cannot be used, if that is so.
pub fn certificate_fault(files: &Certificates) -> Option<String> {
    let (chain, key) = own_certificate(files).ok()?;
    rustls::sign::CertifiedKey::from_der(chain, key, &provider()).err().map(explain)
}

fn authorities(files: &Certificates) -> Vec<Certificate> {
    as_root(|| {
        let mut found = files.authority_files.iter().rev().find_map(|path| read_certificates(path)).unwrap_or_default();
        let entries = files.authority_directory.iter().flat_map(std::fs::read_dir).flatten().flatten();
        let hashed = entries.map(|entry| entry.path()).filter(|path| is_named_by_hash(path));
        found.extend(hashed.filter_map(|path| read_certificates(&path)).flatten());
        if files.system_authorities {
            found.extend(rustls_native_certs::load_native_certs().certs);
        }
        found
    })
}

/// OpenSSL looks only at names such as `1a2b3c4d.0`, so sites retire an authority by removing that link.
fn is_named_by_hash(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
    name.is_some_and(|(hash, number)| hex::decode_to_slice(hash, &mut [0; 4]).is_ok() && number.parse::<u32>().is_ok())
}

/// What the first line about a host in the known hosts file says.
enum KnownHost {
    Unknown,
    /// Only an authority can vouch for it: its line starts with `!`, or holds no certificate.
    Refused,
    /// Its own certificate, or its authority's.
    Trusted(Certificate),
}

fn known_host(path: &Path, host: &str) -> KnownHost {
    let text = as_root(|| std::fs::read(path)).unwrap_or_default();
    for line in encoding_rs::UTF_8.decode(&text).0.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "SSL", data] if name.eq_ignore_ascii_case(host) => {
                return BASE64_STANDARD.decode(data).map_or(KnownHost::Refused, |der| KnownHost::Trusted(der.into()));
            }
            [name, ..] if name.trim_start_matches('!').eq_ignore_ascii_case(host) => return KnownHost::Refused,
            _ => {}
        }
    }
    KnownHost::Unknown
}

fn remember_host(path: &Path, host: &str, entry: &str) -> Result<(), String> {
    if host.contains(char::is_whitespace) || host.starts_with(['!', '#']) {
        return Err(format!("'{}' is not a host's name", printable(host)));
    }
    let append = || {
        let has_open_line = std::fs::read(path).is_ok_and(|text| text.last().is_some_and(|last| *last != b'\n'));
        let start = if has_open_line { "\n" } else { "" };
        let line = format!("{start}{host} SSL {entry}\n");
        std::fs::OpenOptions::new().append(true).create(true).open(path)?.write_all(line.as_bytes())
    };
    as_root(append).map_err(|error| format!("cannot add {host} to {}: {error}", path.display()))
}

/// Judges a server's certificate. The authorities are read only if there is one to judge.
#[derive(Debug)]
pub struct ServerVerifier {
    ssl: Ssl,
    /// The name that the certificate must be for.
    host: String,
}

impl ServerVerifier {
    pub fn new(settings: &Settings, host: &str) -> Self {
        Self { ssl: settings.ssl.clone(), host: host.into() }
    }

    fn check_server(&self, leaf: &CertificateDer, chain: &[CertificateDer], now: UnixTime) -> Result<(), String> {
        let parsed = ParsedCertificate::try_from(leaf).map_err(explain)?;
        let verify = |trusted: &[Certificate]| {
            check_chain(leaf, trusted, now, |roots| {
                rustls::client::verify_server_cert_signed_by_trust_anchor(&parsed, &roots, chain, now, algorithms().all)
            })
        };
        let Err(cause) = verify(&authorities(&self.ssl.client)) else {
            self.check_name(leaf, &parsed)?;
            return self.note_vouched_for();
        };
        let Some(path) = &self.ssl.known_hosts else { return Err(cause) };
        match known_host(path, &self.host) {
            // The line itself ties this very certificate to the name.
            KnownHost::Trusted(known) if known == *leaf => verify(&[known]),
            KnownHost::Trusted(known) => {
                verify(&[known]).map_err(|cause| format!("{cause}, and {} has another", path.display()))?;
                self.check_name(leaf, &parsed)
            }
            KnownHost::Unknown if self.ssl.trust_on_first_use => {
                let top = chain.last().unwrap_or(leaf).clone().into_owned();
                verify(std::slice::from_ref(&top)).and(self.check_name(leaf, &parsed))?;
                tracing::warn!("SSL: trusting {} on first use, and recording that in {}", self.host, path.display());
                remember_host(path, &self.host, &BASE64_STANDARD.encode(top))
            }
            KnownHost::Unknown | KnownHost::Refused => Err(cause),
        }
    }

    /// A host that an authority has vouched for must never count as seen for the first time.
    fn note_vouched_for(&self) -> Result<(), String> {
        match self.ssl.known_hosts.as_ref().filter(|_| self.ssl.trust_on_first_use) {
            Some(path) if matches!(known_host(path, &self.host), KnownHost::Unknown) => {
                remember_host(path, &self.host, "@trusted")
            }
            _ => Ok(()),
        }
    }

    fn check_name(&self, leaf: &CertificateDer, parsed: &ParsedCertificate) -> Result<(), String> {
        let name = ServerName::try_from(self.host.as_str());
        let is_named = self.ssl.skip_host_check
            || name.is_ok_and(|name| rustls::client::verify_server_name(parsed, &name).is_ok())
            || common_names(leaf).iter().any(|name| name.eq_ignore_ascii_case(&self.host));
        if is_named { Ok(()) } else { Err(format!("it is not for the host {}", self.host)) }
    }
}

/// Judges a client's certificate, likewise.
#[derive(Debug)]
pub struct ClientVerifier {
    ssl: Ssl,
    map_file: MapFile,
}

impl ClientVerifier {
    pub fn new(settings: &Settings) -> Self {
        Self { ssl: settings.ssl.clone(), map_file: settings.map_file.clone() }
    }

    fn check_client(&self, leaf: &CertificateDer, chain: &[CertificateDer], now: UnixTime) -> Result<(), String> {
        check_chain(leaf, &authorities(&self.ssl.server), now, |roots| {
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build();
            verifier.map_err(|_| CertificateError::UnknownIssuer)?.verify_client_cert(leaf, chain, now).map(drop)
        })?;
        if self.ssl.require_client_mapping && self.map_file.identity(Method::Ssl, &subject(leaf)?).is_none() {
            return Err("AUTH_SSL_REQUIRE_CLIENT_MAPPING is set, and the map file has no line for it".into());
        }
        Ok(())
    }
}

/// A certificate that is itself among the trusted needs no issuer, but must still be in date.
fn check_chain(
    leaf: &CertificateDer,
    trusted: &[Certificate],
    now: UnixTime,
    verify: impl FnOnce(RootCertStore) -> Verdict<()>,
) -> Result<(), String> {
    let mut roots = RootCertStore::empty();
    // The library would let any root vouch for others, and for ever.
    roots.add_parsable_certificates(trusted.iter().filter(|it| is_authority(it) && is_in_date(it, now)).cloned());
    match verify(roots) {
        Err(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::Other(_)))
            if trusted.iter().any(|known| known == leaf) && is_in_date(leaf, now) =>
        {
            Ok(())
        }
        outcome => outcome.map_err(explain),
    }
}

fn explain(error: rustls::Error) -> String {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => "no trusted authority issued it".into(),
        rustls::Error::InvalidCertificate(CertificateError::Other(cause)) => match cause.to_string().as_str() {
            "CaUsedAsEndEntity" => "it is an authority's own, and not a trusted one's".into(),
            "UnsupportedCertVersion" => "it is not of X.509 version 3".into(),
            other => other.into(),
        },
        other => other.to_string(),
    }
}

fn untrusted(leaf: &CertificateDer, cause: &str) -> rustls::Error {
    let subject = printable(&subject(leaf).unwrap_or_default());
    rustls::Error::General(format!("untrusted certificate '{subject}': {cause}"))
}

/// The methods that both verifier traits have, and that leave everything to the library.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Verdict<HandshakeSignatureValid> {
            verify_tls12_signature(message, certificate, signature, &algorithms())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Verdict<HandshakeSignatureValid> {
            verify_tls13_signature(message, certificate, signature, &algorithms())
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            algorithms().supported_schemes()
        }
    };
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        _name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        self.check_server(leaf, chain, now).map_err(|cause| untrusted(leaf, &cause))?;
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for ClientVerifier {
    fn client_auth_mandatory(&self) -> bool {
        self.ssl.require_client_certificate
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        now: UnixTime,
    ) -> Verdict<ClientCertVerified> {
        self.check_client(leaf, chain, now).map_err(|cause| untrusted(leaf, &cause))?;
        Ok(ClientCertVerified::assertion())
    }

    signature_checks!();
}
