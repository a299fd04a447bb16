//! Compiled kernels on disk. A file starts with a digest of its key and its contents, so one that
//! is damaged, or that another rank is still writing, is simply built again.

use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::error::Result;

/// What `build` makes, which must depend on `key` alone. The cache is never needed for success.
pub fn get_or_build(
    folder: Option<&Path>,
    key: &[&str],
    build: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let Some(folder) = folder else { return build() };
    let key = Sha256::new_with_prefix(key.join("\0"));
    let seal = |image: &[u8]| key.clone().chain_update(image).finalize().to_vec();
    let name: String = seal(&[])[..12].iter().map(|byte| format!("{byte:02x}")).collect();
    let path = folder.join(format!("graph-{name}.kernels"));

    let stored = fs::read(&path).unwrap_or_default();
    match stored.split_at_checked(Sha256::output_size()) {
        Some((digest, image)) if digest == seal(image) => Ok(image.to_vec()),
        _ => build().inspect(|image| {
            let sealed = [&seal(image), &image[..]].concat();
            let _ = fs::create_dir_all(folder).and_then(|()| fs::write(&path, sealed));
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_built_again_only_for_another_key_or_a_damaged_file() {
        let folder = tempfile::tempdir().unwrap();
        let get = |key, image: u8| get_or_build(Some(folder.path()), &[key], || Ok(vec![image; 9]));
        assert_eq!(get("a", 1), Ok(vec![1; 9]));
        assert_eq!(get("a", 2), Ok(vec![1; 9]));
        let file = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
        fs::write(&file, &fs::read(&file).unwrap()[..40]).unwrap();
        assert_eq!(get("a", 3), Ok(vec![3; 9]));
        assert_eq!(get("b", 4), Ok(vec![4; 9]));
        assert_eq!(get_or_build(Some(&file), &["a"], || Ok(vec![5])), Ok(vec![5]));
    }
}
