//! Tells whether two processes see the same filesystem.

use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

/// A digest that two processes share only if each path means the same file to both: they run on one
/// boot of one machine, with the same mounts and the same root.
pub fn filesystem_view() -> Option<&'static str> {
    static DIGEST: LazyLock<Option<String>> = LazyLock::new(|| {
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let mounts = std::fs::read_link("/proc/self/ns/mnt").ok()?;
        let root = std::fs::metadata("/").ok()?;
        Some(hex::encode(Sha256::digest(format!(
            "{boot} {} {} {}",
            mounts.display(),
            root.dev(),
            root.ino()
        ))))
    });
    DIGEST.as_deref()
}
