//! More callers than there are places.

use super::security::Method;
use super::*;

/// More than the lobby holds, and few enough for the usual limit on descriptors, with both ends in this process.
const CROWD: usize = 400;

/// Strangers may read, and no more.
fn open_for_reading() -> Settings {
    let mut settings = requiring(&[Method::Fs]);
    for level in [Level::Read, Level::Client] {
        settings.security.policy_mut(level).authentication = Requirement::Optional;
    }
    settings
}

#[tokio::test]
async fn strangers_crowd_out_only_each_other() {
    let (node, address) = serve(open_for_reading()).await;
    let client = Client::new(Settings::default());
    let options = Options::timeout(PATIENCE);
    let mut known = client.start_command(&address, WRITING, options).await.unwrap();
    // The test's server is waiting for that command's payload, so this one stays open too.
    let mut first_stranger = dial(&address).await;
    first_stranger.send_int(READING).await.unwrap();
    let mut crowd = Vec::new();
    for _ in 0..CROWD {
        crowd.push(dial(&address).await);
    }
    // Shorter than the limit on a silence, which would close the connection too.
    crowd[0].set_timeout(Duration::from_secs(19));
    assert!(matches!(crowd[0].receive().await, Err(Error::Closed)));

    known.send_int(42).await.unwrap();
    assert_eq!(known.receive().await.unwrap().string().unwrap(), own_identity());
    first_stranger.set_timeout(Duration::from_secs(19));
    assert!(matches!(first_stranger.receive().await, Err(Error::Closed)));
    assert_eq!(call(&Client::new(Settings::default()), &address, WRITING).await.unwrap().identity, own_identity());

    let (_target_node, target) = serve(crate::open_security::permissive()).await;
    let contact = format!("127.0.0.1:{}#7", routes::broker(target.clone()).await.port());
    call(&node.client(), &target.with("CCBID", &contact), READING).await.unwrap();
    assert!(crowd[CROWD - 1].is_open());
}

/// The outcome of `wait`, if it has one at once.
async fn at_once<T>(wait: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        outcome = tokio::task::unconstrained(wait) => Some(outcome),
        () = async {} => None,
    }
}

#[tokio::test]
async fn unauthenticated_callers_share_one_permit_for_slow_work_and_stop_waiting_once_displaced() {
    let mut server = Server::start(&Node::new(open_for_reading()), Listen::default(), table()).await.unwrap();
    let client = Client::new(Settings::default());
    let _known = client.start_command(&server.address(), WRITING, Options::timeout(PATIENCE)).await.unwrap();
    let known = server.accept().await.unwrap();
    let stranger = async || {
        let mut connection = Connection::replaying(Vec::new());
        connection.keep_payload(connection.message().int(READING).clone().into());
        server.open(connection).await.unwrap().unwrap()
    };
    let first = stranger().await;
    let second = stranger().await;
    let third = stranger().await;

    let turn = first.slow_work_permit().await.unwrap();
    assert!(at_once(second.slow_work_permit()).await.is_none());
    assert!(at_once(known.slow_work_permit()).await.unwrap().is_ok());
    drop(turn);
    let _turn = at_once(second.slow_work_permit()).await.unwrap().unwrap();

    let mut crowd = Vec::new();
    for _ in 0..CROWD {
        crowd.push(stranger().await);
    }
    for _each_wait in 0..2 {
        assert!(at_once(third.slow_work_permit()).await.unwrap().is_err());
    }
}
