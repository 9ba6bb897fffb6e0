use classad::Ad;

use super::security::{HandshakeAd, Method};
use super::*;

#[tokio::test]
async fn a_connection_is_encrypted_unless_the_client_refuses_everything() {
    let (_node, address) = serve(crate::open_security::permissive()).await;
    let seen = call(&Client::new(Settings::default()), &address, READING).await.unwrap();
    assert_eq!((seen.identity.as_str(), seen.is_encrypted), ("unauthenticated@unmapped", true));
    let clear = Client::new(crate::open_security::unencrypted());
    for _new_then_resumed in 0..2 {
        assert!(!call(&clear, &address, READING).await.unwrap().is_encrypted);
    }
}

#[tokio::test]
async fn each_required_feature_is_refused_to_a_client_that_never_has_it() {
    for feature in 0..3 {
        let mut settings = crate::open_security::permissive();
        let policy = settings.security.policy_mut(Level::Write);
        *[&mut policy.authentication, &mut policy.encryption, &mut policy.integrity][feature] = Requirement::Required;
        introduce(Settings::default(), settings.clone()).await.unwrap();
        assert!(introduce(crate::open_security::unencrypted(), settings).await.unwrap_err().contains("hung up"));
    }
}

#[tokio::test]
async fn a_client_refuses_a_decision_that_drops_what_it_requires() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().into();
    tokio::spawn(async move {
        let mut connection = Connection::new(listener.accept().await.unwrap().0, PATIENCE).unwrap();
        connection.receive().await.unwrap();
        let decision = ["Authentication", "Encryption", "Integrity"].map(|name| format!("{name} = \"NO\""));
        connection.send(connection.message().ad_lines(decision)).await.unwrap();
    });
    let mut settings = Settings::default();
    settings.security.policy_mut(Level::Client).encryption = Requirement::Required;
    let error = call(&Client::new(settings), &address, READING).await.unwrap_err().to_string();
    assert!(error.contains("SEC_CLIENT_ENCRYPTION is REQUIRED"), "{error}");
}

#[tokio::test]
async fn a_client_calls_only_the_servers_that_it_allows() {
    let client = allowing_only(Settings::default(), Level::Client, "192.0.2.*");
    assert!(
        introduce(client, crate::open_security::permissive()).await.unwrap_err().contains("ALLOW_CLIENT has no match")
    );
}

#[tokio::test]
async fn a_caller_gets_its_level_those_below_and_no_other() {
    let (_node, address) = serve(allowing_only(requiring(&[Method::Fs]), Level::Write, &own_identity())).await;
    let client = Client::new(Settings::default());
    assert!(!call(&client, &address, WRITING).await.unwrap().is_administrator);
    call(&client, &address, READING).await.unwrap();
    assert!(matches!(call(&client, &address, ADMINISTERING).await, Err(Error::Denied(_))));
    assert!(matches!(call(&client, &address, RESCHEDULING).await, Err(Error::Denied(_))));
    assert!(matches!(call(&client, &address, 999).await, Err(Error::Security(_))));
}

#[tokio::test]
async fn any_of_a_commands_levels_will_do() {
    let (_node, address) = serve(allowing_only(Settings::default(), Level::AdvertiseSchedd, "*")).await;
    call(&Client::new(Settings::default()), &address, RESCHEDULING).await.unwrap();
}

#[tokio::test]
async fn a_command_can_force_authentication() {
    let (_node, address) = serve(crate::open_security::permissive()).await;
    let client = Client::new(Settings::default());
    assert_eq!(call(&client, &address, WRITING).await.unwrap().identity, "unauthenticated@unmapped");
    assert_eq!(call(&client, &address, AS_SOMEBODY).await.unwrap().identity, own_identity());
}

#[tokio::test]
async fn a_second_level_needs_that_levels_policy() {
    let mut settings = requiring(&[Method::Fs]);
    let (node, address) = serve(settings.clone()).await;
    let client = Client::new(Settings::default());
    assert!(call(&client, &address, WRITING).await.unwrap().is_administrator);
    settings.security.policy_mut(Level::Administrator).methods = vec![Method::Token];
    node.reconfigure(settings);
    assert!(!call(&client, &address, WRITING).await.unwrap().is_administrator);
}

#[tokio::test]
async fn a_raw_command_is_served_only_where_nothing_is_required() {
    let mut settings = crate::open_security::permissive();
    settings.security.policy_mut(Level::Write).integrity = Requirement::Required;
    settings.security.policy_mut(Level::Administrator).requires_handshake = true;
    let (_node, address) = serve(settings).await;
    for (command, is_served) in [(READING, true), (WRITING, false), (ADMINISTERING, false), (999, false)] {
        let mut connection = dial(&address).await;
        connection.send(connection.message().int(command).int(42)).await.unwrap();
        assert_eq!(connection.receive().await.is_ok(), is_served, "{command}");
    }
}

#[tokio::test]
async fn an_inquiry_runs_no_command() {
    let (_node, address) = serve(crate::open_security::permissive()).await;
    let mut request = Ad::new();
    request.set("Command", command::DC_SEC_QUERY);
    request.set("AuthCommand", READING);
    let mut connection = dial(&address).await;
    connection.send(connection.message().int(command::DC_AUTHENTICATE).ad(&request)).await.unwrap();
    let _decision_and_session = (connection.receive().await.unwrap(), connection.receive().await.unwrap());
    assert_eq!(HandshakeAd::receive(&mut connection).await.unwrap().boolean("AuthorizationSucceeded"), Some(true));
    assert!(matches!(connection.receive().await, Err(Error::Closed)));
}

#[tokio::test]
async fn bad_and_silent_callers_cost_only_their_own_connections() {
    let (_node, address) = serve(crate::open_security::permissive()).await;
    let _silent = dial(&address).await;
    let too_long = [0, 0, 8, 0, 0];
    for bytes in [&b"GET / HTTP/1.1\r\n\r\n"[..], &too_long, &[1, 0, 0, 0, 1, 7]] {
        let mut connection = dial(&address).await;
        connection.send_unframed(bytes).await.unwrap();
        assert!(matches!(connection.receive().await, Err(Error::Closed)), "{bytes:?}");
    }
    call(&Client::new(Settings::default()), &address, READING).await.unwrap();
}

#[tokio::test]
async fn a_handshake_has_a_deadline() {
    let mut settings = crate::open_security::permissive();
    settings.security.handshake_deadline = Duration::from_millis(1);
    let (_node, address) = serve(settings).await;
    let mut connection = dial(&address).await;
    // Shorter than the limit on a silence, which would close the connection too.
    connection.set_timeout(Duration::from_secs(19));
    assert!(matches!(connection.receive().await, Err(Error::Closed)));
}
