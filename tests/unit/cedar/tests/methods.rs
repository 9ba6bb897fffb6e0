use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;
use tempfile::TempDir;

use super::security::{MapFile, Method, Token};
use super::*;

/// Settings whose keys and tokens are in a folder of their own.
struct Host {
    settings: Settings,
    folder: TempDir,
}

impl Host {
    fn new(methods: &[Method], pool_key: Option<&str>) -> Self {
        let mut settings = requiring(methods);
        let folder = TempDir::new().unwrap();
        std::fs::create_dir(folder.path().join("tokens")).unwrap();
        let tokens = &mut settings.security.tokens;
        tokens.trust_domain = "pool".into();
        tokens.token_directory = Some(folder.path().join("tokens"));
        tokens.pool_key_file = Some(folder.path().join("POOL"));
        tokens.password_file = tokens.pool_key_file.clone();
        if let Some(key) = pool_key {
            write_secret(&folder.path().join("POOL"), key);
        }
        Self { settings, folder }
    }

    /// A client that has nothing but a token from this host.
    fn issue(&self, mut claims: serde_json::Value) -> Self {
        for (name, value) in [("iss", "pool"), ("sub", "ann@Example.ORG"), ("jti", "1")] {
            claims.as_object_mut().unwrap().entry(name).or_insert(value.into());
        }
        let token = Token::mint("POOL", &self.settings.security.tokens.signing_key("POOL").unwrap(), &claims).unwrap();
        let text =
            format!("\u{feff}# ours\r\n\r\n{}.{}\r\n", token.text, BASE64_URL_SAFE_NO_PAD.encode(&token.signature));
        let holder = Self::new(&[Method::Token], None);
        write_secret(&holder.folder.path().join("tokens/one"), text);
        holder
    }

    async fn call(&self, server: &Self) -> std::result::Result<String, String> {
        introduce(self.settings.clone(), server.settings.clone()).await
    }
}

#[tokio::test]
async fn each_method_gives_its_identity() {
    for (method, identity) in [
        (Method::Fs, own_identity()),
        (Method::FsRemote, own_identity()),
        (Method::ClaimToBe, own_identity()),
        (Method::Anonymous, "CONDOR_ANONYMOUS_USER".into()),
        (Method::Password, "condor@password".into()),
        (Method::Token, "condor@password".into()),
    ] {
        let host = Host::new(&[method], Some("secret"));
        assert_eq!(host.call(&host).await, Ok(identity), "{method}");
    }
}

#[tokio::test]
async fn a_wrong_password_is_refused_and_the_next_method_tried() {
    let server = Host::new(&[Method::Password, Method::Fs], Some("secret"));
    let error = Host::new(&[Method::Password], Some("guess")).call(&server).await.unwrap_err();
    assert!(error.contains("wrong password"), "{error}");
    assert_eq!(Host::new(&[Method::Fs, Method::Password], Some("guess")).call(&server).await, Ok(own_identity()));
}

#[tokio::test]
async fn optional_authentication_may_fail() {
    let mut hosts = ["secret", "guess"].map(|key| Host::new(&[Method::Password], Some(key)));
    for policy in hosts.iter_mut().flat_map(|host| &mut host.settings.security.policies) {
        policy.authentication = Requirement::Preferred;
    }
    assert_eq!(hosts[0].call(&hosts[1]).await.unwrap(), "unauthenticated@unmapped");
}

#[tokio::test]
async fn a_token_counts_only_with_the_key_that_signed_it() {
    let ours = Host::new(&[Method::Token], Some("secret"));
    let other = Host::new(&[Method::Token], Some("other"));
    assert_eq!(ours.issue(json!({})).call(&ours).await.unwrap(), "ann@example.org");
    assert!(other.issue(json!({})).call(&ours).await.unwrap_err().contains("wrong token for 'ann@"));
    assert!(ours.issue(json!({"iss": "elsewhere"})).call(&ours).await.unwrap_err().contains("no token or key"));
    assert!(ours.issue(json!({"exp": 1})).call(&ours).await.unwrap_err().contains("has expired"));
}

#[tokio::test]
async fn a_secret_that_others_can_read_is_not_used() {
    let server = Host::new(&[Method::Token], Some("secret"));
    let holder = server.issue(json!({}));
    std::fs::set_permissions(holder.folder.path().join("tokens/one"), std::fs::Permissions::from_mode(0o640)).unwrap();
    assert!(holder.call(&server).await.unwrap_err().contains("open to group or others"));
}

