use super::security::Method;
use super::*;

const INHERITED: &str = "SessionKey:host:1#[Encryption=\"YES\";]aaaa \
                         FamilySessionKey:family:host:1#[CryptoMethodsList=\"AES.BLOWFISH\";]bbbb";

/// Settings under which nobody can authenticate, so that only a session gets a caller in.
fn closed() -> Settings {
    allowing_only(requiring(&[]), Level::Read, "nobody@nowhere")
}

#[tokio::test]
async fn a_session_is_reused_and_outlives_a_reconfiguration() {
    let (node, address) = serve(requiring(&[Method::Fs])).await;
    let client = Client::new(Settings::default());
    call(&client, &address, WRITING).await.unwrap();
    node.reconfigure(requiring(&[]));
    assert_eq!(call(&client, &address, READING).await.unwrap().identity, own_identity());
    assert_eq!(node.session_count(), 1);

    node.reconfigure(closed());
    assert!(matches!(call(&client, &address, READING).await, Err(Error::Closed)));
}

#[tokio::test]
async fn a_session_from_a_lax_level_does_not_open_a_strict_one() {
    let mut settings = crate::open_security::permissive();
    settings.security.policy_mut(Level::Administrator).authentication = Requirement::Required;
    let (_node, address) = serve(settings).await;
    let client = Client::new(Settings::default());
    call(&client, &address, READING).await.unwrap();
    let lax = client.node.sessions().find(&address, READING).unwrap();
    let copy = security::Session::lasting(lax.id.clone(), lax.keys.clone(), lax.peer.clone());
    client.node.sessions().store(&address, [WRITING, ADMINISTERING].into(), copy);
    call(&client, &address, WRITING).await.unwrap();
    assert!(matches!(call(&client, &address, ADMINISTERING).await, Err(Error::Closed)));
}

#[tokio::test]
async fn a_session_from_a_command_for_anybody_is_spared_no_policy() {
    const DC_NOP: i32 = 60011;
    let mut settings = allowing_only(Settings::default(), Level::Read, "*");
    settings.security.policy_mut(Level::Read).authentication = Requirement::Required;
    let (_node, address) = serve(settings).await;
    let client = Client::new(Settings::default());
    call(&client, &address, SETTING).await.unwrap();
    let lax = client.node.sessions().find(&address, DC_NOP).unwrap();
    let copy = security::Session::lasting(lax.id.clone(), lax.keys.clone(), lax.peer.clone());
    client.node.sessions().store(&address, [READING].into(), copy);
    assert!(matches!(call(&client, &address, READING).await, Err(Error::Closed)));
}

#[tokio::test]
async fn a_session_that_the_server_does_not_know_gives_way_to_a_handshake() {
    let (_node, address) = serve(requiring(&[Method::Fs])).await;
    let client = Node::new(Settings::default());
    client.inherit_sessions(INHERITED, Some(&address));
    let seen = call_with(&client.client(), &address, READING, Some("old#[]secret")).await.unwrap();
    assert_eq!(seen.identity, own_identity());
    assert!(client.sessions().family(&address).is_none());
}

#[tokio::test]
async fn inherited_sessions_grant_their_levels() {
    let (node, address) = serve(closed()).await;
    node.inherit_sessions(INHERITED, None);
    for (parent, identity) in [(Some(&address), "condor@parent"), (None, "condor@family")] {
        let client = Node::new(closed());
        client.inherit_sessions(INHERITED, parent);
        let seen = call(&client.client(), &address, RESCHEDULING).await.unwrap();
        assert_eq!(seen, Seen { identity: identity.into(), is_encrypted: true, is_administrator: true });
    }
}

#[tokio::test]
async fn the_administration_capability_administers_until_it_is_switched_off() {
    let (node, address) = serve(closed()).await;
    let capability = node.administration_capability().unwrap();
    assert!(capability.contains(r#"ValidCommands="1,2,3,4,60020,60021,60023,60024""#));
    assert_eq!(node.administration_capability().unwrap(), capability);
    let client = Client::new(Settings::default());
    let administer = async |command, capability: &str| call_with(&client, &address, command, Some(capability)).await;
    assert_eq!(administer(ADMINISTERING, &capability).await.unwrap().identity, "collector-side@matchsession");
    assert!(administer(RESCHEDULING, &capability).await.is_err());
    assert!(administer(ADMINISTERING, &format!("{capability}0")).await.is_err());

    let mut settings = closed();
    settings.security.remote_administration = false;
    node.reconfigure(settings);
    assert_eq!(node.administration_capability(), None);
    assert!(administer(ADMINISTERING, &capability).await.is_err());
}

#[tokio::test]
async fn capabilities_can_be_switched_off_in_the_client() {
    let (node, address) = serve(requiring(&[Method::Fs])).await;
    let mut settings = Settings::default();
    settings.security.use_capabilities = false;
    let capability = node.administration_capability();
    let seen = call_with(&Client::new(settings), &address, READING, capability.as_deref()).await.unwrap();
    assert_eq!(seen.identity, own_identity());
}
