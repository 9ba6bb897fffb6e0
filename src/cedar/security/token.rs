//! IDTOKENS: JSON web tokens signed with one of the pool's keys.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use classad::{Ad, At};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Map, Value, json};
use sha2::Sha256;

use super::credentials::{Secret, read_tokens};
use super::keys::{derive, random};
use super::{Level, Tokens};
use crate::error::printable;
use sys::time::unix_time;

const MINTED_LIFETIME: i64 = 60;

/// What a token says of its holder.
#[derive(Debug)]
pub struct Claims {
    key_name: String,
    payload: Map<String, Value>,
}

impl Claims {
    /// Reads `header.payload`.
    fn parse(text: &str) -> Option<Self> {
        let object = |part| serde_json::from_slice::<Map<_, _>>(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
        let (header, payload) = text.split_once('.')?;
        Some(Self { key_name: object(header)?.get("kid")?.as_str()?.into(), payload: object(payload)? })
    }

    pub fn text(&self, claim: &str) -> Option<&str> {
        self.payload.get(claim)?.as_str()
    }

    /// A time that is not a number counts as long ago.
    fn time(&self, claim: &str) -> Option<i64> {
        self.payload.get(claim).map(|time| time.as_f64().unwrap_or_default() as i64)
    }

    fn is_expired(&self) -> bool {
        self.time("exp").is_some_and(|end| end < unix_time())
    }

    /// The levels that the token is limited to. As in HTCondor, a scope for other services limits nothing.
    pub fn limits(&self) -> Option<Vec<Level>> {
        let scopes = self.text("scope")?.split_whitespace().filter_map(|scope| scope.strip_prefix("condor:/"));
        let scopes: Vec<_> = scopes.collect();
        (!scopes.is_empty()).then(|| Level::ALL.into_iter().filter(|level| scopes.contains(&level.name())).collect())
    }

    /// Anything but a plain "false" from `SEC_TOKEN_REVOCATION_EXPR` revokes.
    pub fn is_revoked(&self, settings: &Tokens) -> bool {
        let Some(revocation) = &settings.revocation else { return false };
        let mut ad = Ad::new();
        for (name, value) in &self.payload {
            let value: classad::Value = match value {
                Value::Bool(value) => (*value).into(),
                Value::String(text) => text.as_str().into(),
                Value::Number(n) => n.as_i64().map_or_else(|| n.as_f64().unwrap_or_default().into(), Into::into),
                _ => continue,
            };
            ad.set(name.as_str(), value);
        }
        classad::evaluate(revocation, &ad, None, &At(unix_time())).as_bool() != Some(false)
    }

    fn check(&self, settings: &Tokens) -> Result<(), String> {
        if let Some(missing) = ["iss", "sub", "jti"].into_iter().find(|claim| self.text(claim).is_none()) {
            return Err(format!("has no '{missing}' claim"));
        }
        let age = unix_time().saturating_sub(self.time("iat").unwrap_or_default());
        match settings.max_age {
            _ if self.payload.get("cap").is_some_and(|cap| cap != false) => {
                Err("has its rights in a token database, which is not supported".into())
            }
            _ if self.is_expired() => Err("has expired".into()),
            Some(max_age) if age > max_age => Err("is older than SEC_TOKEN_MAX_AGE".into()),
            _ if self.is_revoked(settings) => Err("is revoked by SEC_TOKEN_REVOCATION_EXPR".into()),
            _ => Ok(()),
        }
    }
}

/// A token whose signature we know. The signature is the shared secret, and is never sent.
pub struct Token {
    /// `header.payload`, exactly as it was signed.
    pub text: String,
    pub signature: Secret,
    pub claims: Claims,
}

/// What a server says about the tokens that it takes.
#[derive(Default)]
pub struct Issuer {
    pub trust_domain: Option<String>,
    pub key_names: Vec<String>,
}

impl Issuer {
    fn takes(&self, claims: &Claims) -> bool {
        self.trust_domain.as_deref().is_none_or(|domain| claims.text("iss") == Some(domain))
            && (self.key_names.is_empty() || self.key_names.contains(&claims.key_name))
    }
}

pub fn jwt_key(signing_key: &[u8]) -> zeroize::Zeroizing<[u8; 32]> {
    derive(signing_key, b"htcondor", "master jwt")
}

fn sign(signing_key: &[u8], text: &str) -> Secret {
    let mac = Hmac::<Sha256>::new_from_slice(&*jwt_key(signing_key)).expect("HMAC takes a key of any length");
    Secret::new(mac.chain_update(text).finalize().into_bytes().to_vec())
}

impl Token {
    pub fn parse(line: &str) -> Option<Self> {
        let (text, signature) = line.rsplit_once('.')?;
        let signature = Secret::new(BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?);
        Some(Self { text: text.into(), signature, claims: Claims::parse(text)? })
    }

    pub fn subject(&self) -> &str {
        self.claims.text("sub").unwrap_or_default()
    }

    /// Checks what a client presents, and works out the signature that it must prove to know.
    pub fn presented(settings: &Tokens, text: &str) -> Result<Self, String> {
        let claims = Claims::parse(text).ok_or("the token is malformed")?;
        let subject = printable(claims.text("sub").unwrap_or_default());
        claims.check(settings).map_err(|fault| format!("the token for '{subject}' {fault}"))?;
        let key = settings.signing_key(&claims.key_name);
        let key = key.map_err(|cause| format!("the token for '{subject}' cannot be checked: {cause}"))?;
        Ok(Self { text: text.into(), signature: sign(&key, text), claims })
    }

    /// The first of our tokens that the server takes; failing that, a new one for `subject` if we share a key.
    pub fn choose(settings: &Tokens, issuer: &Issuer, subject: &str) -> Result<Self, String> {
        let mut passed_over = String::new();
        for path in settings.token_files() {
            let lines = read_tokens(&path).inspect_err(|cause| passed_over += &format!("; {cause}"));
            for token in lines.iter().flatten().filter_map(|line| Self::parse(line)) {
                match issuer.takes(&token.claims) {
                    true if token.claims.is_expired() => passed_over += &format!("; {} has expired", path.display()),
                    true => return Ok(token),
                    false => {}
                }
            }
        }
        let domain = issuer.trust_domain.as_deref().unwrap_or_default();
        let names = issuer.key_names.iter().filter(|_| domain == settings.trust_domain);
        let minted = names.filter_map(|name| Some((name, settings.signing_key(name).ok()?))).find_map(|(name, key)| {
            let now = unix_time();
            let id = hex::encode(random::<16>().ok()?);
            let claims = json!({"iss": domain, "sub": subject, "iat": now, "exp": now + MINTED_LIFETIME, "jti": id});
            Self::mint(name, &key, &claims)
        });
        minted.ok_or_else(|| format!("we have no token or key for trust domain '{}'{passed_over}", printable(domain)))
    }

    pub fn mint(key_name: &str, key: &[u8], claims: &Value) -> Option<Self> {
        let encode = |value: &Value| BASE64_URL_SAFE_NO_PAD.encode(value.to_string());
        let text = format!("{}.{}", encode(&json!({"alg": "HS256", "kid": key_name})), encode(claims));
        Some(Self { signature: sign(key, &text), claims: Claims::parse(&text)?, text })
    }
}
