//! NVSHMEM's host interface, as its headers declare it. Device addresses pass as 64-bit numbers.

use std::ffi::{c_int, c_uint, c_void};
use std::ops::RangeInclusive;
use std::path::Path;
use std::ptr;

use crate::collective::nccl::functions;
use crate::cuda::sys::{CUmodule, CUstream};
use crate::error::{Error, Result};
use crate::system::library;

/// The releases whose headers declare the structs below.
const KNOWN: RangeInclusive<[c_int; 2]> = [3, 3]..=[3, 9];
const INIT_WITH_UNIQUE_ID: c_uint = 1 << 3;
/// This status, and the two for shared GPUs that follow it.
const INITIALISED: RangeInclusive<c_int> = 2..=4;

/// Each struct starts with this: the first revision of its layout, and its size.
const fn first_revision<T>() -> c_int {
    (1 << 16) + size_of::<T>() as c_int
}

#[repr(C, align(4))]
pub struct UniqueId(pub [u8; 128]);

#[repr(C)]
struct UniqueIdArguments {
    version: c_int,
    id: *const UniqueId,
    rank: c_int,
    ranks: c_int,
}

#[repr(C)]
struct InitArguments {
    version: c_int,
    unique_id: UniqueIdArguments,
    padding: [u8; 96],
}

#[repr(C)]
pub struct InitAttributes {
    version: c_int,
    mpi_communicator: *mut c_void,
    arguments: InitArguments,
}

const _: () = assert!(
    size_of::<UniqueIdArguments>() == 24
        && size_of::<InitArguments>() == 128
        && size_of::<InitAttributes>() == 144
);

functions! {
    required {
        nvshmemx_vendor_get_version_info(*mut c_int, *mut c_int, *mut c_int) -> ();
        nvshmemx_get_uniqueid(*mut UniqueId) -> c_int;
        nvshmemx_set_attr_uniqueid_args(c_int, c_int, *const UniqueId, *mut InitAttributes) -> c_int;
        nvshmemx_hostlib_init_attr(c_uint, *mut InitAttributes) -> c_int;
        nvshmemx_init_status() -> c_int;
        nvshmemx_cumodule_init(CUmodule) -> c_int;
        nvshmemx_barrier_all_on_stream(CUstream) -> ();
        nvshmem_malloc(usize) -> u64;
        nvshmem_free(u64) -> ();
        nvshmem_ptr(u64, c_int) -> u64;
    }
    optional {}
}

impl Api {
    /// Refuses a release whose structs are not known, before any is passed to it.
    pub fn load(path: &Path) -> Result<&'static Self> {
        let api = library::open(path, |library| {
            // SAFETY: the file is NVSHMEM 3, by its name.
            unsafe { Self::find(library) }
        });
        let api = api.map_err(|why| unsupported(&format!("NVSHMEM cannot be loaded ({why})")))?;
        ensure_known(api.release())?;
        Ok(Box::leak(Box::new(api)))
    }

    fn release(&self) -> [c_int; 3] {
        let [mut major, mut minor, mut patch] = [0; 3];
        // SAFETY: it writes three integers, and needs no initialisation.
        unsafe { (self.nvshmemx_vendor_get_version_info)(&mut major, &mut minor, &mut patch) };
        [major, minor, patch]
    }

    /// Such as `3.4.5`.
    pub fn version(&self) -> String {
        self.release().map(|part| part.to_string()).join(".")
    }

    /// This process then holds the listener that the id names.
    pub fn unique_id(&self) -> Result<UniqueId> {
        let mut id = UniqueId([0; 128]);
        id.0[..4].copy_from_slice(&first_revision::<UniqueId>().to_ne_bytes());
        // SAFETY: the struct has the layout that it declares.
        match unsafe { (self.nvshmemx_get_uniqueid)(&mut id) } {
            0 => Ok(id),
            status => Err(Error::Refused(format!(
                "NVSHMEM could not listen for its ranks (status {status}): set \
                 NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME to an interface in the agent's environment"
            ))),
        }
    }

    /// Every rank calls it, with its GPU's primary context current.
    pub fn initialise(&self, id: &UniqueId, rank: u32, ranks: u32) -> Result<()> {
        let version = first_revision::<UniqueIdArguments>();
        let mut attributes = InitAttributes {
            version: first_revision::<InitAttributes>(),
            mpi_communicator: ptr::null_mut(),
            arguments: InitArguments {
                version: first_revision::<InitArguments>(),
                unique_id: UniqueIdArguments { version, id: ptr::null(), rank: -1, ranks: -1 },
                padding: [0; 96],
            },
        };
        let (rank, ranks) = (rank as c_int, ranks as c_int);
        // SAFETY: the structs have the layouts that they declare, and outlive the calls.
        let (met, status) = unsafe {
            let met = (self.nvshmemx_set_attr_uniqueid_args)(rank, ranks, id, &mut attributes) == 0
                && (self.nvshmemx_hostlib_init_attr)(INIT_WITH_UNIQUE_ID, &mut attributes) == 0;
            (met, (self.nvshmemx_init_status)())
        };
        // It reports success once the ranks have met, even where the GPU's part then failed.
        let problem = match (met, INITIALISED.contains(&status)) {
            (true, true) => return Ok(()),
            (false, _) => "NVSHMEM's ranks could not meet: set NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME",
            (true, false) => {
                "NVSHMEM could not connect the GPUs, which needs peer access or a transport such \
                 as InfiniBand: use `--library nccl`, or to see why, set NVSHMEM_DEBUG=INFO"
            }
        };
        Err(Error::Library(format!("{problem} in the agent's environment")))
    }
}

pub fn ensure_known([major, minor, patch]: [c_int; 3]) -> Result<()> {
    match KNOWN.contains(&[major, minor]) {
        true => Ok(()),
        false => Err(unsupported(&format!("NVSHMEM {major}.{minor}.{patch} is not supported"))),
    }
}

fn unsupported(cause: &str) -> Error {
    let ([major, oldest], [_, newest]) = KNOWN.into_inner();
    Error::Skipped(format!("{cause}: install a release from {major}.{oldest} to {major}.{newest}"))
}
