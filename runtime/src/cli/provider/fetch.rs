//! Gets a component from wherever the user says it is: a file, a web server or a registry.

use std::path::Path;

use alcove_core::resource::{Error, Result};
use alcove_sandbox::{Inspection, ProviderLimits, Source, check_pin};
use bytes::Bytes;

use super::download::download;
use super::login::Direction;
use super::registry::Artifact;

/// Returns the component at `source` and what it says of itself. None of its code runs.
///
/// With a `pin`, it refuses any bytes but those with that digest.
pub(super) async fn fetch(source: &str, pin: Option<&str>) -> Result<(Bytes, Inspection)> {
    let limit = ProviderLimits::default().component;
    let wasm = match source.split_once("://") {
        Some(("oci", _)) => {
            let artifact = Artifact::at(source, Direction::Pull)?;
            artifact.pull(limit).await?.into()
        }
        Some(_) => download(source, limit).await?.into(),
        None => {
            check_not_reference(source)?;
            let file = Source::File(source.into());
            file.read(limit).map_err(|error| error.context(source))?
        }
    };

    let inspection = Inspection::of(&Source::File(file_name(source).into()), &wasm)
        .map_err(|error| error.context(source))?;
    if let Some(pin) = pin {
        check_pin(pin, &inspection.sha256)?;
    }
    Ok((wasm, inspection))
}

/// Fails if `path` is no file and is written like `REGISTRY/NAME:TAG`, which `push` and `pull`
/// take.
pub(super) fn check_not_reference(path: &str) -> Result<()> {
    let has_tag = path
        .split_once('/')
        .is_some_and(|(_, name)| name.contains(':'));
    if has_tag && !Path::new(path).exists() {
        return Err(Error::not_found(format!(
            "{path}: there is no such file; for a registry, write oci://{path}"
        )));
    }
    Ok(())
}

/// Returns the last segment of `source`, less any tag, digest or query. A component that declares
/// no scheme is named after that.
fn file_name(source: &str) -> &str {
    let last_segment = source.rsplit('/').next().unwrap_or_default();
    let mut parts = last_segment.split([':', '@', '?']);
    parts.next().unwrap_or_default()
}
