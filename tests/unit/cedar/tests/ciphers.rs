use super::security::{Cipher, Features, Protection};
use super::*;
use crate::security::Cipher::{Aes, Blowfish, TripleDes};
use crate::security::Requirement::{Never, Optional, Required};

fn with(ciphers: &[Cipher], encryption: Requirement, integrity: Requirement) -> Settings {
    let mut settings = crate::open_security::permissive();
    for policy in &mut settings.security.policies {
        policy.ciphers = ciphers.into();
        policy.encryption = encryption;
        policy.integrity = integrity;
    }
    settings
}

/// How a command that gets its answer was protected.
async fn protection(client: &Client, server: &Address, capability: Option<&str>) -> Result<Protection> {
    let mut connection = client.start_command(server, WRITING, Options { capability, timeout: PATIENCE }).await?;
    connection.send_int(42).await?;
    assert!(connection.receive().await?.string()?.contains('@'));
    Ok(connection.protection())
}

fn family(info: &str) -> String {
    format!("FamilySessionKey:family#[{info}]secret")
}

#[tokio::test]
async fn each_feature_is_on_if_a_side_requires_it_in_new_and_resumed_sessions() {
    for cipher in [Blowfish, TripleDes] {
        for encryption in [Required, Optional, Never] {
            for integrity in [Required, Optional, Never] {
                let (node, address) = serve(with(&[cipher], encryption, integrity)).await;
                let client = Client::new(Settings::default());
                let features = Features { encryption: encryption == Required, integrity: integrity == Required };
                for _new_then_resumed in 0..2 {
                    let seen = protection(&client, &address, None).await.unwrap();
                    assert_eq!(seen, Protection { cipher: Some(cipher), features });
                }
                assert_eq!(node.session_count(), 1);
            }
        }
    }
}

#[tokio::test]
async fn a_server_picks_aes_and_then_by_its_own_order() {
    let (_node, address) = serve(with(&[TripleDes, Blowfish, Aes], Required, Required)).await;
    for (offered, expected) in [(&[Blowfish, Aes], Aes), (&[Blowfish, TripleDes], TripleDes)] {
        let client = Client::new(with(offered, Optional, Optional));
        assert_eq!(protection(&client, &address, None).await.unwrap().cipher, Some(expected));
    }
}

#[tokio::test]
async fn with_no_cipher_in_common_what_is_required_is_refused() {
    for (ours, theirs) in [(Required, Optional), (Optional, Required)] {
        assert!(introduce(with(&[Aes], Optional, ours), with(&[Blowfish], Optional, theirs)).await.is_err());
    }
}

#[tokio::test]
async fn a_client_refuses_a_cipher_that_it_did_not_offer() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().into();
    tokio::spawn(async move {
        let mut connection = Connection::new(listener.accept().await.unwrap().0, PATIENCE).unwrap();
        connection.receive().await.unwrap();
        let key = format!("ECDHPublicKey = \"{}\"", vector("/new_session/server_ecdh_public"));
        let decision = [r#"Encryption = "YES""#, r#"CryptoMethods = "BLOWFISH""#, &key];
        connection.send(connection.message().ad_lines(decision)).await.unwrap();
    });
    let error = call(&Client::new(with(&[Aes], Optional, Optional)), &address, READING).await.unwrap_err();
    assert!(error.to_string().contains("no cipher in common"), "{error}");
}

#[tokio::test]
async fn a_capability_gives_aes_or_else_a_cipher_that_we_list() {
    for (listed, expected) in [("BLOWFISH.AES", Aes), ("BLOWFISH.3DES", TripleDes)] {
        let inherited = family(&format!(r#"Encryption="NO";Integrity="YES";CryptoMethodsList="{listed}";"#));
        let (node, address) = serve(Settings::default()).await;
        node.inherit_sessions(&inherited, None);
        let client = Node::new(with(&[TripleDes], Optional, Required));
        client.inherit_sessions(&inherited, None);
        assert_eq!(protection(&client.client(), &address, None).await.unwrap().cipher, Some(expected));
    }
}

#[tokio::test]
async fn an_inherited_session_that_is_too_weak_is_neither_offered_nor_served() {
    let inherited = family(r#"Encryption="NO";Integrity="NO";CryptoMethods="BLOWFISH";"#);
    let lax = || with(&[Aes, Blowfish], Optional, Optional);
    let identity = async |client: Settings, server: Settings| {
        let (node, address) = serve(server).await;
        node.inherit_sessions(&inherited, None);
        let client = Node::new(client);
        client.inherit_sessions(&inherited, None);
        call(&client.client(), &address, WRITING).await.map(|seen| seen.identity)
    };
    assert_eq!(identity(lax(), lax()).await.unwrap(), "condor@family");
    for strict in
        [with(&[Aes], Optional, Optional), with(&[Blowfish], Required, Optional), with(&[Blowfish], Optional, Required)]
    {
        assert_eq!(identity(strict.clone(), lax()).await.unwrap(), "unauthenticated@unmapped");
        assert!(matches!(identity(lax(), strict).await, Err(Error::Closed)));
    }
}

#[tokio::test]
async fn naming_an_old_cipher_does_not_spare_a_caller_the_key_of_an_aes_session() {
    for (integrity, is_served) in [("NO", false), ("YES", true)] {
        let features = format!(r#"Encryption="NO";Integrity="{integrity}";"#);
        let (node, address) = serve(Settings::default()).await;
        node.inherit_sessions(&family(&format!(r#"{features}CryptoMethodsList="AES.BLOWFISH";"#)), None);
        let client = Client::new(Settings::default());
        let with_secret = async |secret| {
            let capability = format!(r#"family#[{features}CryptoMethods="BLOWFISH";]{secret}"#);
            protection(&client, &address, Some(&capability)).await.is_ok()
        };
        assert_eq!((with_secret("secret").await, with_secret("wrong").await), (is_served, false));
    }
}

#[tokio::test]
async fn the_administration_capability_has_aes_unless_we_lack_it() {
    for (ours, expected) in [(&[Blowfish, Aes], Aes), (&[Blowfish, TripleDes], TripleDes)] {
        let (node, address) = serve(with(ours, Optional, Optional)).await;
        let capability = node.administration_capability();
        let tool = Client::new(with(&[TripleDes], Optional, Optional));
        let seen = protection(&tool, &address, capability.as_deref()).await.unwrap();
        assert_eq!(seen, Protection { cipher: Some(expected), features: Features::BOTH });
    }
}
