//! Page-aligned memory, straight from the kernel.

use std::fs::File;
use std::{io, ptr, slice};

use fabricbench_model::Bytes;
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use super::limits;
use crate::error::{Error, Result};

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub struct Mapping {
    base: *mut u8,
    mapped: usize,
    /// The usable part, which may be aligned more strictly than `base`.
    start: *mut u8,
    length: usize,
}

impl Mapping {
    fn map(length: usize, flags: MapFlags) -> io::Result<Self> {
        // SAFETY: a new anonymous mapping at an address of the kernel's choice overlaps nothing.
        let base =
            unsafe { mm::mmap_anonymous(ptr::null_mut(), length, READ_WRITE, flags) }?.cast();
        Ok(Self { base, mapped: length, start: base, length })
    }

    /// Its pages are placed when they are first written.
    pub fn anonymous(size: Bytes) -> Result<Self> {
        limits::ensure_room(size)?;
        Self::map(size.0 as usize, MapFlags::PRIVATE).map_err(|error| {
            Error::Skipped(format!(
                "{size} of host memory cannot be had ({error}): choose a smaller size"
            ))
        })
    }

    /// The first `size` bytes of a file that is at least that long and that nothing else changes.
    pub fn of_file(file: &File, size: Bytes) -> io::Result<Self> {
        let length = size.0 as usize;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let base =
            unsafe { mm::mmap(ptr::null_mut(), length, READ_WRITE, MapFlags::SHARED, file, 0) }?;
        Ok(Self { base: base.cast(), mapped: length, start: base.cast(), length })
    }

    /// Anonymous memory that asks for transparent huge pages, and may or may not get them.
    pub fn preferring_huge_pages(size: Bytes) -> Result<Self> {
        let page = huge_page_size();
        let whole = (size.0 as usize).next_multiple_of(page);
        let mut mapping = Self::anonymous(Bytes((whole + page) as u64))?;
        mapping.start = mapping.base.map_addr(|address| address.next_multiple_of(page));
        mapping.length = size.0 as usize;
        #[cfg(target_os = "linux")]
        // SAFETY: the range lies in the mapping, and the advice does not change its contents.
        let _ = unsafe { mm::madvise(mapping.start.cast(), whole, mm::Advice::LinuxHugepage) };
        Ok(mapping)
    }

    /// Memory that is known to lie on huge pages, and their kind: `reserved` or `transparent`.
    pub fn on_huge_pages(size: Bytes) -> Result<(Self, &'static str)> {
        #[cfg(target_os = "linux")]
        if let Some(page) = super::field(&super::read("/proc/meminfo"), "Hugepagesize:") {
            let whole = size.0.next_multiple_of(page << 10) as usize;
            if let Ok(mut mapping) = Self::map(whole, MapFlags::PRIVATE | MapFlags::HUGETLB) {
                mapping.length = size.0 as usize;
                mapping.touch();
                return Ok((mapping, "reserved"));
            }
        }
        let mut mapping = Self::preferring_huge_pages(size)?;
        mapping.touch();
        let huge = mapping.transparent_huge_bytes();
        if huge < size {
            return Err(Error::Refused(format!(
                "only {huge} of {size} could be put on huge pages: reserve some with `sysctl \
                 vm.nr_hugepages`, or set transparent huge pages to madvise"
            )));
        }
        Ok((mapping, "transparent"))
    }

    fn transparent_huge_bytes(&self) -> Bytes {
        let areas = super::read("/proc/self/smaps");
        let own = areas.split_once(&format!("\n{:08x}-", self.start.addr()));
        Bytes::kib(own.and_then(|(_, area)| super::field(area, "AnonHugePages:")).unwrap_or(0))
    }

    /// How much of it is in memory. For a file, that is how much the page cache holds.
    pub fn resident(&self) -> Bytes {
        let page = rustix::param::page_size();
        let mut pages = vec![0u8; self.length.div_ceil(page)];
        // SAFETY: the range lies in the mapping, and the kernel writes a byte for each page.
        unsafe { libc::mincore(self.start.cast(), self.length, pages.as_mut_ptr().cast()) };
        Bytes((pages.iter().filter(|state| **state & 1 == 1).count() * page) as u64)
    }

    /// Places every page now, by the calling thread's NUMA policy.
    pub fn touch(&mut self) {
        self.bytes_mut().iter_mut().step_by(rustix::param::page_size()).for_each(|byte| *byte = 1);
    }

    /// Keeps the pages in memory until they are unmapped.
    pub fn lock(&self) -> Result<()> {
        // SAFETY: the range lies in the mapping.
        unsafe { mm::mlock(self.start.cast(), self.length) }.map_err(|error| {
            let limit = getrlimit(Resource::Memlock).current.map(Bytes);
            Error::Refused(format!(
                "{} of host memory cannot be locked ({error}); the memlock limit is {}: raise it \
                 with `ulimit -l unlimited`, LimitMEMLOCK=infinity or --ulimit memlock=-1",
                Bytes(self.length as u64),
                limit.map_or("unlimited".to_owned(), |limit| limit.to_string()),
            ))
        })
    }

    pub fn pointer(&self) -> *mut u8 {
        self.start
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range is mapped and readable for as long as `self` lives.
        unsafe { slice::from_raw_parts(self.start, self.length) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: it is this value's mapping, and no borrow of it is left.
        let _ = unsafe { mm::munmap(self.base.cast(), self.mapped) };
    }
}

/// 2 MiB on x86, but 512 MiB on Arm hosts with 64 KiB pages.
fn huge_page_size() -> usize {
    super::read("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size").parse().unwrap_or(2 << 20)
}
