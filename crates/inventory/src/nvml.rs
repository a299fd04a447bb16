//! What NVIDIA's management library knows. Using it creates no GPU context.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use fabricbench_model::Bandwidth;
use fabricbench_model::inventory::{Gpu, Nvlinks, PcieLink};
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enums::device::SampleValue;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::sys_exports::field_id as id;
use nvml_wrapper::{Device, Nvml, cuda_driver_version_major, cuda_driver_version_minor};

use crate::{VisibleGpu, pci};

/// More than any GPU has.
const MOST_NVLINKS: u32 = 36;

const ERROR_COUNTERS: [(&str, u32); 9] = [
    ("ecc_corrected", id::NVML_FI_DEV_ECC_SBE_VOL_TOTAL),
    ("ecc_uncorrected", id::NVML_FI_DEV_ECC_DBE_VOL_TOTAL),
    ("pcie_replays", id::NVML_FI_DEV_PCIE_REPLAY_COUNTER),
    ("nvlink_crc_flit", id::NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL),
    ("nvlink_crc_data", id::NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL),
    ("nvlink_replays", id::NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL),
    ("nvlink_recoveries", id::NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL),
    ("row_remap_pending", id::NVML_FI_DEV_REMAPPED_PENDING),
    ("row_remap_failed", id::NVML_FI_DEV_REMAPPED_FAILURE),
];

/// Idle clocks, and clocks that an operator chose, are no slow-down.
const SLOW_DOWNS: [(ThrottleReasons, &str); 5] = [
    (ThrottleReasons::SW_POWER_CAP, "power-cap"),
    (ThrottleReasons::SW_THERMAL_SLOWDOWN, "thermal"),
    (ThrottleReasons::HW_SLOWDOWN, "hardware-slowdown"),
    (ThrottleReasons::HW_THERMAL_SLOWDOWN, "hardware-thermal"),
    (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "power-brake"),
];

#[derive(Debug, Default)]
pub struct Survey {
    pub driver_version: Option<String>,
    pub cuda_version: Option<String>,
    /// In the order of the visible GPUs.
    pub gpus: Vec<Details>,
}

#[derive(Debug, Clone, Default)]
pub struct Details {
    /// The fields that NVML fills.
    pub gpu: Gpu,
    pub switch_links: u32,
    /// The PCI address at the far end of each active NVLink, unless they lead to switches.
    pub nvlink_ends: Vec<String>,
}

fn library() -> Option<&'static Nvml> {
    static NVML: OnceLock<Option<Nvml>> = OnceLock::new();
    NVML.get_or_init(|| Nvml::init().ok()).as_ref()
}

pub fn survey(visible: &[VisibleGpu]) -> Survey {
    let Some(nvml) = library() else { return Survey::default() };
    let dotted =
        |cuda| format!("{}.{}", cuda_driver_version_major(cuda), cuda_driver_version_minor(cuda));
    let details = |gpu: &VisibleGpu| GpuWatch::open(&gpu.uuid).map(|watch| watch.details());
    Survey {
        driver_version: nvml.sys_driver_version().ok(),
        cuda_version: nvml.sys_cuda_driver_version().ok().map(dotted),
        gpus: crate::at_once(visible, |gpu| details(gpu).unwrap_or_default()),
    }
}

/// Readings of one GPU that are cheap enough to take around each measurement.
#[derive(Debug)]
pub struct GpuWatch {
    /// The whole GPU, which owns the links, clocks and counters.
    board: Device<'static>,
    /// The MIG instance, if that is what was named.
    instance: Option<Device<'static>>,
}

impl GpuWatch {
    /// Takes either prefix for a MIG instance, since CUDA gives only the UUID's bytes.
    pub fn open(uuid: &str) -> Option<Self> {
        let nvml = library()?;
        let bare = uuid.trim_start_matches("GPU-").trim_start_matches("MIG-");
        let find = |prefix| nvml.device_by_uuid(format!("{prefix}-{bare}")).ok();
        let device = find("GPU").or_else(|| find("MIG"))?;
        Some(match device.mig_is_mig_device_handle() {
            Ok(true) => Self { board: device.mig_parent_device().ok()?, instance: Some(device) },
            _ => Self { board: device, instance: None },
        })
    }

    /// The link at this moment. Read it under load: an idle GPU lowers its generation.
    pub fn pcie_link(&self) -> Option<PcieLink> {
        link(self.board.current_pcie_link_gen().ok()?, self.board.current_pcie_link_width().ok()?)
    }

    /// Why the GPU is holding its clocks down at this moment.
    pub fn throttling(&self) -> Vec<String> {
        self.board.current_throttle_reasons().map(slow_downs).unwrap_or_default()
    }

