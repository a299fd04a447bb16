//! Secrets and their hashes. A secret has 256 random bits, so a fast hash is enough.

use std::fmt::Write;

use sha2::{Digest, Sha256};

/// A new secret. The prefix lets people and scanners tell what it is.
pub fn generate(prefix: &str) -> String {
    format!("{prefix}_{}", hex(&rand::random::<[u8; 32]>()))
}

/// SHA-256, in hexadecimal.
pub fn hash(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}
