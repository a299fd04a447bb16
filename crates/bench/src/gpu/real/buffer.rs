//! Buffers on a GPU, and the five kinds of host memory.

use fabricbench_model::Bytes;
use fabricbench_model::case::Memory;

use crate::cuda::{Context, DeviceMemory, PinnedMemory, Registration};
use crate::error::{Error, Result};
use crate::gpu::{Residence, Span};
use crate::system::{Mapping, limits, numa};

pub struct Buffer {
    address: u64,
    /// Where kernels reach it, if they can.
    mapped: Option<u64>,
    size: Bytes,
    owner: Option<Context>,
    _memory: Backing,
}

/// Held only to be dropped, a registration before the memory that it pins.
enum Backing {
    Device { _memory: DeviceMemory },
    Pinned { _memory: PinnedMemory },
    Own { _registration: Option<Registration>, _memory: Mapping },
}

/// The start of a span that lies inside its buffer.
pub struct Located<'a> {
    pub address: u64,
    pub mapped: Option<u64>,
    /// For device memory.
    pub owner: Option<&'a Context>,
}

impl Buffer {
    pub fn on_device(context: &Context, size: Bytes) -> Result<Self> {
        let memory = DeviceMemory::new(context, size)?;
        let (address, owner) = (memory.address, Some(context.clone()));
        let _memory = Backing::Device { _memory: memory };
        Ok(Self { address, mapped: Some(address), size, owner, _memory })
    }

    /// Its pages are placed by the calling thread's NUMA policy.
    pub fn on_host(context: &Context, kind: Memory, size: Bytes) -> Result<(Self, Residence)> {
        let mut residence = Residence { locked: kind != Memory::Pageable, ..Residence::default() };
        let (pointer, _memory) = match kind {
            Memory::Pinned => {
                limits::ensure_room(size)?;
                let memory = PinnedMemory::new(context, size)?;
                (memory.pointer, Backing::Pinned { _memory: memory })
            }
            _ => {
                let memory = own_memory(kind, size, &mut residence)?;
                let register = matches!(kind, Memory::Registered | Memory::HugePages);
                // SAFETY: `Backing` drops the registration before the memory.
                let registration =
                    register.then(|| unsafe { Registration::new(context, memory.pointer(), size) });
                let _registration = registration.transpose()?;
                (memory.pointer(), Backing::Own { _registration, _memory: memory })
            }
        };
        let mapped = context.mapped_address(pointer)?;
        residence.pinned = mapped.is_some();
        residence.node = numa::node_of_memory(pointer, size.0 as usize);
        if !residence.pinned && !matches!(kind, Memory::Pageable | Memory::Locked) {
            return Err(Error::Refused(format!("the driver does not see {kind} memory as pinned")));
        }
        Ok((Self { address: pointer as u64, mapped, size, owner: None, _memory }, residence))
    }

    pub fn locate(&self, span: Span) -> Option<Located<'_>> {
        (span.offset.checked_add(span.size.0)? <= self.size.0).then(|| Located {
            address: self.address + span.offset,
            mapped: self.mapped.map(|start| start + span.offset),
            owner: self.owner.as_ref(),
        })
    }
}

fn own_memory(kind: Memory, size: Bytes, residence: &mut Residence) -> Result<Mapping> {
    if kind == Memory::HugePages {
        let (memory, pages) = Mapping::on_huge_pages(size)?;
        residence.huge_pages = Some(pages);
        return Ok(memory);
    }
    let mut memory = Mapping::anonymous(size)?;
    if kind != Memory::Pageable {
        memory.lock()?;
    }
    memory.touch();
    Ok(memory)
}

impl Located<'_> {
    /// For host memory.
    pub fn bytes(&self, size: Bytes) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.address as *mut u8, size.0 as usize)
    }
}
