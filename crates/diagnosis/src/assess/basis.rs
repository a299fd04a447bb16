//! Puts a rating into words: what the figure fits, what it is low for, and what would settle it.

use fabricbench_analysis::stats::grouped;
use fabricbench_model::case;
use fabricbench_platform::GpuModel;

use super::hardware::Hardware;
use super::load::{Kind, Load};
use super::range::{Range, Way};
use super::{Expectation, Rating, machines};

const MOST_BUILDS: usize = 3;
const MOST_MODELS: usize = 5;

fn slowest<'a>(ranges: impl Iterator<Item = &'a Range>) -> Option<&'a Range> {
    ranges.min_by(|a, b| a.normal.total_cmp(&b.normal))
}

pub fn of(expectation: &Expectation, value: f64) -> String {
    let Expectation { load, hardware, .. } = expectation;
    let possible = expectation.possible(value);
    let all = || possible.iter().copied();
    let best = all().max_by(|a, b| a.normal.total_cmp(&b.normal));
    let Some((least, best)) = slowest(all()).zip(best) else {
        return unknown(load, hardware, value);
    };
    let on = hardware.name().map(|name| format!("{name} with ")).unwrap_or_default();
    match expectation.rating(value) {
        Rating::Normal => format!("normal for {on}{}", best.name),
        Rating::Low if expectation.fell_back_on_sockets() => {
            "low: the traffic went over sockets, and these GPUs are sold with RDMA".to_owned()
        }
        Rating::Low if least.name == best.name => format!("low for {on}{}", best.name),
        Rating::Low if load.crosses_hosts() && hardware.is_sold_with_rdma => {
            format!("low even for {on}{}, as when NCCL falls back on sockets", least.name)
        }
        Rating::Low => format!("low even for {on}{}", least.name),
        Rating::Depends if expectation.is_impossible(value) => format!(
            "more than {on}{} can carry, so the log is not from such hosts: check what was said of them",
            best.name
        ),
        Rating::Depends if expectation.is_too_small() => {
            let size = if load.kind.is_collective() { "8 GiB" } else { "512 MiB" };
            format!("this size is too small to fill the link: measure up to {size}")
        }
        Rating::Depends if best.normal.is_infinite() => {
            "nothing is published for this pattern; copies between single pairs can be rated"
                .to_owned()
        }
        Rating::Depends => {
            let fit = expectation.fit(value);
            let low = slowest(all().filter(|range| value < range.floor));
            let short = slowest(all().filter(|range| (range.floor..range.normal).contains(&value)));
            let verdicts = [
                ("normal", fit),
                ("below the usual", short.filter(|_| fit.is_none() || low.is_none())),
                ("low", low),
            ];
            let verdicts = verdicts
                .iter()
                .filter_map(|(word, range)| Some(format!("{word} for {}", (*range)?.name)));
            let advice = match least.name == best.name {
                true if expectation.is_held_to_like_networks() => {
                    "`diagnose` with no run looks for a slow part, and `floors` in --rated allows a network that is slower by design"
                }
                true => "measure again, and compare it with a like host",
                false => what_would_settle(load, hardware),
            };
            format!("{}; {advice}", Vec::from_iter(verdicts).join(", "))
        }
    }
}

fn what_would_settle(load: &Load, hardware: &Hardware) -> &'static str {
    let crosses_hosts = load.kind.is_collective() && load.crosses_hosts();
    match (load.kind, hardware.nic_count, hardware.nic_gbit) {
        (Kind::Collective(None), ..) => "name the collective with `import --collective`",
        (Kind::Collective(_), Some(_), Some(_)) if load.count(case::HOSTS).is_none() => {
            "the log's `Rank` lines would settle it"
        }
        _ if crosses_hosts && hardware.domain_gpus.is_some() => {
            "`nvidia-smi -q` shows whether the hosts share an NVLink clique"
        }
        (Kind::Collective(_), None, Some(_)) => "`nics_per_host` in --rated would settle it",
        (_, Some(_), None) if crosses_hosts => "`nic_gbs` in --rated would settle it",
        _ if hardware.platform.is_none() => "--platform or --rated would settle it",
        (Kind::Collective(_), None, None) if crosses_hosts || load.count(case::HOSTS).is_none() => {
            "this platform's network varies, so `nic_gbs` and `nics_per_host` in --rated would settle it"
        }
        _ => "--rated would settle it",
    }
}

/// With no GPU to go by, it says which of the usual ones the figure fits.
fn unknown(load: &Load, hardware: &Hardware, value: f64) -> String {
    let keys = match load.kind {
        Kind::HostCopy => "`host_link_gbs`",
        _ if load.crosses_hosts() => "`nic_gbs` and `nics_per_host`",
        Kind::Collective(_) if load.count(case::HOSTS).is_none() => {
            "`nic_gbs` and `nics_per_host` (for one host, `gpu_link_gbs`)"
        }
        _ => "`gpu_link_gbs`",
    };
    let lack = match hardware.printed_name {
        Some(name) if hardware.model.is_none() => {
            format!("nothing is known of the links of {name}")
        }
        Some(_) => "the links that it ran on are not known".to_owned(),
        None => "the results do not name the GPUs".to_owned(),
    };
    let lack =
        lack + &fits(load, hardware, value).map(|fits| format!(". {fits}")).unwrap_or_default();
    format!("{lack}; --platform, or {keys} in --rated, would settle it")
}

fn fits(load: &Load, hardware: &Hardware, value: f64) -> Option<String> {
    let (mut normal, mut networks, mut is_always_low) = (Vec::new(), Vec::new(), true);
    for model in GpuModel::all().iter().filter(|model| model.rdma_gbit.is_some()) {
        let hardware = hardware.with_model(model);
        let ranges = machines::ranges(load, &hardware);
        let guess = Expectation { load: load.clone(), hardware, ranges, is_by_own_links: false };
        let (rating, fit) =
            (guess.rating(value), guess.fit(value).filter(|fit| fit.carries(value)));
        normal.extend(
            fit.filter(|_| rating == Rating::Normal).map(|fit| (&model.name, fit.name.clone())),
        );
        networks.extend(fit.filter(|fit| fit.way == Way::Network).map(|fit| fit.name.clone()));
        is_always_low &= rating == Rating::Low;
    }
    let network = crate::most_common(networks).map(|(name, _)| format!("The figure fits {name}"));
    if hardware.printed_name.is_some() {
        return network;
    }
    let mut alike = grouped(normal, |(_, links)| links.clone());
    alike.sort_by_key(|(_, models)| std::cmp::Reverse(models.len()));
    let each = alike.iter().take(MOST_BUILDS).map(|(links, models)| {
        let models = Vec::from_iter(models.iter().map(|(name, _)| name.as_str()).take(MOST_MODELS));
        format!("{} with {links}", models.join(" or "))
    });
    match Vec::from_iter(each).join(", and for ") {
        _ if is_always_low => {
            Some("It is low for every GPU that is sold with NVLink and RDMA".into())
        }
        fits if fits.is_empty() => network,
        fits => Some(format!("It is normal for {fits}")),
    }
}
