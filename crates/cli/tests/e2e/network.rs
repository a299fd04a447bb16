//! Hosts in network namespaces of the test's own, joined by a switch. It needs root.

use std::process::Command;

use crate::common::{Agent, Controller};

/// Each host has one interface, `eth0`. The controller stays outside, on a port of the same switch.
pub struct Network {
    /// Tells this network from those of other tests, in names and in addresses.
    number: u8,
    hosts: usize,
}

fn try_ip(arguments: &str) -> bool {
    let output = Command::new("ip").args(arguments.split_whitespace()).output();
    output.is_ok_and(|output| output.status.success())
}

#[track_caller]
fn ip(arguments: &str) {
    assert!(try_ip(arguments), "`ip {arguments}` failed");
}

impl Network {
    /// `None`, after saying so, where namespaces cannot be made.
    pub fn of(hosts: usize) -> Option<Self> {
        fabricbench_testkit::root()?;
        fabricbench_testkit::program("ip")?;
        fabricbench_testkit::program("tc")?;
        let free = (0..=u8::MAX).find(|number| try_ip(&format!("netns add fbtest{number}")));
        let number = fabricbench_testkit::need("the right to make network namespaces", free)?;
        let network = Self { number, hosts };
        let switch = network.switch();
        ip(&format!("-n {switch} link add bridge0 up type bridge"));
        ip(&format!("link add {switch} up type veth peer name uplink netns {switch}"));
        ip(&format!("address add 198.18.{number}.254/24 dev {switch}"));
        ip(&format!("-n {switch} link set uplink master bridge0 up"));
        for host in 0..hosts {
            let name = network.namespace(host);
            ip(&format!("netns add {name}"));
            ip(&format!(
                "-n {name} link add eth0 up type veth peer name port{host} netns {switch}"
            ));
            ip(&format!("-n {name} address add {}/24 dev eth0", network.address(host)));
            ip(&format!("-n {name} link set lo up"));
            ip(&format!("-n {switch} link set port{host} master bridge0 up"));
        }
        Some(network)
    }

    fn switch(&self) -> String {
        format!("fbtest{}", self.number)
    }

    fn namespace(&self, host: usize) -> String {
        format!("fbtest{}-{host}", self.number)
    }

    /// From the range that is reserved for benchmarks.
    fn address(&self, host: usize) -> String {
        format!("198.18.{}.{}", self.number, host + 1)
    }

    /// `serve` with any further options, where every host can reach it.
    pub fn controller(&self, options: &str) -> Controller {
        let listen = format!("198.18.{}.254:0", self.number);
        Controller::start_with(&format!("serve --plain-http --listen {listen} {options}"))
    }

    /// An agent on every host, named `node0`, `node1` and so on.
    /// They see none of the machine's GPUs.
    pub fn agents(&self, controller: &Controller, options: &str) -> Vec<Agent> {
        self.agents_on_gpus("", controller, options)
    }

    pub fn agents_on_gpus(&self, gpus: &str, controller: &Controller, options: &str) -> Vec<Agent> {
        let agent = |host| {
            let wrapper = ["ip", "netns", "exec", &self.namespace(host)];
            let mut command = controller.command_in(&wrapper, &format!("agent {options}"));
            command.env("CUDA_VISIBLE_DEVICES", gpus);
            controller.agent_from(&format!("node{host}"), command)
        };
        (0..self.hosts).map(agent).collect()
    }

    /// Limits what the host sends to a rate such as `100mbit`.
    pub fn limit(&self, host: usize, rate: &str) {
        let queue = format!("qdisc replace dev eth0 root tbf rate {rate} burst 64kb latency 20ms");
        ip(&format!("netns exec {} tc {queue}", self.namespace(host)));
    }

    /// The bytes that the host has sent.
    pub fn sent(&self, host: usize) -> u64 {
        let counter = "/sys/class/net/eth0/statistics/tx_bytes";
        let read = ["netns", "exec", &self.namespace(host), "cat", counter];
        let output = Command::new("ip").args(read).output().unwrap();
        String::from_utf8_lossy(&output.stdout).trim().parse().unwrap()
    }

    /// Takes the host's port out of the switch. Its link stays up, so only silence tells.
    pub fn cut(&self, host: usize) {
        ip(&format!("-n {} link set port{host} nomaster", self.switch()));
    }

    /// Stops the traffic among these hosts. They still reach the others, and the controller.
    pub fn separate(&self, hosts: &[usize]) {
        for host in hosts {
            ip(&format!("-n {} link set port{host} type bridge_slave isolated on", self.switch()));
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        try_ip(&format!("link delete {}", self.switch()));
        for name in (0..self.hosts).map(|host| self.namespace(host)).chain([self.switch()]) {
            try_ip(&format!("netns delete {name}"));
        }
    }
}
