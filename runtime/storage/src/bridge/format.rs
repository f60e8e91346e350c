//! The names at the top of a store, and the marker that gives the version of its layout.

use alcove_core::resource::{Condition, Error, ErrorKind, Result};

use super::crypt::looks_encrypted;
use super::objects::Objects;

/// The key of the object that holds the version.
const MARKER_KEY: &str = "alcove-format";

/// The largest marker that is read, in bytes. It holds one short line.
const MAX_MARKER_SIZE: u64 = 64;

/// The version of the layout that this release reads and writes.
const VERSION: &str = "1";

/// The start of the key of the scratch object that a bucket is probed with.
pub(super) const PROBE_PREFIX: &str = "alcove-probe-";

/// The starts of the names of owners' folders. The operator's folder has a fixed name instead.
const OWNER_PREFIXES: [&str; 3] = ["user-", "team-", "provider-"];

/// The number of names at the top that is enough to tell whose store it is.
const SAMPLE_SIZE: usize = 1000;

/// Whether a name at the top of a store is the marker or an owner's folder.
pub(super) fn is_alcove_name(name: &str) -> bool {
    name == MARKER_KEY
        || name == "operator"
        || OWNER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Returns a sample of the names of the objects and folders at the top of a store.
pub(super) async fn top_level_names(objects: &dyn Objects) -> Result<Vec<String>> {
    let recursive = false;
    let listing = objects.list("", recursive, SAMPLE_SIZE).await?;

    let keys = listing.objects.into_iter().map(|object| object.key);
    Ok(keys.chain(listing.folders).collect())
}

/// Refuses a store that this release would misread, and marks one that has no marker yet.
pub(super) async fn check(objects: &dyn Objects) -> Result<()> {
    if let Some(marker) = objects.get(MARKER_KEY, MAX_MARKER_SIZE).await? {
        return check_version(&marker.data);
    }

    let names = top_level_names(objects).await?;
    if names.iter().any(|name| looks_encrypted(name)) {
        return Err(Error::invalid(
            "the store of Homes is encrypted: give its password under `crypt`",
        ));
    }

    write_marker(objects).await;
    Ok(())
}

fn check_version(marker: &[u8]) -> Result<()> {
    let version = String::from_utf8_lossy(marker.trim_ascii());
    if version != VERSION {
        return Err(Error::invalid(format!(
            "the store of Homes has format {version:?}, \
             and this Alcove reads {VERSION}: upgrade Alcove"
        )));
    }
    Ok(())
}

/// Writes the marker, unless another daemon just has. A failure is only logged, because a store
/// that is full can still be read.
async fn write_marker(objects: &dyn Objects) {
    let data = format!("{VERSION}\n").into();
    let written = objects.put(MARKER_KEY, data, Condition::Absent).await;
    if let Err(error) = written
        && !error.is(ErrorKind::Exists)
    {
        tracing::warn!("cannot mark the store of Homes: {error}");
    }
}
