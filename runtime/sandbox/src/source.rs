//! Where a plugin's component comes from.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::units::Size;
use bytes::Bytes;
use serde::Deserialize;

use crate::bundled::{self, BUNDLED, Loading, Privilege};

/// The `source` of a plugin.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub enum Source {
    /// A bundled provider, by the name that follows `builtin:`.
    Builtin(String),
    File(PathBuf),
    /// Bytes that an embedding program handed over. The name is for messages.
    Memory {
        name: String,
        bytes: Arc<[u8]>,
    },
}

impl From<String> for Source {
    fn from(text: String) -> Self {
        match text.strip_prefix("builtin:") {
            Some(name) => Self::Builtin(name.to_owned()),
            None => Self::File(text.into()),
        }
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin(name) => write!(f, "builtin:{name}"),
            Self::File(path) => path.display().fmt(f),
            Self::Memory { name, .. } => f.write_str(name),
        }
    }
}

impl Source {
    /// Whether this is the bundled provider called `wanted`.
    pub fn is_builtin(&self, wanted: &str) -> bool {
        matches!(self, Self::Builtin(name) if name == wanted)
    }

    /// Whether this is any of the bundled providers.
    pub fn is_bundled(&self) -> bool {
        matches!(self, Self::Builtin(_))
    }

    pub fn has_privilege(&self, privilege: Privilege) -> bool {
        let Self::Builtin(name) = self else {
            return false;
        };
        bundled::find(name).is_ok_and(|bundled| bundled.privileges.contains(&privilege))
    }

    /// Returns the path, if the component is in a file.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            Self::Builtin(_) | Self::Memory { .. } => None,
        }
    }

    /// Returns the name without its folder and extension, which is the scheme of a plugin that
    /// declares none.
    pub fn stem(&self) -> String {
        let name = self.to_string();
        let stem = Path::new(&name).file_stem().unwrap_or_default();
        stem.to_string_lossy().into_owned()
    }

    /// Returns the component, unless it is larger than `limit`. This blocks.
    pub fn read(&self, limit: Size) -> Result<Bytes> {
        let bytes = match self {
            Self::Builtin(name) => Bytes::from_static(bundled::find(name)?.component),
            Self::Memory { bytes, .. } => Bytes::from_owner(bytes.clone()),
            Self::File(path) if !path.is_file() => {
                return Err(Error::not_found(
                    "there is no such file: check the path, or build the plugin first",
                ));
            }
            // One byte more than the limit shows that the file is too large.
            Self::File(path) => read_at_most(path, limit.0.saturating_add(1))
                .map_err(|error| Error::io("cannot read it", error))?,
        };

        if bytes.len() > limit.bytes() {
            let message = format!("it is larger than {limit} (limits.component)");
            return Err(Error::invalid(message).with_reason(Reason::TooLarge));
        }
        Ok(bytes)
    }
}

/// Returns each bundled provider that loads only where it is listed, with a line on what it serves.
pub fn bundled_providers() -> impl Iterator<Item = (Source, &'static str)> {
    let listed = BUNDLED
        .iter()
        .filter(|it| it.loading == Loading::WhenListed);
    listed.map(|it| (Source::Builtin(it.name.to_owned()), it.summary))
}

fn read_at_most(path: &Path, length: u64) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    File::open(path)?.take(length).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}
