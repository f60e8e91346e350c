//! What is at the top of a store, and the version of its layout.

use super::objects::Objects;
use alcove_core::resource::{Condition, Error, ErrorKind, Result};

const MARKER: &str = "alcove-format";
const VERSION: &str = "1";
pub(super) const PROBE_PREFIX: &str = "alcove-probe-";
/// Enough to tell whose store it is.
const SAMPLE: usize = 1000;

/// Whether a name at the top is one that Alcove writes.
pub(super) fn is_ours(name: &str) -> bool {
    [MARKER, "operator"].contains(&name)
        || ["user-", "team-", "provider-"]
            .iter()
            .any(|kind| name.starts_with(kind))
}

pub(super) async fn top_names(objects: &dyn Objects) -> Result<Vec<String>> {
    let found = objects.list("", false, SAMPLE).await?;
    Ok(found
        .objects
        .into_iter()
        .map(|object| object.key)
        .chain(found.folders)
        .collect())
}

/// Refuses a store that this release would misread, and marks a new one.
pub(super) async fn check(objects: &dyn Objects) -> Result<()> {
    if let Some(marker) = objects.get(MARKER, 64).await? {
        let version = String::from_utf8_lossy(marker.data.trim_ascii());
        if version != VERSION {
            return Err(Error::invalid(format!(
                "the store of Homes has format {version:?}, and this Alcove reads {VERSION}: upgrade Alcove"
            )));
        }
        return Ok(());
    }
    if top_names(objects)
        .await?
        .iter()
        .any(|name| super::crypt::names::decode(name).is_some())
    {
        return Err(Error::invalid(
            "the store of Homes is encrypted: give its password under `crypt`",
        ));
    }
    match objects
        .put(MARKER, format!("{VERSION}\n").into(), Condition::Absent)
        .await
    {
        // A store that is full can still be read.
        Err(error) if !error.is(ErrorKind::Exists) => {
            tracing::warn!("cannot mark the store of Homes: {error}")
        }
        _ => {}
    }
    Ok(())
}
