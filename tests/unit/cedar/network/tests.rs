use super::inherited::Socket;
use super::*;
use crate::Address;

fn dual_stack() -> Settings {
    Settings { addresses: vec!["192.0.2.1".parse().unwrap(), "2001:db8::1".parse().unwrap()], ..Settings::default() }
}

#[test]
fn the_farthest_reaching_address_in_an_enabled_protocol_is_dialled() {
    let choose = |settings: &Settings, addrs: &str| {
        let address: Address = format!("<h:1?addrs={addrs}>").parse().unwrap();
        dial::best(settings, &address.socket_addresses()).map(|best| best.ip().to_string())
    };
    let both = "[2001-db8--7]-1+192.0.2.7-1";
    assert_eq!(choose(&dual_stack(), both).unwrap(), "192.0.2.7");
    assert_eq!(choose(&Settings { prefer_ipv4: false, ..dual_stack() }, both).unwrap(), "2001:db8::7");
    assert_eq!(choose(&dual_stack(), "127.0.0.1-1+10.0.0.7-1+[2001-db8--7]-1").unwrap(), "2001:db8::7");
    assert_eq!(choose(&Settings::default(), "127.0.0.1-1+10.0.0.7-1+[2001-db8--7]-1").unwrap(), "10.0.0.7");
    assert_eq!(choose(&Settings::default(), "[2001-db8--7]-1"), None);
}

#[test]
fn a_shared_private_network_needs_no_broker() {
    let route = |network: &str, address: &str| {
        let settings = Settings { private_network: Some(network.into()), ..Settings::default() };
        dial::route(&settings, &address.parse().unwrap()).to_string()
    };
    let brokered = "<10.0.0.7:1?CCBID=b:2#3&PrivNet=site>";
    assert_eq!(route("site", brokered), "<10.0.0.7:1?PrivNet=site>");
    assert_eq!(route("elsewhere", brokered), brokered);
    let forwarded = "<192.0.2.7:1?PrivAddr=%3c10.0.0.7:2%3fsock%3ds%3e&PrivNet=site&alias=h>";
    assert_eq!(route("site", forwarded), "<10.0.0.7:2?alias=h&sock=s>");
}

#[test]
fn our_address_tells_every_way_to_reach_us() {
    let address = |settings| listen::own_address(&settings, 9).unwrap().to_string();
    assert_eq!(address(dual_stack()), "<192.0.2.1:9?addrs=192.0.2.1-9+[2001-db8--1]-9&noUDP>");
    let forwarded = Settings {
        forwarding_host: Some("198.51.100.1".into()),
        private_network: Some("site".into()),
        private_address: Some("10.0.0.1".parse().unwrap()),
        alias: Some("cm".into()),
        ..Settings::default()
    };
    let expected =
        "<198.51.100.1:9?PrivAddr=%3c10.0.0.1:9%3fnoUDP%3e&PrivNet=site&addrs=198.51.100.1-9&alias=cm&noUDP>";
    assert_eq!(address(forwarded), expected);
}

#[test]
fn every_port_of_a_range_is_tried_once() {
    let mut tried = Vec::new();
    let outcome: io::Result<()> = on_free_port(Some(&(65533..=65535)), |port| {
        tried.push(port);
        Err(io::ErrorKind::AddrInUse.into())
    });
    tried.sort();
    assert_eq!(tried, [65533, 65534, 65535]);
    assert!(outcome.unwrap_err().to_string().contains("every port from 65533 to 65535"));
}

#[test]
fn the_masters_sockets_are_found() {
    let sockets = |text: &str| Inherited::parse(&format!("7 <127.0.0.1:9618> 0 {text}")).map(|found| found.sockets);
    let shared = Socket::SharedPort { id: "negotiator_7_ab".into(), descriptor: 12 };
    assert_eq!(sockets("SharedPort:cookie/negotiator_7_ab*12*6*0***1** 0").unwrap(), [shared]);
    assert_eq!(sockets("1 13*6*0***1** 2 14*2*0***0** 0").unwrap(), [Socket::Tcp(13), Socket::Udp(14)]);
    assert_eq!(sockets("0").unwrap(), []);
    assert!(!sockets("SharedPort:cookie/id*x 0").unwrap_err().to_string().contains("cookie"));
    assert!(Inherited::parse("").is_err());
}

#[test]
fn a_shared_port_id_cannot_leave_its_folder() {
    assert!(shared_port::check_id("schedd_12_ab.c-d").is_ok());
    assert!(shared_port::check_id("../elsewhere").is_err());
}

#[tokio::test]
async fn idle_connections_are_probed_as_configured_whoever_opened_them() {
    use nix::sys::socket::getsockopt;
    let folder = tempfile::tempdir().unwrap();
    for (keep_alive, idle) in [
        (KeepAlive::AfterSeconds(360), Some(360)),
        (KeepAlive::AfterSeconds(100_000), Some(32_767)),
        (KeepAlive::Never, None),
    ] {
        let settings = Settings { keep_alive, socket_directory: folder.path().into(), ..Settings::default() };
        let accept = async |listener: listen::Listener| listener.accept().await.unwrap().into_stream(&settings).await;

        let port = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let dialled = dial::connect_tcp(&settings, port.local_addr().unwrap()).await.unwrap();
        let accepted = accept(listen::Listener::Tcp(port)).await.unwrap();

        let (socket, _file) = shared_port::bind(&settings, None, "us").unwrap();
        let _caller = shared_port::connect_locally(&settings, None, Ipv4Addr::LOCALHOST.into(), "us").await.unwrap();
        let passed = accept(listen::Listener::SharedPort(socket)).await.unwrap();

        let probed_after = [dialled, accepted, passed].map(|stream| {
            let is_on = getsockopt(&stream, sockopt::KeepAlive).unwrap();
            is_on.then(|| getsockopt(&stream, sockopt::TcpKeepIdle).unwrap())
        });
        assert_eq!(probed_after, [idle; 3]);
    }
}

#[tokio::test]
async fn a_local_daemon_whose_queue_is_full_blocks_no_thread() {
    let folder = tempfile::tempdir().unwrap();
    let settings = Settings { socket_directory: folder.path().into(), ..Settings::default() };
    let socket = tokio::net::UnixSocket::new_stream().unwrap();
    socket.bind(folder.path().join("stopped")).unwrap();
    let _stopped = socket.listen(0).unwrap();
    let connect = || shared_port::connect_locally(&settings, None, Ipv4Addr::LOCALHOST.into(), "stopped");
    let _queued = connect().await.unwrap();
    assert!(connect().await.is_err());
}