    /// The error counters that this GPU keeps, by name.
    pub fn errors(&self) -> BTreeMap<String, u64> {
        let values = self.fields(&ERROR_COUNTERS.map(|(_, field)| field));
        let named = ERROR_COUNTERS.iter().zip(values);
        named.filter_map(|((name, _), value)| Some(((*name).to_owned(), value?))).collect()
    }

    /// How many compute processes have a context on the GPU, the caller included.
    pub fn process_count(&self) -> Option<usize> {
        let device = self.instance.as_ref().unwrap_or(&self.board);
        device.running_compute_processes().ok().map(|processes| processes.len())
    }

    fn fields(&self, ids: &[u32]) -> Vec<Option<u64>> {
        let ids: Vec<FieldId> = ids.iter().copied().map(FieldId).collect();
        let samples = self.board.field_values_for(&ids).unwrap_or_default();
        let count = |value| match value {
            SampleValue::U32(count) => Some(u64::from(count)),
            SampleValue::U64(count) => Some(count),
            SampleValue::I64(count) => u64::try_from(count).ok(),
            SampleValue::F64(_) => None,
        };
        samples.into_iter().map(|sample| count(sample.ok()?.value.ok()?)).collect()
    }

    fn positive_field(&self, id: u32) -> Option<u64> {
        self.fields(&[id]).pop().flatten().filter(|value| *value > 0)
    }

    fn details(&self) -> Details {
        let board = &self.board;
        let best = board.max_pcie_link_gen().ok().zip(board.max_pcie_link_width().ok());
        let states: Vec<bool> = (0..MOST_NVLINKS)
            .map_while(|index| board.link_wrapper_for(index).is_active().ok())
            .collect();
        let active: Vec<u32> = (0..).zip(&states).filter(|(_, up)| **up).map(|(i, _)| i).collect();
        let switched = self.positive_field(id::NVML_FI_DEV_NVSWITCH_CONNECTED_LINK_COUNT);
        let far_end = |index: &u32| board.link_wrapper_for(*index).remote_pci_info().ok();
        let ends = active.iter().filter(|_| switched.is_none()).filter_map(far_end);
        let gpu = Gpu {
            uuid: self.instance.as_ref().unwrap_or(board).uuid().ok(),
            pcie: self.pcie_link(),
            pcie_max: best.and_then(|(generation, width)| link(generation, width)),
            nvlinks: (!states.is_empty()).then(|| Nvlinks {
                active: active.len() as u32,
                total: states.len() as u32,
                rate_gbs: self.nvlink_rate(),
            }),
            c2c: self.positive_field(id::NVML_FI_DEV_C2C_LINK_COUNT).is_some(),
            mig: self.instance.is_some(),
            serial: board.serial().ok(),
            firmware: board.vbios_version().ok(),
            errors: self.errors(),
            ..Gpu::default()
        };
        Details {
            gpu,
            switch_links: switched.unwrap_or(0).min(active.len() as u64) as u32,
            nvlink_ends: ends.map(|end| pci::normal_address(&end.bus_id)).collect(),
        }
    }

    fn nvlink_rate(&self) -> Option<Bandwidth> {
        let common = self.positive_field(id::NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON);
        common.or_else(|| self.positive_field(id::NVML_FI_DEV_NVLINK_GET_SPEED)).map(data_rate)
    }
}

fn link(generation: u32, width: u32) -> Option<PcieLink> {
    (generation > 0 && width > 0).then_some(PcieLink { generation, width })
}

fn slow_downs(reasons: ThrottleReasons) -> Vec<String> {
    let active = SLOW_DOWNS.iter().filter(|(reason, _)| reasons.contains(*reason));
    active.map(|(_, name)| (*name).to_owned()).collect()
}

/// NVML gives an NVLink's signalling rate in MB/s, with up to 7% of line coding on top of a data
/// rate that is a multiple of 25 GB/s.
fn data_rate(signalling: u64) -> Bandwidth {
    let signalling = signalling as f64 / 1e3;
    let data = (signalling / 25.0).floor() * 25.0;
    Bandwidth(if signalling <= data * 1.07 { data } else { signalling })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvlink_rates_leave_out_line_coding() {
        let rates = [25_000, 25_781, 26_562, 53_125, 14_062].map(|rate| data_rate(rate).0);
        assert_eq!(rates, [25.0, 25.0, 25.0, 50.0, 14.062]);
    }

    #[test]
    fn idling_is_no_slow_down() {
        let idle = ThrottleReasons::GPU_IDLE | ThrottleReasons::APPLICATIONS_CLOCKS_SETTING;
        assert!(slow_downs(idle).is_empty());
        assert_eq!(slow_downs(idle | ThrottleReasons::SW_THERMAL_SLOWDOWN), ["thermal"]);
    }
}
