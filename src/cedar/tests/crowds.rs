//! More callers than there are places.

use super::security::Method;
use super::*;

/// More than the lobby holds, and few enough for the usual limit on descriptors, with both ends in this process.
const CROWD: usize = 400;

#[tokio::test]
async fn strangers_crowd_out_only_each_other() {
    let mut settings = requiring(&[Method::Fs]);
    for level in [Level::Read, Level::Client] {
        settings.security.policy_mut(level).authentication = Requirement::Optional;
    }
    let (node, address) = serve(settings).await;
    let (client, options) = (Client::new(Settings::default()), Options::timeout(PATIENCE));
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

    let (_target_node, target) = serve(Settings::permissive()).await;
    let contact = format!("127.0.0.1:{}#7", routes::broker(target.clone()).await.port());
    call(&node.client(), &target.with("CCBID", &contact), READING).await.unwrap();
    assert!(crowd[CROWD - 1].is_open());
}
