use std::fmt::{self, Display};
use std::fs::File;
use std::io::Read;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::bundled::{self, BUNDLED, Loading, Privilege};
use super::capability::{Allow, HttpEntry, Mount};
use super::{ProviderLimits, Services};
use alcove_core::fs::OwnFiles;
use alcove_core::resource::{Error, Result};
use alcove_core::units::{Size, TimeSpan};

/// A component to load, and what it is granted, which by default is nothing.
///
/// It deserializes from an entry of the config's `plugins`, which reaches every setting.
#[derive(Clone, Debug)]
pub struct Plugin(#[doc(hidden)] pub Settings);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub source: Source,
    #[serde(default, deserialize_with = "one_or_many")]
    pub scheme: Vec<String>,
    pub sha256: Option<String>,
    #[serde(default)]
    pub config: serde_json::Map<String, serde_json::Value>,
    pub instances: Option<NonZeroU16>,
    pub fresh_per_call: Option<bool>,
    #[serde(default)]
    pub allow: Allow,
    #[serde(default)]
    pub limits: ProviderLimits,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub enum Source {
    Builtin(String),
    File(PathBuf),
    Memory { name: String, bytes: Arc<[u8]> },
}

impl From<String> for Source {
    fn from(text: String) -> Self {
        text.strip_prefix("builtin:").map_or_else(
            || Self::File(text.clone().into()),
            |name| Self::Builtin(name.into()),
        )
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
    pub fn is_builtin(&self, wanted: &str) -> bool {
        matches!(self, Self::Builtin(name) if name == wanted)
    }

    pub fn has_privilege(&self, privilege: Privilege) -> bool {
        let Self::Builtin(name) = self else {
            return false;
        };
        bundled::find(name).is_ok_and(|bundled| bundled.privileges.contains(&privilege))
    }

    pub fn file(&self) -> Option<&Path> {
        if let Self::File(path) = self {
            Some(path)
        } else {
            None
        }
    }

    /// The scheme of a plugin that declares none.
    pub fn stem(&self) -> String {
        let name = self.to_string();
        Path::new(&name)
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// Blocks.
    pub fn read(&self, limit: Size) -> Result<Bytes> {
        let bytes = match self {
            Self::Builtin(name) => Bytes::from_static(bundled::find(name)?.component),
            Self::Memory { bytes, .. } => Bytes::from_owner(bytes.clone()),
            Self::File(path) if !path.is_file() => {
                return Err(Error::not_found(
                    "there is no such file: check the path, or build the plugin first",
                ));
            }
            Self::File(path) => {
                let mut bytes = Vec::new();
                let read = File::open(path)
                    .and_then(|file| file.take(limit.0.saturating_add(1)).read_to_end(&mut bytes));
                read.map_err(|error| Error::io("cannot read it", error))?;
                bytes.into()
            }
        };
        if bytes.len() > limit.bytes() {
            return Err(Error::invalid(format!(
                "it is larger than {limit} (limits.component)"
            )));
        }
        Ok(bytes)
    }
}

impl Plugin {
    #[doc(hidden)]
    pub fn new(source: Source) -> Self {
        Self(Settings {
            source,
            scheme: Vec::new(),
            sha256: None,
            config: serde_json::Map::new(),
            instances: None,
            fresh_per_call: None,
            allow: Allow::default(),
            limits: ProviderLimits::default(),
        })
    }

    /// The component in a file.
    pub fn from_path(path: impl Into<PathBuf>) -> Self {
        Self::new(Source::File(path.into()))
    }

    /// A component in memory. `name` is for messages, and is its scheme if it declares none.
    pub fn from_bytes(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(Source::Memory {
            name: name.into(),
            bytes: bytes.into().into(),
        })
    }

    /// A bundled provider, such as `mem` or `zip`.
    pub fn builtin(name: impl Into<String>) -> Self {
        Self::new(Source::Builtin(name.into()))
    }

    /// Serves it under this scheme, instead of those that it declares. May be repeated.
    pub fn scheme(mut self, scheme: impl Into<String>) -> Self {
        self.0.scheme.push(scheme.into());
        self
    }

    /// Refuses to load any bytes but those with this SHA-256, in hex.
    pub fn sha256(mut self, digest: impl Into<String>) -> Self {
        self.0.sha256 = Some(digest.into());
        self
    }

    /// Sets one key of the configuration that the guest is handed.
    pub fn config(mut self, key: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
        self.0.config.insert(key.into(), value.into());
        self
    }

    /// Caps the time of a call. Defaults to 10 s; a call that passes it fails.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.0.limits.timeout = TimeSpan(limit.min(TimeSpan::LONGEST));
        self
    }

    /// Caps the bytes of all its memories together. Defaults to 256 MiB; growth past it fails.
    pub fn memory(mut self, limit: u64) -> Self {
        self.0.limits.memory = Size(limit);
        self
    }

    /// Grants it a Home of its own.
    pub fn allow_home(mut self) -> Self {
        self.0.allow.home = true;
        self
    }

    /// Grants it the Home and team folders of whoever is calling.
    pub fn allow_caller_home(mut self) -> Self {
        self.0.allow.caller_home = true;
        self
    }

    /// Mounts a directory read-only at the path `guest`.
    pub fn allow_dir(mut self, host: impl Into<PathBuf>, guest: impl Into<String>) -> Self {
        self.0.allow.dirs.push(Mount {
            host: host.into(),
            guest: guest.into(),
            write: false,
        });
        self
    }

    /// Grants it requests to an origin such as `https://api.example.com`.
    pub fn allow_http(mut self, origin: impl Into<String>) -> Self {
        self.0.allow.http.push(HttpEntry {
            origin: origin.into(),
            bearer_file: None,
            private: false,
        });
        self
    }

    /// Returns the bundled providers that come with a users file, but for those in `listed`.
    #[doc(hidden)]
    pub fn automatic(services: &Services, listed: &[Self]) -> Vec<Self> {
        let mut plugins = Vec::new();
        for bundled in BUNDLED {
            let is_listed = listed
                .iter()
                .any(|plugin| plugin.0.source.is_builtin(bundled.name));
            let lacks_ledger =
                bundled.privileges.contains(&Privilege::Ledger) && services.ledger.is_none();
            if is_listed || lacks_ledger {
                continue;
            }
            match bundled.loading {
                Loading::WithUsersFile => plugins.push(Self::builtin(bundled.name)),
                Loading::WithUsersFileAndHome if services.keeps_homes() => {
                    plugins.push(Self::builtin(bundled.name).allow_home());
                }
                Loading::WithUsersFileAndHome | Loading::WhenListed => {}
            }
        }
        plugins
    }

    #[doc(hidden)]
    pub fn source(&self) -> &Source {
        &self.0.source
    }

    /// Whether it is granted a directory that it can write to.
    #[doc(hidden)]
    pub fn can_write_files(&self) -> bool {
        self.0.allow.dirs.iter().any(|mount| mount.write)
    }

    /// Starts its relative paths from `folder`.
    #[doc(hidden)]
    pub fn anchor(&mut self, folder: &Path) {
        let Settings { source, allow, .. } = &mut self.0;
        let source = if let Source::File(path) = source {
            Some(path)
        } else {
            None
        };
        let secrets = allow
            .http
            .iter_mut()
            .filter_map(|entry| entry.bearer_file.as_mut());
        for path in source
            .into_iter()
            .chain(secrets)
            .chain(allow.dirs.iter_mut().map(|mount| &mut mount.host))
        {
            *path = folder.join(&path);
        }
    }

    #[doc(hidden)]
    pub fn add_own_files(&self, own: &mut OwnFiles) {
        self.0
            .source
            .file()
            .into_iter()
            .for_each(|path| own.add_plugin(path));
        self.0
            .allow
            .http
            .iter()
            .filter_map(|entry| entry.bearer_file.as_ref())
            .for_each(|path| own.add(path));
    }
}

impl<'de> Deserialize<'de> for Plugin {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // By hand, since an untagged enum would hide which key is wrong.
        struct Entry;

        impl<'de> Visitor<'de> for Entry {
            type Value = Plugin;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a plugin's source, or a table with one")
            }

            fn visit_str<E>(self, source: &str) -> Result<Plugin, E> {
                Ok(Plugin::new(source.to_owned().into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Plugin, A::Error> {
                Settings::deserialize(MapAccessDeserializer::new(table)).map(Plugin)
            }
        }

        deserializer.deserialize_any(Entry)
    }
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a scheme, or a list of schemes")]
    enum Schemes {
        One(String),
        Many(Vec<String>),
    }

    Ok(match Schemes::deserialize(deserializer)? {
        Schemes::One(scheme) => vec![scheme],
        Schemes::Many(schemes) => schemes,
    })
}
