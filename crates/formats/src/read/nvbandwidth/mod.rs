//! nvbandwidth. Its text and its JSON both give a [`Session`] and a matrix for each test case.

mod cases;
mod json;
mod text;

use std::collections::BTreeMap;

use fabricbench_model::inventory::version;
use fabricbench_model::observed::{self, Statistic, Timing};
use fabricbench_model::{Bytes, Flag, Measurement, Micros, Observed, Outcome, case};
pub use json::read as read_json;
pub use text::TOOL;

use self::cases::{Figure, KnownCases, TestCase};
use super::matrix::Matrix;
use super::method;
use crate::harvest::{Device, Harvest, excerpt, set_rate};
use crate::input::pattern;
use crate::{Problem, names};

const NAME: &str = "nvbandwidth";

/// What one run of nvbandwidth says before its results.
#[derive(Debug, Default)]
struct Session {
    version: Option<String>,
    driver: Option<String>,
    /// By the number of their row or column.
    devices: BTreeMap<usize, Device>,
    tests: KnownCases,
}

impl Session {
    /// Whether the version is known, and at least `0.minor`.
    fn is_at_least(&self, minor: u32) -> bool {
        let numbers = || {
            let found = pattern!(r"[0-9]+[.,][0-9]+").find(self.version.as_deref()?)?;
            let (major, minor) = found.as_str().split_once(['.', ','])?;
            Some((major.parse::<u32>().ok()?, minor.parse::<u32>().ok()?))
        };
        numbers() >= Some((0, minor))
    }

    /// Reads `NVIDIA H200 (00000000:00:06)`. Old versions print no address.
    fn add_device(&mut self, number: usize, host: Option<&str>, index: u32, description: &str) {
        let parts = pattern!(r"^(.*?) *(?:\(([0-9a-fA-F:]+)\).*)?$").captures(description.trim());
        let part =
            |at| Some(parts.as_ref()?.get(at)?.as_str()).filter(|it| !it.is_empty()).map(excerpt);
        let device = Device { host: host.map(excerpt), index, address: part(2), model: part(1) };
        if number < crate::limits::GPUS {
            self.devices.insert(number, device);
        }
    }

    fn device(&self, number: usize) -> Device {
        let host = || self.devices.values().next().and_then(|device| device.host.clone());
        let unlisted = || Device { host: host(), index: number as u32, ..Device::default() };
        self.devices.get(&number).cloned().unwrap_or_else(unlisted)
    }

    fn observed(&self) -> Observed {
        let mut observed = method(Timing::GatedEvents, Statistic::Median);
        observed.set_known(observed::DRIVER_VERSION, self.driver.as_deref());
        observed
    }

    /// A bare measurement of `test` on the devices with these numbers.
    fn measurement(
        &self,
        test: &TestCase,
        numbers: &[usize],
        harvest: &mut Harvest,
    ) -> Result<Measurement, Problem> {
        let devices: Vec<Device> = numbers.iter().map(|number| self.device(*number)).collect();
        let mut one =
            Measurement::new(&test.benchmark, test.case.clone(), harvest.place(&devices)?);
        if let Some(driver) = &self.driver {
            let mut hosts = one.placement.hosts.iter();
            hosts.try_for_each(|host| harvest.hosts.add_version(host, version::DRIVER, driver))?;
        }
        one.case.set_known(case::HOSTS, Some(one.placement.hosts.len()).filter(|hosts| *hosts > 1));
        one.flags.extend(
            one.placement.gpus.iter().any(|gpu| gpu.context > 0).then_some(Flag::SharedGpu),
        );
        Ok(one)
    }

    fn add_matrix(
        &mut self,
        name: &str,
        description: &str,
        matrix: &Matrix,
        harvest: &mut Harvest,
    ) -> Result<(), Problem> {
        harvest.tool(NAME, self.version.as_deref());
        let test = self.tests.of(name, description);
        if !matrix.is_whole(test.rows(matrix)) {
            harvest.gap(&format!("the matrix of {} is incomplete", excerpt(name)));
        }
        let is_halved = test.halves_its_buffer() && (self.version.is_none() || self.is_at_least(7));
        let observed = self.observed();
        for (row, column, printed) in matrix.cells() {
            let mut one = self.measurement(&test, &test.ends(row, column, matrix), harvest)?;
            one.observed = observed.clone();
            match test.figure {
                Figure::Latency => self.set_latency(&mut one, printed, harvest),
                Figure::Rate => {
                    harvest.unprinted_size(NAME, &mut one);
                    let size = one.case.size().filter(|_| is_halved);
                    one.case.set_known(case::SIZE_BYTES, size.map(|size| size.0.div_ceil(2)));
                    let gpus = one.placement.gpus.len() as u64;
                    let pattern = one.case.word(case::PATTERN);
                    one.case.set_known(case::GPUS, pattern.map(|_| gpus));
                    let copies = pattern.and_then(|pattern| names::pattern_edges(pattern, gpus));
                    set_rate(&mut one, printed, copies.unwrap_or(1));
                }
            }
            harvest.add(one)?;
        }
        Ok(())
    }

    fn set_latency(&self, one: &mut Measurement, nanoseconds: f64, harvest: &mut Harvest) {
        // Moving the point in the text keeps the printed digits, which a division would blur.
        one.time_us = format!("{nanoseconds}e-3").parse().ok().map(Micros);
        one.case.set_known(case::SIZE_BYTES, self.is_at_least(7).then_some(Bytes::mib(2)));
        one.observed.remove(observed::TIMING);
        one.observed.set(observed::STATISTIC, Statistic::Mean);
        if one.placement.gpus.len() == 2 && self.version.is_some() && !self.is_at_least(8) {
            one.flags.insert(Flag::Biased);
            harvest
                .caveat("before v0.8, nvbandwidth's device-to-device latency was that to the host");
        }
    }

    /// nvbandwidth stops at its first error, and does not say which GPU it was testing.
    fn add_error(
        &self,
        name: Option<&str>,
        message: &str,
        harvest: &mut Harvest,
    ) -> Result<(), Problem> {
        harvest.tool(NAME, self.version.as_deref());
        let name = name.unwrap_or(NAME);
        let mut one = self.measurement(&TestCase::of(name, ""), &[], harvest)?;
        one.observed = self.observed();
        one.placement.hosts.extend(harvest.host_of(&self.device(0)));
        let is_wrong_data =
            message.contains("Invalid value when checking") || message.contains("errorFlag");
        let outcome = if is_wrong_data { Outcome::WrongData } else { Outcome::Failed };
        let place =
            one.placement.hosts.first().map(|host| format!(" on {host}")).unwrap_or_default();
        let reason = format!("{} stopped{place}: {}", excerpt(name), excerpt(message));
        harvest.gap(&reason);
        harvest.add(one.ended(outcome, reason))
    }
}

fn note_waived(harvest: &mut Harvest) {
    harvest.caveat("nvbandwidth waived test cases that the host cannot run; they are left out");
}
