//! The provider itself, which outlasts each of its builds.

use std::sync::Arc;

use alcove_core::fs::real_path;
use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::build::{Build, Candidate};
use crate::engine::Cause;
use crate::guest::{Plugin, PluginGrants, Settings};
use crate::pool::ProviderState;
use crate::services::Services;
use crate::source::Source;

/// A loaded plugin. A reload replaces its build, and keeps its schemes, its grants and its watches.
pub struct Provider {
    /// Its entry in the config, of which only the source and the pin can change.
    settings: Mutex<Settings>,
    /// It is held during a reload. Otherwise the slower of two reloads would have the last word.
    reloading: tokio::sync::Mutex<()>,
    schemes: Vec<String>,
    pub(crate) grants: Arc<PluginGrants>,
    pub(crate) state: Arc<ProviderState>,
    /// A call under way keeps the build that it began on.
    pub(crate) build: ArcSwap<Build>,
}

impl Provider {
    /// Reads, checks, compiles and starts a plugin. The error names it.
    pub async fn load(plugin: Plugin, services: Arc<Services>) -> Result<Arc<Self>> {
        let source = plugin.source().clone();
        match Self::new(plugin.0, services).await {
            Ok(provider) => Ok(Arc::new(provider)),
            Err(error) => Err(name_plugin(error, &source)),
        }
    }

    async fn new(settings: Settings, services: Arc<Services>) -> Result<Self> {
        let candidate = Candidate::read(&settings).await?;
        let schemes = candidate.schemes.clone();
        let grants = Arc::new(PluginGrants::new(&settings, &schemes[0], services)?);
        let state = Arc::<ProviderState>::default();
        let build = Build::new(candidate, &settings, &grants, &state).await?;

        Ok(Self {
            settings: Mutex::new(settings),
            reloading: tokio::sync::Mutex::default(),
            schemes,
            grants,
            state,
            build: ArcSwap::from_pointee(build),
        })
    }

    /// Reads its secrets again, and loads its file again if that has changed. Returns whether it
    /// had. On an error, the old build goes on serving.
    pub async fn reload(&self) -> Result<bool> {
        let _guard = self.reloading.lock().await;
        let settings = self.settings.lock().clone();
        self.reload_from(&settings)
            .await
            .map_err(|error| name_plugin(error, &settings.source))
    }

    async fn reload_from(&self, settings: &Settings) -> Result<bool> {
        let grants = self.grants.clone();
        blocking(move || grants.reread_secrets()).await?;

        let candidate = Candidate::read(settings).await?;
        if candidate.digest == self.build.load().digest {
            return Ok(false);
        }
        if candidate.schemes != self.schemes {
            return Err(Error::invalid(
                "it now declares other schemes, which takes a restart",
            ));
        }
        if settings.sha256.is_none() && self.could_be_overwritten(&settings.source) {
            return Err(Error::invalid(
                "a person or a plugin could overwrite this new file: pin it with `sha256`, or \
                 restart",
            ));
        }

        let build = Build::new(candidate, settings, &self.grants, &self.state).await?;
        self.build.store(Arc::new(build));
        self.state.watchers.mark_lost();
        Ok(true)
    }

    /// Whether anybody but the operator could write the file of `source`. The daemon's own files
    /// are fixed when the host starts, so a source that was named later may be outside them.
    fn could_be_overwritten(&self, source: &Source) -> bool {
        let Some(file) = source.file() else {
            return false;
        };
        let services = &self.grants.services;
        services.has_other_writers && !services.own_files.covers(&real_path(file))
    }

    /// Takes the file and the pin for the next reload from its entry in a config that was read
    /// again. A change that takes a restart is logged instead.
    pub fn update_source(&self, entries: &[Plugin]) {
        let mut settings = self.settings.lock();
        let is_from_file = settings.source.file().is_some();

        let found = entries
            .iter()
            .find(|entry| is_same_entry(&settings, &entry.0));
        let Some(Plugin(entry)) = found else {
            if is_from_file {
                tracing::warn!(
                    scheme = self.name(),
                    "its entry is gone, or has a new source and no `scheme` to be known by, which \
                     takes a restart"
                );
            }
            return;
        };

        if entry.allow != settings.allow {
            tracing::warn!(
                scheme = self.name(),
                "what it is granted has changed, which takes a restart"
            );
        } else if is_from_file && entry.source.file().is_some() {
            settings.source = entry.source.clone();
            settings.sha256 = entry.sha256.clone();
        }
    }

    /// Returns the source that the next reload will read.
    pub fn source(&self) -> Source {
        self.settings.lock().source.clone()
    }

    /// Returns its first scheme, which names it in the log and the metrics.
    pub fn name(&self) -> &str {
        &self.grants.name
    }

    /// Returns its schemes, spelt as the plugin or the operator wrote them.
    pub fn schemes(&self) -> &[String] {
        &self.schemes
    }

    /// Returns the bytes of memory that its current build holds.
    pub fn memory_used(&self) -> usize {
        self.build.load().pool.memory.used()
    }

    /// Returns the number of its faults of this cause, over all its builds.
    pub fn fault_count(&self, cause: Cause) -> u64 {
        self.state.fault_count(cause)
    }
}

fn name_plugin(error: Error, source: &Source) -> Error {
    error.context(format_args!("the plugin {source}"))
}

/// An entry is known by the schemes that it names, or by its source if it names none.
fn is_same_entry(loaded: &Settings, entry: &Settings) -> bool {
    if loaded.scheme.is_empty() {
        entry.source.to_string() == loaded.source.to_string()
    } else {
        entry.scheme == loaded.scheme
    }
}
