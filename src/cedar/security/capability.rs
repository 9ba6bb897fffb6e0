//! A capability, or claim id: a whole session as text, `<id>#[<info>]<secret>`.

use md5::{Digest, Md5};
use zeroize::Zeroizing;

use super::keys::session_key;
use super::{Cipher, Features, Level, Peer, Requirement, Session, SessionKey, Settings};

/// The session that a capability carries; `None` if it has none, or one with no cipher that we know. What it leaves
/// unsaid each side takes from its own policy for `level`.
pub fn session(capability: &str, peer: Peer, settings: &Settings, level: Level) -> Option<Session> {
    let (id, rest) = capability.rsplit_once('#')?;
    let (info, secret) = rest.strip_prefix('[')?.rsplit_once(']')?;
    let item = |name: &str| {
        let mut items = info.split(';').filter_map(|item| item.split_once('='));
        items.find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim().trim_matches('"'))
    };
    let policy = settings.policy(level);
    let is_on = |name, ours| item(name).map_or(ours >= Requirement::Preferred, |word| word.starts_with(['Y', 'y']));
    let features = Features {
        encryption: is_on("Encryption", policy.encryption),
        integrity: is_on("Integrity", policy.integrity),
    };
    let ciphers = match item("CryptoMethodsList").or_else(|| item("CryptoMethods")) {
        Some(list) => list.split(['.', ',']).filter_map(Cipher::parse).collect(),
        None => policy.ciphers.clone(),
    };
    if ciphers.is_empty() || secret.is_empty() {
        return None;
    }
    let keys = ciphers.into_iter().map(|cipher| key(cipher, features, secret, settings)).collect();
    // `SessionExpires` is by the issuer's clock, so the issuer is left to say that a session is over.
    Some(Session::lasting(id.into(), keys, peer))
}

fn key(cipher: Cipher, features: Features, secret: &str, settings: &Settings) -> SessionKey {
    match cipher {
        Cipher::Aes => SessionKey::new(cipher, features, &*session_key(secret.as_bytes())),
        _ if settings.fips => SessionKey::new(cipher, features, &session_key(secret.as_bytes())[..16]),
        _ => SessionKey::new(cipher, features, &*Zeroizing::new(<[u8; 16]>::from(Md5::digest(secret)))),
    }
}
