use std::time::Duration;

use serde_json::json;

use super::methods::shared_key::Credential;
use super::peer::Proof;
use super::*;
use crate::tests::{vector, vector_bytes, write_secret};

/// Settings with the known answers' key as `POOL` and as `other`.
fn keys() -> (Tokens, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    for name in ["POOL", "other"] {
        write_secret(&folder.path().join(name), vector_bytes("/signing_key/file"));
    }
    let pool = Some(folder.path().join("POOL"));
    let key_directory = Some(folder.path().into());
    (Tokens { key_directory, pool_key_file: pool.clone(), password_file: pool, ..Tokens::default() }, folder)
}

#[test]
fn a_claim_id_gives_the_known_session() {
    let session = Session::from_capability(&vector("/claim_id/text"), &Settings::default()).unwrap();
    assert_eq!(session.id, vector("/claim_id/sid"));
    assert_eq!(*session.keys[0].bytes, vector_bytes("/claim_id/session_key"));
    for without_session in ["<a:1>#1#2#secret", "id#[CryptoMethods=\"RC4\";]secret", "id#[]", ""] {
        assert!(Session::from_capability(without_session, &Settings::default()).is_none(), "{without_session}");
    }
}

#[test]
fn the_key_exchange_gives_the_known_key() {
    let exchange = KeyExchange(p256::SecretKey::from_slice(&vector_bytes("/new_session/client_ecdh_private")).unwrap());
    assert_eq!(exchange.public_key(), vector("/new_session/client_ecdh_public"));
    let key = exchange.finish(&vector("/new_session/server_ecdh_public"), Cipher::Aes, Features::BOTH).unwrap();
    assert_eq!(*key.bytes, vector_bytes("/new_session/session_key"));
    assert!(KeyExchange::new().unwrap().finish("AA==", Cipher::Aes, Features::BOTH).is_err());
}

#[test]
fn signing_keys_give_the_known_jwt_keys() {
    let (tokens, _folder) = keys();
    assert_eq!(tokens.signing_key_names(), ["POOL", "other"]);
    assert_eq!(*tokens.signing_key("other").unwrap(), vector("/signing_key/unscrambled_text").into_bytes());
    for (name, known) in [("POOL", "jwt_key_if_named_POOL"), ("other", "jwt_key_under_any_other_name")] {
        let key = token::jwt_key(&tokens.signing_key(name).unwrap());
        assert_eq!(key.to_vec(), vector_bytes(&format!("/signing_key/{known}")));
    }
    assert!(tokens.signing_key("./other").is_err());
}

#[test]
fn tokens_and_passwords_give_the_known_proofs() {
    let (tokens, _folder) = keys();
    let held = Token::parse(&vector("/idtokens/token")).unwrap();
    let presented = Token::presented(&tokens, &held.text).unwrap();
    let rising: Vec<u8> = (0..=255).collect();
    let falling: Vec<u8> = (0..=255).rev().collect();
    for (name, credential) in [
        ("idtokens", Credential::from_token(held)),
        ("idtokens", Credential::from_token(presented)),
        ("password", Credential::from_password(&tokens, vector("/password/A")).unwrap()),
    ] {
        let known = |field| vector_bytes(&format!("/{name}/{field}"));
        assert_eq!(*credential.key, known("ka"));
        assert_eq!(
            credential.server_proof(&vector(&format!("/{name}/B")), &rising, &falling),
            known("mac_in_message_2")
        );
        assert_eq!(credential.client_proof(&falling), known("mac_in_message_3"));
    }
}

