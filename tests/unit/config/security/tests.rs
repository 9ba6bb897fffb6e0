use super::*;
use cedar::security::{Cipher, Level, Method, Requirement};

fn settings(text: &str) -> Result<Settings, String> {
    security(&Config::from_text(text).unwrap()).map_err(|error| error.to_string())
}

#[test]
fn a_level_falls_back_to_daemon_and_then_to_the_default() {
    let text = "SEC_DEFAULT_ENCRYPTION = preferred\nSEC_DAEMON_ENCRYPTION = Required\nSEC_WRITE_INTEGRITY = never\n";
    let read = settings(text).unwrap();
    assert_eq!(read.policy(Level::Read).encryption, Requirement::Preferred);
    assert_eq!(read.policy(Level::AdvertiseSchedd).encryption, Requirement::Required);
    assert_eq!(read.policy(Level::Daemon).integrity, Requirement::Optional);
    let legacy = settings(&format!("{text}LEGACY_ALLOW_SEMANTICS = true")).unwrap();
    assert_eq!(legacy.policy(Level::AdvertiseSchedd).integrity, Requirement::Never);
}

#[test]
fn the_recommended_template_requires_all_but_authentication_for_reading() {
    let read = settings("use security:recommended").unwrap();
    assert_eq!(read.policy(Level::Write).authentication, Requirement::Required);
    assert_eq!(read.policy(Level::Read).authentication, Requirement::Optional);
    assert_eq!(read.policy(Level::Read).encryption, Requirement::Required);
}

#[test]
fn old_method_names_are_understood_and_unknown_ones_skipped() {
    let read = settings("SEC_DEFAULT_AUTHENTICATION_METHODS = GSI, idtoken,SCITOKENS TOKENS, fs").unwrap();
    assert_eq!(read.policy(Level::Client).methods, [Method::Token, Method::Fs]);
    let only_unknown = settings("SEC_WRITE_AUTHENTICATION_METHODS = GSI").unwrap();
    assert_eq!(only_unknown.policy(Level::Write).methods, []);
}

#[test]
fn each_level_has_its_ciphers_and_unknown_ones_are_skipped() {
    let read = settings("SEC_DEFAULT_CRYPTO_METHODS = BLOWFISH\nSEC_READ_CRYPTO_METHODS = RC4, TripleDES aes").unwrap();
    assert_eq!(read.policy(Level::Client).ciphers, [Cipher::Blowfish]);
    assert_eq!(read.policy(Level::Read).ciphers, [Cipher::TripleDes, Cipher::Aes]);
}

#[test]
fn what_cannot_be_read_is_never_taken_for_something_laxer() {
    for (text, cause) in [
        ("SEC_DEFAULT_ENCRYPTION = always", "expected REQUIRED"),
        ("SEC_DEFAULT_CRYPTO_METHODS = RC4", "expected AES, BLOWFISH or 3DES"),
        ("DENY_WRITE = */10.0.0.0/99", "not a user, host or network"),
        ("SEC_TOKEN_REVOCATION_EXPR = sub ==", "not an expression"),
        ("KERBEROS_MAP_FILE = /no/such/file", "No such file"),
    ] {
        assert!(settings(text).unwrap_err().contains(cause), "{text}");
    }
}

#[test]
fn the_realm_map_is_read_as_people_save_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}A.ORG = a.org\r\n\r\n# old\r\nB.ORG=b.org\r\n").unwrap();
    let read = settings(&format!("KERBEROS_MAP_FILE = {}", file.path().display())).unwrap();
    let expected = [("A.ORG".into(), "a.org".into()), ("B.ORG".into(), "b.org".into())];
    assert_eq!(read.kerberos.realms, Some(expected.into()));
}
