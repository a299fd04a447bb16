//! A request for a search, read and checked.

use std::collections::HashSet;
use std::sync::Arc;

use fabricbench_model::search::SearchRequest;
use fabricbench_model::{HostSelector, Meanings, Options, settings};
use fabricbench_plan::{Chosen, PlanError, Roster};
use fabricbench_platform::{Cabling, Declared, Platform, built_in};

use crate::accept::Order;
use crate::{Ratings, SearchOptions, misfit};

/// Of each text in a request, in bytes. A request is repeated in every list of searches.
const LONGEST_TEXT: usize = 256 << 10;
const LONGEST_TOPOLOGY: usize = 8 << 20;
/// Of a burn-in, in seconds.
const LONGEST_DURATION: u64 = 30 * 24 * 60 * 60;

#[derive(Debug, Clone)]
pub struct Brief {
    pub options: SearchOptions,
    /// Present for an acceptance.
    pub order: Option<Order>,
    selector: HostSelector,
    /// What a tuning runs with.
    tuned: Option<Options>,
}

fn refuse(field: &str, message: impl ToString) -> PlanError {
    PlanError { field: field.to_owned(), message: message.to_string() }
}

fn not_an_order(why: impl std::fmt::Display) -> PlanError {
    refuse("order", format!("the order cannot be used: {why}"))
}

impl Brief {
    pub fn read(request: &SearchRequest) -> Result<Self, PlanError> {
        let SearchRequest { order, rated, platform, nics, .. } = request;
        for (field, text) in [("order", order), ("rated", rated), ("platform", platform)] {
            if text.as_ref().is_some_and(|text| text.len() > LONGEST_TEXT) {
                return Err(refuse(
                    field,
                    format!("`{field}` is longer than {LONGEST_TEXT} bytes"),
                ));
            }
        }
        if let Some(tuning) = &request.tuning {
            let SearchRequest { hosts, cluster, environment, .. } = request.clone();
            let tuning_alone = SearchRequest {
                hosts,
                cluster,
                environment,
                tuning: Some(tuning.clone()),
                ..SearchRequest::default()
            };
            if *request != tuning_alone {
                return Err(refuse(
                    "tuning",
                    "a tuning takes only hosts, a cluster and an environment beside it",
                ));
            }
            fabricbench_analysis::tuning::check(tuning).map_err(|error| refuse("tuning", error))?;
        }
        if request.duration_s.is_some_and(|seconds| !(1..=LONGEST_DURATION).contains(&seconds)) {
            return Err(refuse("duration_s", "a burn-in lasts from a second to 30 days"));
        }
        if let Some(Err(error)) = nics.as_ref().map(|list| settings::check("NCCL_IB_HCA", list)) {
            return Err(refuse(
                "nics",
                format!("`nics` is written as NCCL_IB_HCA is, and {error}"),
            ));
        }
        let platform = platform.as_deref().map(read_platform).transpose()?;
        let cabling = request.topology.as_deref().map(read_topology).transpose()?;
        let declared = Declared { platform, nics: nics.clone(), known: None, cabling };
        let order =
            order.as_deref().map(|text| read_order(text, request, &declared)).transpose()?;
        let options = match &order {
            Some(order) => order.search_options(),
            None => {
                let ratings = Ratings { declared, ..read_ratings(rated.as_deref())? };
                SearchOptions { ratings, ..SearchOptions::default() }
            }
        };
        let options = SearchOptions {
            exhaustive: request.exhaustive,
            duration_s: request.duration_s,
            environment: request.environment.clone().filter(|name| name != "system"),
            ..options
        };
        let tuned = request.tuning.as_ref().map(|tuning| tuning.spec.options.clone());
        Ok(Self { options, order, selector: request.hosts.clone(), tuned })
    }

    /// The hosts to test. An acceptance may have none: its report then says that they are missing.
    pub fn choose<'a>(&self, roster: &'a Roster) -> Result<Chosen<'a>, PlanError> {
        let chosen = match &self.order {
            Some(order) => self.ordered(order, roster)?,
            None => roster.choose(&self.selector)?,
        };
        if let (Some(tuned), [host]) = (&self.tuned, &chosen.hosts[..]) {
            let gpus = if tuned.devices.is_empty() {
                host.inventory.gpus.len()
            } else {
                tuned.devices.len()
            };
            if tuned.ranks_per_host.map_or(gpus, |ranks| ranks as usize) == 1 {
                return Err(refuse(
                    "tuning",
                    "one rank uses no link, so there is nothing to tune: choose more GPUs or hosts",
                ));
            }
        }
        let named = chosen.hosts.iter().map(|host| (&*host.name, &*host.inventory));
        match misfit(&self.options.ratings.declared, named) {
            Some(why) => Err(refuse("platform", why)),
            None => Ok(chosen),
        }
    }

    fn ordered<'a>(&self, order: &Order, roster: &'a Roster) -> Result<Chosen<'a>, PlanError> {
        let ordered: HashSet<String> =
            order.host_names().map_err(not_an_order)?.into_iter().collect();
        let joined = roster.hosts().iter().filter(|host| self.selector.admits(host));
        let names = Vec::from_iter(joined.filter_map(|host| ordered.get(&host.name).cloned()));
        let chosen = match names.is_empty() {
            true => Chosen::default(),
            false => roster.sort_out(&HostSelector { names, ..self.selector.clone() })?,
        };
        let mut offered = Meanings::default();
        chosen.hosts.iter().for_each(|host| offered.declare_all(&host.catalog.meanings()));
        order.resolved_floors(&offered).map_err(not_an_order)?;
        Ok(chosen)
    }
}

fn read_platform(given: &str) -> Result<Arc<Platform>, PlanError> {
    match built_in::named(given) {
        Some(platform) => Ok(platform.clone()),
        None if !given.contains('=') => Err(refuse("platform", built_in::unknown(given))),
        None => Platform::parse(given)
            .map(Arc::new)
            .map_err(|error| refuse("platform", format!("the platform cannot be used: {error}"))),
    }
}

fn read_topology(text: &str) -> Result<Arc<Cabling>, PlanError> {
    let unusable = |why: String| refuse("topology", format!("the topology cannot be used: {why}"));
    if text.len() > LONGEST_TOPOLOGY {
        return Err(unusable(format!("it is longer than {LONGEST_TOPOLOGY} bytes")));
    }
    Cabling::parse(text).map(Arc::new).map_err(|error| unusable(error.0))
}

fn read_order(
    text: &str,
    request: &SearchRequest,
    declared: &Declared,
) -> Result<Order, PlanError> {
    if !request.hosts.names.is_empty() {
        return Err(refuse("hosts", "an order names its own hosts: leave these out"));
    }
    if request.rated.is_some() {
        return Err(refuse("rated", "give an order its rated speeds in its own table `rated`"));
    }
    let mut order: Order = toml::from_str(text).map_err(not_an_order)?;
    order.host_names().map_err(not_an_order)?;
    order.rated.declared = declared.clone();
    Ok(order)
}

fn read_ratings(text: Option<&str>) -> Result<Ratings, PlanError> {
    let unusable = |why: String| refuse("rated", format!("the rated speeds cannot be used: {why}"));
    let ratings: Ratings =
        toml::from_str(text.unwrap_or_default()).map_err(|error| unusable(error.to_string()))?;
    ratings.check().map_err(|error| unusable(error.0))?;
    Ok(ratings)
}
