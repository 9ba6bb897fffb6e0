use tokio::net::TcpListener;

use super::security::HandshakeAd;
use super::*;

#[tokio::test]
async fn a_shared_port_endpoint_takes_passed_sockets() {
    for cookie in [None, Some(format!("cookie{}", std::process::id()))] {
        let folder = tempfile::tempdir().unwrap();
        let mut settings = requiring(&[security::Method::Anonymous]);
        settings.network.use_shared_port = true;
        settings.network.socket_directory = folder.path().join("sockets");
        settings.network.shared_port_ad_file = folder.path().join("ad");
        let has_file = cookie.is_none();
        let (node, address) =
            serve_at(settings, Listen { sock: Some("ours".into()), cookie, ..Listen::default() }).await;
        assert_eq!(address.to_string(), "<127.0.0.1:0?addrs=127.0.0.1-0&noUDP&sock=ours>");
        assert_eq!(folder.path().join("sockets/ours").exists(), has_file);
        call(&node.client(), &address, READING).await.unwrap();

        let ad = "Requests = 1\nMyAddress = \"<192.0.2.1:9618?PrivAddr=%3c10.0.0.1:9618%3e&noUDP>\"\n";
        std::fs::write(folder.path().join("ad"), ad).unwrap();
        let expected = "<192.0.2.1:9618?PrivAddr=%3c10.0.0.1:9618%3fsock%3dours%3e&noUDP&sock=ours>";
        assert_eq!(node.address().unwrap().to_string(), expected);
    }
}

#[tokio::test]
async fn a_stale_socket_file_is_replaced_and_a_live_one_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let mut settings = Settings::default();
    settings.network.use_shared_port = true;
    settings.network.socket_directory = folder.path().into();
    let node = Node::new(settings);
    let path = folder.path().join("ours");
    let start = || Server::start(&node, Listen { sock: Some("ours".into()), ..Listen::default() }, table());
    std::fs::write(&path, "").unwrap();
    let server = start().await.unwrap();
    assert!(start().await.is_err());
    assert!(path.exists());
    drop(server);
    assert!(!path.exists());
}

#[tokio::test]
async fn ports_come_from_their_ranges() {
    let mut settings = crate::open_security::permissive();
    settings.network.inbound_ports = Some(15000..=15999);
    settings.network.outbound_ports = Some(16000..=16999);
    let (node, address) = serve(settings).await;
    let connection = node.client().start_command(&address, READING, Options::timeout(PATIENCE)).await.unwrap();
    assert!((15000..=15999).contains(&address.port()));
    assert!((16000..=16999).contains(&connection.local_address().port()));
}

/// A broker that knows `target` as number 7, and does the calling back for it.
pub async fn broker(target: Address) -> Address {
    let node = Node::new(crate::open_security::permissive());
    let commands = Commands::new().add(command::CCB_REQUEST, "CCB_REQUEST", &[Level::Read]);
    let mut server = Server::start(&node, Listen::default(), commands).await.unwrap();
    let address = server.address();
    tokio::spawn(async move {
        while let Some(Request { mut connection, .. }) = server.accept().await {
            let request = HandshakeAd::receive(&mut connection).await.unwrap();
            if request.text("CCBID").unwrap() != "7" {
                let refusal = ["Result = false", "ErrorString = \"no such daemon\""];
                connection.send(connection.message().ad_lines(refusal)).await.unwrap();
                continue;
            }
            let requester: Address = request.text("MyAddress").unwrap().parse().unwrap();
            tokio::spawn(call_back(requester, request.text("ClaimId").unwrap(), target.clone()));
        }
    });
    address
}

async fn call_back(requester: Address, id: String, target: Address) {
    use tokio::io::AsyncWriteExt;
    let connect =
        async |address: &Address| tokio::net::TcpStream::connect(address.socket_addresses()[0]).await.unwrap();
    let ad = format!("ClaimId = \"{id}\"\0\0\0");
    let header = [1, 0, 0, 0, 16 + ad.len() as u8];
    let mut requester = connect(&requester).await;
    requester
        .write_all(&[&header, &69i64.to_be_bytes()[..], &1i64.to_be_bytes(), ad.as_bytes()].concat())
        .await
        .unwrap();
    let _ = tokio::io::copy_bidirectional(&mut requester, &mut connect(&target).await).await;
}

#[tokio::test]
async fn a_daemon_behind_a_broker_calls_back() {
    let (_target_node, target) = serve(crate::open_security::permissive()).await;
    let broker = format!("127.0.0.1:{}", broker(target).await.port());
    let unanswered = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let behind = |contacts: &str| Address::from(unanswered.local_addr().unwrap()).with("CCBID", contacts);
    let (daemon, _) = serve(Settings::default()).await;
    for client in [daemon.client(), Client::new(Settings::default())] {
        call(&client, &behind(&format!("{broker}#1 {broker}#7")), READING).await.unwrap();
        let error = call(&client, &behind(&format!("{broker}#1")), READING).await.unwrap_err().to_string();
        assert!(error.contains("no such daemon"), "{error}");
    }
}

#[tokio::test]
async fn a_silent_server_times_out_and_a_closed_connection_shows() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().into();
    let mut connection = dial(&address).await;
    let accepted = listener.accept().await.unwrap();
    assert!(connection.is_open());
    drop(accepted);
    assert!(matches!(connection.receive().await, Err(Error::Closed)));
    assert!(!connection.is_open());

    let options = Options::timeout(Duration::from_millis(10));
    let outcome = Client::new(Settings::default()).start_command(&address, READING, options).await;
    assert!(matches!(outcome, Err(Error::Timeout(_))));
}
