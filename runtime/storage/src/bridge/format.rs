//! The names at the top of a store, and the marker that gives the version of its layout.

use alcove_core::resource::{Condition, Error, ErrorKind, Result};

use super::crypt::looks_encrypted;
use super::objects::{Backend, Depth};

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
pub(super) async fn top_level_names(backend: &dyn Backend) -> Result<Vec<String>> {
    let listing = backend.list("", Depth::Children, SAMPLE_SIZE).await?;

    let keys = listing.objects.into_iter().map(|object| object.key);
    Ok(keys.chain(listing.folders).collect())
}

/// Whether a store has its marker yet.
#[derive(PartialEq, Eq)]
pub(super) enum Marker {
    Present,
    Missing,
}

/// Refuses a store that this release would misread.
pub(super) async fn check(backend: &dyn Backend) -> Result<Marker> {
    if let Some(marker) = backend.get(MARKER_KEY, MAX_MARKER_SIZE).await? {
        check_version(&marker.data)?;
        return Ok(Marker::Present);
    }

    let names = top_level_names(backend).await?;
    if names.iter().any(|name| looks_encrypted(name)) {
        return Err(Error::invalid(
            "the store of Homes is encrypted: give its password under `crypt`",
        ));
    }
    Ok(Marker::Missing)
}

/// Fails if the marker has gone, as it has from a directory that is no longer mounted.
pub(super) async fn check_present(backend: &dyn Backend) -> Result<()> {
    match backend.head(MARKER_KEY).await? {
        Some(_) => Ok(()),
        None => Err(Error::failed(format!(
            "the store of Homes is gone, or has lost its {MARKER_KEY}"
        ))),
    }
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
pub(super) async fn write_marker(backend: &dyn Backend) {
    let data = format!("{VERSION}\n").into();
    let written = backend.put(MARKER_KEY, data, Condition::Absent).await;
    if let Err(error) = written
        && !error.is(ErrorKind::Exists)
    {
        tracing::warn!("cannot mark the store of Homes: {error}");
    }
}
