//! The Negotiator ad, by which schedds and tools find the daemon.

use classad::{Ad, Attribute};

use super::Settings;
use super::monitor::Monitor;
use super::statistics::History;
use cedar::{self, Address, Node};
use sys::time::unix_time;

/// The `$CondorPlatform$` string.
pub fn platform() -> String {
    format!("$CondorPlatform: {}-Linux $", std::env::consts::ARCH.to_uppercase())
}

/// The ad as of now. It holds nothing private.
pub fn build(settings: &Settings, node: &Node, history: &History, monitor: &Monitor) -> Ad {
    let publishing = &settings.publishing;
    let mut ad = publishing.attributes.clone();
    ad.set("MyType", "Negotiator");
    ad.set("Name", settings.name.as_str());
    ad.set("CondorVersion", cedar::VERSION);
    ad.set("CondorPlatform", platform());
    ad.set("NegotiatorVersion", env!("CARGO_PKG_VERSION"));
    ad.set("MyCurrentTime", unix_time());
    ad.set("RealUid", nix::unistd::getuid().as_raw());
    if let Some(address) = node.address() {
        ad.set("MyAddress", address.to_string());
        ad.set("NegotiatorIpAddr", address.to_string());
        ad.set("AddressV1", routes(&address));
        if let Some(network) = address.parameter("PrivNet") {
            ad.set("PrivateNetworkName", network);
        }
    }
    history.publish(&mut ad, publishing.history_length);
    monitor.publish(&mut ad, node.session_count());
    [&publishing.shutdown, &publishing.shutdown_fast].into_iter().flatten().for_each(|each| ad.insert(each.clone()));
    ad
}

/// The shutdown expression, if there is one and it is true in `ad`.
pub fn holding<'a>(ad: &Ad, expression: Option<&'a Attribute>) -> Option<&'a Attribute> {
    expression.filter(|attribute| ad.evaluate(attribute.name(), None, &classad::SystemClock).as_bool() == Some(true))
}

/// The address in HTCondor's other notation: a list of the direct routes to it.
fn routes(address: &Address) -> String {
    let field = |name, key| address.parameter(key).map_or_else(String::new, |value| format!(" {name}={value:?};"));
    let shared = format!("n=\"Internet\";{}{} noUDP=true;", field("alias", "alias"), field("spid", "sock"));
    let route = |protocol, host: &str, port| format!("[ p=\"{protocol}\"; a={host:?}; port={port}; {shared} ]");
    let mut routes = vec![route("primary", address.host(), address.port())];
    for socket in address.socket_addresses() {
        routes.push(route(if socket.is_ipv4() { "IPv4" } else { "IPv6" }, &socket.ip().to_string(), socket.port()));
    }
    format!("{{{}}}", routes.join(", "))
}
