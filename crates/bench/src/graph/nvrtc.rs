//! NVRTC, the run-time compiler, as `nvrtc.h` declares it. The graph kernels are compiled at run
//! time because they need the loaded NVSHMEM's headers, and a newer PTX than the shipped kernels.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

use super::cache;
use crate::collective::nccl::{functions, locate};
use crate::error::{Error, Result};
use crate::session::Session;
use crate::system::library;

const MOST_LOG_LINES: usize = 4;

type Program = *mut c_void;
type Length = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type Contents = unsafe extern "C" fn(Program, *mut u8) -> c_int;

functions! {
    required {
        nvrtcVersion(*mut c_int, *mut c_int) -> c_int;
        nvrtcCreateProgram(
            *mut Program,
            *const c_char,
            *const c_char,
            c_int,
            *const *const c_char,
            *const *const c_char
        ) -> c_int;
        nvrtcDestroyProgram(*mut Program) -> c_int;
        nvrtcCompileProgram(Program, c_int, *const *const c_char) -> c_int;
        nvrtcGetProgramLogSize(Program, *mut usize) -> c_int;
        nvrtcGetProgramLog(Program, *mut u8) -> c_int;
        nvrtcGetCUBINSize(Program, *mut usize) -> c_int;
        nvrtcGetCUBIN(Program, *mut u8) -> c_int;
    }
    optional {}
}

pub struct Nvrtc {
    api: Api,
    pub path: PathBuf,
    version: String,
    driver_version: u32,
}

impl Nvrtc {
    /// The newest whose output a driver of this version, such as 12040, can load.
    pub fn find(environment: Option<&Path>, driver_version: u32) -> Result<Self> {
        let major = driver_version / 1000;
        let names = Vec::from_iter((12..=major).rev().map(|major| format!("libnvrtc.so.{major}")));
        let path = locate(&Vec::from_iter(names.iter().map(String::as_str)), environment);
        let remedy = match major {
            ..=12 => "install the CUDA toolkit, or `pip install nvidia-cuda-nvrtc-cu12`",
            _ => "install the CUDA toolkit, or `pip install nvidia-cuda-nvrtc`",
        };
        let path = path.ok_or_else(|| {
            let names = names.join(" or ");
            Error::Skipped(format!("NVRTC ({names}) was not found: {remedy} in the environment"))
        })?;
        let api = library::open(&path, |library| {
            // SAFETY: the file is NVRTC, by its name.
            unsafe { Api::find(library) }
        });
        let api =
            api.map_err(|why| Error::Skipped(format!("NVRTC cannot be loaded ({why}): {remedy}")))?;
        let (mut major, mut minor) = (0, 0);
        // SAFETY: it writes two integers.
        unsafe { (api.nvrtcVersion)(&mut major, &mut minor) };
        let version = format!("{major}.{minor}");
        // NVRTC opens this by name alone, which in a wheel finds it only if it is already loaded.
        let builtins = path.with_file_name(format!("libnvrtc-builtins.so.{version}"));
        let _ = library::open(&builtins, |_| Ok(()));
        Ok(Self { api, path, version, driver_version })
    }

    /// What `build` makes with this compiler from the things in `key`.
    pub fn cached(
        &self,
        session: &Session,
        key: &[&str],
        build: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let tools = format!("{} {}", self.version, self.driver_version);
        cache::get_or_build(session.setup.cache.as_deref(), &[key, &[&tools]].concat(), build)
    }

    /// Machine code for the GPU that `options` name.
    pub fn compile(&self, source: &str, options: &[String]) -> Result<Vec<u8>> {
        let c_string = |text: &str| CString::new(text).unwrap_or_default();
        let options = options.iter().map(String::as_str).chain(["-std=c++17"]).map(c_string);
        let (api, source, options) = (&self.api, c_string(source), Vec::from_iter(options));
        let pointers = Vec::from_iter(options.iter().map(|option| option.as_ptr()));
        let (mut program, name, none) = (ptr::null_mut(), c"graph.cu".as_ptr(), ptr::null());
        // SAFETY: the strings outlive the program, which is used only until it is destroyed. NVRTC
        // refuses a program that it did not create.
        let (status, log, image) = unsafe {
            (api.nvrtcCreateProgram)(&mut program, source.as_ptr(), name, 0, none, none);
            let status =
                (api.nvrtcCompileProgram)(program, pointers.len() as c_int, pointers.as_ptr());
            let log = output(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog);
            let image = output(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
            (api.nvrtcDestroyProgram)(&mut program);
            (status, log, image)
        };
        if status == 0 {
            return Ok(image);
        }
        let log = String::from_utf8_lossy(&log);
        let errors = log.lines().filter(|line| line.contains("error")).take(MOST_LOG_LINES);
        Err(Error::Skipped(format!(
            "NVRTC {} could not compile the kernels (status {status}; {}): install an NVRTC that \
             knows this GPU, and the CUDA headers of the same version",
            self.version,
            Vec::from_iter(errors.map(|line| line.trim_matches(['\0', ' ']))).join("; ")
        )))
    }
}

/// # Safety
/// The functions must be a pair, and the program alive or null.
unsafe fn output(program: Program, length: Length, contents: Contents) -> Vec<u8> {
    let mut size = 0;
    // SAFETY: the first gives the size of what the second writes.
    unsafe {
        length(program, &mut size);
        let mut bytes = vec![0; size];
        if size > 0 {
            contents(program, bytes.as_mut_ptr());
        }
        bytes
    }
}
