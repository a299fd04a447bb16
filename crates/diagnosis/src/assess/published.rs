//! Narrows what links can carry to what was published for machines with those links.

use fabricbench_model::Bytes;
use fabricbench_model::stats::median;
use fabricbench_platform::{Figure, Job, Over, Platform};

use super::hardware::{Hardware, gbs};
use super::load::{Kind, Load};
use super::machines::Shape;
use super::range::{Range, Start, Way, busy};

/// Inside a host, the share of the lowest published figure from which a figure is normal.
const MARGIN_INSIDE: f64 = 0.9;
/// Between hosts, that share of their median.
const MARGIN_BETWEEN_HOSTS: f64 = 0.8;
/// So much of a figure that is known to be healthy is always normal.
const TIGHTEST: f64 = 0.95;
/// Between hosts, less than this share of the lowest is low on any machine with the same links.
const FAR_BELOW: f64 = 0.62;
/// On a machine that only has the same links, the floor lies at least this far below that.
const LIKE_MACHINE: f64 = 0.8;
const MOST_SOURCES: usize = 3;

/// The links that a range stands for.
#[derive(Clone, Copy)]
pub struct Machine {
    /// Of a collective.
    pub shape: Option<Shape>,
    pub over: Over,
    /// Of the link that is tested or, between hosts, of those between a host's GPUs.
    pub rate: f64,
    /// Of a host's NICs together.
    pub network: Option<f64>,
}

impl Machine {
    fn is_like(self, platform: &Platform, kind: Kind) -> bool {
        let gpus = &platform.gpus;
        let others = self.shape.map_or(1, |shape| shape.per_host().max(2) - 1);
        let rate = match (kind, self.over) {
            (Kind::HostCopy, _) => {
                gpus.c2c.as_ref().map(|links| links.rate().0).or(gpus.host_pcie().map(gbs))
            }
            (_, Over::Pcie) => gpus.pcie.map(gbs),
            _ => gpus.board().map(|board| board.rate_to(others)),
        };
        let network = platform.network.as_ref().map(|own| own.port_rate().0 * f64::from(own.count));
        let is_same = |a: Option<f64>, b: f64| a.is_some_and(|a| (a - b).abs() < 0.001 * b);
        is_same(rate, self.rate) && self.network.is_none_or(|own| is_same(network, own))
    }
}

pub fn apply(
    load: &Load,
    hardware: &Hardware,
    machine: Machine,
    by_links: Range,
    start: Start,
) -> Range {
    let size = load.measurement.case.size();
    let job = Job {
        benchmark: &load.measurement.benchmark,
        hosts: machine.shape.map_or(1, |shape| shape.hosts),
        ranks: machine.shape.map(|shape| shape.ranks),
        size,
        over: machine.over,
        in_switch: load.may_reduce_in_switch(),
    };
    let is_like = |platform: &&Platform| machine.is_like(platform, load.kind);
    let own = hardware.platform.filter(is_like).and_then(|own| Some((own, own.expected(&job)?)));
    let figures: Vec<(&Platform, &Figure)> = match own {
        Some((own, _)) => own.references(&job).into_iter().map(|figure| (own, figure)).collect(),
        // What PCIe gives between GPUs depends on the rest of the machine.
        None if machine.over == Over::Pcie => Vec::new(),
        None => {
            let alike = hardware.known.iter().map(|platform| &**platform).filter(is_like);
            let all = alike
                .flat_map(|platform| platform.figures.iter().map(move |figure| (platform, figure)));
            all.filter(|(_, figure)| figure.covers(&job) && (figure.gbs.is_some() || job.hosts > 1))
                .collect()
        }
    };
    let mut range = by_links.at_size(size, start);
    let large = if load.kind.is_collective() { Bytes::gib(8) } else { Bytes::mib(512) };
    let at_size = |figure: &Figure| {
        let (gbs, then) = (figure.gbs.or(figure.floor_gbs)?, figure.size.unwrap_or(large));
        let ratio = busy(size, gbs, start.usual_us) / busy(Some(then), gbs, start.usual_us);
        Some(gbs * ratio.min(1.0))
    };
    // Not every machine of a kind can reduce in the switch.
    let counts = |(_, figure): &&(&Platform, &Figure)| own.is_some() || !figure.in_switch;
    let each = |is_measured: bool| {
        let figures =
            figures.iter().filter(counts).filter(move |(_, own)| own.gbs.is_some() == is_measured);
        figures.filter_map(|(_, figure)| at_size(figure))
    };
    let values = || each(true);
    let lowest = values().reduce(f64::min);
    if let Some((lowest, typical)) = lowest.zip(median(values())) {
        let normal = match job.hosts {
            1 => MARGIN_INSIDE * lowest,
            _ => (MARGIN_BETWEEN_HOSTS * typical).min(TIGHTEST * lowest),
        };
        // Hosts with one PCIe link differ in their memory and processors.
        let differs = own.is_none() && matches!(range.way, Way::Pcie | Way::C2c);
        range.normal = if differs { range.normal.min(normal) } else { normal };
        let floor = if job.hosts > 1 && !range.is_too_small { FAR_BELOW * lowest } else { 0.0 };
        (range.floor, range.typical) =
            (range.floor.max(floor).min(LIKE_MACHINE * range.normal), typical);
        range.is_published = true;
    }
    // What another operator would test again is not normal, though it may not be low here.
    if let Some(floor) = each(false).reduce(f64::min).filter(|_| own.is_none()) {
        range.normal =
            range.normal.max(floor.min(lowest.map_or(floor, |lowest| TIGHTEST * lowest)));
        range.typical = range.typical.max(range.normal);
    }
    if let Some((_, expected)) = own.filter(|_| !range.is_too_small) {
        range.floor = expected.floor.0;
        range.normal = if values().next().is_some() {
            range.normal
        } else {
            range.normal.min(1.1 * range.floor)
        };
        range.normal = range.normal.max(range.floor);
        range.typical = range.typical.max(range.normal);
    }
    range.high = figures.iter().filter_map(|(_, figure)| figure.gbs).fold(range.high, f64::max);
    let mut cited: Vec<(&str, String)> = Vec::new();
    let is_own_gpu = |platform: &Platform| {
        hardware.model.is_some()
            && fabricbench_platform::GpuModel::named(&platform.gpus.models[0]) == hardware.model
    };
    let mut figures = figures.clone();
    figures.sort_by_key(|(platform, figure)| (!is_own_gpu(platform), figure.gbs.is_none()));
    for (platform, figure) in figures {
        let source = platform.source_of(figure).unwrap_or("its platform file");
        let what = match (figure.gbs, figure.floor_gbs) {
            (Some(gbs), _) => format!("{gbs} GB/s"),
            (_, floor) => format!("a floor of {} GB/s", floor.unwrap_or_default()),
        };
        let is_new = cited.len() < MOST_SOURCES && cited.iter().all(|(known, _)| *known != source);
        cited.extend(is_new.then(|| (source, format!("{what} on {}: {source}", platform.id))));
    }
    range.sources.splice(0..0, cited.into_iter().map(|(_, line)| line));
    range
}
