//! This host's network interfaces, as a rank offers them to its peers.

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv4Addr};

use fabricbench_inventory::{addresses, nic_rate};
use fabricbench_model::Bandwidth;
use serde::{Deserialize, Serialize};

use crate::system;

pub const LOOPBACK: &str = if cfg!(target_os = "linux") { "lo" } else { "lo0" };

/// One address of an interface.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    pub name: String,
    pub address: IpAddr,
    /// Known only for hardware: a virtual interface invents its speed.
    pub rate: Option<Bandwidth>,
}

impl Interface {
    pub fn loopback() -> Self {
        Self { name: LOOPBACK.to_owned(), address: Ipv4Addr::LOCALHOST.into(), rate: None }
    }
}

/// Those that other hosts might reach.
pub fn external() -> Vec<Interface> {
    let of_interface = |(name, addresses): (String, Vec<IpAddr>)| {
        let rate = nic_rate(&name);
        addresses.into_iter().map(move |address| Interface { name: name.clone(), address, rate })
    };
    addresses::by_interface().into_iter().flat_map(of_interface).collect()
}

/// Equal for two processes that share a loopback interface. Empty where that cannot be told.
pub fn network_identity() -> String {
    let boot = system::read("/proc/sys/kernel/random/boot_id");
    match std::fs::read_link("/proc/self/ns/net") {
        Ok(namespace) if !boot.is_empty() => format!("{boot} {}", namespace.display()),
        _ => String::new(),
    }
}

/// The order in which to try a peer's address: the fastest first, then the nearest to one of ours.
pub fn preference(theirs: &Interface, ours: &[Interface]) -> impl Ord + use<> {
    let shared_bits = |own: &Interface| match (own.address, theirs.address) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => 0,
    };
    let megabytes = theirs.rate.map(|rate| (rate.0 * 1e3) as u64);
    (Reverse(megabytes), theirs.address.is_ipv6(), Reverse(ours.iter().map(shared_bits).max()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fastest_and_then_the_nearest_address_comes_first() {
        let interface = |address: &str, rate: Option<f64>| Interface {
            name: String::new(),
            address: address.parse().unwrap(),
            rate: rate.map(Bandwidth),
        };
        let ours = [interface("192.0.2.1", None)];
        let ordered = [
            interface("203.0.113.2", Some(50.0)),
            interface("192.0.2.2", Some(0.125)),
            interface("192.0.2.3", None),
            interface("198.51.100.2", None),
            interface("2001:db8::2", None),
        ];
        assert!(ordered.is_sorted_by(|a, b| preference(a, &ours) < preference(b, &ours)));
    }
}
