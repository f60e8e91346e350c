//! A plugin's entry in the config, and the builder that makes one in code.
//!
//! The `allow_*` methods of [`Plugin`] are in the modules of their capabilities.

use std::fmt;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::Duration;

use alcove_core::fs::OwnFiles;
use alcove_core::resource::Result;
use alcove_core::units::{Size, TimeSpan};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::capability::{Allow, CAPABILITIES};
use crate::bundled::{BUNDLED, Loading, Privilege};
use crate::limits::ProviderLimits;
use crate::services::Services;
use crate::source::Source;

/// A component to load, and what it is granted, which by default is nothing.
///
/// It deserializes from an entry of the config's `plugins`, which reaches every setting.
#[derive(Clone, Debug)]
pub struct Plugin(#[doc(hidden)] pub Settings);

/// The keys of an entry of the config's `plugins`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub source: Source,
    /// The schemes to serve it under. If there are none, it serves those that it declares.
    #[serde(default, deserialize_with = "one_or_many")]
    pub scheme: Vec<String>,
    /// The digest that its bytes must have.
    pub sha256: Option<String>,
    /// What the guest is handed as its configuration.
    #[serde(default)]
    pub config: serde_json::Map<String, serde_json::Value>,
    /// The most instances that run at once. The default depends on whether it is stateless.
    pub instances: Option<NonZeroU16>,
    /// Whether each call gets a new instance. The default depends on what it is granted.
    pub fresh_per_call: Option<bool>,
    #[serde(default)]
    pub allow: Allow,
    #[serde(default)]
    pub limits: ProviderLimits,
}

impl Settings {
    /// Whether the two differ in nothing but the component that they name.
    pub(crate) fn have_same_terms(&self, other: &Self) -> bool {
        let Self {
            source: _,
            sha256: _,
            scheme,
            config,
            instances,
            fresh_per_call,
            allow,
            limits,
        } = self;
        *scheme == other.scheme
            && *config == other.config
            && *instances == other.instances
            && *fresh_per_call == other.fresh_per_call
            && *allow == other.allow
            && *limits == other.limits
    }
}

impl Plugin {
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
}

/// Only Alcove's own crates use these, so none of them is stable.
#[doc(hidden)]
impl Plugin {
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

    /// Returns the bundled providers that come with a users file, but for those in `listed`.
    pub fn automatic(services: &Services, listed: &[Self]) -> Vec<Self> {
        let mut plugins = Vec::new();
        for bundled in BUNDLED {
            let is_listed = listed
                .iter()
                .any(|plugin| plugin.source().is_builtin(bundled.name));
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

    pub fn source(&self) -> &Source {
        &self.0.source
    }

    /// Returns the first of `own_files` that its guest could read or replace.
    pub fn exposed_file(&self, own_files: &OwnFiles) -> Option<PathBuf> {
        let mut capabilities = CAPABILITIES.iter();
        capabilities.find_map(|capability| capability.exposed_file(&self.0.allow, own_files))
    }

    /// Replaces each path of the host that it names with what `resolve` makes of it.
    pub fn resolve_paths(&mut self, resolve: &dyn Fn(&Path) -> Result<PathBuf>) -> Result<()> {
        if let Source::File(path) = &mut self.0.source {
            *path = resolve(path)?;
        }
        for capability in CAPABILITIES {
            for path in capability.paths_mut(&mut self.0.allow) {
                *path = resolve(path)?;
            }
        }
        Ok(())
    }

    /// Adds its component's file and its secrets to the daemon's own files.
    pub fn add_own_files(&self, own_files: &mut OwnFiles) {
        if let Some(path) = self.source().file() {
            own_files.add_public(path);
        }
        self.add_secret_files(own_files);
    }

    /// Does the same, but for its component.
    pub fn add_secret_files(&self, own_files: &mut OwnFiles) {
        for capability in CAPABILITIES {
            capability.add_own_files(&self.0.allow, own_files);
        }
    }
}

impl<'de> Deserialize<'de> for Plugin {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PluginVisitor)
    }
}

/// Reads a plugin from a string or a table. An untagged enum would hide which key is wrong.
struct PluginVisitor;

impl<'de> Visitor<'de> for PluginVisitor {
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

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a scheme, or a list of schemes")]
    enum Schemes {
        One(String),
        Many(Vec<String>),
    }

    match Schemes::deserialize(deserializer)? {
        Schemes::One(scheme) => Ok(vec![scheme]),
        Schemes::Many(schemes) => Ok(schemes),
    }
}
