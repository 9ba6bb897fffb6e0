//! The macros that describe the host and the process.

use std::cell::OnceCell;
use std::net::{IpAddr, Ipv4Addr};

use nix::unistd::{User, geteuid, getgid, getpid, getppid, getuid};

use super::table::Table;
use super::value;
use crate::config::{ConfigError, Place};
use cedar::network::{Interface, Reach, interfaces};

/// What the system says about the host, before the configuration chooses among it.
pub struct Machine {
    name: String,
    /// Looked up at most once, and only if needed, since a resolver may be slow.
    canonical_name: OnceCell<String>,
    interfaces: Vec<Interface>,
}

fn define(table: &mut Table, name: &str, value: impl ToString) {
    table.insert(name, value.to_string(), Place::Detected);
}

impl Machine {
    pub fn detect() -> Self {
        Self {
            name: nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned(),
            canonical_name: OnceCell::new(),
            interfaces: interfaces().unwrap_or_default(),
        }
    }

    pub fn loopback() -> Self {
        let interfaces = vec![Interface { name: "lo".into(), address: Ipv4Addr::LOCALHOST.into(), is_up: true }];
        Self { name: "localhost".into(), canonical_name: "localhost".to_owned().into(), interfaces }
    }

    /// What is known before the root file is read. As in HTCondor, that does not include the host's name.
    pub fn define_platform(&self, table: &mut Table) {
        for (name, value) in super::platform::facts() {
            define(table, name, value);
        }
        define(table, "CondorIsAdmin", getuid().is_root());
        define_roles(table);
    }

    /// `HOSTNAME` and `FULL_HOSTNAME`.
    pub fn define_names(&self, table: &mut Table) -> Result<(), ConfigError> {
        let name = match table.value("NETWORK_HOSTNAME")? {
            Some(name) => name,
            None if switch(table, "NO_DNS")? == Some(true) => self.name_from_address(table)?,
            None => self.canonical_name.get_or_init(|| canonical_name(&self.name).unwrap_or(self.name.clone())).clone(),
        };
        define(table, "HOSTNAME", name.split_once('.').map_or(name.as_str(), |(short, _)| short));
        let domain = table.value("DEFAULT_DOMAIN_NAME")?.filter(|_| !name.contains('.'));
        let suffix = domain.map(|domain| format!(".{}", domain.trim_start_matches('.')));
        define(table, "FULL_HOSTNAME", name + &suffix.unwrap_or_default());
        Ok(())
    }

    /// Without DNS a host is named after its address, as in `10-0-0-5`.
    fn name_from_address(&self, table: &Table) -> Result<String, ConfigError> {
        let (v4, v6) = self.addresses(table)?;
        let name = v4.or(v6).map_or(self.name.clone(), |address| address.to_string().replace(['.', ':'], "-"));
        Ok(if name.starts_with('-') { format!("0{name}") } else { name })
    }

    /// The macros that files cannot override.
    pub fn define_identity(&self, table: &mut Table) -> Result<(), ConfigError> {
        self.define_names(table)?;
        define_roles(table);
        if let Ok(Some(user)) = User::from_uid(geteuid()) {
            define(table, "USERNAME", user.name);
        }
        define(table, "REAL_UID", getuid());
        define(table, "REAL_GID", getgid());
        define(table, "PID", getpid());
        define(table, "PPID", getppid());
        let counted = if switch(table, "COUNT_HYPERTHREAD_CPUS")? == Some(false) {
            "DETECTED_PHYSICAL_CPUS"
        } else {
            "DETECTED_CORES"
        };
        define(table, "DETECTED_CPUS", table.value(counted)?.unwrap_or_default());
        let (v4, v6) = self.addresses(table)?;
        for (name, address) in [("IPV4_ADDRESS", v4), ("IPV6_ADDRESS", v6), ("IP_ADDRESS", v4.or(v6))] {
            define(table, name, address.map(|address| address.to_string()).unwrap_or_default());
        }
        define(table, "IP_ADDRESS_IS_IPV6", v4.is_none() && v6.is_some());
        Ok(())
    }

