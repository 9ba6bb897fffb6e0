//! The knobs that say how this host is reached, and reaches others.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use super::language::value;
use super::{Config, ConfigError};
use cedar::network::{Interface, KeepAlive, Reach, Settings, interfaces};
use cedar::security::matches_pattern;

/// Reads the settings for addresses, ports and the shared port.
pub fn read(config: &Config) -> Result<Settings, ConfigError> {
    let use_shared_port = config.boolean("NEGOTIATOR_USE_SHARED_PORT")?;
    if !use_shared_port && config.string("CCB_ADDRESS")?.is_some() {
        config
            .warn("CCB_ADDRESS", "only the shared port daemon registers with a broker; we must be reachable directly");
    }
    if config.boolean("NO_DNS")? {
        config
            .warn("NO_DNS", "host names are still looked up; give IP addresses in COLLECTOR_HOST, ALLOW_* and DENY_*");
    }
    let socket_directory = match config.string("DAEMON_SOCKET_DIR")? {
        Some(directory) if !directory.eq_ignore_ascii_case("auto") => directory,
        _ => config.expand("$(LOCK)/daemon_sock")?,
    };
    let forwarding_host = config.string("TCP_FORWARDING_HOST")?;
    Ok(Settings {
        addresses: addresses(config)?,
        prefer_ipv4: config.boolean("PREFER_OUTBOUND_IPV4")?,
        bind_all: config.boolean("BIND_ALL_INTERFACES")?,
        alias: config.string("HOST_ALIAS")?,
        private_network: config.string("PRIVATE_NETWORK_NAME")?,
        private_address: private_address(config)?,
        forwarding_host: forwarding_host.map(|host| host.trim_matches(['[', ']']).into()),
        inbound_ports: port_range(config, "IN_")?,
        outbound_ports: port_range(config, "OUT_")?,
        keep_alive: match u32::try_from(config.integer("TCP_KEEPALIVE_INTERVAL", ..)?) {
            Ok(0) => KeepAlive::SystemDefault,
            Ok(seconds) => KeepAlive::AfterSeconds(seconds),
            Err(_) => KeepAlive::Never,
        },
        use_shared_port,
        collector_address_file: config.string("COLLECTOR_ADDRESS_FILE")?.map(PathBuf::from).unwrap_or_default(),
        shared_port_ad_file: config.string("SHARED_PORT_DAEMON_AD_FILE")?.map(PathBuf::from).unwrap_or_default(),
        socket_directory: socket_directory.into(),
    })
}

/// The language has chosen among the interfaces already, by `NETWORK_INTERFACE`, for `$(IPV4_ADDRESS)` and its twin.
fn addresses(config: &Config) -> Result<Vec<IpAddr>, ConfigError> {
    let mut addresses = Vec::new();
    for (switch, chosen) in [("ENABLE_IPV4", "IPV4_ADDRESS"), ("ENABLE_IPV6", "IPV6_ADDRESS")] {
        let ip = config.string(chosen)?.and_then(|text| text.parse::<IpAddr>().ok());
        let ip = ip.filter(|ip| Reach::of(*ip) != Reach::Ipv6LinkLocal);
        match (config.string(switch)?.and_then(|text| value::boolean(&text, config.release().elvis())), ip) {
            (Some(true), None) => return Err(config.invalid(switch, "NETWORK_INTERFACE leaves no such address")),
            (Some(false), _) => {}
            (_, ip) => addresses.extend(ip),
        }
    }
    if addresses.is_empty() {
        return Err(config.invalid("NETWORK_INTERFACE", "no address in an enabled protocol matches it"));
    }
    if !config.boolean("ADVERTISE_IPV4_FIRST")? {
        addresses.reverse();
    }
    Ok(addresses)
}

fn private_address(config: &Config) -> Result<Option<IpAddr>, ConfigError> {
    const KNOB: &str = "PRIVATE_NETWORK_INTERFACE";
    let Some(text) = config.string(KNOB)? else { return Ok(None) };
    if let Ok(ip) = text.trim_matches(['[', ']']).parse() {
        return Ok(Some(ip));
    }
    let is_named = |Interface { name, address: ip, .. }: &Interface| {
        value::list(&text).any(|pattern| matches_pattern(pattern, name) || matches_pattern(pattern, &ip.to_string()))
    };
    let found = interfaces().map_err(|error| config.invalid(KNOB, error))?.into_iter().filter(is_named);
    let best = found.filter(|it| it.is_up).map(|it| it.address).min_by_key(|ip| (Reach::of(*ip), ip.is_ipv6()));
    best.map(Some).ok_or_else(|| config.invalid(KNOB, "no interface matches it"))
}

fn port_range(config: &Config, direction: &str) -> Result<Option<RangeInclusive<u16>>, ConfigError> {
    for prefix in [direction, ""] {
        let low_knob = format!("{prefix}LOWPORT");
        let high_knob = format!("{prefix}HIGHPORT");
        let port = |knob| config.optional_integer(knob, 0..=65535).map(|port| port.unwrap_or(0) as u16);
        match (port(&low_knob)?, port(&high_knob)?) {
            (0, 0) => {}
            (0, _) => return Err(config.invalid(&high_knob, format!("{low_knob} must be set too"))),
            (low, high) if high < low => return Err(config.invalid(&low_knob, format!("{high_knob} must be no less"))),
            (low, high) => return Ok(Some(low..=high)),
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(text: &str) -> Result<Settings, String> {
        read(&Config::from_text(text).unwrap()).map_err(|error| error.to_string())
    }

    #[test]
    fn the_interface_and_the_switches_choose_the_addresses() {
        let addresses = |text| settings(text).map(|settings| format!("{:?}", settings.addresses));
        assert_eq!(addresses("NETWORK_INTERFACE = 192.0.2.1").unwrap(), "[192.0.2.1]");
        assert_eq!(addresses("NETWORK_INTERFACE = 2001:db8::1").unwrap(), "[2001:db8::1]");
        assert!(addresses("NETWORK_INTERFACE = 192.0.2.1\nENABLE_IPV6 = true").unwrap_err().contains("ENABLE_IPV6"));
        assert!(addresses("NETWORK_INTERFACE = nosuch0").unwrap_err().contains("NETWORK_INTERFACE = nosuch0"));
    }

    #[test]
    fn a_direction_has_its_own_ports_before_the_common_ones() {
        let both = settings("LOWPORT = 9600\nHIGHPORT = 9700\nIN_LOWPORT = 5000\nIN_HIGHPORT = 5001").unwrap();
        assert_eq!((both.inbound_ports, both.outbound_ports), (Some(5000..=5001), Some(9600..=9700)));
        assert!(settings("LOWPORT = 9600").unwrap_err().contains("HIGHPORT must be no less"));
        assert!(settings("OUT_HIGHPORT = 9600").unwrap_err().contains("OUT_LOWPORT must be set too"));
    }

    #[test]
    fn the_negotiator_can_opt_out_of_the_shared_port() {
        let default = settings("LOCK = /lock").unwrap();
        assert!(default.use_shared_port);
        assert_eq!(default.socket_directory, PathBuf::from("/lock/daemon_sock"));
        assert!(!settings("NEGOTIATOR_USE_SHARED_PORT = false").unwrap().use_shared_port);
    }
}
