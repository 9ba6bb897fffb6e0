//! IPv4 and IPv6: a schedd can claim a slot only if the two share a family.

/// The IP families over which a daemon can be reached.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct IpFamilies {
    v4: bool,
    v6: bool,
}

impl IpFamilies {
    /// The families of an address's primary host and of its `addrs` list, as in `<10.0.0.1:9618?addrs=[--1]-9618>`.
    pub fn of(address: &str) -> Self {
        let mut families = Self::default();
        if let Some(primary) = address.get(1..) {
            families.add(primary);
        }
        if let Some((_, rest)) = address.split_once("addrs=") {
            let list = rest.split(['>', '&', ';']).next().unwrap_or_default();
            for host in list.split('+') {
                families.add(host);
            }
        }
        families
    }

    fn add(&mut self, host: &str) {
        self.v4 |= host.starts_with(|first: char| first.is_ascii_digit());
        self.v6 |= host.starts_with('[');
    }

    /// Whether two daemons can talk to each other.
    pub fn overlaps(self, other: Self) -> bool {
        (self.v4 && other.v4) || (self.v6 && other.v6)
    }
}