#[test]
fn a_refused_token_is_told_why() {
    let (mut tokens, _folder) = keys();
    tokens.max_age = Some(1000);
    tokens.revocation = Some(classad::Expr::parse(r#"jti == "bad" || (jti == "odd" && nothing)"#).unwrap());
    for (key, claim, value, cause) in [
        ("POOL", "exp", json!(1), "has expired"),
        ("POOL", "exp", json!("never"), "has expired"),
        ("POOL", "cap", json!(true), "token database"),
        ("POOL", "iat", json!(1), "SEC_TOKEN_MAX_AGE"),
        ("POOL", "jti", json!("bad"), "is revoked"),
        ("POOL", "jti", json!("odd"), "is revoked"),
        ("POOL", "jti", json!(null), "no 'jti' claim"),
        ("../POOL", "jti", json!("1"), "no signing key named"),
    ] {
        let mut claims = json!({"iss": "pool", "sub": "ann", "jti": "1", "iat": sys::time::unix_time()});
        claims[claim] = value;
        let refusal = Token::presented(&tokens, &Token::mint(key, b"key", &claims).unwrap().text).err().unwrap();
        assert!(refusal.contains(cause), "{claims}: {refusal}");
    }
}

#[test]
fn wishes_are_reconciled_by_htcondors_table() {
    use Requirement::*;
    let table =
        [Required, Preferred, Optional, Never].map(|a| [Required, Preferred, Optional, Never].map(|b| a.reconcile(b)));
    let yes = Some(true);
    let no = Some(false);
    assert_eq!(table, [[yes, yes, yes, None], [yes, yes, yes, no], [yes, yes, no, no], [None, no, no, no]]);
}

async fn holds(access: &Access, level: Level, identity: &str, ip: &str) -> bool {
    access.check(level, &Peer::new(identity, Proof::Method(Method::Fs)), ip.parse().unwrap()).await.is_ok()
}

#[tokio::test]
async fn entries_match_users_hosts_and_networks() {
    for (entry, identity, ip, expected) in [
        ("*", "a@b", "::1", true),
        ("Ann@*", "ann@b", "10.1.2.3", true),
        ("*@b", "ann@bb", "10.1.2.3", false),
        ("a*@b*", "ann@bb", "10.1.2.3", true),
        ("10.1.*", "a@b", "10.1.2.3", true),
        ("10.1.*", "a@b", "10.10.2.3", false),
        ("10.1.0.0/16", "a@b", "10.1.2.3", true),
        ("10.1.0.0/255.255.255.0", "a@b", "10.1.2.3", false),
        ("a@b/10.1.0.0/16", "a@b", "10.1.2.3", true),
        ("a@b/10.1.0.0/16", "c@b", "10.1.2.3", false),
        ("*/10.1.2.3", "a@b", "10.1.2.4", false),
        ("10.1.2.3:9618?sock=collector", "a@b", "10.1.2.3", true),
        ("2001:db8::/32", "a@b", "2001:db8::7", true),
        ("2001:db8:*", "a@b", "2001:db9::7", false),
        ("[2001:db8::7]", "a@b", "2001:db8::7", true),
        ("localhost", "a@b", "127.0.0.1", true),
        ("*/LOCAL*", "a@b", "127.0.0.1", true),
        ("*.example.org", "a@b", "127.0.0.1", false),
    ] {
        let mut access = Access::default();
        access.allow(Level::Write, vec![entry.parse().unwrap()]);
        assert_eq!(holds(&access, Level::Write, identity, ip).await, expected, "{entry}: {identity} at {ip}");
    }
}

#[tokio::test]
async fn higher_levels_imply_lower_ones_unless_denied() {
    let mut access = Access::default();
    access.allow(Level::Daemon, vec!["*@pool".parse().unwrap()]);
    access.deny(Level::Write, vec!["eve@pool".parse().unwrap()]);
    let levels = [Level::Daemon, Level::Write, Level::Read, Level::Negotiator, Level::Administrator, Level::Allow];
    for (identity, expected) in [("ann@pool", [1, 1, 1, 0, 0, 1]), ("eve@pool", [1, 0, 0, 0, 0, 1])] {
        for (level, expected) in levels.into_iter().zip(expected) {
            assert_eq!(holds(&access, level, identity, "10.0.0.1").await, expected == 1, "{identity} {level}");
        }
    }
}

fn map(text: &str, literal_patterns: bool) -> Result<MapFile, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("map.d")).unwrap();
    std::fs::write(folder.path().join("map.d/one"), "FS included yes").unwrap();
    std::fs::write(folder.path().join("map"), text).unwrap();
    MapFile::load(&folder.path().join("map"), literal_patterns, None).map_err(|error| error.to_string())
}

