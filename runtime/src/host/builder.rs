use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;
use tokio::sync::Semaphore;

use super::{Core, Host, Scheme};
use crate::watch::Watches;
use alcove_core::fs::OwnFiles;
use alcove_core::resource::{Error, Limits, Result, Store};
use alcove_core::sync::Budget;
use alcove_sandbox::{Compiler, MemoryBudget, Plugin, Provider, Services};
use alcove_storage::access::Users;
use alcove_storage::file::FileStore;
use alcove_storage::usage::{Ledger, UsageCounter};

/// The `file:` store, which serves the whole disk as this process sees it.
#[derive(Clone, Debug, Default)]
pub struct Files {
    paths: Vec<PathBuf>,
}

impl Files {
    /// The store, with no starting directory.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a directory. The first is where clients and `@` completions start. It is no boundary.
    pub fn path(mut self, directory: impl Into<PathBuf>) -> Self {
        self.paths.push(directory.into());
        self
    }
}

/// Puts a [`Host`] together.
#[derive(Default)]
#[must_use]
pub struct Builder {
    files: Option<Files>,
    plugins: Vec<Plugin>,
    users: Option<PathBuf>,
    data_dir: Option<PathBuf>,
    limits: Limits,
    own_files: OwnFiles,
    #[cfg(feature = "files-bridge")]
    homes: Option<alcove_storage::bridge::Homes>,
    pub(crate) tuning: Tuning,
}

/// What only the commands set.
#[derive(Default)]
pub(crate) struct Tuning {
    pub compiles_in_child: bool,
    /// For a command that needs only the plugins that it lists, and charges nobody.
    pub is_bare: bool,
    pub tests_conditions: bool,
    pub without_metrics: bool,
    pub without_audit: bool,
    pub usage_zone: Option<TimeZone>,
}

impl Builder {
    /// Serves `file:`.
    pub fn files(self, files: Files) -> Self {
        Self {
            files: Some(files),
            ..self
        }
    }

    /// Adds a provider. It is compiled in this process, with no limit on the time or memory that takes.
    pub fn plugin(mut self, plugin: Plugin) -> Self {
        self.plugins.push(plugin);
        self
    }

    /// Gates every call by the people in this users file, which need not exist yet. Adds `user:`,
    /// `team:`, `project:` and `role:`; with a data directory `usage:`; and with Homes `policy:`.
    pub fn users(self, file: impl Into<PathBuf>) -> Self {
        Self {
            users: Some(file.into()),
            ..self
        }
    }

    /// Where compiled code, the usage ledger and, by default, Homes are kept. Whoever can write
    /// there can run code in this process.
    pub fn data_dir(self, directory: impl Into<PathBuf>) -> Self {
        Self {
            data_dir: Some(directory.into()),
            ..self
        }
    }

    /// Keeps Homes there instead of under the data directory.
    #[cfg(feature = "files-bridge")]
    pub fn homes(self, homes: alcove_storage::bridge::Homes) -> Self {
        Self {
            homes: Some(homes),
            ..self
        }
    }

    /// Replaces the default limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Closes a file or directory of yours, such as a secret, to people and to plugins' mounts.
    pub fn protect(mut self, path: impl AsRef<std::path::Path>) -> Self {
        self.own_files.add(path.as_ref());
        self
    }

    /// Loads and checks every plugin. The error names the one that failed, and what to do.
    pub async fn build(mut self) -> Result<Host> {
        let services = Arc::new(self.services().await?);
        let (mut schemes, mut by_name, mut providers) =
            (Vec::new(), HashMap::new(), Vec::<Arc<Provider>>::new());
        let mut add = |name: String, store: Arc<dyn Store>, meter: Option<Arc<UsageCounter>>| {
            by_name.insert(name.to_ascii_lowercase(), schemes.len());
            schemes.push(Scheme {
                name,
                store,
                meter,
                metrics: Default::default(),
            });
        };
        if self.files.is_some() {
            let journal = self.data_dir.as_ref().map(|data| data.join("journal"));
            let files =
                FileStore::open(self.limits.clone(), services.own_files.clone(), journal).await?;
            add("file".to_owned(), Arc::new(files), None);
        }
        let (meters, mut served_by) = (
            services.ledger.is_some() && !self.tuning.is_bare,
            HashMap::new(),
        );
        for plugin in self
            .implied_plugins(&services)
            .into_iter()
            .chain(self.plugins)
        {
            let provider = Provider::load(plugin, services.clone()).await?;
            for (index, scheme) in provider.schemes().iter().enumerate() {
                if let Some(other) =
                    served_by.insert(scheme.to_ascii_lowercase(), provider.source().to_string())
                {
                    return Err(Error::invalid(format!(
                        "the plugins {other} and {} both serve {scheme}: remove one, or give it another `scheme`",
                        provider.source()
                    )));
                }
                let meter = meters.then(Arc::default);
                add(scheme.clone(), provider.store(index, meter.clone()), meter);
            }
            providers.push(provider);
        }
        let paths = self.files.map(|files| files.paths).unwrap_or_default();
        let directory = |path: PathBuf| match std::fs::canonicalize(&path) {
            Ok(real) if real.is_dir() => Ok(real),
            _ => Err(Error::invalid(format!(
                "the path {} is not a directory",
                path.display()
            ))),
        };
        let host = Host(Arc::new(Core {
            budget: Budget::new(&self.limits, self.users.is_some()),
            watches: Watches::new(&self.limits),
            paths: paths.into_iter().map(directory).collect::<Result<_>>()?,
            connections: Arc::new(Semaphore::new(
                self.limits.connections.min(Semaphore::MAX_PERMITS),
            )),
            stopping: Default::default(),
            tasks: Default::default(),
            keeps_metrics: !self.tuning.without_metrics,
            audits: !self.tuning.without_audit,
            services,
            providers,
            schemes,
            by_name,
        }));
        if meters {
            host.keep_ledger();
        }
        Ok(host)
    }

