//! A capability, or claim id: a whole session as text, `<id>#[<info>]<secret>`.

use super::keys::session_key;
use super::{Peer, Session};

/// The session that a capability carries; `None` if it has none, or one without AES.
pub fn session(capability: &str, peer: Peer) -> Option<Session> {
    let (id, rest) = capability.rsplit_once('#')?;
    let (info, secret) = rest.strip_prefix('[')?.rsplit_once(']')?;
    let item = |name: &str| {
        let mut items = info.split(';').filter_map(|item| item.split_once('='));
        items.find(|(key, _)| key.trim().eq_ignore_ascii_case(name)).map(|(_, value)| value.trim().trim_matches('"'))
    };
    let ciphers = item("CryptoMethodsList").or_else(|| item("CryptoMethods")).unwrap_or("AES");
    let has_aes = ciphers.split(['.', ',']).any(|cipher| cipher.eq_ignore_ascii_case("AES"));
    // `SessionExpires` is by the issuer's clock, so the issuer is left to say that a session is over.
    (has_aes && !secret.is_empty()).then(|| Session::lasting(id.into(), Some(session_key(secret.as_bytes())), peer))
}