    /// The best IPv4 and IPv6 addresses that `NETWORK_INTERFACE` allows.
    fn addresses(&self, table: &Table) -> Result<(Option<IpAddr>, Option<IpAddr>), ConfigError> {
        let patterns = table.value("NETWORK_INTERFACE")?.unwrap_or_else(|| "*".into());
        if let Ok(address) = patterns.trim_matches(['[', ']']).parse::<IpAddr>() {
            return Ok(if address.is_ipv4() { (Some(address), None) } else { (None, Some(address)) });
        }
        let is_allowed = |interface: &&Interface| {
            let address = interface.address.to_string();
            value::comma_list(&patterns).any(|pattern| matches(pattern, &interface.name) || matches(pattern, &address))
        };
        let best = |is_v4: bool, enabled: Option<bool>| {
            let family =
                self.interfaces.iter().filter(|found| enabled != Some(false) && found.address.is_ipv4() == is_v4);
            family
                .filter(is_allowed)
                .min_by_key(|found| (!found.is_up, Reach::of(found.address)))
                .map(|found| found.address)
        };
        let use_v4 = switch(table, "ENABLE_IPV4")?;
        let use_v6 = switch(table, "ENABLE_IPV6")?;
        let v4 = best(true, use_v4);
        let v6 = best(false, use_v6);
        // Left on `auto`, a family that other hosts cannot reach gives way to one that they can.
        let is_routed = |address: Option<IpAddr>| address.is_some_and(|address| Reach::of(address) <= Reach::Private);
        let keep = |own, enabled: Option<bool>, other| {
            if enabled.is_none() && !is_routed(own) && is_routed(other) { None } else { own }
        };
        Ok((keep(v4, use_v4, v6), keep(v6, use_v6, v4)))
    }
}

fn define_roles(table: &mut Table) {
    let subsystem = table.role.subsystem();
    let local_name = table.local_name().unwrap_or(subsystem).to_owned();
    define(table, "SUBSYSTEM", subsystem);
    define(table, "LOCALNAME", local_name);
    if let Ok(Some(condor)) = User::from_name("condor") {
        define(table, "TILDE", condor.dir.display());
    }
}

/// True, false, or neither, such as `auto`.
fn switch(table: &Table, knob: &str) -> Result<Option<bool>, ConfigError> {
    Ok(table.value(knob)?.and_then(|text| value::boolean(&text, table.release.elvis())))
}

fn canonical_name(host: &str) -> Option<String> {
    let hints = dns_lookup::AddrInfoHints { flags: nix::libc::AI_CANONNAME, ..Default::default() };
    dns_lookup::getaddrinfo(Some(host), None, Some(hints)).ok()?.next()?.ok()?.canonname
}

/// Whether `text` fits a pattern with a `*` in it or at both ends, in any case.
fn matches(pattern: &str, text: &str) -> bool {
    let pattern = pattern.to_ascii_lowercase();
    let text = text.to_ascii_lowercase();
    match pattern.split('*').collect::<Vec<_>>()[..] {
        [start, end] => text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        ["", middle, ""] => text.contains(middle),
        _ => pattern == text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detected(text: &str, knobs: &str) -> String {
        let found =
            [("lo", "127.0.0.1"), ("lo", "::1"), ("eth0", "10.0.0.5"), ("eth1", "198.51.100.7"), ("eth1", "fe80::1")];
        let interface = |(name, address): (&str, &str)| Interface {
            name: name.into(),
            address: address.parse().unwrap(),
            is_up: true,
        };
        let machine = Machine {
            name: "cm".into(),
            canonical_name: "cm.example.org".to_owned().into(),
            interfaces: found.map(interface).into(),
        };
        super::super::load_text(text, &machine).unwrap().table.expand(knobs).unwrap()
    }

    #[test]
    fn the_network_knobs_choose_the_addresses() {
        let addresses = |text| detected(text, "$(IP_ADDRESS) $(IPV6_ADDRESS:none) $(IP_ADDRESS_IS_IPV6)");
        assert_eq!(addresses("IP_ADDRESS = 1.2.3.4"), "198.51.100.7 none false");
        assert_eq!(addresses("NETWORK_INTERFACE = ETH0"), "10.0.0.5 none false");
        assert_eq!(addresses("NETWORK_INTERFACE = wlan0, 10.*"), "10.0.0.5 none false");
        assert_eq!(addresses("NETWORK_INTERFACE = lo"), "127.0.0.1 ::1 false");
        assert_eq!(addresses("ENABLE_IPV4 = false"), "::1 ::1 true");
    }

    #[test]
    fn the_network_knobs_choose_the_names() {
        let names = |text| detected(text, "$(HOSTNAME) $(FULL_HOSTNAME) $(UID_DOMAIN)");
        assert_eq!(names("HOSTNAME = x\nUID_DOMAIN ="), "cm cm.example.org cm.example.org");
        assert_eq!(names("NETWORK_HOSTNAME = a.b.c\nDEFAULT_DOMAIN_NAME = d"), "a a.b.c a.b.c");
        assert_eq!(
            names("NO_DNS = true\nDEFAULT_DOMAIN_NAME = .lan"),
            "198-51-100-7 198-51-100-7.lan 198-51-100-7.lan"
        );
    }
}
