//! Tells whether two processes see the same filesystem.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

/// Returns a digest that two processes share only if each path means the same file to both.
///
/// That is so when they run on one boot of one machine, in the same mount namespace and with the
/// same root directory. Returns `None` if any of the three cannot be read.
pub fn filesystem_view() -> Option<&'static str> {
    static DIGEST: LazyLock<Option<String>> = LazyLock::new(compute_digest);
    DIGEST.as_deref()
}

fn compute_digest() -> Option<String> {
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let mount_namespace = fs::read_link("/proc/self/ns/mnt").ok()?;
    let root = fs::metadata("/").ok()?;

    let description = format!(
        "{boot_id} {} {} {}",
        mount_namespace.display(),
        root.dev(),
        root.ino()
    );
    Some(hex::encode(Sha256::digest(description)))
}
