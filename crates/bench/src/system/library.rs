//! Loading vendors' libraries.

use std::path::Path;

/// Loads a library and gives it to `find`. It stays loaded for the life of the process, since its
/// threads do. The error is the loader's own words.
pub fn open<T>(
    path: &Path,
    find: impl FnOnce(&'static libloading::Library) -> Result<T, libloading::Error>,
) -> Result<T, String> {
    // SAFETY: the file is of the system, or of an environment that the agent's operator declared.
    let library = unsafe { libloading::Library::new(path) };
    library.and_then(|library| find(Box::leak(Box::new(library)))).map_err(|error| {
        std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string)
    })
}