    fn lists(&self, builtin: &str) -> bool {
        self.plugins
            .iter()
            .any(|plugin| plugin.0.source.is_builtin(builtin))
    }

    /// What comes with a users file.
    fn implied_plugins(&self, services: &Services) -> Vec<Plugin> {
        let wanted = |name: &str| self.users.is_some() && !self.tuning.is_bare && !self.lists(name);
        let candidates = [
            ("people", true),
            ("usage", services.ledger.is_some()),
            ("policy", services.keeps_homes()),
        ];
        let plugin = |name| {
            if name == "policy" {
                Plugin::builtin(name).allow_home()
            } else {
                Plugin::builtin(name)
            }
        };
        candidates
            .into_iter()
            .filter(|(name, possible)| *possible && wanted(name))
            .map(|(name, _)| plugin(name))
            .collect()
    }

    async fn services(&mut self) -> Result<Services> {
        if self.lists("people") && self.users.is_none() {
            return Err(Error::invalid("builtin:people needs a users file"));
        }
        if self.lists("usage") && self.data_dir.is_none() {
            return Err(Error::invalid("builtin:usage needs a data directory"));
        }
        let users = self.users.clone().map(Users::new);
        let mut own_files = std::mem::take(&mut self.own_files);
        self.data_dir
            .iter()
            .chain(&std::env::current_exe())
            .for_each(|path| own_files.add(path));
        self.plugins
            .iter()
            .for_each(|plugin| plugin.add_own_files(&mut own_files));
        users
            .iter()
            .for_each(|users| users.add_own_files(&mut own_files));
        #[cfg(feature = "files-bridge")]
        let homes = self
            .open_homes()
            .await?
            .map(|homes| homes.for_host(&self.limits, users.clone()));
        #[cfg(feature = "files-bridge")]
        homes
            .iter()
            .filter_map(|homes| homes.directory())
            .for_each(|directory| own_files.add(directory));
        let ledger = self
            .data_dir
            .as_ref()
            .filter(|_| users.is_some() || self.lists("usage"));
        let zone = self.tuning.usage_zone.clone().unwrap_or(TimeZone::UTC);
        Ok(Services {
            compiler: Compiler::new(
                self.data_dir.as_ref().map(|data| data.join("compiled")),
                self.tuning.compiles_in_child,
            ),
            memory: MemoryBudget::new(self.limits.guest_memory),
            ledger: ledger.map(|data| Arc::new(Ledger::new(data.join("usage"), zone))),
            limits: self.limits.clone(),
            tests_conditions: self.tuning.tests_conditions,
            own_files,
            has_other_writers: users.is_some()
                || self
                    .plugins
                    .iter()
                    .flat_map(|plugin| &plugin.0.allow.dirs)
                    .any(|mount| mount.write),
            users,
            #[cfg(feature = "files-bridge")]
            homes,
        })
    }

    #[cfg(feature = "files-bridge")]
    async fn open_homes(&mut self) -> Result<Option<alcove_storage::bridge::Homes>> {
        match (self.homes.take(), &self.data_dir) {
            (None, Some(data)) if !self.tuning.is_bare => Ok(Some(
                alcove_storage::bridge::Homes::open(alcove_storage::bridge::DirStore::open(
                    data.join("homes"),
                )?)
                .await?,
            )),
            (homes, _) => Ok(homes),
        }
    }
}
