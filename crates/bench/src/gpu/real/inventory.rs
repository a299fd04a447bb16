//! The host's inventory, with the GPUs that the driver offers. It makes no context.

use fabricbench_inventory::VisibleGpu;
use fabricbench_model::Inventory;
use fabricbench_model::worker::HostSetup;

use crate::cuda::Device;
use crate::error::Result;

pub fn inventory(setup: &HostSetup) -> Inventory {
    let devices = Device::all();
    let visible = devices.clone().and_then(|devices| devices.iter().map(describe).collect());
    let mut inventory =
        fabricbench_inventory::collect(visible.map_err(|error| error.to_string()), setup);
    let devices = devices.unwrap_or_default();
    for link in &mut inventory.gpu_links {
        let ends = devices.get(link.a as usize).zip(devices.get(link.b as usize));
        link.peer_access = ends.and_then(|(a, b)| a.can_access(*b).ok());
    }
    inventory
}

fn describe(device: &Device) -> Result<VisibleGpu> {
    Ok(VisibleGpu {
        uuid: device.uuid()?,
        model: device.name()?,
        memory_bytes: device.memory()?,
        pci_address: device.pci_address()?,
    })
}