#[test]
fn the_first_matching_line_of_a_map_file_counts() {
    let text = "\u{feff}ssl \"^/O=A B/CN=(\\w+)$\" \\1@a\r\n\r\n# old\r\nGSI ( x\r\nSSL .* guest\r\n@include map.d\r\n";
    let regular = map(text, false).unwrap();
    assert_eq!(regular.identity(Method::Ssl, "/O=A B/CN=ann").unwrap(), "ann@a");
    assert_eq!(regular.identity(Method::Ssl, "/CN=ann").unwrap(), "guest");
    assert_eq!(regular.identity(Method::Fs, "included").unwrap(), "yes");
    assert_eq!(regular.identity(Method::Fs, "ann"), None);

    let literal = map("SSL \"/CN=a.n\" exact\nSSL /^\\/cn=(.*)/i \\1", true).unwrap();
    assert_eq!(literal.identity(Method::Ssl, "/CN=a.n").unwrap(), "exact");
    assert_eq!(literal.identity(Method::Ssl, "/CN=ann").unwrap(), "ann");
}

#[test]
fn a_map_file_takes_a_method_by_any_name_and_patterns_as_a_user_map_does() {
    let map = map("TOKEN /^(.+),/U \\1\nidtokens /^b/ second\n\"IDTOKEN\" ann \\0@a", true).unwrap();
    let identities = ["b,c,d", "bob", "ann"].map(|name| map.identity(Method::Token, name).unwrap());
    assert_eq!(identities, ["b", "second", "ann@a"]);
}

#[test]
fn a_bad_map_file_names_the_line() {
    for (text, cause) in [("\nSSL ( x", "line 2: "), ("SSL x", "line 1: expected"), ("@include map", "without end")] {
        assert!(map(text, false).unwrap_err().contains(cause), "{text}");
    }
}

fn session(id: &str, identity: &str) -> Session {
    Session::lasting(id.into(), Vec::new(), Peer::new(identity, Proof::None))
}

#[test]
fn a_session_ends_with_its_duration_or_its_lease() {
    let long = Duration::from_secs(9999);
    let none = Duration::ZERO;
    let least = Duration::from_nanos(1);
    let mut sessions = Sessions::default();
    for (id, duration, lease) in
        [("live", long, long), ("no lease", long, none), ("old", none, long), ("idle", long, least)]
    {
        sessions.serve(session(id, "a@b").expiring(duration, Policy::lease(lease)));
    }
    std::thread::sleep(least);
    assert_eq!(["live", "no lease", "old", "idle"].map(|id| sessions.resume(id).is_some()), [true, true, false, false]);
}

#[test]
fn strangers_cannot_crowd_out_other_sessions() {
    let mut sessions = Sessions::default();
    sessions.inherit("FamilySessionKey:family#[]secret", None, &Settings::default());
    sessions.serve(session("known", "ann@pool"));
    for number in 0..session::MAX_SERVED + 10 {
        sessions.serve(session(&number.to_string(), "unauthenticated@unmapped"));
    }
    assert!(sessions.len() <= session::MAX_SERVED);
    assert!(sessions.resume("family").is_some() && sessions.resume("known").is_some());
}

#[test]
fn a_full_table_costs_the_identity_with_the_most_sessions_and_takes_no_stranger() {
    let mut sessions = Sessions::default();
    sessions.serve(session("known", "ann@pool"));
    for number in 1..session::MAX_SERVED {
        sessions.serve(session(&number.to_string(), "eve@pool"));
    }
    sessions.serve(session("stranger", "unauthenticated@unmapped"));
    assert!(sessions.len() == session::MAX_SERVED && sessions.resume("stranger").is_none());
    sessions.serve(session("newest", "eve@pool"));
    assert!(sessions.len() < session::MAX_SERVED);
    assert!(sessions.resume("known").is_some() && sessions.resume("newest").is_some());
}
