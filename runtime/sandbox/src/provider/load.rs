//! The provider itself, which outlasts each of its builds.

use std::sync::Arc;

use alcove_core::resource::{Error, Result};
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
        let grants = Arc::new(PluginGrants::new(&settings, &schemes, services)?);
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

    /// Loads its file again if that has changed, and returns whether it had. On an error, the old
    /// build goes on serving.
    pub async fn reload(&self) -> Result<bool> {
        let _guard = self.reloading.lock().await;
        let settings = self.settings.lock().clone();
        self.reload_from(&settings)
            .await
            .map_err(|error| name_plugin(error, &settings.source))
    }

    async fn reload_from(&self, settings: &Settings) -> Result<bool> {
        let candidate = Candidate::read(settings).await?;
        if candidate.digest == self.build.load().digest {
            return Ok(false);
        }
        if candidate.schemes != self.schemes {
            return Err(Error::invalid(
                "it now declares other schemes: name them in its `scheme`, or restart",
            ));
        }

        let build = Build::new(candidate, settings, &self.grants, &self.state).await?;
        self.build.store(Arc::new(build));
        self.grants.clear_cache();
        self.state.watchers.mark_lost();
        Ok(true)
    }

    /// Whether `entry`, of a config that was read again, is this plugin's. An entry is known by the
    /// schemes that it names, or by its source if it names none.
    pub fn is_loaded_from(&self, entry: &Plugin) -> bool {
        let settings = self.settings.lock();
        if settings.scheme.is_empty() {
            return entry.source().to_string() == settings.source.to_string();
        }
        entry.0.scheme == settings.scheme
    }

    /// Returns the entry that it serves.
    pub fn entry(&self) -> Plugin {
        Plugin(self.settings.lock().clone())
    }

    /// Whether a reload can do all that `entry` asks, so that the plugin need not be loaded anew.
    pub fn can_follow(&self, entry: &Plugin) -> bool {
        let settings = self.settings.lock();
        let are_files = settings.source.file().is_some() && entry.source().file().is_some();
        let is_same_source = entry.source().to_string() == settings.source.to_string();
        (are_files || is_same_source) && settings.have_same_terms(&entry.0)
    }

    /// Takes the file and the pin for the next reload from an entry that it can follow.
    pub fn follow(&self, entry: &Plugin) {
        let mut settings = self.settings.lock();
        settings.source = entry.0.source.clone();
        settings.sha256.clone_from(&entry.0.sha256);
    }

    /// Whether its guest may call other resources.
    pub fn has_resources(&self) -> bool {
        self.grants.has_resources()
    }

    /// Returns the origins that it sends each person's own secret to.
    pub fn personal_origins(&self) -> &[String] {
        &self.grants.personal_origins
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