#[tokio::test]
async fn a_scope_limits_a_token() {
    let server = Host::new(&[Method::Token], Some("secret"));
    let (_node, address) = serve(server.settings.clone()).await;
    for (scope, expected) in [("condor:/WRITE", [true, true, false]), ("condor:/FUTURE", [false; 3])] {
        let holder = server.issue(json!({"scope": scope}));
        let client = Client::new(holder.settings.clone());
        for (command, is_allowed) in [WRITING, READING, ADMINISTERING].into_iter().zip(expected) {
            assert_eq!(call(&client, &address, command).await.is_ok(), is_allowed, "{scope} {command}");
        }
    }
}

#[tokio::test]
async fn revoking_a_token_ends_its_sessions() {
    let mut server = Host::new(&[Method::Token], Some("secret"));
    let holders = ["1", "2"].map(|id| server.issue(json!({"jti": id})));
    let [first, second] = holders.each_ref().map(|holder| Client::new(holder.settings.clone()));
    let (node, address) = serve(server.settings.clone()).await;
    call(&first, &address, READING).await.unwrap();
    server.settings.security.tokens.revocation = Some(classad::Expr::parse(r#"jti == "1""#).unwrap());
    node.reconfigure(server.settings.clone());
    assert!(call(&first, &address, READING).await.unwrap_err().to_string().contains("refused our credential"));
    call(&second, &address, READING).await.unwrap();
}

#[tokio::test]
async fn a_claimed_name_is_mapped_and_opens_only_the_first_level() {
    let mut host = Host::new(&[Method::ClaimToBe], None);
    let path = host.folder.path().join("map");
    std::fs::write(&path, r"CLAIMTOBE ^(.*)@localdomain$ guest_\1").unwrap();
    host.settings.security.map_file = MapFile::load(&path, false, None).unwrap();
    host.settings.security.claimed_user = Some("ann".into());
    let (_node, address) = serve(host.settings.clone()).await;
    let seen = call(&Client::new(host.settings.clone()), &address, WRITING).await.unwrap();
    assert_eq!((seen.identity.as_str(), seen.is_administrator), ("guest_ann@localdomain", false));

    host.settings.security.claimed_user = Some("ann\nforged line".into());
    assert!(host.call(&host).await.is_err());
}

#[tokio::test]
async fn fs_fails_when_the_client_reached_us_under_another_address() {
    let (_node, address) = serve(requiring(&[Method::Fs])).await;
    let relay = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let relay_address = relay.local_addr().unwrap().into();
    tokio::spawn(async move {
        let mut server = tokio::net::TcpStream::connect(address.socket_addresses()[0]).await.unwrap();
        tokio::io::copy_bidirectional(&mut relay.accept().await.unwrap().0, &mut server).await
    });
    let error = call(&Client::new(Settings::default()), &relay_address, READING).await.unwrap_err().to_string();
    assert!(error.contains("FS: the server refused us"), "{error}");
}

#[tokio::test]
async fn what_is_withdrawn_during_a_handshake_is_refused_at_its_end() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let server = Host::new(&[Method::Token], Some("secret"));
    let holder = server.issue(json!({}));
    let mut revoked = server.settings.clone();
    let mut denied = server.settings.clone();
    revoked.security.tokens.revocation = Some(classad::Expr::parse(r#"jti == "1""#).unwrap());
    denied.security.access.deny(Level::Write, vec!["ann@*".parse().unwrap()]);
    for changed in [revoked, denied] {
        let (node, address) = serve(server.settings.clone()).await;
        let relay = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay_address = relay.local_addr().unwrap().into();
        let relayed = node.clone();
        tokio::spawn(async move {
            let mut server = tokio::net::TcpStream::connect(address.socket_addresses()[0]).await.unwrap();
            let mut client = relay.accept().await.unwrap().0;
            // The server's first byte shows that the handshake has begun under the old settings.
            let (mut from_server, mut to_server) = server.split();
            let mut from_client = &mut client;
            let first = tokio::select! {
                first = from_server.read_u8() => first.unwrap(),
                _ = tokio::io::copy(&mut from_client, &mut to_server) => panic!("the client hung up"),
            };
            relayed.reconfigure(changed);
            client.write_u8(first).await.unwrap();
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
        let outcome = call(&Client::new(holder.settings.clone()), &relay_address, WRITING).await;
        assert!(matches!(outcome, Err(Error::Denied(_))), "{outcome:?}");
        assert_eq!(node.session_count(), 0);
    }
}
