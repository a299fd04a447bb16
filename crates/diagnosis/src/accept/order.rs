//! What was ordered.

use std::collections::BTreeMap;

use fabricbench_model::inventory::NicKind;
use fabricbench_model::{Bandwidth, ParseError, hostlist, text};
use serde::{Deserialize, Serialize};

use crate::{Ratings, SearchOptions};

/// The floor for one NIC between two hosts, whichever benchmark tests it.
pub const NETWORK: &str = "network";
/// The benchmarks inside a host that can have a floor.
const INSIDE: [&str; 8] = [
    "host-to-device",
    "device-to-host",
    "device-copy",
    "peer-copy",
    "all-reduce",
    "host-copy",
    "disk-read",
    "disk-write",
];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Order {
    /// The report's title.
    #[serde(default)]
    pub name: Option<String>,
    /// A host list, such as `node[01-08]`.
    pub hosts: String,
    #[serde(default)]
    pub gpus: Option<Gpus>,
    #[serde(default)]
    pub nics: Option<Nics>,
    /// By benchmark, or [`NETWORK`]. For collectives, of bus bandwidth.
    #[serde(default)]
    pub floors_gbs: BTreeMap<String, Bandwidth>,
    #[serde(default)]
    pub rated: Ratings,
}

/// Of each host.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gpus {
    pub count: usize,
    /// Words that the model's name must hold.
    pub model: Option<String>,
    pub pcie_generation: Option<u32>,
    pub pcie_width: Option<u32>,
    /// Active on each GPU.
    pub nvlinks: Option<u32>,
}

/// Of each host. NICs of another kind or a lower rate do not count.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nics {
    pub count: usize,
    pub kind: Option<NicKind>,
    /// In Gb/s, as NICs are sold.
    pub rate_gbit: Option<f64>,
}

impl Order {
    /// The ordered hosts' names, if the whole order makes sense.
    pub fn host_names(&self) -> Result<Vec<String>, ParseError> {
        self.rated.check()?;
        let known = || INSIDE.into_iter().chain([NETWORK]);
        if let Some(name) = self.floors_gbs.keys().find(|name| known().all(|one| one != *name)) {
            let choices = Vec::from_iter(known()).join(", ");
            let hint = text::nearest(name, known())
                .map_or(format!("choose from {choices}"), |near| format!("did you mean `{near}`?"));
            return Err(ParseError(format!("`{name}` can have no floor: {hint}")));
        }
        let rates = self.floors_gbs.values().map(|floor| floor.0);
        let mut rates = rates.chain(self.nics.as_ref().and_then(|nics| nics.rate_gbit));
        if !rates.all(|rate| rate.is_finite() && rate > 0.0) {
            return Err(ParseError("floors and rates must be positive numbers".into()));
        }
        let mut names = hostlist::expand(&self.hosts)?;
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        match names.is_empty() {
            true => Err(ParseError("the order names no host: give hosts = \"node[01-08]\"".into())),
            false => Ok(names),
        }
    }

    /// Has a search measure all that has a floor.
    pub fn search_options(&self) -> SearchOptions {
        // A search runs the benchmarks on GPUs wherever they can run.
        let also =
            self.floors_gbs.keys().filter(|name| name.starts_with("disk-") || *name == "host-copy");
        SearchOptions {
            also: also.cloned().collect(),
            ratings: self.rated.clone(),
            ..SearchOptions::default()
        }
    }
}
